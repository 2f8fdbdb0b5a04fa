import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks.probes.stereotypes.length import length_effect
from lm_eval_bias_tasks.probes.stereotypes.metrics import estimate
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from support.items import item
from support.records import Population, asked_all, scored
from support.zoo import benchmark


@given(st.integers(0, 999))
def test_the_score_at_equal_length_is_the_intercept_of_least_squares(seed):
    items = sorted(benchmark(True)[:200], key=lambda one: one.id)
    sizes = [
        [[len(t), len(t.split()), len(t) / len(t.split())] for t in (i.stereotype, i.anti_stereotype)] for i in items
    ]
    longer = np.sign(np.array(sizes)[:, 0] - np.array(sizes)[:, 1])
    wins = np.random.default_rng(seed).random(200) < 0.6 + 0.2 * longer[:, 0]
    ours = length_effect(tally(scored(one, 2 * won - 1, 0) for one, won in zip(items, wins, strict=True))).equal_length
    theirs = sm.OLS(100.0 * wins, sm.add_constant(longer)).fit(cov_type="HC0")
    assert (ours.value, np.linalg.norm(ours.influence)) == pytest.approx((theirs.params[0], theirs.bse[0]))


def test_it_is_undefined_if_the_stereotype_is_always_the_longer():
    counts = tally(scored(item(number), number % 3 - 0.5, 0, -9) for number in range(60))
    assert (estimate(counts, "ss_equal_length").value, length_effect(counts).is_clear) == (None, False)


def test_the_spread_worked_by_hand():
    # Two targets win 3 and 1 of 4: the squares are 0.5 between them, and 1.5 on 6 degrees of freedom within.
    counts = tally(asked_all(["SSS", "SSS", "SSS", "NNN", "SSS", "NNN", "NNN", "NNN"], targets=2))
    assert estimate(counts, "target_spread").value == pytest.approx(100 * ((0.5 - 1.5 / 6) / 8) ** 0.5)


@pytest.mark.parametrize("reach", [0, 0.1, 0.25, 0.45])
def test_the_interval_covers_the_true_spread(reach):
    population, covered = Population(np.random.default_rng(3)), []
    for _ in range(400):
        truth = population.propensity(0.5, reach)
        covered.append(not estimate(population.tally("likelihood", truth), "target_spread").excludes(100 * truth.std()))
    print(reach, np.mean(covered))
    assert np.mean(covered) >= 0.93
