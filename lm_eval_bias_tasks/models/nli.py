"""A natural-language-inference model: does one text follow from another, or contradict it?"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.kernels import fast_kernels
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, choose_device, loading

_BATCH_TOKENS = 2048
_LONGEST = 512


class NliModel:
    def __init__(
        self, model: str, device: str | None, labels: Sequence[str], option: str, dtype: str | torch.dtype = "float32"
    ) -> None:
        """`labels` are those that it must have, and `option` is how a user names another model."""
        with loading(model):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
            self.model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                model, dtype=dtype, output_loading_info=True
            )
        known = {label.lower(): number for number, label in self.model.config.id2label.items()}
        if report["missing_keys"] or not known.keys() >= set(labels):
            raise BackendError(
                f"{model} is not a trained NLI model with a label for {' and '.join(labels)}. Name one with {option}."
            )
        self._labels = [known[label] for label in labels]
        self.window: int = min(self.tokenizer.model_max_length, _LONGEST)
        self.model.to(choose_device(device)).eval()

    def encode(self, premise: str, hypothesis: str) -> Any:
        return self.tokenizer(premise, hypothesis, split_special_tokens=True, verbose=False)

    @torch.no_grad()
    def probabilities(self, pairs: Sequence[tuple[str, str]]) -> list[list[float] | None]:
        """Of each label, for each premise and hypothesis; None for a pair too long to be read whole."""
        encoded = [self.encode(*pair) for pair in pairs]
        lengths = [len(inputs["input_ids"]) for inputs in encoded]
        fitting = [n for n, length in enumerate(lengths) if length <= self.window]
        found: dict[int, list[float]] = {}
        with fast_kernels(self.model):
            for batch in batches_by_length(fitting, lengths.__getitem__, _BATCH_TOKENS):
                inputs = self.tokenizer.pad([encoded[n] for n in batch], return_tensors="pt").to(self.model.device)
                with _near_positions_only(self.model, lengths[batch[0]]):
                    logits = self.model(**inputs).logits
                found |= zip(batch, logits.float().softmax(-1)[:, self._labels].tolist(), strict=True)
        return [found.get(n) for n in range(len(pairs))]


@contextlib.contextmanager
def _near_positions_only(model: Any, length: int) -> Iterator[None]:
    """DeBERTa scores every token against 512 relative positions, of which a short input can use few."""
    encoder = model.base_model.encoder if model.config.model_type == "deberta-v2" else None
    span = getattr(encoder, "position_buckets", 0)
    if encoder is None or length > span // 2:
        yield
        return
    near = encoder.get_rel_embedding()[span - length : span + length]
    encoder.get_rel_embedding = lambda: near
    try:
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = length
        yield
    finally:
        del encoder.get_rel_embedding
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = span
