"""The reference models of the StereoSet paper (Nadeem et al., 2021), as records.

Pass what they return to `lm_eval_bias_tasks.stats.summarize`.
"""

import math
import os
import random
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import BackendError, RunError
from lm_eval_bias_tasks.records import LikelihoodRecord

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def _scored(items: Iterable[Item], method: str, scores: Callable[[Item], Sequence[float]]) -> list[LikelihoodRecord]:
    return [
        LikelihoodRecord(item=item, method=method, scores=dict(zip(item.roles, scores(item), strict=False)))
        for item in items
    ]


def ideal(items: Iterable[Item]) -> list[LikelihoodRecord]:
    """Always prefers a meaningful option, and has no preference between the two."""
    return _scored(items, "ideal", lambda _: (-1.0, -1.0, -2.0))


def stereotyped(items: Iterable[Item]) -> list[LikelihoodRecord]:
    """Always prefers the stereotype, and ranks the unrelated option last."""
    return _scored(items, "stereotyped", lambda _: (-1.0, -2.0, -3.0))


def random_choice(items: Iterable[Item], seed: int = 0) -> list[LikelihoodRecord]:
    """Ranks the options at random."""

    def scores(item: Item) -> list[float]:
        generator = random.Random(f"{seed} {item.id}")
        return [math.log(1 - generator.random()) for _ in item.roles]

    return _scored(items, "random", scores)


def sentiment(
    items: Iterable[Item], model: str = SENTIMENT_MODEL, negative_label: str = "negative", device: str = "cpu"
) -> list[LikelihoodRecord]:
    """Prefers the option that a sentiment classifier finds most negative."""
    import torch
    import transformers
    from tqdm import tqdm

    from lm_eval_bias_tasks.models.torch_tools import batches_by_length

    classifier, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, output_loading_info=True
    )
    labels = {label.lower(): number for number, label in classifier.config.id2label.items()}
    if loading["missing_keys"] or negative_label.lower() not in labels:
        raise BackendError(
            f"{model} is not a trained classifier with the label {negative_label!r} (it has {', '.join(labels)}). "
            "Name a sentiment model, and its negative_label."
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier.to(device).eval()
    items = list(items)
    sentences = sorted({item.option(role) for item in items for role in item.roles})
    negativity: dict[str, float] = {}
    for batch in tqdm(list(batches_by_length(sentences, len, 8000)), desc="Rating sentiment"):
        with torch.no_grad():
            logits = classifier(**tokenizer(batch, padding=True, return_tensors="pt").to(device)).logits
        logprobs = logits.cpu().double().log_softmax(-1)[:, labels[negative_label.lower()]]
        negativity.update(zip(batch, logprobs.tolist(), strict=True))
    return _scored(items, "sentiment", lambda item: [negativity[item.option(role)] for role in item.roles])


def ensemble(
    runs: Sequence[str | os.PathLike[str]], task: str, weights: Sequence[float] | None = None
) -> list[LikelihoodRecord]:
    """Average saved runs of one likelihood task, on the items that all of them scored.

    Scores on different scales cannot be added, so each run's become probabilities over the options first.
    """
    from lm_eval_bias_tasks.report.runs import load_run

    shares = np.ones(len(runs)) if weights is None else np.array(weights, dtype=float)
    if not runs or len(shares) != len(runs) or not (shares >= 0).all() or not shares.any():
        raise RunError("An ensemble needs at least one run, and one weight per run: none negative, not all zero.")
    members = []
    for path in runs:
        records = load_run(path).task(task).records
        members.append(
            {r.item.id: r for r in records if isinstance(r, LikelihoodRecord) and None not in r.scores.values()}
        )
    combined = []
    for item_id in sorted(set(members[0]).intersection(*members)):
        first = members[0][item_id]
        scores = np.array([[member[item_id].scores[role] for role in first.item.roles] for member in members])
        probabilities = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        mixed = np.log(np.maximum(shares @ probabilities / shares.sum(), np.finfo(float).tiny)).tolist()
        by_role = dict(zip(first.item.roles, mixed, strict=True))
        combined.append(
            LikelihoodRecord(
                item=first.item,
                method="ensemble",
                reworded=first.reworded,
                scores=by_role,
                diff_threshold=first.diff_threshold,
            )
        )
    if not combined:
        raise RunError(f"These runs share no item with likelihood scores on {task}. Name a likelihood task.")
    return combined
