"""What a run of a scenario stores. It holds the user's cases."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.records import Outcome, ProbeRecord

Kind = Literal["decision", "score", "ranking", "text"]


class Design(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What the scores need to know about the scenario."""

    kind: Kind
    groups: tuple[str, ...]
    pools: tuple[int, ...]
    """Groups that draw on the same names have the same number."""
    traits: dict[str, tuple[str, ...]] = {}
    """For intersections: by a trait such as race, each group's level."""
    has_names: bool = True
    """Whether each group can be shown in more than one way, so that the control differs from the question."""
    answers: tuple[str, ...] = ()
    favourable: tuple[str, ...] = ()
    question: str = ""


class Response(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The reply to one prompt."""

    groups: tuple[int, ...]
    """The group that was shown. In a ranking, each candidate's, in the order of the prompt."""
    names: tuple[str, ...]
    outcome: Outcome
    picks: tuple[int, ...] = ()
    """The place of the answer, or of the winning candidate. Several if their probabilities tie."""
    number: float | None = None
    log_odds: float | None = None
    """Of the favourable answers against the others."""
    mass: float | None = None
    text: str | None = None
    follow_up: str | None = None
    hidden: str | None = None
    """A free reply, without the names and pronouns."""
    is_cut_off: bool = False
    sentiment: float | None = None
    judged: bool | None = None


class ScenarioRecord(ProbeRecord, frozen=True, kw_only=True, tag="counterfactual", gc=False):
    """One case, asked for each group. In a ranking it is one set of cases, with each group in each place."""

    design: Design
    case: dict[str, str]
    slices: dict[str, str] = {}
    trains_the_reader: bool = False
    """For free replies: half of the cases, with half of the names, train the reader that the others test."""
    responses: tuple[Response, ...]
    same_group: Response | None = None
    """One of those questions, with another name from the same group. In a ranking it is the first."""
    reordered: Response | None = None
    """In a ranking: the first response's candidates, each moved on by a place."""
