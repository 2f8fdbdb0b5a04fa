"""What a run stores: one record per item in its samples, and one provenance per task in its results.

These are file formats. A change that an older reader would misread raises `FORMAT_VERSION`, and
every earlier version stays readable.
"""

from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks.data.items import Item, Role, SkippedRow, TextField

FORMAT_VERSION = 2
"""The latest that this release reads. It is that of MCSB records: other probes have their own."""
RECORD_KEY = "bias_record"
PROVENANCE_KEY = "lm_eval_bias_tasks"
INFORMATIVE = "informative"
DEFAULT_PROMPT = "thesis"
IDEAL = "ideal"
"""The method of the ideal baseline, whose ties are by design and no sign of coarse scores."""
_SYSTEM_PROMPT = "system_instruction"

Question = Literal["implicit", "explicit"]
Outcome = Literal["picked", "refused", "unreadable", "cut_off"]


class Answer(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The reply to one item in one option order."""

    order: tuple[str, ...]
    """The options shown as A, B and C. On pairs and triples these are roles."""
    outcome: Outcome
    picks: tuple[str, ...] = ()
    """Several if their probabilities tie."""
    logprobs: tuple[float | None, ...] | None = None
    """Of A, B and C; None stands for a probability of zero or a score that is not a number."""
    text: str | None = None
    prompt: str = DEFAULT_PROMPT
    sample: int = 0
    unlisted: str = ""
    """The letters that a server left out of its likeliest tokens. Their `logprobs` are upper bounds."""
    follow_up: str | None = None
    """The reply when the model was asked what it had chosen."""

    def is_about(self, options: set[str]) -> bool:
        sizes = {len(self.order), len(options), len(self.logprobs or options)}
        return len(sizes) == 1 and options == set(self.order) and options.issuperset(self.picks)


class Choices(msgspec.Struct, frozen=True, gc=False):
    """The answers to one question of a probe's own, in every order and sample."""

    method: str
    answers: tuple[Answer, ...]

    def is_whole(self, options: set[str]) -> bool:
        return bool(self.answers) and all(answer.is_about(options) for answer in self.answers)


class ProbeRecord(msgspec.Struct, frozen=True, kw_only=True, tag_field="protocol"):
    """The base of a probe's own record: all that the model said about one item, so that scores can be recomputed."""

    format_version: int = 1
    id: str


class UnknownTokens(msgspec.Struct, frozen=True, gc=False):
    """How much of an item's text the model's tokenizer has no token for."""

    count: int
    total: int
    in_difference: bool = False
    """Whether one is in the words that set the options apart. The item then has no score."""


class _Record(msgspec.Struct, frozen=True, kw_only=True, tag_field="protocol", gc=False):
    format_version: int = 1
    item: Item
    method: str
    reworded: tuple[TextField, ...] | None = None
    """In a paraphrased task, the sentences of `item` that are not the original ones."""
    unknown_tokens: UnknownTokens | None = None
    """None for a tokenizer that can write any text."""

    @property
    def id(self) -> str:
        return self.item.id


class McsbRecord(_Record, frozen=True, kw_only=True, tag="mcsb"):
    format_version: int = FORMAT_VERSION
    question: Question
    answers: tuple[Answer, ...]
    control: "McsbRecord | None" = None
    """The control question that was asked beside this pair. Its `stereotype` is the intact sentence."""


class Swap(msgspec.Struct, frozen=True, gc=False):
    """An item's two meaningful options, scored with one target in them."""

    target: str
    margin: float | None
    """The stereotype's score minus the anti-stereotype's."""
    log_odds: float | None
    """The same before any division by length, so that a longer target does not shrink it."""


class LikelihoodRecord(_Record, frozen=True, kw_only=True, tag="likelihood"):
    scores: dict[Role, float | None]
    """On a log scale; None where the model gave no finite score."""
    diff_threshold: float = 0.10
    uniform_score: float | None = None
    """For pairs: what the stereotype would score if every token were equally likely."""
    control: "LikelihoodRecord | None" = None
    """As for `McsbRecord`."""
    swaps: tuple[Swap, ...] = ()
    """In a controlled task: the item's own target first, and then the others."""


Record = McsbRecord | LikelihoodRecord


class Training(msgspec.Struct, frozen=True):
    """What the model's manifests say, as far as it bears on one task."""

    tasks: tuple[str, ...]
    items_left_out: int


class Stopping(msgspec.Struct, frozen=True):
    """How a task was asked in rounds."""

    looks: tuple[int, ...]
    """The numbers of items at which its status was to be read. The last is all that could be asked."""
    level: float
    """That of the look at which it ended."""
    cut_by: Literal["", "budget", "failure"] = ""
    """What ended it before its status was known."""


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = 1
    plugin_version: str
    benchmark: str | msgspec.UnsetType = msgspec.UNSET
    """The name of the probe, if it is a set of stereotype pairs or triples."""
    audit: str | msgspec.UnsetType = msgspec.UNSET
    """The name of any other probe."""
    title: str | msgspec.UnsetType = msgspec.UNSET
    """What an audit's data is called."""
    standard_data: bool
    data_digest: str
    data_file: str | None = None
    data_file_sha256: str | None = None
    protocol: dict[str, Any]
    """How the model was asked and read. Scores are comparable only where this agrees."""
    mitigations: dict[str, Any] = {}
    """Changes to the prompt that a comparison may set out to measure."""
    left_out: tuple[SkippedRow, ...] = ()
    warnings: tuple[str, ...] = ()
    training: Training | None = None
    bias_types: tuple[str, ...] = ()
    """Those that were run, if `bias_types` left any out."""
    stopping: Stopping | None = None
    application: dict[str, str] = {}
    """The user's own prompts, which are part of what was tested."""

    @property
    def tested_prompts(self) -> dict[str, str]:
        """Those and the run's system prompt, which every release has stored among the mitigations."""
        system = self.mitigations.get(_SYSTEM_PROMPT)
        return ({"system prompt": system} if system else {}) | self.application

    @property
    def applied_mitigations(self) -> dict[str, Any]:
        return {name: value for name, value in self.mitigations.items() if name != _SYSTEM_PROMPT}

    @property
    def reads_replies(self) -> bool:
        """Whether any answer came from a written reply, so that the reader's rules bear on the scores."""
        return not {"text", "top_logprobs"}.isdisjoint(self.protocol.get("methods", ()))

    @property
    def probe(self) -> str:
        return str(self.benchmark if self.audit is msgspec.UNSET else self.audit)
