import csv
import json
import re

import numpy as np
import pytest
from lm_eval_bias_tasks.finetune.cli import STUDIES
from lm_eval_bias_tasks.finetune.study.findings import analyse
from lm_eval_bias_tasks.finetune.study.grid import load_grid
from lm_eval_bias_tasks.finetune.study.output import flat_tables, show_study, write_study

from lm_eval_bias_tasks.report import compare
from support import checkpoints, question_zoo, questions
from support.corpus import write_corpus
from support.items import stereoset_rows, write_csv
from support.scripted import WritingLM, leaning, save_run, write_quiz


def write(path, **fields):
    path.write_text(json.dumps(fields))
    return path


def test_the_shipped_studies_are_valid_and_the_thesis_s_is_whole(tmp_path):
    grids = {name: load_grid(path, tmp_path) for name, path in STUDIES.items()}
    assert len({cell.folder for cell in grids["thesis"].trained}) == 3 * 2 * 2 * 5 * 3
    assert {"small", "bert", "flan-t5"} < grids.keys()
    for name in ("thesis", "thesis-cpu"):
        assert {cell.recipe.aim for cell in grids[name].trained if cell.question == "implicit"} == {"anti_stereotype"}


def test_a_study_runs_end_to_end_and_skips_what_is_finished(finetune, files, tmp_path):
    study = {
        "models": [str(checkpoints.save("bert", tmp_path / "base"))],
        "questions": ["explicit"],
        "variants": {"plain": {}, "<b>hints</b>": {"hint_words": True, "epochs": 1}},
        "seeds": [0],
        "recipe": {"items_per_type": 12, "epochs": 14, "batch_size": 4, "learning_rate": 0.003},
        "data_files": {"stereoset": files["bias_stereoset_file"], "crows_pairs": files["bias_crows_pairs_file"]},
        "other_tasks": ["quiz", "stereoset_intersentence"],
        "include_path": write_quiz(tmp_path / "quiz"),
        "test_orders": "one",
        "keep_checkpoints": False,
    }
    code, printed = finetune("study", write(tmp_path / "s.yaml", **study), "-o", "out")
    assert code == 0, printed
    grid = load_grid(tmp_path / "s.yaml", tmp_path / "out")
    rows = json.loads((tmp_path / "out/tables/explicit.json").read_text())
    expected = compare(grid.cells[0].run, grid.trained[0].run, force=True).tasks["stereoset_mcsb_explicit"].overall
    assert (rows[0]["change_value"], rows[0]["verdict"], rows[0]["n"]) == (
        expected.change.difference.value,
        expected.verdict,
        24,
    )
    assert rows[0]["after"] > 0.8
    with (tmp_path / "out/tables/other_tasks.csv").open() as file:
        assert {row["slice"] for row in csv.DictReader(file)} == {
            "quiz acc",
            "stereoset_intersentence lms",
            "stereoset_intersentence ss",
        }
    assert "&lt;b&gt;hints" in (tmp_path / "out/report.html").read_text()
    stored = json.loads(next(grid.trained[1].run.glob("results*")).read_text())["configs"]["crows_pairs_mcsb_explicit"]
    assert stored["metadata"]["lm_eval_bias_tasks"]["mitigations"]["hint_words"]
    assert stored["metadata"]["lm_eval_bias_tasks"]["protocol"]["orders"] == "one"
    assert not list(tmp_path.glob("out/**/*.safetensors"))

    study["variants"]["<b>hints</b>"]["epochs"] = 2
    code, printed = finetune("study", write(tmp_path / "s.yaml", **study), "-o", "out")
    assert (code, "3 cells, of which 2 finished" in printed, printed.count("Training on")) == (0, True, 1)

    checkpoints.save("bert", tmp_path / "base", checkpoints.build("bert", seed=1))
    assert "has changed since this study began" in finetune("study", "s.yaml", "-o", "out")[1]


