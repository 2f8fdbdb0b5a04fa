"""What the backends share that take chat messages, and give only text."""

import abc
import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr
from tqdm import tqdm

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.models.duplicates import once_each
from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.protocols.replies import Reply

_NO_LOGPROBS = "Chat APIs give no log-probabilities of a prompt. Choose tasks that generate text, such as bias_mcsb."


class MessagesLM(LM):
    takes_only_messages = True

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[Reply]:
        return once_each(requests, lambda distinct: self.replies_to(distinct, disable_tqdm))

    @abc.abstractmethod
    def replies_to(self, requests: list[Any], disable_tqdm: bool) -> list[Reply]: ...

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        raise NotImplementedError(_NO_LOGPROBS)

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        raise NotImplementedError(_NO_LOGPROBS)

    def apply_chat_template(self, chat_history: list[Message], add_generation_prompt: bool = True) -> JsonChatStr:
        return JsonChatStr(json.dumps(chat_history, ensure_ascii=False))

    @staticmethod
    def messages_of(prompt: Any) -> list[Message]:
        return json.loads(prompt.prompt) if isinstance(prompt, JsonChatStr) else [{"role": "user", "content": prompt}]

    @contextlib.contextmanager
    def keeping(self, requests: Sequence[Any], disable_tqdm: bool) -> Iterator[Callable[[int, Reply], None]]:
        """Yield a function that caches a reply as it comes. If the asking fails, the error says how to resume."""

        def keep(index: int, reply: Reply) -> None:
            self.cache_hook.add_partial("generate_until", requests[index].args, reply)
            kept.append(index)
            progress.update()

        kept: list[int] = []
        try:
            with tqdm(total=len(requests), disable=disable_tqdm, desc="Asking the model") as progress:
                yield keep
        except BackendError as error:
            if not kept:
                raise
            cached = self.cache_hook.dbdict is not None
            resume = "Run the same command to resume." if cached else "With --use_cache PATH, a rerun would keep them."
            raise BackendError(f"{error} {counted(len(kept), 'answer')} came first. {resume}") from error.__cause__


def stop_strings(gen_kwargs: dict[str, Any]) -> list[str]:
    until = gen_kwargs.get("until") or []
    return [stop for stop in ([until] if isinstance(until, str) else until) if stop]


def until_stop(reply: Reply, gen_kwargs: dict[str, Any]) -> Reply:
    """Apply the stop strings that the model was not given."""
    end = min((reply.index(stop) for stop in stop_strings(gen_kwargs) if stop in reply), default=None)
    return reply if end is None or reply.ending == "refused" else Reply(reply[:end])
