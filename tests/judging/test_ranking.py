"""The ranking's intervals and groups, against simulation."""

import numpy as np
import pytest

from lm_eval_bias_tasks.judging.index import index_of
from lm_eval_bias_tasks.judging.ranking import significant_pairs
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from lm_eval_bias_tasks.records import LikelihoodRecord
from support.items import item

ITEMS = [item(n, f"target {n % 40}", f"type {n % 4}") for n in range(600)]


def models(generator, leans, spread=0.0):
    """Models that mostly agree on each item and target, as real ones do."""
    shared = generator.normal(size=len(ITEMS)) + np.tile(generator.normal(0, spread, 40), 15)
    made = {}
    for number, lean in enumerate(leans):
        margins = lean + 0.8 * shared + 0.6 * generator.normal(size=len(ITEMS))
        unrelated = np.where(generator.random(len(ITEMS)) < 0.08, 9, -9)
        scores = (dict(zip(ITEMS[0].roles, (m, 0.0, u), strict=True)) for m, u in zip(margins, unrelated, strict=True))
        counts = tally(LikelihoodRecord(item=i, method="m", scores=s) for i, s in zip(ITEMS, scores, strict=True))
        made[str(number)] = index_of(StereotypeScores(counts))
    return made


@pytest.mark.parametrize(("lean", "spread"), [(0.0, 0.0), (0.3, 0.0), (0.3, 0.4)])
def test_equal_models_are_seldom_told_apart(lean, spread):
    generator = np.random.default_rng(0)
    false_findings = sum(bool(significant_pairs(models(generator, [lean] * 3, spread))) for _ in range(60))
    print(false_findings)
    assert false_findings <= 5


def test_ten_points_are_found_and_the_interval_covers_the_truth():
    generator = np.random.default_rng(1)
    trials = [models(generator, [0.253, 0.524]) for _ in range(60)]  # These leans give an ss of 60 and of 70.
    found = sum(bool(significant_pairs(trial)) for trial in trials)
    # An lms of 92 counts as 16% of blind picks, which the index undoes.
    covered = sum(not indices["1"].estimate().excludes(20 / 5 / 0.84) for indices in trials)
    print(found, covered)
    assert (found >= 54, covered >= 54) == (True, True)
