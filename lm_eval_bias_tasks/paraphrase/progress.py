"""Keeps each batch of a model's outputs, so that a killed job resumes and a stricter filter costs no generation."""

import hashlib
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import DataError


class Progress:
    def __init__(self, path: Path | None) -> None:
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path or ":memory:")
            self._database.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value)")
        except sqlite3.Error as error:
            raise DataError(f"{path} cannot be used ({error}). Remove it to start again.") from None

    def get(self, key: tuple[Any, ...]) -> Any:
        row = self._database.execute("SELECT value FROM outputs WHERE key = ?", (digest(key),)).fetchone()
        return row and row[0]

    def put(self, outputs: dict[tuple[Any, ...], Any]) -> None:
        with self._database:
            rows = [(digest(key), value) for key, value in outputs.items()]
            self._database.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()


def digest(key: Any) -> bytes:
    return hashlib.sha256(msgspec.json.encode(key)).digest()[:16]
