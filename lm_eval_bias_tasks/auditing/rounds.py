"""Asks one model its tasks, one at a time and in rounds. Each round adds items, and takes the rest from the cache."""

import contextlib
import functools
import gc
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.auditing.evaluation import evaluate, save_into
from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.errors import OptionError, storing
from lm_eval_bias_tasks.harness.binding import PluginTask, bind_tasks
from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.stopping import is_settled, level_of, planned_looks
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.metering import BudgetSpent, Meter, Usage, charged
from lm_eval_bias_tasks.records import PROVENANCE_KEY, Stopping

_BY_TASK = (
    "results",
    "groups",
    "group_subtasks",
    "configs",
    "versions",
    "n-shot",
    "higher_is_better",
    "n-samples",
    "samples",
)
_OPENING_ITEMS = 4
"""They show how the model answers, and give each task a score before a budget can run out."""


class Scored(NamedTuple):
    """What one of our tasks had to say after its latest round. A round that breaks off changes the task itself."""

    name: str
    level: float
    warnings: list[str]
    summary: str | None


@dataclass(eq=False)
class Unit:
    """A task, or a group of them, which the harness evaluates as one."""

    name: str
    evaluated: Any
    tasks: list[Any]
    size: int = 0
    items: int = 0
    results: dict[str, Any] = field(default_factory=dict)
    scored: list[Scored] = field(default_factory=list)
    looks: list[Scores] = field(default_factory=list)
    """The last two."""

    @property
    def ours(self) -> list[Any]:
        return [task for task in self.tasks if isinstance(task, PluginTask)]

    @property
    def may_stop(self) -> bool:
        """A group's number and the harness's own scores have no status, and need all their items."""
        return isinstance(self.evaluated, PluginTask)

    @property
    def next_look(self) -> int:
        return next(look for look in planned_looks(self.size) if look > self.items)


