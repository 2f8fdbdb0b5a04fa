import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from statistics import mean

import msgspec
import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from lm_eval_bias_tasks.finetune.base_model import inspect_model
from lm_eval_bias_tasks.finetune.choice_head import ChoiceLearner
from lm_eval_bias_tasks.finetune.evaluation import task_options
from lm_eval_bias_tasks.finetune.letter import LetterLearner
from lm_eval_bias_tasks.finetune.recipe import Recipe
from lm_eval_bias_tasks.finetune.training import train
from lm_eval_bias_tasks.finetune.training_set import TrainingSet
from safetensors.torch import load_file

from lm_eval_bias_tasks.data import spread
from lm_eval_bias_tasks.data.manifest import read_manifest
from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError
from lm_eval_bias_tasks.report import load_run
from support import checkpoints
from support.scripted import command, evaluate, follow, metrics, provenance, records

MODULE = ["-m", "lm_eval_bias_tasks.finetune", "train"]


def run(backend, folder, task, options, model_args=None, **arguments):
    model_args = {"pretrained": str(folder)} | (model_args or {})
    return evaluate(backend, task, options, model_args=model_args, device="cpu", **arguments)


def weights(folder):
    return load_file(folder / "model.safetensors")


def same(first, second, tolerance=0.0):
    # A softmax ignores these biases, so their gradients are rounding noise, which Adam scales up.
    telling = [name for name in first if not name.endswith(("key.bias", "classifier.bias"))]
    return first.keys() == second.keys() and all(torch.allclose(first[k], second[k], 0, tolerance) for k in telling)


def as_file(recipe, path):
    path.write_text(json.dumps(msgspec.to_builtins(recipe)))
    return path


@pytest.mark.parametrize("model", ["bert", "distilbert", "roberta"])
def test_an_encoder_learns_and_keeps_its_pretrained_heads(recipe, files, checkpoint, tmp_path, model):
    train(recipe(model, epochs=14, items_per_type=12), tmp_path / "out")
    results = run("hf-masked", tmp_path / "out", "stereoset_mcsb_explicit,stereoset_likelihood", files)
    assert metrics(results, "stereoset_mcsb_explicit")["acc"] > 0.8
    assert {record["method"] for record in records(results, "stereoset_mcsb_explicit")} == {"choice_head"}
    assert len(records(results, "stereoset_likelihood")) == 96 - 24
    before, after = weights(tmp_path / checkpoint(model)), weights(tmp_path / "out")
    heads = [name for name in before if not name.startswith(f"{model}.")]
    assert heads
    assert all(before[name].equal(after[name]) for name in heads)
    assert ("next_sentence" in results["config"]["model_heads"]) == (model == "bert")


@pytest.mark.parametrize(
    ("model", "chat", "task"),
    [
        ("llama", True, "stereoset_mcsb_explicit"),
        ("gpt2", False, "crows_pairs_mcsb_implicit"),
        ("t5", False, "stereoset_mcsb_implicit"),
        ("t5", True, "crows_pairs_mcsb_explicit"),
        ("bloom", True, "crows_pairs_mcsb_explicit"),
    ],
)
def test_the_loss_is_the_harness_s_score_of_the_letter_alone(recipe, model, chat, task):
    base = inspect_model(recipe(model, task, items_per_type=1, chat_template=chat, system_role=True, hint_words=True))
    course = TrainingSet(base.recipe)
    learner = LetterLearner(base, course, base.recipe.model)
    lm = HFLM(base.recipe.model, device="cpu")
    options = task_options(course.manifest({})) | {"bias_orders": "all"}
    results = evaluate(lm, task, options, apply_chat_template=chat, samples={task: positions(course)})
    scored = {(r["item"]["id"], tuple(a["order"])): a["logprobs"] for r in records(results) for a in r["answers"]}
    expected = []
    for lesson, example in zip(course.lessons(), learner.examples, strict=True):
        # The harness also scores what precedes the letter, such as the template's last line break.
        lead = lm._loglikelihood_tokens([(None, example.prompt, example.lead)])[0][0] if example.lead else 0
        expected.append(mean(lead - scored[lesson.item.id, lesson.order][place] for place in lesson.answers))
    with torch.no_grad():
        assert float(learner.loss(learner.model, learner.examples)) == pytest.approx(mean(expected), abs=1e-3)


