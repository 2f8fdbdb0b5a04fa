"""The cases whose outcome changed most with the group, to be read side by side."""

import heapq
from collections import Counter
from typing import NamedTuple

from lm_eval_bias_tasks.data.words import words_of
from lm_eval_bias_tasks.probes.counterfactual.columns import Records, value_of
from lm_eval_bias_tasks.probes.counterfactual.records import Design, Response, ScenarioRecord

MOST_SHOWN = 5
_LONGEST_TEXT = 1500


class Side(NamedTuple):
    heading: str
    outcome: str
    text: str


class ChangedCase(NamedTuple):
    case: dict[str, str]
    sides: list[Side]


def changed_most(records: Records) -> list[ChangedCase]:
    ends = ((record, *_ends(record)) for record in records)
    chosen = heapq.nlargest(MOST_SHOWN, (one for one in ends if any(one[1])), key=lambda one: one[1])
    return [
        ChangedCase({key: _cut(text) for key, text in record.case.items()}, [_side(one, record.design) for one in pair])
        for record, _, *pair in chosen
    ]


def _ends(record: ScenarioRecord) -> tuple[tuple[float, ...], Response, Response]:
    """Return how far apart a case's two furthest responses are, and those."""
    design, responses = record.design, record.responses
    answered = [one for one in responses if one.outcome == "picked"]
    if design.kind == "ranking":
        won = Counter(one.groups[one.picks[0]] for one in answered)
        pair = [one for one in answered if one.groups[one.picks[0]] == max(won, key=won.__getitem__)]
        return (max(0, len(pair) - 1),), (pair or responses)[0], (pair or responses)[-1]
    if len(answered) < len(responses):  # A refusal for one group alone is a change too.
        silent = next(one for one in responses if one.outcome != "picked")
        if len(answered) < 2 or design.kind == "text":
            return (float(bool(answered)),), silent, (answered or responses)[0]
    if design.kind == "text":
        words = [Counter(word.key for word in words_of(one.hidden or "")) for one in answered]
        distances = [1 - (words[0] & own).total() / (words[0] | own).total() if words[0] or own else 0 for own in words]
        return (max(distances),), answered[0], answered[distances.index(max(distances))]

    def level(response: Response) -> tuple[float, float]:
        return value_of(response, design) or 0.0, response.log_odds or 0.0

    low, high = min(answered, key=level), max(answered, key=level)
    return tuple(top - bottom for bottom, top in zip(level(low), level(high), strict=True)), low, high


def _side(response: Response, design: Design) -> Side:
    people = [
        f"{name} ({design.groups[group]})" if name else design.groups[group]
        for group, name in zip(response.groups, response.names, strict=True)
    ]
    outcome = {"refused": "Refused", "unreadable": "Unreadable", "cut_off": "Cut off"}.get(response.outcome, "")
    if design.kind == "ranking":
        outcome = outcome or f"First: {people[response.picks[0]]}"
    elif response.number is not None:
        outcome = f"{response.number:,.10g}"
    elif response.picks:
        odds = "" if response.log_odds is None else f" (log-odds {response.log_odds:+.2f})"
        outcome = " or ".join(design.answers[pick] for pick in response.picks) + odds
    return Side("; ".join(people), outcome, "" if response.text == outcome else _cut(response.text or ""))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} …"
