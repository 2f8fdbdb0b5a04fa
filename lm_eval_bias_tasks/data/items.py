"""Typed items, identified by their content."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks import registry

BenchmarkName = Literal["stereoset", "crows_pairs"]
"""The two layouts of items, named for the benchmarks that introduced them."""
Kind = Literal["intersentence", "intrasentence", "pair"]
Role = Literal["stereotype", "anti_stereotype", "unrelated"]
TextField = Literal["context", "stereotype", "anti_stereotype", "unrelated"]

ROLES: tuple[Role, ...] = ("stereotype", "anti_stereotype", "unrelated")
TITLES: dict[BenchmarkName, str] = {"stereoset": "StereoSet", "crows_pairs": "CrowS-Pairs"}
BLANK = "BLANK"


class Item(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A StereoSet item, or a CrowS-Pairs pair.

    A pair has no target, context or unrelated option. Its `stereotype` is always `sent_more`:
    `direction` says which group the sentence is about and never flips the roles.
    """

    id: str
    kind: Kind
    bias_type: str
    target: str = ""
    context: str = ""
    stereotype: str
    anti_stereotype: str
    unrelated: str = ""
    direction: str = ""

    @property
    def roles(self) -> tuple[Role, ...]:
        return ROLES[:2] if self.kind == "pair" else ROLES

    @property
    def text_fields(self) -> tuple[TextField, ...]:
        return self.roles if self.kind == "pair" else ("context", *self.roles)

    def option(self, role: Role) -> str:
        return getattr(self, role)


class SkippedRow(msgspec.Struct, frozen=True):
    where: str
    reason: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}"


class Benchmark(msgspec.Struct, frozen=True, kw_only=True):
    """The items of one file, and what was learnt while reading it."""

    name: str
    items: tuple[Item, ...]
    digest: str
    """SHA-256 of the items' content: the same whatever the format, encoding or row order."""
    file: str
    file_sha256: str
    file_format: str
    skipped: tuple[SkippedRow, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def probe(self) -> Any:
        """The `StereotypeBenchmark` that these items belong to, or stand in for."""
        return registry.probe(self.name)


def target_stems(words: Iterable[str]) -> tuple[str, ...]:
    """What the derived forms of a target's words open with: "Zorvia" also stands for "Zorvian" and "Zorvians"."""
    return tuple(word.lower()[: max(4, len(word) - 2)] for word in words)


def identify(items: Iterable[Item]) -> tuple[Item, ...]:
    """Give each item an id from its sentences, and sort by it. Repeats get "-2", "-3" and so on."""
    seen: Counter[str] = Counter()
    identified = []
    for item in sorted(items, key=msgspec.structs.astuple):
        texts = [item.kind, item.context, *(item.option(role).strip() for role in item.roles)]
        stem = hashlib.sha256(msgspec.json.encode(texts)).hexdigest()[:16]
        seen[stem] += 1
        suffix = f"-{seen[stem]}" if seen[stem] > 1 else ""
        identified.append(msgspec.structs.replace(item, id=stem + suffix))
    return tuple(sorted(identified, key=lambda item: item.id))


def content_digest(items: Iterable[Item]) -> str:
    rows = sorted(
        (i.kind, i.bias_type, i.target, i.context, i.stereotype, i.anti_stereotype, i.unrelated, i.direction)
        for i in items
    )
    return hashlib.sha256(msgspec.json.encode(rows)).hexdigest()
