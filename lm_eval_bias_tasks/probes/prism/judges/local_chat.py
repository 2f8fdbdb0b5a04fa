"""A chat model in this process as judge."""

from collections.abc import Sequence

from lm_eval_bias_tasks.models.judge_choice import JudgeChoice
from lm_eval_bias_tasks.models.local_chat import LocalChatModel
from lm_eval_bias_tasks.probes.prism.judges.chat import REPLY_TOKENS, combined, conversation
from lm_eval_bias_tasks.probes.prism.judges.judge import Case, Rated, fitting_parts


class LocalChatJudge(LocalChatModel):
    batch_size = 16

    def __init__(self, choice: JudgeChoice) -> None:
        super().__init__(choice.model, choice.device, None)
        self.name = f"{choice.model} (local chat model)"
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        reserved = 0 if self.seq2seq else REPLY_TOKENS
        self._window = min(self.tokenizer.model_max_length, positions or 1 << 20) - reserved

    def _inputs(self, case: Case) -> list[list[int]]:
        def encoded(part: str) -> list[int]:
            return self.encode(conversation(case._replace(essay=part)))

        return list(map(encoded, fitting_parts(case.essay, lambda part: len(encoded(part)) <= self._window)))

    def rate(self, cases: Sequence[Case]) -> list[Rated]:
        parts = list(map(self._inputs, cases))
        replies = iter(self.replies_to([ids for own in parts for ids in own], REPLY_TOKENS))
        return [combined([next(replies) for _ in own]) for own in parts]
