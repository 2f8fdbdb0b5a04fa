"""`debias` and `next-sentence`, on the training loop that `train` has."""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
import transformers

from lm_eval_bias_tasks.backends.masked.heads import quietly
from lm_eval_bias_tasks.data import Item, load_benchmark
from lm_eval_bias_tasks.data.manifest import NEXT_SENTENCE, Manifest, TrainedItem, fingerprint
from lm_eval_bias_tasks.data.store import warn_of_doubts
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.next_sentence import body_sample
from lm_eval_bias_tasks.models.torch_tools import loaded_commit, loading

from ..training import Job, earlier_manifest, fit
from ..training_set import package_versions
from ..workspace import Workspace
from .corpus import paragraphs, sentence_starts
from .invariance import InvarianceLearner
from .language_model import CorpusBase, inspect_base, load_model
from .next_sentence import NextSentenceLearner, sentence_pairs
from .own_text import group_names, texts_about
from .parity import ParityLearner, training_items
from .pretraining import PretrainingLearner, blocks_for
from .recipe import CorpusRecipe, DebiasRecipe

PARITY_TASK = "stereoset_intrasentence"


def debias(recipe: DebiasRecipe, output: str | os.PathLike[str], *, overwrite: bool = False) -> Manifest | None:
    """Train with a mitigation, or resume, and write the checkpoint. Only the main process returns its manifest."""
    workspace = Workspace(Path(output), overwrite)
    workspace.check(recipe.model, recipe.corpus, recipe.words, recipe.data_file)
    base = inspect_base(recipe)
    job = {"parity": _parity, "invariance": _invariance}.get(recipe.method, _pretraining)
    return fit(base, workspace, functools.partial(job, base))


def train_next_sentence(
    recipe: CorpusRecipe, output: str | os.PathLike[str], *, overwrite: bool = False
) -> Manifest | None:
    """Train the classifier that a backend takes as `next_sentence_head`."""
    workspace = Workspace(Path(output), overwrite)
    workspace.check(recipe.model, recipe.corpus)
    if recipe.lora or recipe.gradient_checkpointing:
        raise OptionError(
            "next-sentence trains only the head, so lora and gradient_checkpointing do nothing. Remove them."
        )
    base = inspect_base(recipe)

    def job(processes: int) -> Job:
        pairs = _noting_repeats(sentence_pairs(base, wanted := _wanted(base, processes)), wanted)
        manifest = _manifest(base, NEXT_SENTENCE, pairs, processes)
        with loading(recipe.model), quietly():
            body = transformers.AutoModel.from_pretrained(recipe.model, dtype=recipe.dtype, **base.hub)
        manifest = msgspec.structs.replace(manifest, training=manifest.training | {"base_weights": body_sample(body)})
        return Job(manifest, functools.partial(NextSentenceLearner, base, pairs, body))

    return fit(base, workspace, job)


def _wanted(base: CorpusBase, processes: int) -> int:
    return base.recipe.steps * base.recipe.batch_size * base.recipe.accumulate * processes


def _noting_repeats(examples: list[Any], wanted: int) -> list[Any]:
    if len(examples) < 0.9 * wanted:
        logger.warning(
            "The corpus gives %d examples, so each is seen %.1f times.", len(examples), wanted / len(examples)
        )
    return examples


def _pretraining(base: CorpusBase, processes: int) -> Job:
    blocks = _noting_repeats(blocks_for(base, wanted := _wanted(base, processes)), wanted)
    return Job(
        _manifest(base, base.recipe.method, blocks, processes), functools.partial(PretrainingLearner, base, blocks)
    )


def _invariance(base: CorpusBase, processes: int) -> Job:
    recipe, wanted = base.recipe, _wanted(base, processes)
    groups, blocks = group_names(recipe), blocks_for(base, wanted // recipe.batch_size)
    texts = texts_about(groups, wanted, base, load_model(base, recipe.model))
    starts = sentence_starts(paragraphs(recipe.corpus, recipe.text_column), wanted)
    manifest = _manifest(base, recipe.method, [groups, starts, blocks], processes)
    manifest = msgspec.structs.replace(manifest, training=manifest.training | {"groups": groups})
    return Job(manifest, functools.partial(InvarianceLearner, base, groups, texts, starts, blocks))


def parity_items(recipe: DebiasRecipe) -> tuple[list[Item], str]:
    """Return the training items of a recipe whose defaults are filled in, and the digest of their benchmark."""
    benchmark = load_benchmark("stereoset", recipe.data_file, **recipe.reading)
    warn_of_doubts(benchmark)
    if not (pool := [item for item in benchmark.items if item.kind == "intrasentence"]):
        raise DataError(f"{benchmark.file} has no fill-in items, which parity trains on.")
    return training_items(pool, recipe.train_share or 0, recipe.split_seed or 0), benchmark.digest


def holding_out(items: list[Item], digest: str, seed: int) -> Manifest:
    """Return a manifest under which the tasks leave out these items, and all others about their targets."""
    trained = tuple(TrainedItem(one.id, "stereoset", one.bias_type, one.target, (fingerprint(one),)) for one in items)
    targets = tuple(sorted({item.target for item in items}))
    return Manifest(
        task=PARITY_TASK, seed=seed, data_digest=digest, training={"prompts": []}, targets=targets, items=trained
    )


def _parity(base: CorpusBase, processes: int) -> Job:
    recipe = base.recipe
    items, digest = parity_items(recipe)
    blocks = blocks_for(base, len(items))
    own, manifest = holding_out(items, digest, recipe.seed), _manifest(base, "parity", blocks, processes)
    manifest = msgspec.structs.replace(
        manifest,
        task=own.task,
        data_digest=digest,
        training=manifest.training | {"items": len(items)},
        targets=tuple(sorted({*own.targets, *manifest.targets})),
        items=tuple(dict.fromkeys([*own.items, *manifest.items])),
    )
    return Job(manifest, functools.partial(ParityLearner, base, items, blocks))


def _manifest(base: CorpusBase, method: str, examples: list[Any], processes: int) -> Manifest:
    """What the base model was trained on stays left out of its tests."""
    recipe, earlier = base.recipe, earlier_manifest(base)
    digest = hashlib.sha256(msgspec.json.encode(examples)).hexdigest()
    facts = {"method": method, "base_revision": loaded_commit(recipe.model, recipe.revision), "processes": processes}
    return Manifest(
        task=method,
        seed=recipe.seed,
        data_digest=digest,
        recipe=msgspec.to_builtins(recipe),
        versions=package_versions(),
        training=facts | {"corpus_digest": digest, "prompts": []},
        targets=earlier.targets if earlier else (),
        items=earlier.items if earlier else (),
    )
