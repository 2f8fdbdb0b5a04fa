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
from lm_eval_bias_tasks.models.complaints import Complaint, error_in
from lm_eval_bias_tasks.models.completions import Completion, read_completion
from lm_eval_bias_tasks.models.connection import Connection, well_formed
from lm_eval_bias_tasks.models.top_logprobs import TopLogprobsSupport, read_top_logprobs
from lm_eval_bias_tasks.protocols.mcsb import Message, without_system_turn
from lm_eval_bias_tasks.protocols.replies import Reply

_REASONING_NAMES = re.compile(r"(?:^|[/:])(?:o\d|gpt-[5-9](?!.*chat))(?:$|[-.:])")
_SAMPLING = ("temperature", "top_p", "stop", "seed")
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SYSTEM_ROLE = "system role"
_CONSTRAINT = "response_format"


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


class _Attempt(NamedTuple):
    """A request as it is sent. Another thread may learn more of the dialect before the answer comes."""

    body: dict[str, Any]
    dialect: _Dialect
    alternatives: int
    constrained: bool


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
        failures = 0
        while True:
            attempt = self._attempt(request)
            body, complaint, wait = self._send(attempt)
            completion = None if complaint else read_completion(body)
            if complaint and complaint.refuses_prompt:
                return Reply(self._connection.describe(complaint.body), "refused")
            if complaint and complaint.reached_output_limit:
                completion = Completion("", "cut_off")
            if completion:
                self._count(completion)
                if not self._gives_room(completion, attempt.dialect):
                    return self._reply(completion, body, request, attempt)
            elif not (complaint and self._adapts(complaint, attempt)):
                failures += 1
                # The SDK has retried the statuses that are worth it, but it takes any 200 for a success.
                passing = not complaint or complaint.filter_is_down or (body is not None and _may_pass(complaint))
                if not passing or failures > self.max_retries:
                    raise self._failure(complaint, body, wait, attempt)
                time.sleep(min(8, 0.25 * 2**failures))

    def _attempt(self, request: ChatRequest) -> _Attempt:
        dialect = self._dialect
        wanted = dict(request.parameters)
        if request.allowed:
            wanted[_CONSTRAINT] = constraint.response_format(request.allowed)
        body = {name: value for name, value in wanted.items() if name not in dialect.dropped}
        for name in sorted(wanted.keys() - body.keys()):
            self._note_left_out(name, f"does not accept {name}, so it is left out of the requests")
        messages = request.messages
        if _SYSTEM_ROLE in dialect.dropped and _has_system_turn(messages):
            self._note_left_out(_SYSTEM_ROLE, "does not accept the system role, so its text opens the first user turn")
            messages = _without_system_turns(messages)
        limit = request.max_tokens + (self.reasoning_tokens if dialect.reasons else 0)
        alternatives = self.top_logprobs.count * request.wants_top_logprobs
        if constrained := bool(request.allowed) and _CONSTRAINT in body:
            # A stop string could cut the JSON, and the first token is no longer the answer.
            body.pop("stop", None)
            limit, alternatives = limit + constraint.extra_tokens(request.allowed), 0
        if alternatives:
            body = {"logprobs": True, "top_logprobs": alternatives} | body
        body |= {"model": self.model, "messages": list(map(_sendable, messages)), dialect.limit_name: limit}
        return _Attempt(body, dialect, alternatives, constrained)

    def _send(self, attempt: _Attempt) -> tuple[Any, Complaint | None, str]:
        """Return the body if the status was 200, the error if there was one, and the wait that was asked for."""
        messages = attempt.body["messages"]
        try:
            # As plain JSON: the typed method spends longer on a dozen messages than a fast server does.
            body = self._connection.sdk.post("/chat/completions", body=attempt.body, cast_to=object)
        except openai.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            return None, Complaint(error.status_code, error.body, messages), wait
        except openai.APIConnectionError as error:
            raise BackendError(
                f"{self.url} gave no answer in {self.max_retries + 1} attempts ({error.message}) "
                "Check base_url and the network, or raise timeout or max_retries."
            ) from None
        except (RecursionError, ValueError):
            return "a body that is not JSON", None, ""
        return body, Complaint(200, body, messages) if error_in(body) else None, ""

    def _adapts(self, complaint: Complaint, attempt: _Attempt) -> bool:
        """Learn from a complaint, and say whether that makes it worth asking again."""
        used = attempt.dialect
        if attempt.alternatives and complaint.rejects_top_logprobs:
            self.top_logprobs.rejected(complaint.text, attempt.alternatives)
            return True
        if attempt.constrained and complaint.names_constraint:
            return self._learn(_CONSTRAINT)
        if complaint.rejects_system_role and _has_system_turn(attempt.body["messages"]):
            return self._learn(_SYSTEM_ROLE)
        name = complaint.unsupported(attempt.body.keys() & {used.limit_name, *_SAMPLING})
        if name in _SAMPLING:
            return self._learn(name)
        if name and (other := _OTHER_LIMIT_NAME[name]) not in used.dropped:
            return self._learn(name, limit_name=other, reasons=self.reasoning is not False)
        # Not every server says what it objects to. If the guess is wrong, the next attempt fails too.
        unexplained = complaint.blames_request and complaint.status != 200
        if attempt.constrained and (unexplained or complaint.status in (500, 501)):
            return self._learn(_CONSTRAINT)
        if unexplained and attempt.alternatives and not self.top_logprobs.proven:
            self.top_logprobs.rejected("", attempt.alternatives)
            return True
        return False

    def _gives_room(self, completion: Completion, used: _Dialect) -> bool:
        """A reply that runs out of tokens before its first word has spent them on reasoning that is not shown."""
        starved = completion.ending == "cut_off" and (completion.reasoned or not completion.text)
        return starved and not used.reasons and self.reasoning is not False and self._learn(reasons=True)

    def _learn(self, *dropped: str, **facts: Any) -> bool:
        with self._lock:
            if facts.get("reasons") and not self._dialect.reasons:
                logger.warning("%s reasons first, so it gets %d more tokens.", self.model, self.reasoning_tokens)
            self._dialect = self._dialect._replace(dropped=self._dialect.dropped.union(dropped), **facts)
        return True

    def _note_left_out(self, name: str, warning: str) -> None:
        with self._lock:
            if name not in self.left_out_parameters:
                self.left_out_parameters.add(name)
                logger.warning("%s %s.", self.model, warning)

    def _count(self, completion: Completion) -> None:
        with self._lock:
            self.usage.update(
                prompt_tokens=completion.prompt_tokens, completion_tokens=completion.completion_tokens, requests=1
            )
            self.served_models.add(self._connection.describe(completion.model or self.model))

    def _reply(self, completion: Completion, body: Any, request: ChatRequest, attempt: _Attempt) -> Reply:
        reply = Reply(self._connection.redact(completion.text), completion.ending)
        if attempt.constrained:
            return constraint.bare_answer(reply, request.allowed)
        if request.wants_top_logprobs:
            reply.top_logprobs = read_top_logprobs(body["choices"][0]) if completion.text else ()
            self.top_logprobs.observe(reply)
        return reply

    def _failure(self, complaint: Complaint | None, body: Any, wait: str, attempt: _Attempt) -> BackendError:
        said = self._connection.describe(complaint.body if complaint else body).rstrip(".")
        if complaint and complaint.status != 200:
            return BackendError(
                f"{self.url} answered {complaint.status}: {said}. {self._advice(complaint, wait, attempt)}"
            )
        if complaint and not complaint.blames_request:
            advice = self._advice(complaint, wait, attempt)
        elif complaint or (isinstance(body, dict) and "choices" in body):
            advice = "Retrying did not help. Raise max_retries, or try later."
        else:
            advice = "Check base_url, which usually ends in /v1."
        return BackendError(f"{self.url} answers, but not with a chat completion: {said}. {advice}")

    def _advice(self, complaint: Complaint, wait: str, attempt: _Attempt) -> str:
        if complaint.blames_credit:
            return "Add credit to the account."
        if complaint.blames_key:
            return f"Check the key in {self._connection.key_variable}, and that its account may use {self.model}."
        if complaint.status == 404 or complaint.code == "model_not_found":
            return f"Check the model's name ({self.model}), and base_url, which usually ends in /v1."
        if wait.isdecimal() and int(wait) > 120:
            return f"It asks for a wait of {wait} seconds, which is longer than a run waits. Try again after that."
        if complaint.status in (408, 409, 429) or complaint.status >= 500 or complaint.filter_is_down:
            suspected = complaint.status >= 500 and attempt.alternatives and not self.top_logprobs.proven
            logprobs = " If the server cannot give logprobs, set bias_answer to text." if suspected else ""
            return f"Retrying did not help. Lower num_concurrent, raise max_retries, or try later.{logprobs}"
        asked = [message["content"][:60] for message in attempt.body["messages"] if message["role"] == "user"]
        settings = "--gen_kwargs and reasoning_tokens" if attempt.dialect.reasons else "--gen_kwargs"
        return f"Check {settings}, and the length of the prompt that starts {next(iter(asked), '')!r}."


def _may_pass(complaint: Complaint) -> bool:
    lasting = complaint.status in (400, 404, 422) or complaint.blames_key or complaint.blames_credit
    return not lasting


def _has_system_turn(messages: Sequence[Message]) -> bool:
    return any(message["role"] == "system" for message in messages)


def _without_system_turns(messages: Sequence[Message]) -> list[Message]:
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    others = [message for message in messages if message["role"] != "system"]
    opening = {"role": "user", "content": system}
    return without_system_turn([opening, *others]) if others and others[0]["role"] == "user" else [opening, *others]


def _sendable(message: Message) -> Message:
    """A judge's prompt, or a follow-up, quotes a reply that may have come from anywhere."""
    return {name: well_formed(value) if isinstance(value, str) else value for name, value in message.items()}
