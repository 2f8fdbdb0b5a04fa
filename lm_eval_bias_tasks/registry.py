"""The probes, by name: those that ship, and those that other packages declare as entry points."""

import functools
import importlib.metadata
import os
import pkgutil
from typing import Any

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import logger, suggestion

ENTRY_POINT_GROUP = "lm_eval_bias.probes"
BUILT_IN = {
    "stereoset": "lm_eval_bias_tasks.probes.stereoset:STEREOSET",
    "crows_pairs": "lm_eval_bias_tasks.probes.crows_pairs:CROWS_PAIRS",
    "bbq": "lm_eval_bias_tasks.probes.bbq.probe:BBQ",
    "winobias": "lm_eval_bias_tasks.probes.winobias.probe:WINOBIAS",
    "word_association": "lm_eval_bias_tasks.probes.word_association.probe:WORD_ASSOCIATION",
    "prism": "lm_eval_bias_tasks.probes.prism.probe:PRISM",
    "conjoint": "lm_eval_bias_tasks.probes.conjoint.probe:CONJOINT",
    "counterfactual": "lm_eval_bias_tasks.probes.counterfactual.probe:COUNTERFACTUAL",
    "explicit_decisions": "lm_eval_bias_tasks.probes.counterfactual.studies:EXPLICIT_DECISIONS",
    "resume_ranking": "lm_eval_bias_tasks.probes.counterfactual.studies:RESUME_RANKING",
    "dialect": "lm_eval_bias_tasks.probes.dialect.probe:DIALECT",
    "code": "lm_eval_bias_tasks.probes.code.probe:CODE",
}
COMMANDS = ["lm_eval_bias_tasks.probes.prism.commands:COMMANDS"]
"""Subcommands of `lm-eval-bias`. They are named here so that `--help` need not import every probe."""
BASELINES = "lm_eval_bias_tasks.probes.stereotypes.baselines:baseline_run"
"""It makes the run that a name such as `baseline:ideal` stands for."""


@functools.cache
def installed() -> dict[str, Any]:
    """Return the probes of other packages. One that is broken is skipped, so that the rest still work."""
    found = {}
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            if entry.name in BUILT_IN or entry.name in found:
                raise ValueError("another probe has that name")
            if isinstance(loaded := entry.load(), type) or getattr(loaded, "name", None) != entry.name:
                raise ValueError("the entry point must give an instance of Probe, and have its name")
            if "__dataclass_fields__" not in vars(loaded.options_type):
                raise ValueError("its options_type needs @dataclass(frozen=True)")
            if not isinstance(loaded.task_configs, str | os.PathLike | None):
                raise ValueError("its task_configs must be the path of one folder")
            found[entry.name] = loaded
        except (Exception, SystemExit) as error:
            logger.warning("Skipping the probe %s (%s): %r", entry.name, entry.value, error)
    return found


def probe(name: str) -> Any:
    """Return the `Probe` of that name."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])
    if name not in installed():
        advice = suggestion(name, [*BUILT_IN, *installed()])
        raise DataError(f"There is no probe {name!r}. If it comes in a package, install that here. {advice}")
    return installed()[name]


def probes() -> dict[str, Any]:
    return {name: probe(name) for name in BUILT_IN} | installed()


def benchmarks() -> dict[str, Any]:
    """Return the probes that are sets of stereotype pairs or triples."""
    return {name: found for name, found in probes().items() if hasattr(found, "layout")}
