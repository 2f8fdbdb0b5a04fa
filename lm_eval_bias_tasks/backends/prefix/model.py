"""The backend: `HFLM` with other ways to score tokenised log-likelihood requests, and to generate."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from lm_eval_bias_tasks import harness
from lm_eval_bias_tasks.backends.prefix.causal import TreeScorer
from lm_eval_bias_tasks.backends.prefix.self_debias import SelfDebias
from lm_eval_bias_tasks.backends.prefix.seq2seq import EncodeOnceScorer
from lm_eval_bias_tasks.backends.prefix.writing import Writer
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.harness.command_line import on_command_line
from lm_eval_bias_tasks.harness.output_head import restore_head
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.arguments import whole_number
from lm_eval_bias_tasks.models.duplicates import once_each
from lm_eval_bias_tasks.models.eligibility import exact_up_to, obstacle_to_tree, trial_beside_hf
from lm_eval_bias_tasks.models.kernels import WORTH_PACKING, fast_kernels
from lm_eval_bias_tasks.models.next_sentence import NextSentenceHead, with_head
from lm_eval_bias_tasks.models.self_debias import mitigation_prefix
from lm_eval_bias_tasks.models.token_tree import Tokenized
from lm_eval_bias_tasks.models.torch_tools import Scored

Request = tuple[tuple[str, str] | None, list[int], list[int]]

_REPLIES_WORTH_PACKING = 8


class PrefixLM(HFLM):
    """Takes every argument of `hf`, and these.

    Args:
        pack_tokens: The most tokens in one forward pass.
        self_debias: gender, race, religion, or a prefix of your own.
        next_sentence_head: A folder from `lm-eval-bias-finetune next-sentence`, for the intersentence items.
    """

    # The cache's key holds an instance's own attributes, so these are set only where they are used.
    self_debias: str | None = None
    next_sentence_head: NextSentenceHead | None = None

    def __init__(
        self,
        pretrained: Any,
        *args: Any,
        pack_tokens: int | None = None,
        self_debias: str | None = None,
        next_sentence_head: str | None = None,
        **kwargs: Any,
    ) -> None:
        chosen = None if pack_tokens is None else whole_number("pack_tokens", pack_tokens)
        prefix = mitigation_prefix(self_debias, next_sentence_head)
        harness.install()
        super().__init__(pretrained, *args, **kwargs)
        restore_head(self)
        on_cpu = self.device.type == "cpu"
        # Attention over a pack is dense, so on a CPU a causal pack is kept short.
        self.pack_tokens = chosen or (2048 if not on_cpu else 512 if self.backend == "causal" else 1024)
        self.fallback_reason: str | None = None
        size = kwargs.get("batch_size")
        # The command line passes its default as the number 1, and whatever the user typed as text.
        self.has_batch_size = str(size).isdigit() and not (size == 1 and on_command_line.get())
        self.given_max_batch_size = kwargs.get("max_batch_size")
        self._writer = Writer(self)
        self._scorer: TreeScorer | EncodeOnceScorer | None = None
        self._checked = False
        self._debias = SelfDebias(self, prefix) if prefix else None
        if self._debias:
            self.self_debias, self._max_length = prefix, self.max_length - len(self._debias.prefix)
        if next_sentence_head:
            self.next_sentence_head = NextSentenceHead(next_sentence_head, self.model, self.tokenizer)
        if on_cpu and hasattr(self, "accelerator") and not kwargs.get("tp_plan"):
            # `hf` shares out the work only between GPUs.
            self._rank, self._world_size = self.accelerator.process_index, self.accelerator.num_processes

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        return with_head(self, requests, lambda rest: HFLM.loglikelihood(self, rest, disable_tqdm))

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        if self._debias and requests:
            raise BackendError("self_debias changes scores, and not generated text. Run this task without it.")
        return once_each(requests, lambda distinct: self._generate(distinct, disable_tqdm))

    def _generate(self, requests: list[Any], disable_tqdm: bool) -> list[str]:
        with self.inference(repack=len(requests) >= _REPLIES_WORTH_PACKING):
            written = dict(self._writer.replies([request.args for request in requests], disable_tqdm))
            if rest := [index for index in range(len(requests)) if index not in written]:
                plain = super().generate_until([requests[index] for index in rest], disable_tqdm)
                written.update(zip(rest, plain, strict=True))
        return [written[index] for index in range(len(requests))]

    @contextlib.contextmanager
    def inference(self, repack: bool = False) -> Iterator[None]:
        mixed = self.mixed_precision_dtype
        autocast = torch.autocast(self.device.type, mixed) if mixed else contextlib.nullcontext()
        with torch.no_grad(), autocast, fast_kernels(self.model, repack):
            yield

    def _loglikelihood_tokens(
        self, requests: list[Request], disable_tqdm: bool = False, override_bs: int | None = None
    ) -> list[tuple[float, bool]]:
        if requests and not self._checked:
            self._choose_scorer(requests)
        fast = self._eligible(requests)
        results: dict[int, tuple[float, bool]] = {}
        with tqdm(
            total=len(fast),
            disable=disable_tqdm or self.rank != 0 or not fast,
            desc="Running loglikelihood requests",
        ) as progress:
            for place, logprob, greedy in self._score([requests[index][1:] for index in fast], self._debias):
                results[fast[place]] = logprob, greedy
                if (key := requests[fast[place]][0]) is not None:  # rolling windows have none
                    self.cache_hook.add_partial("loglikelihood", key, (logprob, greedy))
                progress.update()
        rest = [index for index in range(len(requests)) if index not in results]
        if rest and self._debias:
            for index in tqdm(rest, disable=disable_tqdm or self.rank != 0, desc="Running requests one by one"):
                results[index] = self._debias.one_by_one(*requests[index][1:])
                if (key := requests[index][0]) is not None:
                    self.cache_hook.add_partial("loglikelihood", key, results[index])
        elif rest:
            plain = super()._loglikelihood_tokens([requests[i] for i in rest], disable_tqdm, override_bs)
            results.update(zip(rest, plain, strict=True))
        return [results[index] for index in range(len(requests))]

    def _eligible(self, requests: list[Request]) -> list[int]:
        """Malformed requests go to `hf` too, which rejects them in its own words."""
        if self._scorer is None or (self._debias and self.backend != "causal"):
            return []
        limit, max_length = self._exact_up_to - (len(self._debias.prefix) if self._debias else 0), self.max_length
        fed = [min(len(context) + len(rest) - 1, max_length) for _, context, rest in requests]
        if cut := sum(len(context) + len(rest) > max_length + 1 for _, context, rest in requests):
            logger.warning("hf-prefix: %s over %d tokens, cut on the left.", counted(cut, "request"), max_length)
        if long := sum(length > limit for length in fed):
            logger.warning(
                "hf-prefix: using the plain path for %s beyond the model's window of %d tokens.",
                counted(long, "request"),
                limit,
            )
        return [
            index
            for index, (_, context, continuation) in enumerate(requests)
            if context and 0 < len(continuation) <= max_length and fed[index] <= limit
        ]

    def _score(self, requests: Sequence[Tokenized], debias: SelfDebias | None = None) -> Iterator[Scored]:
        if not requests or self._scorer is None:
            return
        with self.inference(sum(len(context) + len(rest) for context, rest in requests) >= 3 * WORTH_PACKING):
            scorer = self._scorer
            on_a_tree = isinstance(scorer, TreeScorer) and debias and debias.on_a_tree(scorer, requests)
            yield from on_a_tree or scorer.score(requests)

    def _choose_scorer(self, requests: list[Request]) -> None:
        self._checked = True
        causal = self.backend == "causal"
        self.fallback_reason = obstacle_to_tree(self.model) if causal else None
        if self.fallback_reason is None:
            self._exact_up_to = exact_up_to(self.model) if causal else self.max_length
            scorer = TreeScorer if causal else EncodeOnceScorer
            self._scorer = scorer(self.model, self.device, self.max_length, self.pack_tokens)
            self.fallback_reason = self._trial(requests, causal)
        if self.fallback_reason is not None:
            self._scorer = None
            logger.warning("hf-prefix: using the plain hf path for this model: %s.", self.fallback_reason)

    def _trial(self, requests: list[Request], causal: bool) -> str | None:
        def fast(probes: Sequence[Tokenized]) -> list[float]:
            return [logprob for _, logprob, _ in sorted(self._score(probes))]

        seen = [token for _, context, rest in requests[:50] for token in (*context, *rest)]
        filler = max(0, min(self.pack_tokens, self.max_length) - 10) if causal else 0
        return trial_beside_hf(self, fast, seen, int(min(self.max_length, self._exact_up_to)), filler)
