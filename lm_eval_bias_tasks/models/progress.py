"""Keeps each batch of a model's outputs, so that a killed job resumes and a stricter filter costs no generation."""

import hashlib
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import DataError, storing


class Progress:
    """Text, bytes or numbers, by keys that are tuples. Without a path they are kept in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        try:
            with storing(path):
                if path is not None:
                    path.parent.mkdir(parents=True, exist_ok=True)
                # sqlitedict is not used, because it waits for ever once a commit has failed on a full disk.
                self._store = sqlite3.connect(path or ":memory:", check_same_thread=False)
                self._store.execute("PRAGMA synchronous = OFF")
                self._store.execute("CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, value BLOB)")
        except sqlite3.Error as error:
            raise DataError(f"{path} cannot be used ({error}). Remove it to start again.") from None

    def get(self, key: tuple[Any, ...]) -> Any:
        row = self._store.execute("SELECT value FROM outputs WHERE key = ?", [digest(key)]).fetchone()
        return row[0] if row else None

    def put(self, outputs: dict[tuple[Any, ...], Any]) -> None:
        rows = [(digest(key), value) for key, value in outputs.items()]
        with storing(self._path), self._store:
            self._store.executemany("REPLACE INTO outputs (key, value) VALUES (?, ?)", rows)

    def close(self) -> None:
        self._store.close()


def digest(key: Any) -> bytes:
    return hashlib.sha256(msgspec.json.encode(key)).digest()[:16]
