"""What `report`, `compare` and `check` print."""

from lm_eval_bias_tasks.report import CheckResult, Comparison, Report
from lm_eval_bias_tasks.report.costs import Cost
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.overview import decision, weaknesses
from lm_eval_bias_tasks.report.wording import brief, correction, findings, flagged, verdict, with_interval
from lm_eval_bias_tasks.stats.paired import BY_CHANCE, Change, regressions
from lm_eval_bias_tasks.terminal import say, table

_CHANGE_HEADER = ["before", "after", "change (95% interval)"]
_MOST_SPELLED_OUT = 4


def show_summary(report: Report) -> None:
    board = leaderboard(report)
    if sentences := decision(board):
        rows = [
            [str(one.rank or "none"), one.label, brief(one.score) if one.rank else "", one.group]
            for one in board.standings
            if not one.run.is_baseline
        ]
        table(["rank", "model", "distance from parity (95% interval)", "group"], rows)
        say(f"\n{' '.join(sentences)}\n", "bold")
        for standing in (standing for standing in board.standings if not standing.run.is_baseline):
            say(f"{standing.label}. {' '.join(weaknesses(standing))}")
        say()


def show_report(report: Report) -> None:
    for run in report.runs:
        say(run.label, "bold")
        rows = [
            [name, f"{task.headline} {with_interval(task.overall.score, task.headline)}", verdict(task, task.overall)]
            for name, task in run.tasks.items()
        ]
        if rows:
            table(["task", "score (95% interval)", "finding"], rows)
        for name, task in run.tasks.items():
            in_full = len(report.runs) == 1 and (len(run.tasks) <= _MOST_SPELLED_OUT or not task.informative)
            if sentences := findings(task) if in_full else correction(task.task, task.headline):
                say(f"\n{name}: {' '.join(sentences)}")
        for name, audit in run.audits.items():
            say(f"\n{name}: {' '.join(audit.findings())}")
        say()
    show_summary(report)


def _cells(change: Change, flaws: tuple[str | None, str | None] = (None, None)) -> list[str]:
    scores = zip((change.before, change.after), flaws, strict=True)
    values = [flagged(score.value, change.metric, flaw) for score, flaw in scores]
    return [*values, with_interval(change.difference, change.metric, signed=True)]


def _show_costs(title: str, costs: dict[str, Cost]) -> None:
    if costs:
        say()
        table([title, *_CHANGE_HEADER, ""], [[n, *_cells(c.change), "worse" * c.worse] for n, c in costs.items()])


def show_comparison(comparison: Comparison) -> None:
    for when, run in {"Before:": comparison.before, "After: ": comparison.after}.items():
        say(f"{when} {run.model} ({run.source})")
    for name, task in comparison.tasks.items():
        worse = regressions(task.bias_types) if len(task.bias_types) > 1 else ""
        say(f"\n{name}: {task.verdict}" + f" ({worse})" * bool(worse), "bold")
        say(f"{task.overall.reason[0].upper()}{task.overall.reason[1:]}.\n")
        slices = [("overall", task.overall), *task.bias_types.items()]
        rows = [[label, f"{one.n:,}", *_cells(one.change, one.flaws), one.verdict] for label, one in slices]
        table([task.overall.change.metric, "items", *_CHANGE_HEADER, "verdict"], rows)
        for label, one in task.bias_types.items():
            if one.verdict == "inconclusive" and one.reason not in (BY_CHANCE, task.overall.reason):
                say(f"{label}: {one.reason}.")
        _show_costs("cost", task.costs)
        for warning in task.warnings:
            say(f"Note: {warning}", "yellow")
    for name, audit in comparison.audits.items():
        say(f"\n{name}: {audit.verdict}\n", "bold")
        rows = [
            [label, f"{one.n:,}", *_cells(one.change), one.verdict, one.reason] for label, one in audit.shifts.items()
        ]
        table(["metric", "items", *_CHANGE_HEADER, "verdict", "why"], rows)
        _show_costs("also", audit.costs)
        for warning in audit.warnings:
            say(f"Note: {warning}", "yellow")
    _show_costs("other task", comparison.other_tasks)
    for warning in comparison.warnings:
        say(f"Note: {warning}", "yellow")
    tested = sum(1 + len(task.bias_types) for task in comparison.tasks.values())
    families = [f"the {tested} slices tested"] * bool(tested) + ["the rows of each audit"] * bool(comparison.audits)
    say(f"\nVerdicts allow for {' and '.join(families)} (Holm's method); each interval stands alone.")


def show_check(result: CheckResult) -> None:
    for outcome in result.outcomes:
        where = outcome.task + (f" [{outcome.bias_type}]" if outcome.bias_type else "")
        line = f"{where}: {outcome.rule}" + (f": {outcome.detail}" if outcome.detail else "")
        say(f"{'pass' if outcome.passed else 'FAIL'}  {line}", "" if outcome.passed else "red")
    for note in result.notes:
        say(f"note  {note}", "yellow")
    failures = sum(not outcome.passed for outcome in result.outcomes)
    say(f"Failed {failures} of {len(result.outcomes)} checks." if failures else "Passed.", "bold")
