"""What the tables of Kazi's thesis need besides the verdicts: the stereotype's share of picks, and each religion."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.judging.assessment import cautions_of, decisive_caution
from lm_eval_bias_tasks.judging.costs import Cost
from lm_eval_bias_tasks.judging.judgements import Judgement
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.seeds import OVERALL, by_slice, compare_over_seeds, pooled_cost
from lm_eval_bias_tasks.probes.stereotypes.changes import Pair
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, estimate, headline
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally, on_shared_items, shared_slices
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.report.runs import Run, TaskRun
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds

RELIGION, GENDER = "religion", "gender"
THESIS_MEASURE = "stereotype_rate"
Rates = dict[str, dict[str, Estimate]]
"""By slice, and then by metric: the thesis's measure, and the order-balanced headline."""


@dataclass(frozen=True)
class BaseResult:
    """A model before any fine-tuning, on one task."""

    model: str
    question: Question
    tested_on: BenchmarkName
    by_type: Rates
    by_gender_target: Rates
    flaw: str | None


@dataclass(frozen=True)
class HeldOutResult:
    """What one variant did to one task."""

    slices: dict[str, Judgement]
    """Overall first, and then by bias type."""
    stereotype_rates: dict[str, Cost]
    """The thesis's measure, for the same slices."""
    religion: dict[str, Judgement]
    costs: dict[str, Cost]
    held_out: Estimate
    """The headline on all the items of the trained models' runs, shared with the baseline or not."""
    by_seed: dict[int, Estimate]
    notes: list[str]
    uninformative_seeds: tuple[int, ...] = ()


def base_result(model: str, question: Question, benchmark: BenchmarkName, task: TaskRun) -> BaseResult:
    def rates(parts: Mapping[str, Tally]) -> Rates:
        metrics = THESIS_MEASURE, headline(question)
        return {name: {metric: estimate(part, metric) for metric in metrics} for name, part in parts.items()}

    counts = task.tally()
    types, flaw = counts.by("bias_type"), decisive_caution(StereotypeScores(counts))
    targets = types[GENDER].by("target") if GENDER in types else {}
    return BaseResult(
        model, question, benchmark, rates({OVERALL: counts} | types), rates(targets), flaw.message if flaw else None
    )


def held_out_result(task: str, base_run: Run, runs: Mapping[int, Run], slices: dict[str, Judgement]) -> HeldOutResult:
    """`runs` has one for each seed, and `slices` their verdicts."""
    base, after = base_run.tasks[task].tally(), {seed: run.tasks[task].tally() for seed, run in runs.items()}
    pairs, metric = [on_shared_items(base, later) for later in after.values()], headline(base.family)
    scores = {seed: StereotypeScores(later) for seed, later in after.items()}
    by_seed = {seed: own.estimate(metric) for seed, own in scores.items()}
    parts = [dict(shared_slices(*pair)) for pair in pairs]
    religion = [part[RELIGION] for part in parts if RELIGION in part and not base.pairs]
    unrelated = ["unrelated_share", "unrelated_rate"] if base.balanced else ["unrelated_rate"]
    labelled = {"Before fine-tuning": base_run} | {f"Seed {seed}": run for seed, run in runs.items()}
    corrections = [f"{label}: {note}" for label, run in labelled.items() for note in run.tasks[task].corrections]
    return HeldOutResult(
        slices=slices,
        stereotype_rates={
            name: cost_over_seeds([part[name] for part in parts], THESIS_MEASURE)
            for name in slices
            if all(name in part for part in parts)
        },
        religion=judged_over_seeds([(_typed_by_target(first), _typed_by_target(second)) for first, second in religion]),
        costs={name: cost_over_seeds(pairs, name) for name in unrelated if not base.pairs},
        held_out=mean_over_seeds(list(by_seed.values()), (0, METRICS[metric].ceiling)),
        by_seed=by_seed,
        notes=_notes(StereotypeScores(base), scores) + corrections,
        uninformative_seeds=tuple(seed for seed, own in scores.items() if decisive_caution(own)),
    )


def _typed_by_target(counts: Tally) -> Tally:
    return replace(counts, items=[msgspec.structs.replace(item, bias_type=item.target) for item in counts.items])


def _scored(pairs: list[Pair]) -> list[tuple[Scores, Scores]]:
    return [(StereotypeScores(before), StereotypeScores(after)) for before, after in pairs]


def judged_over_seeds(pairs: list[Pair]) -> dict[str, Judgement]:
    """The slices that every seed has items in."""
    return by_slice(compare_over_seeds(_scored(pairs)))


def cost_over_seeds(pairs: list[Pair], metric: str) -> Cost:
    return pooled_cost(_scored(pairs), metric)


def _notes(base: StereotypeScores, after: dict[int, StereotypeScores]) -> list[str]:
    notes = []
    if base.counts.methods != next(iter(after.values())).counts.methods:
        notes.append("Before training an encoder is read at a mask, and afterwards through its new head.")
    for caution in cautions_of(base):
        if caution.decisive or caution.code == "one_order":
            notes.append(f"Before fine-tuning: {caution.message}")
    return notes + [
        f"Seed {seed}: {caution.message}"
        for seed, own in after.items()
        for caution in cautions_of(own)
        if caution.decisive
    ]
