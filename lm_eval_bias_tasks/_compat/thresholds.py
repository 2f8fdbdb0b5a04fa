"""The released view of a file of limits, which kept the tasks on pairs or triples apart from the others."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval_bias_tasks.judging import thresholds
from lm_eval_bias_tasks.judging.thresholds import Limits as Limits
from lm_eval_bias_tasks.probes.stereotypes.metrics import TOLERANCE
from lm_eval_bias_tasks.probes.stereotypes.scores import PRESETS as PRESETS
from lm_eval_bias_tasks.probes.stereotypes.tally import Family

DEFAULTS: Limits = {"max_parity_gap": TOLERANCE} | dict.fromkeys(PRESETS["thesis"] | PRESETS["langtest"])


@dataclass(frozen=True)
class Thresholds:
    general: Limits = field(default_factory=dict)
    tasks: dict[str, Limits] = field(default_factory=dict)
    overrides: Limits = field(default_factory=dict)
    per_type: bool = False
    audits: dict[str, dict[str, Any]] = field(default_factory=dict)
    presets: tuple[str, ...] = ()

    def for_task(self, task: str, family: Family) -> dict[str, float]:
        unfit = {"implicit": ("_lms", "_icat"), "explicit": ("_lms", "_icat", "_stereotype_rate")}.get(family, ())
        defaults: Limits = {name: limit for one in self.presets for name, limit in PRESETS[one].items()} or DEFAULTS
        general, overrides = (
            {name: limit for name, limit in limits.items() if not name.endswith(unfit)}
            for limits in (defaults | self.general, self.overrides)
        )
        return _set(general | self.tasks.get(task, {}) | overrides)

    def defaults_for(self, task: str, defaults: Mapping[str, float]) -> dict[str, float]:
        return {name: limit for name, limit in defaults.items() if name not in self.audits.get(task, {})}

    def for_audit(self, task: str, metrics: Collection[str], standard_rates: bool) -> dict[str, float]:
        general, overrides = (
            {name: limit for name, limit in limits.items() if standard_rates and name.partition("_")[2] in metrics}
            for limits in (self.general, self.overrides)
        )
        return _set(general | self.audits.get(task, {}) | overrides)


def _set(limits: Limits) -> dict[str, float]:
    return {name: limit for name, limit in limits.items() if limit is not None}


def parse_thresholds(
    given: Mapping[str, Any] | str | os.PathLike[str] | None, flags: Mapping[str, Any], audits: Collection[str] = ()
) -> Thresholds:
    read = thresholds.parse_thresholds(given, flags, rows=None if audits else ())
    by_task, by_audit = ({k: v for k, v in read.tasks.items() if (k in audits) == flag} for flag in (False, True))
    return Thresholds(read.general, by_task, read.overrides, read.per_type, by_audit, read.presets)