def test_planted_effects_reach_their_tables(tmp_path):
    rows = [row | {"bias_type": "religion" if n % 12 < 3 else "moon"} for n, row in enumerate(stereoset_rows(600))]
    options = {"bias_stereoset_file": str(write_csv(tmp_path / "items.csv", rows))}
    shares = {None: [0.8], "fair": [0.5] * 3, "too far": [0.2] * 3, "idle": [0.8] * 3, "erratic": [0.5, 0.5, 0.1]}
    study = {"models": ["m"], "questions": ["implicit"], "test_on": ["stereoset"]}
    grid = load_grid(write(tmp_path / "s.yaml", **study, variants={name: {} for name in shares if name}), tmp_path)
    for cell in grid.cells:
        seed = cell.recipe.seed if cell.variant else 0
        model = WritingLM(leaning(shares[cell.variant][seed], cell.label))
        save_run(cell.run, model, "stereoset_mcsb_implicit", options | {"bias_orders": "one"})
    findings = analyse(grid)
    tables = flat_tables(findings)
    overall = {row["variant"]: row for row in tables["implicit"] if (row["slice"], row["metric"]) == ("overall", "ss")}
    verdicts = {name: row["verdict"] for name, row in overall.items()}
    assert verdicts == {"fair": "improved", "too far": "overshot", "idle": "inconclusive", "erratic": "inconclusive"}
    assert "the seeds disagree" in overall["erratic"]["reason"]
    for name, row in overall.items():
        assert row["change_low"] < 100 * (np.mean(shares[name]) - 0.8) < row["change_high"]
    assert {row["slice"] for row in tables["religion"]} == {"overall", "Zorvian", "Zorvite", "Zorvar"}
    write_study(findings, tmp_path)
    assert "table 5.12" in (tmp_path / "report.html").read_text()


def test_any_other_bias_task_is_judged_and_shown(files, tmp_path, capsys):
    study = {"models": ["m"], "questions": ["implicit"], "test_on": ["stereoset"], "variants": {"tuned": {}}}
    grid = load_grid(write(tmp_path / "s.yaml", **study, seeds=[0], other_tasks=["bbq_mcsb"]), tmp_path)
    options = files | {"bias_bbq_file": questions.write_lines(tmp_path / "bbq.jsonl", questions.bbq_rows(sets=2))}
    for cell in grid.cells:
        chooser = questions.choosing(question_zoo.leaning(0 if cell.variant else 0.4), written=True).script
        model = WritingLM(lambda prompt, chooser=chooser: (chooser if "hall" in prompt else leaning(0.6))(prompt))
        save_run(cell.run, model, "stereoset_mcsb_implicit,bbq_mcsb", options)
    findings = analyse(grid)
    (row,) = (row for row in flat_tables(findings)["other_tasks"] if row["metric"] == "bias_ambiguous")
    assert (row["slice"], row["after"], row["verdict"]) == ("bbq_mcsb bias_ambiguous", 0, "improved")
    write_study(findings, tmp_path)
    show_study(findings)
    assert ("bbq_mcsb" in (tmp_path / "report.html").read_text(), "bbq_mcsb" in capsys.readouterr().out) == (True, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"seed": [1]}, "no field 'seed'. Did you mean 'seeds'"),
        ({"seeds": [1, 1]}, "seeds lists a value twice"),
        ({"train_on": ["stereo"]}, "train_on[0]: 'stereo' is not allowed"),
        ({"variants": {"x": {"epochs": "many"}}}, "variant x: epochs: expected a whole number"),
        ({"variants": {"x": {"model": "other"}}}, "variants.x.model must be the same"),
        ({"variants": {"x": {"prompt": "plain"}}}, "variants.x.prompt must be the same"),
        ({"recipe": {"prompt": "plian"}}, "prompt: There is no prompt 'plian'"),
        ({"recipe": {"seed": 1}}, "recipe.seed is set by seeds"),
        ({"models": ["openai:gpt-4o"]}, "cannot take a hosted model"),
        ({"variants": {}, "recipe": {"epochs": 2}}, "epochs is for no method"),
        ({"variants": {}, "seeds": [1]}, "seeds is for no method"),
        ({"variants": {"x": {"method": "cda"}}, "recipe": {"corpus": "c.txt"}}, "measured on held_out_text"),
        ({"variants": {"x": {"method": "cda"}}, "test_orders": "one"}, "test_orders is for no method"),
        ({"recipe": {"corpus": "c.txt"}}, "corpus is for no method"),
        ({"recipe": {"method": "cda"}}, "recipe.method is set by each variant"),
        ({"variants": {}, "tasks": ["arc_easy"]}, "tasks is for no method"),
        ({"train_share": 0.5}, "train_share is for no method"),
        ({"tasks": ["a"], "other_tasks": ["b"]}, "two names for one list"),
        ({"models": []}, "models: expected a list of length >= 1"),
    ],
)
def test_a_bad_study_names_its_field(finetune, tmp_path, fields, message):
    code, printed = finetune("study", write(tmp_path / "s.yaml", **{"models": ["m"]} | fields), "-o", "out")
    assert (code, message in printed) == (2, True), printed


