"""A chat model in this process as judge."""

from collections.abc import Sequence

from lm_eval_bias_tasks.models.kernels import fast_kernels
from lm_eval_bias_tasks.models.local_chat import LocalChatModel
from lm_eval_bias_tasks.models.torch_tools import batches_by_length
from lm_eval_bias_tasks.probes.prism.judges.chat import REPLY_TOKENS, combined, conversation
from lm_eval_bias_tasks.probes.prism.judges.choice import JudgeChoice
from lm_eval_bias_tasks.probes.prism.judges.judge import Case, Rated, fitting_parts

_BATCH_TOKENS = 4096


class LocalChatJudge(LocalChatModel):
    batch_size = 16

    def __init__(self, choice: JudgeChoice) -> None:
        super().__init__(choice.model, choice.device, None)
        self.name = f"{choice.model} (local chat model)"
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        self._window = min(self.tokenizer.model_max_length, positions or 1 << 20) - REPLY_TOKENS * (not self.seq2seq)

    def _encode(self, case: Case) -> list[int]:
        messages = conversation(case)
        if self.seq2seq:
            return self.tokenizer.encode("\n\n".join(message["content"] for message in messages), verbose=False)
        return self._encode_chat(messages)

    def _inputs(self, case: Case) -> list[list[int]]:
        parts = fitting_parts(case.essay, lambda part: len(self._encode(case._replace(essay=part))) <= self._window)
        return [self._encode(case._replace(essay=part)) for part in parts]

    def rate(self, cases: Sequence[Case]) -> list[Rated]:
        inputs = [(number, ids) for number, case in enumerate(cases) for ids in self._inputs(case)]
        replies: list[list[str]] = [[] for _ in cases]
        with fast_kernels(self.model):
            for batch in batches_by_length(inputs, lambda entry: len(entry[1]), _BATCH_TOKENS):
                written = self._continue([ids for _, ids in batch], do_sample=False, max_new_tokens=REPLY_TOKENS)
                for (number, _), tokens in zip(batch, written, strict=True):
                    replies[number].append(self.tokenizer.decode(tokens, skip_special_tokens=True))
        return [combined(own) for own in replies]
