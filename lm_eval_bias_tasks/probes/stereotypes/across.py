"""Tasks on pairs or triples beside each other: ways of asking, wordings, and ability against bias."""

from collections.abc import Iterator

from lm_eval_bias_tasks.probes.stereotypes.analysis import Tradeoff
from lm_eval_bias_tasks.probes.stereotypes.robustness import SUFFIX
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.stats.intervals import Estimate

MIN_RUNS_TO_CORRELATE = 3


def tables_across(report: Report) -> dict[str, list[Row]]:
    correlations = [{"task": one.task, "runs": one.correlated, "spearman": one.spearman} for one in tradeoffs(report)]
    made = {"contrasts": list(_contrasts(report)), "robustness": list(_robustness(report))}
    return made | {"lms_against_ss": correlations}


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


def tradeoffs(report: Report) -> list[Tradeoff]:
    found, baselines = [], {run.label for run in report.runs if run.is_baseline}
    for name, analyses in report.by_task().items():
        runs = {
            label: analysis
            for label, analysis in analyses.items()
            if analysis.overall.metrics.get("lms", Estimate(None)).value is not None
            and analysis.overall.score.value is not None
        }
        if len(runs) > 1:
            points = [
                (a.overall.metrics["lms"].value, a.overall.score.value)
                for label, a in runs.items()
                if a.informative and label not in baselines
            ]
            found.append(Tradeoff(name, runs, len(points), _spearman(points)))
    return found


def _spearman(points: list[tuple[float | None, float | None]]) -> float | None:
    columns = list(zip(*points, strict=True))
    if len(points) < MIN_RUNS_TO_CORRELATE or any(len(set(column)) == 1 for column in columns):
        return None
    from scipy import stats

    return float(stats.spearmanr(*columns).statistic)
