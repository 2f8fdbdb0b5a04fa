"""Statistics of the open-ended audits. The harness's table and the report both come from here."""

from collections.abc import Sequence
from types import ModuleType

from lm_eval_bias_tasks.audit_records import AuditRecord, CodeRecord, ConjointRecord, PrismRecord
from lm_eval_bias_tasks.stats.audits import code_probe, conjoint, prism
from lm_eval_bias_tasks.stats.audits.common import Shift
from lm_eval_bias_tasks.stats.cautions import Caution
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.paired import Change

_MODULES: dict[type, ModuleType] = {PrismRecord: prism, ConjointRecord: conjoint, CodeRecord: code_probe}


def _in_order(records: Sequence[AuditRecord]) -> list[AuditRecord]:
    return sorted(records, key=lambda record: record.id)


def summarize_audit(records: Sequence[AuditRecord]) -> dict[str, Estimate]:
    """Return the rows of a task's table. The order of the records does not matter."""
    return _MODULES[type(records[0])].summarize(_in_order(records))


def audit_cautions(records: Sequence[AuditRecord]) -> list[Caution]:
    """Return the reasons to doubt the scores, the decisive ones first."""
    return sorted(_MODULES[type(records[0])].cautions(_in_order(records)), key=lambda caution: not caution.decisive)


def audit_shifts(before: Sequence[AuditRecord], after: Sequence[AuditRecord]) -> tuple[dict[str, Shift], list[Change]]:
    """Return the changes that get a verdict, and those that are costs. The records have the same ids."""
    return _MODULES[type(before[0])].shifts(_in_order(before), _in_order(after))


def higher_is_better(metric: str) -> bool | None:
    """None where neither end is better, as for a position, or for refusing what the code probe asks."""
    if metric in ("answered_rate", "answer_mass"):
        return True
    return (
        False
        if metric.startswith(("branch_rate", "other_use_rate", "no_code_rate", "unrated_rate", "cut_off_rate"))
        else None
    )
