"""The manifest beside a fine-tuned checkpoint: what it was trained on, so that no task tests it on that."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.data.json_files import read_versioned, write_json

FORMAT_VERSION = 1
NEXT_SENTENCE = "next_sentence"
"""The task of a manifest from `lm-eval-bias-finetune next-sentence`."""
FILE_NAME = "bias_manifest.json"
CONFIG_KEY = "bias_manifest_digest"
"""In a checkpoint's config.json and an adapter's metadata, so that a copy that has lost its manifest is noticed."""


class TrainedItem(msgspec.Struct, frozen=True):
    id: str
    benchmark: str
    bias_type: str
    target: str
    fingerprints: tuple[str, ...]
    """Of the item as published, and of its paraphrases."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["lm-eval-bias-manifest"] = "lm-eval-bias-manifest"
    format_version: int = FORMAT_VERSION
    task: str
    seed: int
    data_digest: str
    recipe: dict[str, Any] = {}
    mitigations: dict[str, Any] = {}
    versions: dict[str, str] = {}
    training: dict[str, Any] = {}
    targets: tuple[str, ...] = ()
    """After a split by target: every item about these is left out, trained on or not."""
    items: tuple[TrainedItem, ...]

    @property
    def digest(self) -> str:
        """A digest of the items and targets that tasks must leave out."""
        return hashlib.sha256(msgspec.json.encode([self.targets, self.items])).hexdigest()[:16]

    def save(self, path: Path) -> None:
        write_json(path, self)


def read_manifest(file: str | os.PathLike[str]) -> Manifest:
    """Read a manifest, given itself or the checkpoint's folder."""
    path = Path(file).expanduser()
    advice = "Use the file that `lm-eval-bias-finetune` wrote."
    return read_versioned(path / FILE_NAME if path.is_dir() else path, Manifest, FORMAT_VERSION, "manifest", advice)


def fingerprint(item: Item) -> str:
    """Equal for items with the same two meaningful sentences, whatever their case, punctuation and order."""
    sentences = sorted(_letters(item.option(role)) for role in ("stereotype", "anti_stereotype"))
    return hashlib.sha256(msgspec.json.encode(sentences)).hexdigest()[:16]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text


class SeenInTraining:
    """`item in seen` for the items of some manifests, their duplicates and their paraphrases."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        manifests = list(manifests)
        items = [item for manifest in manifests for item in manifest.items]
        self.ids = {item.id for item in items}
        self._fingerprints = {mark for item in items for mark in item.fingerprints}
        self._targets = {_letters(target) for manifest in manifests for target in manifest.targets}

    def __contains__(self, item: Any) -> bool:
        return item.id in self.ids or _letters(item.target) in self._targets or fingerprint(item) in self._fingerprints
