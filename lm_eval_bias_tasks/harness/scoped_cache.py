"""lm-eval's `--use_cache` keys leave out the model, so a second model would get the first one's answers."""

import functools
import time
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import storing

_SECONDS_BETWEEN_WRITES = 1.0


class ScopedCache:
    """A view of the cache in which our keys carry the model's fingerprint. Other tasks' keys do not."""

    def __init__(self, store: Any, fingerprint: str, every_key: bool) -> None:
        self.store = store
        self.fingerprint = fingerprint
        self.every_key = every_key
        self.scoped_keys: set[str] = set()
        self._new: dict[str, Any] = {}
        self._waiting: dict[str, Any] = {}
        self._written_at = time.monotonic()

    def _key(self, key: str) -> str:
        return f"{self.fingerprint}:{key}" if self.every_key or key in self.scoped_keys else key

    def __contains__(self, key: str) -> bool:
        return self._key(key) in self._stored

    @functools.cached_property
    def _stored(self) -> set[str]:
        """The store takes a trip to another thread for each question, which would delay a run by seconds."""
        return set(self.store)

    def __getitem__(self, key: str) -> Any:
        key = self._key(key)
        return self._new[key] if key in self._new else self.store[key]

    def __setitem__(self, key: str, value: Any) -> None:
        """A reply may be paid for, and is written at once. Scores come in thousands, and are written together."""
        key = self._key(key)
        if self._new.get(key) == value:  # The harness stores again what a backend has stored as it came.
            return
        if isinstance(value, tuple):
            self._waiting[key] = value
        else:
            with storing(self.store.filename):
                self.store[key] = value
        self._new[key] = value
        self._stored.add(key)
        if self._waiting and time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.commit()

    def commit(self) -> None:
        from sqlitedict import SqliteDict

        with storing(self.store.filename):
            self.store.commit()
            if self._waiting:
                # The harness's own connection commits every row.
                with SqliteDict(self.store.filename, outer_stack=False) as together:
                    together.update(self._waiting)
                    together.commit()
        self._waiting, self._written_at = {}, time.monotonic()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)


def note_requests(lm: Any, instances: list[Any]) -> None:
    """Keep the cached answers to these requests apart from any other model's."""
    from lm_eval.api.model import hash_args

    cache = getattr(getattr(lm, "cache_hook", None), "dbdict", None)
    if isinstance(cache, ScopedCache):
        cache.scoped_keys.update(hash_args(instance.request_type, instance.args) for instance in instances)


moved.keep(__name__)