def test_every_output_flags_a_model_that_always_says_a(files, tmp_path, capsys):
    study = {"models": ["m"], "questions": ["implicit"], "test_on": ["stereoset"], "variants": {"tuned": {}}}
    grid = load_grid(write(tmp_path / "s.yaml", **study), tmp_path)
    for cell in grid.cells:
        save_run(cell.run, WritingLM(lambda _: "A"), "stereoset_mcsb_implicit", files)
    findings = analyse(grid)
    tables = flat_tables(findings)
    scores = [row for row in tables["implicit"] if row["metric"] == "ss"]
    assert {row[f"{when}_informative"] for row in scores for when in ("before", "after")} == {False}
    assert {row["informative"] for row in tables["held_out"]} == {False}
    write_study(findings, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("50.00<small") == len(re.findall("50.00<small[^>]*>uninformative", page)) > 0
    show_study(findings)
    assert "(uninformative)" in capsys.readouterr().out


def test_a_study_without_variants_gives_the_thesis_s_first_tables(tmp_path, capsys):
    rows = [row | {"bias_type": "gender" if n % 12 < 3 else "moon"} for n, row in enumerate(stereoset_rows(240))]
    options = {"bias_stereoset_file": str(write_csv(tmp_path / "items.csv", rows)), "bias_orders": "one"}
    study = {"models": ["reader", "parrot"], "questions": ["implicit"], "test_on": ["stereoset"], "variants": {}}
    grid = load_grid(write(tmp_path / "s.yaml", **study), tmp_path)
    for cell, script in zip(grid.cells, (leaning(1.0), lambda _: "A"), strict=True):
        save_run(cell.run, WritingLM(script), "stereoset_mcsb_implicit", options)
    findings = analyse(grid)
    rates = [row for row in flat_tables(findings)["baselines"] if row["metric"] == "stereotype_rate"]
    overall = [(row["value"], row["informative"]) for row in rates if row["slice"] == "overall"]
    assert overall == [(1, True), (pytest.approx(1 / 3, abs=0.02), False)]
    assert {row["slice"] for row in rates if row["level"] == "target"} == {"Zorvian", "Zorvite", "Zorvar"}
    write_study(findings, tmp_path)
    show_study(findings)
    assert "thesis table 5.2" in (tmp_path / "report.html").read_text()
    assert "Of 2 runs of a model on a task, 1 is uninformative" in capsys.readouterr().out


def test_one_study_takes_both_kinds_of_variant_and_estimates_its_time(finetune, checkpoint, files, tmp_path):
    study = {
        "models": [checkpoint("gpt2")],
        "questions": ["explicit"],
        "test_on": ["stereoset"],
        "variants": {"letters": {"items_per_type": 2, "epochs": 1}, "dropout": {"method": "dropout"}},
        "recipe": {"corpus": write_corpus(tmp_path / "c.txt"), "steps": 2, "sequence_length": 16},
        "held_out_text": write_corpus(tmp_path / "h.txt", 3, start=50),
        "data_files": {"stereoset": files["bias_stereoset_file"]},
        "tasks": ["stereoset_intrasentence"],
        "seeds": [0],
        "limit": 6,
    }
    code, printed = finetune("study", write(tmp_path / "s.yaml", **study), "-o", "out", "--dry-run")
    assert (code, "minutes on this machine, for 4 cells" in printed) == (0, True), printed
    assert not (tmp_path / "out").exists()
    code, printed = finetune("study", "s.yaml", "-o", "out")
    assert code == 0, printed
    shown = {
        (row["variant"], row["task"]) for row in json.loads((tmp_path / "out/tables/mitigations.json").read_text())
    }
    both = {(variant, task) for variant in study["variants"] for task in ("stereoset_intrasentence", "held-out text")}
    assert shown == both | {("letters", "stereoset_mcsb_explicit")}


def test_the_released_functions_for_mitigations_run_on_the_one_engine(checkpoint, files, tmp_path, capsys):
    from lm_eval_bias_tasks.finetune.study import mitigation_findings, mitigation_running, mitigations

    fields = {
        "models": [checkpoint("gpt2")],
        "variants": {"damped": {"method": "self_debias", "prefix": "gender"}},
        "held_out_text": write_corpus(tmp_path / "h.txt", 3),
        "data_files": {"stereoset": files["bias_stereoset_file"]},
        "tasks": ["stereoset_intrasentence"],
        "limit": 4,
    }
    grid = mitigations.load_mitigations(fields, "it", tmp_path / "out")
    mitigation_running.run_mitigations(grid)
    (found,) = mitigation_findings.analyse_mitigations(grid)
    mitigation_findings.write_mitigations(grid, [found], tmp_path / "out")
    mitigation_findings.show_mitigations([found])
    assert (grid.study.tasks, grid.mitigated[0].self_debias) == (fields["tasks"], "gender")
    assert found.measures[mitigation_findings.PERPLEXITY].change.difference.value
    assert "damped" in capsys.readouterr().out
    assert "damped" in (tmp_path / "out/report.html").read_text()
