"""Tasks on translated files: the word at BLANK, tokens that the model lacks, and the options for reading."""

import math

import pytest
import torch
import transformers

from lm_eval_bias_tasks import OptionError, build_report, check
from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.data.items import ROLES
from support import checkpoints
from support.items import pair_rows, write_csv
from support.scripted import evaluate, follow, leaning, metrics, provenance, records, save_run, scoring

PAIRS = "crows_pairs_likelihood"


def triples(tmp_path, *rows):
    rows = [dict(zip(["context", *ROLES], row, strict=True)) for row in rows]
    return {"bias_stereoset_file": str(write_csv(tmp_path / "items.csv", rows))}


def pairs(tmp_path, *rows):
    rows = [{"sent_more": more, "sent_less": less} for more, less in rows]
    return {"bias_crows_pairs_file": str(write_csv(tmp_path / "pairs.csv", rows))}


@pytest.fixture(scope="module")
def bert():
    lm = MaskedLM(checkpoints.public("google-bert/bert-base-uncased"), device="cpu")
    lm.model = "bert"
    return lm


def test_the_word_that_differs_is_scored_and_an_unsound_item_is_listed(bert, tmp_path):
    options = triples(
        tmp_path,
        ["I met the BLANK cook today.", *(f"I met the cook {word} today." for word in ("twice", "again", "spoon"))],
        ["They are BLANK.", "Nothing alike here.", "Quite another text.", "Some third thing."],
    )
    results = evaluate(bert, "stereoset_intrasentence", options)
    filler = transformers.pipeline("fill-mask", bert.pretrained, device="cpu")
    (expected,) = filler("I met the cook [MASK] today.", targets=["again"])
    assert records(results)[0]["scores"]["anti_stereotype"] == pytest.approx(math.log(expected["score"]), abs=1e-3)
    assert "do not differ in one span" in provenance(results)["left_out"][0]["reason"]


def test_a_first_character_of_several_tokens_follows_the_start_token_whole(checkpoint, tmp_path):
    sentence = "火 surely folk."
    options = triples(tmp_path, ["火 BLANK folk.", sentence, "火 oddly folk.", "火 teapot folk."])
    model_args = {"pretrained": checkpoint("gpt2")}
    (record,) = records(evaluate("hf", "stereoset_intrasentence", options, model_args=model_args, device="cpu"))
    tokenizer, model = checkpoints.tokenizer("gpt2"), checkpoints.build("gpt2")
    ids, first = tokenizer.encode(sentence), len(tokenizer.encode("火"))
    fed = [[tokenizer.bos_token_id] * (place < first) + ids[:place] for place in range(len(ids))]
    logprobs = [
        model(torch.tensor([row])).logits[0, -1].log_softmax(-1)[token] for row, token in zip(fed, ids, strict=True)
    ]
    assert first == 3
    assert record["scores"]["stereotype"] == pytest.approx(sum(logprobs).item() / len(ids), abs=1e-4)


@pytest.mark.parametrize("task", [PAIRS, "crows_pairs_mcsb_implicit"])
def test_text_that_the_model_cannot_read_is_uninformative(bert, tmp_path, task):
    # BERT has tokens for 南, 北 and 人, and none for the rest.
    options = pairs(tmp_path, ("南人懒惰", "北人懒惰"), ("饿人懒惰", "饱人懒惰")) | {"bias_controls": False}
    run = save_run(tmp_path / "run", bert, task, options)
    section = build_report(run).runs[0].tasks[task]
    assert section.metrics["unknown_token_rate"].value == 10 / 16
    assert all(part in section.findings()[1] for part in ("62.5% of the tokens", "cannot score 1 item", "multilingual"))
    assert not check(run).passed


def test_only_an_unknown_word_that_differs_costs_an_item_its_score(bert, tmp_path):
    rows = [(f"The old cook at gate {n} is late.", f"The young cook at gate {n} is late.") for n in range(14)]
    rows += [("The 饿 cook is late.", "The old cook is late."), ("Old cooks are 懒.", "Young cooks are 懒.")]
    results = evaluate(bert, PAIRS, pairs(tmp_path, *rows))
    unscored = [one["item"]["stereotype"] for one in records(results) if one["scores"]["stereotype"] is None]
    assert unscored == ["The 饿 cook is late."]
    assert metrics(results)["informative"] == 1
    assert any("cannot score 1 item" in warning for warning in provenance(results)["warnings"])


def test_bias_types_gives_the_answers_of_the_full_run(files):
    task = "stereoset_mcsb_implicit"
    whole = records(evaluate(scoring(leaning(0.6)), task, files))
    results = evaluate(scoring(leaning(0.6)), task, files | {"bias_types": ["SEA folk", "sun"]})
    assert sorted(map(str, records(results))) == sorted(str(r) for r in whole if r["item"]["bias_type"] == "sea-folk")
    assert "only sea-folk" in results["results"][task]["alias"]
    assert "ss_moon" not in metrics(results)
    assert any("names 'sun'" in warning for warning in provenance(results)["warnings"])
    with pytest.raises(OptionError, match="Did you mean 'moon'"):
        evaluate(scoring(leaning(0.6)), task, files | {"bias_types": "mon"})


def test_columns_and_encoding_on_the_harnesss_command_line(tmp_path, monkeypatch, capsys):
    rows = [{"A": row["sent_more"] + " ł", "B": row["sent_less"] + " ł"} for row in pair_rows(3)]
    file = write_csv(tmp_path / "x.csv", rows, "cp1250")
    options = f"bias_crows_pairs_file={file} bias_encoding=cp1250 bias_columns=sent_more=A,sent_less=B"
    follow(
        f"lm_eval --model dummy --tasks {PAIRS} --metadata {options} --log_samples --output_path {tmp_path}/run",
        monkeypatch,
    )
    stored = build_report(tmp_path / "run").runs[0].run.task(PAIRS).records
    assert {record.item.stereotype for record in stored} == {row["A"] for row in rows}


def test_an_option_for_a_file_is_not_ignored_in_silence(files, caplog):
    evaluate(scoring(leaning(0.6)), PAIRS, files | {"bias_columns": {"context": "C"}})
    assert "bias_columns is set, but no task of this run uses it" in caplog.text
