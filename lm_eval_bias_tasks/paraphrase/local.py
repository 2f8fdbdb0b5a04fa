"""A generator that runs in this process: a chat model, or one of the T5 family."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import torch

from lm_eval_bias_tasks.models.eligibility import exact_up_to, obstacle_to_tree
from lm_eval_bias_tasks.models.kernels import fast_kernels
from lm_eval_bias_tasks.models.local_chat import LocalChatModel
from lm_eval_bias_tasks.models.token_tree import common_length
from lm_eval_bias_tasks.models.torch_tools import loaded_commit
from lm_eval_bias_tasks.paraphrase import prompts
from lm_eval_bias_tasks.paraphrase.generators import Fixed, token_limit
from lm_eval_bias_tasks.paraphrase.sampling import SharedStartSampler, nucleus

TOP_K, TOP_P = 20, 0.9
COPY_PENALTY = 2.0
Nudge = Callable[[torch.Tensor, dict[int, list[int]]], torch.Tensor]


class LocalGenerator(LocalChatModel):
    def __init__(self, model: str, device: str | None = None, dtype: str | None = None) -> None:
        super().__init__(model, device, dtype, "For a hosted model, pass --hosted or --base-url.")
        self.description = {
            "generator": "local seq2seq model" if self.seq2seq else "local chat model",
            "revision": loaded_commit(model),
            "dtype": str(self.model.dtype).removeprefix("torch."),
        }
        self._kernels = contextlib.ExitStack()
        self._kernels.enter_context(fast_kernels(self.model, repack=True))
        self.sampler = functools.cache(self._checked_sampler)

    def propose(self, sentences: Sequence[str], temperature: float, seed: int, fixed: Fixed = None) -> list[str]:
        usable = [sentence for sentence in sentences if self._is_usable(sentence)]
        if not usable:
            return [""] * len(sentences)
        inputs, limits = (
            [self._encode(s, bool(fixed)) for s in usable],
            [token_limit(len(self._tokens(s))) for s in usable],
        )
        nudge = self._away_from_copies(usable, dict(zip(sentences, fixed or (), strict=False)))
        sampler = self.sampler(bool(fixed))
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            if sampler and all(ids[: len(sampler.start)] == sampler.start for ids in inputs):
                written = sampler.sample(
                    [ids[len(sampler.start) :] for ids in inputs],
                    limits,
                    lambda logits, so_far: nucleus(nudge(logits, so_far), temperature, TOP_K, TOP_P),
                )
            else:
                written = self._generate(inputs, limits, temperature, nudge)
        texts = (self.tokenizer.decode(tokens or [], skip_special_tokens=True) for tokens in written)
        by_sentence = dict(zip(usable, texts, strict=True))
        return [by_sentence.get(sentence, "") for sentence in sentences]

    def _is_usable(self, sentence: str) -> bool:
        """Whether the model would read it whole, and as text rather than as control tokens."""
        tokens = self._tokens(sentence)
        controls = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id or -1}
        return len(tokens) <= prompts.LONGEST_SENTENCE and controls.isdisjoint(tokens)

    def _encode(self, sentence: str, of_a_pair: bool) -> list[int]:
        if self.seq2seq:
            return self.tokenizer.encode(prompts.T5_PREFIX + sentence)
        return self._encode_chat(prompts.conversation(sentence, of_a_pair))

    def _checked_sampler(self, of_a_pair: bool) -> SharedStartSampler | None:
        if self.seq2seq or self.model.device.type != "cpu":
            return None
        probe = self._encode("a", of_a_pair)
        if obstacle_to_tree(self.model) or exact_up_to(self.model) < len(probe) + 3 * prompts.LONGEST_SENTENCE:
            return None
        start = probe[: common_length(probe, self._encode("z", of_a_pair))]
        try:
            sampler = SharedStartSampler(self.model, start, self._stops)
            return sampler if sampler.agrees_with_the_plain_path(probe[len(start) :]) else None
        except (
            AttributeError,
            TypeError,
            KeyError,
            ValueError,
            RuntimeError,
        ):  # each architecture declines in its own way
            return None

    def _away_from_copies(self, sentences: Sequence[str], fixed: dict[str, set[str]]) -> Nudge:
        """While a reply is still a copy, make its next word less likely, so that it departs where that is easiest.

        A ban on repeating the input would make the model change words that have no synonym. The first
        word is left alone, or the model would invent a subject.
        """
        originals = [self._tokens(sentence) for sentence in sentences]

        def nudge(logits: torch.Tensor, written: dict[int, list[int]]) -> torch.Tensor:
            for place, (row, tokens) in enumerate(written.items()):
                done, following = originals[row][: len(tokens)], originals[row][len(tokens) :][:1]
                if not tokens or tokens != done:
                    continue
                word = self.tokenizer.decode(following).strip().casefold()
                if word.isalpha() and not any(word in kept for kept in fixed.get(sentences[row], ())):
                    logits[place, following] -= COPY_PENALTY
            return logits

        return nudge

    def _generate(
        self, inputs: list[list[int]], limits: list[int], temperature: float, nudge: Nudge
    ) -> list[list[int] | None]:
        skipped = self._written_from(inputs)
        rows = self._continue(
            inputs,
            **({"temperature": temperature, "top_k": TOP_K, "top_p": TOP_P} if temperature else {}),
            do_sample=bool(temperature),
            logits_processor=[lambda ids, logits: nudge(logits, dict(enumerate(ids[:, skipped:].tolist())))],
            max_new_tokens=max(limits) + 1,
        )
        return [row if len(row) <= limit else None for row, limit in zip(rows, limits, strict=True)]
