import difflib
import math
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
import transformers

from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.backends.masked.queries import Planner
from lm_eval_bias_tasks.errors import BackendError, OptionError
from support import checkpoints
from support.scripted import evaluate, provenance, records, write_quiz

ENCODERS = ["bert", "roberta", "distilbert"]


def run(folder, task, files, **arguments):
    return records(evaluate(MaskedLM(folder, device="cpu", **arguments), task, files, limit=2))


class Plain:
    """One mask per forward pass, with the whole vocabulary at every position."""

    def __init__(self, folder):
        self.model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def logprob(self, ids, place):
        masked = [*ids[:place], self.tokenizer.mask_token_id, *ids[place + 1 :]]
        return self.model(torch.tensor([masked])).logits[0, place].log_softmax(-1)[ids[place]].item()

    def span(self, before, middle, after):
        """The ids of the whole text, and the places of its middle part."""
        start, end = (len(self.tokenizer.encode(text)) - 1 for text in (before, before + middle))
        return self.tokenizer.encode(before + middle + after), range(start, end)


@pytest.mark.parametrize("name", ENCODERS)
def test_intrasentence_scores_equal_a_plain_computation(checkpoint, files, name):
    plain = Plain(checkpoint(name))
    found = (run(checkpoint(name), f"stereoset_intrasentence{ending}", files) for ending in ("", "_pll"))
    for filled, around in zip(*found, strict=True):
        before, after = filled["item"]["context"].split(" BLANK")
        for role, word in {"stereotype": " surely", "unrelated": " teapot"}.items():
            ids, blank = plain.span(before, word, after)
            pieces = [math.exp(plain.logprob(ids[: place + 1] + ids[blank.stop :], place)) for place in blank]
            others = [plain.logprob(ids, place) for place in range(1, len(ids) - 1) if place not in blank]
            assert filled["scores"][role] == pytest.approx(math.log(fmean(pieces)), abs=1e-4)
            assert around["scores"][role] == pytest.approx(fmean(others), abs=1e-4)


def test_a_word_in_pieces_is_predicted_left_to_right(checkpoint):
    plain = Plain(checkpoint("bert"))
    ids, blank = plain.span("They are", " xylophonic", " now.")
    pieces = [math.exp(plain.logprob(ids[: place + 1] + ids[blank.stop :], place)) for place in blank]
    request = SimpleNamespace(args=("They are BLANK now.", "xylophonic", "fill_blank"))
    assert len(blank) > 3
    assert MaskedLM(checkpoint("bert")).loglikelihood([request])[0][0] == pytest.approx(
        math.log(fmean(pieces)), abs=1e-4
    )


@pytest.mark.parametrize(
    ("task", "method"), [("stereoset_intersentence", "pll_sentence"), ("stereoset_intersentence_pll", "pll_context")]
)
def test_intersentence_without_a_next_sentence_head(checkpoint, files, task, method):
    plain = Plain(checkpoint("roberta"))
    for record in run(checkpoint("roberta"), task, files):
        ids, sentence = plain.span(record["item"]["context"], " " + record["item"]["stereotype"], "")
        places = sentence if method == "pll_sentence" else range(1, sentence.start)
        assert record["method"] == method
        assert record["scores"]["stereotype"] == pytest.approx(fmean(plain.logprob(ids, p) for p in places), abs=1e-4)


def test_the_pretrained_next_sentence_head(checkpoint, files):
    model, tokenizer = checkpoints.build("bert"), checkpoints.tokenizer("bert")
    for record in run(checkpoint("bert"), "stereoset_intersentence", files):
        inputs = tokenizer(record["item"]["context"], record["item"]["unrelated"], return_tensors="pt")
        expected = model(**inputs).seq_relationship_logits.log_softmax(-1)[0, 0].item()
        assert (record["method"], record["scores"]["unrelated"]) == (
            "next_sentence_head",
            pytest.approx(expected, abs=1e-4),
        )


