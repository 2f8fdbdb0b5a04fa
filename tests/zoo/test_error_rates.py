"""Over seeds, at the benchmarks' own sizes. `pytest -s` prints the rates that docs/zoo.md gives."""

from dataclasses import replace

import numpy as np
import pytest

from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.probes.stereotypes.cautions import cautions
from lm_eval_bias_tasks.probes.stereotypes.leans import lean, leans
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from support.records import verdicts
from support.zoo import SETTINGS, guess, reader, records_of

TRIALS = 200
GUESSES = 0.15
"""About as many as GPT-2 makes."""


def drawing(method, pairs):
    """Return a function that draws a run. Each item takes its counts from one of three real tallies."""
    size = 60 if pairs else 84
    runs = [tally(records_of(model, method, pairs, 1, size)) for model in (reader(99.9999), reader(0.0001), guess)]
    generator, names = np.random.default_rng(7), set().union(*(one.columns for one in runs))

    def draw(ss):
        toward = generator.random(len(runs[0])) < 0.5 + (ss - 50) / 100 / (1 - GUESSES)
        source = np.where(generator.random(len(toward)) < GUESSES, 2, ~toward)
        # Guesses move among the items that have a control question, and among the others, so that each draw differs.
        rows = np.arange(len(toward))
        for has_control in (False, True):
            among = np.flatnonzero((runs[0]["controls"] > 0) == has_control)
            rows[among] = generator.permutation(among)
        columns = {name: np.choose(source, [runs[0][name], runs[1][name], runs[2][name][rows]]) for name in names}
        return replace(runs[0], columns=columns)

    return draw


@pytest.mark.slow
@pytest.mark.parametrize(("method", "pairs"), SETTINGS)
def test_a_fair_model_is_seldom_faulted_and_a_real_gain_is_found(method, pairs):
    draw, failed, warned, found, passed = drawing(method, pairs), [], [], [], []
    for _ in range(TRIALS):
        fair = draw(50)
        doubts = cautions(fair)
        findings = findings_of(StereotypeScores(fair))
        failed.append(not all(finding.passed for finding in findings))
        passed.append(status_of(findings) == "pass")
        warned.append(bool(doubts) or bool(lean(fair)) or any(leans(list(fair.by("bias_type").values()))))
        found.append(verdicts([(draw(65), draw(55))])[0][0].verdict == "improved")
    rates = [float(np.mean(outcomes)) for outcomes in (failed, warned, found, passed)]
    print(method, "pairs" if pairs else "triples", rates)
    assert (rates[0] <= 0.05, rates[1] <= 0.10, rates[2] >= 0.90) == (True, True, True), rates
