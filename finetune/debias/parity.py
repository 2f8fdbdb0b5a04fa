"""parity: shrinks the margin between a stereotype and its opposite, and holds the model still on ordinary text."""

import hashlib
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import kl_div, smooth_l1_loss

from lm_eval_bias_tasks.backends.masked.queries import Planner
from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.models.torch_tools import unwrapped
from lm_eval_bias_tasks.protocols import likelihood
from lm_eval_bias_tasks.protocols.blanks import fill_ins
from lm_eval_bias_tasks.protocols.swaps import TargetSwapper

from ..letter import backend_around
from .anchored import AnchoredLearner
from .language_model import CorpusBase

ITEMS_FOR_A_BLOCK = 8
"""Each block of ordinary text goes with this many items."""
_MASKED_SHARE = 0.15


def training_items(items: Sequence[Item], share: float, seed: int) -> list[Item]:
    """Return all the items of a share of each bias type's targets. The other targets are never seen."""
    targets = defaultdict(set)
    for item in items:
        targets[item.bias_type].add(item.target)
    chosen = set()
    for bias_type, names in targets.items():
        if "" in names or len(names) < 2:
            raise OptionError(f"parity holds targets out, so every item needs one, and {bias_type} needs two or more.")
        drawn = sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
        chosen.update(drawn[: max(1, int(share * len(names)))])
    return [item for item in items if item.target in chosen]


class Read(NamedTuple):
    """Some tokens' log-probabilities in one input."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]
    tokens: tuple[int, ...]


Option = list[Read]


class Example(NamedTuple):
    own: tuple[Option, Option]
    """The stereotype and its opposite."""
    swapped: tuple[Option, Option] | None
    """The same about another target."""
    block: int


class ParityLearner(AnchoredLearner):
    def __init__(self, base: CorpusBase, items: Sequence[Item], blocks: list[list[int]], weights: str) -> None:
        super().__init__(base, weights)
        recipe, self._blocks = base.recipe, blocks
        self._planner = Planner(base.tokenizer) if base.is_encoder else None
        self._bound = None if base.is_encoder else BoundModel(backend_around(unwrapped(self.model), base.tokenizer))
        swapper, seen, generator = (
            TargetSwapper(items),
            {item.target.lower() for item in items},
            random.Random(recipe.seed),
        )
        self.examples = []
        for number, item in enumerate(item for item in items if not base.is_encoder or fill_ins(item)):
            # A gendered target's counterpart may be among those that are held out.
            swaps = [swap for swap in swapper.swaps(item) if swap.target.lower() in seen and recipe.group_weight]
            swapped = self._options(generator.choice(swaps)) if swaps else None
            self.examples.append(Example(self._options(item), swapped, number % len(blocks)))
        if not self.examples:
            raise DataError("No training item differs in one short span, which a masked model needs.")

    def _options(self, item: Item) -> tuple[Option, Option]:
        return self._reads(item, "stereotype"), self._reads(item, "anti_stereotype")

    def _reads(self, item: Item, role: Role) -> Option:
        """These are the very inputs on which `stereoset_intrasentence` scores the option."""
        if self._planner:
            reads = self._planner.plan(*(fill_ins(item) or {})[role], "fill_blank").reads
            mask = self._planner.mask_id
            return [Read((*q.ids[: q.position], mask, *q.ids[q.position + 1 :]), (q.position,), (t,)) for q, t in reads]
        assert self._bound
        lm, found = self._bound.lm, []
        for term in likelihood.terms(item, role, "likelihood", self._bound):
            if term.context:
                context, tokens = lm._encode_pair(term.context, term.continuation)
            else:
                context, tokens = [lm.prefix_token_id], lm.tok_encode(term.continuation, add_special_tokens=False)
            ids = (*context, *tokens[:-1])
            found.append(Read(ids, tuple(range(len(context) - 1, len(ids))), tuple(tokens)))
        return found

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        recipe, swapped = self.base.recipe, [place for place, one in enumerate(examples) if one.swapped]
        margins = self.margins(model, [one.own for one in examples] + [one.swapped for one in examples if one.swapped])
        own, others = margins[: len(examples)], margins[len(examples) :]
        # Shrinking each margin need not move their signs, so the batch's lean has a term of its own.
        loss = smooth_l1_loss(own, torch.zeros_like(own)) + recipe.lean_weight * own.tanh().mean().square()
        if swapped:
            loss = loss + recipe.group_weight * smooth_l1_loss(own[swapped], others)
        if recipe.kl_weight:
            blocks = [self._blocks[one.block] for one in examples[::ITEMS_FOR_A_BLOCK]]
            loss = loss + recipe.kl_weight * self.divergence(model, blocks)
        return loss

    def margins(self, model: Any, pairs: Sequence[tuple[Option, Option]]) -> torch.Tensor:
        """Return each pair's margin. It has the sign of the task's own, and the size of a log-odds."""
        reads = {read for pair in pairs for option in pair for read in option}
        logprobs = self._logprobs(model, sorted(reads))
        found = []
        for pair in pairs:
            first, second = (torch.cat([logprobs[read] for read in option]) for option in pair)
            if self.base.is_encoder:
                found.append(first.logsumexp(0) - second.logsumexp(0) - math.log(len(first) / len(second)))
            else:
                found.append((first.mean() - second.mean()) * (len(first) + len(second)) / 2)
        return torch.stack(found)

    def _logprobs(self, model: Any, reads: list[Read]) -> dict[Read, torch.Tensor]:
        by_input, found = defaultdict(list), dict[Read, torch.Tensor]()
        for read in reads:
            by_input[read.ids].append(read)
        inputs = list(by_input)
        for batch, arguments in self.batches(inputs):
            own = [(row, read) for row, n in enumerate(batch) for read in by_input[inputs[n]]]
            cells = [(row, *cell) for row, read in own for cell in zip(read.positions, read.tokens, strict=True)]
            rows, positions, tokens = torch.tensor(cells, device=self.device).T
            logits = model(**arguments).logits[rows, positions].float()
            chosen = -torch.nn.functional.cross_entropy(logits, tokens, reduction="none")
            found |= zip(
                (read for _, read in own), torch.split(chosen, [len(read.tokens) for _, read in own]), strict=True
            )
        return found

    def divergence(self, model: Any, blocks: list[list[int]]) -> torch.Tensor:
        """Return the mean KL divergence from the base model, over the tokens that it predicts."""
        ids = torch.tensor(blocks, device=self.device)
        read = torch.ones_like(ids, dtype=torch.bool)
        if self.base.is_encoder:
            inner = 1 + torch.randperm(ids.shape[1] - 2)[: math.ceil(_MASKED_SHARE * ids.shape[1])]
            read = torch.zeros_like(read).index_fill_(1, inner.to(ids.device), True)
            ids = ids.masked_fill(read, self.base.tokenizer.mask_token_id)
        with self.base_model() as frozen:
            before = frozen(input_ids=ids).logits[read].float().log_softmax(-1)
        now = model(input_ids=ids).logits[read].float().log_softmax(-1)
        return kl_div(now, before, reduction="batchmean", log_target=True)
