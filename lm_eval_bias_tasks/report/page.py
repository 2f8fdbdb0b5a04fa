"""The report as one HTML page that fetches nothing and runs no script."""

import os
from pathlib import Path

import jinja2

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.data import compass
from lm_eval_bias_tasks.data.items import TITLES
from lm_eval_bias_tasks.data.sources import SOURCES
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.report import audit_wording, wording
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.audit_plots import AuditPlotter
from lm_eval_bias_tasks.report.audit_tables import audit_provenance
from lm_eval_bias_tasks.report.leaderboard import leaderboard, tradeoffs
from lm_eval_bias_tasks.report.tables import leaderboard_columns, leaderboard_metrics, provenance
from lm_eval_bias_tasks.stats import METRICS


def write_page(report: Report, path: str | os.PathLike[str]) -> None:
    write_atomically(Path(path), render_page(report))


def template_environment(*folders: Path) -> jinja2.Environment:
    """For the report's templates, and for those in `folders` that build on them."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        METRICS=METRICS,
        MEANINGS=wording.MEANINGS,
        number=wording.number,
        interval=wording.interval,
        verdict=wording.verdict,
        findings=wording.findings,
        AUDIT_MEANINGS=audit_wording.AUDIT_MEANINGS,
        audit_findings=audit_wording.audit_findings,
        headline_metrics=audit_wording.headline_metrics,
        provenance=provenance,
        audit_provenance=audit_provenance,
        leaderboard_columns=leaderboard_columns,
        leaderboard_metrics=leaderboard_metrics,
    )
    return environment


def render_page(report: Report) -> str:
    stored = [task.provenance for run in report.runs for task in run.run.tasks.values()]
    audits = [task.provenance for run in report.runs for task in run.run.audits.values()]
    benchmarks = sorted({provenance.benchmark for provenance in stored if provenance.standard_data})
    return (
        template_environment()
        .get_template("report.html")
        .render(
            report=report,
            by_task=report.by_task(),
            by_audit=report.by_audit(),
            audit_kinds={provenance.audit for provenance in audits},
            board=leaderboard(report),
            tradeoffs=tradeoffs(report),
            other_labels=list(dict.fromkeys(other.label for run in report.runs for other in run.run.others)),
            plotter=AuditPlotter([run.label for run in report.runs]),
            paraphrased=any("paraphrases" in provenance.protocol for provenance in stored),
            credits={TITLES[name]: SOURCES[name] for name in benchmarks},
            compass_credit=compass.CREDIT * any(a.audit == "prism" and a.standard_data for a in audits),
            version=__version__,
        )
    )
