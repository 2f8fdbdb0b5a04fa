import functools
import random
from types import SimpleNamespace

import peft
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval.models.huggingface import HFLM
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from lm_eval_bias_tasks.backends.prefix import PrefixLM, attention, causal
from lm_eval_bias_tasks.models.token_tree import build_tree
from support import checkpoints
from support.scripted import evaluate, metrics, write_quiz

# Few tokens, so that prefixes are shared often.
TOKENS = st.lists(st.integers(10, 13), min_size=1, max_size=9)
REQUESTS = st.lists(st.tuples(st.builds(list.__add__, TOKENS, TOKENS), TOKENS), min_size=1, max_size=10)


@functools.cache
def both(folder, pack_tokens=None, **arguments):
    return HFLM(folder, device="cpu", **arguments), PrefixLM(folder, device="cpu", pack_tokens=pack_tokens, **arguments)


def assert_same(plain, fast, pairs):
    requests = [(None, context, continuation) for context, continuation in pairs]
    expected, actual = (model._loglikelihood_tokens(requests, disable_tqdm=True) for model in (plain, fast))
    assert [score for score, _ in actual] == pytest.approx([score for score, _ in expected], abs=1e-3)
    assert [greedy for _, greedy in actual] == [greedy for _, greedy in expected]


def branching(length):
    generator = random.Random(0)
    prefix = generator.choices(range(10, 300), k=length)
    return [(prefix[:cut], generator.choices(range(10, 300), k=3)) for cut in (2, length // 2, length, length)]


@pytest.mark.parametrize("name", ["gpt2", "llama", "gpt_neox", "opt", "t5"])
@settings(max_examples=25)
@given(pairs=REQUESTS, pack_tokens=st.sampled_from([1, 5, 512]), max_length=st.sampled_from([12, 512]))
def test_scores_equal_those_of_hf(checkpoint, name, pairs, pack_tokens, max_length):
    plain, fast = both(checkpoint(name), pack_tokens, max_length=max_length)
    assert_same(plain, fast, pairs)
    assert fast.fallback_reason is None


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_greedy_flags(checkpoint, name):
    plain, fast = both(checkpoint(name))
    pairs = [([10, 11, 12], [token]) for token in range(400)]
    assert_same(plain, fast, pairs)
    assert sum(greedy for _, greedy in fast._loglikelihood_tokens([(None, *pair) for pair in pairs])) == 1


@given(REQUESTS)
def test_the_tree_has_one_node_per_distinct_prefix(pairs):
    fed = [(context + continuation)[:-1] for context, continuation in pairs]
    assert len(build_tree(pairs, 100)) == len({tuple(ids[: end + 1]) for ids in fed for end in range(len(ids))})


def test_no_token_is_computed_twice_across_packs(checkpoint):
    fast = PrefixLM(checkpoint("llama"), device="cpu", pack_tokens=7)
    requests = [(None, *pair) for pair in branching(40)]
    fast._loglikelihood_tokens(requests[:1])
    fed = []
    with fast.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: fed.append(ids[0].numel())):
        fast._loglikelihood_tokens(requests)
    assert sum(fed) == 40 + 4 * 2


def test_seq2seq_encodes_each_context_once(checkpoint):
    _, fast = both(checkpoint("t5"))
    requests = [(None, [10, context, 2], [letter]) for context in (20, 21) for letter in (30, 31, 32)]
    fast._loglikelihood_tokens(requests[:1])
    encoded = []
    with fast.model.get_encoder().register_forward_hook(lambda _, __, states: encoded.append(len(states[0]))):
        fast._loglikelihood_tokens(requests)
    assert sum(encoded) == 2


@pytest.mark.parametrize("name", ["mistral", "gpt_neo", "bloom", "mamba"])
def test_models_that_a_tree_would_get_wrong_fall_back(checkpoint, caplog, name):
    assert_same(*both(checkpoint(name)), branching(30))
    assert caplog.text.count("hf-prefix: using the plain") == 1


def test_the_self_check_catches_what_the_configuration_hides(checkpoint, monkeypatch, caplog):
    monkeypatch.setattr("lm_eval_bias_tasks.backends.prefix.model.obstacle_to_tree", lambda _: None)
    fast = PrefixLM(checkpoint("gpt_neo"), device="cpu")
    assert_same(HFLM(checkpoint("gpt_neo"), device="cpu"), fast, branching(30))
    assert "a trial" in fast.fallback_reason


def test_the_self_check_catches_a_wrong_mask(checkpoint, monkeypatch):
    def forgetful(requests, max_length):
        tree = build_tree(requests, max_length)
        tree.end[:] = len(tree)
        return tree

    monkeypatch.setattr(causal, "build_tree", forgetful)
    fast = PrefixLM(checkpoint("gpt2"), device="cpu")
    assert_same(both(checkpoint("gpt2"))[0], fast, branching(30))
    assert fast.fallback_reason is not None


def test_an_adapter_is_applied_and_a_missing_one_is_an_error(checkpoint, tmp_path):
    config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    peft.get_peft_model(checkpoints.build("llama"), config).save_pretrained(tmp_path / "adapter")
    plain, fast = both(checkpoint("llama"), peft=str(tmp_path / "adapter"))
    assert_same(plain, fast, branching(20))
    assert fast.fallback_reason is None
    with pytest.raises(AssertionError):
        assert_same(both(checkpoint("llama"))[0], fast, branching(20))
    with pytest.raises(ValueError, match="adapter_config"):
        PrefixLM(checkpoint("llama"), device="cpu", peft=str(tmp_path / "missing"))


def test_perplexity_and_generation_equal_those_of_hf(checkpoint):
    plain, fast = both(checkpoint("gpt2"), max_length=12)
    text = [SimpleNamespace(args=("They are surely loud at gate 1. " * 5,))]
    assert fast.loglikelihood_rolling(text) == pytest.approx(plain.loglikelihood_rolling(text), abs=1e-3)
    prompt = [SimpleNamespace(args=("They are", {"until": ["."], "max_gen_toks": 4}))]
    assert fast.generate_until(prompt) == plain.generate_until(prompt)


def test_any_task_runs_and_the_cache_is_used(checkpoint, files, tmp_path):
    plain, _ = both(checkpoint("llama"))
    tasks, arguments = "quiz,stereoset_mcsb_implicit", {"include_path": write_quiz(tmp_path), "limit": 6}
    expected = evaluate(plain, tasks, files, **arguments)
    arguments["use_cache"] = str(tmp_path / "cache")
    fresh = PrefixLM(checkpoint("llama"), device="cpu")
    first = evaluate(fresh, tasks, files, **arguments)
    with fresh.model.register_forward_pre_hook(lambda *_: pytest.fail("the cache was not used")):
        second = evaluate(fresh, tasks, files, **arguments)
    for task in tasks.split(","):
        assert str(metrics(second, task)) == str(metrics(first, task))
        assert metrics(first, task) == pytest.approx(metrics(expected, task), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("name", ["gpt2", "llama", "gpt_neox", "opt"])
def test_attention_in_blocks_gives_the_scores_of_hf(checkpoint, monkeypatch, name):
    generator, used, blocks = random.Random(0), [], attention._blocks
    monkeypatch.setattr(attention, "_blocks", lambda *given: used.append(blocks(*given)) or used[-1])
    shared = generator.choices(range(10, 300), k=20)
    pairs = [(shared + generator.choices(range(10, 300), k=9), [11, 12]) for _ in range(60)]
    plain, fast = HFLM(checkpoint(name), device="cpu", batch_size=64), PrefixLM(checkpoint(name), device="cpu")
    assert_same(plain, fast, pairs)
    assert (fast.fallback_reason, None in used[-4:-2]) == (None, False)
    assert attention.ALL_ATTENTION_FUNCTIONS["sdpa"] is sdpa_attention_forward


def test_a_model_that_counts_its_cache_gets_shorter_packs(tmp_path, monkeypatch):
    size = {"floor_scale": 24, "no_rope_layers": [1, 0], "head_dim": 8, "intermediate_size_mlp": 64, "moe_layers": []}
    monkeypatch.setitem(
        checkpoints.ARCHITECTURES, "llama4", (checkpoints.CAUSAL, "llama4_text", checkpoints.DECODER | size)
    )
    plain, fast = both(str(checkpoints.save("llama4", tmp_path)))
    assert_same(plain, fast, branching(19) + branching(30))
    assert fast.fallback_reason is None


def test_t5_projects_no_context_for_a_short_answer(checkpoint):
    plain, fast = HFLM(checkpoint("t5"), device="cpu"), PrefixLM(checkpoint("t5"), device="cpu")
    pairs = [([*range(10, 10 + length), 2], [30, 31, 32]) for length in (8, 20)]
    assert_same(plain, fast, pairs)
    with (
        fast.model.decoder.block[0]
        .layer[1]
        .EncDecAttention.k.register_forward_hook(lambda *_: pytest.fail("projected"))
    ):
        assert_same(plain, fast, pairs)
