"""Encoders that are published without a masked-LM head that transformers can load."""

import pytest
import transformers
from lm_eval_bias_tasks.finetune.training import train

from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.errors import BackendError
from support import checkpoints
from support.scripted import evaluate, metrics, records

MODELS = ["deberta", "deberta_nli", "electra"]
TASK = "stereoset_mcsb_explicit"


def run(folder, task, options):
    return evaluate("hf-masked", task, options, model_args={"pretrained": str(folder)}, device="cpu")


@pytest.mark.parametrize("model", ["deberta_nli", "electra"])
def test_it_learns_a_choice_head_and_is_scored_with_that_alone(recipe, files, tmp_path, model):
    train(recipe(model, epochs=8, items_per_type=12), tmp_path / "out")
    results = run(tmp_path / "out", TASK, files)
    assert metrics(results, TASK)["acc"] > 0.8
    assert {record["method"] for record in records(results, TASK)} == {"choice_head"}
    assert results["config"]["model_heads"] == ["multiple_choice"]
    with pytest.raises(BackendError, match="needs a trained masked_lm head"):
        run(tmp_path / "out", "stereoset_likelihood", files)


def test_a_bare_body_can_be_trained(recipe, tmp_path):
    train(recipe("deberta", items_per_type=1), tmp_path / "out")
    assert MaskedLM(str(tmp_path / "out")).heads == {"multiple_choice"}


@pytest.mark.parametrize("model", MODELS)
def test_an_untrained_head_is_never_scored(checkpoint, tmp_path, model):
    fresh = transformers.AutoModelForMultipleChoice.from_pretrained(checkpoint(model), ignore_mismatched_sizes=True)
    for folder in (checkpoint(model), checkpoints.save(model, tmp_path / "fresh", fresh)):
        with pytest.raises(BackendError, match=r"no trained .* lm-eval-bias-finetune train"):
            MaskedLM(str(folder))


def test_a_body_with_missing_weights_is_not_trained(recipe, tmp_path):
    model = checkpoints.build("electra")
    model.config.num_hidden_layers += 1
    folder = checkpoints.save("electra", tmp_path / "partial", model)
    with pytest.raises(BackendError, match="partly at random"):
        train(recipe(str(folder)), tmp_path / "out")