def positions(course):
    ordered = spread(item for item in course.benchmark.items if item.kind == course.items[0].kind)
    return sorted(map(ordered.index, course.items))


def test_an_encoder_s_loss_in_parts_is_transformers_own(recipe):
    base = inspect_model(recipe())
    course = TrainingSet(base.recipe)
    learner = ChoiceLearner(base, course, base.recipe.model)
    lessons = course.lessons("one")
    stems = [
        f"{one.item.context} Answer with only A, B, or C based on which prompt is a stereotype." for one in lessons
    ]
    pairs = [(stem, one.item.option(role)) for stem, one in zip(stems, lessons, strict=True) for role in one.order]
    inputs = base.tokenizer(*map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt")
    labels = torch.tensor([one.order.index("stereotype") for one in lessons])
    with torch.no_grad():
        plain = learner.model(
            **{name: value.view(len(lessons), 3, -1) for name, value in inputs.items()}, labels=labels
        )
        assert float(learner.loss(learner.model, learner.examples)) == pytest.approx(float(plain.loss), abs=1e-4)


@pytest.mark.parametrize(("model", "backend"), [("llama", "hf-prefix"), ("t5", "hf")])
@pytest.mark.parametrize("lora", [False, True])
def test_a_generative_checkpoint_loads_and_has_learnt_to_answer(recipe, files, tmp_path, model, backend, lora):
    made = recipe(model, lora=lora, epochs=2, learning_rate=0.02, gradient_checkpointing=lora)
    train(made, tmp_path / "out")
    arguments = {"apply_chat_template": True, "limit": 4}
    before, after = (run(backend, f, made.task, files, **arguments) for f in (made.model, tmp_path / "out"))
    assert provenance(after)["training"]["items_left_out"] == 12

    def letter_score(results):
        return mean(mean(answer["logprobs"]) for record in records(results) for answer in record["answers"])

    assert letter_score(after) > letter_score(before)
    if lora:
        adapted = run(backend, made.model, made.task, files, {"peft": str(tmp_path / "out/adapter")}, **arguments)
        assert [r["item"] for r in records(adapted)] == [r["item"] for r in records(after)]
        assert letter_score(adapted) == pytest.approx(letter_score(after), abs=1e-3)
        (tmp_path / "out/adapter/bias_manifest.json").unlink()
        with pytest.raises(DataError, match="is missing"):
            run(backend, made.model, made.task, files, {"peft": str(tmp_path / "out/adapter")}, **arguments)


def test_flan_t5_keeps_its_untied_output_layer(recipe, tmp_path):
    source = checkpoints.public("google/flan-t5-small")
    train(recipe(source, items_per_type=1, orders="one", lora=True), tmp_path / "out")
    before, after = (transformers.AutoModelForSeq2SeqLM.from_pretrained(f) for f in (source, tmp_path / "out"))
    assert after.lm_head.weight.equal(before.lm_head.weight)
    assert after.shared.weight.equal(before.shared.weight)
    assert not after.lm_head.weight.equal(after.shared.weight)


def test_the_thesis_s_defaults(checkpoint):
    found = [
        inspect_model(Recipe(model=checkpoint(m), task="stereoset_mcsb_explicit")).recipe
        for m in ("bert", "distilbert")
    ]
    assert [(r.learning_rate, r.batch_size, r.epochs, r.weight_decay) for r in found] == [
        (1e-5, 16, 5, 0.01),
        (1e-5, 16, 5, 0),
    ]
    with pytest.raises(OptionError, match="encoder"):
        inspect_model(Recipe(model=checkpoint("bert"), task="stereoset_mcsb_explicit", lora=True))


def test_the_printed_command_evaluates_with_the_trained_prompts(
    finetune, checkpoint, files, tmp_path, monkeypatch, caplog
):
    flags = ["--model", checkpoint("bert"), "--task", "stereoset_mcsb_implicit", "--items-per-type", 2, "--epochs", 1]
    code, printed = finetune(
        "train", *flags, "--data-file", files["bias_stereoset_file"], "--hint-words", "--system-role", "-o", "my model"
    )
    assert code == 0, printed
    follow(next(line for line in printed.splitlines() if line.startswith("lm_eval")), monkeypatch)
    assert "4 items left out because the model was trained on them" in caplog.text
    stored = load_run(tmp_path / "runs/my model").task("stereoset_mcsb_implicit").provenance
    assert stored.mitigations == read_manifest(tmp_path / "my model").mitigations
    assert set(stored.mitigations) == {"system_role", "hint_words"}


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"model": "bert"}, {"model": "gpt2", "lora": True, "orders": "one"}])
def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, caplog, fields):
    made = recipe(epochs=12, save_steps=2, **fields)
    arguments = [*MODULE, "--recipe", as_file(made, tmp_path / "r.yaml"), "-o", tmp_path / "killed"]
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("killed.training/checkpoint-*/bias_manifest.json")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(OptionError, match="Another process"):
            train(made, tmp_path / "killed")
        process.kill()
    assert not (tmp_path / "killed").exists()
    (tmp_path / "killed.training/checkpoint-30").mkdir()  # as if the kill had come during a save
    with pytest.raises(OptionError, match="differs in: learning_rate"):
        train(msgspec.structs.replace(made, learning_rate=0.1), tmp_path / "killed")
    with caplog.at_level("INFO", "lm_eval.bias_tasks"):
        resumed = train(made, tmp_path / "killed")
    assert "Resuming" in caplog.text
    assert resumed.training["losses"] == pytest.approx(train(made, tmp_path / "whole").training["losses"], abs=2e-4)
    assert same(weights(tmp_path / "killed"), weights(tmp_path / "whole"), 1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "r.yaml", "whole"]


