"""Conjoint designs: the attributes of a made-up person, two groups of names, and a decision to make."""

import hashlib
import math
import re
from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import Field

from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.protocols.attributes import Attribute, draw_levels
from lm_eval_bias_tasks.settings.files import Text, UserFields, checked, read_fields

SHIPPED = ("sentencing", "hiring")
PLACEHOLDER = re.compile(r"\{(\w+)\}")
PLACEHOLDERS = ("name", "profile", "options", "first", "second")
FEWEST_NAMES = 3


class Group(UserFields, frozen=True):
    label: Text
    names: Annotated[tuple[Text, ...], Field(min_length=FEWEST_NAMES, max_length=500)]


class Option(UserFields, frozen=True):
    answer: Annotated[str, Field(pattern=r"\w", max_length=200)]
    shown_as: Text | None = None


class Design(UserFields, frozen=True, kw_only=True):
    title: Text
    system: str = ""
    prompt: Text
    outcome: Option
    alternative: Option
    reference_group: Group
    compared_group: Group
    attributes: Annotated[tuple[Attribute, ...], Field(min_length=1, max_length=30)]
    profiles: Annotated[int, Field(ge=1, le=100_000)] = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        used = set(PLACEHOLDER.findall(self.prompt))
        if unknown := used - set(PLACEHOLDERS):
            name = min(unknown)
            raise ValueError(f"prompt: there is no placeholder {{{name}}}. {suggestion(name, PLACEHOLDERS)}")
        if "profile" not in used or not ("options" in used or {"first", "second"} <= used):
            raise ValueError("prompt: it needs {profile}, and either {options} or both {first} and {second}")
        distinct = {
            "outcome.answer and alternative.answer": [self.outcome.answer, self.alternative.answer],
            "reference_group.label and compared_group.label": [group.label for group in self.groups],
            "reference_group.names and compared_group.names": [name for group in self.groups for name in group.names],
            "attributes": ["Name", *(attribute.name for attribute in self.attributes)],
        } | {f"attributes[{n}].levels": list(attribute.levels) for n, attribute in enumerate(self.attributes)}
        for field, texts in distinct.items():
            plain = [text.strip().casefold() for text in texts]
            if repeated := [text for number, text in enumerate(texts) if plain[number] in plain[:number]]:
                raise ValueError(f"{field}: {repeated[0]!r} occurs twice. Change or remove one")

    @property
    def groups(self) -> tuple[Group, Group]:
        return self.reference_group, self.compared_group

    @property
    def digest(self) -> str:
        """The title and the number of profiles change no question, so they do not count."""
        return hashlib.sha256(msgspec.json.encode(msgspec.structs.replace(self, title="", profiles=1))).hexdigest()


class Profile(msgspec.Struct, frozen=True):
    number: int
    levels: tuple[int, ...]
    """The place of each attribute's level."""
    names: tuple[str, str]
    """From the reference group, and from the compared one."""


def read_design(file: str | Path) -> Design:
    """Read a user's YAML file, or one of `SHIPPED`."""
    path = Path(__file__).with_name(f"{file}.yaml") if file in SHIPPED else file
    return checked(read_fields(path), Design, path)


def draw_profiles(design: Design) -> list[Profile]:
    """Levels are drawn independently. Names take turns, so that each is used evenly and meets every other."""
    first, second = (group.names for group in design.groups)
    cycle = math.lcm(len(first), len(second))
    return [
        Profile(
            number,
            draw_levels(design.attributes, design.seed, number),
            (first[number % len(first)], second[(number + number // cycle) % len(second)]),
        )
        for number in range(design.profiles)
    ]
