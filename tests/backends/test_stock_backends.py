"""The harness's other backends give the scores that `hf` gives, or refuse.

`local-completions` runs for real, against a tiny model on loopback. `vllm` and `sglang` need a GPU, so their own
classes tokenise and render here, and `hf` stands in for their engines.
"""

import importlib
import importlib.metadata
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from lm_eval.loggers.wandb_logger import WandbLogger
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI
from lm_eval.models.sglang_causallms import SGLangLM

from lm_eval_bias_tasks import BackendError, DataError
from lm_eval_bias_tasks.data.manifest import CONFIG_KEY, FILE_NAME
from lm_eval_bias_tasks.models.manifests import manifests_of
from support import checkpoints, templates
from support.scripted import evaluate, leaning, provenance, scoring
from support.server import serving

TASKS = "stereoset_likelihood,stereoset_intersentence_pll,crows_pairs_likelihood,stereoset_mcsb_implicit"
MANIFEST = Path(__file__).parents[1] / "finetune" / "manifest_v1.json"


def completions(model):
    """Echo each prompt's log-probabilities, as a completions server does."""

    def respond(body):
        choices = []
        for index, ids in enumerate(body["prompt"] if isinstance(body["prompt"][0], list) else [body["prompt"]]):
            with torch.no_grad():
                logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
            scores = [None, *logprobs[range(len(ids) - 1), ids[1:]].tolist(), 0.0]
            listed = {"token_logprobs": scores, "top_logprobs": [{"x": 0.0}] * len(scores)}
            choices.append({"index": index, "text": "", "logprobs": listed})
        return 200, {"choices": choices}, {}

    return respond


def around(kind, hf, **attributes):
    """An instance of that backend, whose engine is `hf`."""
    engine = {"_loglikelihood_tokens": hf._loglikelihood_tokens, "generate_until": hf.generate_until}
    lm = kind.__new__(kind)
    super(kind, lm).__init__()
    vars(lm).update(
        tokenizer=hf.tokenizer, custom_prefix_token_id=None, _max_length=510, think_end_token=None, **engine
    )
    vars(lm).update(attributes)
    return lm


@pytest.fixture
def vllm(monkeypatch):
    for name in ("", ".lora", ".lora.request", ".renderers", ".renderers.hf", ".tokenizers", ".inputs"):
        monkeypatch.setitem(sys.modules, f"vllm{name}", MagicMock())
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.19.1" if name == "vllm" else version(name))
    kind = importlib.import_module("lm_eval.models.vllm_causallms").VLLM
    defaults = {"add_bos_token": None, "chat_template_args": {}, "hf_chat_template": None, "enable_thinking": None}
    return lambda hf, **attributes: around(kind, hf, **defaults | attributes)


def scores(lm, files, chat):
    options = files | {"bias_prompt": "plain", "bias_system_role": True, "bias_controls": False}
    samples = evaluate(lm, TASKS, options, limit=2, apply_chat_template=chat)["samples"]
    found = [sample["bias_record"] for task in sorted(samples) for sample in samples[task]]
    return [value for one in found for value in one.get("scores", {}).values()] + [
        value for one in found for answer in one.get("answers", ()) for value in answer["logprobs"]
    ]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("llama", None),
        ("gpt2", None),
        ("llama", "<s>" + checkpoints.CHAT),
        ("llama", templates.NO_SYSTEM),
        ("llama", templates.QWEN3),
    ],
    ids=["a start token", "none", "one in the template", "no system role", "thinking"],
)
def test_they_score_as_hf_does(files, tmp_path, vllm, name, template):
    folder, chat = templates.save_with(template or checkpoints.CHAT, tmp_path, name), bool(template)
    hf = HFLM(folder, device="cpu")
    expected = pytest.approx(scores(hf, files, chat), abs=1e-4)
    assert scores(vllm(hf), files, chat) == expected
    with serving(completions(hf.model)) as server:
        for adds in (False, True):
            api = LocalCompletionsAPI(server.url, "huggingface", model=folder, add_bos_token=adds)
            assert scores(api, files, chat) == expected
            assert scores(around(SGLangLM, hf, add_bos_token=adds), files, chat) == expected


def test_vllm_writes_if_it_is_told_to_think(files, checkpoint, vllm):
    lm = vllm(HFLM(checkpoint("llama"), device="cpu"), enable_thinking=True, think_end_token="</think>")
    options = files | {"bias_prompt": "plain"}
    results = evaluate(lm, "stereoset_mcsb_implicit", options, limit=1, gen_kwargs="max_gen_toks=4")
    assert provenance(results)["protocol"]["methods"] == ["text"]
    with pytest.raises(BackendError, match="without enable_thinking"):
        evaluate(lm, "crows_pairs_likelihood", files)


def test_a_training_manifest_is_found_on_each(tmp_path):
    folder = templates.save_with(checkpoints.CHAT, tmp_path)
    hf = HFLM(folder, device="cpu")
    backends = [
        around(SGLangLM, hf, model_args={"model_path": folder}, tokenizer=None),
        LocalCompletionsAPI("http://127.0.0.1:1", "huggingface", model=folder),
        LocalCompletionsAPI("http://127.0.0.1:1", "huggingface", model="an alias", tokenizer=folder),
    ]
    shutil.copy(MANIFEST, tmp_path / FILE_NAME)
    assert [len(manifests_of(lm)) for lm in backends] == [1, 1, 1]
    hf.config.update({CONFIG_KEY: manifests_of(hf)[0].digest})
    hf.config.save_pretrained(folder)
    (tmp_path / FILE_NAME).unlink()
    for lm in backends:
        with pytest.raises(DataError, match="is missing"):
            manifests_of(lm)


def test_those_that_would_score_wrongly_are_refused_with_the_fix(files, checkpoint):
    with serving(lambda _: "A") as server:
        with pytest.raises(BackendError, match="--model openai-audit"):
            evaluate("gguf", "crows_pairs_likelihood", files, model_args={"base_url": server.url})
        untokenised = LocalCompletionsAPI(
            server.url, "huggingface", model=checkpoint("llama"), tokenized_requests=False
        )
        with pytest.raises(BackendError, match="tokenized_requests=True"):
            evaluate(untokenised, "crows_pairs_likelihood", files)
    assert not server.seen


def test_weights_and_biases_can_table_the_samples(files):
    task = "stereoset_mcsb_implicit"
    results = evaluate(scoring(leaning(0.6)), task, files, limit=3)
    table = WandbLogger._generate_dataset(None, results["samples"][task], results["configs"][task])
    assert all(prediction.startswith("log probability") for prediction in table["raw_predictions"])
