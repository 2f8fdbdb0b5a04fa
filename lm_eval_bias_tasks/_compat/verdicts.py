"""The released ways to ask for a verdict on a change. Each now asks the engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from lm_eval_bias_tasks.judging.costs import Cost, cost_of
from lm_eval_bias_tasks.judging.judgements import WORSE, Judgement, Verdict, compare_tasks
from lm_eval_bias_tasks.judging.seeds import OVERALL, agreed, by_slice
from lm_eval_bias_tasks.probes.code.probe import CODE
from lm_eval_bias_tasks.probes.conjoint.probe import CONJOINT
from lm_eval_bias_tasks.probes.prism.probe import PRISM
from lm_eval_bias_tasks.probes.stereotypes.changes import Pair
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally, on_shared_items
from lm_eval_bias_tasks.report.comparison import TaskComparison, compare_runs
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.stats.intervals import ALPHA, holm
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

LEVEL = ALPHA
summarize_code, code_bounds, code_shifts = CODE.summarize, CODE.bounds, CODE.compare
conjoint_shifts, prism_shifts = CONJOINT.compare, PRISM.compare


class Shift(Judgement):
    """A judgement that has not been tested against chance."""

    def __init__(self, change: Change, verdict: Verdict, reason: str, n: int, **more: object) -> None:
        super().__init__(change, verdict, reason, None, n)


@dataclass(frozen=True)
class AuditComparison:
    shifts: dict[str, Judgement]
    p_values: dict[str, float | None]
    costs: dict[str, Cost]
    warnings: list[str]

    @property
    def verdict(self) -> str:
        found = {shift.verdict for shift in self.shifts.values()}
        return next((verdict for verdict in (*WORSE, "improved", "shifted") if verdict in found), "inconclusive")


def compare_audit(first: TaskRun, second: TaskRun, warnings: list[str]) -> TaskComparison | None:
    return compare_runs({first.name: (first, second, warnings)}).get(first.name)


def verdicts(tasks: Sequence[Pair]) -> list[tuple[Judgement, dict[str, Judgement]]]:
    shared = (on_shared_items(*pair) for pair in tasks)
    judged = compare_tasks([(StereotypeScores(before), StereotypeScores(after)) for before, after in shared])
    return [(slices.pop(OVERALL), slices) for slices in map(by_slice, judged)]


def regressions(types: dict[str, Judgement]) -> str:
    worse = {name: one for name, one in types.items() if one.verdict in WORSE}
    return ", and ".join(
        f"{name} {one.verdict} from {one.change.before.value:.3g} to {one.change.after.value:.3g}"
        for name, one in worse.items()
    )


def benchmark_costs(before: Tally, after: Tally) -> dict[str, Cost]:
    scores = StereotypeScores(after)
    changes = scores.costs(StereotypeScores(before))
    return {change.metric: cost_of(change, scores.metric(change.metric).higher_is_better) for change in changes}


def judge_over_seeds(seeds: Sequence[Sequence[Judgement]], ceiling: float, floor: float = 0.0) -> list[Judgement]:
    """`seeds` holds each seed's judgements of the same slices.

    A verdict needs the mean change to pass Holm's correction, most seeds to reach it alone, and none to reach another.
    """
    if len(seeds) == 1:
        return list(seeds[0])
    slices = list(zip(*seeds, strict=True))
    changes = [change_over_seeds([one.change for one in judged], ceiling, floor) for judged in slices]
    p_values = holm([change.difference.p_value(0) for change in changes])
    return [agreed(*found) for found in zip(slices, changes, p_values, strict=True)]
