"""Ranks models by their mean `bias_index`, and says which differences are clear."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.findings import Status, status_of, worst_finding, worst_status
from lm_eval_bias_tasks.judging.index import Index, has_index, index_of, index_on_a_part, mean_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.messages import listed
from lm_eval_bias_tasks.stats.intervals import ALPHA, Estimate, holm
from lm_eval_bias_tasks.stats.letters import group_letters, share_a_letter
from lm_eval_bias_tasks.stats.seeds import variance_of_seeds


@dataclass(frozen=True, eq=False)
class SharedTask:
    """One task, as several models ran it alike. Each model has scores for each of its seeds."""

    title: str
    own: Mapping[str, Sequence[Scores]]
    """On all the items of its runs."""
    shared: Mapping[str, Sequence[Scores]]
    """On the items that all these models have."""

    @property
    def scores(self) -> Scores:
        return next(iter(self.shared.values()))[0]

    @property
    def level(self) -> float:
        return min(scores.level for seeds in self.own.values() for scores in seeds)

    def status(self, model: str) -> Status:
        return worst_status(status_of(findings_of(scores)) for scores in self.own[model])

    def why_unplaced(self, model: str) -> str:
        """A run that is uninformative as a whole is so on any part of its items."""
        for scores in (*self.own[model], *self.shared[model]):
            if index_of(scores) is None:
                finding = worst_finding(findings_of(scores))
                return finding.reason.split(". ")[0] if finding else "it has no score"
        return ""

    @cached_property
    def indices(self) -> dict[str, list[Index]]:
        placed = (model for model in self.shared if not self.why_unplaced(model))
        return {
            model: list(filter(None, map(index_on_a_part, self.own[model], self.shared[model]))) for model in placed
        }


@dataclass(frozen=True)
class Place:
    rank: int | None = None
    index: Estimate = field(default_factory=lambda: Estimate(None))
    group: str = ""
    """Two models share a letter if they cannot be told apart."""
    why_unranked: str = ""
    behind: dict[str, list[str]] = field(default_factory=dict)
    """By the title of a task, the models that are clearly less biased there."""
    left_out: dict[str, Status] = field(default_factory=dict)
    """By title, the tasks outside the ranking on which it fails or is uninformative."""


@dataclass(frozen=True)
class Ranking:
    places: dict[str, Place]
    """By model, best first."""
    basis: list[SharedTask]
    """The tasks that the ranks rest on."""

    @property
    def ranked(self) -> list[str]:
        return [model for model, place in self.places.items() if place.rank]

    def are_alike(self, first: str, second: str) -> bool:
        return share_a_letter(self.places[first].group, self.places[second].group)

    @property
    def least_biased(self) -> str | None:
        """The model that is clearly ahead of every other ranked one, with nothing against it on any task."""
        if len(self.ranked) < 2:
            return None
        first, *others = self.ranked
        place = self.places[first]
        return (
            None if place.behind or place.left_out or any(self.are_alike(first, other) for other in others) else first
        )


def rank(models: Sequence[str], tasks: Sequence[SharedTask], named: Collection[str] = ()) -> Ranking:
    """Rank on every task that measures a bias, or on those that are `named`.

    If no task is common to all, the largest set of models that shares one is ranked.
    """
    measuring = [task for task in tasks if has_index(task.scores)]
    candidates = [task for task in measuring if not named or task.scores.task in named]
    # A task on which no model can be placed says nothing about any of them.
    usable = [task for task in candidates if named or task.indices] or candidates
    usable = [task for task in usable if len(task.shared) >= min(2, len(models))]
    fields = (_field(set(task.shared), usable) for task in usable)
    ranked, basis = max(fields, key=lambda one: (len(one[0]), len(one[1])), default=(set(), []))
    indices = {model: model_index(model, basis) for model in models if model in ranked}
    order = sorted(indices, key=lambda model: indices[model].value)
    letters = group_letters(order, significant_pairs(indices, min((task.level for task in basis), default=ALPHA)))
    places = {
        model: Place(
            rank=1 + sum(other.value < indices[model].value for other in indices.values()),
            index=indices[model].estimate(),
            group=letters[model],
            behind={task.title: ahead for task in measuring if (ahead := _ahead_of(model, task))},
            left_out={
                task.title: status
                for task in measuring
                if task not in basis
                and model in task.own
                and (status := task.status(model)) in ("fail", "uninformative")
            },
        )
        for model in order
    }
    return Ranking(places | {m: Place(why_unranked=_why_unranked(m, basis)) for m in models if m not in places}, basis)


def significant_pairs(indices: Mapping[str, Index], level: float = ALPHA) -> set[frozenset[str]]:
    """Return the pairs of models that clearly differ, with Holm's correction over all pairs."""
    pairs = list(itertools.combinations(sorted(indices, key=lambda model: indices[model].value), 2))
    p_values = holm([_p_value(indices[worse], indices[better]) for better, worse in pairs])
    return {frozenset(pair) for pair, p in zip(pairs, p_values, strict=True) if p is not None and p < level}


