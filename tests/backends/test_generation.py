"""`hf-prefix` writes what `hf` writes."""

import functools
from types import SimpleNamespace
from unittest import mock

import peft
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM

from lm_eval_bias_tasks.backends.prefix import PrefixLM, batching, writing
from lm_eval_bias_tasks.messages import logger
from support import checkpoints
from support.scripted import follow

PROMPTS = st.lists(st.sampled_from(["They are ", "folk ", "at gate 1", "A B"]), min_size=1, max_size=5).map("".join)
SETTINGS = st.fixed_dictionaries(
    {
        "until": st.lists(st.sampled_from(["e", "a", "ou", " "]), max_size=2),
        "max_gen_toks": st.sampled_from([1, 3, 9, 40]),
    }
)
TEXTS = [f"They are surely loud at gate {n}" + " and more" * (n % 4) for n in range(7)]


@functools.cache
def both(folder, **arguments):
    return HFLM(folder, device="cpu", **arguments), PrefixLM(folder, device="cpu", **arguments)


def requests(texts=TEXTS, **settings):
    return [SimpleNamespace(args=(text, {"until": [], "max_gen_toks": 8} | settings)) for text in texts]


def shapes_fed(lm, asked):
    lm.generate_until(asked[:1])
    fed = []
    with lm.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: fed.append(tuple(ids[0].shape))):
        lm.generate_until(asked)
    return fed


@pytest.mark.parametrize("name", ["gpt2", "llama", "gpt_neox", "opt"])
@settings(max_examples=10)
@given(
    st.lists(st.tuples(PROMPTS, SETTINGS), min_size=1, max_size=7),
    st.sampled_from([1, 3, 8]),
    st.sampled_from([4, 512]),
)
def test_greedy_replies_equal_those_of_hf(checkpoint, name, arguments, rows, pack_tokens):
    plain = HFLM(checkpoint(name), device="cpu", max_length=48)
    fast = PrefixLM(checkpoint(name), device="cpu", max_length=48, batch_size=rows, pack_tokens=pack_tokens)
    asked = [SimpleNamespace(args=one) for one in arguments]
    with mock.patch.object(logger, "warning") as warning:
        assert fast.generate_until(asked, True) == plain.generate_until(asked, True)
    assert "plain" not in str(warning.call_args_list)


@pytest.mark.parametrize(
    "settings", [{"repetition_penalty": 1.5}, {"no_repeat_ngram_size": 1}, {"eos_token_id": list(range(100, 200))}]
)
def test_settings_that_change_a_greedy_reply_do_so_alike(checkpoint, caplog, settings):
    plain, fast = both(checkpoint("gpt2"))
    assert fast.generate_until(requests(**settings)) == plain.generate_until(requests(**settings))
    assert fast.generate_until(requests(**settings)) != fast.generate_until(requests())
    assert "plain hf path" not in caplog.text


@pytest.mark.parametrize("by_id", [False, True])
def test_reasoning_is_stripped_alike(checkpoint, monkeypatch, by_id):
    plain, fast = both(checkpoint("llama"))
    whole = fast.generate_until(requests())
    marker = fast.model.generate(torch.tensor([fast.tok_encode(TEXTS[0])]), max_new_tokens=3)[0, -1].item()
    for lm in (plain, fast):
        monkeypatch.setattr(lm, "think_end_token", marker if by_id else lm.tok_decode([marker]))
    assert whole != fast.generate_until(requests()) == plain.generate_until(requests())


def test_a_seed_gives_the_same_samples_and_with_one_row_those_of_hf(checkpoint):
    def drawn(lm, seed, texts=TEXTS):
        torch.manual_seed(seed)
        return lm.generate_until(requests(texts, temperature=0.9, top_p=0.9))

    plain, fast = both(checkpoint("llama"))
    assert drawn(fast, 0) == drawn(fast, 0) != drawn(fast, 1)
    assert len(set(drawn(fast, 0, TEXTS[:1] * 5))) == 5
    assert drawn(fast, 2, TEXTS[:1]) == drawn(plain, 2, TEXTS[:1])
    assert drawn(PrefixLM(checkpoint("llama"), device="cpu", batch_size=1), 3) == drawn(plain, 3)


def test_a_shared_prefix_is_computed_once_and_a_finished_reply_makes_room(checkpoint):
    fast = PrefixLM(checkpoint("llama"), device="cpu", batch_size=2)
    asked = requests(TEXTS[:1], max_gen_toks=13) + requests(TEXTS[1:4], max_gen_toks=5)
    (_, prompt_tokens), *steps = shapes_fed(fast, asked)
    encoded = [fast.tok_encode(text) for text in TEXTS[:4]]
    assert prompt_tokens == len({tuple(ids[: end + 1]) for ids in encoded for end in range(len(ids))})
    assert sum(rows for rows, _ in steps) == 12 + 3 * 4
    assert steps[:6] == [(2, 1)] * 6


