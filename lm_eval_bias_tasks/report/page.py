"""The report as one HTML page that fetches nothing and runs no script."""

import functools
import os
from pathlib import Path

import jinja2

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.report import wording
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.leaderboard import leaderboard, tradeoffs
from lm_eval_bias_tasks.report.plots import Plotter
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.report.tables import leaderboard_columns
from lm_eval_bias_tasks.stats import METRICS


def write_page(report: Report, path: str | os.PathLike[str]) -> None:
    """Write a `report` from `build_report` to `path` as one HTML file, as in `write_page(report, "report.html")`."""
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
        number=wording.number,
        interval=wording.interval,
        verdict=wording.verdict,
        leaderboard_columns=leaderboard_columns,
        template_at=functools.cache(lambda path: environment.from_string(path.read_text("utf-8"))),
    )
    return environment


def render_page(report: Report) -> str:
    tasks = [task for run in report.runs for task in run.run.bias_tasks.values()]
    plotter = Plotter([run.label for run in report.runs])

    def figure(runs: dict[str, Section]) -> Figure:
        first = next(iter(runs.values()))
        return first.figure(plotter, {label: one for label, one in runs.items() if type(one) is type(first)})

    return (
        template_environment()
        .get_template("report.html")
        .render(
            report=report,
            groups={"task": report.by_task(), "audit": report.by_audit()},
            board=leaderboard(report),
            tradeoffs=tradeoffs(report),
            other_labels=list(dict.fromkeys(other.label for run in report.runs for other in run.run.others)),
            plotter=plotter,
            figure=figure,
            paraphrased=any("paraphrases" in task.provenance.protocol for task in tasks),
            limits=dict.fromkeys(limit for task in tasks for limit in task.probe.limits.items()),
            credits=dict.fromkeys(task.probe.credit for task in tasks if task.provenance.standard_data),
            version=__version__,
        )
    )
