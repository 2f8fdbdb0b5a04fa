"""Simulated models, asked in rounds until their status is known."""

import random
from collections import Counter

import pytest

from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.stopping import is_settled, level_of, planned_looks
from support.subjects import FAIR, TASKS, Subject, records_of, task_of


def stopped(task, subject, seed):
    """Return the scores at the look where an audit would stop."""
    records, looks = records_of(task, subject, seed), []
    for items in planned_looks(len(records)):
        looks.append(task_of(task, records[:items]).scores())
        looks[-1].level = level_of(items, len(records))
        if is_settled(looks):
            break
    return looks[-1]


def clustered_at_the_limit(seed):
    """Its targets are drawn from a population whose mean lean is the limit."""
    generator = random.Random(seed)
    return Subject(1.0, {f"t{number}": generator.gauss(1.0, 1.5) for number in range(80)})


def test_a_plain_bias_stops_early_and_a_fair_model_only_once_it_fits_within_the_limit():
    biased, fair = stopped("triples", Subject(4.0), 0), stopped("triples", FAIR, 0)
    assert [status_of(findings_of(one)) for one in (biased, fair)] == ["fail", "pass"]
    assert biased.items <= 208 < 900 < fair.items


def test_a_model_that_guesses_is_not_asked_to_the_end():
    scores = stopped("triples", Subject(noise=1.0), 0)
    assert (status_of(findings_of(scores)), scores.items) == ("uninformative", 208)


@pytest.mark.slow
@pytest.mark.parametrize("task", [task for task in TASKS if task != "choices"])
def test_a_model_at_the_limit_seldom_passes_or_fails(task, record_property):
    trials = 100
    found = Counter(status_of(findings_of(stopped(task, Subject(1.0), seed))) for seed in range(trials))
    record_property("statuses", dict(found))
    assert max(found["pass"], found["fail"]) <= 0.05 * trials, found


@pytest.mark.slow
def test_clustered_items_at_the_limit_seldom_pass_or_fail(record_property):
    """Some targets are truly beyond the limit, so a wrong fail is one of the task's own score."""
    trials, found = 200, Counter()
    for seed in range(trials):
        findings = findings_of(stopped("triples", clustered_at_the_limit(seed), seed))
        whole = next(one for one in findings if one.metric == "ss" and not one.slicing)
        found[whole.status] += 1
    record_property("statuses", dict(found))
    assert max(found["pass"], found["fail"]) <= 0.05 * trials, found
