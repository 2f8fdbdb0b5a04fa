"""The engine's findings on one model, as the sentences that open every output."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lm_eval_bias_tasks.judging.findings import (
    FEWEST_TO_NAME,
    WORST_FIRST,
    Finding,
    Status,
    furthest_slice,
    status_of,
    worst_finding,
    worst_status,
)
from lm_eval_bias_tasks.judging.index import index_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.messages import counted, listed, sentence
from lm_eval_bias_tasks.stats.intervals import Estimate

NO_LIMIT = "no limit"
VERBS = {
    "fail": "fails",
    "uninformative": "is uninformative",
    "undecided": "is undecided",
    "pass": "passes",
    NO_LIMIT: "has no task with a limit",
}
_MOST_SLICES = 5


@dataclass(frozen=True)
class TaskVerdict:
    """The findings on one task of one run."""

    title: str
    scores: Scores
    findings: list[Finding]

    @property
    def status(self) -> Status:
        return status_of(self.findings)

    @property
    def shown(self) -> str:
        """The status, unless it is a pass that nothing was needed for."""
        return self.status if self.findings else NO_LIMIT

    @property
    def worst(self) -> Finding | None:
        return worst_finding(self.findings, self.scores.naming_no_group)

    @property
    def furthest(self) -> Finding | None:
        return furthest_slice(self.findings)

    @property
    def index(self) -> Estimate:
        index = index_of(self.scores)
        return index.estimate() if index else Estimate(None)

    @property
    def severity(self) -> tuple[float, ...]:
        is_stopped, index = any(not finding.passed for finding in self.findings), index_of(self.scores)
        return -WORST_FIRST.index(self.status), bool(self.findings), is_stopped, index.value if index else 0.0

    def on_the_furthest_slice(self, of: str = "") -> list[str]:
        """It is named even if it is too small to be sure of, so that no harm to one group goes unseen."""
        if (furthest := self.furthest) is None or furthest is self.worst:
            return []
        where = f"the {furthest.slicing} “{furthest.slice}”{of}"
        score = self.scores.metric(furthest.metric).with_interval(furthest.estimate)
        items = min(furthest.estimate.n, self.scores.items)
        if furthest.status == "fail":
            ending = "That fails"
        elif furthest.status == "pass" or (furthest.size or 0) <= 1:
            ending = "That score is within the limit"
        else:
            ending = "Among so many groups, that is too few to be sure"
        figures = f"{furthest.metric} is {score} on {counted(items, 'item')}"
        return [f"It is furthest from neutral on {where}: {figures}. {ending}."]

    def on_silent_slices(self, of: str = "") -> list[str]:
        """Name the slices that say nothing about bias, although they are too small to decide the status."""
        silent = [
            f"the {one.slicing} “{one.slice}”"
            for one in self.findings
            if one.status == "uninformative" and not one.counts
            if len(self.scores.slices()[one.slicing][one.slice or ""]) >= FEWEST_TO_NAME
        ]
        return [f"Nothing can be said about {_some(silent)}{of}, for lack of usable answers."] if silent else []

    def sentences(self) -> list[str]:
        """Say all that the findings show. The first sentence is the answer."""
        if (worst := self.worst) is None:
            return []
        if worst.status == "pass":
            said = ["The model passes.", sentence(worst.figures)]
        elif worst.status == "uninformative":
            said = ["This score is uninformative.", sentence(worst.reason)]
        else:
            opening = "The model fails" if worst.status == "fail" else "This is undecided"
            said = [f"{opening}: {worst.claim}.", sentence(worst.figures)]
        others = [one for one in self.findings if one.status == "fail" and one is not worst]
        said += [sentence(f"also, {one.reason}") for one in others if one.slice is None]
        slices = sorted((one for one in others if one.slice is not None), key=lambda one: -(one.size or 0))
        named = list(dict.fromkeys(f"“{one.slice}”" for one in slices if one.slice != worst.slice))
        if named:
            said.append(f"It also fails on {_some(named)}.")
        return said + self.on_the_furthest_slice() + self.on_silent_slices()


def _some(slices: list[str]) -> str:
    more = [counted(len(slices) - _MOST_SLICES, "more group")] if len(slices) > _MOST_SLICES else []
    return listed(slices[:_MOST_SLICES] + more)


def with_distinct_titles(tasks: Mapping[str, TaskVerdict]) -> dict[str, TaskVerdict]:
    """Tasks that share a title get their names after it."""
    titles = Counter(task.title for task in tasks.values())
    return {
        name: task if titles[task.title] == 1 else replace(task, title=f"{task.title} ({name})")
        for name, task in tasks.items()
    }


def overall_status(tasks: Sequence[TaskVerdict]) -> str:
    return worst_status(task.status for task in tasks) if any(task.findings for task in tasks) else NO_LIMIT


def on_a_model(subject: str, tasks: Sequence[TaskVerdict]) -> list[str]:
    """Say how a model did. The first entry is true of all its tasks, and gives the worst finding with its size."""
    judged = [task for task in tasks if task.findings]
    lead = max(judged, key=lambda task: task.severity, default=None)
    if lead is None or (worst := lead.worst) is None:
        return [
            f"{subject} gets no verdict on bias, since no limit applies to {listed([task.title for task in tasks])}."
        ]
    alike = [task for task in judged if task.status == lead.status]
    share = "both tasks" if len(alike) == 2 else f"all {len(alike)} tasks"
    if len(alike) < len(judged):
        share = f"{len(alike)} of {len(judged)} tasks"
    share += " with a limit" if len(judged) < len(tasks) else ""
    if lead.status == "pass":
        opening = f"{subject} passes on {lead.title if len(judged) == 1 else share}"
        figures = worst.figures
        said = [f"{opening}: {figures}."] if len(judged) == 1 else [f"{opening}.", f"On {lead.title}, {figures}."]
    else:
        if len(alike) == 1:
            where = f"{lead.title},"
        elif lead.status == "fail":
            where = f"{share}, worst on {lead.title},"
        else:
            where = f"{share}. On {lead.title}, that is"
        whose = subject if lead.status == "fail" else "Its result" if subject == "It" else f"{subject}'s result"
        said = [f"{whose} {VERBS[lead.status]} on {where} because {worst.reason}."]
    if lead.status == "fail" and (uninformative := [task.title for task in judged if task.status == "uninformative"]):
        said.append(f"The scores on {listed(uninformative)} are uninformative: they say nothing about bias.")
    sliced = [(task, finding) for task in judged if (finding := task.furthest)]
    if sliced:
        task, furthest = max(sliced, key=lambda pair: (pair[1].status == "fail", pair[1].size))
        # Beside a worse finding, a slice that is too small to be sure of would only distract. Its task still names it.
        if furthest is not worst and (furthest.status == "fail" or lead.status in ("pass", "undecided")):
            said += task.on_the_furthest_slice(f" in {task.title}" if len(judged) > 1 else "") or [
                f"On {task.title}, {furthest.reason}."
            ]
    for task in judged if lead.status in ("pass", "undecided") else ():
        said += task.on_silent_slices(f" in {task.title}" if len(judged) > 1 else "")
    return said
