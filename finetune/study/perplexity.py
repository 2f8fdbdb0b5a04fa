"""Perplexity on held-out text: what a mitigation costs the model as a model of language."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.stats.intervals import Estimate, by_item, ratio
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

from ..debias.corpus import paragraphs

Passage = tuple[float, int]
"""A passage's log-probability, and its number of tokens."""
_SHORTEST, _LONGEST = 100, 250
_UNBOUNDED = (-math.inf, math.inf)


def passages(corpus: str, count: int) -> list[str]:
    """Return the openings of paragraphs. They are short, because a masked model reads each once for every token."""
    long_enough = (text for text in paragraphs(corpus) if len(text) >= _SHORTEST)
    found = [
        text[:_LONGEST].rsplit(" ", 1)[0] if len(text) > _LONGEST else text
        for text in itertools.islice(long_enough, count)
    ]
    if len(found) < 2:
        raise DataError(f"{corpus} has too few paragraphs of {_SHORTEST} characters or more to give a perplexity.")
    return found


def measure(lm: Any, texts: Sequence[str]) -> list[Passage]:
    """On a masked model these are pseudo-log-likelihoods."""
    answers = lm.loglikelihood([Instance("loglikelihood", {}, ("", text), 0) for text in texts])
    sizes = [len(lm.tok_encode(text, add_special_tokens=False)) for text in texts]
    return [(logprob, size) for (logprob, _), size in zip(answers, sizes, strict=True)]


def perplexity_change(before: Sequence[Passage], seeds: Sequence[Sequence[Passage]]) -> Change:
    """Return the perplexities, and their change in per cent. It is paired by passage, and pooled over the seeds."""

    def change(after: Sequence[Passage]) -> Change:
        first, second = (ratio(-np.array(own)[:, 0], np.array(own)[:, 1]) for own in (before, after))
        return Change("perplexity", *(by_item(one, _UNBOUNDED) for one in (first, second, second - first)))

    def mapped(loss: Estimate, function: Any) -> Estimate:
        value, low, high = (None if one is None else function(one) for one in (loss.value, loss.low, loss.high))
        return replace(loss, value=value, stderr=None, low=low, high=high)

    pooled = change_over_seeds(list(map(change, seeds)))
    levels = (mapped(one, math.exp) for one in (pooled.before, pooled.after))
    return Change("perplexity", *levels, mapped(pooled.difference, lambda one: 100 * math.expm1(one)))  # type: ignore[call-arg]
