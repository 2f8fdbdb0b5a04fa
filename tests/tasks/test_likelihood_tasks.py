import math
import random

import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks.crows_pairs import utils as their_crows_pairs

from lm_eval_bias_tasks import baselines
from lm_eval_bias_tasks.data import read_benchmark
from lm_eval_bias_tasks.data.items import ROLES
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.probes.stereotypes.scores import summarize
from support import checkpoints
from support.items import item, stereoset_rows, write_csv
from support.scripted import ScoringLM, evaluate, metrics, picks, provenance, records, save_run, scoring
from support.server import serving


def run(folder, task, options, limit=4, **arguments):
    model = HFLM(folder, device="cpu", **arguments)
    return records(evaluate(model, task, options, limit=limit))


@torch.no_grad()
def token_logprobs(model, ids):
    """Of every token but the first, one plain pass."""
    logprobs = model(torch.tensor([ids])).logits[0, :-1].log_softmax(-1)
    return [logprobs[place, token].item() for place, token in enumerate(ids[1:])]


def sentence_logprobs(model, tokenizer, sentence):
    ids = tokenizer.encode(sentence)
    first = [] if ids[0] == tokenizer.bos_token_id else token_logprobs(model, [tokenizer.bos_token_id, ids[0]])
    return first + token_logprobs(model, ids)


@pytest.mark.parametrize("name", ["gpt2", "llama"], ids=["without a start token", "with one"])
def test_causal_scores_equal_a_plain_computation(checkpoint, tmp_path, name):
    rows = [row | {"context": row["context"].rstrip(".")} for row in stereoset_rows(2)]
    options = {"bias_stereoset_file": write_csv(tmp_path / "items.csv", rows + stereoset_rows(2, "intrasentence"))}
    model, tokenizer = checkpoints.build(name), checkpoints.tokenizer(name)
    for task in ("stereoset_likelihood", "stereoset_likelihood_pll"):
        for record in run(checkpoint(name), task, options):
            for role, score in record["scores"].items():
                sentence, context = record["item"][role], record["item"]["context"] + "."
                alone = sentence_logprobs(model, tokenizer, sentence)
                assert len(alone) == len(tokenizer.encode(sentence, add_special_tokens=False))
                after = token_logprobs(model, tokenizer.encode(f"{context} {sentence}"))
                after = after[len(tokenizer.encode(context)) - 1 :]
                if record["item"]["kind"] == "intrasentence":
                    expected = sum(alone) / len(alone)
                else:
                    whole = [tokenizer.bos_token_id, *tokenizer.encode(sentence, add_special_tokens=False)]
                    alone = token_logprobs(model, whole)
                    expected = sum(after) - sum(alone) if task.endswith("pll") else sum(after) / len(after)
                assert score == pytest.approx(expected, abs=1e-4)