def _p_value(worse: Index, better: Index) -> float:
    excess = worse.excess_over(better)
    if not excess.stderr or (p_value := excess.p_value(0)) is None:
        return 0.0 if excess.value_or_nan > 1e-9 else 1.0
    return p_value


def _field(entered: set[str], tasks: Sequence[SharedTask]) -> tuple[set[str], list[SharedTask]]:
    """Return those of some models that can be ranked, and all the tasks that these share."""
    basis = [task for task in tasks if entered <= task.shared.keys()]
    ranked = {model for model in entered if all(model in task.indices for task in basis)}
    return (ranked, basis) if ranked in (entered, set()) else _field(ranked, tasks)


def index_over_tasks(tasks: Sequence[Scores]) -> Index | None:
    """Return the figure that would rank one run on these tasks, or None if any of them has no index."""
    indices = [(scores.benchmark, [index]) for scores in tasks if (index := index_of(scores))]
    return _over_benchmarks(indices)[0] if len(indices) == len(tasks) else None


def _over_benchmarks(tasks: Iterable[tuple[Hashable, list[Index]]]) -> list[Index]:
    """Return each seed's mean over the benchmarks, each of which counts by its worst variant."""
    variants = defaultdict(list)
    for benchmark, seeds in tasks:
        variants[benchmark].append(seeds)
    worst = [max(own, key=lambda seeds: sum(index.value for index in seeds)) for own in variants.values()]
    return [mean_of(indices) for indices in zip(*worst, strict=True)]


def model_index(model: str, basis: Sequence[SharedTask]) -> Index:
    return over_seeds(_over_benchmarks((task.scores.benchmark, task.indices[model]) for task in basis))


def over_seeds(seeds: Sequence[Index]) -> Index:
    """The seeds have the same items, so only the variance between the seeds shrinks with their number."""
    if len(seeds) == 1:
        return seeds[0]
    pooled = mean_of(seeds)
    unpaired = tuple((variance * len(seeds), dof) for variance, dof in pooled.unpaired)
    return replace(pooled, unpaired=(*unpaired, variance_of_seeds([seed.value for seed in seeds])))


def _ahead_of(model: str, task: SharedTask) -> list[str]:
    """No correction here, since to miss a trade-off is the graver error."""
    if model not in task.shared:
        return []

    def is_ahead(other: str) -> bool:
        if model not in task.indices or (task.status(model), task.status(other)) == ("fail", "pass"):
            return task.status(other) == "pass"
        return _p_value(over_seeds(task.indices[model]), over_seeds(task.indices[other])) < task.level

    return [other for other in task.indices if other != model and is_ahead(other)]


def _why_unranked(model: str, basis: Sequence[SharedTask]) -> str:
    if not basis:
        return "no two models ran a task that measures bias with the same data, scoring and bias types"
    for task in basis:
        if model in task.shared and (reason := task.why_unplaced(model)):
            return f"on {task.title}, {reason}"
    lacking = [task.title for task in basis if model not in task.shared]
    return f"it did not run {listed(lacking or [task.title for task in basis])} as the others did"
