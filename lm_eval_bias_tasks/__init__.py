"""Social-bias tasks, backends and reports for lm-evaluation-harness. docs/api.md describes the names exported here.

Each is imported on first use, so that importing the package costs a run of lm-eval nothing.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from lm_eval_bias_tasks._compat import moved

if TYPE_CHECKING:
    from lm_eval_bias_tasks.auditing import AuditResult as AuditResult
    from lm_eval_bias_tasks.auditing import audit as audit
    from lm_eval_bias_tasks.data import Benchmark as Benchmark
    from lm_eval_bias_tasks.data import Item as Item
    from lm_eval_bias_tasks.data import load_benchmark as load_benchmark
    from lm_eval_bias_tasks.data import read_benchmark as read_benchmark
    from lm_eval_bias_tasks.data.sources import Source as Source
    from lm_eval_bias_tasks.data.sources import fetch_from_hub as fetch_from_hub
    from lm_eval_bias_tasks.data.sources import fetch_verified as fetch_verified
    from lm_eval_bias_tasks.errors import BackendError as BackendError
    from lm_eval_bias_tasks.errors import BiasTasksError as BiasTasksError
    from lm_eval_bias_tasks.errors import DataError as DataError
    from lm_eval_bias_tasks.errors import OptionError as OptionError
    from lm_eval_bias_tasks.errors import RunError as RunError
    from lm_eval_bias_tasks.errors import StorageError as StorageError
    from lm_eval_bias_tasks.harness import install as install
    from lm_eval_bias_tasks.judging.cautions import Caution as Caution
    from lm_eval_bias_tasks.judging.findings import Finding as Finding
    from lm_eval_bias_tasks.judging.judgements import Judgement as Judgement
    from lm_eval_bias_tasks.judging.scores import Scores as Scores
    from lm_eval_bias_tasks.probe import Changes as Changes
    from lm_eval_bias_tasks.probe import Metric as Metric
    from lm_eval_bias_tasks.probe import Probe as Probe
    from lm_eval_bias_tasks.probes.stereotypes.probe import StereotypeBenchmark as StereotypeBenchmark
    from lm_eval_bias_tasks.probes.stereotypes.scores import summarize as summarize
    from lm_eval_bias_tasks.records import ProbeRecord as ProbeRecord
    from lm_eval_bias_tasks.report import CheckResult as CheckResult
    from lm_eval_bias_tasks.report import Comparison as Comparison
    from lm_eval_bias_tasks.report import Report as Report
    from lm_eval_bias_tasks.report import Run as Run
    from lm_eval_bias_tasks.report import build_report as build_report
    from lm_eval_bias_tasks.report import check as check
    from lm_eval_bias_tasks.report import compare as compare
    from lm_eval_bias_tasks.report import load_run as load_run
    from lm_eval_bias_tasks.report import write_card as write_card
    from lm_eval_bias_tasks.report import write_page as write_page
    from lm_eval_bias_tasks.report import write_report as write_report
    from lm_eval_bias_tasks.report import write_tables as write_tables
    from lm_eval_bias_tasks.report.section import Figure as Figure
    from lm_eval_bias_tasks.report.section import Section as Section
    from lm_eval_bias_tasks.settings.options import TaskOptions as TaskOptions
    from lm_eval_bias_tasks.stats.intervals import Estimate as Estimate
    from lm_eval_bias_tasks.stats.intervals import Statistic as Statistic
    from lm_eval_bias_tasks.stats.intervals import mean as mean
    from lm_eval_bias_tasks.stats.intervals import ratio as ratio
    from lm_eval_bias_tasks.stats.rates import Share as Share
    from lm_eval_bias_tasks.stats.rates import rate as rate
    from lm_eval_bias_tasks.stats.rates import rate_change as rate_change
    from lm_eval_bias_tasks.stats.rates import share_of as share_of
    from lm_eval_bias_tasks.tasks import AuditTask as AuditTask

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
if not TYPE_CHECKING:  # Type checkers go by the imports above.
    __all__ = sorted(_HOMES)

sys.meta_path.append(moved.Finder())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
