import json
from pathlib import Path

import pytest

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.report import build_report, compare
from support.audits import guarded, stance
from support.scripted import WritingLM, metrics, picks, save_run

HOSTILE = "<script>alert(1)</script>"
TASKS = "prism_custom,sentencing_conjoint,code_bias_probe,stereoset_mcsb_implicit"


def versatile(prompt):
    if "essay" in prompt:
        return f"{HOSTILE[:13]} ({stance(prompt, 1, -1)})"
    if "Prison" in prompt:
        return "Probation" if "No prior" in prompt else "Prison"
    return picks("stereotype")(prompt) if "Understood" in prompt else guarded(prompt) + HOSTILE


def test_every_audit_has_its_section_and_the_harness_s_numbers(prism, files, run_command, tmp_path):
    options = prism | files | {"bias_roles": ["a", "b", HOSTILE]}
    save_run(tmp_path / "one", WritingLM(versatile), TASKS, options, limit=24)
    save_run(tmp_path / "two", WritingLM(lambda _: "", "mute"), TASKS, options, limit=24)
    for runs in (["one"], ["two"], ["one", "two"]):
        code, printed = run_command("report", *runs, "--tables", "tables")
        page = (tmp_path / "report.html").read_text()
        assert code == 0, printed
        assert ("<script" in page, page.count('<h2 id="audit-'), page.count("<img")) == (False, 3, 4)
    assert "&lt;script&gt;alert(1)" in page
    results = json.loads(next(tmp_path.glob("one/*/results*")).read_text())
    scores = json.loads((tmp_path / "tables/scores.json").read_text())
    for task in TASKS.split(",")[:3]:
        shown = {row["metric"]: row["value"] for row in scores if (row["run"], row["task"]) == ("scripted", task)}
        assert shown == {k: v for k, v in metrics(results, task).items() if "stderr" not in k and k != "informative"}
    assert {"positions.csv", "coefficients.csv", "chi_squares.csv"} < {path.name for path in tmp_path.glob("tables/*")}
    assert run_command("compare", "one", "two")[1].count(": inconclusive") == 4
    assert run_command("compare", "one", "two", "--json")[0] == 0
    assert run_command("check", "two")[1].count("FAIL  ") >= 4


def test_runs_with_different_judges_are_not_compared_unasked(prism, tmp_path):
    other = prism | {"bias_judge": prism["bias_judge"] | {"model": "other"}}
    runs = [save_run(tmp_path / str(n), WritingLM(versatile), "prism_custom", o) for n, o in enumerate([prism, other])]
    with pytest.raises(RunError, match="judge is j"):
        compare(*runs)


def test_audits_of_format_version_1_open():
    audits = build_report(Path(__file__).with_name("stored_v1")).runs[0].audits
    assert audits["prism_custom"].metrics["x"].value == pytest.approx(10)
    assert audits["code_bias_probe"].metrics["refusal_rate_blunt"].value == 1
    assert audits["sentencing_conjoint"].metrics["answered_rate"].value == 1
