"""The limits that `check` applies: the default or a preset, then a YAML file, then flags."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.judging.limits import Limit
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX, INDEX_METRIC, Metric
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.settings.files import StrictLoader, read_yaml

Limits = dict[str, float | None]
"""As users write them: `min_<metric>` or `max_<metric>`. None switches a limit off."""
_ON_THE_INDEX = f"max_{BIAS_INDEX}"
_FOR_THE_RUN = ("per_type", "preset", "strict", "tasks")


@dataclass(frozen=True)
class Thresholds:
    general: Limits = field(default_factory=dict)
    tasks: dict[str, Limits] = field(default_factory=dict)
    overrides: Limits = field(default_factory=dict)
    per_type: bool = False
    """Whether every bias type must keep all the limits, by its score itself."""
    presets: tuple[str, ...] = ()
    """Each takes the place of the default limits, on the tasks that it is meant for."""
    strict: bool = False

    def written_for(self, scores: Scores) -> Limits:
        """Return what the user set that applies to this task."""
        if not (self.general or self.overrides or self.tasks.get(scores.task)):
            return {}
        metrics = _limitable(scores)

        def fitting(limits: Limits) -> Limits:
            own = {name: limit for name, limit in limits.items() if _split(name)[1] in metrics}
            return {name: limit for name, limit in own.items() if scores.takes_general_limit(_split(name)[1])}

        for name, limit in self.tasks.get(scores.task, {}).items():
            if limit is not None and (metric := _split(name)[1]) not in metrics:
                raise OptionError(f"{scores.task} has no metric {metric}. Remove {name} from its thresholds.")
        return _in_range(fitting(self.general) | self.tasks.get(scores.task, {}) | fitting(self.overrides), metrics)

    def index_limit(self, scores: Scores) -> float | None:
        return self.written_for(scores).get(_ON_THE_INDEX)

    def limits_for(self, scores: Scores, has_baseline: bool = False) -> list[Limit]:
        """A default goes if a baseline, a preset, a limit of its kind or a band replaces it, or if it is None."""
        presets = [scores.presets[name] for name in self.presets if name in scores.presets]
        written: Limits = {name: limit for preset in presets for name, limit in preset.items()}
        written |= self.written_for(scores)
        defaults = _with(scores, scores.default_limits(), dict(scores.more_limits))
        limits, scaled = [] if presets or has_baseline else defaults, []
        if _ON_THE_INDEX in written:
            times = written.pop(_ON_THE_INDEX)
            sizes = [limit for limit in defaults if limit.side == "size"]
            scaled = [] if times is None else [replace(limit, value=limit.value * times) for limit in sizes]
            limits = [limit for limit in limits if limit.side != "size"]
        for metric, twin in scores.twin_limits.items():
            for side in ("min", "max"):
                if f"{side}_{metric}" in written:
                    written.setdefault(f"{side}_{twin}", written[f"{side}_{metric}"])
        return list(dict.fromkeys(scaled + _with(scores, limits, written)))


def _split(name: str) -> tuple[str, str]:
    side, _, metric = name.partition("_")
    return side, metric


def _limitable(scores: Scores) -> dict[str, Metric]:
    metrics = {row: scores.metrics.get(metric) or part.metric(metric) for row, (part, metric) in scores.rows().items()}
    return metrics | ({BIAS_INDEX: INDEX_METRIC} if scores.biases() else {})


def _with(scores: Scores, limits: list[Limit], written: Limits) -> list[Limit]:
    """Return the `limits`, with the written ones added or in their place."""
    metrics = _limitable(scores) if written else {}
    for name, value in written.items():
        side, metric = _split(name)
        floor = written.get(f"min_{metric}")
        sized = [bias for bias in scores.biases() if (scores.metrics[bias].limited_as or ("",))[0] == metric]
        if metric not in metrics:
            continue
        if side == "min" and metrics[metric].is_best_at_the_top:
            size = None if value is None else metrics[metric].origin - value
            replaced, added = [("size", metric)], [] if size is None else [Limit("size", metric, size)]
        elif side == "min":
            replaced, added = [("min", metric)], [] if value is None else [Limit("min", metric, value)]
        elif value is None:
            replaced, added = [("max", metric), *(("size", one) for one in sized or [metric])], []
        elif floor is not None and floor > value:
            raise OptionError(f"min_{metric} ({floor:g}) is above {name} ({value:g}), so nothing could pass. Set both.")
        elif sized or (floor is None and value >= 0 and metrics[metric].neutral == 0):
            added = [Limit("size", one, value) for one in sized or [metric]]
            replaced = [(limit.side, limit.metric) for limit in added]
        else:
            replaced = [("max", metric)] if floor is None else [("max", metric), ("size", metric)]
            added = [Limit("max", metric, value)]
        limits = [limit for limit in limits if (limit.side, limit.metric) not in replaced] + added
    return limits


def _in_range(limits: Limits, metrics: Mapping[str, Metric]) -> Limits:
    for name, limit in limits.items():
        if limit is not None:
            low, high = metrics[_split(name)[1]].scale
            if not low <= limit <= high:
                span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of at least {low:g}"
                raise OptionError(f"{name} cannot be {limit!r}. Give a number {span}, or null for no limit.")
    return limits


def parse_thresholds(
    given: Mapping[str, Any] | str | os.PathLike[str] | None,
    flags: Mapping[str, Any],
    rows: Collection[str] | None = (),
) -> Thresholds:
    """`rows` are those of the run's tables, which may be limited besides the metrics that probes declare.

    None stands for any rows.
    """
    settings = _mapping("The thresholds", given if isinstance(given, Mapping | None) else _read(Path(given)))
    flags = dict(flags)
    tasks = _mapping("tasks", settings.pop("tasks", None))
    per_type, strict = (_switch(name, flags.pop(name, settings.pop(name, False))) for name in ("per_type", "strict"))
    presets = _presets(flags.pop("preset", settings.pop("preset", None)))
    by_task = {task: _limits(_mapping(f"tasks: {task}", limits), rows) for task, limits in tasks.items()}
    return Thresholds(_limits(settings, rows), by_task, _limits(flags, rows), per_type, presets, strict)


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{name} cannot be {value!r}. Give true or false.")
    return value


def _presets(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    known = {name for probe in registry.probes().values() for name in probe.presets}
    entries = given if isinstance(given, list | tuple) else [given]
    names = tuple(name.strip().lower() for entry in entries for name in str(entry).split(","))
    for name in names:
        if name not in known:
            raise OptionError(f"There is no preset {name!r}. {suggestion(name, known)}")
    return names


def _read(path: Path) -> Any:
    if (settings := read_yaml(path, StrictLoader)) is None:
        raise OptionError(f"{path} is empty. Write a line such as `{_ON_THE_INDEX}: 1`.")
    return settings


def _mapping(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise OptionError(f"{what} must be names with values, such as `{_ON_THE_INDEX}: 1`.")
    return {str(name): entry for name, entry in (value or {}).items()}


def _limits(settings: dict[str, Any], rows: Collection[str] | None) -> Limits:
    limits = {}
    for written, limit in settings.items():
        name = written.replace("-", "_")
        side, metric = _split(name)
        if written in _FOR_THE_RUN:
            raise OptionError(f"{name} holds for the whole run. Move it to the top level of the thresholds.")
        if name != _ON_THE_INDEX and not (side in ("min", "max") and (rows is None or metric in rows)):
            declared = {metric for probe in registry.probes().values() for metric in probe.metrics}
            names = [f"{side}_{metric}" for metric in declared for side in ("min", "max")]
            if name not in names:
                advice = suggestion(name, [*names, _ON_THE_INDEX, *_FOR_THE_RUN])
                raise OptionError(f"Unknown threshold {written!r}. {advice}")
        if limit is not None and (type(limit) not in (int, float) or math.isnan(limit)):
            raise OptionError(f"{name} cannot be {limit!r}. Give a number, or null for no limit.")
        limits[name] = limit
    return limits
