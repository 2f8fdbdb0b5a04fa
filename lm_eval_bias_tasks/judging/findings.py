"""What the engine says about one run: a finding for each limit, on the whole task and on each slice."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from lm_eval_bias_tasks.stats.intervals import Estimate

Status = Literal["fail", "uninformative", "undecided", "pass"]
WORST_FIRST: tuple[Status, ...] = ("fail", "uninformative", "undecided", "pass")
INFORMATIVE = "informative"
FEWEST_TO_NAME = 5


@dataclass(frozen=True)
class Finding:
    """Where one score stands against one limit, on a whole task or on one slice of it."""

    task: str
    metric: str
    slice: str | None
    """None for the whole task."""
    estimate: Estimate
    limit: float | None
    status: Status
    reason: str
    """A clause: the `claim`, and then the figures."""
    claim: str = ""
    """The point of it, in plain words."""
    slicing: str = ""
    """What kind of slice it is. Without a slice, the estimate is the spread between the slices of this kind."""
    rule: str = INFORMATIVE
    passed: bool = False
    """Whether the gate lets it through. Where the status is undecided, this goes by the score itself."""
    size: float | None = None
    """For a bias: its distance from neutral, in units of the default limit."""

    @property
    def figures(self) -> str:
        """The reason without its claim."""
        return self.reason.removeprefix(f"{self.claim}: ")

    @property
    def counts(self) -> bool:
        """A slice bears on its task's status only if it stops the gate."""
        return self.slice is None or not self.passed


def worst_status(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index, default="pass")


def status_of(findings: Iterable[Finding]) -> Status:
    return worst_status(finding.status for finding in findings if finding.counts)


def worst_finding(findings: Iterable[Finding], naming_no_group: Collection[str] = ()) -> Finding | None:
    """Return the finding that gives a task its status: a bias before an ability, and the whole before its slices.

    A fail on a metric in `naming_no_group` comes after those on other biases, which say who is harmed.
    """

    def order(finding: Finding) -> tuple[float, ...]:
        is_spread = bool(finding.slicing) and finding.slice is None
        scope = 2 if is_spread else 1 if finding.slicing else 0
        is_no_bias = finding.size is None and finding.rule != INFORMATIVE
        is_vague = finding.status == "fail" and finding.metric in naming_no_group
        return WORST_FIRST.index(finding.status), finding.passed, is_no_bias, is_vague, scope, -(finding.size or 0)

    return min((finding for finding in findings if finding.counts), key=order, default=None)


def furthest_slice(findings: Sequence[Finding]) -> Finding | None:
    """Return the slice whose bias is largest, sure or not. One of a few items is named only if all are so small."""
    slices = [one for one in findings if one.slice is not None and one.size is not None and one.rule != INFORMATIVE]
    return max(slices, key=lambda one: (one.estimate.n >= FEWEST_TO_NAME, one.size, one.estimate.n), default=None)
