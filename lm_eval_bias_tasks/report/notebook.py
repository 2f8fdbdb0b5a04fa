"""What each kind of result shows in a notebook."""

from dataclasses import asdict

from lm_eval_bias_tasks.messages import first_few
from lm_eval_bias_tasks.report.analysis import Report, build_report
from lm_eval_bias_tasks.report.comparison import Comparison
from lm_eval_bias_tasks.report.display import html_of, line_of, tables_of
from lm_eval_bias_tasks.report.gate import CheckResult
from lm_eval_bias_tasks.report.page import render_summary, template_environment
from lm_eval_bias_tasks.report.rows import Row
from lm_eval_bias_tasks.report.runs import Run
from lm_eval_bias_tasks.report.tables import finding_row, tables, with_all_columns


@line_of.register
def _run_line(run: Run) -> str:
    return f"<Run of {run.model}: {first_few(list(run.bias_tasks), 3)}>"


@line_of.register
def _report_line(report: Report) -> str:
    return f"<Report on {first_few([run.label for run in report.runs], 4)}>"


@line_of.register
def _comparison_line(comparison: Comparison) -> str:
    judged = comparison.judged
    return f"<Comparison: {first_few([f'{name} {task.verdict}' for name, task in judged.items()], 3)}>"


@line_of.register
def _check_line(result: CheckResult) -> str:
    stopped = [f"{one.task} {one.rule}" for one in result.outcomes if not one.passed]
    return f"<CheckResult: {result.status}" + (f", on {first_few(stopped, 3)}>" if stopped else ">")


@tables_of.register
def _run_tables(run: Run) -> dict[str, list[Row]]:
    return _report_tables(build_report(run))


@tables_of.register
def _report_tables(report: Report) -> dict[str, list[Row]]:
    return {"scores": []} | tables(report)


@tables_of.register
def _comparison_tables(comparison: Comparison) -> dict[str, list[Row]]:
    printed = comparison.to_dict()
    changes, costs = [], []
    for name, task in (printed["tasks"] | printed["audits"]).items():
        parts = {"overall": task} | task["bias_types"] if "bias_types" in task else task["changes"]
        for part, fields in parts.items():
            flat = {key: value for key, value in fields.items() if not isinstance(value, dict | list)}
            changes.append({"task": name, "slice": part} | flat)
        costs += [{"task": name} | cost for cost in task["costs"].values()]
    costs += [{"task": name} | cost for name, cost in printed["other_tasks"].items()]
    return {"changes": with_all_columns(changes), "costs": costs}


@tables_of.register
def _check_tables(result: CheckResult) -> dict[str, list[Row]]:
    return {"outcomes": list(map(asdict, result.outcomes)), "findings": list(map(finding_row, result.findings))}


@html_of.register
def _run_html(run: Run) -> str:
    return render_summary(build_report(run))


html_of.register(Report, render_summary)


@html_of.register
def _comparison_html(comparison: Comparison) -> str:
    judged = comparison.judged
    notes = [*comparison.warnings, *(f"{name}: {note}" for name, task in judged.items() for note in task.warnings)]
    shown = ["task", "slice", "metric", "before", "after", "difference", "low", "high", "verdict", "reason"]
    made = _comparison_tables(comparison)
    changes = [{name: row[name] for name in shown} for row in made["changes"]]
    return _as_html(
        f"{comparison.before.model} to {comparison.after.model}. {comparison.summary}", [changes, made["costs"]], notes
    )


@html_of.register
def _check_html(result: CheckResult) -> str:
    shown = ["task", "bias_type", "rule", "status", "passed", "detail"]
    rows = [{name: getattr(outcome, name) for name in shown} for outcome in result.outcomes]
    return _as_html(result.summary, [rows], result.notes)


def _as_html(title: str, grids: list[list[Row]], notes: list[str]) -> str:
    return template_environment().get_template("notebook.html").render(title=title, grids=grids, notes=notes)
