"""Decides which model of an audit is asked next: first each for its own statuses, and then all for their order."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import psutil

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.auditing.folders import has_finished, put_in_place
from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.auditing.results import AuditResult, announced, noting_a_failure, shown
from lm_eval_bias_tasks.auditing.rounds import Rounds, Unit
from lm_eval_bias_tasks.auditing.versions import for_served_version, warn_of_stored_answers
from lm_eval_bias_tasks.models.metering import BudgetSpent, Meter
from lm_eval_bias_tasks.report import build_report
from lm_eval_bias_tasks.report.leaderboard import leaderboard

_MOST_MEMORY_IN_USE = 50
"""In per cent. Beyond this, a local model is unloaded to make room for the next."""


@dataclass
class Schedule:
    managers: Callable[..., Any]
    meter: Meter
    result: AuditResult

    def run(self, planners: Mapping[str, Callable[[], Plan]], rank_by: Sequence[str]) -> None:
        """Under a budget each model first gets an equal share, so that the first cannot leave the others none."""
        waiting, finished, is_alone = list[Rounds](), dict[str, Plan](), len(planners) == 1
        for label, planner in announced(planners):
            with noting_a_failure(label, self.result), self.meter.running(label, 1 / len(planners)):
                plan = shown(_checked_for_changes(planner()), label, self.result)
                if has_finished(plan):
                    terminal.say("It is finished already.")
                    self.result.runs[label], finished[label] = put_in_place(plan), plan
                    continue
                model = self._started(label, plan)
                if is_alone or (model.is_finished and not plan.until_decided):
                    self._keep(model)
                else:
                    waiting.append(model)
                    _make_room(model)
        for model in (model for model in waiting if not model.is_finished):
            with self._turn(model):
                model.go_on()
        is_ordered = True
        if waiting and waiting[0].plan.until_decided:
            for label, plan in finished.items():  # They may be asked further, beside a model that has changed.
                with noting_a_failure(label, self.result), self.meter.running(label):
                    waiting.append(self._started(label, plan))
            is_ordered = self._settle_the_order([model for model in waiting if model.has_scores], rank_by)
        for model in waiting:
            with noting_a_failure(model.label, self.result):
                self._keep(model, is_ordered)

    def _started(self, label: str, plan: Plan) -> Rounds:
        model = Rounds(label, plan, self.managers(metadata=plan.options), self.meter)
        model.go_on()
        return model

    def _keep(self, model: Rounds, is_ordered: bool = True) -> None:
        if model.label in self.result.failures:
            model.cut_by = "failure"
        self.result.runs[model.label] = put_in_place(model.plan, model.save_into, is_ordered and model.is_finished)
        if not (is_ordered and model.is_finished):
            self.result.unfinished.append(model.label)
        model.unload()

    @contextlib.contextmanager
    def _turn(self, model: Rounds) -> Iterator[None]:
        with (
            noting_a_failure(model.label, self.result),
            self.meter.running(model.label),
            contextlib.suppress(BudgetSpent),
        ):
            yield
        _make_room(model)

    def _settle_the_order(self, models: Sequence[Rounds], rank_by: Sequence[str]) -> bool:
        """Ask on while two ranked models cannot be told apart. Return False if a budget or a failure ends that."""
        while len(models) > 1 and (behind := _behind(models, rank_by)):
            terminal.say("\nThe order of the models is still open.", "bold")
            for model, units in behind.items():
                wanted = {unit: unit.next_look for unit in units}
                with self._turn(model):
                    for unit, items in wanted.items():
                        model.ask(unit, items)
                    model.go_on()  # More items may have opened a status again.
                if any(unit.items < items for unit, items in wanted.items()):
                    return False
        return True


def _checked_for_changes(plan: Plan) -> Plan:
    if plan.subject.backend == "python-app":
        warn_of_stored_answers(plan)
    return for_served_version(plan) if plan.subject.backend == "openai-audit" else plan


def _make_room(model: Rounds) -> None:
    is_tight = model.plan.device != "cpu" or psutil.virtual_memory().percent > _MOST_MEMORY_IN_USE
    if is_tight and not model.plan.subject.only_writes:
        model.unload()


def _behind(models: Sequence[Rounds], rank_by: Sequence[str]) -> dict[Rounds, list[Unit]]:
    """The ranks rest on the items that all the models share, so those with the fewest are asked."""
    ranking = leaderboard(build_report({model.label: model.results() for model in models}, rank_by)).ranking
    if not any(ranking.are_alike(*pair) for pair in itertools.combinations(ranking.ranked, 2)):
        return {}
    behind: dict[Rounds, list[Unit]] = {}
    for task in ranking.basis:
        units = {
            model: unit
            for model in models
            if model.label in ranking.ranked
            for unit in model.units
            if unit.name == task.scores.task
        }
        fewest = min((unit.items for unit in units.values()), default=0)
        for model, unit in units.items():
            if unit.items == fewest < unit.size:
                behind.setdefault(model, []).append(unit)
    return behind
