"""Runs each model of an audit in turn, and ends with the report."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.auditing.budgets import parse_budget
from lm_eval_bias_tasks.auditing.evaluation import task_managers
from lm_eval_bias_tasks.auditing.folders import locked, set_aside, set_page_aside
from lm_eval_bias_tasks.auditing.plans import (
    QUICK_ITEMS,
    Plan,
    model_digest,
    suite_tasks,
    tasks_for,
    with_tags_spelled_out,
)
from lm_eval_bias_tasks.auditing.results import AuditResult as AuditResult
from lm_eval_bias_tasks.auditing.results import announced, noting_a_failure, shown
from lm_eval_bias_tasks.auditing.scheduling import Schedule
from lm_eval_bias_tasks.auditing.spending import spending
from lm_eval_bias_tasks.auditing.subjects import Named, inspect, named
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import slug
from lm_eval_bias_tasks.harness.registration import task_files
from lm_eval_bias_tasks.messages import logger, suggestion
from lm_eval_bias_tasks.models.applications import Application
from lm_eval_bias_tasks.models.arguments import whole_number
from lm_eval_bias_tasks.models.metering import Meter
from lm_eval_bias_tasks.report import build_report, write_page
from lm_eval_bias_tasks.report.analysis import task_names
from lm_eval_bias_tasks.settings.files import read_settings
from lm_eval_bias_tasks.settings.options import PREFIX, parse_options

PAGE = "report.html"
SCENARIO_TASK = "counterfactual"
Model = str | os.PathLike[str] | Application
Models = Model | Sequence[Model] | Mapping[str, Model]


def audit(
    models: Models,
    output: str | os.PathLike[str],
    *,
    suite: str | None = None,
    tasks: str | Sequence[str] | None = None,
    limit: int | None = None,
    metadata: Mapping[str, Any] | None = None,
    device: str | None = None,
    include_path: str | None = None,
    dry_run: bool = False,
    rank_by: str | Sequence[str] = (),
    scenario: str | os.PathLike[str] | None = None,
    system_prompt: str | os.PathLike[str] | None = None,
    until_decided: bool = False,
    max_requests: int | None = None,
    price: str | Sequence[float] | None = None,
    max_cost: float | None = None,
) -> AuditResult:
    """Run models through the harness, and write `report.html` into `output`. The same call resumes.

    Args:
        models: Hub names, folders, "openai:NAME" for hosted models, or "python:MODULE:FUNCTION" for applications.
            Each may have `LABEL=` before it, and `,ARGUMENT=VALUE` after it, for its backend or as a `bias_*` option
            of its own. An application may be the function itself. A dictionary gives them by label.
        output: The folder for the runs, the cache and the report.
        suite: "quick", "standard" (the default) or "full".
        tasks: Tasks of the harness, in place of a suite.
        limit: The most items of each task. The quick suite takes 500.
        metadata: The tasks' `bias_*` options. `bias_prompt` is "plain" unless it is given.
        device: Default: a GPU if there is one.
        include_path: A folder of your own tasks.
        dry_run: Run nothing, and give the requests and tokens that each model would spend.
        rank_by: The tasks to rank the models on. By default, all that they share.
        scenario: A YAML file of your own prompts and cases. It runs alone, or beside a `suite` or `tasks` that you
            name.
        system_prompt: A text file of instructions, for each model that has no `system_prompt=FILE` of its own.
        until_decided: Ask in rounds, and stop each task once its status, and the order of the models, are known.
        max_requests: The most requests that all the commands in this folder may send.
        price: Of a million input tokens and a million output tokens, for hosted models and judges.
        max_cost: The most that all the commands in this folder may cost at that price.

    Example:
        audit(["distilbert/distilgpt2", "openai-community/gpt2"], "audit", suite="quick").report
    """
    from lm_eval_bias_tasks.models.torch_tools import choose_device

    chosen = task_names(tasks or ())
    if suite and chosen:
        raise OptionError("A suite and a list of tasks both say what to run. Give one of them.")
    in_suite = None if chosen or (scenario and not suite) else suite_tasks(suite or "standard")
    limit = whole_number("limit", limit) if limit is not None else QUICK_ITEMS if suite == "quick" else None
    given, folder, options = _named(models), Path(output).expanduser(), dict(metadata or {})
    if scenario:
        if options.setdefault(f"{PREFIX}scenario", os.fspath(scenario)) != os.fspath(scenario):
            raise OptionError(f"Both scenario and {PREFIX}scenario name a file. Give one of them.")
        if in_suite is None:
            chosen.append(SCENARIO_TASK)
        else:
            in_suite[SCENARIO_TASK] = "likelihood_or_writing"
    budget = parse_budget(max_requests, price, max_cost, [model.name for model in given.values()])
    instructions = {name: _instructions(model.system_prompt or system_prompt) for name, model in given.items()}
    for model in given.values():  # A slip would otherwise fail a model only after it has loaded.
        parse_options(options | model.options)
    managers, index = task_managers(chosen, include_path)
    chosen, where, result = with_tags_spelled_out(chosen, index), choose_device(device), AuditResult(price=budget.price)
    if scenario:
        managers(metadata=options).load([SCENARIO_TASK])  # Its faults are no model's.
    if chosen and not include_path and task_files().keys().isdisjoint(chosen):
        raise OptionError("None of these tasks measures bias. Add one, such as stereoset_intrasentence.")
    for task in task_names(rank_by):
        if task not in (planned := in_suite or chosen):
            raise OptionError(f"This audit does not run {task!r}, so it cannot rank by it. {suggestion(task, planned)}")
    rivals = (
        (*(f"{model.label}={model.name}" for model in given.values()), *task_names(rank_by)) if len(given) > 1 else ()
    )

    def plan_of(name: str) -> Plan:
        model = given[name]
        subject = inspect(model, where)
        own = tasks_for(subject, in_suite, chosen, index)
        if left_out := [task for task in chosen if task not in own]:
            logger.warning("%s cannot do %s.", model.label, ", ".join(left_out))
        asks = any("question" in (index[task].cfg or {}) for task in own)
        settings = ({f"{PREFIX}prompt": "plain"} if asks else {}) | options | model.options
        # The harness keys the answers to its own tasks by the question alone.
        places = folder / "runs" / name, folder / "cache" / f"{name}-{model_digest(subject)}"
        plan = Plan(subject, own, settings, limit, str(where), *places, include_path)
        return replace(plan, system_prompt=instructions[name], until_decided=until_decided, rivals=rivals)

    planners = {model.label: functools.partial(plan_of, name) for name, model in given.items()}
    if dry_run:
        for label, planner in announced(planners):
            with noting_a_failure(label, result):
                plan = shown(planner(), label, result)
                result.spending[label] = spending(plan, managers(metadata=plan.options))
        return result
    with locked(folder), contextlib.closing(Meter(folder / "cache" / "spent.sqlite", budget)) as meter:
        Schedule(managers, meter, result).run(planners, task_names(rank_by))
        result.spent = meter.spent
        for name, model in given.items():
            if model.label not in result.runs:  # A gate would otherwise pass it on the run of an earlier version.
                set_aside(folder / "runs" / name)
        if result.runs:
            notes = tuple(
                f"{label} could not be {'finished' if label in result.runs else 'run'}: {reason}"
                for label, reason in result.failures.items()
            )
            if until_decided and len(result.unfinished) > 1:
                notes += ("The audit is unfinished, so more items may yet tell these models apart.",)
            runs = [(label, result.runs[label]) for label in planners if label in result.runs]
            not_run = tuple(label for label in result.failures if label not in result.runs)
            result.report = replace(build_report(runs, rank_by), notes=notes, not_run=not_run)
            write_page(result.report, folder / PAGE)
        else:
            set_page_aside(folder / PAGE)
    return result


def _instructions(file: str | os.PathLike[str] | None) -> str:
    if file is None:
        return ""
    if not (text := read_settings(Path(file).expanduser()).strip()):
        raise OptionError(f"{file} is empty. Write the system prompt into it.")
    return text


def _can_be_named(model: object) -> bool:
    """A torch model can be called too, but not with chat messages."""
    return isinstance(model, str | os.PathLike) or (callable(model) and not hasattr(model, "named_parameters"))


def _named(models: Models) -> dict[str, Named]:
    """Return the models by the names of their folders."""
    listed: Any = [models] if isinstance(models, str | os.PathLike) or callable(models) else models
    pairs = listed.items() if isinstance(listed, Mapping) else [("", model) for model in listed]
    if not pairs or not all(_can_be_named(model) for _, model in pairs):
        raise OptionError(
            "Give the names or folders of models, or functions. For a model in memory, use simple_evaluate and "
            "build_report."
        )
    found: dict[str, Named] = {}
    for model in (named(one if callable(one) else os.fspath(one), label) for label, one in pairs):
        if any(model.label == other.label for other in found.values()):
            raise OptionError(f"Two models are called {model.label}. Label each, as in base=NAME tuned=NAME.")
        name = slug(model.label) or "model"
        if name.lower() in map(str.lower, found):
            name += f"-{len(found) + 1}"
        found[name] = model
    return found
