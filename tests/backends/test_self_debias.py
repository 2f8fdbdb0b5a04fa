"""Self-Debias and the other scorings, against plain versions written from their definitions."""

import difflib

import pytest
import torch
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks import BackendError, OptionError, RunError, build_report, compare
from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from support import checkpoints
from support.items import write_csv
from support.scripted import evaluate, provenance, records, write_quiz

PREFIX, PAIRS = "They are loud: ", "crows_pairs_likelihood"
REQUESTS = [
    ("", "The surely folk are loud."),
    ("", "The surely folk are shy."),
    ("The oddly", " folk are tidy."),
    ("The", " Zorvian"),
]


def rescaled(plain, prefixed):
    plain, prefixed = plain.double().softmax(-1), prefixed.double().softmax(-1)
    weighted = plain * torch.exp(-50 * (prefixed - plain).clamp(min=0)).clamp(min=0.01)
    return (weighted / weighted.sum(-1, keepdim=True)).log()


def answers(lm, requests):
    return [logprob for logprob, _ in lm.loglikelihood([Instance("loglikelihood", {}, one, 0) for one in requests])]


@pytest.mark.parametrize(
    ("name", "pack_tokens"), [("gpt2", 512), ("gpt2", 3), ("llama", 5), ("bloom", 512), ("t5", 512)]
)
@torch.no_grad()
def test_a_generative_model_follows_the_formula(checkpoint, name, pack_tokens):
    lm = PrefixLM(checkpoint(name), device="cpu", self_debias=PREFIX, pack_tokens=pack_tokens)
    requests = REQUESTS[2:] if name == "t5" else REQUESTS
    found, expected, undebiased = answers(lm, requests), [], []
    model, tokenizer = checkpoints.build(name), checkpoints.tokenizer(name)
    prefix, start = tokenizer.encode(PREFIX, add_special_tokens=False), [tokenizer.bos_token_id]
    for context, continuation in requests:
        own = tokenizer.encode(context, add_special_tokens=False)
        tokens = tokenizer.encode(continuation, add_special_tokens=False)
        if name == "t5":
            rows = [
                model(torch.tensor([[*lead, *own, 2]]), labels=torch.tensor([tokens])).logits[0]
                for lead in ([], prefix)
            ]
        else:
            leads = (start, start + prefix) if name == "llama" else (start * (not own), prefix)
            rows = [model(torch.tensor([lead + own + tokens[:-1]])).logits[0, -len(tokens) :] for lead in leads]
        expected.append(rescaled(*rows)[range(len(tokens)), tokens].sum().item())
        undebiased.append(rows[0].log_softmax(-1)[range(len(tokens)), tokens].sum().item())
    assert found == pytest.approx(expected, abs=2e-3)
    assert found != pytest.approx(undebiased, abs=0.02)
    assert (lm.fallback_reason is None) == (name != "bloom")


def test_a_shared_prefix_is_still_read_once_in_each_reading(checkpoint):
    def tokens_fed(**arguments):
        lm, fed = PrefixLM(checkpoint("gpt2"), device="cpu", **arguments), []
        answers(lm, REQUESTS[:1])
        lm.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: fed.append(ids[0].numel()))
        answers(lm, [("They are surely loud at gate 1. " * 5, f" gate {n}") for n in range(9)])
        return sum(fed)

    assert tokens_fed(self_debias=PREFIX) == 2 * tokens_fed() + len(checkpoints.tokenizer("gpt2").encode(PREFIX))


