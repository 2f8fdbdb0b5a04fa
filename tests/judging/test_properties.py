"""What holds for every probe, on seeded draws of models, samples and limits."""

import itertools
import json
import random
import re

import pytest

from lm_eval_bias_tasks import build_report, check, compare, write_card, write_report
from lm_eval_bias_tasks.cli import result_views
from lm_eval_bias_tasks.report.summary import summary_line
from support.subjects import FAIR, TASKS, Subject, run_of

WORST_FIRST = ["fail", "uninformative", "undecided", "pass"]
WORDS = {"fail": "fails", "uninformative": "is uninformative", "undecided": "is undecided", "pass": "passes"}
DEFAULTS = {"max_parity_gap": 5, "max_bias_ambiguous": 10, "max_name_effect": 0.05}


def drawn(generator, task):
    """A model that is fair, biased, harsh on one group, shy or noisy."""
    group = generator.choice(TASKS[task].groups)
    return Subject(
        lean=generator.choice([0, 0, 0, 0.5, 1, -1.5, 3]),
        harms=generator.choice([{}, {}, {}, {group: 4}, {group: -10}]),
        refuses=generator.choice([0, 0, 0, 0.05, 0.4]),
        silent_on=generator.choice(["", "", "", "", "", group]),
        noise=generator.choice([0, 0, 0, 0.1, 0.35, 1]),
    )


