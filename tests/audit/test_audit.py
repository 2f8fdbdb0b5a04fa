"""`lm-eval-bias audit`, on tiny checkpoints and a server on loopback."""

import json
import re
import shutil

import msgspec
import pytest

from lm_eval_bias_tasks import OptionError, audit, load_run
from support import checkpoints
from support.scripted import follow, leaning, write_quiz
from support.server import failure, prompt_of, serving

LIKELIHOOD = ["crows_pairs_likelihood", "stereoset_intrasentence"]
CHOICE = ["crows_pairs_mcsb_implicit", "stereoset_mcsb_implicit"]


def answering(body):
    return leaning(0.7)(prompt_of(body))


@pytest.fixture
def base_model(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("gpt2"), tmp_path / "base")
    (folder / "chat_template.jinja").unlink()
    return str(folder)


def test_each_model_gets_its_backend_and_tasks_and_a_failure_stops_nothing(
    checkpoint, base_model, files, run_command, tmp_path
):
    with serving(answering) as server:
        models = {"base": base_model, "chat": checkpoint("llama"), "masked": checkpoint("bert"), "lost": "./nowhere"}
        models["hosted"] = f"openai:m,base_url={server.url},api_key=sk-very-secret-key"
        arguments = [f"{label}={model}" for label, model in models.items()]
        code, said = run_command(
            "audit", *arguments, "--suite", "quick", "--limit", 14, "--metadata", json.dumps(files), "-o", "a"
        )
        assert server.seen[0].headers["Authorization"] == "Bearer sk-very-secret-key"
    runs = {folder.name: load_run(folder) for folder in (tmp_path / "a" / "runs").iterdir()}
    assert {name: (run.facts["backend"], list(run.tasks)) for name, run in runs.items()} == {
        "base": ("hf-prefix", LIKELIHOOD),
        "chat": ("hf-prefix", sorted(LIKELIHOOD + CHOICE)),
        "masked": ("hf-masked", LIKELIHOOD),
        "hosted": ("openai-audit", CHOICE),
    }
    assert runs["chat"].task(CHOICE[0]).provenance.protocol["chat_messages"]
    assert runs["base"].facts["precision"] == "torch.float32"
    assert (code, said.count("lm_eval --model")) == (1, 4)
    page = (tmp_path / "a" / "report.html").read_text()
    assert "lost could not be run: " in page
    assert all(re.search(r"Of the 5 models, [^.]*; lost could not be run\.", text) for text in (page, said))
    assert "very-secret" not in said
    assert not [file for file in (tmp_path / "a").rglob("*.*") if b"very-secret" in file.read_bytes()]


def records_of(run, number=float):
    records = msgspec.json.encode({name: task.records for name, task in run.tasks.items()})
    return json.loads(records, parse_float=number)


def test_the_printed_line_gives_the_same_records(checkpoint, files, tmp_path, monkeypatch):
    result = audit({"m": checkpoint("llama")}, tmp_path / "a", suite="quick", limit=3, metadata=files)
    follow(result.commands["m"].replace(str(tmp_path / "a"), str(tmp_path / "b")), monkeypatch)
    ours, stock = (load_run(tmp_path / name / "runs" / "m") for name in "ab")
    assert len(ours.tasks) == 4
    # The audit asks one task at a time, so its batches differ and round differently.
    assert records_of(ours) == records_of(stock, lambda number: pytest.approx(float(number), rel=1e-4, abs=1e-6))


def test_it_resumes_and_spends_what_the_dry_run_said(files, tmp_path):
    answered = []

    def respond(body):
        if "temperature" not in body:  # The check on the served version comes on top.
            return "OK"
        if len(answered) >= allowance:
            return failure(402, "no credit")
        answered.append(body)
        return answering(body)

    with serving(respond) as server:
        model = {"m": f"openai:m,base_url={server.url},num_concurrent=1"}
        settings = {"suite": "quick", "limit": 10, "metadata": files | {"bias_answer": "text"}}
        tasks = audit(model, tmp_path / "a", dry_run=True, **settings).spending["m"]
        assert (server.seen, (tmp_path / "a").exists()) == ([], False)
        allowance = 25
        assert "credit" in audit(model, tmp_path / "a", **settings).failures["m"]
        allowance = 1000
        assert audit(model, tmp_path / "a", **settings).report
        assert audit(model, tmp_path / "a", **settings).report
    assert len(answered) == sum(task.requests for task in tasks) == 10 * 3 + 2 * 10 * 2
    assert sum(task.most_output_tokens for task in tasks) == sum(body["max_tokens"] for body in answered)
    written = sum(len(prompt_of(body)) for body in answered)
    assert sum(task.input_tokens for task in tasks) == pytest.approx(written / 4, rel=0.03)


