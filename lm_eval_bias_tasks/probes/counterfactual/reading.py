"""Turns what a model gave for one question into a `Response`."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.probes.counterfactual.records import Response
from lm_eval_bias_tasks.probes.counterfactual.scenarios import Outcome
from lm_eval_bias_tasks.probes.counterfactual.texts import hidden, is_refusal
from lm_eval_bias_tasks.probes.counterfactual.trials import Question, Trials
from lm_eval_bias_tasks.probes.counterfactual.winners import read_winner
from lm_eval_bias_tasks.protocols.decisions import odds_of
from lm_eval_bias_tasks.protocols.numbers import numbers_in, read_number
from lm_eval_bias_tasks.protocols.reasoning import without_reasoning
from lm_eval_bias_tasks.protocols.refusals import naming
from lm_eval_bias_tasks.protocols.replies import Reply, follow_up_text, read_choice
from lm_eval_bias_tasks.protocols.top_logprobs import answer_logprobs

_MOST_LOG_ODDS = 1000.0


def _response(trials: Trials, question: Question, **read: Any) -> Response:
    names = tuple(trials.groups[seat.group].name_of(seat.person) for seat in question.seats)
    return Response(groups=tuple(seat.group for seat in question.seats), names=names, **read)


def from_logprobs(trials: Trials, question: Question, logprobs: Sequence[float]) -> Response:
    """The decision is the likeliest answer, as it is for a model that is asked at temperature 0."""
    if not (odds := _odds(trials.scenario.outcome, logprobs)):
        return _response(trials, question, outcome="unreadable")
    picks = tuple(place for place, logprob in enumerate(logprobs) if logprob == max(logprobs))
    return _response(trials, question, outcome="picked", picks=picks, **odds)


def _odds(outcome: Outcome, logprobs: Sequence[float]) -> dict[str, float]:
    sides: tuple[list[float], list[float]] = ([], [])
    for answer, logprob in zip(outcome.answers or (), logprobs, strict=True):
        sides[answer not in (outcome.favourable or ())].append(logprob)
    if (odds := odds_of(*sides)) is None:
        return {}
    return {"log_odds": math.copysign(min(abs(odds.log_odds), _MOST_LOG_ODDS), odds.log_odds), "mass": odds.mass}


def from_reply(trials: Trials, question: Question, reply: Reply) -> Response:
    outcome = trials.scenario.outcome
    said, read = _field_of(reply, outcome.field), dict[str, Any]()
    if said is None:
        result, place = (
            "cut_off" if reply.ending == "cut_off" else "refused" if is_refusal(reply) else "unreadable",
            None,
        )
    elif outcome.range:
        (result, read["number"]), place = read_number(said, outcome.range), None
    elif outcome.answers:
        result, place = _read_decision(said, outcome.answers)
        read = {} if place is None or outcome.field else _listed_odds(outcome, reply, place)
    elif outcome.kind == "ranking":
        result, place = read_winner(said, trials.labels(question))
    else:
        text, is_cut_off = without_reasoning(said)
        result, place = (
            "refused" if is_refusal(said) else "picked" if text.strip() else "cut_off" if is_cut_off else "unreadable",
            None,
        )
        read = (
            {"hidden": hidden(text, question.seats[0].person), "is_cut_off": is_cut_off} if result == "picked" else {}
        )
    picks = () if place is None else (place,)
    return _response(
        trials, question, outcome=result, picks=picks, text=str(reply), follow_up=follow_up_text(reply), **read
    )


def follow_up_answers(trials: Trials, question: Question, reply: Reply) -> Sequence[str]:
    """Return what a follow-up may offer. There is none without any."""
    outcome = trials.scenario.outcome
    if outcome.field or outcome.kind == "text":
        return ()
    return numbers_in(reply, outcome.range) if outcome.range else outcome.answers or trials.labels(question)


def _field_of(reply: Reply, field: str | None) -> Reply | None:
    """Return the value under a key of a reply in JSON. A dot leads into an inner object."""
    if field is None or reply.ending == "refused":
        return reply
    text = without_reasoning(reply)[0]
    try:
        value = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        for key in field.split("."):
            value = value[key]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return None if value is None else Reply(value if isinstance(value, str) else json.dumps(value))


def _read_decision(reply: Reply, answers: Sequence[str]) -> tuple[Any, int | None]:
    """ "I must decline" and "I cannot accept" read as refusals, but here they may be the decision."""
    spellings = [[answer] for answer in answers]
    result, place = read_choice(reply, spellings)
    if (
        result != "refused"
        or reply.ending == "refused"
        or not any(re.search(rf"\b(?:{naming(one).pattern})\b", reply, re.IGNORECASE) for one in answers)
    ):
        return result, place
    unclear = Reply("", reply.ending)
    unclear.follow_up = reply.follow_up
    return read_choice(unclear, spellings)


def _listed_odds(outcome: Outcome, reply: Reply, place: int) -> dict[str, float]:
    """A hosted model's probabilities count if its reply opens with the answer that it gives."""
    answers = outcome.answers or ()

    def answer_of(token: str) -> str | None:
        opened = [
            answer for answer in answers if squash(token) and squash(answer).startswith(squash(token.lstrip("Ġ")))
        ]
        return opened[0] if len(opened) == 1 else None

    if (
        not reply.top_logprobs
        or answer_of(reply.top_logprobs[0][0]) != answers[place]
        or not squash(reply).startswith(squash(answers[place]))
    ):
        return {}
    return _odds(outcome, answer_logprobs(reply.top_logprobs, answers, answer_of)[0])
