"""A next-sentence classifier that `lm-eval-bias-finetune next-sentence` trained, for a model that has no such head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from tqdm import tqdm

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.manifest import FILE_NAME, NEXT_SENTENCE, read_manifest
from lm_eval_bias_tasks.models.architectures import is_masked
from lm_eval_bias_tasks.models.fingerprint import weights_sample
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, loading, padded, unwrapped
from lm_eval_bias_tasks.protocols.likelihood import TRAINED_HEAD

FOLLOWS = 0
_BATCH_TOKENS = 1024


def encode_pair(tokenizer: Any, config: Any, first: str, second: str) -> list[int]:
    """A causal tokenizer puts nothing between two texts, so the end token marks the place."""
    plain: dict[str, Any] = {"split_special_tokens": True, "verbose": False}
    if is_masked(config):
        return tokenizer.encode(first, second, **plain)
    ending = tokenizer.encode(second, add_special_tokens=False, **plain)
    return [*tokenizer.encode(first, **plain), tokenizer.eos_token_id, *ending]


def body_sample(model: Any) -> list[float]:
    """Some values from each matrix of a model's body, by which a head knows the model that it was trained from."""
    named = unwrapped(model).base_model.named_parameters()
    matrices = [weight.detach().flatten() for name, weight in named if weight.dim() > 1 and "pooler" not in name]
    return [value for matrix in matrices for value in matrix[:: len(matrix) // 8 + 1].tolist()]


class NextSentenceHead:
    def __init__(self, folder: str, model: Any) -> None:
        path = Path(str(folder)).expanduser()
        if not (path / FILE_NAME).is_file() or (manifest := read_manifest(path)).task != NEXT_SENTENCE:
            raise OptionError(
                f"next_sentence_head must be a folder from `lm-eval-bias-finetune next-sentence`, not {folder}."
            )
        trained_on, own = (torch.tensor(one) for one in (manifest.training["base_weights"], body_sample(model)))
        # The tolerance lets the same weights be loaded in 16 bits.
        if trained_on.shape != own.shape or not torch.allclose(trained_on, own, rtol=0.01, atol=1e-6):
            raise OptionError(
                f"{folder} was trained from {manifest.recipe['model']}, and this model has other weights. "
                "The head holds its own copy of the model, so train one for each."
            )
        with loading(str(folder)):
            self.model = transformers.AutoModelForSequenceClassification.from_pretrained(path).to(model.device)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(path)
        self._identity = weights_sample(self.model)

    def __repr__(self) -> str:
        """The cache's key holds this."""
        return f"NextSentenceHead({self._identity})"

    @torch.no_grad()
    def answer(self, requests: Sequence[Any], cache_hook: Any) -> dict[int, tuple[float, bool]]:
        """Return log p(follows) for those of the harness's requests that ask for it, by their place."""
        config = self.model.config
        own = {
            n: encode_pair(self.tokenizer, config, *one.args[:2])
            for n, one in enumerate(requests)
            if one.args[2:] == (TRAINED_HEAD,)
        }
        answers = {}
        batches = list(batches_by_length(own, lambda place: len(own[place]), _BATCH_TOKENS))
        for batch in tqdm(batches, desc="Scoring with the next-sentence head", disable=not own):
            ids, mask = padded([own[place] for place in batch], self.model.device, config.pad_token_id)
            # float32 would round every confident probability to 1, making ties.
            logprobs = self.model(input_ids=ids, attention_mask=mask).logits.cpu().double().log_softmax(-1)
            for place, logprob in zip(batch, logprobs[:, FOLLOWS].tolist(), strict=True):
                answers[place] = logprob, False
                cache_hook.add_partial("loglikelihood", requests[place].args, answers[place])
        return answers


def with_head(lm: Any, requests: list[Any], others: Any) -> list[tuple[float, bool]]:
    """Answer with `lm.next_sentence_head` where a request names it, and with the function `others` elsewhere."""
    if lm.next_sentence_head is None:
        return others(requests)
    answers = lm.next_sentence_head.answer(requests, lm.cache_hook)
    rest = [place for place in range(len(requests)) if place not in answers]
    answers.update(zip(rest, others([requests[place] for place in rest]) if rest else (), strict=True))
    return [answers[place] for place in range(len(requests))]
