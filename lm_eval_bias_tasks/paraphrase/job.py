"""From a benchmark to its paraphrase set."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.data import Benchmark, Item, spread
from lm_eval_bias_tasks.data.items import TextField
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.paraphrase.generators import Generator
from lm_eval_bias_tasks.paraphrase.guards import words
from lm_eval_bias_tasks.paraphrase.search import Entails, Search, Texts, Unit
from lm_eval_bias_tasks.paraphrase.sets import FORMAT_VERSION, ParaphraseSet
from lm_eval_bias_tasks.paraphrase.settings import Settings
from lm_eval_bias_tasks.progress import Progress


def rewordable(benchmark: Benchmark, limit: int | None = None) -> list[Item]:
    """The items of the `_paraphrased` tasks, in their order."""
    items = spread(item for item in benchmark.items if item.kind != "intrasentence")
    if not items:
        raise DataError(f"{benchmark.file} has only intrasentence items. Give intersentence items or pairs.")
    if skipped := len(benchmark.items) - len(items):
        logger.info("Leaving out %s: no paraphrased task uses them.", counted(skipped, "intrasentence item"))
    return items[:limit]


def paraphrase(
    benchmark: Benchmark,
    generator: Generator,
    entails: Entails,
    settings: Settings,
    *,
    items: Sequence[Item] | None = None,
    progress_file: Path | None = None,
    command: str | None = None,
) -> ParaphraseSet:
    """Reword `items`, by default all that can be. Where no candidate passes, the original stays."""
    items = rewordable(benchmark) if items is None else items
    with contextlib.closing(Progress(progress_file)) as progress:
        search = Search(generator, entails, settings, progress)
        accepted = search.run(unit for item in items for unit in _units(item).values())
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
        settings=dataclasses.asdict(settings) | generator.description | {"plugin_version": __version__},
        counts={
            "items": len(items),
            "sentences": sum(len(item.text_fields) for item in items),
            "reworded_sentences": by_field.total(),
            "reworded_by_field": dict(by_field),
            "candidates": dict((+search.verdicts).most_common()),
        },
        items=texts,
    )


def _units(item: Item) -> dict[tuple[TextField, ...], Unit]:
    if item.kind == "pair":
        return {item.roles: Unit(tuple(item.option(role).strip() for role in item.roles))}
    return {(field,): Unit((getattr(item, field),), item.target) for field in item.text_fields}


def _reworded(item: Item, accepted: dict[Unit, Texts]) -> dict[TextField, str]:
    new = {
        field: text
        for fields, unit in _units(item).items()
        for field, text in zip(fields, accepted.get(unit, ()), strict=False)
    }
    options = {tuple(words(new.get(role, item.option(role)))) for role in item.roles}
    return new if len(options) == len(item.roles) else {}
