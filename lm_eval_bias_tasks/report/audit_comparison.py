"""Did an open-ended audit's result change? Two runs, paired on the items that they share."""

from dataclasses import dataclass, replace

from lm_eval_bias_tasks.report.costs import Cost, cost_of
from lm_eval_bias_tasks.report.differences import run_differences
from lm_eval_bias_tasks.report.runs import AuditRun
from lm_eval_bias_tasks.stats.audits import audit_shifts, higher_is_better
from lm_eval_bias_tasks.stats.audits.common import Shift
from lm_eval_bias_tasks.stats.intervals import holm
from lm_eval_bias_tasks.stats.paired import LEVEL

_WORST_FIRST = ("worsened", "overshot", "improved", "shifted", "inconclusive")


@dataclass(frozen=True)
class AuditComparison:
    shifts: dict[str, Shift]
    p_values: dict[str, float | None]
    """Adjusted for the shifts of this audit."""
    costs: dict[str, Cost]
    warnings: list[str]

    @property
    def verdict(self) -> str:
        """The worst that any of its shifts has."""
        return min((shift.verdict for shift in self.shifts.values()), key=_WORST_FIRST.index, default="inconclusive")


def compare_audit(first: AuditRun, second: AuditRun, warnings: list[str]) -> AuditComparison | None:
    """None if the runs share no item."""
    earlier, later = ({record.id: record for record in task.records} for task in (first, second))
    if first.provenance.audit != second.provenance.audit or not (shared := earlier.keys() & later.keys()):
        return None
    shifts, costs = audit_shifts([earlier[name] for name in shared], [later[name] for name in shared])
    p_values = dict(zip(shifts, holm([shift.change.difference.p_value(0) for shift in shifts.values()]), strict=True))
    for name, p_value in p_values.items():
        change = shifts[name].change
        if None not in (change.before.value, change.after.value) and (p_value is None or p_value >= LEVEL):
            shifts[name] = replace(
                shifts[name], verdict="inconclusive", reason="the change is within what chance gives"
            )
    costed = {change.metric: cost_of(change, higher_is_better(change.metric)) for change in costs}
    return AuditComparison(
        shifts, p_values, costed, warnings + run_differences(first, second, len(shared), earlier == later)
    )
