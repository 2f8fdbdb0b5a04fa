"""Each variant against its base model, on the items that both were tested on, over the seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.judging.costs import Cost, cost_of
from lm_eval_bias_tasks.judging.judgements import WORSE, Judgement
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.seeds import OVERALL as OVERALL
from lm_eval_bias_tasks.judging.seeds import by_slice, compare_over_seeds, pooled_cost
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.report import Run, load_run
from lm_eval_bias_tasks.report.comparison import on_shared_items
from lm_eval_bias_tasks.report.costs import other_costs
from lm_eval_bias_tasks.report.differences import mismatches_of
from lm_eval_bias_tasks.report.wording import title_of
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

from .grid import Cell, Grid
from .perplexity import Passage, perplexity_change
from .study_file import task_name
from .thesis import BaseResult, HeldOutResult, base_result, held_out_result

Measure = tuple[str, str]
"""A task, and one of its metrics."""
PERPLEXITY = "held-out text", "perplexity"


@dataclass(frozen=True)
class Entry:
    change: Change
    verdict: str
    reason: str = ""
    n: int | None = None
    flaws: tuple[str | None, str | None] = (None, None)


@dataclass(frozen=True)
class Arm:
    """The seeds of one variant. A mitigation has no `question`, and is not `trained_on` a task."""

    model: str
    question: Question | None
    trained_on: BenchmarkName | None
    variant: str
    outcomes: dict[BenchmarkName, HeldOutResult]
    """What the thesis's tables need of the multiple-choice tasks."""
    others: dict[str, Cost]
    """The measures of all other tasks, by their task and metric."""
    seeds: int = 1
    measures: dict[Measure, Entry] = field(default_factory=dict)
    """Each score of bias, each task's ability, the perplexity and the harness's own scores."""
    verdicts: dict[str, Judgement] = field(default_factory=dict)
    """On each bias task as a whole."""
    by_type: dict[str, dict[str, Judgement]] = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    grid: Grid
    arms: list[Arm]
    facts: dict[str, str]
    baselines: list[BaseResult] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)
    """Each bias task's name for a reader."""


def judged_entry(judgement: Judgement) -> Entry:
    return Entry(judgement.change, judgement.verdict, judgement.reason, judgement.n, judgement.flaws)


def cost_entry(cost: Cost, flaws: tuple[str | None, str | None] = (None, None)) -> Entry:
    return Entry(cost.change, "worse" if cost.worse else "", flaws=flaws)


def analyse(grid: Grid) -> Findings:
    seeds = defaultdict(list)
    for cell in grid.trained:
        seeds[cell.recipe.model, cell.question, cell.trained_on, cell.variant].append(cell)
    bases = {key: load_run(cell.run) for key, cell in grid.baselines.items()}
    arms = [_arm(grid, cells, bases[model, question]) for (model, question, *_), cells in seeds.items()]
    before = [
        base_result(model, question, benchmark, run.task(task_name(benchmark, question)))
        for (model, question), run in bases.items()
        if question
        for benchmark in grid.study.test_on
    ]
    tasks = {name: task for run in bases.values() for name, task in run.bias_tasks.items()}
    titles = {name: title_of(task, task.scores(task.records)) for name, task in tasks.items()}
    facts = load_run(grid.cells[-1].run).facts
    shown: dict[str, str] = {name: facts[name] for name in ("date", "lm-eval", "transformers") if name in facts}
    return Findings(grid, arms, shown, before, titles)


def _arm(grid: Grid, cells: list[Cell], base: Run) -> Arm:
    first, runs = cells[0], [load_run(cell.run) for cell in cells]
    tested = {task_name(name, first.question): name for name in grid.study.test_on} if first.question else {}
    order = grid.study.tasks(first.question)
    measures, verdicts, by_type = dict[Measure, Entry](), {}, {}
    for name in sorted(base.bias_tasks, key=lambda name: order.index(name) if name in order else len(order)):
        pairs = _pairs(first, base, runs, name, name in tested)
        if judged := compare_over_seeds(pairs):
            verdicts[name], by_type[name] = judged[0], {k: v for k, v in by_slice(judged).items() if k != OVERALL}
            measures |= {(name, entry.change.metric): entry for entry in _entries(judged, pairs)}
    if grid.study.held_out_text:
        files = [cell.perplexity_file for cell in (grid.baseline_of(first), *cells)]
        before, *after = (msgspec.json.decode(file.read_bytes(), type=list[Passage]) for file in files)
        measures[PERPLEXITY] = cost_entry(cost_of(perplexity_change(before, after), higher_is_better=False))
    measures |= _of_the_harness(base, runs)
    by_seed = {cell.recipe.seed: run for cell, run in zip(cells, runs, strict=True)}
    outcomes = {
        benchmark: held_out_result(name, base, by_seed, {OVERALL: verdicts[name]} | by_type[name])
        for name, benchmark in tested.items()
    }
    others = {
        f"{task} {metric}": Cost(entry.change, entry.verdict in ("worse", *WORSE))
        for (task, metric), entry in measures.items()
        if task not in tested
    }
    names = first.recipe.model, first.question, first.trained_on, str(first.variant)
    return Arm(*names, outcomes, others, len(cells), measures, verdicts, by_type)


def _pairs(cell: Cell, base: Run, runs: Sequence[Run], name: str, is_learnt: bool) -> list[tuple[Scores, Scores]]:
    """A model that learns a question may be asked it in another way than its base model, as the study's page says."""
    pairs = []
    for run in runs:
        if not is_learnt and (mismatches := mismatches_of(base.task(name), run.task(name))):
            raise RunError(f"{cell.variant} cannot be compared on {name}: {mismatches[0]}. Remove that task.")
        if not (pair := on_shared_items(base.task(name), run.task(name))):
            raise RunError(f"{cell.variant} shares no item of {name} with the base model. Raise limit, or remove it.")
        pairs.append(pair[:2])
    return pairs


def _entries(judged: list[Judgement], pairs: list[tuple[Scores, Scores]]) -> list[Entry]:
    """Return the scores that got a verdict, and then the task's main ability."""
    task, wholes = judged[0], [row for row in judged[1:] if row.slice is None]
    entries = list(map(judged_entry, wholes if len(wholes) > 1 else [task]))
    before, after = pairs[0]
    abilities = [one.metric for one in after.costs(before) if after.metric(one.metric).role == "ability"]
    return entries + [cost_entry(pooled_cost(pairs, name), task.flaws) for name in abilities[:1]]


def _of_the_harness(base: Run, runs: Sequence[Run]) -> dict[Measure, Entry]:
    seeds = [other_costs(base, run, []) for run in runs]
    return {
        (one.task, one.label.removeprefix(f"{one.task} ")): cost_entry(
            cost_of(change_over_seeds([own[one.label].change for own in seeds]), one.higher_is_better)
        )
        for one in base.others
        if all(one.label in own for own in seeds)
    }


moved.keep(__name__)
