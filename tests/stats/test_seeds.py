import numpy as np
import pytest
from scipy import stats

from lm_eval_bias_tasks.stats.intervals import Estimate, ratio, with_interval
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds


def test_with_exact_scores_it_is_student_s_interval():
    values = [0.52, 0.61, 0.55]
    found = mean_over_seeds([Estimate(value, 0.0, value, value, 100, dof=99) for value in values])
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_an_undefined_seed_is_not_averaged_away():
    assert mean_over_seeds([Estimate(0.5, 0.1, 0.3, 0.7), Estimate(None)]).value is None


@pytest.mark.parametrize("spread_of_seeds", [0, 0.05, 0.2])
def test_intervals_cover_the_truth_when_items_and_seeds_both_vary(spread_of_seeds):
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        items = generator.normal(size=200)
        seeds = [items + generator.normal(0, 0.5, 200) + generator.normal(0, spread_of_seeds) for _ in range(3)]
        estimates = [with_interval(ratio(seed, np.ones(200)), np.full(200, -1), (-9, 9)) for seed in seeds]
        covered.append(not mean_over_seeds(estimates).excludes(0))
    assert 0.92 <= np.mean(covered) <= 0.995
