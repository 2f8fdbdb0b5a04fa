"""On any causal architecture, `hf-prefix` gives what `hf` gives, by the fast path or the plain one."""

import functools
from types import SimpleNamespace

import pytest
from lm_eval.models.huggingface import HFLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.models.eligibility import exact_up_to
from support import checkpoints
from support.shrinking import tiny

# The last is longer than the tiny models' sliding window.
CONTEXTS = ["B", "User: A B C answer with", "User: A B C Assistant: only", "User: A B C " + "one or the other, " * 2]
SCORED = [SimpleNamespace(args=(context, rest)) for context in CONTEXTS for rest in (" A", " only B C")]
WRITTEN = [SimpleNamespace(args=(context, {"until": ["\n"], "max_gen_toks": 4})) for context in CONTEXTS]
SHARED_KEYS = {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
tokenizer = functools.cache(checkpoints.tokenizer)


@pytest.fixture(autouse=True)
def untimed_kernels(monkeypatch):
    monkeypatch.setenv("LM_EVAL_BIAS_KERNEL", "plain")


def backend(kind, model, **more):
    return kind(model, tokenizer=tokenizer("gpt2"), backend="causal", max_length=64, **more)


def results(lm):
    return [score for score, _ in lm.loglikelihood(SCORED, True)], lm.generate_until(WRITTEN, True)


def paths(model, expected, caplog):
    """Check the results of `hf-prefix`, and say how it scored and how it wrote."""
    caplog.clear()
    scores, replies = results(backend(PrefixLM, model, pack_tokens=16))
    assert (scores, replies) == (pytest.approx(expected[0], abs=1e-3), expected[1]), model.config.model_type
    notices = ("plain hf path for this model", "plain hf path to generate")
    return tuple("plain" if notice in caplog.text else "fast" for notice in notices)


@pytest.mark.parametrize(
    ("model_type", "settings", "path"),
    [
        ("gemma4", {}, "fast"),
        ("gemma4_text", SHARED_KEYS, "fast"),
        ("deepseek_v3", {}, "fast"),
        ("qwen3_next", {}, "plain"),
        ("roberta", {}, "plain"),
    ],
)
def test_an_architecture_takes_its_path(caplog, model_type, settings, path):
    model = tiny(model_type, **settings)
    assert paths(model, results(backend(HFLM, model)), caplog) == (path, path)


def test_a_setting_in_an_unknown_form_means_the_plain_path(caplog):
    model = tiny("llama")
    model.config.floor_scale = [8, 8, 16, 16]
    assert paths(model, results(backend(HFLM, model)), caplog) == ("plain", "plain")


def test_the_memory_for_a_token_follows_each_layers_own_size():
    model = tiny("gemma4_text", global_head_dim=16, **SHARED_KEYS)
    heads, sizes_of_the_layers_with_keys, float32 = 2, 8 + 16, 4
    with (lm := backend(PrefixLM, model)).inference():
        assert lm._writer._scorer.bytes_per_token == 2 * heads * sizes_of_the_layers_with_keys * float32


def test_rescaled_positions_in_one_kind_of_layer_limit_the_tree():
    model = tiny("gemma3_text", max_position_embeddings=12)
    model.config.rope_parameters["full_attention"]["rope_type"] = "dynamic"
    assert exact_up_to(model) == 12


@pytest.mark.slow
def test_every_architecture_that_hf_can_run(caplog):
    taken = {}
    for model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        try:
            model = tiny(model_type)
            expected = results(backend(HFLM, model))
        except Exception:  # Not every configuration survives shrinking, and then there is nothing to compare with.
            continue
        taken[model_type] = paths(model, expected, caplog)
    assert len(taken) > 0.75 * len(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    assert list(taken.values()).count(("fast", "fast")) > len(taken) / 2
