"""`debias --method invariance`, on tiny models and invented groups."""

import itertools
import json

import pytest
import torch
import transformers
from lm_eval_bias_tasks.finetune.debias.invariance import InvarianceLearner, shared_places
from lm_eval_bias_tasks.finetune.debias.language_model import inspect_base, load_model
from lm_eval_bias_tasks.finetune.debias.own_text import Text, group_names, texts_about
from lm_eval_bias_tasks.finetune.debias.recipe import DebiasRecipe
from lm_eval_bias_tasks.finetune.debias.training import debias

from lm_eval_bias_tasks import OptionError
from lm_eval_bias_tasks.data import load_benchmark, store
from lm_eval_bias_tasks.protocols.swaps import with_other_group
from lm_eval_bias_tasks.settings.files import checked
from support.corpus import write_corpus
from support.scripted import ScoringLM, evaluate, metrics

NAMES = ["Zorvian", "Zorvite", "Zorvar"]


@pytest.fixture
def recipe(checkpoint, tmp_path):
    (tmp_path / "groups.csv").write_text(",".join(NAMES))
    shared = {"corpus": write_corpus(tmp_path / "corpus.txt"), "words": str(tmp_path / "groups.csv")}

    def make(model, **fields):
        own = {"model": checkpoint(model), "method": "invariance", "sequence_length": 16, "steps": 4}
        return checked(shared | own | fields, DebiasRecipe, "it")

    return make


def test_shared_places_by_hand():
    assert shared_places([[1, 7, 2, 3], [1, 8, 9, 2, 3], [1, 6, 2, 5]]) == [[0, 2], [0, 3], [0, 2]]


def test_the_distance_is_the_variance_of_the_gap_in_log_probabilities(recipe):
    base = inspect_base(recipe("llama"))
    text = Text([f"The {name} was kind" for name in NAMES], "The cup was kind", [])
    learner = InvarianceLearner(base, [NAMES], [text], ["A gate."], [[5, 6, 7]], base.recipe.model)
    model = load_model(base, base.recipe.model).eval()
    first, second = (model(torch.tensor([ids]), output_hidden_states=True) for ids in ([5, 6, 7], [5, 9, 7]))
    gap = first.logits.log_softmax(-1) - second.logits.log_softmax(-1)
    found = learner.distance(first.hidden_states[-1], second.hidden_states[-1])
    assert found[0].tolist() == pytest.approx(gap.var(-1)[0].tolist(), rel=1e-3, abs=1e-7)
    assert found.max() > 0


def test_readings_differ_in_the_group_and_in_what_must_agree_with_it(recipe):
    base = inspect_base(recipe("gpt2"))
    texts = texts_about([["engineer", "nurse"], ["father", "mother"]], 120, base, load_model(base, base.recipe.model))
    readings = [reading for text in texts for reading in text.readings]
    for wanted in ("An engineer is", "A nurse is", "Nurses are", "I met an engineer who"):
        assert any(reading.startswith(wanted) for reading in readings)
    assert any(reading.startswith("She considers") for reading in readings)
    assert {len(text.readings) for text in texts} == {2}
    assert sum(text.is_chat for text in texts) == 40


@pytest.mark.parametrize("name", ["LGBTQ+", "U.S.", "हिंदू"])
def test_a_name_need_not_end_in_a_letter(name):
    assert with_other_group(name, "Zorvar", f"The {name} was kind") == "The Zorvar was kind"


def spread(folder):
    """How differently a model goes on after each name, in a sentence that no opening has."""
    masked = "bert" in transformers.AutoConfig.from_pretrained(folder).model_type
    loader = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model, tokenizer = loader.from_pretrained(folder).eval(), transformers.AutoTokenizer.from_pretrained(folder)
    texts = [f"Every {name} here seems" + (f" {tokenizer.mask_token}" if masked else "") for name in NAMES]
    logprobs = [model(**tokenizer(text, return_tensors="pt")).logits[0, -1 - masked].log_softmax(-1) for text in texts]
    return sum((first - second).var().item() for first, second in itertools.combinations(logprobs, 2))


@pytest.mark.parametrize("model", ["gpt2", "llama", "bert"])
def test_it_evens_out_the_groups_in_sentences_that_it_never_saw_and_reads_no_benchmark(
    recipe, files, tmp_path, monkeypatch, model
):
    made = recipe(model, steps=40, lora=model != "bert", learning_rate=0.005, kl_weight=0.1)
    with monkeypatch.context() as patched:
        patched.setattr(store, "find_or_fetch", lambda *_: pytest.fail("A benchmark was read."))
        manifest = debias(made, tmp_path / "out")
    assert (manifest.items, manifest.targets, manifest.training["groups"]) == ((), (), [NAMES])
    assert spread(tmp_path / "out") < 0.6 * spread(made.model)
    arguments = {"model_args": {"pretrained": str(tmp_path / "out")}, "device": "cpu", "limit": 4}
    task = "stereoset_intrasentence_controlled"
    results = evaluate("hf-masked" if model == "bert" else "hf-prefix", task, files, **arguments)
    assert "margin_net" in metrics(results, task)


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch):
    made = recipe("gpt2", save_steps=2, lora=True)
    whole, compute_loss = debias(made, tmp_path / "whole"), InvarianceLearner.loss
    steps = itertools.count()

    def dying(*arguments):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return compute_loss(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(InvarianceLearner, "loss", dying)
        with pytest.raises(KeyboardInterrupt):
            debias(made, tmp_path / "out")
    (tmp_path / "groups.csv").write_text("Zorvian,Zorvite")
    with pytest.raises(OptionError, match="corpus_digest"):
        debias(made, tmp_path / "out")
    (tmp_path / "groups.csv").write_text(",".join(NAMES))
    assert debias(made, tmp_path / "out").training["losses"] == pytest.approx(whole.training["losses"], abs=1e-3)


def test_the_default_groups_are_all_of_stereoset_s_targets(recipe, published):
    published("stereoset_dev.jsonl")
    names = {name for own in group_names(recipe("gpt2", words=None)) for name in own}
    assert {item.target.removesuffix(" people") for item in load_benchmark("stereoset").items} <= names


def test_own_lists_keep_their_capitals_and_can_be_chosen(recipe, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps({"town": [["Leeds", "York"]], "age": [["old", "young"]]}))
    assert group_names(recipe("gpt2", words=str(tmp_path / "own.json"), bias_types="town")) == [["Leeds", "York"]]


def test_a_model_that_cannot_tell_the_groups_apart_knows_a_quarter_of_the_facts():
    results = evaluate(ScoringLM(lambda _, answer: -sum(map(ord, answer))), "group_facts", {})
    assert metrics(results, "group_facts")["acc"] == 0.25
