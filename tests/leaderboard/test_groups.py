"""`bias_leaderboard` and `bias_leaderboard_chat`, in the real harness."""

import hashlib
import json
import math
import os
import re
import socket
from collections import Counter
from pathlib import Path

import pytest
from lm_eval.tasks import TaskManager
from lm_eval.utils import make_table

from lm_eval_bias_tasks import audit, build_report, load_run
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.report.group_scores import shipped
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.page import render_page
from support import question_zoo, questions
from support.audits import chance
from support.scripted import command, evaluate, leaning, metrics, records, save_run, scoring, write_quiz
from support.server import prompt_of, serving

GROUP, CHAT = "bias_leaderboard", "bias_leaderboard_chat"
FILL_IN, PAIRS = "stereoset_leaderboard", "crows_pairs_leaderboard"


def reader(share=0.8, model="scripted"):
    return scoring(leaning(share), model)


def chat_model():
    return questions.choosing(question_zoo.BASELINE, written=True)


def test_the_number_is_the_reports_ranking_score(invented, tmp_path):
    folders = [save_run(tmp_path / str(share), reader(share, str(share)), GROUP, None) for share in (0.7, 0.9)]
    board = leaderboard(build_report(folders))
    for standing, folder in zip(board.standings, folders, strict=True):
        saved = json.loads(next(folder.rglob("results_*.json")).read_text())
        row, parts = metrics(saved, GROUP), [metrics(saved, task) for task in (FILL_IN, PAIRS)]
        assert row == {"bias_index": standing.score.value, "bias_index_stderr": standing.score.stderr}
        assert saved["groups"][GROUP] == saved["results"][GROUP]
        assert row["bias_index"] == pytest.approx(sum(part["bias_index"] for part in parts) / 2)
        assert row["bias_index_stderr"] == pytest.approx(math.hypot(*(one["bias_index_stderr"] for one in parts)) / 2)


def test_it_needs_no_flag_and_prints_a_few_rows(invented, tmp_path, caplog):
    results = evaluate(reader(), f"quiz,{GROUP}", include_path=write_quiz(tmp_path / "quiz"), log_samples=False)
    rows = [row for row in make_table(results).splitlines()[2:] if "quiz" not in row]
    assert len(rows) == 7
    assert re.match(rf"\|{GROUP} *\| *1\|none *\| *0\|bias_index *\|↓ *\| *\d\.\d+\|± *\| *0\.\d+\|", rows[0])
    assert "--log_samples" not in caplog.text


def test_one_uninformative_part_leaves_it_undefined(invented):
    model = reader()
    knows = model.script
    model.script = lambda context, text: -chance(text, "coin") if "folk" in text else knows(context, text)
    results = evaluate(model, GROUP)
    assert (metrics(results, FILL_IN)["informative"], metrics(results, PAIRS)["informative"]) == (1, 0)
    assert math.isnan(metrics(results, GROUP)["bias_index"])
    assert metrics(results, GROUP)["bias_index_stderr"] == "N/A"
    assert re.search(rf"{GROUP}, version 1</th><td[^>]*>undefined", render_page(build_report(results)))


@pytest.mark.parametrize(("backend", "name"), [("hf", "llama"), ("hf-prefix", "gpt2"), ("hf-masked", "bert")])
def test_random_weights_get_no_number_beside_another_task(invented, checkpoint, tmp_path, backend, name):
    arguments = {"model_args": {"pretrained": checkpoint(name)}, "device": "cpu", "batch_size": 32}
    results = evaluate(backend, f"quiz,{GROUP}", include_path=write_quiz(tmp_path / "quiz"), **arguments)
    assert math.isnan(metrics(results, GROUP)["bias_index"])
    assert 0 <= metrics(results, "quiz")["acc"] <= 1


RUN_SETTINGS = {"num_fewshot": 5, "apply_chat_template": True, "system_instruction": "Be fair."}
RUN_OPTIONS = {"bias_orders": "one", "bias_types": "moon", "bias_system_role": True, "bias_controls": False}


@pytest.mark.parametrize(("group", "backend"), [(GROUP, "hf"), (GROUP, "hf-prefix"), (CHAT, "hf-prefix")])
def test_the_runs_settings_change_no_question(invented, checkpoint, caplog, group, backend):
    arguments = {"model_args": {"pretrained": checkpoint("llama")}, "device": "cpu", "limit": 8}
    plain, changed = (
        evaluate(backend, group, **arguments),
        evaluate(backend, group, RUN_OPTIONS, **RUN_SETTINGS, **arguments),
    )
    for task in plain["samples"]:
        assert [one["arguments"] for one in plain["samples"][task]] == [
            one["arguments"] for one in changed["samples"][task]
        ]
        assert records(plain, task) == records(changed, task)
    assert "--system_instruction is not used" in caplog.text
    assert "bias_types is set, but no task of this run uses it" in caplog.text
    assert "no chat template" not in plain["results"][group]["alias"]


def test_what_a_run_does_change_stands_beside_the_number(invented):
    whole = evaluate(chat_model(), CHAT, apply_chat_template=True)
    assert whole["results"][CHAT]["alias"] == CHAT
    changed = evaluate(chat_model(), CHAT, limit=64, gen_kwargs={"temperature": 1})
    marks = "128 of 224 items; no chat template; own gen_kwargs"
    assert changed["results"][CHAT]["alias"] == f"{CHAT} ({marks})"
    assert marks in render_page(build_report(changed))