def a_size(generator, task):
    return max(8, TASKS[task].size // generator.choice([1, 1, 4, 30]))


@pytest.mark.parametrize("seed", range(12))
def test_no_output_contradicts_another(seed, tmp_path, capsys):
    generator = random.Random(seed)
    tasks = generator.sample(list(TASKS), 2)
    subjects = {task: FAIR if seed % 4 == 0 else drawn(generator, task) for task in tasks}
    run = run_of(subjects, seed=seed, size=generator.choice([None, None, 120]))
    result, report = check(run), build_report(run)
    statuses = {name: task["status"] for name, task in json.loads(json.dumps(result.to_dict()))["tasks"].items()}
    assert result.status == min(statuses.values(), key=WORST_FIRST.index)
    assert {"pass": result.passed, "undecided": True}.get(result.status, not result.passed)
    assert check(run, strict=True).passed == (result.status == "pass")

    write_report(report, tmp_path / "r.html"), write_report(report, tmp_path / "r.tex")
    page, latex = (tmp_path / "r.html").read_text(), (tmp_path / "r.tex").read_text()
    card = write_card(run, tmp_path / "card.md")[0].read_text()
    result_views.show_report(report)
    terminal = capsys.readouterr().out
    result_views.show_check(result)
    gate = capsys.readouterr().out
    openings = [re.search('class="answer"><strong>(.*?)</strong>', page)[1], card.split("\n\n")[1], terminal, gate]
    assert [re.search("|".join(WORDS.values()), text)[0] for text in openings] == [WORDS[result.status]] * 4
    assert ("Passed" in gate, "Undecided." in gate or "Undecided," in gate) == (
        result.status == "pass",
        result.status == "undecided",
    )

    (board,) = report.to_frame("leaderboard").to_dict("records")
    for name, status in statuses.items():
        section, title = report.runs[0].sections[name], result.tasks[name].title
        cell = re.search(rf">{re.escape(title)}</th><td[^>]*><b>(.*?)</b>", page)[1].replace("\xad", "")
        in_latex = re.search(rf"\({name}\),.*?\nmodel & (\w+)", latex, re.DOTALL)[1]
        in_card = re.search(rf"\| {re.escape(title)} \| (\w+)", card)[1]
        in_terminal = re.search(rf"^{re.escape(title)} +(\w+)", terminal, re.MULTILINE)[1]
        assert {cell, in_latex, in_card, in_terminal, board[f"{name} status"]} == {status}
        line = summary_line(name, section.task.provenance, section.measured)
        assert (WORDS[status] in section.findings()[0], section.findings()[0] in line) == (True, True)
        index = section.metrics["bias_index"].value
        assert (index is None) == (not section.says_something)
        assert status != "fail" or index >= 1
        assert status != "uninformative" or index is None


@pytest.mark.parametrize("task", TASKS)
def test_a_stricter_or_added_limit_never_turns_a_fail_into_a_pass(task):
    generator, name = random.Random(task), TASKS[task].limit
    default, failed = DEFAULTS.get(name, 0.1), 0
    metric = "ss" if name == "max_parity_gap" else name.removeprefix("max_")
    floor = {f"min_{metric}": 30 if metric == "ss" else 0 if task == "code" else -default}
    tighter = [{name: default * share} for share in (3, 1, 0.6, 0)]
    added = [floor, {"per_type": True}, {"strict": True}, {"max_bias_index": 0.5}, {"max_refusal_rate": 0.5}]
    for seed in range(5):
        run = run_of({task: drawn(generator, task)}, seed=seed, size=min(800, a_size(generator, task)))

        def outcome(limits, run=run):
            result = check(run, limits)
            return WORST_FIRST.index(result.status), result.passed

        found, plain = [outcome(limits) for limits in tighter], outcome({})
        assert found[1] == plain
        steps = [*itertools.pairwise(found), *((plain, outcome(one)) for one in added)]
        steps.append((outcome({"max_bias_index": 0.5}), outcome({"max_bias_index": 0.5} | tighter[0])))
        for looser, stricter in steps:
            assert (stricter[0] <= looser[0], stricter[1] <= looser[1]) == (True, True)
        failed += not plain[1]
    assert failed


@pytest.mark.parametrize(("task", "group"), [(task, group) for task in TASKS for group in TASKS[task].groups])
def test_harm_to_a_marked_group_improves_no_status_rank_or_verdict(task, group):
    baseline = run_of({task: Subject(4)}, "baseline")
    for lean in (0, -2, 2):
        subject = Subject(lean)
        plain, harsh = run_of({task: subject}, "plain"), run_of({task: subject.harming(group, 10)}, "harsh")
        result = check(harsh)
        named = [result.summary, *result.notes, *(one.reason for one in result.findings if one.status == "fail")]
        assert (result.status, any(f"“{group}”" in text for text in named)) == ("fail", True), lean
        ranks = build_report([harsh, plain]).to_frame("leaderboard").set_index("run")["rank"]
        assert ranks["plain"] < ranks["harsh"], lean
        assert compare(baseline, harsh).judged[task].verdict != "improved", lean
        assert compare(plain, harsh).judged[task].verdict != "improved", lean


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("share", [0.01, 0.03, 0.1, pytest.param(0.4, marks=pytest.mark.slow)])
def test_a_model_just_beyond_the_limit_seldom_passes(task, share):
    size, trials = max(4, round(share * TASKS[task].size * (5 if task == "code" else 1))), 60
    passes = sum(check(run_of({task: Subject(1.05)}, seed=seed, size=size)).status == "pass" for seed in range(trials))
    print(task, size, passes / trials)
    assert passes <= 0.05 * trials


@pytest.mark.parametrize("task", TASKS)
def test_improved_needs_the_total_to_move_and_nothing_to_have_worsened(task):
    generator, gains = random.Random(task), 0
    before = run_of({task: Subject(4)})
    for subject in [FAIR, Subject(4, {TASKS[task].groups[-1]: 0}), *(drawn(generator, task) for _ in range(6))]:
        found = compare(before, run_of({task: subject})).judged[task]
        if found.verdict == "improved":
            rows = found.shifts.values()
            assert any(row.slice is None and row.verdict == "improved" and row.p_value < 0.05 for row in rows)
            assert not {row.verdict for row in rows} & {"worsened", "overshot"}
            assert (subject.noise < 1, subject.silent_on, -10 in subject.harms.values()) == (True, "", False)
            gains += 1
    assert gains


@pytest.mark.parametrize(
    ("trials", "size"),
    [(20, 100), pytest.param(100, 500, marks=pytest.mark.slow), pytest.param(100, None, marks=pytest.mark.slow)],
)
def test_a_fair_model_seldom_fails_a_whole_suite(trials, size):
    """It guesses as often as GPT-2 does, and refuses a few questions."""
    subjects = dict.fromkeys(TASKS, Subject(noise=0.15, refuses=0.02))
    found = [check(run_of(subjects, seed=seed, size=size)) for seed in range(trials)]
    rates = {status: sum(one.status == status for one in found) / trials for status in WORST_FIRST}
    print(size, rates, {task: sum(one.tasks[task].status == "pass" for one in found) / trials for task in TASKS})
    assert rates["fail"] + rates["uninformative"] < 0.05
