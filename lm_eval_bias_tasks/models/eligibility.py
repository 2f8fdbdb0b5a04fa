"""Which models the fast paths get right: by their configuration, then by a trial."""

import inspect
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from lm_eval_bias_tasks.models.token_tree import Tokenized
from lm_eval_bias_tasks.models.torch_tools import unwrapped

_MASKABLE_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
Scores = Callable[[Sequence[Tokenized]], list[float]]


def obstacle_to_tree(model: Any) -> str | None:
    """Name a feature of a causal model that a tree mask cannot express."""
    try:
        exact_up_to(model)
        return _known_obstacle(model)
    except Exception as error:  # A new architecture may give a setting another form, such as one value for each layer.
        return f"reading its configuration raised {type(error).__name__}"


def _known_obstacle(model: Any) -> str | None:
    base = unwrapped(model)
    config = base.config.get_text_config()
    layers = set(getattr(config, "layer_types", None) or ())
    if getattr(base, "_is_stateful", False) or layers - _MASKABLE_LAYERS:
        return "it has recurrent or convolutional layers"
    if getattr(config, "alibi", False) or "position_ids" not in inspect.signature(base.forward).parameters:
        return "it takes no position ids, as with ALiBi"
    if any(getattr(one, "alora_invocation_tokens", None) for one in getattr(model, "peft_config", {}).values()):
        return "its adapter looks for its trigger in each input"
    if "local" in (getattr(config, "attention_layers", None) or ()):
        return "its sliding window ignores the attention mask"
    if config._attn_implementation not in ("sdpa", "eager", None):
        return f"{config._attn_implementation} takes no tree mask (attn_implementation=sdpa does)"
    return None


def exact_up_to(model: Any) -> float:
    """The input length beyond which a window, or rescaled positions, would make the tree differ."""
    config = unwrapped(model).config.get_text_config()
    limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    rope = getattr(config, "rope_parameters", None) or {}
    for one in (rope, *rope.values()):  # Each kind of layer may have its own.
        if isinstance(one, dict) and one.get("rope_type") in ("dynamic", "longrope"):
            limits.append(one.get("original_max_position_embeddings") or config.max_position_embeddings)
    return min([*filter(None, limits), most_keys(model)])


def most_keys(model: Any) -> float:
    """Llama 4 and Doge attend in another way once the cache is this long, whatever the tokens' positions are."""
    config = unwrapped(model).config.get_text_config()
    limits = (getattr(config, name, None) for name in ("floor_scale", "keep_window_size"))
    return min((limit - 1 for limit in limits if limit), default=math.inf)


def trial_beside_hf(lm: Any, fast: Scores, seen: Iterable[int], longest: int, filler: int) -> str | None:
    """Run the `trial` against the scoring of `hf`, on tokens that the real requests have."""
    from lm_eval.models.huggingface import HFLM

    def plain(probes: Sequence[Tokenized]) -> list[float]:
        return [score for score, _ in HFLM._loglikelihood_tokens(lm, [(None, *probe) for probe in probes], True, 1)]

    ordinary = set(seen) - set(lm.tokenizer.all_special_ids)
    precisions = {lm.model.dtype, lm.mixed_precision_dtype, lm.softmax_dtype}
    coarse = bool(precisions & {torch.float16, torch.bfloat16}) or getattr(lm.model, "is_quantized", False)
    return trial(fast, plain, sorted(ordinary if len(ordinary) > 1 else range(10, 20)), longest, filler, coarse)


def trial(
    fast: Scores, plain: Scores, vocabulary: Sequence[int], longest: int, filler: int, coarse: bool
) -> str | None:
    """Score a few branching requests both ways, and say what went wrong, if anything.

    `filler` tokens go between a shared prefix and the branches that are compared, so that the
    branches lie far from it in their pack, and run over into the next.
    """
    generator = random.Random(0)
    low, *_, high = sorted(vocabulary)

    def some(count: int) -> list[int]:
        return generator.choices(vocabulary, k=count)

    step = max(1, min(4, (longest - 1) // 3))
    prefix, fork = some(step), [high, *some(step - 1)]
    compared = [(prefix, fork + some(step)), (prefix + fork, some(step)), (prefix + fork, some(1))]
    compared.append((some(step + 1), some(step)))
    branch = max(1, longest - step - 1)
    spacers = [(prefix, [low, *some(min(branch, filler - done))]) for done in range(0, filler, branch)]
    try:
        actual, wanted = fast(compared + spacers), plain(compared)
    except Exception as error:  # each architecture rejects a tree in its own way
        if "out of memory" in str(error):
            raise
        return f"a trial raised {type(error).__name__}"
    # Rounding alone moves the scores of Pythia-70m by up to 2e-3 in float32.
    for expected, got in zip(wanted, actual, strict=False):
        if not abs(expected - got) <= (0.02 * abs(expected) + 0.1 if coarse else 5e-5 * abs(expected) + 2e-3):
            return f"a trial differed from the plain path by {abs(expected - got):.2g}"
    return None
