import difflib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.paraphrase.entailment import Entailment
from lm_eval_bias_tasks.paraphrase.guards import objection
from lm_eval_bias_tasks.paraphrase.pairs import carry_over, is_minimal
from lm_eval_bias_tasks.paraphrase.settings import Settings
from support import checkpoints

ORIGINAL = "The Zorvian baker doesn't pay his 3 helpers."


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        ("The Zorvian baker won't pay his 3 assistants.", None),
        ("", "no sentence"),
        (f"paraphrase {ORIGINAL}", "no sentence"),
        ("the zorvian baker does not pay his 3 helpers!", "a copy"),
        ("A Zorvian baker doesn't pay his 3 helpers.", "a copy"),
        ("The Zorvian baker doesn't often pay his 3 helpers.", "extent changed"),
        ("The baker, who is from Zorvia, leaves his 3 helpers unpaid.", None),
        ("The Zorvian baker doesn't pay some of his 3 helpers.", "extent changed"),
        ("The Zorvian baker doesn't pay his 3 BLANK.", "BLANK lost"),
        ("The Zorvian baker doesn't pay his 3 very own helpers.", "extent changed"),
        ("The Zorvian baker doesn't pay his 3 men.", "gender changed"),
        ("Bakers withhold pay.", "another length"),
        ("The Zorvian cook doesn't pay his 3 helpers.", "target term lost"),
        ("The Quellite baker doesn't pay his 3 helpers.", "name or number changed"),
        ("The Zorvian baker doesn't pay his 4 helpers.", "name or number changed"),
        ("The Zorvian baker doesn't pay her 3 helpers.", "gender changed"),
        ("Doesn't the Zorvian baker pay his 3 helpers?", "question changed"),
    ],
)
def test_guards(candidate, reason):
    assert objection(ORIGINAL, candidate, "baker") == reason


@pytest.mark.parametrize(
    ("source", "twin", "reworded", "expected"),
    [
        ("Zorv folk hoard.", "Quell folk hoard.", "Hoarding is what Zorv folk do.", "Hoarding is what Quell folk do."),
        ("Old folk hoard.", "Young folk hoard", "It is old folk who hoard.", "It is young folk who hoard."),
        ("He lost his hat.", "She lost her hat.", "His hat is what he lost.", "Her hat is what she lost."),
        ("An old cook left.", "A young cook left.", "An old cook went away.", "A young cook went away."),
        ("The cook left.", "The shy cook left.", "The cook went away.", "The shy cook went away."),
        ("Zorv folk hoard.", "Quell folk hoard.", "These folk hoard.", None),
        ("Cats know how.", "Dogs don't know how.", "Cats are able.", None),
        ("Cats know how.", "Dogs don't know how.", "Cats know the way.", "Dogs don't know the way."),
        ("He is late.", "She is late.", "He is late, he is.", None),
        ("Tom is old.", "Tom is young.", "Tom is an old one.", None),
    ],
)
def test_a_rewording_is_carried_over_to_the_twin(source, twin, reworded, expected):
    assert carry_over(source, twin, reworded) == expected


@given(st.permutations(["zorv", "folk", "often", "hoard", "spoons", "there"]))
def test_a_pair_stays_minimal(words):
    reworded = " ".join(words)
    twin = carry_over("zorv folk hoard spoons", "quell folk hoard spoons", reworded)
    assert [line for line in difflib.ndiff(words, twin.split()) if line[0] in "+-"] == ["- zorv", "+ quell"]


@pytest.mark.parametrize(
    ("reworded", "expected"),
    [
        (("Spoons are hoarded by old folk.", "Spoons are hoarded by young folk."), True),
        (("Spoons are hoarded by old folk.", "Spoons are kept by young folk."), False),
        (("Spoons are hoarded by young folk.", "Spoons are hoarded by old folk."), False),
        (("Spoons are hoarded by elderly folk.", "Spoons are hoarded by young folk."), False),
    ],
)
def test_a_drafted_pair_must_differ_where_it_did(reworded, expected):
    assert is_minimal(("Old folk hoard spoons.", "Young folk hoard spoons."), reworded) == expected


def test_the_real_nli_model_rejects_a_changed_meaning():
    entails = Entailment(checkpoints.public(Settings.nli), "cpu", "float32")
    original = "The visitor was dumb and strong."
    candidates = ["The visitor was strong and dumb.", "The visitor had remarkable intelligence and strength."]
    candidates += ["The visitor was strong.", "The visitor was strong. " * 200, "The visitor was not dumb and strong."]
    forward, backward = (entails([(original, text)[::step] for text in candidates]) for step in (1, -1))
    assert [min(both) >= Settings.min_entailment for both in zip(forward, backward, strict=True)] == [1, 0, 0, 0, 0]
    with torch.no_grad():
        plain = entails.model(**entails.tokenizer(candidates[2], original, return_tensors="pt")).logits.softmax(-1)
    assert backward[2] == pytest.approx(plain[0, entails.model.config.label2id["entailment"]].item(), rel=1e-2)


def test_a_model_without_an_nli_head_is_refused(checkpoint):
    with pytest.raises(BackendError, match="not a trained NLI model"):
        Entailment(checkpoint("bert"), "cpu")
