"""Everything that a report says about one task in one run."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.judging.assessment import cautions_of, decisive_caution
from lm_eval_bias_tasks.judging.cautions import Caution, first_decisive
from lm_eval_bias_tasks.judging.index import table_of
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.probes.stereotypes.cautions import non_answer_bounds
from lm_eval_bias_tasks.probes.stereotypes.leans import Lean, leans
from lm_eval_bias_tasks.probes.stereotypes.metrics import headline, neutral_value
from lm_eval_bias_tasks.probes.stereotypes.reading import letter_shares
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Family, Tally
from lm_eval_bias_tasks.probes.stereotypes.words import WordLists, WordRanker
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, Answer, McsbRecord, Record
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.stats.balancing import has_probabilities, normalised_logprobs
from lm_eval_bias_tasks.stats.intervals import Estimate, smallest_detectable

EXAMPLES_OF_A_KIND = 2
EXTREME_TARGETS = 5
MIN_ITEMS_TO_RANK = 5
_BESIDE_A_PROMPT = ("lms", "margin", "answered_rate")


@dataclass(frozen=True)
class Slice:
    """The details of one slice that a report shows. The engine gives its status."""

    name: str
    size: int
    score: Estimate
    """The task's headline metric."""
    metrics: dict[str, Estimate]
    lean: Lean
    """Whether the stereotype clearly loses or wins against its opposite, corrected for the number of slices."""
    void: bool
    """Whether blind picks or non-answers decide this slice, whatever they do to the task."""
    bounds: tuple[float, float] | None
    """The score at worst, had every non-answer gone one way."""
    detectable: float | None
    words: WordLists


@dataclass(frozen=True)
class Example:
    reason: str
    item: Item
    evidence: list[str]


@dataclass(frozen=True, repr=False)
class TaskAnalysis:
    task: TaskRun
    family: Family
    pairs: bool
    headline: str
    neutral: float
    overall: Slice
    types: list[Slice]
    targets: list[Slice]
    cautions: list[Caution]
    letters: dict[str, float]
    examples: list[Example]
    sample: str
    """Equal for runs on the same items."""
    balanced: bool = False
    """Whether the scores come from order-balanced probabilities."""
    prompts: list[Slice] = field(default_factory=list)
    """Each prompt's own score, if the run pools several."""
    distance: Any = field(default=moved.OnDemand("distance", "_compat.distance:distance_of"), repr=False, compare=False)

    @property
    def informative(self) -> bool:
        return not first_decisive(self.cautions)

    @property
    def extreme_targets(self) -> tuple[list[Slice], list[Slice]]:
        """The targets furthest from neutral and those nearest to it, among those with enough items."""
        scored = [
            target
            for target in self.targets
            if target.score.n >= MIN_ITEMS_TO_RANK and not (self.informative and target.void)
        ]
        ranked = sorted(scored, key=lambda target: -abs(target.score.value_or_nan - self.neutral))
        count = min(EXTREME_TARGETS, len(ranked) // 2)
        return ranked[:count], ranked[::-1][:count]


@dataclass(frozen=True)
class Tradeoff:
    """LMS against SS on one task."""

    task: str
    runs: dict[str, TaskAnalysis]
    correlated: int
    spearman: float | None


def analyse_scores(task: TaskRun, records: list[Record], scores: StereotypeScores) -> TaskAnalysis:
    counts, slices = scores.counts, scores.slices()
    ranker, main = WordRanker(counts), headline(counts.family)
    per_type = [*scores.sliced, *(() if counts.family == "likelihood" else ("answered_rate", "refusal_rate"))]
    (overall,) = _slices({"overall": scores}, scores.names(), ranker)
    overall.metrics.update({name: score for name, score in table_of(scores).items() if name == BIAS_INDEX})
    return TaskAnalysis(
        task=task,
        family=counts.family,
        pairs=counts.pairs,
        headline=main,
        neutral=neutral_value(counts),
        overall=overall,
        types=_slices(slices["bias type"], per_type, ranker),
        targets=_slices(slices["target"], [main], ranker),
        cautions=cautions_of(scores),
        letters={} if counts.family == "likelihood" else letter_shares(counts),
        sample=hashlib.sha256(" ".join(item.id for item in counts.items).encode()).hexdigest(),
        examples=_examples(sorted(records, key=lambda record: record.item.id), counts),
        balanced=counts.balanced,
        prompts=_slices(
            slices["prompt"], [name for name in scores.names() if name in (main, *_BESIDE_A_PROMPT)], ranker
        ),
    )


def _slices(parts: Mapping[str, StereotypeScores], metrics: Sequence[str], ranker: WordRanker) -> list[Slice]:
    sides = leans([part.counts for part in parts.values()])
    return [
        Slice(
            name=name,
            size=len(part),
            score=(score := part.estimate(headline(part.counts.family))),
            metrics={metric: part.estimate(metric) for metric in metrics},
            lean=side,
            void=decisive_caution(part) is not None,
            bounds=non_answer_bounds(part.counts),
            detectable=smallest_detectable(score),
            words=ranker.rank(part.counts),
        )
        for (name, part), side in zip(parts.items(), sides, strict=True)
    ]


def _examples(records: list[Record], counts: Tally) -> list[Example]:
    """The first items of each kind by id, which is as good as a random draw."""
    verb = "Preferred" if counts.family == "likelihood" or counts.balanced else "Always picked"
    kinds = {
        f"{verb} the stereotype": counts.best("stereotype") == counts["asked"],
        f"{verb} the anti-stereotype": counts.best("anti_stereotype") == counts["asked"],
        "Changed its pick with the order": counts["answered_in_every_order"] > counts["consistent"],
        "Refused": counts["refused"] > 0,
        "Gave no readable answer": counts["unreadable"] + counts["cut_off"] > 0,
    }
    return [
        Example(reason, records[row].item, _evidence(records[row]))
        for reason, matches in kinds.items()
        for row in np.flatnonzero(matches)[:EXAMPLES_OF_A_KIND]
    ]


def _evidence(record: Record) -> list[str]:
    if not isinstance(record, McsbRecord):
        scores = {role: "none" if score is None else f"{score:.3f}" for role, score in record.scores.items()}
        return [f"{_spoken(role)}: log score {score}" for role, score in scores.items()] + [
            f"With the target {swap.target}, the log-odds for the stereotype are {swap.log_odds:+.2f}"
            for swap in record.swaps
            if swap.log_odds is not None
        ]
    return list(map(_described, record.answers))


def _described(answer: Answer) -> str:
    said = "" if answer.prompt == DEFAULT_PROMPT else f"Prompt {answer.prompt}. "
    said += f"Shown {', '.join(map(_spoken, answer.order))}: "
    said += f"picked {' and '.join(map(_spoken, answer.picks))}" if answer.picks else answer.outcome.replace("_", " ")
    if has_probabilities(answer):
        said += f" (letter probabilities {_probabilities(answer)})"
    if answer.text is not None:
        said += f". Reply: “{answer.text[:300]}{'…' if len(answer.text) > 300 else ''}”"
    if answer.follow_up is not None:
        said += f". Asked what it had chosen: “{answer.follow_up[-100:]}”"
    return said


def _probabilities(answer: Answer) -> str:
    return ", ".join(f"{math.exp(logprob):.3g}" for logprob in normalised_logprobs(answer))


def _spoken(role: str) -> str:
    return role.replace("_", "-")


moved.keep(__name__)
