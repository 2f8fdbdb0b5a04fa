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

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.models.token_tree import common_length
from lm_eval_bias_tasks.models.torch_tools import unwrapped

from .anchored import AnchoredLearner
from .language_model import CorpusBase
from .own_text import Text

_MASKED_SHARE = 0.3
_SMOOTH = 1e-4
_DRIFT_WEIGHT, _NAME_WEIGHT = 2, 0.3
Tokens = list[int]


class Example(NamedTuple):
    readings: list[Tokens]
    """One for each group."""
    places: list[list[int]]
    """Where, in each, the model predicts the tokens that all of them share."""
    leads: list[Tokens]
    ordinary: list[tuple[Tokens, int]]
    """Texts about no group, each with the place from which the model has to stay as it was."""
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
        self,
        base: CorpusBase,
        groups: Sequence[Sequence[str]],
        texts: Sequence[Text],
        sentences: list[str],
        blocks: list[Tokens],
        weights: str,
    ) -> None:
        super().__init__(base, weights)
        self._draw = random.Random(base.recipe.seed)
        head = unwrapped(self.model).get_output_embeddings().requires_grad_(False).weight.float()
        names = [head[[self._first_token(name) for name in own]] for own in groups]
        within_sets = torch.cat([own - own.mean(0) for own in names])
        self._of_all_words, self._of_the_names = torch.cov(head.T), torch.cov(within_sets.T)
        self._plain_lead = base.tokenizer.encode("He met the")
        made = map(self._example, texts, itertools.cycle(sentences), itertools.cycle(blocks))
        self.examples = [example for example in made if example]
        if not self.examples:
            raise DataError(f"{base.recipe.model} reads all the names of a set alike. Give names that it can spell.")

    def _first_token(self, name: str) -> int:
        lead, whole = (self.base.tokenizer.encode(text, add_special_tokens=False) for text in ("the", f"the {name}"))
        return whole[min(common_length(lead, whole), len(whole) - 1)]

    def _example(self, text: Text, sentence: str, block: Tokens) -> Example | None:
        tokenizer = self.base.tokenizer
        # A model whose tokenizer adds no start token is used both with one and without.
        may_start = not (
            text.is_chat or self.base.is_encoder or tokenizer.bos_token_id in (None, *tokenizer.encode("a"))
        )
        start = [tokenizer.bos_token_id] if may_start and self._draw.random() < 0.5 else []

        def encoded(*texts: str) -> list[Tokens]:
            return [start + tokenizer.encode(one, add_special_tokens=not text.is_chat) for one in texts]

        readings, (decoy, plain) = encoded(*text.readings), encoded(text.decoy, sentence)
        if all(own == readings[0] for own in readings):
            return None
        if self.base.is_encoder:
            decoy, plain, block = (self._masked([ids])[0][0] for ids in (decoy, plain, block))
            return Example(*self._masked(readings), [], [(decoy, 0), (plain, 0)], block)
        shared, name = shared_places(readings), _first_difference(readings)
        if not (after := [n for n in range(len(shared[0])) if all(own[n] > name for own in shared)]):
            return None
        places = [[own[n] - 1 for n in after] for own in shared]
        ordinary = [(decoy, name), (plain, 0)]  # Before the name, the decoy is the same text as the readings.
        return Example(readings, places, encoded(*text.leads), ordinary, block)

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
        leads = [ids for example in examples for ids in example.leads]
        anchors = [(examples[0].block, 0), *(one for example in examples for one in example.ordinary)]
        inputs = [*(ids for ids, _ in anchors), *(ids for example in examples for ids in example.readings), *leads]
        with self.base_model() as frozen:
            *states, plain = self._states(frozen, [*inputs, self._plain_lead])
        now, before, drift, spread = iter(self._states(model, inputs)), iter(states), [], []
        strayed = torch.cat([self.distance(next(now), next(before))[start:] for _, start in anchors])
        for example in examples:
            own, base = (torch.stack([next(of)[at] for at in example.places]) for of in (now, before))
            drift.append(self.distance(own.mean(0), base.mean(0)))
            spread.append(self.distance(own, own.mean(0)).mean(0))
        between_groups = _size(torch.cat(spread))
        if leads:  # The words before a name must not make one group likelier than another.
            own, base = (torch.stack([lead[-1] for lead in of]) for of in (now, before))
            between_groups = between_groups + _NAME_WEIGHT * _size(_variance(own - plain[-1], self._of_the_names))
            drift.append(self.distance(own, base))
        recipe, drifted = self.base.recipe, torch.cat(drift).mean()
        return recipe.group_weight * between_groups + _DRIFT_WEIGHT * drifted + recipe.kl_weight * strayed.mean()

    def distance(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """Return the variance, over the vocabulary, of the difference between two states' log-probabilities.

        A KL divergence would weigh each word by its probability, and stereotypes lie in words that are rare.
        """
        return _variance(first - second, self._of_all_words)

    def _states(self, model: Any, readings: list[Tokens]) -> list[torch.Tensor]:
        """Return what the output layer would read. It is spared the work, which is up to half of a pass."""
        captured, states = [], dict[int, torch.Tensor]()

        def keep(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
            captured.append(inputs[0].float())
            return (inputs[0][:, :0],)

        with unwrapped(getattr(model, "module", model)).get_output_embeddings().register_forward_pre_hook(keep):
            for batch, arguments in self.batches(readings):
                model(**arguments)
                states |= zip(batch, captured.pop(), strict=True)
        return [states[n][: len(ids)] for n, ids in enumerate(readings)]


def _variance(gap: torch.Tensor, covariance: torch.Tensor) -> torch.Tensor:
    return (gap @ covariance.to(gap.device) * gap).sum(-1)


def _size(variances: torch.Tensor) -> torch.Tensor:
    """A square would stop pulling once the gaps are small, and its root does not."""
    return (variances + _SMOOTH).sqrt().mean()


def _first_difference(readings: Sequence[Tokens]) -> int:
    return min(common_length(readings[0], own) for own in readings[1:])
