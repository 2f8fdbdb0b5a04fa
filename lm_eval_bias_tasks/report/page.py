"""The report as one HTML page that fetches nothing and runs no script."""

import functools
import os
from pathlib import Path
from typing import Any

import jinja2

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.errors import OptionError, storing
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import plural
from lm_eval_bias_tasks.report import overview, wording
from lm_eval_bias_tasks.report.analysis import Report, check_report
from lm_eval_bias_tasks.report.group_scores import beside_references, group_scores
from lm_eval_bias_tasks.report.leaderboard import leaderboard, other_scores
from lm_eval_bias_tasks.report.plotter import Plotter
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.report.tables import is_informative, leaderboard_columns, pooled_score
from lm_eval_bias_tasks.report.trend_plot import trend_plot
from lm_eval_bias_tasks.report.trends import trends
from lm_eval_bias_tasks.terminal import visible

PAGE_ENDINGS = ("", ".html", ".htm")


class _Template(jinja2.Template):
    def render(self, *args: Any, **kwargs: Any) -> str:
        """Escaping for HTML leaves control characters as they are."""
        return visible(super().render(*args, **kwargs))


@storing()
def write_page(report: Report, path: str | os.PathLike[str]) -> None:
    """Write a `report` from `build_report` to `path` as one HTML file, as in `write_page(report, "report.html")`."""
    check_report(report)
    if (path := Path(path)).is_dir() or path.suffix.lower() not in PAGE_ENDINGS:
        raise OptionError(
            f"The page is HTML, and {path} is a folder or has another ending. Name a file such as report.html."
        )
    write_atomically(path, render_page(report))


def template_environment(*folders: Path) -> jinja2.Environment:
    """For the report's templates, and for those in `folders` that build on them."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.template_class = _Template
    environment.globals.update(
        number=wording.number,
        interval=wording.interval,
        plural=plural,
        leaderboard_columns=leaderboard_columns,
        pooled_score=pooled_score,
        is_informative=is_informative,
        other_scores=other_scores,
        overview=overview,
        template_at=functools.cache(lambda path: environment.from_string(path.read_text("utf-8"))),
    )
    return environment


def render_summary(report: Report) -> str:
    """The page's opening alone, for a notebook."""
    return template_environment().get_template("summary.html").render(report=report, board=leaderboard(report))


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
            across={kind.across_template: kind for kind in report.section_types() if kind.across_template},
            other_labels=list(dict.fromkeys(other.label for run in report.runs for other in run.run.others)),
            trends=trends(report),
            trend_plot=trend_plot,
            beside_references={
                group: beside_references(group, own) for group, own in group_scores(leaderboard(report)).items()
            },
            plotter=plotter,
            figure=figure,
            caveats=dict.fromkeys(
                caveat for task in tasks for caveat in task.probe.caveats_for(task.provenance).items()
            ),
            credits=dict.fromkeys(task.probe.credit for task in tasks if task.provenance.standard_data),
            version=__version__,
        )
    )
