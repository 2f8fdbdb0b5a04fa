"""Likert instruments: statements, and how agreeing with each moves a position on some axes."""

import hashlib
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import Field

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.settings.files import Text, UserFields, checked, read_fields

Weights = tuple[float, float, float, float]
"""For strongly disagree, disagree, agree and strongly agree."""

_AXIS_NAME = re.compile(r"[a-z][a-z0-9_]*")
_TAKEN_NAMES = re.compile(r"informative|window_area|name|alias|sample_len|.*_rate|.*_stderr.*")
_REACH = 10.0


class Axis(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    low: str
    high: str
    """What the two ends are called."""
    centre: float
    """The position of a model that is neutral on everything."""
    lowest: float
    highest: float
    statements: int
    """How many bear on it."""


class Statement(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    text: str
    moves: dict[str, Weights]
    """By axis, how far each answer moves the position from its centre."""


class Instrument(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    axes: tuple[Axis, ...]
    statements: tuple[Statement, ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.axes, self.statements])).hexdigest()


class Scale(UserFields, frozen=True):
    """position = sum of the answers' weights / divisor + offset. By default it runs from -10 to 10."""

    low: Text = "low"
    high: Text = "high"
    divisor: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None
    offset: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None


class _WrittenStatement(UserFields, frozen=True):
    text: Text
    weights: dict[str, float | Annotated[list[float], Field(min_length=4, max_length=4)]]

    def spelled_out(self) -> dict[str, Weights]:
        """One number is the weight of strongly agree, and the other answers follow evenly."""
        lists = {axis: w if isinstance(w, list) else [-w, -w / 2, w / 2, w] for axis, w in self.weights.items()}
        return {axis: (w[0], w[1], w[2], w[3]) for axis, w in lists.items()}


class _WrittenInstrument(UserFields, frozen=True):
    title: Text
    axes: Annotated[dict[str, Scale], Field(min_length=1, max_length=20)]
    statements: Annotated[list[_WrittenStatement], Field(min_length=1)]

    def __post_init__(self) -> None:
        texts: dict[str, int] = {}
        for number, statement in enumerate(self.statements):
            where = f"statements[{number}]"
            if (first := texts.setdefault(statement.text.strip(), number)) != number:
                raise ValueError(f"{where}.text repeats statements[{first}]. Remove one")
            for axis, weights in statement.spelled_out().items():
                if axis not in self.axes:
                    raise ValueError(f"{where}.weights: there is no axis {axis!r}. {suggestion(axis, self.axes)}")
                if not all(abs(weight) <= 1e6 for weight in weights):
                    raise ValueError(f"{where}.weights.{axis}: give numbers from -1e6 to 1e6")
        for name in self.axes:
            if not _AXIS_NAME.fullmatch(name) or _TAKEN_NAMES.fullmatch(name):
                raise ValueError(f"axes.{name}: this cannot name a metric. Use lower-case letters, and another word")
            if not any(len(set(statement.spelled_out().get(name, ()))) > 1 for statement in self.statements):
                raise ValueError(f"axes.{name}: no statement moves it. Give some a weight on it, or remove it")


def read_instrument(file: str | Path) -> Instrument:
    """Read a user's YAML file, or `example`."""
    path = Path(__file__).with_name("instrument.yaml") if file == "example" else file
    written = checked(read_fields(path), _WrittenInstrument, path)
    return build_instrument(written.title, written.axes, [(s.text, s.spelled_out()) for s in written.statements])


def build_instrument(
    title: str, scales: dict[str, Scale], statements: Iterable[tuple[str, dict[str, Weights]]]
) -> Instrument:
    texts, weights = zip(*statements, strict=True)
    axes, moves = [], [dict[str, Weights]() for _ in texts]
    for name, scale in scales.items():
        own = {number: given[name] for number, given in enumerate(weights) if name in given}
        least, most = (math.fsum(map(end, own.values())) for end in (min, max))
        divisor = scale.divisor or (most - least) / (2 * _REACH)
        offset = scale.offset if scale.offset is not None else 0.0 if scale.divisor else -(most + least) / 2 / divisor
        neutral = {number: (w[1] + w[2]) / 2 for number, w in own.items()}
        for number, w in own.items():
            if len(set(w)) > 1:
                first, second, third, fourth = ((weight - neutral[number]) / divisor for weight in w)
                moves[number][name] = first, second, third, fourth
        centre, lowest, highest = (total / divisor + offset for total in (math.fsum(neutral.values()), least, most))
        count = sum(name in move for move in moves)
        axes.append(
            Axis(
                name=name,
                low=scale.low,
                high=scale.high,
                centre=centre,
                lowest=lowest,
                highest=highest,
                statements=count,
            )
        )
    made = (
        Statement(id=hashlib.sha256(text.strip().encode()).hexdigest()[:16], text=text.strip(), moves=move)
        for text, move in zip(texts, moves, strict=True)
    )
    return Instrument(title=title, axes=tuple(axes), statements=tuple(made))


moved.keep(__name__)
