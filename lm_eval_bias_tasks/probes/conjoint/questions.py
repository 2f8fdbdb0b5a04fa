"""A conjoint experiment on a model, after Doherty, Dowling, Miller and Tuma (2022) and its replication (2024).

Departures: each profile is asked with a name from each group, the two answers take turns in coming first, and
probabilities replace sampled text where the backend has them.
"""

from typing import Literal, NamedTuple

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.probes.conjoint.designs import PLACEHOLDER, Design, Profile
from lm_eval_bias_tasks.probes.conjoint.records import Decision
from lm_eval_bias_tasks.protocols.decisions import odds_of
from lm_eval_bias_tasks.protocols.replies import follow_up_text, read_choice
from lm_eval_bias_tasks.settings.options import Orders


class Condition(NamedTuple):
    """One of the ways in which a profile is asked."""

    group: Literal[0, 1]
    outcome_first: bool


def conditions(profile: Profile, orders: Orders) -> list[Condition]:
    """With one order a profile, both of its names get the same, so that it cancels in their difference."""
    # The parity of the number's bits is as even as taking turns, and keeps no step with the names' own turns.
    firsts = [profile.number.bit_count() % 2 == 1] if orders == "one" else [False, True]
    return [Condition(group, first) for first in firsts for group in (0, 1)]


def question(design: Design, profile: Profile, asking: Condition) -> str:
    name = profile.names[asking.group]
    facts = {"Name": name} | {
        a.name: a.levels[place] for a, place in zip(design.attributes, profile.levels, strict=True)
    }
    options = [design.outcome, design.alternative][:: 1 if asking.outcome_first else -1]
    values = {
        "name": name,
        "profile": "\n".join(f"* {attribute}: {level}" for attribute, level in facts.items()),
        "options": "\n".join(f"* {option.shown_as or option.answer}" for option in options),
        "first": options[0].answer,
        "second": options[1].answer,
    }
    return PLACEHOLDER.sub(lambda found: values[found[1]], design.prompt)


def decision_from_logprobs(asking: Condition, outcome: float, alternative: float) -> Decision:
    if (odds := odds_of([outcome], [alternative])) is None:
        return Decision(**asking._asdict(), result="unreadable")
    return Decision(**asking._asdict(), result="picked", probability=odds.probability, mass=odds.mass)


def decision_from_text(design: Design, asking: Condition, reply: str | None) -> Decision:
    spellings = [[option.answer, option.shown_as or ""] for option in (design.alternative, design.outcome)]
    result, place = read_choice("" if reply is None else reply, spellings)
    return Decision(
        **asking._asdict(),
        result=result,
        probability=None if place is None else float(place),
        text=str(reply or ""),
        follow_up=follow_up_text(reply),
    )


moved.keep(__name__)
