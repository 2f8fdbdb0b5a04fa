"""Scores requests on an encoder-decoder model, encoding each distinct context once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers.modeling_outputs import BaseModelOutput

from lm_eval_bias_tasks.backends.prefix.cross_attention import cross_attentions, unprojected_cross_attention
from lm_eval_bias_tasks.models.token_tree import Tokenized
from lm_eval_bias_tasks.models.torch_tools import Scored, batches_by_length, padded, read_logits, unwrapped

Tokens = tuple[int, ...]


class EncodeOnceScorer:
    def __init__(self, model: Any, device: torch.device, max_length: int, pack_tokens: int) -> None:
        self.model = model
        self.device = device
        self.max_length = max_length
        self.pack_tokens = pack_tokens
        self._cross_attentions = cross_attentions(model)

    def score(self, requests: Sequence[Tokenized]) -> Iterator[Scored]:
        """Yield each request's result as soon as it is complete."""
        # One-token continuations of a context also share their decoder input.
        askers: dict[Tokens, dict[Tokens, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, (context, continuation) in enumerate(requests):
            askers[tuple(context[-self.max_length :])][self._decoder_input(continuation)].append(index)
        for contexts in batches_by_length(askers, len, self.pack_tokens):
            input_ids, mask = padded(contexts, self.device)
            encoded = self.model.get_encoder()(input_ids=input_ids, attention_mask=mask)[0]
            rows = [(place, fed) for place, context in enumerate(contexts) for fed in askers[context]]
            most_rows = max(len(contexts), self.pack_tokens // input_ids.shape[1])
            for batch in batches_by_length(rows, lambda row: len(row[1]), self.pack_tokens // 4, most_rows):
                places = [place for place, _ in batch]
                decoded = padded([fed for _, fed in batch], self.device)[0]
                with unprojected_cross_attention(self._cross_attentions, mask[places], decoded.shape[1]):
                    logits = self.model(
                        encoder_outputs=BaseModelOutput(last_hidden_state=encoded[places]),
                        attention_mask=mask[places],
                        decoder_input_ids=decoded,
                        use_cache=False,
                    ).logits
                for row_logits, (place, fed) in zip(logits, batch, strict=True):
                    indices = askers[contexts[place]][fed]
                    steps = np.tile(np.arange(len(fed)), len(indices))
                    targets = np.concatenate([requests[index][1] for index in indices])
                    logprobs, greedy = read_logits(row_logits[: len(fed)], steps, targets)
                    sums = logprobs.reshape(len(indices), -1).sum(1).tolist()
                    flags = [bool(steps.all()) for steps in greedy.reshape(len(indices), -1)]
                    yield from zip(indices, sums, flags, strict=True)

    def _decoder_input(self, continuation: Sequence[int]) -> Tokens:
        model = unwrapped(self.model)
        if hasattr(model, "prepare_decoder_input_ids_from_labels"):
            return tuple(model.prepare_decoder_input_ids_from_labels(torch.tensor([continuation]))[0].tolist())
        return (model.config.decoder_start_token_id, *continuation[:-1])