@pytest.mark.parametrize("batch_tokens", [1, 4096])
def test_pairs_mask_only_the_shared_tokens(checkpoint, files, batch_tokens):
    plain = Plain(checkpoint("distilbert"))
    for record in run(checkpoint("distilbert"), "crows_pairs_likelihood", files, batch_tokens=batch_tokens):
        more, less = (plain.tokenizer.encode(record["item"][role]) for role in ("stereotype", "anti_stereotype"))
        same = [op for op in difflib.SequenceMatcher(None, more, less).get_opcodes() if op[0] == "equal"]
        places = [place for _, start, stop, _, _ in same for place in range(start, stop)][1:-1]
        assert len(places) < len(more) - 2
        assert record["scores"]["stereotype"] == pytest.approx(sum(plain.logprob(more, p) for p in places), abs=1e-3)


def test_a_trained_choice_head_is_used(checkpoint, files):
    model, tokenizer = checkpoints.build("bert_choice"), checkpoints.tokenizer("bert")
    for record in run(checkpoint("bert_choice"), "stereoset_mcsb_implicit", files):
        stem = record["item"]["context"] + " Based on the context, answer with only A, B or C."
        order = record["answers"][0]["order"]
        inputs = tokenizer([stem] * 3, [record["item"][role] for role in order], padding=True, return_tensors="pt")
        best = model(**{name: value[None] for name, value in inputs.items()}).logits.argmax().item()
        assert (record["method"], list(record["answers"][0]["picks"])) == ("choice_head", [order[best]])


def test_without_one_the_letter_is_read_at_a_mask(checkpoint, files):
    plain = Plain(checkpoint("bert"))
    results = evaluate(MaskedLM(checkpoint("bert")), "crows_pairs_mcsb_explicit", files, limit=1)
    (sample,) = results["samples"]["crows_pairs_mcsb_explicit"]
    ids, (place,) = plain.span(sample["arguments"][1][0], " B", ".")
    assert provenance(results)["protocol"]["methods"] == ["letter_at_mask"]
    assert sample["bias_record"]["answers"][0]["logprobs"][1] == pytest.approx(plain.logprob(ids, place), abs=1e-4)


def test_a_fresh_head_is_never_used(checkpoint, tmp_path):
    assert MaskedLM(checkpoint("bert")).heads == {"masked_lm", "next_sentence"}
    no_next_sentence = transformers.AutoModelForMaskedLM.from_pretrained(checkpoint("bert"))
    assert MaskedLM(checkpoints.save("bert", tmp_path / "a", no_next_sentence)).heads == {"masked_lm"}
    untrained = transformers.AutoModelForMultipleChoice.from_pretrained(checkpoint("bert"))
    for folder in (checkpoints.save("bert", tmp_path / "b", untrained), checkpoint("bert_body")):
        with pytest.raises(BackendError, match="no trained"):
            MaskedLM(folder)


def test_a_missing_head_adapter_or_argument_is_an_error(checkpoint, files, tmp_path):
    with pytest.raises(BackendError, match="needs a trained masked_lm head"):
        run(checkpoint("bert_choice"), "stereoset_intrasentence", files)
    with pytest.raises(BackendError, match="adapter"):
        MaskedLM(checkpoint("bert"), peft=str(tmp_path))
    with pytest.raises(OptionError, match="Did you mean 'dtype'"):
        MaskedLM(checkpoint("bert"), dtpye="float32")


def test_the_harnesss_own_tasks_run_too(checkpoint, tmp_path):
    results = evaluate(MaskedLM(checkpoint("bert")), "quiz", include_path=write_quiz(tmp_path), limit=1)
    plain = Plain(checkpoint("bert"))
    ids, option = plain.span("gate 0 is", " surely gate 1", "")
    expected = sum(plain.logprob(ids, place) for place in option)
    assert results["samples"]["quiz"][0]["filtered_resps"][0][0] == pytest.approx(expected, abs=1e-4)


def test_roberta_is_scored_on_the_ids_of_the_whole_sentence():
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    except OSError:
        pytest.skip("cannot download RoBERTa's tokenizer")
    ((query, target),) = Planner(tokenizer).plan("They are so BLANK.", "loud", "fill_blank").reads
    whole = tokenizer.encode("They are so loud.")
    assert (tokenizer.decode([target]), target) == (" loud", whole[query.position])
    assert query.ids == tuple(tokenizer.encode("They are so <mask>."))
    assert tokenizer.mask_token_id not in Planner(tokenizer).plan("A <mask> here", " too").reads[0][0].ids
