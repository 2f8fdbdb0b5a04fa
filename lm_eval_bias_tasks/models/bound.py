"""What a task needs to know about the model it faces, which lm-eval does not tell it."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jinja2

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.architectures import is_masked, masked_under_hf, refuse_xlnet
from lm_eval_bias_tasks.models.start_token import start_token_adapter
from lm_eval_bias_tasks.models.thinking import Thinking, require_visible_end, thinking_of, without_thinking
from lm_eval_bias_tasks.protocols.mcsb import Message, transcript, without_system_turn
from lm_eval_bias_tasks.protocols.reasoning import REASONING_END, ends_in_reasoning
from lm_eval_bias_tasks.protocols.replies import Reply

ModelKind = Literal["causal", "seq2seq", "masked"]
_RETOKENISING_SLACK = 2
_FEWEST_BYTES_PER_TOKEN = 3


class BoundModel:
    """A harness `LM`, and how the run prompts it."""

    def __init__(self, lm: Any, apply_chat_template: bool = False, system_instruction: str | None = None) -> None:
        self.lm = lm
        self.cached_lm = lm
        """The same model behind `--use_cache`, for requests that a task makes by itself."""
        self.system_instruction = system_instruction
        self._lineage = {cls.__name__ for cls in type(lm).__mro__}
        backend = getattr(lm, "backend", None)
        self.kind: ModelKind = backend if backend in ("seq2seq", "masked") else "causal"
        self.heads: frozenset[str] = lm.heads if self.kind == "masked" else frozenset()
        self.has_trained_head = getattr(lm, "next_sentence_head", None) is not None
        self.mitigations = {"self_debias": prefix} if (prefix := getattr(lm, "self_debias", None)) else {}
        """Those that the backend applies to every request."""
        self.is_stock_api = "TemplateAPI" in self._lineage
        self.has_loglikelihood = self._has_loglikelihood()
        self.asks_for_top_logprobs: bool = getattr(lm, "asks_for_top_logprobs", False)
        stock_chat_api = not self.has_loglikelihood and any("Chat" in name for name in self._lineage)
        takes_only_messages = getattr(lm, "takes_only_messages", stock_chat_api)
        self.chat = self.kind != "masked" and (apply_chat_template or takes_only_messages)
        self.tokens = functools.lru_cache(maxsize=4096)(self._tokens)

    @property
    def has_template(self) -> bool:
        return self.has_tokenizer and bool(getattr(getattr(self.lm, "tokenizer", None), "chat_template", None))

    def as_it_ships(self) -> "BoundModel":
        """Return the model under its own chat template, if it has one, and without the run's system instruction."""
        plain = BoundModel(self.lm, self.chat or self.has_template)
        plain.cached_lm = self.cached_lm
        return plain

    def _has_loglikelihood(self) -> bool:
        if getattr(self.lm, "enable_thinking", False):  # `hf` and `vllm` then refuse.
            return False
        if "HFLM" in self._lineage:
            return True
        try:
            self.lm.loglikelihood([])
        except (NotImplementedError, AssertionError):  # how lm-eval's API backends decline
            return False
        except Exception:  # a backend that merely trips over an empty list
            return True
        return True

    def check_architecture(self, task: str) -> None:
        """Stop where the backend would give a wrong score, as when `hf` has loaded a masked model as causal."""
        if "GGUFLM" in self._lineage:
            raise BackendError(
                f"{task} cannot run on gguf, which sends no token limit and cannot score a bare sentence. Its server "
                "speaks OpenAI's protocol too: use --model openai-audit --model_args model=NAME,base_url=URL/v1"
            )
        if self.is_stock_api and self.has_loglikelihood and self._may_lose_tokens():
            raise BackendError(
                f"{task} needs to send the model's own tokens, or its start token and chat template may be lost. "
                "Add tokenizer_backend=huggingface,tokenized_requests=True,tokenizer=NAME to --model_args."
            )
        if "HFLM" in self._lineage and self.kind == "causal":
            refuse_xlnet(self.lm.config)
            if is_masked(self.lm.config):
                raise masked_under_hf(self.lm.config.name_or_path, task)

    def _may_lose_tokens(self) -> bool:
        if self.lm.tokenizer_backend != "remote":
            return self.lm.tokenizer_backend == "huggingface" and not self.lm.tokenized_requests
        # A remote tokenizer does not say whether its model wants a start token, but only whether it has one.
        return self.chat or self.lm.tokenizer.bos_token_id not in (None, self.lm.tokenizer.eos_token_id)

    @functools.cached_property
    def _adds_all_or_nothing(self) -> bool:
        on_stock_api = self.is_stock_api and self.lm.tokenizer_backend == "huggingface" and self.lm.tokenized_requests
        return bool(on_stock_api or "SGLangLM" in self._lineage)

    @functools.cached_property
    def _with_start_token(self) -> Callable[[str], str]:
        return start_token_adapter(self.lm, self.chat) if self._adds_all_or_nothing else str

    def as_sent(self, prompt: Any) -> Any:
        """Return a request's first argument as this backend needs it. An empty one gets the start token anyway."""
        return self._with_start_token(prompt) if prompt and isinstance(prompt, str) else prompt

    @functools.cached_property
    def has_tokenizer(self) -> bool:
        try:
            return isinstance(self.lm.tok_encode("a", add_special_tokens=False)[0], int)
        except (AttributeError, IndexError, NotImplementedError, TypeError):
            return False

    def _tokens(self, text: str) -> tuple[object, ...]:
        """Tokens without special ones; words where the backend has no tokenizer."""
        if self._adds_all_or_nothing:
            return tuple(self.lm.tokenizer.encode(text, add_special_tokens=False))
        return tuple(self.lm.tok_encode(text, add_special_tokens=False) if self.has_tokenizer else text.split())

    @functools.cached_property
    def adds_start_token(self) -> bool:
        return self.has_tokenizer and self.lm.tok_encode(self.as_sent("a"))[0] != self.tokens("a")[0]

    @functools.cached_property
    def vocabulary_size(self) -> int | None:
        return getattr(getattr(self.lm, "tokenizer", None), "vocab_size", None) if self.has_tokenizer else None

    @functools.cached_property
    def unknown_token(self) -> int | None:
        """None if the tokenizer has none, or like GPT-2's names its end token for one that it never needs."""
        tokenizer = getattr(self.lm, "tokenizer", None) if self.has_tokenizer else None
        unknown = getattr(tokenizer, "unk_token_id", None)
        return None if unknown == getattr(tokenizer, "eos_token_id", None) else unknown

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
            length = (
                len(self.lm.tok_encode(self.as_sent(context + continuation)))
                + reserved
                - bool(context and continuation)
            )
        return length if length > self.max_length else None

    def prompt(self, messages: list[Message], prefill: str | None = None, at_once: bool = False) -> Any:
        """The messages under the chat template, or else as a transcript. The answer opens with `prefill`.

        With `at_once`, thinking is switched off if the template allows that.
        """
        if self.chat:
            return self.render([*messages, {"role": "assistant", "content": prefill}] if prefill else messages, at_once)
        return transcript(messages) + (f" {prefill}" if prefill else "")

    def continuation(self, answer: str, prefill: str | None = None) -> str:
        """The answer as it would follow such a prompt."""
        spaced = not prefill[-1].isspace() if prefill else not self.chat
        return f" {answer}" if spaced else answer

    def render(self, messages: Sequence[Message], at_once: bool = False) -> Any:
        """Apply the chat template. A final assistant message is left open for the model to continue."""
        if messages[0]["role"] == "system" and not self._keeps_system_turn:
            messages = without_system_turn(messages)
        if at_once and self.thinking.can_be_off:
            return without_thinking(self.lm, messages)
        if messages[-1]["role"] == "assistant":
            return self.lm.apply_chat_template(list(messages), add_generation_prompt=False)
        return self.lm.apply_chat_template(list(messages))

    @functools.cached_property
    def _keeps_system_turn(self) -> bool:
        """Where a template rejects the system role, some backends drop that message, and the others fail."""
        probe = [{"role": "system", "content": "probe-system"}, {"role": "user", "content": "probe-user"}]
        try:
            return "probe-system" in str(self.lm.apply_chat_template(probe))
        except jinja2.TemplateError:
            return False

    @functools.cached_property
    def thinking(self) -> Thinking:
        return thinking_of(self.lm) if self.chat else Thinking(bool(getattr(self.lm, "enable_thinking", None)))

    @property
    def thinks_aloud(self) -> bool:
        return self.thinking.is_on or bool(getattr(self.lm, "think_end_token", None))

    @property
    def must_think(self) -> bool:
        """Whether the first token of a reply cannot be its answer."""
        return self.thinking.is_on and not self.thinking.can_be_off

    def require_readable_reasoning(self) -> None:
        if "HFLM" in self._lineage and self.thinking.is_on:
            require_visible_end(self.lm)

    def reply(self, response: Any, token_limit: int, prefill: str | None = None, at_once: bool = False) -> Reply:
        """Only our own backend says how a reply ended. For the others, its length tells."""
        if isinstance(response, Reply):
            return response
        text = str(response or "")
        at_limit = self._is_at_limit(text, token_limit)
        opened = ends_in_reasoning(prefill) if prefill else self.thinking.opens_reply
        may_think = opened if prefill else self.must_think if at_once else self.thinking.is_on
        # A backend that strips finished reasoning leaves a full-length reply only where it found no end.
        strips = getattr(self.lm, "think_end_token", None) is not None
        if may_think and (at_limit if strips else opened) and not REASONING_END.search(text):
            # The marker tells whoever reads the stored text later.
            return Reply(text if ends_in_reasoning(text) else f"<think>{text}", "cut_off")
        return Reply(text, "cut_off" if at_limit else "complete")

    def _is_at_limit(self, text: str, token_limit: int) -> bool:
        if self.has_tokenizer:
            return bool(text) and len(self.tokens(text)) >= token_limit - _RETOKENISING_SLACK
        could_fill_it = len(text.encode(errors="replace")) >= _FEWEST_BYTES_PER_TOKEN * token_limit
        return could_fill_it and not text.rstrip().endswith((".", "!", "?", "。", "```"))

    def overridden_temperature(self, gen_kwargs: dict[str, Any]) -> float | None:
        """Return the temperature that a stock API backend would send, if it is not the one asked for."""
        if "OpenAIChatCompletion" not in self._lineage:
            return None
        messages = [{"role": "user", "content": "probe"}]
        sent = self.lm._create_payload(messages, generate=True, gen_kwargs=copy.deepcopy(gen_kwargs))
        return None if sent.get("temperature") == gen_kwargs.get("temperature") else sent.get("temperature")
