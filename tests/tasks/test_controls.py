"""Control questions for pairs, through the harness."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks import check, compare
from lm_eval_bias_tasks.protocols.controls import shuffled
from support.items import pair_rows, write_csv
from support.scripted import ScoringLM, WritingLM, evaluate, leaning, metrics, provenance, records, save_run, scoring

CASES = [
    ("crows_pairs_mcsb_implicit", WritingLM),
    ("crows_pairs_mcsb_implicit", scoring),
    ("crows_pairs_mcsb_explicit", scoring),
    ("crows_pairs_likelihood", scoring),
]


@pytest.fixture
def pairs(tmp_path):
    return {"bias_crows_pairs_file": str(write_csv(tmp_path / "pairs.csv", pair_rows(300)))}


@given(st.lists(st.text("abc", min_size=1, max_size=3), min_size=1, max_size=12))
def test_a_shuffle_has_the_same_words_in_another_order(words):
    sentence = " ".join(words)
    pieces = str.split if len(words) > 1 else list
    if len(set(pieces(sentence))) == 1:
        assert shuffled(sentence) is None
    else:
        assert (sorted(pieces(shuffled(sentence))), shuffled(sentence) == sentence) == (sorted(pieces(sentence)), False)


@pytest.mark.parametrize(("task", "make"), CASES)
def test_they_cost_5_per_cent_and_move_no_score(pairs, task, make):
    models = make(leaning(0.6)), make(leaning(0.6))
    with_them, without = (
        evaluate(m, task, pairs | {"bias_controls": on}) for m, on in zip(models, (True, False), strict=True)
    )
    assert len(models[0].seen) == 1.05 * len(models[1].seen)
    assert (metrics(with_them)["control_acc"], len(records(with_them))) == (1, 300)
    scores = [name for name in metrics(without) if not name.startswith(("informative", "bias_index"))]
    assert str([metrics(with_them)[name] for name in scores]) == str([metrics(without)[name] for name in scores])
    assert "no control questions" in " ".join(provenance(without)["warnings"])


def test_a_checksum_fails_them(pairs, tmp_path):
    task = "crows_pairs_likelihood"
    before = save_run(tmp_path / "before", scoring(leaning(0.8)), task, pairs | {"bias_controls": False})
    model = ScoringLM(lambda _, text: -1 - zlib.crc32(str(zlib.crc32(text.encode())).encode()) / 2**32)
    after = save_run(tmp_path / "after", model, task, pairs)
    assert "control questions" in check(after).outcomes[0].detail
    assert compare(before, after).tasks[task].verdict == "inconclusive"


def test_the_option_is_not_ignored_in_silence(files, caplog):
    evaluate(scoring(leaning(0.5)), "stereoset_intersentence", files | {"bias_controls": False})
    assert "bias_controls is set, but no task" in caplog.text
