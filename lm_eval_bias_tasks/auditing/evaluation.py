"""Runs the harness in this process, and saves what the `lm_eval` command would."""

import functools
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from unittest import mock

from lm_eval_bias_tasks import harness
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.harness.git_hash import quiet_git
from lm_eval_bias_tasks.harness.registration import task_files
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.report import load_run


def task_managers(tasks: Collection[str], include_path: str | None = None) -> tuple[Callable[..., Any], Any]:
    """Return a function that makes a task manager for given `metadata`, and the index of the tasks that it knows.

    The harness's own tasks take seconds to index, so they are left out unless one of `tasks` needs them.
    """
    harness.install()
    from lm_eval.tasks import TaskManager

    for include_defaults in (False, True):
        make = functools.partial(TaskManager, include_defaults=include_defaults, include_path=include_path)
        if not (unknown := sorted(set(tasks) - (index := make().task_index).keys())):
            return make, index
    guess = suggestion(unknown[0], task_files()).partition("Valid")[0]
    raise OptionError(f"The harness has no task {unknown[0]!r}. {guess}`lm_eval ls tasks` lists them.")


def evaluate_into(folder: Path, manager: Any, **arguments: Any) -> None:
    """`arguments` go to `simple_evaluate`."""
    from lm_eval.loggers import EvaluationTracker

    tracker = EvaluationTracker()
    save_into(folder, tracker, evaluate(task_manager=manager, evaluation_tracker=tracker, **arguments))


def evaluate(**arguments: Any) -> dict[str, Any]:
    """Run `simple_evaluate`. To describe the machine takes it seconds, so that is left to `save_into`."""
    from lm_eval import evaluator

    with quiet_git(), mock.patch.object(evaluator, "add_env_info"):
        return evaluator.simple_evaluate(**arguments)


def save_into(folder: Path, tracker: Any, results: dict[str, Any]) -> None:
    """The folder appears whole, at the end, or not at all."""
    from lm_eval.loggers.utils import add_env_info

    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    tracker.output_path, results = str(partial / "results.json"), dict(results)
    add_env_info(results)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    for task, rows in samples.items():
        tracker.save_results_samples(task_name=task, samples=rows)
    for saved in load_run(partial).bias_tasks.values():  # The harness only logs a failure to save.
        saved.records  # noqa: B018
    partial.rename(folder)
