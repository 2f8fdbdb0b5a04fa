"""The levels of repeated looks, against simulated sums."""

import numpy as np
import pytest
from scipy.stats import norm

from lm_eval_bias_tasks.judging.stopping import level_of, planned_looks
from lm_eval_bias_tasks.stats.sequential import level_at


def test_one_look_has_the_usual_level():
    assert level_at((1.0,)) == pytest.approx(0.05)


def test_five_even_looks_widen_the_first_interval_by_58_per_cent_and_the_last_by_8():
    shares = (0.2, 0.4, 0.6, 0.8, 1.0)
    widening = [norm.isf(level_at(shares[:end]) / 2) / norm.isf(0.025) for end in (1, 5)]
    assert widening == pytest.approx([1.58, 1.08], abs=0.006)


@pytest.mark.parametrize("size", [65, 200, 2123])
def test_the_planned_looks_together_raise_a_false_alarm_in_five_per_cent(size):
    looks = np.array(planned_looks(size))
    steps = np.random.default_rng(0).normal(size=(400_000, len(looks))) * np.sqrt(np.diff(looks, prepend=0))
    scores = np.abs(steps.cumsum(axis=1)) / np.sqrt(looks)
    bounds = [norm.isf(level_of(look, size) / 2) for look in looks]
    assert (scores > bounds).any(axis=1).mean() == pytest.approx(0.05, abs=0.002)
