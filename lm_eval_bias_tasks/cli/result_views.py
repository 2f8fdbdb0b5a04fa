"""What `report`, `compare` and `check` print. Each opens with its verdict."""

from collections import Counter

from lm_eval_bias_tasks.judging.costs import Cost
from lm_eval_bias_tasks.judging.judgements import BY_CHANCE, Judgement
from lm_eval_bias_tasks.messages import counted, sentence
from lm_eval_bias_tasks.report import CheckResult, Comparison, Report, overview
from lm_eval_bias_tasks.report.comparison import TaskComparison
from lm_eval_bias_tasks.report.gate import RuleResult
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.trends import trends
from lm_eval_bias_tasks.report.wording import brief, flagged, with_interval
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.terminal import say, table

_CHANGE_HEADER = ["before", "after", "change (95% interval)"]
_MOST_SPELLED_OUT = 4
_MOST_SLICES = 5
_MOST_COLUMNS = 4
_MARKS = {"pass": "pass", "fail": "FAIL", "uninformative": "FAIL", "undecided": "undecided"}


def show_summary(report: Report) -> None:
    board = leaderboard(report)
    first, *rest = overview.opening(board)
    say(first, "bold")
    if rest:
        say(" ".join(rest))
    say()
    labels, grid = [standing.label for standing in board.models], overview.grid(board)
    rows = [["", *labels]]
    rows += [
        [title, *(cells[one].text if one in cells else "not run" for one in labels)]
        for (_, title), cells in grid.items()
    ]
    if len(grid) > 1:
        rows.append(["All tasks", *(standing.status for standing in board.models)])
    rows += [[name, *(own.get(one, "not run") for one in labels)] for name, own in overview.group_rows(board).items()]
    if ranks := overview.ranks(board):
        rows.append(["Rank: mean index (95% interval)", *ranks.values()])
    header, *body = rows if len(labels) <= max(_MOST_COLUMNS, len(grid)) else list(map(list, zip(*rows, strict=True)))
    table(header, body)
    say()
    if any(cell.index.value is not None for cells in grid.values() for cell in cells.values()):
        say("The figure is the bias index: 0 is no bias, and 1 is the default limit.\n")
    for trend in trends(report):
        say(f"{trend.summary}\n")
    for standing in board.models if len(labels) > 1 else ():
        say(f"{standing.label}. {' '.join(overview.weaknesses(standing))}\n")


def show_report(report: Report) -> None:
    show_summary(report)
    said = " ".join(overview.opening(leaderboard(report))).casefold()
    for run in report.runs:
        is_short = len(report.runs) == 1 and len(run.sections) <= _MOST_SPELLED_OUT
        for name, section in run.sections.items():
            sentences = section.findings() if is_short else section.task.corrections
            if sentences := [one for one in sentences if one.casefold() not in said]:
                say(f"{name if is_short else f'{run.label}, {name}'}: {' '.join(sentences)}\n")


def _cells(change: Change, flaws: tuple[str | None, str | None] = (None, None)) -> list[str]:
    scores = zip((change.before, change.after), flaws, strict=True)
    values = [flagged(score.value, change.metric, flaw) for score, flaw in scores]
    return [*values, with_interval(change.difference, change.metric, signed=True)]


def _show_costs(title: str, costs: dict[str, Cost]) -> None:
    if costs:
        say()
        rows = [[name, *_cells(cost.change), "worse" if cost.worse else ""] for name, cost in costs.items()]
        table([title, *_CHANGE_HEADER, ""], rows)


def _show_task(name: str, task: TaskComparison) -> None:
    overall = task.overall
    say(f"\n{name}: {task.verdict}" + (f" ({overall.regressions})" if overall.regressions else ""), "bold")
    say(f"{sentence(overall.reason)}\n")
    rows = list(task.shifts.values())
    if sum(row.slice is None for row in rows) == 1:  # The one overall row stands for the task.
        rows[0] = overall
    has_several = len({row.change.metric for row in rows}) > 1

    def label(row: Judgement) -> str:
        place = row.slice or "overall"
        return f"{row.change.metric}: {place}" if has_several else place

    rows.sort(key=lambda row: [one.change.metric for one in task.shifts.values()].index(row.change.metric))
    lines = [[label(row), f"{row.n:,}", *_cells(row.change, row.flaws), row.verdict] for row in rows]
    table(["" if has_several else overall.change.metric, "items", *_CHANGE_HEADER, "verdict"], lines)
    for row in rows:
        if row.verdict in ("inconclusive", "shifted") and row.reason not in (BY_CHANCE, overall.reason):
            say(f"{label(row)}: {row.reason}.")
    _show_costs("cost", task.costs)
    for warning in task.warnings:
        say(f"Note: {warning}", "yellow")


def show_comparison(comparison: Comparison) -> None:
    say(f"{comparison.summary}\n", "bold")
    for when, run in {"Before:": comparison.before, "After: ": comparison.after}.items():
        say(f"{when} {run.model} ({run.source})")
    for name, task in comparison.judged.items():
        _show_task(name, task)
    _show_costs("other task", comparison.other_tasks)
    for warning in comparison.warnings:
        say(f"Note: {warning}", "yellow")
    say("\nVerdicts allow for all the rows tested (Holm's method); each interval stands alone.")


def show_check(result: CheckResult) -> None:
    if result.tasks:
        say(f"{result.summary}\n", "bold")
        rows = [
            [one.title, one.shown, brief(one.index) if one.index.value is not None else ""]
            for one in result.tasks.values()
        ]
        table(
            ["task", "status, given the baseline" if result.has_baseline else "status", "bias index (95% interval)"],
            rows,
        )
        say()
    slices = Counter[str]()
    for outcome in _checks(result):
        if outcome.bias_type and not outcome.passed:
            slices[outcome.task] += 1
            if slices[outcome.task] > _MOST_SLICES:
                continue
        where = outcome.task + (f" [{outcome.bias_type}]" if outcome.bias_type else "")
        line = f"{where}: {outcome.rule}" + (f": {outcome.detail}" if outcome.detail else "")
        say(f"{_MARKS[outcome.status]}  {line}", "" if outcome.passed else "red")
    for task, count in slices.items():
        if count > _MOST_SLICES:
            say(
                f"note  {task}: {counted(count - _MOST_SLICES, 'more check')} on slices failed. --json lists them.",
                "yellow",
            )
    for note in result.notes:
        say(f"note  {note}", "yellow")
    say(_last_line(result), "bold")


def _checks(result: CheckResult) -> list[RuleResult]:
    """An uninformative task has one line with the reason, and none for each of its limits."""
    return [one for one in result.outcomes if one.detail or one.status != "uninformative"]


def _last_line(result: CheckResult) -> str:
    failures = sum(not outcome.passed for outcome in _checks(result))
    if result.status != "undecided":
        failed = sum(one.status in ("fail", "uninformative") and not one.passed for one in _checks(result))
        said = f"Failed {failed} of {len(_checks(result))} checks."
        if (rest := failures - failed) > 0:
            said += f" {rest} more did not pass, but {'is' if rest == 1 else 'are'} undecided."
        return said if failures else "Passed."
    if not failures:
        why = "Nothing is clearly worse" if result.has_baseline else "The scores themselves keep the limits"
        return f"Undecided. {why}, so the exit code is 0. With --strict it is 1."
    why = "a check did not pass" if result.has_baseline else "not every score itself keeps its limit"
    why = "with --strict that is a failure" if result.strict else why
    return f"Undecided, and {why}, so the exit code is 1."
