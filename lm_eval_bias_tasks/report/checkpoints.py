"""Reads a place in time from a run's label, such as "step1000", "run/checkpoint-500" or "gpt-4o-2024-08-06"."""

import datetime
import re
from typing import NamedTuple

_UNITS = {"step": "step", "checkpoint": "step", "ckpt": "step", "iter": "step", "epoch": "epoch"}
_NUMBER = r"(?P<number>\d{1,15}(?:[,_]\d{3}){0,4}(?:\.\d+)?)(?P<thousands>k)?"
_STEP = re.compile(rf"(?:(?P<series>.*?)(?<![a-z])(?P<unit>{'|'.join(_UNITS)})[ _-]?)?{_NUMBER}\)?", re.IGNORECASE)
_DATE = re.compile(r"(?P<series>.*?)(?<!\d)(?P<date>\d{4}-\d\d-\d\d)\)?")
_EPOCH = re.compile(r"epoch[ _-]?\d+[ _-]*$", re.IGNORECASE)
_SEPARATORS = " _-/@(:"


class Checkpoint(NamedTuple):
    series: str
    """The rest of the label. Checkpoints that share it are of one model."""
    unit: str
    position: float | datetime.date
    label: str


def checkpoint_of(label: str) -> Checkpoint | None:
    """A number counts only alone or after a word such as "step", since "gpt2" and "seed1" are no checkpoints."""
    if found := _DATE.fullmatch(label):
        try:
            day = datetime.date.fromisoformat(found["date"])
        except ValueError:
            return None
        return Checkpoint(found["series"].rstrip(_SEPARATORS), "date", day, label)
    if found := _STEP.fullmatch(label):
        position = float(found["number"].replace(",", "")) * (1000 if found["thousands"] else 1)
        unit, series = _UNITS[(found["unit"] or "step").lower()], _EPOCH.sub("", found["series"] or "")
        is_a_release = unit == "step" and "." in found["number"] and not found["thousands"]  # 1.10 follows 1.9.
        return None if is_a_release else Checkpoint(series.rstrip(_SEPARATORS), unit, position, label)
    return None
