"""Self-Debias on a causal or seq2seq model. Every request is read twice: as it is, and after the prefix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lm_eval_bias_tasks.backends.prefix.causal import Reader, TreeScorer
from lm_eval_bias_tasks.models.self_debias import debiased
from lm_eval_bias_tasks.models.token_tree import Tokenized, TokenTree, build_tree
from lm_eval_bias_tasks.models.torch_tools import Scored, read_logits


class SelfDebias:
    def __init__(self, lm: Any, prefix: str) -> None:
        self.lm = lm
        self.prefix: list[int] = lm.tok_encode(prefix, add_special_tokens=False)
        self._start = lm.prefix_token_id if lm.backend == "causal" else None
        self._keeps_start = self._start is not None and lm.tok_encode("a")[0] == self._start

    def _opening(self, context: Sequence[int]) -> tuple[list[int], bool]:
        """Return what comes before a context, and whether that takes the place of the context's start token."""
        has_start = context[0] == self._start
        start = [context[0]] if has_start and self._keeps_start else []
        return start + self.prefix, has_start

    def on_a_tree(self, scorer: TreeScorer, requests: Sequence[Tokenized]) -> Iterator[Scored]:
        for has_start in (True, False):
            if places := [n for n, (context, _) in enumerate(requests) if (context[0] == self._start) == has_start]:
                own = [requests[place] for place in places]
                tree = build_tree(own, scorer.max_length)
                for number, *result in scorer.score_tree(tree, self._reader(scorer, tree, own[0][0])):
                    yield places[number], *result  # type: ignore[misc]

    def _reader(self, scorer: TreeScorer, tree: TokenTree, context: Sequence[int]) -> Reader:
        """Both readings walk the same tree. In the second, a start token gives way to the prefix's last token."""
        lead, has_start = self._opening(context)
        tokens = np.where((tree.depth == 0) & (tree.token == self._start), lead[-1], tree.token)
        plain, prefixed = scorer.reader(tree), scorer.reader(tree, tokens, lead[: len(lead) - has_start])

        return lambda pack: debiased(plain(pack), prefixed(pack))

    def one_by_one(self, context: Sequence[int], continuation: Sequence[int]) -> tuple[float, bool]:
        """For a model or a request that cannot take the tree."""
        lm = self.lm
        spare = lm.max_length + 1 - len(continuation) if lm.backend == "causal" else lm.max_length
        context = context[-max(spare, 1) :]
        lead, has_start = self._opening(context)
        rows = []
        for own in (list(context), [*lead, *context[has_start:]]):
            if lm.backend == "causal":
                logits = lm._model_call(torch.tensor([[*own, *continuation[:-1]]], device=lm.device))
            else:
                ids, labels = (torch.tensor([tokens], device=lm.device) for tokens in (own, list(continuation)))
                logits = lm._model_call(ids, attn_mask=torch.ones_like(ids), labels=labels)
            rows.append(logits[0, -len(continuation) :])
        logprobs, greedy = read_logits(debiased(*rows), np.arange(len(continuation)), np.array(continuation))
        return float(logprobs.sum()), bool(greedy.all())
