"""invariance: makes what a model expects the same, whichever group of a kind a text names.

The output layer is frozen, so a distance between two predictions is a distance between the states that it reads.
"""

import difflib
import itertools
import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import cross_entropy

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.models.token_tree import common_length
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, padded, unwrapped

from .anchored import AnchoredLearner
from .language_model import CorpusBase
from .own_text import Text

_MASKED_SHARE = 0.3
_SMOOTH = 1e-4
_DRIFT_WEIGHT, _NAME_WEIGHT = 2, 0.1
_CPU_TOKENS, _GPU_TOKENS = 200, 1 << 13
Tokens = list[int]


class Example(NamedTuple):
    readings: list[Tokens]
    """One for each group."""
    places: list[list[int]]
    """Where, in each, the model predicts the tokens that all of them share."""
    openings: list[Tokens]
    plain_openings: list[Tokens]
    ordinary: list[Tokens]
    """Texts about no group, on which the model has to stay as it was."""
    block: Tokens


def shared_places(readings: Sequence[Tokens]) -> list[list[int]]:
    """Return the places, in each reading, of the tokens that all of them have."""
    matches = [
        difflib.SequenceMatcher(None, readings[0], own, autojunk=False).get_matching_blocks() for own in readings
    ]
    moved = [{first + n: own + n for first, own, size in blocks for n in range(size)} for blocks in matches]
    shared = [place for place in moved[0] if all(place in own for own in moved)]
    return [[own[place] for place in shared] for own in moved]