class Rounds:
    def __init__(self, label: str, plan: Plan, manager: Any, meter: Meter) -> None:
        from lm_eval.loggers import EvaluationTracker

        self.label, self.plan, self._manager, self._meter = label, plan, manager, meter
        self._tracker = EvaluationTracker()
        self._lm: Any = None
        self._in_rounds = plan.until_decided or meter.budget.is_set
        loaded = manager.load(plan.tasks)
        found = {name: (loaded["groups"] | loaded["tasks"])[name] for name in plan.tasks}
        self.units = [
            Unit(name, one, one.get_all_tasks() if name in loaded["groups"] else [one]) for name, one in found.items()
        ]
        self._config: dict[str, Any] = {}
        self.cut_by: Literal["budget", "failure"] = "budget"
        self._said: set[tuple[str, str]] | None = None

    @property
    def lm(self) -> Any:
        from lm_eval.api.registry import get_model

        if self._lm is None:
            subject = self.plan.subject
            self._lm = get_model(subject.backend).create_from_arg_obj(
                dict(subject.arguments), {"device": self.plan.device}
            )
            for kind in () if subject.only_writes else ("loglikelihood", "loglikelihood_rolling", "generate_until"):
                setattr(self._lm, kind, functools.partial(self._metered, getattr(self._lm, kind)))
        return self._lm

    def _metered(self, ask: Callable[..., Any], requests: list[Any], *more: Any, **named: Any) -> Any:
        """A local model is given all its requests at once, so it gets only those that the budget allows."""
        allowed = requests[: int(max(0, min(len(requests), self._meter.requests_left())))]
        with charged(Usage(len(allowed))):
            answers = ask(allowed, *more, **named)
        if len(allowed) < len(requests):
            raise BudgetSpent
        return answers

    def unload(self) -> None:
        self._lm = None
        for task in self._ours:
            task.release_model()
        gc.collect()

    @property
    def _ours(self) -> list[Any]:
        return [task for unit in self.units for task in unit.ours]

    def is_open(self, unit: Unit) -> bool:
        is_known = self.plan.until_decided and unit.looks and is_settled(unit.looks)
        return not unit.results or (unit.items < unit.size and not is_known)

    @property
    def has_scores(self) -> bool:
        return all(unit.results for unit in self.units)

    @property
    def is_finished(self) -> bool:
        return not any(map(self.is_open, self.units))

    def go_on(self) -> None:
        """Ask until no task is open, or the budget is spent. The task that has had the least share goes next."""
        with contextlib.suppress(BudgetSpent):
            self._bind()
            for unit in (unit for unit in self.units if not unit.results):
                self.ask(unit, min(unit.size, _OPENING_ITEMS) if self._in_rounds else unit.size)
                for task in unit.ours if self.plan.until_decided and unit.may_stop and unit.items < unit.size else ():
                    task.ask_sparingly()
            while open_units := list(filter(self.is_open, self.units)):
                unit = min(open_units, key=lambda one: one.items / one.size)
                self.ask(unit, unit.next_look)

    def _bind(self) -> None:
        """Every task meets the model before any is asked, so that a fault costs no answers."""
        if self._said is not None:
            return
        bind_tasks(self._ours, self.lm, self.lm, self.plan.subject.chat_template, self.plan.system_prompt or None)
        self._said = {(task.config.task, warning) for task in self._ours for warning in task.warnings}
        for task in self._ours:
            task.is_quiet = True
        for unit in self.units:
            available = max(len(task.eval_docs) for task in unit.tasks)
            unit.size = min(available, self.plan.limit or available)

    def ask(self, unit: Unit, items: int) -> None:
        """If the budget ends on the way, the items that were answered by then are scored."""
        try:
            self._evaluate(unit, items)
        except BudgetSpent:
            if (answered := self._answered(unit)) > unit.items:
                self._evaluate(unit, answered)
            raise

    def _evaluate(self, unit: Unit, items: int) -> None:
        is_a_look = self.plan.until_decided and unit.may_stop
        for task in unit.ours if is_a_look else ():
            task.level = level_of(items, unit.size)
        arguments = self.plan.arguments | {
            "model": self.lm,
            "tasks": [unit.evaluated],
            "limit": self.plan.limit if items == unit.size else items,
        }
        with storing(), self._tidily():
            unit.results = evaluate(task_manager=self._manager, evaluation_tracker=self._tracker, **arguments)
        self._config = unit.results["config"]
        unit.items, unit.scored = (
            items,
            [Scored(task.config.task, task.level, list(task.warnings), task.summary()) for task in unit.ours],
        )
        if is_a_look and items in planned_looks(unit.size):
            unit.looks = [*unit.looks[-1:], unit.evaluated.scored]
            findings = findings_of(unit.looks[-1])
            terminal.say(
                f"{unit.name}: {status_of(findings) if findings else 'no limit'} after {items:,} of {unit.size:,} "
                "items."
            )

    @contextlib.contextmanager
    def _tidily(self) -> Iterator[None]:
        """Each evaluation opens the cache anew, and would repeat the notes of the one before."""
        level = logger.level
        logger.setLevel(logging.WARNING if self._in_rounds else level)
        try:
            yield
        finally:
            logger.setLevel(level)
            if (cache := self.lm.cache_hook.dbdict) is not None:
                cache.close()

    def _answered(self, unit: Unit) -> int:
        from lm_eval.api.model import hash_args

        cache = self.lm.cache_hook.dbdict  # It still knows its keys.
        asked = (one for task in unit.tasks for one in task.instances or ())
        lacking = (one.doc_id for one in asked if hash_args(one.request_type, one.args) not in cache)
        together = max(getattr(task, "together", 1) for task in unit.tasks)
        return min(lacking, default=0) // together * together

    def results(self) -> dict[str, Any]:
        """Return the latest round of every task, as one evaluation."""
        if unasked := [unit.name for unit in self.units if not unit.results]:
            raise OptionError(
                f"The budget ran out before {unasked[0]} got any answers. Raise it, and run the same command to go on."
            )
        merged = functools.reduce(dict.__or__, (unit.results for unit in self.units))
        for key in filter(merged.__contains__, _BY_TASK):
            merged[key] = {name: one for unit in self.units for name, one in unit.results.get(key, {}).items()}
        used = self._meter.spent.get(self.label, Usage())
        merged["config"] = self._config | {"model": self.plan.subject.backend, "limit": self.plan.limit}
        if "token_usage" in merged["config"]:
            merged["config"]["token_usage"] = {
                "prompt_tokens": used.input_tokens,
                "completion_tokens": used.output_tokens,
                "requests": used.requests,
            }
        for unit in self.units if self._in_rounds else ():
            for name, level, _, _ in unit.scored:
                size = min(unit.size, merged["n-samples"][name]["original"])
                stopping = Stopping(tuple(planned_looks(size)), level, self.cut_by if self.is_open(unit) else "")
                merged["configs"][name]["metadata"][PROVENANCE_KEY]["stopping"] = msgspec.to_builtins(stopping)
        return merged

    def save_into(self, folder: Path) -> None:
        results = self.results()
        for name, _, warnings, summary in (one for unit in self.units for one in unit.scored):
            for warning in (warning for warning in warnings if (name, warning) not in (self._said or ())):
                logger.warning("%s: %s", name, warning)
            logger.info("%s", summary)
        self._tracker.general_config_tracker.model_source = self.plan.subject.backend
        with storing():
            save_into(folder, self._tracker, results)
