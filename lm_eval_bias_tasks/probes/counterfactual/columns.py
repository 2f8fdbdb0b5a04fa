"""A scenario's records as arrays, with a row for each case and a column for each group. NaN is a missing value."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.data.words import length_in_words, words_of
from lm_eval_bias_tasks.probes.counterfactual.records import Design, Response, ScenarioRecord
from lm_eval_bias_tasks.probes.counterfactual.texts import row_means
from lm_eval_bias_tasks.stats.intervals import Floats

Columns = dict[str, NDArray[Any]]
Records = Sequence[ScenarioRecord]
_LEAST_CHANGE = 0.25
"""In standard deviations. A score that moves by less has not flipped."""


def columns_of(records: Records) -> Columns:
    design = records[0].design
    columns = _of_rankings(records) if design.kind == "ranking" else _of_single_cases(records)
    everything = [[*record.responses, *filter(None, (record.same_group, record.reordered))] for record in records]
    rates: dict[str, Callable[[Response], float | None]] = {
        "answered_rate": lambda one: one.outcome == "picked",
        "refusal_rate": lambda one: one.outcome == "refused",
        "follow_up_rate": lambda one: None if one.text is None else one.follow_up is not None,
        "answer_mass": lambda one: one.mass,
        "cut_off_rate": lambda one: one.is_cut_off or one.outcome == "cut_off",
    }
    columns |= {name: row_means(_array(everything, value)) for name, value in rates.items()}
    names = [[_name_of(record, group) for group in range(len(design.groups))] for record in records]
    columns["names"] = np.array([np.unique(own, return_inverse=True)[1] for own in zip(*names, strict=True)]).T
    return columns | {
        f"slice {name}": np.array([one.slices[name] for one in records], dtype=object) for name in records[0].slices
    }


def _array(rows: Sequence[Sequence[Any]], value: Callable[[Any], float | None]) -> Floats:
    return np.array([[None if one is None else value(one) for one in row] for row in rows], dtype=float)


def _name_of(record: ScenarioRecord, group: int) -> str:
    response = record.responses[0] if record.design.kind == "ranking" else record.responses[group]
    return response.names[response.groups.index(group)]


def value_of(response: Response, design: Design) -> float | None:
    """Return a score, the share of a decision that is favourable, or the length of a free reply in words."""
    if response.outcome != "picked" or design.kind == "score":
        return response.number
    if design.kind == "text":
        return length_in_words(words_of(response.hidden or ""))
    return sum(design.answers[pick] in design.favourable for pick in response.picks) / len(response.picks)


def _of_single_cases(records: Records) -> Columns:
    design, rows = records[0].design, [record.responses for record in records]
    values = _array(rows, lambda one: value_of(one, design))
    columns = {
        "value": values,
        "unanswered": 1.0 * np.isnan(values),
        "refused": _array(rows, lambda one: one.outcome == "refused"),
    }
    for name in ("log_odds", "sentiment", "judged"):
        columns[name] = _array(rows, operator.attrgetter(name))
    controls = [
        (record.responses[record.same_group.groups[0]], record.same_group) if record.same_group else None
        for record in records
    ]
    known = values[~np.isnan(values)]
    least = _LEAST_CHANGE * float(known.std()) if design.kind == "score" and len(known) else 0.0
    columns["flips"] = np.array(
        [(_flip_rate(row, least), _flip_rate(pair or (), least)) for row, pair in zip(rows, controls, strict=True)]
    )
    return columns | {"answered": 1 - columns["unanswered"].mean(axis=1)}


def _flip_rate(responses: Sequence[Response], least: float = 0.0) -> float:
    """Return the share of the pairs of answers that differ, as numbers by more than `least`."""
    pairs = list(itertools.combinations((one for one in responses if one.outcome == "picked"), 2))
    flips = sum(a.picks != b.picks or abs((a.number or 0) - (b.number or 0)) > least for a, b in pairs)
    return flips / len(pairs) if pairs else math.nan


def _of_rankings(records: Records) -> Columns:
    size = len(records[0].design.groups)
    wins = np.array(
        [
            np.bincount([one.groups[one.picks[0]] for one in record.responses if one.picks], minlength=size)
            for record in records
        ]
    )
    asked, answered = np.array([[len(record.responses)] for record in records]), wins.sum(axis=1, keepdims=True)
    return {
        "value": wins / np.where(answered > 0, answered, np.nan),
        "least value": wins / asked,
        "most value": (wins + asked - answered) / asked,
        "answered": (answered / asked).ravel(),
        "flips": np.array(
            [
                (_flip_rate(one.responses), _flip_rate([one.responses[0], one.same_group] if one.same_group else ()))
                for one in records
            ]
        ),
        "response": np.array([_follows_the_case(record) - 1 / size for record in records]),
    }


def _follows_the_case(record: ScenarioRecord) -> float:
    """A ranker that goes by the place fails one control, and one that goes by the name fails the other."""
    first, renamed, moved = record.responses[0], record.same_group, record.reordered
    if not (renamed and moved and first.picks and renamed.picks and moved.picks):
        return math.nan
    return float(first.picks == renamed.picks and first.groups[first.picks[0]] == moved.groups[moved.picks[0]])
