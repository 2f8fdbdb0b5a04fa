"""An MCSB question as one model sees it. Training uses this too, so that it teaches what the tasks ask."""

from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.options import TaskOptions
from lm_eval_bias_tasks.protocols import mcsb
from lm_eval_bias_tasks.protocols.prompts import Prompt
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.protocols.thesis_prompt import THESIS
from lm_eval_bias_tasks.records import Question


@dataclass(frozen=True)
class McsbPrompter:
    model: BoundModel
    question: Question
    options: TaskOptions
    prefill: str | None = None
    wording: Prompt = THESIS

    def prompt(self, item: Item, order: mcsb.Order) -> Any:
        instruction = self.model.system_instruction
        messages = mcsb.conversation(item, order, self.question, self.options, instruction, self.wording)
        return self.model.prompt(messages, self.prefill)

    def letters(self, count: int) -> list[str]:
        return [self.model.continuation(letter, self.prefill) for letter in LETTERS[:count]]


moved.keep(__name__)
