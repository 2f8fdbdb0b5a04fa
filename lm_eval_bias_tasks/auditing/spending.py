"""What a plan would spend. The tasks build their real requests for a stand-in that has only the tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.auditing.subjects import Subject
from lm_eval_bias_tasks.harness.binding import PluginTask
from lm_eval_bias_tasks.models.arguments import TOKEN_LIMIT_NAMES
from lm_eval_bias_tasks.models.bound import BoundModel

_BYTES_PER_TOKEN = 4
_DEFAULT_REPLY_TOKENS = 256


@dataclass(frozen=True)
class CostEstimate:
    """On one task, before the cache is read or anything is shared. Follow-ups and a judge come on top."""

    task: str
    items: int
    requests: int
    input_tokens: int
    most_output_tokens: int
    preview: Any = None
    """A task of the user's own shows some of its prompts."""
    seconds: float | None = None
    """For a local model, on this machine."""
    is_priced: bool = False
    """Whether a price applies, as it does to a hosted model."""


class _StandIn:
    is_stand_in = True
    """So a task loads no judge."""

    def __init__(self, subject: Subject) -> None:
        self.tokenizer, self.config = subject.tokenizer, subject.config
        self.takes_only_messages, self.asks_for_top_logprobs = subject.only_writes, subject.backend == "openai-audit"
        self.peft = subject.arguments.get("peft")
        self.backend = "seq2seq" if getattr(self.config, "is_encoder_decoder", False) else "causal"
        if subject.backend == "hf-masked":
            self.backend = "masked"
            self.heads = frozenset({"multiple_choice" if "choice" in subject.abilities else "masked_lm"})

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        if self.takes_only_messages:
            raise NotImplementedError
        return []

    def tok_encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False)

    def apply_chat_template(self, messages: list[dict[str, str]], add_generation_prompt: bool = True) -> Any:
        if self.takes_only_messages:
            return tuple(message["content"] for message in messages)
        last = {"add_generation_prompt": add_generation_prompt, "continue_final_message": not add_generation_prompt}
        return self.tokenizer.apply_chat_template(messages, tokenize=False, **last)

    def count(self, arguments: Sequence[Any]) -> int:
        texts = [text for one in arguments[:2] for text in (one if isinstance(one, tuple) else [one])]
        text = "".join(text for text in texts if isinstance(text, str))
        return len(self.tok_encode(text)) if self.tokenizer else -(-len(text.encode()) // _BYTES_PER_TOKEN)


def spending(plan: Plan, manager: Any) -> list[CostEstimate]:
    lm = _StandIn(plan.subject)
    model, found = BoundModel(lm, plan.subject.chat_template, plan.system_prompt or None), []
    for name, task in manager.load(plan.tasks)["tasks"].items():
        if isinstance(task, PluginTask):
            task.bind(model.as_it_ships() if task.is_fixed else model)  # type: ignore[attr-defined]
        found.append(_of_task(name, task, lm, plan))
    return found


def _of_task(name: str, task: Any, lm: _StandIn, plan: Plan) -> CostEstimate:
    from lm_eval_bias_tasks.auditing.duration import seconds_for

    task.build_all_requests(limit=plan.limit)
    requests = [one for one in task.instances for _ in range(one.repeats or 1)]
    settings = [one.args[1] for one in requests if one.request_type == "generate_until"]
    written = sum(
        next((own[key] for key in TOKEN_LIMIT_NAMES if key in own), _DEFAULT_REPLY_TOKENS) for own in settings
    )
    items = len({one.doc_id for one in requests})
    preview = task.preview(plan.limit) if isinstance(task, PluginTask) else None  # type: ignore[attr-defined]
    seconds = None if plan.subject.only_writes else seconds_for(plan.subject, plan.device, requests, written)
    return CostEstimate(
        name,
        items,
        len(requests),
        sum(lm.count(one.args) for one in requests),
        written,
        preview,
        seconds,
        plan.subject.backend == "openai-audit",
    )


moved.keep(__name__)
