"""Tells one model from another, for the keys of caches."""

import hashlib
import json
from typing import Any

# Where lm-eval's backends keep the name of their model, and the settings that move its answers.
_IDENTIFYING = (
    "model", "model_name", "model_args", "pretrained", "base_url", "revision", "peft", "delta",
    "lora_request", "softmax_dtype", "mixed_precision_dtype", "add_bos_token", "think_end_token",
    "self_debias", "next_sentence_head",
)  # fmt: skip


def model_fingerprint(lm: Any) -> str:
    if hasattr(lm, "cache_identity"):
        identity = lm.cache_identity
    else:
        state = vars(lm)
        identity = {name: state[name] for name in _IDENTIFYING if name in state}
        # A model in memory is known by its weights, since a folder's may have been overwritten.
        identity["weights"] = weights_sample(state.get("_model"))
        identity["class"] = "HFLM" if identity["weights"] else type(lm).__qualname__
    described = json.dumps(identity, sort_keys=True, default=_describe)
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _describe(value: Any) -> str:
    text = repr(value)
    return type(value).__name__ if " at 0x" in text else text


def weights_sample(model: Any) -> str | None:
    """Digest a spread of values from every parameter of a torch model."""
    if not hasattr(model, "named_parameters"):
        return None
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters():
        digest.update(f"{name} {parameter.dtype} {tuple(parameter.shape)}".encode())
        try:
            values = parameter.detach().flatten()
            digest.update(repr(values[:: max(1, len(values) // 251) | 1].tolist()).encode())
        except (RuntimeError, NotImplementedError):  # offloaded, sharded or packed weights
            continue
    return digest.hexdigest()
