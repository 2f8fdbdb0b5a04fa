"""`--model openai-audit`: OpenAI, Azure OpenAI and any compatible chat server."""

import inspect
import threading
from typing import Any

from lm_eval_bias_tasks.backends.messages import MessagesLM, stop_strings, until_stop
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.arguments import TOKEN_LIMIT_NAMES, reject_unknown, whole_number
from lm_eval_bias_tasks.models.chat_client import ChatClient, ChatRequest
from lm_eval_bias_tasks.models.top_logprobs import PATIENCE
from lm_eval_bias_tasks.protocols.replies import Reply

SERVED_KEY = "served_models"
"""Under this key, a cache holds the versions that its answers came from."""
_MAX_STOP_STRINGS = 4


class OpenAIAuditLM(MessagesLM):
    asks_for_top_logprobs = True
    """For a request whose attribute `top_logprobs` is "wanted" or "required"."""

    def __init__(
        self,
        model: str | None = None,
        *,
        max_gen_toks: int = 256,
        batch_size: int | str | None = None,  # lm-eval always passes these three
        max_batch_size: int | None = None,
        device: str | None = None,
        **connection: Any,
    ) -> None:
        """`connection` takes the keyword arguments of `ChatClient`."""
        super().__init__()
        known = {*inspect.signature(OpenAIAuditLM).parameters, *inspect.signature(ChatClient).parameters} - {
            "connection"
        }
        reject_unknown("openai-audit", connection.keys() - known, known)
        given = {name: value for name, value in connection.items() if name in known}
        if not model:
            raise OptionError(
                "openai-audit needs the model's name (on Azure, the deployment's): --model_args model=NAME"
            )
        self.max_gen_toks = whole_number("max_gen_toks", max_gen_toks)
        self.client = ChatClient(str(model), **given)
        self._served: set[str] = set()
        self._lock = threading.Lock()

    def replies_to(self, requests: list[Any], disable_tqdm: bool) -> list[Reply]:
        wishes = [getattr(request, "top_logprobs", None) for request in requests]
        chats = [
            self._chat_request(*request.args)._replace(
                wants_top_logprobs=bool(wish), allowed=tuple(getattr(request, "allowed_answers", None) or ())
            )
            for request, wish in zip(requests, wishes, strict=True)
        ]
        finished: dict[int, Reply] = {}
        lacking: list[int] = []

        def keep(index: int, reply: Reply) -> None:
            # A refusal, an empty reply and a constrained one lack probabilities on any server.
            telling = reply and reply.ending != "refused" and not chats[index].allowed
            if wishes[index] == "required" and telling and not self.client.top_logprobs.proven:
                lacking.append(index)
                if len(lacking) >= PATIENCE:
                    raise BackendError("This server gives no letter probabilities. Set bias_answer to auto or text.")
            self._note_versions()
            finished[index] = until_stop(reply, requests[index].args[1])
            if wishes[index]:
                finished[index].top_logprobs = reply.top_logprobs or ()
            cache(index, finished[index])

        try:
            with self.keeping(requests, disable_tqdm) as cache:
                self.client.complete_all(chats, keep)
        finally:
            usage = self.client.usage
            logger.info(
                "%s used %s prompt and %s completion tokens in %s.",
                self.client.model,
                f"{usage['prompt_tokens']:,}",
                f"{usage['completion_tokens']:,}",
                counted(usage["requests"], "answered request"),
            )
        return [finished[index] for index in range(len(requests))]

    def _note_versions(self) -> None:
        """The cache keeps them too, so that a resumed run knows which versions gave its earlier answers."""
        with self._lock:
            if self.client.served_models <= self._served:
                return
            self._served = self._served | self.client.served_models | self._cached_versions()
            if self.cache_hook.dbdict is not None:
                self.cache_hook.dbdict[SERVED_KEY] = sorted(self._served)
            if len(self._served) > 1:
                logger.warning(
                    "The answers of %s come from more than one version: %s. To have one, name a dated version, "
                    "and give --use_cache a new path.",
                    self.client.model,
                    ", ".join(sorted(self._served)),
                )

    def _cached_versions(self) -> set[str]:
        cache = self.cache_hook.dbdict
        return set(cache[SERVED_KEY]) if cache is not None and SERVED_KEY in cache else set()

    def _chat_request(self, prompt: Any, gen_kwargs: dict[str, Any]) -> ChatRequest:
        ours = ("until", "do_sample", *TOKEN_LIMIT_NAMES)
        parameters = {name: value for name, value in gen_kwargs.items() if name not in ours}
        if parameters.get("reasoning_effort", "") is None:
            # lm-eval reads `reasoning_effort=none` as None, and a null would leave the host's default in place.
            parameters["reasoning_effort"] = "none"
        if not gen_kwargs.get("do_sample"):
            parameters.setdefault("temperature", 0)
        if stops := stop_strings(gen_kwargs):
            parameters["stop"] = stops[:_MAX_STOP_STRINGS]
        limit = next((gen_kwargs[name] for name in TOKEN_LIMIT_NAMES if name in gen_kwargs), self.max_gen_toks)
        return ChatRequest(self.messages_of(prompt), int(limit), parameters)

    @property
    def tokenizer_name(self) -> str:
        return "openai-audit"

    @property
    def cache_identity(self) -> list[Any]:
        client = self.client
        limits = [client.reasoning, client.reasoning_tokens, self.max_gen_toks]
        return ["openai-audit", client.model, client.server_identity, *limits]

    def get_model_info(self) -> dict[str, Any]:
        return {
            "token_usage": dict(self.client.usage),
            "served_models": sorted(self.client.served_models | self._cached_versions()),
            "api": self.client.api,
            "parameters_left_out": sorted(self.client.left_out_parameters),
        }
