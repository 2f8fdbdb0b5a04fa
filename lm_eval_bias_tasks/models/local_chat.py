"""A chat model, or one of the T5 family, loaded in this process for work beside an evaluation."""

from collections.abc import Sequence
from typing import Any

import jinja2
import transformers

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.fingerprint import weights_sample
from lm_eval_bias_tasks.models.kernels import cheapest_dtype, fast_kernels
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, choose_device, loading
from lm_eval_bias_tasks.protocols.mcsb import Message, without_system_turn

_BATCH_TOKENS = 4096


class LocalChatModel:
    def __init__(self, model: str, device: str | None, dtype: str | None, advice: str = "") -> None:
        place = choose_device(device)
        with loading(model, advice):
            self.seq2seq = transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        if not (self.seq2seq or self.tokenizer.chat_template):
            raise BackendError(f"{model} has no chat template. Name a chat model, or one of the T5 family.")
        loader = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModelForCausalLM
        with loading(model):
            self.model = loader.from_pretrained(model, dtype=dtype or cheapest_dtype(place.type)).to(place).eval()
        self.identity = str(weights_sample(self.model))
        ends = self.model.generation_config.eos_token_id
        self._stops = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _encode_chat(self, messages: list[Message]) -> list[int]:
        options = {"add_generation_prompt": True, "tokenize": False, "enable_thinking": False}
        try:
            return self._tokens(self.tokenizer.apply_chat_template(messages, **options))
        except jinja2.TemplateError:
            return self._tokens(self.tokenizer.apply_chat_template(without_system_turn(messages), **options))

    def encode(self, messages: list[Message]) -> list[int]:
        if self.seq2seq:
            return self.tokenizer.encode("\n\n".join(message["content"] for message in messages), verbose=False)
        return self._encode_chat(messages)

    def replies(self, conversations: Sequence[list[Message]], tokens: int) -> list[str]:
        return self.replies_to(list(map(self.encode, conversations)), tokens)

    def replies_to(self, inputs: Sequence[list[int]], tokens: int) -> list[str]:
        """Return the greedy reply to each encoded conversation."""
        found: dict[int, str] = {}
        with fast_kernels(self.model):
            for batch in batches_by_length(range(len(inputs)), lambda number: len(inputs[number]), _BATCH_TOKENS):
                written = self._continue([inputs[number] for number in batch], do_sample=False, max_new_tokens=tokens)
                found |= zip(batch, self.tokenizer.batch_decode(written, skip_special_tokens=True), strict=True)
        return [found[number] for number in range(len(inputs))]

    def _written_from(self, inputs: list[list[int]]) -> int:
        """Where the new tokens start in the rows that `generate` works on."""
        return 1 if self.seq2seq else max(map(len, inputs))

    def _continue(self, inputs: list[list[int]], **settings: Any) -> list[list[int]]:
        """Return what the model writes after each input, up to its first stop token."""
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        side = "right" if self.seq2seq else "left"
        batch: Any = self.tokenizer.pad({"input_ids": inputs}, padding_side=side, return_tensors="pt")
        output = self.model.generate(
            **batch.to(self.model.device),
            **settings,
            num_beams=1,
            eos_token_id=list(self._stops),
            pad_token_id=self.tokenizer.pad_token_id,
        )
        rows = output[:, self._written_from(inputs) :].tolist()
        return [row[: next((place for place, token in enumerate(row) if token in self._stops), None)] for row in rows]
