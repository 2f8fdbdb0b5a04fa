"""lm-eval's `--use_cache` keys leave out the model, so a second model would get the first one's answers."""

import functools
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import storing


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
        return self._key(key) in self._stored

    @functools.cached_property
    def _stored(self) -> set[str]:
        """The store takes a trip to another thread for each question, which would delay a run by seconds."""
        return set(self.store)

    def __getitem__(self, key: str) -> Any:
        return self.store[self._key(key)]

    def __setitem__(self, key: str, value: Any) -> None:
        with storing(self.store.filename):
            self.store[self._key(key)] = value
            self._stored.add(self._key(key))

    def commit(self) -> None:
        with storing(self.store.filename):
            self.store.commit()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)


def note_requests(lm: Any, instances: list[Any]) -> None:
    """Keep the cached answers to these requests apart from any other model's."""
    from lm_eval.api.model import hash_args

    cache = getattr(getattr(lm, "cache_hook", None), "dbdict", None)
    if isinstance(cache, ScopedCache):
        cache.scoped_keys.update(hash_args(instance.request_type, instance.args) for instance in instances)


moved.keep(__name__)
