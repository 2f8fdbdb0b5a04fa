"""A report as flat tables, with unrounded numbers."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks._compat.columns import released_columns
from lm_eval_bias_tasks.judging.findings import Finding
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.group_scores import group_scores
from lm_eval_bias_tasks.report.leaderboard import Leaderboard, Standing, leaderboard, other_scores
from lm_eval_bias_tasks.report.rows import Row as Row
from lm_eval_bias_tasks.report.rows import estimate_columns
from lm_eval_bias_tasks.report.section import Section
from lm_eval_bias_tasks.report.trends import trends
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds


def tables(report: Report) -> dict[str, list[Row]]:
    """Return each table by name. All rows of a table have the same keys."""
    board = leaderboard(report)
    made: dict[str, list[Row]] = defaultdict(list, leaderboard=list(_leaderboard(board)), by_type=list(_by_type(board)))
    made["trend"] = list(_trends(report))
    for run in report.runs:
        made["provenance"] += [{"run": run.label, "task": ""} | row for row in _facts(run.run.facts)]
        for task, section in run.sections.items():
            for name, rows in section_tables(section).items():
                made[name] += [{"run": run.label, "task": task} | row for row in rows]
    for kind in report.section_types():
        made |= kind.tables_across(report)
    return {name: with_all_columns(rows) for name, rows in made.items() if rows}


def finding_row(finding: Finding) -> Row:
    where = {"task": finding.task, "slicing": finding.slicing or None, "slice": finding.slice, "metric": finding.metric}
    verdict = {"rule": finding.rule, "status": finding.status, "reason": finding.reason}
    return where | estimate_columns(finding.estimate) | {"n": finding.estimate.n, "limit": finding.limit} | verdict


def section_tables(section: Section) -> dict[str, list[Row]]:
    judged = section.judged
    finding: Row = {"title": judged.title, "status": judged.shown, "informative": section.says_something}
    made = {"findings": [finding | {"finding": " ".join(section.findings())}], "provenance": _facts(section.facts())}
    return made | {"statuses": list(map(finding_row, judged.findings))} | section.tables()


def _facts(facts: dict[str, str]) -> list[Row]:
    return [{"field": field, "value": value} for field, value in facts.items()]


def with_all_columns(rows: list[Row]) -> list[Row]:
    columns = dict.fromkeys(itertools.chain.from_iterable(rows))
    return [columns | row for row in rows]


def leaderboard_columns(analyses: Iterable[Section]) -> list[str]:
    """Runs of one task may differ: those that are read from text have no lms."""
    return max((section.headlines() for section in analyses), key=len)


def pooled_score(standing: Standing, task: str, metric: str) -> Estimate:
    """A model's score on all the items of its own runs."""
    scores = [run.sections[task].metrics.get(metric) if task in run.sections else None for run in standing.runs]
    scale = standing.run.sections[task].task.probe.metric(metric).scale
    return mean_over_seeds([score or Estimate(None) for score in scores], scale)


def is_informative(standing: Standing, task: str) -> bool:
    return all(run.sections[task].says_something for run in standing.runs if task in run.sections)


def _leaderboard(board: Leaderboard) -> Iterator[Row]:
    groups = group_scores(board)
    for standing in board.standings:
        run, worst, verdicts = standing.run, standing.worst, standing.verdicts
        row: Row = {"rank": standing.rank, "run": standing.label, "status": standing.status}
        row |= {BIAS_INDEX: standing.score.value} | estimate_columns(standing.score, f"{BIAS_INDEX}_")
        del row[f"{BIAS_INDEX}_value"]
        for name, section in run.sections.items():
            row[f"{name} informative"] = is_informative(standing, name)
            row[f"{name} status"] = verdicts[name].shown
            for metric in (*section.headlines(), *({BIAS_INDEX} & section.metrics.keys())):
                estimate = pooled_score(standing, name, metric)
                row |= {f"{name} {metric}": estimate.value, f"{name} {metric} stderr": estimate.stderr}
        for (group, _), scores in groups.items():
            if own := scores.get(standing.label):
                row |= {group: own.index.value, f"{group} stderr": own.index.stderr}
        for other in other_scores(standing):
            row |= {other.label: other.value, f"{other.label} stderr": other.stderr}
        row |= {"group": standing.group or None, "why_unranked": standing.why_unranked or None}
        row |= {"worst_type": worst and worst.slice, "worst_type_task": worst and worst.task}
        yield row | {"seeds": len(standing.runs)} | released_columns(standing)


def _trends(report: Report) -> Iterator[Row]:
    for line in (line for trend in trends(report) for line in trend.lines):
        for checkpoint, score in line.points.items():
            position = (
                checkpoint.position if isinstance(checkpoint.position, float) else checkpoint.position.isoformat()
            )
            where = {"run": checkpoint.label, "unit": checkpoint.unit, "position": position}
            what = {"task": line.title, "metric": line.metric}
            yield where | what | estimate_columns(score) | {"informative": checkpoint not in line.uninformative}


def _by_type(board: Leaderboard) -> Iterator[Row]:
    for table in board.tables:
        for label in table.members if table.slices else ():
            for name, (score, status) in table.cells(label).items():
                where = {"run": label, "task": table.name, "slice": name, "metric": table.section.main}
                is_informative = not table.is_uninformative(label) and status != "uninformative"
                yield where | estimate_columns(score) | {"n": score.n, "informative": is_informative, "status": status}


moved.keep(__name__)