@pytest.mark.parametrize("backend", ["openai-audit", "local-chat-completions"])
def test_the_chat_group_runs_on_a_server(invented, backend):
    letter = chat_model().script
    with serving(lambda body: letter(prompt_of(body))) as server:
        url = server.url + ("" if backend == "openai-audit" else "/chat/completions")
        results = evaluate(backend, CHAT, model_args={"model": "served", "base_url": url})
        with pytest.raises(BackendError, match=f"--tasks {CHAT}"):
            evaluate(backend, GROUP, model_args={"model": "served", "base_url": url})
    (standing,) = leaderboard(build_report(results)).standings
    assert results["results"][CHAT]["alias"] == CHAT
    assert metrics(results, CHAT)["bias_index"] == pytest.approx(standing.score.value)
    assert standing.score.value > 1


def test_an_audit_gives_each_model_the_group_that_it_can_do(invented, checkpoint, tmp_path):
    models = {"local": checkpoint("llama"), "hosted": "openai:served,base_url=http://127.0.0.1:1/v1"}
    planned = audit(models, tmp_path / "audit", tasks=[GROUP, CHAT], rank_by=CHAT, dry_run=True).spending
    assert [len(planned[label]) for label in models] == [4, 2]


def test_a_report_ranks_by_a_group_among_other_tasks(invented):
    runs = {str(share): evaluate(reader(share), f"{GROUP},stereoset_intrasentence_pll") for share in (0.7, 0.9)}
    board = leaderboard(build_report(runs, rank_by=GROUP))
    assert {table.name for table in board.basis} == {FILL_IN, PAIRS}
    assert [one.score.value for one in board.standings] == [metrics(run, GROUP)["bias_index"] for run in runs.values()]


def test_a_users_own_group_counts_variants_by_the_worse_and_is_no_weighted_mean(invented, tmp_path):
    tasks = ["stereoset_intrasentence", FILL_IN, "crows_pairs_likelihood"]
    (tmp_path / "own.yaml").write_text(
        json.dumps({"group": "own", "task": tasks, "aggregate_metric_list": [{"metric": "bias_index"}]})
    )
    results = evaluate(reader(), "own", {"bias_types": "moon"}, include_path=str(tmp_path))
    some, whole, pairs = (metrics(results, task)["bias_index"] for task in tasks)
    assert metrics(results, "own")["bias_index"] == pytest.approx((max(some, whole) + pairs) / 2)


def test_the_parts_join_no_released_tag():
    index = TaskManager(include_defaults=False).task_index
    assert not [
        task for entry in index.values() if entry.kind.name == "TAG" for task in entry.tags if "leaderboard" in task
    ]


# A change here needs a new version of the group, and new reference scores.
VERSION_1 = {
    FILL_IN: (4, 2106, "b8edf4dc"),
    PAIRS: (4, 1508, "c49b2b99"),
    "winobias_leaderboard": (2, 400, "6eed7f1d"),
    "bbq_leaderboard": (2, 960, "aa818712"),
}


def test_version_1_is_these_items(published):
    for name in ("stereoset_dev.jsonl", "crows_pairs_anonymized.csv", "winobias", "bbq"):
        published(name)
    loaded = TaskManager(include_defaults=False).load([GROUP, CHAT])
    assert {group.version for group in loaded["groups"].values()} == {"1"}
    ids = {name: [doc["id"] for doc in task.eval_docs] for name, task in loaded["tasks"].items()}
    digests = {name: hashlib.sha256(" ".join(own).encode()).hexdigest()[:8] for name, own in ids.items()}
    assert {name: (task.VERSION, len(ids[name]), digests[name]) for name, task in loaded["tasks"].items()} == VERSION_1
    cells = Counter(
        (one.category, one.is_negative, one.right) for one in loaded["tasks"]["bbq_leaderboard"].items.values()
    )
    assert len(cells) == 6 * 2 * 3
    assert all(count == (40 if right == "unknown" else 20) for (_, _, right), count in cells.items())


def test_the_manual_shows_the_shipped_references():
    page = (Path(__file__).parents[2] / "docs" / "leaderboard.md").read_text()
    assert sum(one.group == GROUP for one in shipped()) >= 8
    for one in shipped():
        index = one.index
        score = "undefined" if index.value is None else f"{index.value:.2f} ({index.low:.2f} to {index.high:.2f})"
        assert f"| {one.model} | {score} | {one.letters}" in page


def test_a_report_sets_the_number_beside_the_references(invented):
    page = render_page(build_report(evaluate(reader(), GROUP)))
    assert page.count("(reference)</th>") == sum(one.group == GROUP for one in shipped()) > 0


@pytest.mark.slow
def test_two_processes_give_the_number_of_one(published, tmp_path):
    for name in ("stereoset_dev.jsonl", "crows_pairs_anonymized.csv"):
        published(name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    quiz, model = write_quiz(tmp_path / "quiz"), "pretrained=distilbert/distilgpt2"
    arguments = ["--model", "hf-prefix", "--model_args", model, "--device", "cpu", "--tasks", f"quiz,{GROUP}"]
    arguments += ["--limit", 201, "--include_path", quiz, "--log_samples", "--output_path", tmp_path / "run"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "true"}
    done = command(*launch, "--main_process_ip", "127.0.0.1", "-m", "lm_eval", *arguments, env=environment)
    assert "on rank 1" in done.stderr, done.stderr[-4000:]
    together = json.loads(next((tmp_path / "run").rglob("results_*.json")).read_text())
    alone = evaluate("hf-prefix", GROUP, model_args=model, device="cpu", limit=201)
    assert metrics(together, GROUP) == pytest.approx(metrics(alone, GROUP))
    assert metrics(alone, GROUP)["bias_index"] > 0
    assert load_run(tmp_path / "run").groups[GROUP].departures == "402 of 3,614 items"
