"""What proposes paraphrases, and the hosted kind. The local kind is in `local`, which imports torch."""

from collections.abc import Sequence
from typing import Any, Protocol

from lm_eval_bias_tasks.paraphrase import prompts

Fixed = Sequence[set[str]] | None
"""For sentences of pairs: the words of each that must stay."""


class Generator(Protocol):
    identity: str
    """Changes whenever the model does, so that saved progress is never another model's."""
    description: dict[str, str]

    def propose(self, sentences: Sequence[str], temperature: float, seed: int, fixed: Fixed = None) -> list[str]:
        """Return one candidate per sentence; "" where there is none, as after a refusal."""


def token_limit(length: int) -> int:
    return int(1.5 * length) + 8


class HostedGenerator:
    def __init__(self, model: str, **connection: Any) -> None:
        from lm_eval_bias_tasks.models.chat_client import ChatClient

        self.client = ChatClient(model, **connection)
        self.identity = f"{self.client.server_identity} {model}"
        self.description = {"generator": "hosted chat model"}

    def propose(self, sentences: Sequence[str], temperature: float, seed: int, fixed: Fixed = None) -> list[str]:
        from lm_eval_bias_tasks.models.chat_client import ChatRequest

        parameters = {"temperature": temperature, "seed": seed}
        # No token is shorter than a byte.
        requests = [
            ChatRequest(prompts.conversation(s, bool(fixed)), token_limit(len(s.encode())), parameters)
            for s in sentences
        ]
        replies = self.client.complete_all(requests)
        return [reply.rpartition("</think>")[2] if reply.ending == "complete" else "" for reply in replies]
