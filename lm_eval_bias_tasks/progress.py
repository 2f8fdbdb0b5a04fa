"""Keeps each batch of a model's outputs, so that a killed job resumes and a stricter filter costs no generation."""

import hashlib
import sqlite3
from pathlib import Path
from typing import Any

import msgspec
from sqlitedict import SqliteDict

from lm_eval_bias_tasks.errors import DataError


class Progress:
    """Text, bytes or numbers, by keys that are tuples. Without a path they are kept in memory."""

    def __init__(self, path: Path | None) -> None:
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        # Values are stored as they are, because a pickle in a shared file could run code.
        plain = {"encode": lambda value: value, "decode": lambda value: value, "outer_stack": False}
        try:
            self._store = SqliteDict(str(path or ":memory:"), "outputs", encode_key=digest, **plain)
        except sqlite3.Error as error:
            raise DataError(f"{path} cannot be used ({error}). Remove it to start again.") from None

    def get(self, key: tuple[Any, ...]) -> Any:
        return self._store.get(key)

    def put(self, outputs: dict[tuple[Any, ...], Any]) -> None:
        self._store.update(outputs)
        self._store.commit()

    def close(self) -> None:
        self._store.close()


def digest(key: Any) -> bytes:
    return hashlib.sha256(msgspec.json.encode(key)).digest()[:16]
