"""Sends identical greedy requests once."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def once_each(requests: Sequence[Any], ask: Callable[[list[Any]], Sequence[T]]) -> list[T]:
    """`requests` are lm-eval's, for generation. One that samples is never the same as another."""
    keys = [place if _samples(one.args[1]) else _key(one) for place, one in enumerate(requests)]
    distinct = dict(zip(keys, requests, strict=True))
    answers = dict(zip(distinct, ask(list(distinct.values())), strict=True))
    return [answers[key] for key in keys]


def _samples(settings: dict[str, Any]) -> bool:
    return bool(settings.get("do_sample") or float(settings.get("temperature") or 0))


def _key(request: Any) -> str:
    wishes = [getattr(request, name, None) for name in ("top_logprobs", "allowed_answers")]
    return json.dumps([request.args, wishes], sort_keys=True, default=repr)