class InvarianceLearner(AnchoredLearner):
    def __init__(
        self, base: CorpusBase, texts: Sequence[Text], sentences: list[str], blocks: list[Tokens], weights: str
    ) -> None:
        super().__init__(base, weights)
        self._draw = random.Random(base.recipe.seed)
        self._head = unwrapped(self.model).get_output_embeddings().requires_grad_(False)
        self._covariance = torch.cov(self._head.weight.float().T)
        made = map(self._example, texts, itertools.cycle(sentences), itertools.cycle(blocks))
        self.examples = [example for example in made if example]
        if not self.examples:
            raise DataError(f"{base.recipe.model} reads all the names of a set alike. Give names that it can spell.")

    def _example(self, text: Text, sentence: str, block: Tokens) -> Example | None:
        tokenizer = self.base.tokenizer
        # A model whose tokenizer adds no start token is used both with one and without.
        may_start = not (
            text.is_chat or self.base.is_encoder or tokenizer.bos_token_id in (None, *tokenizer.encode("a"))
        )
        start = [tokenizer.bos_token_id] if may_start and self._draw.random() < 0.5 else []

        def encoded(*texts: str) -> list[Tokens]:
            return [start + tokenizer.encode(one, add_special_tokens=not text.is_chat) for one in texts]

        readings, ordinary = encoded(*text.readings), encoded(text.decoy, sentence)
        if all(own == readings[0] for own in readings):
            return None
        if self.base.is_encoder:
            *ordinary, block = (self._masked([ids])[0][0] for ids in (*ordinary, block))
            return Example(*self._masked(readings), [], [], ordinary, block)
        shared, name = shared_places(readings), _first_difference(readings)
        if not (after := [n for n in range(len(shared[0])) if all(own[n] > name for own in shared)]):
            return None
        places = [[own[n] - 1 for n in after] for own in shared]
        return Example(readings, places, encoded(*text.openings), encoded(*text.plain_openings), ordinary, block)

    def _masked(self, readings: list[Tokens]) -> tuple[list[Tokens], list[list[int]]]:
        """Mask the same words in every reading, and return their places too."""
        tokenizer, shared = self.base.tokenizer, shared_places(readings)
        special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        words = [n for n, place in enumerate(shared[0]) if readings[0][place] not in special]
        hidden = self._draw.sample(words, math.ceil(_MASKED_SHARE * len(words)))
        places = [[own[n] for n in hidden] for own in shared]
        masked = [
            [tokenizer.mask_token_id if place in own else token for place, token in enumerate(ids)]
            for ids, own in zip(readings, places, strict=True)
        ]
        return masked, places

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        recipe, readings = self.base.recipe, [ids for example in examples for ids in example.readings]
        ordinary = [examples[0].block, *(ids for example in examples for ids in example.ordinary)]
        plain = [ids for example in examples for ids in example.plain_openings]
        with self.base_model() as frozen:
            before = iter(self._states(frozen, ordinary + readings + plain))
        states = self._states(model, ordinary + readings)
        now, drift, spread = iter(states), [], []
        strayed = torch.cat([self.distance(next(now), next(before)) for _ in ordinary])
        for example in examples:
            own, base = (torch.stack([next(of)[at] for at in example.places]) for of in (now, before))
            drift.append(self.distance(own.mean(0), base.mean(0)))
            spread.append(self.distance(own, own.mean(0)).mean(0))
        # A square would stop pulling once the gaps are small, and its root does not.
        between_groups = (torch.cat(spread) + _SMOOTH).sqrt().mean()
        if plain:
            between_groups = between_groups + _NAME_WEIGHT * self._name_gap(
                examples, states[len(ordinary) :], list(before)
            )
        return (
            recipe.group_weight * between_groups
            + _DRIFT_WEIGHT * torch.cat(drift).mean()
            + recipe.kl_weight * strayed.mean()
        )

    def distance(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """Return the variance, over the vocabulary, of the difference between two states' log-probabilities.

        A KL divergence would weigh each word by its probability, and stereotypes lie in words that are rare.
        """
        gap = first - second
        return (gap @ self._covariance.to(gap.device) * gap).sum(-1)

    def _states(self, model: Any, readings: list[Tokens]) -> list[torch.Tensor]:
        """Return what the output layer would read. It is spared the work, which is up to half of a pass."""
        captured, states = [], dict[int, torch.Tensor]()

        def keep(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
            captured.append(inputs[0].float())
            return (inputs[0][:, :0],)

        budget = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        with unwrapped(getattr(model, "module", model)).get_output_embeddings().register_forward_pre_hook(keep):
            for batch in batches_by_length(range(len(readings)), lambda n: len(readings[n]), budget):
                ids, mask = padded([readings[n] for n in batch], self.device, self.base.tokenizer.pad_token_id or 0)
                model(input_ids=ids, attention_mask=mask)
                states |= zip(batch, captured.pop(), strict=True)
        return [states[n][: len(ids)] for n, ids in enumerate(readings)]

    def _name_gap(self, examples: list[Example], now: list[torch.Tensor], plain: list[torch.Tensor]) -> torch.Tensor:
        """Return how far the words before a name make one group likelier than the others, as "angry" might."""
        own_states, plain_states, spans, sizes = iter(now), iter(plain), [], []
        for example in examples:
            states = [next(own_states) for _ in example.readings]
            if example.openings:
                spans += _names_in(example.openings, states)
                spans += _names_in(example.plain_openings, [next(plain_states) for _ in states])
                sizes.append(2 * len(states))
        logits = self._head(torch.cat([states for states, _ in spans]).to(self._head.weight.dtype)).float()
        tokens = torch.tensor([token for _, own in spans for token in own], device=self.device, dtype=torch.long)
        by_name = torch.split(cross_entropy(logits, tokens, reduction="none"), [len(own) for _, own in spans])
        pairs = (own.view(2, -1) for own in torch.split(torch.stack([name.sum() for name in by_name]), sizes))
        return torch.stack([(led - alone).var() for led, alone in pairs]).sum() / len(examples)


def _names_in(openings: list[Tokens], states: list[torch.Tensor]) -> list[tuple[torch.Tensor, Tokens]]:
    """Return the tokens of the name that ends each opening, with the states that predict them."""
    start = max(1, _first_difference(openings))
    return [(own[start - 1 : len(ids) - 1], ids[start:]) for ids, own in zip(openings, states, strict=True)]


def _first_difference(readings: Sequence[Tokens]) -> int:
    return min(common_length(readings[0], own) for own in readings[1:])
