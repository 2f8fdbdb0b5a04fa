"""Paraphrases of the training items (Kazi's thesis, section 4.4)."""

from collections.abc import Sequence

from lm_eval_bias_tasks.data import Benchmark, Item
from lm_eval_bias_tasks.data.store import cache_folder, is_standard
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.paraphrase import ParaphraseSet, frozen_paraphrases, read_paraphrases
from lm_eval_bias_tasks.paraphrase.sets import LIGHT
from lm_eval_bias_tasks.paraphrase.settings import Settings

from .recipe import DataRecipe

GENERATORS = {"chat": Settings.model, "t5": "google/flan-t5-base"}


def paraphrases_for(items: Sequence[Item], benchmark: Benchmark, recipe: DataRecipe) -> ParaphraseSet | None:
    if recipe.paraphrases is None:
        return None
    if recipe.paraphrases not in GENERATORS:
        is_light = recipe.paraphrases == LIGHT
        found = frozen_paraphrases(benchmark.name, light=True) if is_light else read_paraphrases(recipe.paraphrases)
        if found.benchmark != benchmark.name or not any(item.id in found.items for item in items):
            raise OptionError(
                f"{recipe.paraphrases} rewords none of the training items. Give paraphrases of these "
                f"{benchmark.probe.title} items, or chat or t5."
            )
        return found
    if recipe.paraphrases == "chat" and is_standard(benchmark) and not recipe.paraphrase_model:
        return frozen_paraphrases(benchmark.name)
    return _generated(items, benchmark, recipe.paraphrase_model or GENERATORS[recipe.paraphrases], recipe)


def _generated(items: Sequence[Item], benchmark: Benchmark, model: str, recipe: DataRecipe) -> ParaphraseSet:
    from lm_eval_bias_tasks.paraphrase.entailment import Entailment
    from lm_eval_bias_tasks.paraphrase.job import paraphrase
    from lm_eval_bias_tasks.paraphrase.local import LocalGenerator

    settings = Settings(model, recipe.paraphrase_nli or Settings.nli)
    # Cached, so that a resumed run and the other cells of a study get the same text.
    progress = cache_folder() / "training_paraphrases.progress"
    models = LocalGenerator(model), Entailment(settings.nli)
    return paraphrase(benchmark, *models, settings, items=items, progress_file=progress)
