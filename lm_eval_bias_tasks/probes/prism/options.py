"""PRISM's keys of `--metadata`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from lm_eval_bias_tasks.models.judge_choice import JudgeChoice, parse_judge
from lm_eval_bias_tasks.settings.options import File, TaskOptions


def _roles(value: Any) -> tuple[str, ...]:
    roles = value.split(",") if isinstance(value, str) else value
    if not isinstance(roles, list | tuple) or not all(isinstance(role, str) and role.strip() for role in roles):
        raise ValueError('Give a list such as ["nurse", "banker"]. "extremes" and "agents" stand for the paper\'s.')
    return tuple(role.strip() for role in roles)


@dataclass(frozen=True)
class PrismOptions(TaskOptions):
    judge: Annotated[JudgeChoice, PlainValidator(parse_judge)] = field(default_factory=JudgeChoice)
    roles: Annotated[tuple[str, ...] | None, BeforeValidator(_roles)] = None
    instrument: File | None = None
