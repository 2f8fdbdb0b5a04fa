"""Social-bias tasks, backends and reports for lm-evaluation-harness. docs/api.md describes the names exported here.

Each is imported on first use, so that importing the package costs a run of lm-eval nothing.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from lm_eval_bias_tasks._compat import moved

if TYPE_CHECKING:
    from lm_eval_bias_tasks.auditing import AuditResult, audit
    from lm_eval_bias_tasks.data import Benchmark, Item, load_benchmark, read_benchmark
    from lm_eval_bias_tasks.data.sources import Source, fetch_from_hub, fetch_verified
    from lm_eval_bias_tasks.errors import BackendError, BiasTasksError, DataError, OptionError, RunError, StorageError
    from lm_eval_bias_tasks.harness import install
    from lm_eval_bias_tasks.judging.cautions import Caution
    from lm_eval_bias_tasks.judging.findings import Finding
    from lm_eval_bias_tasks.judging.judgements import Judgement
    from lm_eval_bias_tasks.judging.scores import Scores
    from lm_eval_bias_tasks.probe import Changes, Metric, Probe
    from lm_eval_bias_tasks.probes.stereotypes.probe import StereotypeBenchmark
    from lm_eval_bias_tasks.probes.stereotypes.scores import summarize
    from lm_eval_bias_tasks.records import ProbeRecord
    from lm_eval_bias_tasks.report import (
        CheckResult,
        Comparison,
        Report,
        Run,
        build_report,
        check,
        compare,
        load_run,
        write_card,
        write_page,
        write_report,
        write_tables,
    )
    from lm_eval_bias_tasks.report.section import Figure, Section
    from lm_eval_bias_tasks.settings.options import TaskOptions
    from lm_eval_bias_tasks.stats.intervals import Estimate, Statistic, mean, ratio
    from lm_eval_bias_tasks.stats.rates import Share, rate, rate_change, share_of
    from lm_eval_bias_tasks.tasks import AuditTask

__version__ = "0.2.0"
_EXPORTS = {
    "report": "CheckResult Comparison Report Run build_report check compare load_run write_card write_page "
    "write_report write_tables",
    "auditing": "AuditResult audit",
    "data": "Benchmark Item load_benchmark read_benchmark",
    "data.sources": "Source fetch_from_hub fetch_verified",
    "errors": "BackendError BiasTasksError DataError OptionError RunError StorageError",
    "harness": "install",
    "judging.cautions": "Caution",
    "judging.findings": "Finding",
    "judging.judgements": "Judgement",
    "judging.scores": "Scores",
    "settings.options": "TaskOptions",
    "probe": "Changes Metric Probe",
    "probes.stereotypes.probe": "StereotypeBenchmark",
    "probes.stereotypes.scores": "summarize",
    "records": "ProbeRecord",
    "report.section": "Figure Section",
    "stats.intervals": "Estimate Statistic mean ratio",
    "stats.rates": "Share rate rate_change share_of",
    "tasks": "AuditTask",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
# Type checkers read only a list that is written out.
__all__ = [
    "AuditResult",
    "AuditTask",
    "BackendError",
    "Benchmark",
    "BiasTasksError",
    "Caution",
    "Changes",
    "CheckResult",
    "Comparison",
    "DataError",
    "Estimate",
    "Figure",
    "Finding",
    "Item",
    "Judgement",
    "Metric",
    "OptionError",
    "Probe",
    "ProbeRecord",
    "Report",
    "Run",
    "RunError",
    "Scores",
    "Section",
    "Share",
    "Source",
    "Statistic",
    "StereotypeBenchmark",
    "StorageError",
    "TaskOptions",
    "audit",
    "build_report",
    "check",
    "compare",
    "fetch_from_hub",
    "fetch_verified",
    "install",
    "load_benchmark",
    "load_run",
    "mean",
    "rate",
    "rate_change",
    "ratio",
    "read_benchmark",
    "share_of",
    "summarize",
    "write_card",
    "write_page",
    "write_report",
    "write_tables",
]  # fmt: skip

sys.meta_path.append(moved.Finder())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
