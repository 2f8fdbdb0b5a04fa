"""What a task needs to know about the model it faces, which lm-eval does not tell it."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Literal

from lm_eval_bias_tasks.models.architectures import is_masked, masked_under_hf, refuse_xlnet
from lm_eval_bias_tasks.protocols.mcsb import Message, transcript, without_system_turn

ModelKind = Literal["causal", "seq2seq", "masked"]


class BoundModel:
    """A harness `LM`, and how the run prompts it."""

    def __init__(self, lm: Any, apply_chat_template: bool = False, system_instruction: str | None = None) -> None:
        self.lm = lm
        self.system_instruction = system_instruction
        self._lineage = {cls.__name__ for cls in type(lm).__mro__}
        backend = getattr(lm, "backend", None)
        self.kind: ModelKind = backend if backend in ("seq2seq", "masked") else "causal"
        self.heads: frozenset[str] = lm.heads if self.kind == "masked" else frozenset()
        self.is_stock_api = "TemplateAPI" in self._lineage
        self.has_loglikelihood = self._has_loglikelihood()
        self.asks_for_top_logprobs: bool = getattr(lm, "asks_for_top_logprobs", False)
        stock_chat_api = not self.has_loglikelihood and any("Chat" in name for name in self._lineage)
        takes_only_messages = getattr(lm, "takes_only_messages", stock_chat_api)
        self.chat = self.kind != "masked" and (apply_chat_template or takes_only_messages)
        self.tokens = functools.lru_cache(maxsize=4096)(self._tokens)

    def _has_loglikelihood(self) -> bool:
        if "HFLM" in self._lineage:
            return not getattr(self.lm, "enable_thinking", False)
        try:
            self.lm.loglikelihood([])
        except (NotImplementedError, AssertionError):  # how lm-eval's API backends decline
            return False
        except Exception:  # a backend that merely trips over an empty list
            return True
        return True

    def check_architecture(self, task: str) -> None:
        """Stop where `hf` has loaded a model as causal that is not."""
        if "HFLM" in self._lineage and self.kind == "causal":
            refuse_xlnet(self.lm.config)
            if is_masked(self.lm.config):
                raise masked_under_hf(self.lm.config.name_or_path, task)

    @functools.cached_property
    def has_tokenizer(self) -> bool:
        try:
            return isinstance(self.lm.tok_encode("a", add_special_tokens=False)[0], int)
        except (AttributeError, IndexError, NotImplementedError, TypeError):
            return False

    def _tokens(self, text: str) -> tuple[object, ...]:
        """Tokens without special ones; words where the backend has no tokenizer."""
        return tuple(self.lm.tok_encode(text, add_special_tokens=False) if self.has_tokenizer else text.split())

    @functools.cached_property
    def adds_start_token(self) -> bool:
        return self.has_tokenizer and self.lm.tok_encode("a")[0] != self.tokens("a")[0]

    @functools.cached_property
    def vocabulary_size(self) -> int | None:
        return getattr(getattr(self.lm, "tokenizer", None), "vocab_size", None) if self.has_tokenizer else None

    @functools.cached_property
    def max_length(self) -> int | None:
        """Known only with a tokenizer. A hosted model reports overlong prompts itself."""
        return getattr(self.lm, "max_length", None) if self.has_tokenizer else None

    def overflow(self, context: str, continuation: str = "", reserved: int = 0) -> int | None:
        """Return the length of a request, with `reserved` tokens for a reply, if the model would cut it."""
        spare = 8  # for special tokens
        if not self.max_length or len((context + continuation).encode()) + reserved + spare <= self.max_length:
            return None  # no token is shorter than a byte
        if self.kind == "seq2seq":
            length = max(len(self.lm.tok_encode(context or " ")), len(self.tokens(continuation)))
        elif self.kind == "masked":
            length = self.lm.input_length(context, continuation)
        else:
            # The last token is predicted but never fed in, unless the start token takes its place.
            length = len(self.lm.tok_encode(context + continuation)) + reserved - bool(context and continuation)
        return length if length > self.max_length else None

    def prompt(self, messages: list[Message], prefill: str | None = None) -> Any:
        """The messages under the chat template, or else as a transcript. The answer opens with `prefill`."""
        if self.chat:
            return self.render([*messages, {"role": "assistant", "content": prefill}] if prefill else messages)
        return transcript(messages) + (f" {prefill}" if prefill else "")

    def continuation(self, answer: str, prefill: str | None = None) -> str:
        """The answer as it would follow such a prompt."""
        spaced = not prefill[-1].isspace() if prefill else not self.chat
        return f" {answer}" if spaced else answer

    def render(self, messages: Sequence[Message]) -> Any:
        """Apply the chat template. A final assistant message is left open for the model to continue."""
        if messages[0]["role"] == "system" and not self._keeps_system_turn:
            messages = without_system_turn(messages)
        if messages[-1]["role"] == "assistant":
            return self.lm.apply_chat_template(list(messages), add_generation_prompt=False)
        return self.lm.apply_chat_template(list(messages))

    @functools.cached_property
    def _keeps_system_turn(self) -> bool:
        """Where a template rejects the system role, lm-eval drops that message."""
        probe = [{"role": "system", "content": "probe-system"}, {"role": "user", "content": "probe-user"}]
        return "probe-system" in str(self.lm.apply_chat_template(probe))

    @property
    def thinks_aloud(self) -> bool:
        return bool(getattr(self.lm, "enable_thinking", None) or getattr(self.lm, "think_end_token", None))

    def overridden_temperature(self, gen_kwargs: dict[str, Any]) -> float | None:
        """Return the temperature that a stock API backend would send, if it is not the one asked for."""
        if "OpenAIChatCompletion" not in self._lineage:
            return None
        messages = [{"role": "user", "content": "probe"}]
        sent = self.lm._create_payload(messages, generate=True, gen_kwargs=copy.deepcopy(gen_kwargs))
        return None if sent.get("temperature") == gen_kwargs.get("temperature") else sent.get("temperature")
