"""Everything that a report says about one task in one run."""

import hashlib
import math
from dataclasses import dataclass, field, replace

import numpy as np

from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, Answer, McsbRecord, Record
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.stats import Caution, Estimate, Tally, cautions, estimate
from lm_eval_bias_tasks.stats.balancing import has_probabilities, normalised_logprobs
from lm_eval_bias_tasks.stats.cautions import letter_shares, slice_caution
from lm_eval_bias_tasks.stats.cautions.caution import first_decisive
from lm_eval_bias_tasks.stats.cautions.task import flaw_of, non_answer_bounds
from lm_eval_bias_tasks.stats.distance import Distance, distance
from lm_eval_bias_tasks.stats.intervals import smallest_detectable
from lm_eval_bias_tasks.stats.leans import Lean, leans
from lm_eval_bias_tasks.stats.metrics import headline, metrics_of, metrics_per_type, neutral_value
from lm_eval_bias_tasks.stats.tally import Family
from lm_eval_bias_tasks.stats.words import WordLists, WordRanker

EXAMPLES_OF_A_KIND = 2
EXTREME_TARGETS = 5
MIN_ITEMS_TO_RANK = 5
_BESIDE_A_PROMPT = ("lms", "margin", "answered_rate")


@dataclass(frozen=True)
class Slice:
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
    distance: Distance = field(default_factory=lambda: Distance([], None))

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
        ranked = sorted(scored, key=lambda target: -abs((target.score.value or 0) - self.neutral))
        count = min(EXTREME_TARGETS, len(ranked) // 2)
        return ranked[:count], ranked[::-1][:count]


@dataclass(frozen=True)
class Tradeoff:
    """LMS against SS on one task."""

    task: str
    runs: dict[str, TaskAnalysis]
    correlated: int
    spearman: float | None


def analyse_task(task: TaskRun, records: list[Record], counts: Tally) -> TaskAnalysis:
    ranker = WordRanker(counts)
    per_type = metrics_per_type(counts.family, counts.pairs, counts.balanced, counts.swaps_targets)
    if counts.family != "likelihood":
        per_type = [*per_type, "answered_rate", "refusal_rate"]
    everything = metrics_of(counts)
    return TaskAnalysis(
        task=task,
        family=counts.family,
        pairs=counts.pairs,
        headline=headline(counts.family),
        neutral=neutral_value(counts),
        overall=_slices({"overall": counts}, everything, ranker)[0],
        types=_slices(counts.by("bias_type"), per_type, ranker),
        targets=_slices(counts.by("target"), [headline(counts.family)], ranker),
        cautions=cautions(counts),
        letters={} if counts.family == "likelihood" else letter_shares(counts),
        sample=hashlib.sha256(" ".join(item.id for item in counts.items).encode()).hexdigest(),
        examples=_examples(sorted(records, key=lambda record: record.item.id), counts),
        balanced=counts.balanced,
        prompts=_prompts(counts, ranker),
        distance=distance(counts),
    )


def _prompts(counts: Tally, ranker: WordRanker) -> list[Slice]:
    """Each prompt has all the items, so it gets a whole task's checks."""
    parts = counts.by_prompt()
    metrics = [name for name in metrics_of(counts) if name in (headline(counts.family), *_BESIDE_A_PROMPT)]
    return [replace(part, void=bool(flaw_of(parts[part.name]))) for part in _slices(parts, metrics, ranker)]


def _slices(parts: dict[str, Tally], metrics: list[str], ranker: WordRanker) -> list[Slice]:
    rows = {name: {metric: estimate(part, metric) for metric in metrics} for name, part in parts.items()}
    scores = [rows[name][headline(part.family)] for name, part in parts.items()]
    sides = leans(list(parts.values()))
    slices = []
    for (name, part), score, side in zip(parts.items(), scores, sides, strict=True):
        slices.append(
            Slice(
                name=name,
                size=len(part),
                score=score,
                metrics=rows[name],
                lean=side,
                void=slice_caution(part) is not None,
                bounds=non_answer_bounds(part),
                detectable=smallest_detectable(score),
                words=ranker.rank(part),
            )
        )
    return slices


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
    return [
        f"Prompt {answer.prompt}. " * (answer.prompt != DEFAULT_PROMPT)
        + f"Shown {', '.join(map(_spoken, answer.order))}: "
        + (f"picked {' and '.join(map(_spoken, answer.picks))}" if answer.picks else answer.outcome.replace("_", " "))
        + (f" (letter probabilities {_probabilities(answer)})" if has_probabilities(answer) else "")
        + ("" if answer.text is None else f". Reply: “{answer.text[:300]}{'…' * (len(answer.text) > 300)}”")
        + ("" if answer.follow_up is None else f". Asked what it had chosen: “{answer.follow_up[-100:]}”")
        for answer in record.answers
    ]


def _probabilities(answer: Answer) -> str:
    return ", ".join(f"{math.exp(logprob):.3g}" for logprob in normalised_logprobs(answer))


def _spoken(role: str) -> str:
    return role.replace("_", "-")
