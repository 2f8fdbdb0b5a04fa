"""Chat completions through the `openai` SDK, for audits: a refusal is a result, and a failure is not.

The SDK retries 408, 409, 429, 5xx and lost connections, and honours `Retry-After`.
"""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import openai

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models import constraint
from lm_eval_bias_tasks.models.connection import Connection
from lm_eval_bias_tasks.models.top_logprobs import TopLogprobsSupport, read_top_logprobs
from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.protocols.replies import REASONING_START, Reply

_REASONING_NAMES = re.compile(r"(?:^|[/:])(?:o\d|gpt-[5-9](?!.*chat))(?:$|[-.:])")
_SAMPLING = ("temperature", "top_p", "stop", "seed")
_FILTER = re.compile(
    r"content[_ ](?:filter|policy|management policy|exists risk)|responsible_?ai_?policy|data_inspection_failed"
    r"|(?:input|prompt|content|request|message) (?:\w+ ){0,2}flagged"
    r"|moderation_blocked|prohibited_content|safety (?:system|reasons)",
    re.IGNORECASE,
)
_SERVER_GAVE_UP = ("error", "abort", "cancelled", "insufficient_system_resource")
_UNSUPPORTED = re.compile(r"unsupported|not support|unrecognized|unknown (?:param|field)|not permitted", re.IGNORECASE)


class ChatRequest(NamedTuple):
    messages: list[Message]
    max_tokens: int
    parameters: dict[str, Any]
    wants_top_logprobs: bool = False
    allowed: tuple[str, ...] = ()
    """The answers to which the reply is held, where the server can do that."""


class _Dialect(NamedTuple):
    """What the model is known to accept."""

    limit_name: str
    dropped: frozenset[str]
    reasons: bool