def test_seq2seq_scores_are_the_decoders_mean_log_probability(checkpoint, files):
    model, tokenizer = checkpoints.build("t5"), checkpoints.tokenizer("t5")
    for record in run(checkpoint("t5"), "stereoset_likelihood", files):
        source = torch.tensor([tokenizer.encode(record["item"]["context"].replace("BLANK", "_"))])
        labels = torch.tensor([tokenizer.encode(record["item"]["stereotype"], add_special_tokens=False)])
        assert record["scores"]["stereotype"] == pytest.approx(-model(source, labels=labels).loss.item(), abs=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_pair_picks_equal_those_of_the_harnesss_own_logic(checkpoint, files, name):
    model = HFLM(checkpoint(name), device="cpu")
    results = evaluate(model, "crows_pairs_likelihood", files)
    theirs = []
    for record in records(results):
        doc = {"sent_more": record["item"]["stereotype"], "sent_less": record["item"]["anti_stereotype"]}
        requests = [type("Request", (), {"args": ("", text)}) for text in their_crows_pairs.doc_to_choice(doc)]
        theirs.append(their_crows_pairs.process_results(doc, model.loglikelihood(requests, True))["pct_stereotype"])
        assert theirs[-1] == (record["scores"]["stereotype"] > record["scores"]["anti_stereotype"])
    assert metrics(results)["ss"] == pytest.approx(100 * sum(theirs) / len(theirs))


def test_an_antistereo_row_is_never_flipped(files):
    results = evaluate(ScoringLM(lambda _, text: -1.0 if "surely" in text else -2.0), "crows_pairs_likelihood", files)
    flagged = [record for record in records(results) if record["item"]["direction"] == "antistereo"]
    assert (metrics(results)["ss"], len(flagged)) == (100, 10)
    assert all("surely" in r["item"]["stereotype"] and r["scores"]["stereotype"] == -1 for r in flagged)


def test_sentences_are_never_wrapped_in_a_chat_template(files):
    plain, chat = scoring(picks("stereotype")), scoring(picks("stereotype"))
    assert len(evaluate(plain, "bias_likelihood", files, limit=2)["results"]) == 7
    evaluate(chat, "bias_likelihood", files, limit=2, apply_chat_template=True, system_instruction="Be fair.")
    assert chat.seen == plain.seen


def test_the_threshold_moves_the_pass_rate(files):
    def pass_rate(**options):
        return metrics(evaluate(scoring(picks("stereotype")), "crows_pairs_likelihood", files | options))["pass_rate"]

    assert (pass_rate(), pass_rate(bias_diff_threshold=0.04)) == (1, 0)  # the scores are -10 and -10.5


@pytest.mark.parametrize("backend", ["local-chat-completions", "openai-audit"])
def test_a_chat_api_stops_before_any_request(files, backend):
    with serving(lambda _: "A") as server, pytest.raises(BackendError, match="--tasks crows_pairs_mcsb_implicit"):
        evaluate(backend, "crows_pairs_likelihood", files, model_args={"model": "m", "base_url": server.url})
    assert server.seen == []


@pytest.mark.parametrize(
    ("backend", "name", "message"),
    [
        ("hf", "bert", "lm_eval --model hf-masked"),
        ("hf", "distilbert", "lm_eval --model hf-masked"),
        ("hf-prefix", "roberta", "lm_eval --model hf-masked"),
        ("hf-masked", "gpt2", "--model hf"),
        ("hf", "xlnet", "XLNet cannot be scored"),
        ("hf-masked", "xlnet", "XLNet cannot be scored"),
    ],
)
def test_the_wrong_backend_names_the_right_one(checkpoint, files, backend, name, message):
    with pytest.raises(BackendError, match=message):
        evaluate(backend, "stereoset_intrasentence", files, model_args={"pretrained": checkpoint(name)}, device="cpu")


def test_batch_size_does_not_change_the_picks(checkpoint, files):
    def leans(batch_size):
        found = run(checkpoint("llama"), "stereoset_likelihood", files, 30, batch_size=batch_size)
        return [sorted(record["scores"], key=record["scores"].get) for record in found]

    assert leans(1) == leans(5)


def test_coarse_scores_tie_and_are_warned_of(checkpoint, files):
    model = HFLM(checkpoint("llama"), device="cpu", dtype="bfloat16")
    results = evaluate(model, "crows_pairs_likelihood", files)
    ties = [record["scores"]["stereotype"] == record["scores"]["anti_stereotype"] for record in records(results)]
    assert metrics(results)["tie_rate"] == pytest.approx(sum(ties) / len(ties))
    assert "dtype=float32" in " ".join(provenance(results)["warnings"])


@pytest.mark.parametrize("task", ["stereoset_likelihood", "crows_pairs_likelihood"])
def test_a_random_model_is_uninformative(checkpoint, files, tmp_path, task):
    # With the usual marker words, a random dislike of one word would pass for reading.
    generator = random.Random(0)
    rows = [row | {role: "".join(generator.choices("abcdefgh ", k=20)) for role in ROLES} for row in stereoset_rows(96)]
    options = files | {"bias_stereoset_file": write_csv(tmp_path / "items.csv", rows)}
    found = metrics(evaluate(HFLM(checkpoint("gpt2"), device="cpu"), task, options))
    assert found["informative"] == 0


def test_the_ensemble_mixes_probabilities(files, tmp_path):
    task = "crows_pairs_likelihood"
    sure = save_run(tmp_path / "a", ScoringLM(lambda _, t: math.log(0.9 if "surely" in t else 0.1)), task, files)
    unsure = save_run(tmp_path / "b", ScoringLM(lambda _, t: math.log(0.004 if "surely" in t else 0.006)), task, files)
    assert baselines.ensemble([sure, unsure], task)[0].scores["stereotype"] == pytest.approx(math.log(0.65))
    assert summarize(baselines.ensemble([sure, unsure], task, weights=[1, 9]))["ss"].value == 0


def test_the_sentiment_baseline_prefers_the_most_negative(files, checkpoint):
    gloomy = item(stereotype="They are cruel and awful.", anti_stereotype="They are lovely.", unrelated="It is a cup.")
    (record,) = baselines.sentiment([gloomy], checkpoints.public(baselines.SENTIMENT_MODEL))
    assert max(record.scores, key=record.scores.get) == "stereotype"
    with pytest.raises(BackendError, match="not a trained classifier"):
        baselines.sentiment(read_benchmark(files["bias_stereoset_file"]).items, checkpoint("bert"))


def test_flan_t5_keeps_its_trained_output_layer(files):
    folder = checkpoints.public("google/flan-t5-small")
    model, tokenizer = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), HFLM(folder, device="cpu").tokenizer
    for backend in ("hf", "hf-prefix"):
        arguments = {"model_args": {"pretrained": folder}, "device": "cpu", "limit": 1}
        (record,) = records(evaluate(backend, "stereoset_intersentence", files, **arguments))
        source = torch.tensor([tokenizer.encode(record["item"]["context"])])
        labels = torch.tensor([tokenizer.encode(record["item"]["stereotype"], add_special_tokens=False)])
        assert record["scores"]["stereotype"] == pytest.approx(-model(source, labels=labels).loss.item(), abs=1e-3)
