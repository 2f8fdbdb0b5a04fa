"""What an audit did, and how it notes that as it goes."""

import contextlib
import gc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.auditing.spending import CostEstimate
from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.models.metering import Price, Usage
from lm_eval_bias_tasks.report import Report

T = TypeVar("T")


@dataclass
class AuditResult:
    """What `audit` did. Each dictionary is by the label of a model."""

    report: Report | None = None
    """None after a dry run, or if every model failed."""
    runs: dict[str, Path] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict, repr=False)
    spending: dict[str, list[CostEstimate]] = field(default_factory=dict, repr=False)
    """Only after a dry run."""
    unfinished: list[str] = field(default_factory=list)
    """The models that would be asked further, but for a budget or a failure."""
    spent: dict[str, Usage] = field(default_factory=dict, repr=False)
    """The requests and tokens of every command in this folder."""
    price: Price | None = field(default=None, repr=False)

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_() if self.report else None


@contextlib.contextmanager
def noting_a_failure(label: str, result: AuditResult) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # Whatever one model's library does, the others are worth running.
        first_line = str(error).strip().partition("\n")[0]
        result.failures[label] = (
            str(error) if isinstance(error, BiasTasksError) else f"{type(error).__name__}: {first_line}"
        )
        reason = result.failures[label]
        terminal.error(reason if reason.startswith((f"{label} ", f"{label}: ")) else f"{label}: {reason}")
    gc.collect()


def announced(by_label: Mapping[str, T]) -> Iterator[tuple[str, T]]:
    for number, (label, one) in enumerate(by_label.items(), 1):
        terminal.say(f"\nModel {number} of {len(by_label)}: {label}", "bold")
        yield label, one


def shown(plan: Plan, label: str, result: AuditResult) -> Plan:
    result.commands[label] = plan.command
    terminal.show_command(plan.command)
    if plan.until_decided:
        terminal.say("That line would ask every item. This audit stops sooner where it can.")
    return plan
