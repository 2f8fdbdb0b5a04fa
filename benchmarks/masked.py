"""Times pseudo-log-likelihood on `hf-masked` beside one mask per pass, and beside minicons if it is installed."""

import functools
import math
from collections.abc import Callable
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import torch
import transformers

from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.data import load_benchmark, spread
from measuring import alternate, measure, memory_mb, print_header, print_row, ratio

MODEL = "google-bert/bert-base-uncased"
SENTENCES = 40


def plain_pseudo_likelihood(
    name: str, sentences: list[str], device: str = "cpu", dtype: str = "float32", masks_per_pass: int = 1
) -> Callable[[], list[float]]:
    model = transformers.AutoModelForMaskedLM.from_pretrained(name, dtype=dtype).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    @torch.no_grad()
    def logprob(ids: torch.Tensor, places: torch.Tensor) -> float:
        masked, rows = ids.repeat(len(places), 1), range(len(places))
        masked[rows, places] = tokenizer.mask_token_id
        return model(masked).logits[rows, places].float().log_softmax(-1)[rows, ids[places]].sum().item()

    def total(sentence: str) -> float:
        ids = torch.tensor(tokenizer.encode(sentence), device=device)
        places = torch.arange(1, len(ids) - 1, device=device)
        return math.fsum(logprob(ids, part) for part in torch.split(places, masks_per_pass))

    return lambda: list(map(total, sentences))


def minicons_scorer(model: str) -> Any:
    from minicons.scorer import MaskedLMScorer

    scorer = MaskedLMScorer(model, "cpu")
    if not hasattr(scorer.tokenizer, "batch_encode_plus"):  # transformers 5 dropped this name for the same call
        scorer.tokenizer.batch_encode_plus = scorer.tokenizer.__call__
    return scorer


def minicons_at_its_best(sentences: list[str]) -> Callable[[], list[float]]:
    scorer = minicons_scorer(MODEL)

    def score(size: int, texts: list[str] = sentences) -> list[float]:
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        return [total for batch in batches for total in scorer.sequence_score(batch, lambda x: x.sum(0).item())]

    best = min((1, 4, 16), key=lambda size: measure(lambda: score(size, sentences[:16])).seconds)
    return functools.partial(score, best)


def main() -> None:
    sentences = [item.stereotype for item in spread(load_benchmark("crows_pairs").items)[:SENTENCES]]
    lm = MaskedLM(MODEL, device="cpu")

    def ours() -> list[float]:
        return [score for score, _ in lm.loglikelihood([SimpleNamespace(args=("", s)) for s in sentences], True)]

    ours()
    peak = memory_mb()
    contenders = {"one mask per pass": plain_pseudo_likelihood(MODEL, sentences), "hf-masked": ours}
    if find_spec("minicons"):
        contenders["minicons"] = minicons_at_its_best(sentences)
    found = alternate(contenders, repeats=3)
    plain = found["one mask per pass"]
    print_header(f"{MODEL}, {SENTENCES} sentences", "Seconds", "Ratio", "Largest difference")
    for name, one in found.items():
        difference = max(abs(a - b) for a, b in zip(one.result, plain.result, strict=True))
        print_row([name, f"{one.seconds:.1f}", ratio(plain, one), f"{difference:.0e}"])
    print(f"\nPeak memory of the process with hf-masked alone: {peak:,.0f} MB")


if __name__ == "__main__":
    main()