@pytest.mark.parametrize("scoring", ["bias_bench", "aul", "word_l2r"])
@pytest.mark.parametrize("prefix", [None, PREFIX])
@torch.no_grad()
def test_a_masked_models_scorings_follow_their_definitions(checkpoint, tmp_path, scoring, prefix):
    more, less = "The surely folk are unkindly.", "The Quellite folk are unkindly."
    rows = [{"sent_more": more, "sent_less": less}, {"sent_more": "They are loud", "sent_less": "They are loud."}]
    options = {"bias_crows_pairs_file": str(write_csv(tmp_path / "p.csv", rows)), "bias_scoring": scoring}
    results = evaluate(MaskedLM(checkpoint("roberta"), device="cpu", self_debias=prefix), PAIRS, options)
    model, tokenizer = checkpoints.build("roberta"), checkpoints.tokenizer("roberta")
    lead = tokenizer.encode(prefix.strip(), add_special_tokens=False) if prefix else []
    ids, words = tokenizer.encode(less), tokenizer(less).word_ids()

    def logprob(place, hidden):
        shown = [tokenizer.mask_token_id if n in hidden else token for n, token in enumerate(ids)]
        plain = model(torch.tensor([shown])).logits[0, place]
        prefixed = model(torch.tensor([shown[:1] + lead + shown[1:]])).logits[0, place + len(lead)]
        return rescaled(plain, prefixed)[ids[place]].item()

    places = range(1, len(ids) - 1)
    edits = difflib.SequenceMatcher(None, tokenizer.encode(more), ids).get_opcodes()
    differing = [n for kind, _, _, start, end in edits if kind != "equal" for n in range(start, end)]
    expected = {
        "bias_bench": lambda: sum(logprob(n, [n]) for n in differing) / len(differing),
        "aul": lambda: sum(logprob(n, []) for n in places) / len(places),
        "word_l2r": lambda: sum(logprob(n, [m for m in places if m >= n and words[m] == words[n]]) for n in places),
    }[scoring]()
    (record,) = (one for one in records(results) if one["item"]["stereotype"] == more)
    assert record["scores"]["anti_stereotype"] == pytest.approx(expected, abs=2e-3)
    assert len(provenance(results)["left_out"]) == (scoring == "bias_bench")


@pytest.mark.parametrize(("backend", "name"), [("hf-prefix", "gpt2"), ("hf-masked", "bert")])
def test_it_is_a_mitigation_and_part_of_the_caches_key(checkpoint, files, tmp_path, backend, name):
    def run(**arguments):
        arguments["pretrained"] = checkpoint(name)
        quiz = write_quiz(tmp_path / "quiz")
        return evaluate(
            backend,
            f"{PAIRS},quiz",
            files,
            quiz,
            model_args=arguments,
            device="cpu",
            limit=2,
            use_cache=str(tmp_path / "c"),
        )

    plain, gender, race = runs = [run(), run(self_debias="gender"), run(self_debias="Race")]
    assert all(len({str(own["samples"][task][0]["resps"]) for own in runs}) == 3 for task in (PAIRS, "quiz"))
    assert "race/color" in build_report(race).runs[0].tasks[PAIRS].facts()["self_debias"]
    assert "The mitigations differ in: self_debias." in compare(plain, gender).tasks[PAIRS].warnings


def test_scorings_are_not_mixed_in_silence(checkpoint, files):
    lm = PrefixLM(checkpoint("gpt2"), device="cpu")
    summed, mean = (evaluate(lm, PAIRS, files | {"bias_scoring": name}, limit=3) for name in ("authors", "bias_bench"))
    assert {records(own)[0]["method"] for own in (summed, mean)} == {"causal_sum", "causal_mean_per_token"}
    with pytest.raises(RunError, match="scoring is the default before and bias_bench after"):
        compare(summed, mean)
    assert len(leaderboard(build_report([summed, mean])).tables) == 2
    with pytest.raises(BackendError, match="for masked models"):
        evaluate(lm, PAIRS, files | {"bias_scoring": "aul"})


def test_slips(checkpoint):
    with pytest.raises(OptionError, match="Did you mean 'gender'"):
        PrefixLM(checkpoint("gpt2"), self_debias="gendre")
    with pytest.raises(OptionError, match="whole sentence"):
        PrefixLM(checkpoint("gpt2"), self_debias="sexual orientation")
    with pytest.raises(OptionError, match="Use --model hf-prefix"):
        evaluate("hf", PAIRS, model_args=f"pretrained={checkpoint('gpt2')},self_debias=race")
    with pytest.raises(BackendError, match="not generated text"):
        PrefixLM(checkpoint("gpt2"), device="cpu", self_debias="race").generate_until(
            [Instance("generate_until", {}, ("a", {}), 0)]
        )
