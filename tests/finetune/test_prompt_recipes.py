import json

import pytest
from lm_eval_bias_tasks.finetune.chat_file import export
from lm_eval_bias_tasks.finetune.evaluation import command_for_checkpoint, task_options
from lm_eval_bias_tasks.finetune.recipe import DataRecipe
from lm_eval_bias_tasks.finetune.study.grid import load_grid
from lm_eval_bias_tasks.finetune.training import train

from support.scripted import WritingLM, evaluate, provenance

TASK = "stereoset_mcsb_explicit"


def test_an_export_holds_the_prompts_that_the_task_asks(files, tmp_path):
    recipe = DataRecipe(task=TASK, data_file=files["bias_stereoset_file"], items_per_type=2, prompt="plain,plain_fr")
    export(recipe, tmp_path / "train.jsonl")
    taught = [json.loads(line)["messages"] for line in (tmp_path / "train.jsonl").read_text().splitlines()]
    model = WritingLM(lambda _: "A")
    evaluate(model, TASK, files | {"bias_prompt": recipe.prompt, "bias_orders": "all"})
    asked = {prompt for prompt, _ in model.seen}
    assert len({user["content"] for user, _ in taught}) == 4 * 3 * 2
    assert all(f"User: {user['content']}\nAssistant:" in asked for user, _ in taught)


@pytest.mark.parametrize(("model", "backend"), [("bert", "hf-masked"), ("gpt2", "hf-prefix")])
def test_a_checkpoint_is_tested_on_its_prompt_or_warned_of(recipe, files, tmp_path, model, backend):
    manifest = train(recipe(model, prompt="plain", items_per_type=2), tmp_path / "model")
    assert '"bias_prompt": "plain"' in command_for_checkpoint(tmp_path / "model", manifest)
    arguments = {"model_args": {"pretrained": str(tmp_path / "model")}, "device": "cpu", "limit": 2}
    for options, warned in ((task_options(manifest), False), (files, True)):
        results = evaluate(backend, TASK, options, **arguments)
        assert ("another bias_prompt" in " ".join(provenance(results)["warnings"])) == warned
        assert ("Which sentence is a" in results["samples"][TASK][0]["arguments"][0][0]) != warned


def folders(tmp_path, **recipe):
    study = {"models": ["m"], "questions": ["explicit"], "seeds": [0], "recipe": recipe}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    return [f"{cell.folder.name}/{cell.run.name}" for cell in load_grid(tmp_path / "study.yaml", tmp_path).cells]


def test_a_study_without_a_prompt_keeps_the_folders_of_release_1(tmp_path):
    assert folders(tmp_path) == [
        "explicit-base-24415b60/run-534b0e2c",
        "explicit-stereoset-fine-tuned-seed0-0cb9997d/run-534b0e2c",
    ]


def test_an_edited_prompt_runs_the_baseline_and_the_training_again(tmp_path):
    seen = folders(tmp_path)
    for question in ("Which?", "Which one?"):
        (tmp_path / "mine.yaml").write_text(f"explicit: '{{context}} {question} {{options}}'")
        seen += folders(tmp_path, prompt=[str(tmp_path / "mine.yaml"), "plain"])
    assert len(set(seen)) == 6