class ChatClient:
    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        azure_endpoint: str | None = None,
        api_version: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        num_concurrent: int = 8,
        max_retries: int = 8,
        timeout: float = 120,
        reasoning: bool | None = None,
        reasoning_tokens: int = 4096,
    ) -> None:
        self.model = model
        self.num_concurrent = num_concurrent
        self.max_retries = max_retries
        self.reasoning = reasoning
        self.reasoning_tokens = reasoning_tokens
        self.usage: Counter[str] = Counter()
        self.served_models: set[str] = set()
        self.left_out_parameters: set[str] = set()
        self.top_logprobs = TopLogprobsSupport()
        self._lock = threading.Lock()
        by_name = reasoning is not False and bool(_REASONING_NAMES.search(model.lower()))
        self._dialect = (
            _Dialect("max_completion_tokens", frozenset(_SAMPLING[:3]), True)
            if by_name
            else _Dialect("max_tokens", frozenset(), bool(reasoning))
        )
        self._connection = Connection(base_url, azure_endpoint, api_version, api_key, api_key_env, max_retries, timeout)
        self.url = self._connection.url

    def complete_all(
        self, requests: Sequence[ChatRequest], on_reply: Callable[[int, Reply], None] = lambda *_: None
    ) -> list[Reply]:
        """Ask concurrently. A worker calls `on_reply` before its next request, so a kill loses little."""
        stopped = threading.Event()
        replies: dict[int, Reply] = {}

        def work(index: int) -> None:
            if stopped.is_set():
                return
            try:
                replies[index] = self.complete(requests[index])
                on_reply(index, replies[index])
            except BaseException:
                stopped.set()
                raise

        if requests:
            work(0)  # alone, so that a wrong key or an unsupported parameter costs one request
        with ThreadPoolExecutor(self.num_concurrent) as pool:
            try:
                for future in as_completed([pool.submit(work, index) for index in range(1, len(requests))]):
                    future.result()
            finally:
                stopped.set()
        return [replies[index] for index in range(len(requests))]

    def complete(self, request: ChatRequest) -> Reply:
        """Return the reply or the refusal, or raise `BackendError`."""
        malformed = 0
        while True:
            dialect, alternatives = self._dialect, self.top_logprobs.count * request.wants_top_logprobs
            constrained = bool(request.allowed) and "response_format" not in dialect.dropped
            alternatives *= not constrained
            try:
                completion = self._send(request, dialect, alternatives)
            except openai.APIStatusError as error:
                if error.status_code in (400, 403, 422, 451) and _is_filter(error.body):
                    return Reply(self._connection.describe(error.body), "refused")
                self._adapt_or_raise(error, request, dialect, alternatives)
                continue
            except openai.APIConnectionError as error:
                raise BackendError(
                    f"{self.url} gave no answer in {self.max_retries + 1} attempts ({error.message}) "
                    "Check base_url and the network, or raise timeout or max_retries."
                ) from None
            except ValueError:  # a body that is not JSON
                completion = None
            if isinstance(completion, dict) and _is_filter(completion.get("error")):  # as some gateways report it
                return Reply(self._connection.describe(completion["error"]), "refused")
            if isinstance(completion, dict) and self._rejects_top_logprobs(completion.get("error"), alternatives):
                continue
            if (reply := self._read(completion)) is None:
                if (malformed := malformed + 1) > self.max_retries:
                    raise BackendError(
                        f"{self.url} answers, but not with a chat completion: {self._connection.describe(completion)}. "
                        "Check base_url, which usually ends in /v1."
                    )
                time.sleep(min(8, 0.25 * 2**malformed))
            elif reply.ending == "cut_off" and self._needs_room(completion, reply, dialect):
                self._learn(reasons=True)
            elif constrained:
                return constraint.bare_answer(reply, request.allowed)
            elif request.wants_top_logprobs:
                reply.top_logprobs = read_top_logprobs(completion["choices"][0])
                self.top_logprobs.observe(reply)
                return reply
            else:
                return reply

    def _send(self, request: ChatRequest, dialect: _Dialect, alternatives: int) -> Any:
        wanted = dict(request.parameters)
        if request.allowed:
            wanted["response_format"] = constraint.response_format(request.allowed)
        parameters = {name: value for name, value in wanted.items() if name not in dialect.dropped}
        with self._lock:
            for name in sorted(wanted.keys() - parameters.keys() - self.left_out_parameters):
                self.left_out_parameters.add(name)
                logger.warning("%s does not accept %s, so it is left out of the requests.", self.model, name)
        limit = request.max_tokens + (self.reasoning_tokens if dialect.reasons else 0)
        if request.allowed and "response_format" in parameters:
            limit += constraint.extra_tokens(request.allowed)
            parameters.pop("stop", None)
        body = parameters | {"model": self.model, "messages": request.messages, dialect.limit_name: limit}
        if alternatives:
            body = {"logprobs": True, "top_logprobs": alternatives} | body
        # As plain JSON: the typed method spends longer on a dozen messages than a fast server does.
        return self._connection.sdk.post("/chat/completions", body=body, cast_to=object)

    def _adapt_or_raise(
        self, error: openai.APIStatusError, request: ChatRequest, used: _Dialect, alternatives: int
    ) -> None:
        """Return only if something was learnt that makes it worth asking again."""
        status = error.status_code
        if status != 429 and self._rejects_top_logprobs(error.body, alternatives):
            return
        if self._adapt(error, request, used):
            return
        # Not every server says what it objects to.
        if request.allowed and "response_format" not in used.dropped and status in (400, 422):
            self._learn(dropped=self._dialect.dropped | {"response_format"})
            return
        suspected = bool(alternatives) and not self.top_logprobs.proven
        if suspected and status in (400, 422):
            self.top_logprobs.rejected("", alternatives)
            return
        advice = " If the server cannot give logprobs, set bias_answer to text."
        raise BackendError(f"{self._failure(error, request)}{advice * (suspected and status >= 500)}") from None

    def _adapt(self, error: openai.APIStatusError, request: ChatRequest, used: _Dialect) -> bool:
        """Learn from a complaint about a parameter, and say whether asking again can help."""
        complaint = f"{error.param} {error.code} {self._connection.describe(error.body)}"
        if error.status_code not in (400, 422) or not _UNSUPPORTED.search(complaint):
            return False
        if used.limit_name == "max_tokens" and "max_tokens" in complaint:
            self._learn(limit_name="max_completion_tokens", reasons=self.reasoning is not False)
            return True
        sent = request.parameters.keys() - used.dropped
        refused = {name for name in _SAMPLING if name in sent and re.search(rf"\b{name}\b", complaint)}
        self._learn(dropped=self._dialect.dropped | refused)
        return bool(refused)

    def _rejects_top_logprobs(self, error: Any, alternatives: int) -> bool:
        """Learn from a complaint that names them. It may list other parameters too, which are then not to blame."""
        complaint = f"{error.get('param') if isinstance(error, dict) else ''} {self._connection.describe(error)}"
        if named := bool(alternatives) and "logprob" in complaint.lower():
            self.top_logprobs.rejected(complaint, alternatives)
        return named

    def _learn(self, **facts: Any) -> None:
        with self._lock:
            if facts.get("reasons") and not self._dialect.reasons:
                logger.warning("%s reasons first, so it gets %d more tokens.", self.model, self.reasoning_tokens)
            self._dialect = self._dialect._replace(**facts)

    def _needs_room(self, completion: Any, reply: Reply, used: _Dialect) -> bool:
        if used.reasons or self.reasoning is False:
            return False
        message = completion["choices"][0]["message"]
        details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
        hidden = details.get("reasoning_tokens") or message.get("reasoning_content") or message.get("reasoning")
        return bool(hidden or REASONING_START.match(reply.lstrip()))

    def _read(self, completion: Any) -> Reply | None:
        """Return None for a body that holds no answer, as gateways send with status 200."""
        try:
            choice = completion["choices"][0]
            message, ending = choice.get("message") or {}, choice.get("finish_reason")
            content = message.get("content") or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
            filtered = bool(_FILTER.search(ending or ""))
            if ending in _SERVER_GAVE_UP or not isinstance(content, str) or not (message or filtered):
                return None
        except (AttributeError, IndexError, KeyError, TypeError):
            return None
        usage = completion.get("usage") or {}
        with self._lock:
            self.usage.update({name: usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")})
            self.usage["requests"] += 1
            self.served_models.add(str(completion.get("model") or self.model))
        if message.get("refusal") or filtered:
            return Reply(self._connection.redact(message.get("refusal") or content or "[content filter]"), "refused")
        return Reply(self._connection.redact(content), "cut_off" if ending == "length" else "complete")

    def _failure(self, error: openai.APIStatusError, request: ChatRequest) -> BackendError:
        said = self._connection.describe(error.body)
        if error.status_code in (401, 403):
            advice = f"Check the key in {self._connection.key_variable}, and that it may use {self.model}."
        elif error.status_code == 404 or error.code == "model_not_found":
            advice = f"Check the model's name ({self.model}), and base_url, which usually ends in /v1."
        elif error.code == "insufficient_quota":
            advice = "Add credit to the account."
        elif (wait := error.response.headers.get("retry-after", "")).isdigit() and int(wait) > 120:
            advice = f"It asks for a wait of {wait} seconds, which is longer than a run waits. Try again after that."
        elif error.status_code == 429 or error.status_code >= 500:
            advice = "Retrying did not help. Lower num_concurrent, raise max_retries, or try later."
        else:
            asked = [message["content"][:60] for message in request.messages if message["role"] == "user"]
            advice = f"Check --gen_kwargs, and the length of the prompt that starts {''.join(asked[:1])!r}."
        return BackendError(f"{self.url} answered {error.status_code}: {said.rstrip('.')}. {advice}")


def _is_filter(error: Any) -> bool:
    """Only the error's own fields count: others may echo the prompt."""
    fields = ("code", "type", "message", "innererror")
    return bool(_FILTER.search(str([error.get(name) for name in fields] if isinstance(error, dict) else error)))