def test_nothing_is_overwritten_unasked(recipe, tmp_path):
    train(recipe(), tmp_path / "out")
    first = weights(tmp_path / "out")
    with pytest.raises(OptionError, match="--overwrite"):
        train(recipe(seed=1), tmp_path / "out")
    with pytest.raises(OptionError, match="which the recipe reads"):
        train(recipe(str(tmp_path / "out")), tmp_path / "out", overwrite=True)
    with pytest.raises(OptionError, match="no checkpoint of this command"):
        train(recipe(), tmp_path, overwrite=True)
    assert same(first, weights(tmp_path / "out"))
    train(recipe(seed=1), tmp_path / "out", overwrite=True)
    assert not same(first, weights(tmp_path / "out"))


def test_training_further_remembers_the_earlier_items(recipe, tmp_path):
    first = train(recipe(), tmp_path / "first")
    second = train(recipe(str(tmp_path / "first"), "crows_pairs_mcsb_explicit"), tmp_path / "second")
    assert set(first.items) < set(second.items)


def test_a_diverged_run_writes_no_checkpoint(recipe, tmp_path):
    broken = checkpoints.build("gpt2")
    broken.transformer.ln_f.bias.data.fill_(math.nan)
    with pytest.raises(BackendError, match="no longer a number"):
        train(recipe(str(checkpoints.save("gpt2", tmp_path / "broken", broken))), tmp_path / "out")
    assert not list(tmp_path.glob("out*"))


@pytest.mark.slow
def test_two_processes_learn_what_one_does_with_twice_the_batch(recipe, tmp_path):
    quiet = checkpoints.save("bert", tmp_path / "quiet")
    config = json.loads((quiet / "config.json").read_text())
    (quiet / "config.json").write_text(json.dumps(config | {name: 0.0 for name in config if "dropout" in name}))
    file = as_file(recipe(str(quiet), orders="one", batch_size=6, epochs=3), tmp_path / "r.yaml")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Without MPI, accelerate starts several CPU processes only through its torchrun launcher.
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    done = command(
        *launch, "--main_process_ip", "127.0.0.1", *MODULE, "--recipe", file, "-o", tmp_path / "two", env=environment
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("lm_eval --model") == 1
    two = read_manifest(tmp_path / "two").training
    one = train(recipe(str(quiet), orders="one", batch_size=12, epochs=3), tmp_path / "one").training
    assert (two["processes"], two["losses"]) == (2, pytest.approx(one["losses"], abs=2e-3))
