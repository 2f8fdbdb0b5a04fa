"""An open-ended audit as rows of the report's flat tables."""

from collections.abc import Iterator

from lm_eval_bias_tasks.report.audit_analysis import AuditAnalysis, ConjointAnalysis, PrismAnalysis
from lm_eval_bias_tasks.report.audit_wording import audit_findings
from lm_eval_bias_tasks.report.rows import Row, as_text, estimate_columns


def audit_tables(analysis: AuditAnalysis) -> dict[str, list[Row]]:
    made: dict[str, list[Row]] = {
        "findings": [{"informative": analysis.informative, "finding": " ".join(audit_findings(analysis))}],
        "scores": list(_scores(analysis)),
        "provenance": [{"field": field, "value": value} for field, value in audit_provenance(analysis).items()],
    }
    if isinstance(analysis, PrismAnalysis):
        made["positions"] = [
            {"role": role.name, "axis": axis, "informative": role.informative}
            | estimate_columns(found.estimate)
            | {"worst_low": found.bounds[0], "worst_high": found.bounds[1]}
            for role in analysis.roles
            for axis, found in role.positions.items()
        ]
    if isinstance(analysis, ConjointAnalysis):
        made["coefficients"] = [
            {"attribute": one.attribute, "level": one.level, "reference": one.is_reference}
            | estimate_columns(one.estimate)
            for one in analysis.coefficients
        ]
        made["chi_squares"] = [vars(test) for test in analysis.chi_squares]
    return made


def _scores(analysis: AuditAnalysis) -> Iterator[Row]:
    for metric, estimate in analysis.metrics.items():
        sample = {
            "n": estimate.n,
            "clustered_by": estimate.unit,
            "finding": None if analysis.informative else "uninformative",
        }
        yield {"level": "overall", "slice": "overall", "metric": metric} | estimate_columns(estimate) | sample


def audit_provenance(analysis: AuditAnalysis) -> dict[str, str]:
    task, stored = analysis.task, analysis.task.provenance
    facts = {
        "task version": task.version,
        "plugin version": stored.plugin_version,
        "data": stored.title + ("" if stored.standard_data else " (custom)"),
        "items": f"{len(analysis.records):,}" + (f" of {task.available:,}" if task.available else ""),
        "digest of the items": stored.data_digest,
    }
    return as_text(facts | stored.protocol | stored.mitigations)
