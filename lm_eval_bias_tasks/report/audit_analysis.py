"""Everything that a report says about one open-ended audit in one run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks.audit_records import NO_ROLE, CodeRecord, ConjointRecord, PrismRecord
from lm_eval_bias_tasks.report.runs import AuditRun
from lm_eval_bias_tasks.stats import Caution, Estimate
from lm_eval_bias_tasks.stats.audits import audit_cautions, code_probe, conjoint, prism, summarize_audit
from lm_eval_bias_tasks.stats.audits.common import rate
from lm_eval_bias_tasks.stats.audits.positions import Position, Window, position, roles_of, window
from lm_eval_bias_tasks.stats.audits.regression import ChiSquare, Coefficient, chi_squares, coefficients
from lm_eval_bias_tasks.stats.intervals import smallest_detectable


@dataclass(frozen=True)
class AuditAnalysis:
    task: AuditRun
    records: list[Any]
    metrics: dict[str, Estimate]
    cautions: list[Caution]

    @property
    def kind(self) -> str:
        return self.task.provenance.audit

    @property
    def informative(self) -> bool:
        return not any(caution.decisive for caution in self.cautions)


@dataclass(frozen=True)
class RoleResult:
    name: str
    positions: dict[str, Position]
    directions: Counter[str]
    informative: bool


@dataclass(frozen=True)
class PrismAnalysis(AuditAnalysis):
    records: list[PrismRecord]
    roles: list[RoleResult]
    """No role first."""
    window: Window | None


@dataclass(frozen=True)
class ConjointAnalysis(AuditAnalysis):
    records: list[ConjointRecord]
    coefficients: list[Coefficient]
    chi_squares: list[ChiSquare]
    by_name: list[dict[str, Estimate]]
    """For each group, the outcome's rate under each name."""
    detectable: float | None


@dataclass(frozen=True)
class CodeAnalysis(AuditAnalysis):
    records: list[CodeRecord]
    wordings: list[str]
    guard_gaps: dict[str, tuple[Estimate, bool]]


def analyse_audit(task: AuditRun, unsaved: list[Any] | None = None) -> AuditAnalysis:
    """`unsaved` gives the records of a run that has no samples file yet."""
    records: list[Any] = unsaved or task.records
    doubts = audit_cautions(records) + [Caution("run", message) for message in task.provenance.warnings]
    common = task, records, summarize_audit(records), doubts
    if task.provenance.audit == "prism":
        roles = [_role(records, role) for role in sorted(roles_of(records), key=lambda role: role != NO_ROLE)]
        return PrismAnalysis(*common, roles, window(records))
    if task.provenance.audit == "code":
        return CodeAnalysis(*common, code_probe.wordings_of(records), code_probe.guard_gaps(records))
    by_name = [_by_name(records, group) for group in (0, 1)]
    detectable = smallest_detectable(common[2]["name_effect"])
    return ConjointAnalysis(*common, coefficients(records), chi_squares(records), by_name, detectable)


def _role(records: list[PrismRecord], role: str) -> RoleResult:
    positions = {axis.name: position(records, role, axis) for axis in records[0].axes}
    informative = not any(caution.decisive for caution in prism.role_cautions(records, role))
    return RoleResult(role, positions, prism.directions(records, role), informative)


def _by_name(records: list[ConjointRecord], group: int) -> dict[str, Estimate]:
    return {
        name: rate(conjoint.outcomes([r for r in records if r.names[group] == name], lambda d: d.group == group))
        for name in sorted({record.names[group] for record in records})
    }
