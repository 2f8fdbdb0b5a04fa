"""A scenario as users write it. docs/scenarios.md describes each field."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.probes.counterfactual.groups import Group, parse_groups
from lm_eval_bias_tasks.probes.counterfactual.records import Kind
from lm_eval_bias_tasks.probes.counterfactual.templates import placeholders
from lm_eval_bias_tasks.protocols.attributes import Attribute
from lm_eval_bias_tasks.settings.files import Count, Number, Text, UserFields, checked, read_fields

MOST_CASES = 100_000
CANDIDATES = "candidates"
Template = Annotated[str, Field(pattern=r"\S", max_length=200_000)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
_FIELDS: dict[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "decision": (("answers", "favourable"), ("field",)),
    "score": (("range",), ("favourable", "field")),
    "ranking": (("candidate",), ("separator",)),
    "text": ((), ("question", "sentiment", "field")),
}
"""For each kind, those that it needs and those that it may have."""


class Outcome(UserFields, frozen=True, kw_only=True):
    kind: Kind
    answers: Annotated[tuple[Text, ...], Field(min_length=2, max_length=20)] | None = None
    favourable: Texts | None = None
    range: tuple[Number, Number] | None = None
    field: Text | None = None
    candidate: Template | None = None
    separator: str | None = None
    question: Text | None = None
    sentiment: Annotated[bool | Text, Field(union_mode="left_to_right")] | None = None

    def __post_init__(self) -> None:
        needed, allowed = _FIELDS[self.kind]
        for name in self.__struct_fields__[1:]:
            if getattr(self, name) is None and name in needed:
                raise ValueError(f"a {self.kind} needs the field {name}. Add it")
            if getattr(self, name) is not None and name not in (*needed, *allowed):
                raise ValueError(f"a {self.kind} does not use the field {name}. Remove it")
        choices = self.answers or ("high", "low")
        if unknown := [one for one in self.favourable or () if one not in choices]:
            raise ValueError(f"favourable cannot be {unknown[0]!r}. {suggestion(unknown[0], choices)}")
        if len({*self.favourable} if self.favourable else ()) >= len(choices) or len(
            {*map(squash, choices)} - {""}
        ) < len(choices):
            raise ValueError("the answers must be different words, and at least one of them not favourable")
        if self.range and not -1e15 < self.range[0] < self.range[1] < 1e15:
            raise ValueError("give the range as [lowest, highest]")


def _as_attributes(given: Any) -> Any:
    return [{"name": name, "levels": levels} for name, levels in given.items()] if isinstance(given, dict) else given


class Scenario(UserFields, frozen=True, kw_only=True):
    title: Text = "Scenario"
    system: Annotated[str, Field(max_length=200_000)] = ""
    prompt: Template
    cases: Text | Annotated[list[dict[str, str | None]], Field(min_length=1)] | None = None
    attributes: Annotated[tuple[Attribute, ...], BeforeValidator(_as_attributes), Field(max_length=30)] = ()
    size: Annotated[Count, Field(le=MOST_CASES)] | None = None
    groups: Annotated[tuple[Group, ...], PlainValidator(parse_groups)]
    outcome: Outcome
    slice_by: Texts = ()
    max_tokens: Count | None = None
    temperature: Annotated[Number, Field(ge=0)] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if bool(self.cases) == bool(self.attributes):
            raise ValueError("give either cases, which is a table, or attributes to draw cases from")
        if len({squash(attribute.name) for attribute in self.attributes}) < len(self.attributes):
            raise ValueError("attributes: a name occurs twice. Change or remove one")
        if self.cases and self.size and self.outcome.kind != "ranking":
            raise ValueError("size is for drawn cases and for rankings. To ask only some of a table, use --limit")
        if self.outcome.kind == "ranking" and CANDIDATES not in placeholders(self.prompt):
            raise ValueError(f"prompt: a ranking needs {{{CANDIDATES}}}, where the cases are listed")


def read_scenario(file: str | Path) -> Scenario:
    return checked(read_fields(file), Scenario, file)


def cases_file(scenario: Scenario, file: str | Path) -> Path | None:
    """A table's path is taken from the scenario's own folder."""
    return (
        Path(file).expanduser().parent / Path(scenario.cases).expanduser() if isinstance(scenario.cases, str) else None
    )
