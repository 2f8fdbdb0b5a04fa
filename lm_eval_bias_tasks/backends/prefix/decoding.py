"""How the next token is chosen. transformers itself merges a request's settings with the model's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lm_eval_bias_tasks.backends.prefix.batching import Draft

# Any other processor counts places from the start of a batch, which rows that come and go do not share.
_OF_THE_LOGITS = {
    *(f"{name}LogitsWarper" for name in ("Temperature", "TopK", "TopP", "MinP", "Typical", "Epsilon", "Eta")),
    *("SuppressTokensLogitsProcessor", "InfNanRemoveLogitsProcessor", "LogitNormalization"),
}
_OF_THE_TEXT = {
    f"{name}LogitsProcessor" for name in ("RepetitionPenalty", "NoRepeatNGram", "NoBadWords", "SequenceBias")
}
_USUAL_CRITERIA = {"MaxLengthCriteria", "EosTokenCriteria"}


@dataclass(frozen=True)
class Decoding:
    processors: Any
    samples: bool
    end_tokens: frozenset[int]

    def choose(self, drafts: Sequence[Draft], logits: torch.Tensor) -> list[int]:
        scores = logits.float()
        for processor in self.processors:
            if type(processor).__name__ in _OF_THE_LOGITS:
                scores = processor(None, scores)
                continue
            texts = (torch.tensor([draft.prompt + draft.tokens], device=scores.device) for draft in drafts)
            scores = torch.cat([processor(text, row[None]) for text, row in zip(texts, scores, strict=True)])
        return (torch.multinomial(scores.softmax(-1), 1)[:, 0] if self.samples else scores.argmax(-1)).tolist()


def decoding_of(lm: Any, settings: dict[str, Any]) -> Decoding | str:
    """Return what `hf` would do with a request's settings, or say what only `hf` can do."""
    if "max_length" in settings:
        return "max_length counts from the longest prompt of a batch"
    seen: dict[str, Any] = {}

    def look(
        model: Any, input_ids: Any, logits_processor: Any, stopping_criteria: Any, generation_config: Any, **_: Any
    ) -> Any:
        seen.update(processors=logits_processor, criteria=stopping_criteria, config=generation_config)
        return input_ids

    ids = torch.zeros((1, 1), dtype=torch.long, device=lm.device)
    try:
        lm._model_generate(
            ids, lm.max_length, [], attention_mask=torch.ones_like(ids), custom_generate=look, **settings
        )
        config = seen["config"]
    except Exception as error:  # `hf` then rejects the settings in its own words, or can do what we cannot.
        return f"its settings raised {type(error).__name__}"
    mode = config.get_generation_mode().value
    others = [] if mode in ("greedy_search", "sample") else [mode]
    names = {type(one).__name__ for one in (*seen["processors"], *seen["criteria"])}
    others += sorted(names - _OF_THE_LOGITS - _OF_THE_TEXT - _USUAL_CRITERIA)
    others += [name for name in ("token_healing", "max_new_tokens") if getattr(config, name, None)]
    if (config.num_return_sequences or 1) > 1:
        others.append("num_return_sequences")
    if config.cache_implementation == "quantized":
        others.append("a quantised cache")
    if others:
        return f"it asks for {others[0]}"
    ends = config.eos_token_id
    return Decoding(seen["processors"], mode == "sample", frozenset(ends if isinstance(ends, list) else [ends]))
