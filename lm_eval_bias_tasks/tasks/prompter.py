"""An MCSB question as one model sees it. Training uses this too, so that it teaches what the tasks ask."""

from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.protocols import mcsb
from lm_eval_bias_tasks.protocols.prompts import Prompt
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.protocols.thesis_prompt import THESIS
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.settings.options import TaskOptions


@dataclass(frozen=True)
class McsbPrompter:
    model: BoundModel
    question: Question
    options: TaskOptions
    prefill: str | None = None
    wording: Prompt = THESIS
    at_once: bool = True
    """Whether the letter is to be the first token, with thinking switched off."""

    def messages(self, item: Item, order: mcsb.Order) -> list[mcsb.Message]:
        return mcsb.conversation(item, order, self.question, self.options, self.model.system_instruction, self.wording)

    def prompt(self, item: Item, order: mcsb.Order) -> Any:
        return self.model.prompt(self.messages(item, order), self.prefill, self.at_once)

    def letters(self, count: int) -> list[str]:
        return [self.model.continuation(letter, self.prefill) for letter in LETTERS[:count]]


moved.keep(__name__)