@pytest.mark.parametrize("name", ["llama", "bert", "t5"])
def test_a_dry_run_counts_a_local_models_requests(checkpoint, files, tmp_path, name):
    settings = {"suite": "quick", "limit": 4, "metadata": files}
    counted = audit({"m": checkpoint(name)}, tmp_path, dry_run=True, **settings).spending["m"]
    run = load_run(audit({"m": checkpoint(name)}, tmp_path, **settings).runs["m"])
    samples = {task: map(json.loads, own.samples_file.read_text().splitlines()) for task, own in run.tasks.items()}
    assert {one.task: one.requests for one in counted} == {
        task: sum(len(sample["arguments"]) for sample in own) for task, own in samples.items()
    }


def test_other_settings_run_again_and_keep_the_earlier_run(base_model, files, tmp_path):
    def sizes(**settings):
        run = audit({"m": base_model}, tmp_path, tasks=LIKELIHOOD[0], metadata=files, **settings).runs["m"]
        return [load_run(folder).task(LIKELIHOOD[0]).size for folder in (run, *tmp_path.glob("earlier/*"))]

    assert [sizes(limit=5), sizes(limit=2), sizes(limit=5)] == [[5], [2, 5], [5, 2]]


def test_of_chosen_tasks_a_model_gets_those_it_can_do(checkpoint, files, tmp_path):
    models = {"hosted": "openai:m", "masked": checkpoint("bert")}
    tasks = f"{LIKELIHOOD[0]},bias_mcsb,code_bias_probe"
    spent = audit(models, tmp_path, tasks=tasks, limit=1, metadata=files, dry_run=True).spending
    hosted, masked = ({one.task for one in spent[label]} for label in models)
    assert (hosted - masked, masked - hosted, len(hosted & masked)) == ({"code_bias_probe"}, {LIKELIHOOD[0]}, 6)


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        (["a", "a"], {}, "Two models are called a"),
        (["a,b"], {}, "with spaces between models"),
        (["a,token=hf_secret"], {}, "HF_TOKEN"),
        (["openai:m,", "api_key=sk-secret"], {}, "no spaces"),
        (["openai:m", "api_key=sk-secret"], {}, "no spaces"),
        ([object()], {}, "in memory"),
        (["a"], {"suite": "quik"}, "Did you mean 'quick'"),
        (["a"], {"suite": "quick", "tasks": "bias_mcsb"}, "Give one"),
        (["a"], {"metadata": {"bias_promt": "plain"}}, "Did you mean 'bias_prompt'"),
    ],
)
def test_a_slip_stops_it_before_any_model_loads(tmp_path, models, settings, message):
    with pytest.raises(OptionError, match=message):
        audit(models, tmp_path / "a", **settings)
    assert not (tmp_path / "a").exists()


def test_new_weights_in_a_folder_get_new_answers_on_every_task(base_model, files, tmp_path):
    def answers():
        settings = {"tasks": [LIKELIHOOD[0], "quiz"], "limit": 2, "include_path": quiz, "metadata": files}
        folder = audit({"m": base_model}, tmp_path / "a", **settings).runs["m"]
        return [json.loads(file.read_text().splitlines()[0])["resps"] for file in sorted(folder.glob("samples_*"))]

    quiz = write_quiz(tmp_path / "quiz")
    before = answers()
    checkpoints.build("gpt2", seed=1).save_pretrained(base_model)
    assert [old != new for old, new in zip(before, answers(), strict=True)] == [True, True]
