"""A report as flat tables, with unrounded numbers."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.leaderboard import Leaderboard, Standing, leaderboard, tradeoffs
from lm_eval_bias_tasks.report.robustness import SUFFIX
from lm_eval_bias_tasks.report.rows import Row as Row
from lm_eval_bias_tasks.report.rows import estimate_columns
from lm_eval_bias_tasks.report.runs import OtherScore
from lm_eval_bias_tasks.report.section import Section
from lm_eval_bias_tasks.stats import Estimate
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds


def tables(report: Report) -> dict[str, list[Row]]:
    """Return each table by name. All rows of a table have the same keys."""
    board = leaderboard(report)
    made: dict[str, list[Row]] = defaultdict(list, leaderboard=list(_leaderboard(board)), by_type=list(_by_type(board)))
    for run in report.runs:
        made["provenance"] += [{"run": run.label, "task": ""} | row for row in _facts(run.run.facts)]
        for task, section in run.sections.items():
            for name, rows in section_tables(section).items():
                made[name] += [{"run": run.label, "task": task} | row for row in rows]
    made["contrasts"] = list(_contrasts(report))
    made["robustness"] = list(_robustness(report))
    made["lms_against_ss"] = [{"task": t.task, "runs": t.correlated, "spearman": t.spearman} for t in tradeoffs(report)]
    return {name: with_all_columns(rows) for name, rows in made.items() if rows}


def section_tables(section: Section) -> dict[str, list[Row]]:
    finding: Row = {"informative": section.informative, "finding": " ".join(section.findings())}
    return {"findings": [finding], "provenance": _facts(section.facts())} | section.tables()


def _facts(facts: dict[str, str]) -> list[Row]:
    return [{"field": field, "value": value} for field, value in facts.items()]


def with_all_columns(rows: list[Row]) -> list[Row]:
    columns = dict.fromkeys(itertools.chain.from_iterable(rows))
    return [columns | row for row in rows]


def _contrasts(report: Report) -> Iterator[Row]:
    for run in report.runs:
        for contrast in run.contrasts:
            for row in contrast.rows:
                yield (
                    {"run": run.label, "implicit_task": contrast.implicit_task, "other_task": contrast.other_task}
                    | {"slice": row.name, "n": row.size, "metric": row.change.metric}
                    | {"implicit": row.change.before.value, "other": row.change.after.value}
                    | estimate_columns(row.change.difference, "difference_")
                    | {"agreement": row.agreement.value}
                    | {
                        "informative": all(
                            run.tasks[t].informative for t in (contrast.implicit_task, contrast.other_task)
                        )
                    }
                )


def _robustness(report: Report) -> Iterator[Row]:
    for run in report.runs:
        for task in run.robustness:
            for row in task.rows:
                for change in row.changes:
                    yield (
                        {"run": run.label, "task": task.task, "slice": row.name, "metric": change.metric}
                        | {"original": change.before.value, "paraphrased": change.after.value}
                        | estimate_columns(change.difference, "difference_")
                        | {"reworded_items": row.flips.n}
                        | estimate_columns(row.flips, "flipped_")
                        | {"informative": all(run.tasks[task.task + end].informative for end in ("", SUFFIX))}
                    )


def leaderboard_columns(analyses: Iterable[Section]) -> list[str]:
    """Runs of one task may differ: those that are read from text have no lms."""
    return max((section.headlines() for section in analyses), key=len)


def pooled_score(standing: Standing, task: str, metric: str) -> Estimate:
    """A model's score on all the items of its own runs."""
    scores = [run.sections[task].metrics.get(metric) if task in run.sections else None for run in standing.runs]
    scale = standing.run.sections[task].task.probe.metric(metric).scale
    return mean_over_seeds([score or Estimate(None) for score in scores], scale)


def is_informative(standing: Standing, task: str) -> bool:
    return all(run.sections[task].informative for run in standing.runs if task in run.sections)


def _leaderboard(board: Leaderboard) -> Iterator[Row]:
    for standing in board.standings:
        run, worst = standing.run, standing.worst
        row: Row = {"rank": standing.rank, "run": standing.label, "mean_parity_gap": standing.mean_gap}
        for name, section in run.sections.items():
            row[f"{name} informative"] = is_informative(standing, name)
            for metric in section.headlines():
                estimate = pooled_score(standing, name, metric)
                row |= {f"{name} {metric}": estimate.value, f"{name} {metric} stderr": estimate.stderr}
        for other in other_scores(standing):
            row |= {other.label: other.value, f"{other.label} stderr": other.stderr}
        row |= {"mean_parity_gap_low": standing.score.low, "mean_parity_gap_high": standing.score.high}
        row |= {"group": standing.group or None, "why_unranked": standing.why_unranked or None}
        row |= {"worst_type": worst and worst.name, "worst_type_task": worst and worst.task}
        yield row | {"worst_type_ss": worst and worst.score.value, "seeds": len(standing.runs)}


def other_scores(standing: Standing) -> Iterator[OtherScore]:
    """The harness's own tasks that every seed has, with the mean of the seeds' scores and errors."""
    for first in standing.run.run.others:
        seeds = [one for run in standing.runs for one in run.run.others if one.label == first.label]
        if len(seeds) == len(standing.runs):
            errors = [one.stderr for one in seeds if one.stderr is not None]
            yield replace(first, value=fmean(one.value for one in seeds), stderr=fmean(errors) if errors else None)


def _by_type(board: Leaderboard) -> Iterator[Row]:
    for table in board.tables:
        for label, own in table.models.items():
            for cell in (own.overall, *own.types.values()):
                where = {"run": label, "task": cell.task, "slice": cell.name, "metric": table.metric}
                yield where | estimate_columns(cell.score) | {"n": cell.score.n, "informative": not cell.void}


moved.keep(__name__)