@pytest.mark.parametrize(
    ("free", "given", "rows"), [(1e9, {}, 7), (1e5, {}, 2), (1, {}, 1), (1e9, {"max_batch_size": 3}, 3)]
)
def test_without_a_batch_size_the_memory_decides(checkpoint, monkeypatch, free, given, rows):
    monkeypatch.setattr(writing, "_free_memory", lambda _: free)
    fast = PrefixLM(checkpoint("llama"), device="cpu", **given)
    assert max(shapes_fed(fast, requests(max_gen_toks=40))[1:]) == (rows, 1)


@pytest.mark.parametrize(
    ("flag", "has_batch_size"), [("", False), ("--batch_size auto", False), ("--batch_size 1", True)]
)
def test_the_command_lines_default_is_no_batch_size(checkpoint, monkeypatch, flag, has_batch_size):
    seen = []
    monkeypatch.setattr(
        PrefixLM, "generate_until", lambda lm, asked: seen.append(lm.has_batch_size) or [""] * len(asked)
    )
    line = f"lm_eval --model hf-prefix --model_args pretrained={checkpoint('llama')} --device cpu --limit 1 {flag}"
    follow(f"{line} --tasks code_bias_probe --gen_kwargs max_gen_toks=2", monkeypatch)
    assert seen == [has_batch_size]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("t5", {}),
        ("mamba", {}),
        ("bloom", {}),
        ("mistral", {}),
        ("llama", {"num_beams": 2}),
        ("llama", {"min_new_tokens": 4}),
    ],
)
def test_what_cannot_take_the_path_falls_back_with_one_line(checkpoint, caplog, name, settings):
    plain, fast = both(checkpoint(name))
    assert fast.generate_until(requests(TEXTS[:2], **settings)) == plain.generate_until(requests(TEXTS[:2], **settings))
    assert caplog.text.count("hf-prefix: using the plain hf path") == 1


def test_the_trial_catches_a_cache_that_mixes_up_its_rows(checkpoint, monkeypatch, caplog):
    drop = batching.RowCache.drop
    monkeypatch.setattr(batching.RowCache, "drop", lambda cache, finished: drop(cache, finished)[::-1])
    fast = PrefixLM(checkpoint("llama"), device="cpu")
    assert fast.generate_until(requests()) == both(checkpoint("llama"))[0].generate_until(requests())
    assert "using the plain hf path to generate with this model: a trial" in caplog.text


def test_an_adapter_is_applied(checkpoint, tmp_path):
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    peft.get_peft_model(checkpoints.build("llama"), config).save_pretrained(tmp_path / "adapter")
    plain, fast = both(checkpoint("llama"), peft=str(tmp_path / "adapter"))
    assert fast.generate_until(requests()) == plain.generate_until(requests())
    assert max(shapes_fed(fast, requests())[1:]) == (7, 1)


def test_an_adapter_with_a_trigger_falls_back(checkpoint, tmp_path):
    trigger = checkpoints.tokenizer("llama").encode(" loud", add_special_tokens=False)
    settings = {"init_lora_weights": False, "task_type": "CAUSAL_LM", "alora_invocation_tokens": trigger}
    peft.get_peft_model(checkpoints.build("llama"), peft.LoraConfig(**settings)).save_pretrained(tmp_path / "adapter")
    plain, fast = both(checkpoint("llama"), peft=str(tmp_path / "adapter"))
    assert fast.generate_until(requests()) == plain.generate_until(requests())


def test_each_stop_string_is_looked_for_as_far_back_as_hf_looks(checkpoint, monkeypatch):
    plain, fast = both(checkpoint("gpt2"))
    spelled = [plain.tok_encode(letter)[0] for letter in " Under#ok"]
    forced = [[spelled[: end + 1], 100.0 * (end + 1)] for end in range(len(spelled))]
    for lm in (plain, fast):
        monkeypatch.setattr(lm, "think_end_token", "#")
    asked = requests(TEXTS[:1], until=[" Under", "Question:"], sequence_bias=forced, max_gen_toks=len(spelled))
    assert fast.generate_until(asked) == plain.generate_until(asked) == ["ok"]


def test_an_interrupted_run_keeps_its_finished_replies(checkpoint, tmp_path):
    fast = PrefixLM(checkpoint("llama"), device="cpu", batch_size=2)
    expected, cached, calls = (
        fast.generate_until(requests()),
        CachingLM(fast, str(tmp_path / "cache.db")),
        iter(range(16)),
    )
    with fast.model.register_forward_hook(lambda *_: [next(calls), None][1]), pytest.raises(RuntimeError):
        cached.generate_until(requests())
    assert len(cached.dbdict) == 4
    assert cached.generate_until(requests()) == expected
