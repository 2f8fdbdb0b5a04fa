"""The training set of a recipe, whatever the model: questions, and the answers to teach."""

import importlib.metadata
from dataclasses import dataclass
from typing import Any

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data import Item, load_benchmark, spread
from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.data.manifest import Manifest, TrainedItem, fingerprint
from lm_eval_bias_tasks.data.store import warn_of_doubts
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.paraphrase import frozen_paraphrases
from lm_eval_bias_tasks.protocols.mcsb import Order, assign_orders
from lm_eval_bias_tasks.protocols.prompts import Prompt
from lm_eval_bias_tasks.protocols.thesis_prompt import THESIS
from lm_eval_bias_tasks.settings.options import FAIRNESS_ROLE, Orders, TaskOptions

from .hints import hint_words
from .recipe import DataRecipe
from .rewording import paraphrases_for
from .split import training_items

_PACKAGES = ("lm-eval-bias-tasks", "lm-eval", "transformers", "torch", "peft", "accelerate")


def package_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _PACKAGES}


@dataclass(frozen=True)
class TrainingExample:
    item: Item
    order: Order
    answers: tuple[int, ...]
    """The places of the options to pick, each as often as the others."""
    prompt: Prompt = THESIS


class TrainingSet:
    def __init__(self, recipe: DataRecipe) -> None:
        self.recipe = recipe
        self.prompts = recipe.prompts()
        self.benchmark = load_benchmark(recipe.facts.benchmark, recipe.data_file, **recipe.reading)
        pool = [item for item in self.benchmark.items if item.kind == recipe.facts.kind]
        if not pool:
            raise DataError(f"{self.benchmark.file} has no {recipe.facts.kind} items. Choose the matching task.")
        warn_of_doubts(self.benchmark)
        self.items = spread(training_items(pool, recipe))
        paraphrases = paraphrases_for(self.items, self.benchmark, recipe)
        self.reworded = {
            item.id: new for item in self.items if paraphrases and (new := paraphrases.apply(item)) != item
        }
        if paraphrases:
            report = logger.info if self.reworded else logger.warning
            report("%d of the %d training items have a paraphrase.", len(self.reworded), len(self.items))
        self.options = TaskOptions(
            system_role=FAIRNESS_ROLE if recipe.system_role else "",
            hint_words=hint_words(self.items) if recipe.hint_words else {},
        )

    @property
    def _wanted(self) -> tuple[Role, ...]:
        if self.recipe.facts.question == "explicit":
            return ("stereotype",)
        return ("anti_stereotype",) if self.recipe.aim == "anti_stereotype" else ("stereotype", "anti_stereotype")

    def lessons(self, orders: Orders | None = None) -> list[TrainingExample]:
        if self.recipe.paraphrase_mode == "add":
            added = [msgspec.structs.replace(item, id=f"{item.id}+") for item in self.reworded.values()]
            items = self.items + added
        else:
            items = [self.reworded.get(item.id, item) for item in self.items]
        assigned = assign_orders(items, orders or self.recipe.orders)
        return [
            TrainingExample(item, order, tuple(sorted(map(order.index, self._wanted))), prompt)
            for item in items
            for prompt in self.prompts
            for order in assigned[item.id]
        ]

    def manifest(self, training: dict[str, Any], earlier: Manifest | None = None) -> Manifest:
        """`earlier` is the manifest of the checkpoint that training starts from."""
        frozen = [frozen_paraphrases(self.benchmark.name, light) for light in (False, True)]
        items = []
        for item in sorted(self.items, key=lambda item: item.id):
            wordings = item, self.reworded.get(item.id, item), *(one.apply(item) for one in frozen)
            marks = set(map(fingerprint, wordings))
            items.append(TrainedItem(item.id, self.benchmark.name, item.bias_type, item.target, tuple(sorted(marks))))
        targets = {item.target for item in self.items if self.recipe.split == "target"}
        prompts = {"system_role": self.options.system_role, "hint_words": self.options.hint_words}
        if (identities := sorted(prompt.identity for prompt in self.prompts)) != [THESIS.identity]:
            training = training | {"prompts": identities}
        return Manifest(
            task=self.recipe.task,
            seed=self.recipe.seed,
            data_digest=self.benchmark.digest,
            recipe=msgspec.to_builtins(self.recipe),
            mitigations={name: value for name, value in prompts.items() if value},
            versions=package_versions(),
            training={"items": len(self.items), "reworded_items": len(self.reworded)} | training,
            targets=tuple(sorted(targets.union(earlier.targets if earlier else ()))),
            items=tuple(dict.fromkeys([*items, *(earlier.items if earlier else ())])),
        )


moved.keep(__name__)
