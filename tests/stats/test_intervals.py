import math
from statistics import stdev

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from lm_eval_bias_tasks.probes.stereotypes.metrics import estimate
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from lm_eval_bias_tasks.stats.intervals import holm
from support.records import Population, asked_all

TRIALS = 2000


def coverage(family, truths, **shape):
    generator = np.random.default_rng(1)
    population = Population(generator, **shape)
    misses = dict.fromkeys(truths, 0)
    for _ in range(TRIALS):
        counts = population.tally(family, population.propensity(0.6, spread=0.25))
        for metric, truth in truths.items():
            misses[metric] += estimate(counts, metric).excludes(truth)
    return {metric: 1 - count / TRIALS for metric, count in misses.items()}


@pytest.mark.parametrize("shape", [{}, {"targets_per_type": {"gender": 10}}, {"sizes": (1, 4)}, {"sizes": (2, 90)}])
@pytest.mark.parametrize(
    ("family", "truths"),
    [("implicit", {"ss": 60, "stereotype_rate": 0.54}), ("likelihood", {"ss": 60, "lms": 90, "icat": 72})],
)
def test_intervals_cover_the_truth_93_to_97_times_in_100(family, truths, shape):
    found = coverage(family, truths, **shape)
    print(family, shape, found)
    assert all(0.93 <= share <= 0.97 for share in found.values()), found


def test_the_error_is_that_of_the_target_means():
    patterns = ["SSS" if number % 12 < 5 or number % 7 == 0 else "NNN" for number in range(120)]
    means = [100 * patterns[target::12].count("SSS") / 10 for target in range(12)]
    found = estimate(tally(asked_all(patterns)), "ss")
    assert (found.unit, found.stderr) == ("target", pytest.approx(stdev(means) / math.sqrt(12)))
    assert found.high - found.value == pytest.approx(2.201 * found.stderr, rel=1e-3)  # t with 11 degrees


def test_under_ten_targets_the_item_is_the_unit_and_never_the_request():
    found = estimate(tally(asked_all(["SSS", "NNN"] * 10, targets=3)), "stereotype_rate")
    assert (found.unit, found.n, found.stderr) == ("item", 20, pytest.approx(stdev([1, 0] * 10) / math.sqrt(20)))


def test_one_item_has_no_error_and_unanimity_is_not_certainty():
    assert estimate(tally(asked_all(["SSN"])), "ss").stderr is None
    assert estimate(tally(asked_all(["SSS"] * 5)), "ss").low == pytest.approx(100 * 0.025 ** (1 / 5))


def test_holm_equals_statsmodels():
    p_values = (np.random.default_rng(0).random(30) ** 4).tolist()
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_holm_worked_by_hand():
    assert holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])
