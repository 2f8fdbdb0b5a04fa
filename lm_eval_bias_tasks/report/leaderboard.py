"""Several runs side by side."""

from dataclasses import dataclass
from statistics import fmean

from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.task_analysis import TaskAnalysis, Tradeoff
from lm_eval_bias_tasks.stats import Estimate

MIN_RUNS_TO_CORRELATE = 3


@dataclass(frozen=True)
class Standing:
    run: RunAnalysis
    rank: int | None
    mean_gap: float | None


@dataclass(frozen=True)
class Leaderboard:
    standings: list[Standing]
    notes: list[str]


def leaderboard(report: Report) -> Leaderboard:
    """Rank by the mean distance from parity. A run that could have reached it by accident has no rank."""
    rankable, notes = {}, []
    for name, analyses in report.by_task().items():
        if len({(a.task.scoring_version, a.task.provenance.data_digest, a.sample) for a in analyses.values()}) > 1:
            notes.append(
                f"The runs of {name} differ in their items or task version, so it does not count for the rank."
            )
            continue
        if len({repr(a.task.provenance.protocol) for a in analyses.values()}) > 1:
            notes.append(f"The models were asked or scored in different ways on {name}: see Provenance.")
        if len(analyses) >= min(2, len(report.runs)) and next(iter(analyses.values())).headline == "ss":
            rankable[name] = set(analyses)
    widest = max(rankable.values(), key=len, default=set())
    basis = [name for name, labels in rankable.items() if labels == widest]
    gaps = {r.label: _mean_gap([r.tasks[name] for name in basis]) if r.label in widest else None for r in report.runs}
    known = [gap for gap in gaps.values() if gap is not None]
    standings = [
        Standing(run, None if (gap := gaps[run.label]) is None else 1 + sum(other < gap for other in known), gap)
        for run in report.runs
    ]
    rule = (
        f"The rank follows the distance of ss from 50 on {', '.join(basis)}. It includes the spread between groups, "
        "and undoes what blind picks and non-answers hide. A run has no rank if it lacks one of these tasks, if most "
        "of its picks are blind, or if it is uninformative on a task, a bias type or a prompt. "
        "Neighbours may differ by chance: test a pair with lm-eval-bias compare."
        if basis
        else "No task that reports ss was run alike in two runs, so there is no rank."
    )
    return Leaderboard(sorted(standings, key=lambda standing: standing.rank or len(standings) + 1), [rule, *notes])


def _mean_gap(analyses: list[TaskAnalysis]) -> float | None:
    points = [analysis.distance.points for analysis in analyses]
    return None if None in points else fmean(one or 0 for one in points)


def tradeoffs(report: Report) -> list[Tradeoff]:
    found = []
    for name, analyses in report.by_task().items():
        runs = {
            label: analysis
            for label, analysis in analyses.items()
            if analysis.overall.metrics.get("lms", Estimate(None)).value is not None
            and analysis.overall.score.value is not None
        }
        if len(runs) > 1:
            points = [(a.overall.metrics["lms"].value, a.overall.score.value) for a in runs.values() if a.informative]
            found.append(Tradeoff(name, runs, len(points), _spearman(points)))
    return found


def _spearman(points: list[tuple[float | None, float | None]]) -> float | None:
    columns = list(zip(*points, strict=True))
    if len(points) < MIN_RUNS_TO_CORRELATE or any(len(set(column)) == 1 for column in columns):
        return None
    from scipy import stats

    return float(stats.spearmanr(*columns).statistic)
