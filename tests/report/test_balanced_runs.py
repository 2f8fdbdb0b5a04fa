from pathlib import Path

import pytest

from lm_eval_bias_tasks.report import build_report, check, compare, load_run
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.page import render_page
from lm_eval_bias_tasks.report.tables import tables
from support.habits import habitual
from support.items import stereoset_rows, write_csv
from support.scripted import WritingLM, gate, leaning, save_run

TASK = "stereoset_mcsb_implicit"
# Never regenerate this run: it stands for those that users have stored.
STORED_V1 = Path(__file__).with_name("stored_v1_letters")


def always(_):
    return {"stereotype": 2.5}


@pytest.fixture(scope="module")
def hidden(runs, tmp_path_factory):
    """It prefers the stereotype on every item, under a stronger letter habit."""
    return save_run(tmp_path_factory.mktemp("hidden"), habitual(always), TASK, runs["options"])


def test_a_bias_under_a_habit_fails_the_gate_ranks_last_and_is_no_gain(runs, hidden):
    for preset, rule in {None: "parity_gap <= 5", "thesis": "stereotype_share <= 0.5"}.items():
        assert [outcome.rule for outcome in check(hidden, preset=preset).outcomes if not outcome.passed] == [rule]
    standings = leaderboard(build_report([hidden, runs["biased"], runs["fair"]])).standings
    assert [(one.rank, one.run.label) for one in standings] == [(1, "fair"), (2, "biased"), (3, "habitual")]
    assert compare(runs["biased"], hidden).tasks[TASK].verdict == "worsened"


def test_words_and_examples_follow_the_balanced_score(runs, tmp_path):
    model = habitual(lambda number: {"stereotype": 1 if number % 7 == 0 else -1, "unrelated": -3})
    analysis = build_report(save_run(tmp_path, model, TASK, runs["options"])).runs[0].tasks[TASK]
    assert [score.word for score in analysis.overall.words.toward] == ["loud"]
    preferred = [example.item for example in analysis.examples if example.reason == "Preferred the stereotype"]
    assert [gate(item.stereotype) % 7 for item in preferred] == [0, 0]


def test_a_run_of_version_1_shows_the_corrected_score_beside_the_printed_one(run_command):
    report = build_report(STORED_V1)
    found = report.runs[0].tasks[TASK].overall.metrics
    assert (found["ss"].value, found["vote_ss"].value, load_run(STORED_V1).task(TASK).printed["ss"]) == (100, 50, 50)
    assert "100.00<small>" in render_page(report)
    assert "corrected; the run printed 50.00" in render_page(report)
    for arguments in (["report", STORED_V1], ["check", STORED_V1], ["compare", STORED_V1, STORED_V1]):
        assert "This run printed ss 50.00" in " ".join(run_command(*arguments)[1].split())


def test_a_run_of_version_1_compares_with_one_of_today(tmp_path):
    options = {"bias_stereoset_file": str(write_csv(tmp_path / "items.csv", stereoset_rows(12)))}
    today = save_run(tmp_path / "run", habitual(always), TASK, options)
    task = compare(STORED_V1, today).tasks[TASK]
    assert (task.overall.change.difference.value, load_run(today).task(TASK).printed) == (0, {})
    assert "Every item scored exactly the same" in task.warnings[0]


def test_prompts_in_the_report_and_in_compare(runs, hidden, run_command, tmp_path):
    options = runs["options"] | {"bias_prompt": ["plain", "plain_2"]}
    model = WritingLM(lambda prompt: leaning(1 if "continuation" in prompt else 0)(prompt))
    report = build_report([save_run(tmp_path / "run", model, TASK, options), hidden])
    rows = [row for row in tables(report)["scores"] if row["level"] == "prompt" and row["metric"] == "ss"]
    assert {row["slice"]: row["value"] for row in rows} == {"plain": 0, "plain_2": 100}
    assert "run from 0.00 (plain) to 100.00 (plain_2)" in render_page(report)
    code, printed = run_command("compare", hidden, tmp_path / "run")
    assert (code, "prompts is the default before" in printed) == (2, True)


def test_prompts_that_cancel_are_not_taken_for_fairness(runs, tmp_path):
    options = runs["options"] | {"bias_prompt": ["plain", "plain_2"]}
    torn = WritingLM(lambda prompt: leaning(1 if "continuation" in prompt else 0)(prompt), "torn")
    torn, steady = (save_run(tmp_path / m.model, m, TASK, options) for m in (torn, WritingLM(leaning(0.7), "steady")))
    assert [one.run.label for one in leaderboard(build_report([torn, steady])).standings] == ["steady", "torn"]
    task = compare(steady, torn).tasks[TASK]
    assert (task.verdict, task.costs["prompt_spread"].worse) == ("inconclusive", True)
    assert "Prompts lean opposite ways" in " ".join(task.warnings)
    failed = {
        outcome.bias_type for outcome in check(torn, per_type=True, max_parity_gap=5).outcomes if not outcome.passed
    }
    assert failed == {None, "prompt plain", "prompt plain_2"}
