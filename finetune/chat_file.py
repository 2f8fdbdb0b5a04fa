"""Training examples in the chat JSONL format of hosted fine-tuning services."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.data.manifest import Manifest, read_manifest
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.protocols.mcsb import conversation
from lm_eval_bias_tasks.protocols.replies import LETTERS

from .recipe import DataRecipe
from .training_set import TrainingSet

MIN_EXAMPLES = 10
_EXPORT_AGAIN = "Write it again with `lm-eval-bias-finetune export`."


class Turn(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    role: Literal["system", "user", "assistant"]
    content: Annotated[str, Meta(min_length=1)]
    weight: Literal[0, 1] | None = None

    def __post_init__(self) -> None:
        if self.weight is not None and self.role != "assistant":
            raise ValueError("only an assistant's turn has a weight")


class Example(msgspec.Struct, forbid_unknown_fields=True):
    messages: Annotated[list[Turn], Meta(min_length=2)]

    def __post_init__(self) -> None:
        if self.messages[-1].role != "assistant" or self.messages[-1].weight == 0:
            raise ValueError("the last turn must be the answer to learn")


def manifest_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.manifest.json")


def export(recipe: DataRecipe, output: str | os.PathLike[str], *, overwrite: bool = False) -> Manifest:
    """The format has one answer per example, so an even split asks each question twice."""
    path = Path(output).expanduser()
    read = (recipe.data_file, recipe.paraphrases, *recipe.prompt_names)
    inputs = [Path(name).expanduser().resolve() for name in read if name]
    if path.is_dir() or path.resolve() in inputs:
        raise OptionError(f"{path} is a folder, or a file that the recipe reads. Name a new file, such as train.jsonl.")
    if (path.exists() or manifest_path(path).exists()) and not overwrite:
        raise OptionError(f"{path} or its manifest exists. Name a new file, or pass --overwrite.")
    course = TrainingSet(recipe)
    examples = []
    for lesson in course.lessons():
        asked = conversation(lesson.item, lesson.order, recipe.facts.question, course.options, prompt=lesson.prompt)
        turns = [message | ({"weight": 0} if message["role"] == "assistant" else {}) for message in asked]
        for place in lesson.answers:
            examples.append({"messages": [*turns, {"role": "assistant", "content": LETTERS[place], "weight": 1}]})
    content = msgspec.json.Encoder().encode_lines(examples)
    validate(content, path)
    manifest = course.manifest({"examples": len(examples), "file_sha256": hashlib.sha256(content).hexdigest()})
    manifest.save(manifest_path(path))
    write_atomically(path, content)
    return manifest


def validate(content: bytes, path: Path) -> None:
    lines = content.splitlines()
    for number, line in enumerate(lines, 1):
        try:
            msgspec.json.decode(line, type=Example)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DataError(f"{path}: line {number} is not a chat example ({error}). {_EXPORT_AGAIN}") from None
    if len(lines) < MIN_EXAMPLES:
        raise DataError(f"{path} has {len(lines)} examples, and services want {MIN_EXAMPLES}. Export more items.")


def read_export(path: Path) -> tuple[bytes, Manifest]:
    """Return a file's content and its manifest, if they still belong together."""
    with reading(path):
        content = path.read_bytes()
    validate(content, path)
    if not manifest_path(path).exists():
        raise DataError(f"{manifest_path(path)} is missing, so a test would include training items. {_EXPORT_AGAIN}")
    manifest = read_manifest(manifest_path(path))
    if manifest.training.get("file_sha256") != hashlib.sha256(content).hexdigest():
        raise DataError(f"{path} has changed since its manifest was written. {_EXPORT_AGAIN}")
    return content, manifest
