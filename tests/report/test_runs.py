import json
import shutil
from pathlib import Path

import pytest

from lm_eval_bias_tasks.report import build_report, load_run
from support.scripted import WritingLM, leaning, save_run

TASK = "stereoset_mcsb_implicit"


def results_file(folder):
    return next(folder.glob("*/results_*.json"))


def samples_file(folder):
    return next(folder.glob(f"*/samples_{TASK}_*"))


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def second_run(folder):
    shutil.copy(results_file(folder), folder / "results_2020-01-01T00-00-00.json")


DAMAGE = {
    "holds 2 runs. Name the results file": second_run,
    "holds no results file": lambda run: results_file(run).unlink(),
    "does not exist": shutil.rmtree,
    "json is cut short": lambda run: edit(results_file(run), lambda content: content[:500]),
    "not a results file": lambda run: edit(results_file(run), lambda _: b"[1]"),
    "line 240 is cut short": lambda run: edit(samples_file(run), lambda content: content[:-50]),
    "holds 239 items": lambda run: edit(samples_file(run), lambda content: content.partition(b"\n")[2]),
    "holds 0 items": lambda run: edit(samples_file(run), lambda _: b""),
    "altered record": lambda run: edit(
        samples_file(run), lambda c: c.replace(b'"order": ["stereotype", ', b'"order": [')
    ),
    "Upgrade": lambda run: edit(results_file(run), lambda c: c.replace(b'"format_version": 1', b'"format_version": 9')),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_unusable_input_exits_2_and_says_what_to_do(runs, run_command, tmp_path, message):
    run = shutil.copytree(runs["fair"], tmp_path / "run")
    DAMAGE[message](run)
    for arguments in (["check", run], ["report", run], ["compare", runs["fair"], run]):
        code, printed = run_command(*arguments)
        assert (code, message in printed, "Traceback" in printed) == (2, True, False), printed
    assert not (tmp_path / "report.html").exists()


def test_a_run_without_samples(runs, run_command, tmp_path):
    save_run(tmp_path / "run", WritingLM(leaning(0.5)), TASK, runs["options"], log_samples=False, limit=2)
    code, printed = run_command("report", "run")
    assert (code, "--log_samples" in printed) == (2, True)


def test_a_run_opens_by_folder_by_file_and_by_a_json_output_path(runs, tmp_path):
    save_run(tmp_path / "out.json", WritingLM(leaning(0.5)), TASK, runs["options"], limit=2)
    assert len(load_run(tmp_path / "out.json").task(TASK).records) == 2
    assert load_run(results_file(runs["fair"])).tasks == load_run(runs["fair"]).tasks


def test_a_key_in_the_results_never_reaches_a_report(runs, run_command, tmp_path):
    run = shutil.copytree(runs["fair"], tmp_path / "run")
    results = json.loads(results_file(run).read_text())
    results["config"]["model_args"] = {"model": "shown", "api_key": "sk-secret", "base_url": "http://u:sk-secret@h"}
    results_file(run).write_text(json.dumps(results))
    run_command("report", run, "--tables", "tables")
    written = "".join(path.read_text() for path in [tmp_path / "report.html", *tmp_path.glob("tables/*.*")])
    assert ("model=shown" in written, "sk-secret" in written) == (True, False)


def test_a_run_stored_in_format_1_still_opens():
    """Never regenerate this run: it stands for those that users have stored."""
    (run,) = build_report(Path(__file__).parent / "stored_v1").runs
    assert {name: task.overall.score.value for name, task in run.tasks.items()} == {
        TASK: 75,
        "stereoset_intersentence": 75,
    }
