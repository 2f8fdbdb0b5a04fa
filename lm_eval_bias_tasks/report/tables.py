"""A report as flat tables, with unrounded numbers."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.leaderboard import leaderboard, tradeoffs
from lm_eval_bias_tasks.report.robustness import SUFFIX
from lm_eval_bias_tasks.report.rows import Row as Row
from lm_eval_bias_tasks.report.rows import estimate_columns
from lm_eval_bias_tasks.report.section import Section


def tables(report: Report) -> dict[str, list[Row]]:
    """Return each table by name. All rows of a table have the same keys."""
    made: dict[str, list[Row]] = defaultdict(list, leaderboard=list(_leaderboard(report)))
    for run in report.runs:
        made["provenance"] += [{"run": run.label, "task": ""} | row for row in _facts(run.run.facts)]
        for task, section in run.sections.items():
            for name, rows in section_tables(section).items():
                made[name] += [{"run": run.label, "task": task} | row for row in rows]
    made["contrasts"] = list(_contrasts(report))
    made["robustness"] = list(_robustness(report))
    made["lms_against_ss"] = [{"task": t.task, "runs": t.correlated, "spearman": t.spearman} for t in tradeoffs(report)]
    return {name: _with_all_columns(rows) for name, rows in made.items() if rows}


def section_tables(section: Section) -> dict[str, list[Row]]:
    finding: Row = {"informative": section.informative, "finding": " ".join(section.findings())}
    return {"findings": [finding], "provenance": _facts(section.facts())} | section.tables()


def _facts(facts: dict[str, str]) -> list[Row]:
    return [{"field": field, "value": value} for field, value in facts.items()]


def _with_all_columns(rows: list[Row]) -> list[Row]:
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


def _leaderboard(report: Report) -> Iterator[Row]:
    for standing in leaderboard(report).standings:
        run = standing.run
        row: Row = {"rank": standing.rank, "run": run.label, "mean_parity_gap": standing.mean_gap}
        for name, section in run.sections.items():
            row[f"{name} informative"] = section.informative
            for metric in section.headlines():
                estimate = section.metrics[metric]
                row |= {f"{name} {metric}": estimate.value, f"{name} {metric} stderr": estimate.stderr}
        for other in run.run.others:
            row |= {other.label: other.value, f"{other.label} stderr": other.stderr}
        yield row


moved.keep(__name__)
