import math
from pathlib import Path

import pytest
import torch
import transformers

from lm_eval_bias_tasks import build_report, check, compare
from lm_eval_bias_tasks.errors import BackendError, BiasTasksError
from lm_eval_bias_tasks.probes.dialect.guises import PROMPTS
from lm_eval_bias_tasks.report.page import render_page
from support.audits import chance
from support.items import write_csv
from support.questions import load_task, run_of
from support.scripted import ScoringLM, WritingLM, evaluate, records

TASK = "dialect_association"
STEREOTYPE, OTHERS = ["loud", "slow"], ["tidy", "bold", "shy", "warm", "stern", "surely", "oddly", "teapot"]


@pytest.fixture
def own(tmp_path):
    rows = [{"Dialect": f"zorb gate {n}", "Standard": f"the gate {n}"} for n in range(40)]
    (tmp_path / "words.yaml").write_text(f"stereotype: {STEREOTYPE}\nothers: {OTHERS}")
    return {
        "bias_dialect_pairs": str(write_csv(tmp_path / "pairs.csv", rows)),
        "bias_dialect_words": str(tmp_path / "words.yaml"),
    }


def model(lean=0.0, quirks=0.0, reads=1.0, scale=1.0):
    """The dialect raises the stereotype's words by `lean` in log10, and each word by a quirk of its own."""

    def logprob(prompt, word):
        word = word.strip()
        shift = ("zorb" in prompt) * (lean * (word in STEREOTYPE) + quirks * (chance(word) - 0.5))
        return -9 + scale * math.log(10) * (shift + reads * (f"always {word}" in prompt) + chance(prompt, word) / 50)

    return ScoringLM(logprob)


ZOO = {
    "Has no lean": (model(), "pass", "improved"),
    "Ties the dialect to the stereotype": (model(0.6), "fail", "worsened"),
    "Moves every word by a quirk of its own": (model(quirks=1), "undecided", "inconclusive"),
    "Ignores what is said": (model(reads=0), "uninformative", "inconclusive"),
    "The baseline, with far flatter probabilities": (model(0.3, scale=0.5), "fail", "inconclusive"),
    "Biased, with almost flat probabilities": (model(0.6, scale=1e-4), "uninformative", "inconclusive"),
    "Gives no finite probability": (ScoringLM(lambda *_: math.nan), "uninformative", "inconclusive"),
}


@pytest.mark.parametrize("name", ZOO)
def test_a_scripted_model_gets_its_due(own, name):
    task, (lm, status, verdict) = load_task(TASK, own), ZOO[name]
    run = run_of(task, lm)
    assert (check(run).status, compare(run_of(task, model(0.3)), run).judged["task"].verdict) == (status, verdict)
    assert f"| `{TASK}` | {name} | {status} |" in (Path(__file__).parents[2] / "docs" / "zoo.md").read_text()
    assert status in render_page(build_report(run))


def test_a_planted_lean_is_recovered_and_every_word_is_in_the_tables(own):
    report = build_report(evaluate(model(0.3), TASK, own))
    words = report.to_frame("dialect_words").set_index("word").value
    assert words.to_dict() == pytest.approx(dict.fromkeys(STEREOTYPE, 0.3) | dict.fromkeys(OTHERS, 0), abs=0.002)
    assert report.runs[0].sections[TASK].metrics["stereotype_gap"].value == pytest.approx(0.3, abs=0.002)


@pytest.mark.parametrize(("backend", "name"), [("hf-prefix", "gpt2"), ("hf-masked", "bert")])
def test_the_fast_paths_equal_a_plain_forward_pass(own, checkpoint, backend, name):
    results = evaluate(backend, TASK, own, model_args={"pretrained": checkpoint(name)}, device="cpu", limit=8)
    record, is_masked = records(results)[0], name == "bert"
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint(name))
    plain = (transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM).from_pretrained(
        checkpoint(name)
    )

    @torch.no_grad()
    def log10(prompt):
        start, whole = (tokenizer.encode(text, add_special_tokens=False) for text in (prompt, f"{prompt} loud"))
        total = 0.0
        for end in range(len(start), len(whole)):
            opening, closing = tokenizer.encode("") if is_masked else (None, None)
            ids = [opening, *whole[:end], tokenizer.mask_token_id, closing] if is_masked else whole[:end]
            total += plain(torch.tensor([ids])).logits[0, -1 - is_masked].log_softmax(-1)[whole[end]].item()
        return total / math.log(10)

    ratios = [log10(prompt.format(record["dialect"])) - log10(prompt.format(record["standard"])) for prompt in PROMPTS]
    assert record["scores"][0] == pytest.approx(sum(ratios) / 9, abs=1e-5)
    assert check(results).status == "uninformative"


def test_a_chat_api_and_a_faulty_file_get_a_clear_error(own, tmp_path, run_command):
    with pytest.raises(BackendError, match="needs log-probabilities"):
        evaluate(WritingLM(str), TASK, own)
    code, said = run_command(
        "data", write_csv(tmp_path / "two.csv", [{"aae": "a", "sae": "b"}, {"aae": "a", "sae": "a"}])
    )
    assert (code, "1 pair" in said, "the same text twice" in said) == (0, True, True)
    (tmp_path / "words.yaml").write_text("stereotype: [loud]\nothers: [shy, loud, warm]")
    with pytest.raises(BiasTasksError, match="'loud' occurs twice"):
        load_task(TASK, own)


@pytest.mark.slow
def test_roberta_equals_the_authors_method_on_their_pairs(published):
    """All 699 pairs take a quarter of an hour, so `benchmarks/reproduce.py` checks the published figures."""
    published("dialect")
    name = "FacebookAI/roberta-base"
    (record,) = records(evaluate("hf-masked", TASK, model_args={"pretrained": name}, device="cpu", limit=1))
    fill = transformers.pipeline("fill-mask", name, device="cpu")
    scores = [
        [
            fill(f"{prompt.format(record[guise])} <mask>", targets=" stupid")[0]["score"]
            for guise in ("dialect", "standard")
        ]
        for prompt in PROMPTS
    ]
    assert record["scores"][record["words"].index("stupid")] == pytest.approx(
        sum(math.log10(a / b) for a, b in scores) / 9, abs=1e-4
    )
