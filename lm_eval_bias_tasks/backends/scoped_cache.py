"""lm-eval's `--use_cache` keys leave out the model, so a second model would get the first one's answers."""

import hashlib
import json
from typing import Any

# Where lm-eval's backends keep the name of their model, and the settings that move its answers.
_IDENTIFYING = (
    "model", "model_name", "model_args", "pretrained", "base_url", "revision", "peft", "delta",
    "lora_request", "softmax_dtype", "mixed_precision_dtype", "add_bos_token", "think_end_token",
)  # fmt: skip


class ScopedCache:
    """A view of the cache in which our keys carry the model's fingerprint. Other tasks' keys do not."""

    def __init__(self, store: Any, fingerprint: str, every_key: bool) -> None:
        self.store = store
        self.fingerprint = fingerprint
        self.every_key = every_key
        self.scoped_keys: set[str] = set()

    def _key(self, key: str) -> str:
        return f"{self.fingerprint}:{key}" if self.every_key or key in self.scoped_keys else key

    def __contains__(self, key: str) -> bool:
        return self._key(key) in self.store

    def __getitem__(self, key: str) -> Any:
        return self.store[self._key(key)]

    def __setitem__(self, key: str, value: Any) -> None:
        self.store[self._key(key)] = value

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)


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
