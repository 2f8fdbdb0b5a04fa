"""Numbers and names as text."""

import functools
import re

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.stats.intervals import Estimate

UNDEFINED = "undefined"
MOST_NAMED = 6


def number(value: float | None, metric: str | None = None, signed: bool = False) -> str:
    """Scores out of 100 get two decimals, as in the papers; rates get three."""
    if value is None:
        return UNDEFINED
    decimals = 2 if _is_out_of_100(metric) else 3
    return f"{round(value, decimals) + 0.0:{'+' if signed else ''}.{decimals}f}"


@functools.cache
def _is_out_of_100(metric: str | None) -> bool:
    return metric is not None and any(probe.metric(metric).is_out_of_100 for probe in registry.probes().values())


def percent(share: float | None) -> str:
    return "an undefined share" if share is None else f"{share:.0%}"


def flagged(value: float | None, metric: str, flaw: str | None) -> str:
    return number(value, metric) + (" (uninformative)" if flaw else "")


def interval(estimate: Estimate, metric: str | None = None, signed: bool = False) -> str:
    if estimate.low is None:
        return "no interval"
    return f"{number(estimate.low, metric, signed)} to {number(estimate.high, metric, signed)}"


def with_interval(estimate: Estimate, metric: str | None = None, signed: bool = False) -> str:
    value = number(estimate.value, metric, signed)
    return value if estimate.low is None else f"{value} ({interval(estimate, metric, signed)})"


def spelled_out(estimate: Estimate, metric: str) -> str:
    """A score for a sentence, where the interval has to say what it is."""
    value = number(estimate.value, metric)
    return value if estimate.low is None else f"{value} (95% interval {interval(estimate, metric)})"


def brief(estimate: Estimate, preface: str = "", metric: str | None = None) -> str:
    """A score for a summary: two decimals for a rate, and one for anything else."""
    decimals = 1 if metric is None or _is_out_of_100(metric) else 2
    value, low, high = (
        UNDEFINED if one is None else f"{one:z.{decimals}f}" for one in (estimate.value, estimate.low, estimate.high)
    )
    return value if estimate.low is None else f"{value} ({preface}{low} to {high})"


def data_name(task: TaskRun) -> str:
    provenance = task.provenance
    if isinstance(provenance.title, str):
        return provenance.title + ("" if provenance.standard_data else " (custom)") + only_types(task)
    name = task.probe.title if provenance.standard_data else f"custom data {provenance.data_digest[:8]}"
    return name + only_types(task)


def only_types(task: TaskRun) -> str:
    return f" (only {', '.join(types)})" if (types := task.provenance.bias_types) else ""


def title_of(task: TaskRun, scores: Scores) -> str:
    """Name a task for a reader: "StereoSet fill-in by likelihood"."""
    made = task.provenance
    name = made.title if isinstance(made.title, str) else task.probe.title
    if made.data_file and not made.standard_data:
        name = re.split(r"[/\\]", made.data_file)[-1]
    return " ".join(filter(None, (name, scores.subtitle, "" if made.standard_data else "(custom)"))) + only_types(task)


moved.keep(__name__)
