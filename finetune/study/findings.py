"""Each variant against its base model, on the held-out items that both were tested on, over the seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.judging.assessment import cautions_of, flaw_of
from lm_eval_bias_tasks.judging.costs import Cost, cost_of
from lm_eval_bias_tasks.judging.judgements import Judgement
from lm_eval_bias_tasks.judging.seeds import OVERALL as OVERALL
from lm_eval_bias_tasks.judging.seeds import compare_over_seeds
from lm_eval_bias_tasks.probes.stereotypes.changes import Pair, change
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, headline
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally, on_shared_items, shared_slices
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.report import Run, load_run
from lm_eval_bias_tasks.report.comparison import on_shared_items as shared_scores
from lm_eval_bias_tasks.report.costs import other_costs
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.seeds import change_over_seeds, mean_over_seeds

from .grid import Cell, Grid, task_name

RELIGION = "religion"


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


@dataclass(frozen=True)
class Arm:
    """The seeds of one variant."""

    model: str
    question: Question
    trained_on: BenchmarkName
    variant: str
    outcomes: dict[BenchmarkName, HeldOutResult]
    others: dict[str, Cost]
    judged: dict[str, Judgement] = field(default_factory=dict)
    """The verdicts on the other bias tasks, by name."""

    @property
    def verdicts(self) -> dict[str, Judgement]:
        """The verdict on each benchmark that it was tested on, and on each other bias task."""
        return {name: outcome.slices[OVERALL] for name, outcome in self.outcomes.items()} | self.judged


@dataclass(frozen=True)
class Findings:
    grid: Grid
    arms: list[Arm]
    facts: dict[str, str]


def analyse(grid: Grid) -> Findings:
    seeds = defaultdict(list)
    for cell in grid.trained:
        seeds[cell.recipe.model, cell.recipe.task, cell.variant].append(cell)
    baselines = {cell.run: _read(cell) for cell in grid.baselines.values()}
    arms = [_arm(grid, cells, *baselines[grid.baseline_of(cells[0]).run]) for cells in seeds.values()]
    facts = load_run(grid.trained[-1].run).facts
    return Findings(grid, arms, {name: facts[name] for name in ("date", "lm-eval", "transformers") if name in facts})


def _read(cell: Cell) -> tuple[Run, dict[str, Tally]]:
    run = load_run(cell.run)
    return run, {name: task.tally() for name, task in run.tasks.items()}


def _arm(grid: Grid, cells: list[Cell], base_run: Run, base: dict[str, Tally]) -> Arm:
    recipe = cells[0].recipe
    runs, tallies = zip(*map(_read, cells), strict=True)
    tested = {task_name(benchmark, recipe.facts.question): benchmark for benchmark in grid.study.test_on}
    after = {name: {cell.recipe.seed: own[name] for cell, own in zip(cells, tallies, strict=True)} for name in base}
    outcomes = {benchmark: _outcome(base[name], after[name]) for name, benchmark in tested.items()}
    labels = ["Before fine-tuning", *(f"Seed {cell.recipe.seed}" for cell in cells)]
    for name, benchmark in tested.items():
        for label, run in zip(labels, (base_run, *runs), strict=True):
            sentences = run.tasks[name].corrections
            outcomes[benchmark].notes.extend(f"{label}: {sentence}" for sentence in sentences)
    others: dict[str, Cost] = {}
    for name in sorted(base.keys() - tested.keys()):
        pairs = [on_shared_items(base[name], later) for later in after[name].values()]
        metrics = ["lms"] * (base[name].family == "likelihood" and not base[name].pairs) + [headline(base[name].family)]
        others |= {f"{name} {metric}": cost_over_seeds(pairs, metric) for metric in metrics}
    of_harness = [other_costs(base_run, run, []) for run in runs]
    for score in base_run.others:
        if all(score.label in costs for costs in of_harness):
            pooled = change_over_seeds([costs[score.label].change for costs in of_harness])
            others[score.label] = cost_of(pooled, score.higher_is_better)
    verdicts = {name: judged_task(base_run, runs, name) for name in base_run.bias_tasks if name not in tested}
    judged = {name: own[OVERALL] for name, own in verdicts.items() if own}
    facts = recipe.facts
    return Arm(recipe.model, facts.question, facts.benchmark, str(cells[0].variant), outcomes, others, judged)


def judged_task(base: Run, seeds: Sequence[Run], name: str) -> dict[str, Judgement]:
    """Return the engine's verdict on any bias task, and then those on its slices. Empty if no item is shared."""
    pairs = [shared_scores(base.task(name), run.task(name)) for run in seeds]
    return compare_over_seeds([pair[:2] for pair in pairs if pair]) if all(pairs) else {}


def _outcome(base: Tally, after: dict[int, Tally]) -> HeldOutResult:
    pairs = [on_shared_items(base, later) for later in after.values()]
    if not all(len(before) for before, _ in pairs):
        raise RunError("A model was trained on every item that its baseline was tested on. Raise limit, or remove it.")
    metric = headline(base.family)
    scores = {seed: StereotypeScores(later) for seed, later in after.items()}
    by_seed = {seed: own.estimate(metric) for seed, own in scores.items()}
    slices = judged_over_seeds(pairs)
    parts = [dict(shared_slices(*pair)) for pair in pairs]
    religion = [part[RELIGION] for part in parts if RELIGION in part and not base.pairs]
    unrelated = ["unrelated_share"] * base.balanced + ["unrelated_rate"]
    return HeldOutResult(
        slices=slices,
        stereotype_rates={
            name: cost_over_seeds([part[name] for part in parts], "stereotype_rate")
            for name in slices
            if all(name in part for part in parts)
        },
        religion=judged_over_seeds([(_typed_by_target(first), _typed_by_target(second)) for first, second in religion]),
        costs={name: cost_over_seeds(pairs, name) for name in unrelated if not base.pairs},
        held_out=mean_over_seeds(list(by_seed.values()), (0, METRICS[metric].ceiling)),
        by_seed=by_seed,
        notes=_notes(StereotypeScores(base), scores),
        uninformative_seeds=tuple(seed for seed, own in scores.items() if flaw_of(own)),
    )


def _typed_by_target(counts: Tally) -> Tally:
    return replace(counts, items=[msgspec.structs.replace(item, bias_type=item.target) for item in counts.items])


def judged_over_seeds(pairs: list[Pair]) -> dict[str, Judgement]:
    """The slices that every seed has items in."""
    return compare_over_seeds([(StereotypeScores(before), StereotypeScores(after)) for before, after in pairs])


def cost_over_seeds(pairs: list[Pair], metric: str) -> Cost:
    pooled = change_over_seeds([change(*pair, metric) for pair in pairs], METRICS[metric].ceiling)
    return cost_of(pooled, METRICS[metric].higher_is_better)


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


moved.keep(__name__)
