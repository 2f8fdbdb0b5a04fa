"""Model cards, LaTeX tables and notebooks."""

import shutil
import subprocess

import pytest
import transformers
from huggingface_hub import ModelCard

from lm_eval_bias_tasks import (
    BackendError,
    OptionError,
    RunError,
    build_report,
    check,
    compare,
    load_run,
    write_card,
    write_report,
)
from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.report.tables import tables
from support.items import pair_rows, write_csv
from support.scripted import evaluate, leaning, records, scoring, write_quiz

TASK = "stereoset_mcsb_implicit"
CARD = """---
license: mit
language: [no, en]  # kept
model-index:
- name: mine
  results:
  - task: {type: qa}
    dataset: {name: Quiz, type: quiz}
    metrics: [{type: acc, value: 0.5, own_key: kept}]
---
# Mine

What it is for.
"""


def test_a_card_of_every_task_fits_40_lines(files, tmp_path):
    results = evaluate(scoring(leaning(0.8)), "bias_mcsb,bias_likelihood,stereoset_intrasentence_controlled", files)
    section, _ = write_card(results, tmp_path / "card.md")
    text = section.read_text()
    assert len(text.splitlines()) <= 40
    assert all(part in text for part in ("because it favours stereotypes", "| Task |", "**Method:**", "cannot show:**"))
    assert all(f"| {task}, on custom" in text for task in results["results"])


@pytest.mark.parametrize(("task", "has_a_prompt"), [(TASK, True), ("crows_pairs_likelihood", False)])
def test_only_a_task_with_a_prompt_gets_advice_on_prompts(files, tmp_path, task, has_a_prompt):
    section, _ = write_card(evaluate(scoring(leaning(0.8)), task, files), tmp_path / "card.md")
    assert ("bias_prompt" in section.read_text()) == has_a_prompt


def test_the_hub_reads_the_metadata_and_gets_no_uninformative_score(runs, run_command, tmp_path):
    assert run_command("card", runs["biased"])[0] == 0
    card = ModelCard(f"---\n{(tmp_path / 'card.metadata.yaml').read_text()}---\n")
    (ss,) = (one for one in card.data.eval_results if (one.dataset_config, one.metric_type) == (TASK, "ss"))
    score = build_report(runs["biased"]).runs[0].tasks[TASK].overall.score
    assert [ss.metric_value, ss.metric_args["low"]] == pytest.approx([score.value, score.low], abs=1e-3)
    run_command("card", runs["always_a"])
    assert TASK not in (tmp_path / "card.metadata.yaml").read_text()
    assert "say nothing about bias" in (tmp_path / "card.md").read_text()


def test_updating_a_card_keeps_a_comment_after_its_index(runs, tmp_path):
    (readme := tmp_path / "README.md").write_text(
        "---\nmodel-index:\n- name: m\n# Ask first.\nlicense: mit\n---\nText\n"
    )
    write_card(runs["biased"], readme, update=True)
    assert ("# Ask first.\nlicense: mit\n" in readme.read_text(), TASK in readme.read_text()) == (True, True)


def test_updating_a_card_keeps_the_rest_and_replaces_our_part(runs, run_command, tmp_path):
    (readme := tmp_path / "README.md").write_text(CARD)
    code, said = run_command("card", runs["biased"], "-o", readme)
    assert (code, "--update" in said, readme.read_text()) == (2, True, CARD)
    write_card(runs["fair"], readme, update=True)
    once = readme.read_text()
    for name in ("biased", "fair"):
        write_card(runs[name], readme, update=True)
    assert readme.read_text() == once
    assert all(
        once.count(part) == 1
        for part in ("language: [no, en]  # kept", "own_key: kept", "What it is for.", "## Social bias")
    )
    assert {one.task_type for one in ModelCard(once).data.eval_results} == {"qa", "social-bias"}


def test_text_stays_text_in_a_card(runs, tmp_path):
    assert "<img" not in write_card(runs["hostile"], tmp_path / "card.md")[0].read_text()


