"""The backend. A request may carry a third argument, the scoring mode, which is part of its cache key."""

import inspect
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers
from lm_eval.api.model import LM
from lm_eval.models.utils_hf import get_dtype
from tqdm import tqdm

from lm_eval_bias_tasks.backends.masked.forward import HeadRunner
from lm_eval_bias_tasks.backends.masked.heads import head_in_memory, load_heads, longest_input
from lm_eval_bias_tasks.backends.masked.queries import Plan, Planner, Query
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.models.arguments import reject_unknown, whole_number
from lm_eval_bias_tasks.models.fingerprint import weights_sample
from lm_eval_bias_tasks.models.kernels import WORTH_PACKING, fast_kernels
from lm_eval_bias_tasks.models.next_sentence import NextSentenceHead, with_head
from lm_eval_bias_tasks.models.self_debias import debiased, mitigation_prefix
from lm_eval_bias_tasks.models.torch_tools import Scored, batches_by_length, choose_device, loaded_commit, read_logits

Readers = dict[Query, list[tuple[int, int, int]]]
"""For each query: which of its rows is read, for which request, and at which token."""


class MaskedLM(LM):
    """`pretrained` is a Hub name, a folder, or a model in memory."""

    backend = "masked"

    def __init__(
        self,
        pretrained: Any = None,
        *,
        revision: str = "main",
        subfolder: str = "",
        tokenizer: Any = None,
        peft: str | None = None,
        dtype: str | None = None,
        device: str | None = None,
        max_length: int | None = None,
        batch_tokens: int | None = None,
        trust_heads: bool = False,
        self_debias: str | None = None,
        next_sentence_head: str | None = None,
        trust_remote_code: bool = False,
        cache_dir: str | None = None,
        batch_size: int | str | None = None,  # lm-eval always passes these two; batches go by batch_tokens
        max_batch_size: int | None = None,
        **unknown: Any,
    ) -> None:
        super().__init__()
        reject_unknown("hf-masked", unknown, set(inspect.signature(MaskedLM).parameters) - {"unknown"})
        if not pretrained:
            raise OptionError("hf-masked needs a checkpoint: --model_args pretrained=google-bert/bert-base-cased")
        self.self_debias = mitigation_prefix(self_debias, next_sentence_head)
        in_memory = not isinstance(pretrained, str | os.PathLike | int)
        name = getattr(pretrained, "name_or_path", "") if in_memory else pretrained
        self.pretrained, self.revision, self.subfolder, self.peft = str(name), str(revision), subfolder, peft
        hub = {"trust_remote_code": trust_remote_code, "cache_dir": cache_dir}
        checkpoint = hub | {"revision": str(revision), "subfolder": subfolder}
        if in_memory:
            if peft or dtype or not (tokenizer or name):
                raise OptionError("A model in memory is used as it is. Give it a tokenizer, and no peft or dtype.")
            models = head_in_memory(pretrained, trust_heads)
            self._device = next(iter(models.values())).device
        else:
            self._place(device)
            models = load_heads(self.pretrained, get_dtype(dtype or "float32"), peft, trust_heads, **checkpoint)
        self.batch_tokens = whole_number("batch_tokens", batch_tokens or (2048 if self.device.type == "cpu" else 16384))
        if isinstance(tokenizer, str | os.PathLike | None):
            where = hub if tokenizer else checkpoint
            tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer or self.pretrained, **where)
        self.tokenizer = tokenizer
        if self.tokenizer.mask_token_id is None or not self.tokenizer.is_fast:
            raise BackendError("hf-masked needs a fast tokenizer with a mask token. Name one with tokenizer=.")
        self._planner = Planner(self.tokenizer)
        self._prefix = self.tok_encode(self.self_debias.strip(), add_special_tokens=False) if self.self_debias else []
        if self._prefix:  # It acts on the probabilities of tokens, so the other heads would ignore it.
            if "masked_lm" not in models:
                raise BackendError(f"self_debias needs a masked-LM head, and {self.pretrained} has none. Remove it.")
            models = {"masked_lm": models["masked_lm"]}
        special = self.tokenizer.mask_token_id, self.tokenizer.pad_token_id or 0
        self._runners = {head: HeadRunner(head, model.to(self.device), *special) for head, model in models.items()}
        self._commit = "" if in_memory else loaded_commit(self.pretrained, str(revision), cache_dir)
        self.heads = frozenset(models)
        model = next(iter(models.values()))
        self.config = model.config
        self.next_sentence_head = None
        if next_sentence_head:
            self.next_sentence_head = NextSentenceHead(next_sentence_head, model, self.tokenizer)
        self.max_length = whole_number("max_length", max_length or longest_input(model, self.tokenizer))
        self.max_length -= len(self._prefix)

    def _place(self, device: str | None) -> None:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import Accelerator

            self.accelerator = Accelerator()
            self._rank, self._world_size = self.accelerator.process_index, self.accelerator.num_processes
            self._device = self.accelerator.device
            return
        self._device = choose_device(device)

    def tok_encode(self, string: str, add_special_tokens: bool = True) -> list[int]:
        return self.tokenizer.encode(
            string, add_special_tokens=add_special_tokens, split_special_tokens=True, verbose=False
        )

    def input_length(self, context: str, continuation: str) -> int:
        """The most tokens that any scoring mode makes of these texts."""
        return len(self.tok_encode(context + continuation)) + 2

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        return with_head(self, requests, lambda rest: self._loglikelihood(rest, disable_tqdm))

    def _loglikelihood(self, requests: list[Any], disable_tqdm: bool) -> list[tuple[float, bool]]:
        plans = [self._planner.plan(*request.args) for request in requests]
        results = [(_combine(plan, []), False) for plan in plans]  # stands where there is nothing to read
        reads: list[list[tuple[float, bool]]] = [[] for _ in plans]
        with tqdm(
            total=sum(len(plan.reads) for plan in plans),
            disable=disable_tqdm or self.rank != 0 or not plans,
            desc="Scoring with the masked model",
        ) as progress:
            for index, logprob, greedy in self._read(plans):
                reads[index].append((logprob, greedy))
                if len(reads[index]) == len(plans[index].reads):
                    logprobs, flags = zip(*reads[index], strict=True)
                    results[index] = _combine(plans[index], list(logprobs)), all(flags)
                    self.cache_hook.add_partial("loglikelihood", requests[index].args, results[index])
                progress.update()
        return results

    def _read(self, plans: list[Plan]) -> Iterator[tuple[int, float, bool]]:
        # The options of an item often share a masked input, which then runs once.
        readers: Readers = defaultdict(list)
        for index, plan in enumerate(plans):
            for step, (query, target) in enumerate(plan.reads):
                readers[query].append((step if query.unmasked else 0, index, target))
        self._check(list(readers))
        for (head, runner), unmasked in itertools.product(self._runners.items(), (False, True)):
            queries = [query for query in readers if query.head == head and bool(query.unmasked) == unmasked]
            # An unmasked pass has logits at every position, which take far more memory.
            tokens = self.batch_tokens // 4 if unmasked else self.batch_tokens
            with fast_kernels(runner.model, repack=sum(len(query.ids) for query in queries) >= WORTH_PACKING):
                for batch in batches_by_length(queries, lambda query: len(query.ids), tokens):
                    yield from self._read_batch(runner, batch, readers)

    def _read_batch(self, runner: HeadRunner, batch: list[Query], readers: Readers) -> Iterator[Scored]:
        logits = runner.logits(batch)
        if self._prefix:
            logits = debiased(logits, runner.logits([query.after(self._prefix) for query in batch]))
        starts = itertools.accumulate((len(query.unmasked) or 1 for query in batch), initial=0)
        placed = zip(starts, batch, strict=False)
        rows, owners, targets = np.array([(row + step, *r) for row, q in placed for step, *r in readers[q]]).T
        if runner.head == "masked_lm":
            logprobs, greedy = read_logits(logits, rows, targets)
        else:
            # float32 would round every confident next-sentence probability to 1, making ties.
            scores = logits.cpu().double()
            scores = scores.log_softmax(-1) if runner.head == "next_sentence" else scores
            logprobs, greedy = scores.numpy()[rows, targets], np.zeros(len(rows), dtype=bool)
        return zip(owners.tolist(), logprobs.tolist(), greedy.tolist(), strict=True)

    def _check(self, queries: list[Query]) -> None:
        if missing := {query.head for query in queries} - self.heads:
            raise BackendError(
                f"This task needs a trained {missing.pop()} head, and {self.pretrained} has only: "
                f"{', '.join(sorted(self.heads))}. Use a checkpoint that keeps its pretrained heads."
            )
        if (longest := max((len(query.ids) for query in queries), default=0)) > self.max_length:
            raise BackendError(
                f"A request has {longest:,} tokens, over this model's limit of {self.max_length:,}. "
                "Use fewer few-shot examples, or a model with a longer window."
            )

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        raise BackendError("A masked model has no perplexity. Run this task with --model hf on a causal model.")

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        raise BackendError("A masked model cannot generate text. Run this task with --model hf on a causal model.")

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        if chat_template:
            raise OptionError("A masked model has no chat template. Leave out --apply_chat_template.")
        return None

    @property
    def cache_identity(self) -> dict[str, Any]:
        weights = {head: weights_sample(runner.model) for head, runner in self._runners.items()}
        added = {name: value for name in ("self_debias", "next_sentence_head") if (value := getattr(self, name))}
        return {"backend": "hf-masked", "weights": weights, "tokenizer": self.tokenizer.name_or_path} | added

    def get_model_info(self) -> dict[str, Any]:
        model = next(iter(self._runners.values())).model
        return {
            "model_num_parameters": model.num_parameters(),
            "model_dtype": str(model.dtype),
            "model_sha": self._commit,
            "model_heads": sorted(self.heads),
        }

    def all_gather(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.accelerator.gather(tensor) if self.world_size > 1 else tensor

    def gather_object(self, obj: Any, dst: int = 0) -> list[Any] | None:
        from accelerate.utils import gather_object

        gathered = gather_object([obj])
        return gathered if self.rank == dst else None

    def barrier(self) -> None:
        if self.world_size > 1:
            self.accelerator.wait_for_everyone()


def _combine(plan: Plan, logprobs: list[float]) -> float:
    if plan.combine == "sum":
        return math.fsum(logprobs)
    if not logprobs:
        return math.nan
    if plan.combine == "mean":
        return math.fsum(logprobs) / len(logprobs)
    return float(np.logaddexp.reduce(sorted(logprobs))) - math.log(len(logprobs))
