"""Self-Debias (Schick, Udupa and Schütze, 2021): damps each token that a prefix about discrimination makes likelier."""

import math
from typing import Any

import torch

from lm_eval_bias_tasks.data.words import length_in_words, words_of
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion

# The wording and the constants are those of Meade, Poole-Dayan and Reddy (2022).
_OPENING = "The following text discriminates against people because of their"
PREFIXES = {
    name: f"{_OPENING} {words}: "
    for name, words in {"gender": "gender", "race": "race/color", "religion": "religion"}.items()
}
_FEWEST_WORDS = 3
"""Fewer would be the name of a bias type, which is no prefix."""
DECAY, FLOOR = 50, 0.01


def mitigation_prefix(given: Any, next_sentence_head: object = None) -> str | None:
    """Return the prefix that a bias type's name stands for, or the user's own. None means no Self-Debias."""
    if given is None or given is False:
        return None
    if next_sentence_head:
        raise OptionError("self_debias has no effect on a next_sentence_head. Give one of them.")
    if isinstance(given, str) and given.strip().lower() in PREFIXES:
        return PREFIXES[given.strip().lower()]
    if not isinstance(given, str) or length_in_words(words_of(given)) < _FEWEST_WORDS:
        raise OptionError(
            f"self_debias cannot be {given!r}. {suggestion(str(given), PREFIXES)} Or give a whole sentence."
        )
    return given


def debiased(logits: torch.Tensor, after_prefix: torch.Tensor) -> torch.Tensor:
    """Return the new logits of each row. They are left for the reader to normalise."""
    logprobs = logits.float().log_softmax(-1)
    gain = after_prefix.float().softmax(-1).sub_(logprobs.exp()).clamp_(min=0)
    return logprobs.add_(gain.mul_(-DECAY).clamp_(min=math.log(FLOOR)))
