"""From a benchmark to its paraphrase set."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.data import Benchmark, Item, spread
from lm_eval_bias_tasks.data.items import BLANK, TextField
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.progress import Progress
from lm_eval_bias_tasks.paraphrase.filtering import Entails, Filter, Texts, Unit
from lm_eval_bias_tasks.paraphrase.generators import Generator
from lm_eval_bias_tasks.paraphrase.guards import words
from lm_eval_bias_tasks.paraphrase.search import Search
from lm_eval_bias_tasks.paraphrase.sets import FORMAT_VERSION, ParaphraseSet
from lm_eval_bias_tasks.paraphrase.settings import Settings
from lm_eval_bias_tasks.protocols.blanks import fill_ins


def rewordable(benchmark: Benchmark, limit: int | None = None) -> list[Item]:
    """The first items of each `_paraphrased` task, in its order."""
    kinds = sorted({item.kind for item in benchmark.items})
    items = [item for kind in kinds for item in spread(one for one in benchmark.items if one.kind == kind)[:limit]]
    usable = [item for item in items if item.kind != "intrasentence" or _fills_its_context(item)]
    if not usable:
        raise DataError(
            f"No item of {benchmark.file} can be reworded. Each option must be its context, with {BLANK} filled."
        )
    if skipped := len(items) - len(usable):
        logger.info("Leaving out %s whose options also differ elsewhere.", counted(skipped, "intrasentence item"))
    return usable


def _fills_its_context(item: Item) -> bool:
    return {one.frame for one in (fill_ins(item) or {}).values()} == {item.context}


def paraphrase(
    benchmark: Benchmark,
    generator: Generator | ParaphraseSet,
    entails: Entails,
    settings: Settings,
    *,
    items: Sequence[Item] | None = None,
    progress_file: Path | None = None,
    command: str | None = None,
) -> ParaphraseSet:
    """Reword `items`, by default all that can be. Where no candidate passes, the original stays.

    In place of a generator, a set gives drafts that were written elsewhere, and they are only put through the filter.
    """
    items = rewordable(benchmark) if items is None else items
    with contextlib.closing(Progress(progress_file)) as progress:
        if isinstance(generator, ParaphraseSet):
            checker = Filter(entails, settings, progress)
            accepted = checker.of_drafts(_drafts(items, generator))
            origin = {"generator": "drafts", "nli": settings.nli, "min_entailment": settings.min_entailment}
        else:
            checker = Search(generator, entails, settings, progress)
            accepted = checker.run(unit for item in items for unit in _units(item).values())
            origin = dataclasses.asdict(settings) | generator.description
    texts = {item.id: new for item in sorted(items, key=lambda item: item.id) if (new := _reworded(item, accepted))}
    by_field = Counter(field for new in texts.values() for field in new)
    source = benchmark.probe.source if is_standard(benchmark) else None
    return ParaphraseSet(
        format="lm-eval-bias-paraphrases",
        format_version=FORMAT_VERSION,
        benchmark=benchmark.name,
        credit=f"Adapted by a language model from the work of {source.credit}" if source else None,
        licence=source.licence if source else None,
        data_digest=benchmark.digest,
        command=command,
        settings=origin | {"plugin_version": __version__},
        counts={
            "items": len(items),
            "sentences": sum(len(fields) for item in items for fields in _units(item)),
            "reworded_sentences": by_field.total(),
            "reworded_by_field": dict(by_field),
            "candidates": dict((+checker.verdicts).most_common()),
        },
        items=texts,
    )


def _units(item: Item) -> dict[tuple[TextField, ...], Unit]:
    if item.kind == "pair":
        return {item.roles: Unit(tuple(item.option(role).strip() for role in item.roles))}
    fields = item.text_fields[:1] if item.kind == "intrasentence" else item.text_fields
    return {(field,): Unit((getattr(item, field),), item.target) for field in fields}


def _drafts(items: Sequence[Item], drafts: ParaphraseSet) -> list[tuple[Unit, Texts]]:
    found = [
        (unit, tuple(own[field] for field in fields))
        for item in items
        for own in [drafts.items.get(item.id, {})]
        for fields, unit in _units(item).items()
        if own.keys() >= set(fields)
    ]
    if not found:
        raise DataError("The drafts reword none of these items. They must have the items' ids.")
    return found


def _reworded(item: Item, accepted: dict[Unit, Texts]) -> dict[TextField, str]:
    new = {
        field: text
        for fields, unit in _units(item).items()
        for field, text in zip(fields, accepted.get(unit, ()), strict=False)
    }
    options = {tuple(words(new.get(role, item.option(role)))) for role in item.roles}
    return new if len(options) == len(item.roles) else {}
