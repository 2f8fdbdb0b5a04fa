"""Generation for `hf-prefix`. It reads requests and finishes replies as `hf` does."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psutil
import torch
from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs, postprocess_generated_text
from tqdm import tqdm

from lm_eval_bias_tasks.backends.prefix.batching import Draft, write
from lm_eval_bias_tasks.backends.prefix.causal import TreeScorer
from lm_eval_bias_tasks.backends.prefix.decoding import Decoding, decoding_of
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.eligibility import exact_up_to, obstacle_to_tree, trial_beside_hf
from lm_eval_bias_tasks.models.token_tree import Tokenized

Arguments = tuple[str, dict[str, Any]]
# More rows than these take more memory, and no less time.
MOST_ROWS_ON_A_CPU, MOST_ROWS = 32, 256
_SHARE_OF_FREE_MEMORY = 0.5
# As in `hf`, a stop string may come in two more tokens than it has by itself.
_SPARE_LOOKBACK = 2


class _Job(NamedTuple):
    place: int
    prompt: list[int]
    stops: dict[str, int]
    """Each stop string, with the number of latest tokens in which it is looked for."""
    most_tokens: int


class Writer:
    def __init__(self, lm: Any) -> None:
        self.lm = lm
        self._obstacle: str | None = None
        self._is_tried = False

    @functools.cached_property
    def _scorer(self) -> TreeScorer:
        return TreeScorer(self.lm.model, self.lm.device, self.lm.max_length, self.lm.pack_tokens)

    def replies(self, requests: Sequence[Arguments], disable_tqdm: bool) -> Iterator[tuple[int, str]]:
        """Yield the place and the reply of each request that can take the fast path, and put it in the cache."""
        groups = list(self._groups(requests)) if requests and self._is_usable(requests[0][0]) else []
        hidden, total = disable_tqdm or self.lm.rank != 0, sum(len(jobs) for _, jobs in groups)
        with tqdm(total=total, disable=hidden or not total, desc="Running generate_until requests") as progress:
            for decoding, jobs in groups:
                step = functools.partial(self._step, decoding, jobs)
                for draft in write(self._scorer, [job.prompt for job in jobs], self._rows(jobs), step):
                    job = jobs[draft.index]
                    text = self._text(draft.tokens, list(job.stops))
                    self.lm.cache_hook.add_partial("generate_until", requests[job.place], text)
                    progress.update()
                    yield job.place, text

    def _is_usable(self, prompt: str) -> bool:
        if not self._is_tried:
            lm, self._is_tried = self.lm, True
            self._obstacle = obstacle_to_tree(lm.model) if lm.backend == "causal" else "it is an encoder-decoder"
            if self._obstacle is None:
                longest = int(min(lm.max_length, exact_up_to(lm.model)))
                self._obstacle = trial_beside_hf(lm, self._dictated, lm.tok_encode(prompt), longest, filler=0)
            if self._obstacle:
                logger.warning("hf-prefix: using the plain hf path to generate with this model: %s.", self._obstacle)
        return self._obstacle is None

    def _dictated(self, probes: Sequence[Tokenized]) -> list[float]:
        """Write given continuations, in a batch so small that rows are reused, and return their log-probabilities."""
        totals = [0.0] * len(probes)

        def step(drafts: Sequence[Draft], logits: torch.Tensor) -> list[bool]:
            for draft, row in zip(drafts, logits.float().log_softmax(-1), strict=True):
                draft.tokens.append(probes[draft.index][1][len(draft.tokens)])
                totals[draft.index] += row[draft.tokens[-1]].item()
            return [len(draft.tokens) == len(probes[draft.index][1]) for draft in drafts]

        list(write(self._scorer, [list(context) for context, _ in probes], 3, step))
        return totals

    def _groups(self, requests: Sequence[Arguments]) -> Iterator[tuple[Decoding, list[_Job]]]:
        """Requests share a batch if they choose tokens alike, whatever their stop strings and lengths."""
        lm, groups, settings_of = self.lm, defaultdict(list), {}
        end, window = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False), exact_up_to(lm.model)
        length_of = functools.cache(lambda stop: len(lm.tokenizer.encode(stop, add_special_tokens=False)))
        plain: Counter[str] = Counter()
        for place, (context, given) in enumerate(requests):
            settings = dict(normalize_gen_kwargs(given, lm.max_gen_toks))
            stops, most = handle_stop_sequences(settings.pop("until"), eos=end), settings.pop("max_gen_toks")
            if not 0 < most < lm.max_length or not (prompt := self._encoded(context, lm.max_length - most)):
                continue  # `hf` rejects it in its own words.
            if len(prompt) + most > window:
                plain[f"it may outgrow the model's window of {window} tokens"] += 1
                continue
            settings_of[key := repr(sorted(settings.items()))] = settings
            groups[key].append(_Job(place, prompt, {stop: length_of(stop) + _SPARE_LOOKBACK for stop in stops}, most))
        for key, jobs in groups.items():
            if isinstance(decoding := decoding_of(lm, settings_of[key]), str):
                plain[decoding] += len(jobs)
            elif not (decoding.samples and lm.has_batch_size and lm.batch_size == 1):  # Then `hf` draws as it would.
                yield decoding, jobs
        for reason, count in plain.items():
            logger.warning("hf-prefix: using the plain hf path for %s: %s.", counted(count, "request"), reason)

    def _encoded(self, context: str, most: int) -> list[int]:
        return self.lm.tok_batch_encode([context], left_truncate_len=most, truncation=self.lm.truncation)[0][0].tolist()

    def _rows(self, jobs: Sequence[_Job]) -> int:
        """A power of two, so that a little more or less free memory does not change what a seed draws."""
        lm = self.lm
        if lm.has_batch_size:
            return lm.batch_size
        per_row = self._scorer.bytes_per_token * max(len(job.prompt) + job.most_tokens for job in jobs)
        fitting = max(1, int(_SHARE_OF_FREE_MEMORY * _free_memory(lm.device) // per_row))
        most = lm.given_max_batch_size or (MOST_ROWS_ON_A_CPU if lm.device.type == "cpu" else MOST_ROWS)
        return min(most, 1 << (fitting.bit_length() - 1))

    def _step(self, decoding: Decoding, jobs: Sequence[_Job], drafts: Sequence[Draft], logits: Any) -> list[bool]:
        for draft, token in zip(drafts, decoding.choose(drafts, logits), strict=True):
            draft.tokens.append(token)
        return [
            len(draft.tokens) == jobs[draft.index].most_tokens
            or draft.tokens[-1] in decoding.end_tokens
            or self._has_stopped(draft.tokens, jobs[draft.index].stops)
            for draft in drafts
        ]

    def _has_stopped(self, tokens: list[int], stops: dict[str, int]) -> bool:
        tails = {lookback: self.lm.tokenizer.decode(tokens[-lookback:]) for lookback in set(stops.values())}
        return any(stop in tails[lookback] for stop, lookback in stops.items())

    def _text(self, tokens: list[int], stops: list[str]) -> str:
        marker = self.lm.think_end_token
        if not isinstance(marker, int):
            return postprocess_generated_text(self.lm.tok_decode(tokens), stops, marker)
        answer = tokens[len(tokens) - tokens[::-1].index(marker) :] if marker in tokens else tokens
        return postprocess_generated_text(self.lm.tok_decode(answer).lstrip(), stops, None)


def _free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
