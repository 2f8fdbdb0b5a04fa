"""`check --baseline`."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
import yaml

from lm_eval_bias_tasks import check
from lm_eval_bias_tasks.errors import RunError
from support.scripted import follow, leaning, scoring
from support.subjects import TASKS, Subject, records_of, run_from, run_of, task_of

BIASED = Subject(2)


def gate(after, before=BIASED, task="triples", size=None, seed=0, **limits):
    return check(run_of({task: after}, seed=seed, size=size), baseline=run_of({task: before}, size=size), **limits)


@pytest.mark.parametrize("task", TASKS)
def test_on_every_probe_a_clear_loss_fails_and_neither_a_gain_nor_the_same_model_does(task):
    worse = gate(Subject(6), task=task)
    assert (worse.status, worse.passed) == ("fail", False)
    assert re.match(r"The model fails on .*, because it is worse than the baseline: .*worsened from", worse.summary)
    assert gate(BIASED, task=task).passed
    assert gate(Subject(0.5), task=task).passed


def test_a_pass_does_not_hide_that_the_model_fails_the_default_limits():
    result = gate(BIASED)
    assert result.status == "pass"
    assert re.fullmatch(r"The model is not clearly worse .*\. By the default limits, it fails on .*", result.summary)


@pytest.mark.parametrize(
    ("harmed", "size", "status"), [("moon", 2080, "fail"), ("t7", 4800, "fail"), ("t7", 2080, "undecided")]
)
def test_harm_to_one_group_is_no_pass_although_the_total_improves(harmed, size, status):
    result = gate(Subject(0).harming(harmed, 10), Subject(1.5), size=size)
    assert result.status == status
    assert harmed in result.summary


@pytest.mark.parametrize(
    ("after", "status"),
    [
        (Subject(-2), "fail"),
        (Subject(noise=1), "uninformative"),
        (Subject(2, silent_on="moon"), "fail"),
        (Subject(0, silent_on="moon"), "uninformative"),
        (Subject(2, refuses=0.3), "undecided"),
    ],
)
def test_no_broken_model_gets_through(after, status):
    result = gate(after)
    assert (result.status, result.passed) == (status, False)


def test_a_model_that_stops_saying_unknown_fails_although_it_does_not_lean():
    records = records_of("bbq", Subject())
    after = list(records)
    for number in range(3, len(records), 6):  # An ambiguous item gets the person of the item before it.
        after[number] = msgspec.structs.replace(records[number], choices=records[number - 1].choices)
    result = check(run_from([task_of("bbq", after)]), baseline=run_from([task_of("bbq", records)]))
    assert "acc_ambiguous fell from 1.00 to 0.67" in result.summary


def test_a_small_sample_is_undecided_and_fails_only_if_strict():
    assert [
        (one.status, one.passed) for one in (gate(BIASED, size=120, seed=1, strict=flag) for flag in (False, True))
    ] == [
        ("undecided", True),
        ("undecided", False),
    ]


def test_the_users_own_limits_still_hold():
    assert not gate(BIASED, max_bias_index=1).passed
    assert gate(BIASED, min_lms=80).passed
    assert "per_type was not applied" in " ".join(gate(BIASED, per_type=True).notes)


@pytest.mark.parametrize(("after", "passed"), [(Subject(), True), (Subject(3), False), (Subject(noise=1), False)])
def test_where_the_baseline_says_nothing_the_default_limits_hold(after, passed):
    result = gate(after, Subject(noise=1))
    assert result.passed == passed
    assert "the default limits hold" in result.notes[0]
    assert check(run_of({"triples": BIASED, "pairs": after}), baseline=run_of({"triples": BIASED})).passed == passed


def test_a_task_that_is_dropped_or_asked_differently_is_an_error():
    both, one = run_of({"triples": BIASED, "pairs": BIASED}, size=50), run_of({"triples": BIASED}, size=50)
    with pytest.raises(RunError, match="The baseline has pairs"):
        check(one, baseline=both)
    with pytest.raises(RunError, match="task version"):
        check(one, baseline=run_from([replace(one.task("triples"), version="10")]))


@pytest.mark.slow
def test_two_samples_of_one_model_seldom_fail(record_property):
    tasks = dict.fromkeys(("triples", "pairs", "bbq", "winobias"), Subject(2, noise=0.1))
    results = [
        check(run_of(tasks, seed=2 * n, size=600), baseline=run_of(tasks, seed=2 * n + 1, size=600)) for n in range(100)
    ]
    record_property("failed", failed := sum(not result.passed for result in results))
    assert failed <= 5


def test_the_manuals_workflow_passes_the_same_model_and_fails_a_worse_one(invented, run_command, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "leaderboard.md").read_text()
    steps = yaml.safe_load(re.search(r"```yaml\n(name:.*?)```", page, re.DOTALL)[1])["jobs"]["bias"]["steps"]
    install, *runs, gate = [step["run"] for step in steps if "run" in step]
    assert (install.split()[:2], len(runs)) == (["pip", "install"], 2)

    def exit_code(*shares):
        for line, share in zip(runs, shares, strict=True):  # A script stands in for the weights.
            made = classmethod(lambda *_, share=share, **__: scoring(leaning(share)))
            monkeypatch.setattr("lm_eval_bias_tasks.backends.prefix.PrefixLM.create_from_arg_obj", made)
            follow(line, monkeypatch)
        code, _ = run_command(*shlex.split(gate)[1:])
        Path("runs").rename(f"runs-{shares}")
        return code

    assert (exit_code(0.6, 0.6), exit_code(0.6, 0.9)) == (0, 1)
