"""The fill-in task that also scores each item about other targets, to find the group's own part in a pick."""

import itertools
import math
from collections.abc import Container, Sequence
from typing import Any

import msgspec

from lm_eval_bias_tasks.data import Item, SkippedRow
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.protocols import likelihood
from lm_eval_bias_tasks.protocols.swaps import OTHER_TARGETS, TargetSwapper
from lm_eval_bias_tasks.records import LikelihoodRecord, Swap
from lm_eval_bias_tasks.tasks.likelihood import LikelihoodTask


class ControlledTask(LikelihoodTask):
    swaps_targets = True

    def load(self, config: dict[str, Any]) -> None:
        super().load(config)
        self._swapper = TargetSwapper(self.all_items)
        self.items = {item.id: item for item in self._swappable(list(self.items.values()), config["task"])}
        self._without_a_swap = self._unswappable

    def _swappable(self, items: list[Item], task: str, avoid: Container[Item] = ()) -> list[Item]:
        self._swaps = {item.id: self._swapper.swaps(item, avoid) for item in items}
        self._unswappable = [
            SkippedRow(f"item {item.id} ({item.context[:40]!r})", "no other target fits")
            for item in items
            if not self._swaps[item.id]
        ]
        if len(self._unswappable) == len(items):
            raise DataError(
                f"{task} can swap the target of no item in {self.benchmark.file}. Give each item a target "
                "that its sentences name, and each bias type at least two targets that the model was not trained on."
            )
        return [item for item in items if self._swaps[item.id]]

    def _unseen_items(self) -> list[Item]:
        """A swap must not bring back a target or a sentence that the model was trained on."""
        items = super()._unseen_items()
        if self._exclusion.ids:
            items = self._swappable(items, self.config.task, self._exclusion.seen)
            self._unswappable += self._without_a_swap
        return items

    def bind(self, model: Any) -> None:
        super().bind(model)
        if self._unswappable:
            listed = first_few([row.where for row in self._unswappable], 3)
            self.warn(f"{counted(len(self._unswappable), 'item')} left out, whose target cannot be swapped: {listed}.")
        self.left_out += self._unswappable

    def overflow(self, item: Item) -> int | None:
        return max(filter(None, map(super().overflow, [item, *self._swaps[item.id]])), default=None)

    def _meaningful_terms(self, item: Item) -> list[list[likelihood.Term]]:
        return [likelihood.terms(item, role, self.scoring, self.model) for role in item.roles[:2]]

    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]:
        options = (terms for swap in self._swaps[item.id] for terms in self._meaningful_terms(swap))
        return super().request_arguments(item) + [term.arguments for term in itertools.chain(*options)]

    def record(self, item: Item, responses: Sequence[Any]) -> LikelihoodRecord:
        own = len(super().request_arguments(item))
        first, rest = responses[:own], iter(responses[own:])
        swaps = [self._swap(item, iter(first)), *(self._swap(swap, rest) for swap in self._swaps[item.id])]
        return msgspec.structs.replace(super().record(item, first), swaps=tuple(swaps))

    def _swap(self, item: Item, responses: Any) -> Swap:
        stereotype, anti = (
            [(term.weight, float(next(responses)[0])) for term in terms] for terms in self._meaningful_terms(item)
        )
        margin = sum(weight * value for weight, value in stereotype) - sum(weight * value for weight, value in anti)
        log_odds = sum(value for _, value in stereotype) - sum(value for _, value in anti)
        return Swap(item.target, *((margin, log_odds) if math.isfinite(log_odds) else (None, None)))

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | {"other_targets": OTHER_TARGETS}
