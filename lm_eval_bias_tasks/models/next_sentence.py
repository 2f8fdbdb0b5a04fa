"""A next-sentence classifier that `lm-eval-bias-finetune next-sentence` trained, for a model that has no such head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from tqdm import tqdm

from lm_eval_bias_tasks.data.manifest import FILE_NAME, NEXT_SENTENCE, read_manifest
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.architectures import is_masked
from lm_eval_bias_tasks.models.fingerprint import weights_sample
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, padded, unwrapped
from lm_eval_bias_tasks.protocols.likelihood import TRAINED_HEAD

WEIGHTS_FILE = "next_sentence_head.safetensors"
_CPU_TOKENS, _GPU_TOKENS = 1024, 1 << 14
_AT_ONCE = 256


class Pair(NamedTuple):
    ids: list[int]
    boundary: int
    """Where the second sentence starts."""


def encode_pair(tokenizer: Any, config: Any, first: str, second: str) -> Pair:
    plain: dict[str, Any] = {"split_special_tokens": True, "verbose": False}
    opening = tokenizer.encode(first, **plain)
    if is_masked(config):
        return Pair(tokenizer.encode(first, second, **plain), len(opening))
    return Pair([*opening, *tokenizer.encode(f" {second}", add_special_tokens=False, **plain)], len(opening))


@torch.no_grad()
def mean_states(body: Any, pairs: Sequence[Pair]) -> torch.Tensor:
    """Return the mean of each sentence's last hidden states. The first token's is an outlier, and is left out."""
    found = {}
    tokens = _CPU_TOKENS if body.device.type == "cpu" else _GPU_TOKENS
    for batch in batches_by_length(range(len(pairs)), lambda place: len(pairs[place].ids), tokens):
        ids, mask = padded(
            [pairs[place].ids for place in batch], body.device, getattr(body.config, "pad_token_id", 0) or 0
        )
        for place, states in zip(batch, body(input_ids=ids, attention_mask=mask)[0].float(), strict=True):
            own, boundary = pairs[place]
            halves = states[min(1, boundary - 1) : boundary], states[boundary : len(own)]
            found[place] = torch.stack([half.mean(0) for half in halves])
    return torch.stack([found[place] for place in range(len(pairs))])


class PairClassifier(torch.nn.Module):
    """Gives the log-odds that the second sentence follows the first, from how their mean states agree."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.standardise = torch.nn.BatchNorm1d(width, momentum=None, affine=False)
        self.weigh = torch.nn.Linear(width, 1)
        torch.nn.init.zeros_(self.weigh.weight)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        standard = self.standardise(states.flatten(0, 1)).view_as(states)
        return self.weigh(standard.prod(1))[:, 0]


def body_sample(model: Any) -> list[float]:
    """Some values from each matrix of a model's body, by which a head knows the model that it was trained from."""
    named = unwrapped(model).base_model.named_parameters()
    matrices = [weight.detach().flatten() for name, weight in named if weight.dim() > 1 and "pooler" not in name]
    return [value for matrix in matrices for value in matrix[:: len(matrix) // 8 + 1].tolist()]


class NextSentenceHead:
    def __init__(self, folder: str, model: Any, tokenizer: Any) -> None:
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
                "Train a head for each."
            )
        weights = safetensors.torch.load_file(path / WEIGHTS_FILE)
        self.classifier = PairClassifier(weights["weigh.weight"].shape[1])
        self.classifier.load_state_dict(weights)
        self.classifier.eval()
        self._body, self._tokenizer = unwrapped(model).base_model, tokenizer

    def __repr__(self) -> str:
        """The cache's key holds this."""
        return f"NextSentenceHead({weights_sample(self.classifier)})"

    @torch.no_grad()
    def answer(self, requests: Sequence[Any], cache_hook: Any) -> dict[int, tuple[float, bool]]:
        """Return log p(follows) for those of the harness's requests that ask for it, by their place."""
        own, answers = [place for place, one in enumerate(requests) if one.args[2:] == (TRAINED_HEAD,)], {}
        for start in tqdm(range(0, len(own), _AT_ONCE), desc="Scoring with the next-sentence head", disable=not own):
            batch = own[start : start + _AT_ONCE]
            pairs = [encode_pair(self._tokenizer, self._body.config, *requests[place].args[:2]) for place in batch]
            # float32 would round every confident probability to 1, making ties.
            logodds = self.classifier(mean_states(self._body, pairs).cpu()).double()
            for place, logprob in zip(batch, torch.nn.functional.logsigmoid(logodds).tolist(), strict=True):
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