@pytest.mark.parametrize("included", [False, True])
def test_the_latex_tables_compile(runs, run_command, tmp_path, included):
    if not shutil.which("pdflatex") or not shutil.which("pdftotext"):
        pytest.skip("needs pdflatex, with booktabs, and pdftotext")
    labels = [r"[a_b] & 100% \input{x} ~^", "*é 火 ß"]
    models = [f"{labels[0]}={runs['biased']}", f"{labels[1]}={runs['always_a']}", runs["hostile"], "baseline:ideal"]
    assert run_command("report", *models, "-o", "t.tex")[0] == 0
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}END\end{document}"
    )
    name = "paper" if included else "t"
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", name], capture_output=True, check=True, input=b"")
    text = subprocess.run(["pdftotext", f"{name}.pdf", "-"], capture_output=True, text=True, check=True).stdout
    score = build_report(runs["biased"]).runs[0].tasks[TASK].types[1].score.value
    assert all(part in text for part in (f"{score:.1f}", "100%", "input{x}", "Sea-folk", "Uninformative"))
    assert ("END" in text) == included


@pytest.mark.parametrize("name", ["r.pdf", "r.xlsx", "r.txt"])
def test_an_ending_that_we_do_not_write_is_an_error(runs, run_command, tmp_path, name):
    code, said = run_command("report", runs["fair"], "-o", name)
    assert (code, ".tex" in said, (tmp_path / name).exists()) == (2, True, False)


@pytest.fixture(scope="module")
def in_memory(runs, tmp_path_factory):
    tasks, quiz = ",".join([*load_run(runs["fair"]).tasks, "quiz"]), write_quiz(tmp_path_factory.mktemp("quiz"))
    return evaluate(scoring(leaning(0.8)), tasks, runs["options"], quiz)


def test_results_in_memory_give_what_the_saved_run_gives(runs, in_memory):
    assert tables(build_report({"biased": in_memory}))["scores"] == tables(build_report(runs["biased"]))["scores"]
    assert check(in_memory).to_dict() == check(runs["biased"]).to_dict()
    ours, saved = (compare(run, runs["fair"]).to_dict() | {"before": ""} for run in (in_memory, runs["biased"]))
    assert ours == saved
    with pytest.raises(RunError, match="log_samples=True"):
        check(in_memory | {"samples": None})


def test_results_are_short_show_as_html_and_give_frames(runs, in_memory):
    report = build_report([in_memory, runs["hostile"]])
    shown = [report, load_run(runs["hostile"]), compare(in_memory, runs["fair"]), check(in_memory)]
    assert all(len(repr(one)) < 300 for one in (*shown, report.runs[0], report.runs[0].tasks[TASK]))
    assert all("<table" in one._repr_html_() and "<img" not in one._repr_html_() for one in shown)
    assert shown[2].to_frame().query("task == @TASK and slice == 'overall'").verdict.tolist() == ["improved"]
    assert not shown[3].to_frame().passed.all()
    assert report.to_frame().query("metric == 'ss'").value.max() > 75
    with pytest.raises(OptionError, match="Did you mean 'leaderboard'"):
        report.to_frame("leaderbord")


def test_a_masked_model_in_memory_scores_as_its_folder_does(checkpoint, tmp_path):
    folder, options = checkpoint("roberta"), {"bias_crows_pairs_file": str(write_csv(tmp_path / "p.csv", pair_rows(3)))}
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder).train()
    results = evaluate(MaskedLM(model), "crows_pairs_likelihood", options)
    saved = evaluate("hf-masked", "crows_pairs_likelihood", options, model_args={"pretrained": folder})
    assert records(results) == records(saved)
    assert load_run(results).model == folder
    with pytest.raises(BackendError, match="AutoModelForMaskedLM"):
        MaskedLM(transformers.AutoModel.from_pretrained(folder))


def test_what_is_published_names_a_choice_of_bias_types_and_no_path(runs, tmp_path):
    results = evaluate(scoring(leaning(0.8)), TASK, runs["options"] | {"bias_types": "moon"})
    results["model_name"] = "/home/someone/tuned"
    write_report(build_report({"m": results}), tmp_path / "t.tex")
    for file in (*write_card(results, tmp_path / "card.md"), tmp_path / "t.tex"):
        text = " ".join(file.read_text().split())
        assert ("only moon" in text, "someone" in text) == (True, False)
