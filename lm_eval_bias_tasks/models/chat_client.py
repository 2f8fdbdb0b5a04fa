"""Chat completions through the `openai` SDK, for audits: a refusal is a result, and a failure is not.

What a host accepts is learnt from its answers, and never from the model's name. The retries are made here and not by
the SDK, which reads a delay only from the headers.
"""

import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import openai

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models import constraint, metering, responses_api, retries
from lm_eval_bias_tasks.models.client_settings import DEFAULTS, Api, ClientSettings
from lm_eval_bias_tasks.models.complaints import Complaint, error_in
from lm_eval_bias_tasks.models.completions import Completion, read_completion
from lm_eval_bias_tasks.models.concurrency import ask_all
from lm_eval_bias_tasks.models.connection import Connection, well_formed
from lm_eval_bias_tasks.models.top_logprobs import TopLogprobsSupport, read_top_logprobs
from lm_eval_bias_tasks.protocols.mcsb import Message, without_system_turn
from lm_eval_bias_tasks.protocols.replies import Reply
from lm_eval_bias_tasks.settings.files import checked

_SAMPLING = ("temperature", "top_p", "stop", "seed")
_OTHER_LIMIT_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SYSTEM_ROLE = "system role"
_CONSTRAINT = "response_format"
_TEMPLATE_TOKENS = 128
_BLANK_STOP = "stop strings of white space"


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
    uses_responses: bool


class _Attempt(NamedTuple):
    """A request as it is sent. Another thread may learn more of the dialect before the answer comes."""

    body: dict[str, Any]
    dialect: _Dialect
    alternatives: int
    constrained: bool


class _Answer(NamedTuple):
    body: Any = None
    """Only where the status was 200."""
    complaint: Complaint | None = None
    wait: float | None = None
    """The seconds that the server asks for before the next attempt."""
    lost: str = ""
    """Why nothing came back."""

    @property
    def may_pass(self) -> bool:
        complaint = self.complaint
        if complaint is None or complaint.filter_is_down:
            return True
        if complaint.blames_key or complaint.blames_credit or retries.is_too_long(self.wait):
            return False
        return complaint.is_temporary or (self.body is not None and complaint.status not in (400, 404, 422))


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
        num_concurrent: int = DEFAULTS.num_concurrent,
        max_retries: int = DEFAULTS.max_retries,
        timeout: float = DEFAULTS.timeout,
        reasoning: bool | None = DEFAULTS.reasoning,
        reasoning_tokens: int = DEFAULTS.reasoning_tokens,
        api: Api = DEFAULTS.api,
    ) -> None:
        given = {
            "num_concurrent": num_concurrent,
            "max_retries": max_retries,
            "timeout": timeout,
            "reasoning": reasoning,
            "reasoning_tokens": reasoning_tokens,
            "api": api,
        }
        settings = checked(given, ClientSettings, f"The settings for {model}")
        self.model = model
        self.num_concurrent = settings.num_concurrent
        self.max_retries = settings.max_retries
        self.reasoning = settings.reasoning
        self.reasoning_tokens = settings.reasoning_tokens
        self.usage: Counter[str] = Counter()
        self.served_models: set[str] = set()
        self.left_out_parameters: set[str] = set()
        self.top_logprobs = TopLogprobsSupport()
        self._lock = threading.Lock()
        self._connection = Connection(base_url, azure_endpoint, api_version, api_key, api_key_env, 0, settings.timeout)
        self.url = self._connection.url
        self.server_identity = self._connection.identity
        self._may_change_api = api == "auto"
        uses_responses = api == "responses" or (api == "auto" and self._connection.names_responses)
        self._dialect = _Dialect("max_tokens", frozenset(), bool(self.reasoning), uses_responses)

    @property
    def api(self) -> Api:
        return "responses" if self._dialect.uses_responses else "chat"

    def complete_all(
        self, requests: Sequence[ChatRequest], on_reply: Callable[[int, Reply], None] = lambda *_: None
    ) -> list[Reply]:
        return ask_all(self.complete, requests, self.num_concurrent, on_reply)

    def complete(self, request: ChatRequest) -> Reply:
        """Return the reply or the refusal, or raise `BackendError`."""
        failures = 0
        while True:
            attempt = self._attempt(request)
            with metering.charged(_most_used_by(attempt)) as charge:
                answer = self._send(attempt)
                complaint = answer.complaint
                completion = None if complaint else read_completion(answer.body)
                # A request that was lost, or whose tokens the server does not count, stays at its most.
                if completion and completion.prompt_tokens:
                    charge.usage = metering.Usage(1, completion.prompt_tokens, completion.completion_tokens)
                elif complaint and not complaint.reached_output_limit:
                    charge.usage = metering.Usage(1)
            if complaint and complaint.refuses_prompt:
                return Reply(self._connection.describe(complaint.body), "refused")
            if complaint and complaint.reached_output_limit:
                completion = Completion("", "cut_off")
            last_chance = failures >= self.max_retries
            if completion:
                self._count(completion)
                if not self._gives_room(completion, attempt.dialect):
                    return self._reply(completion, answer.body, request, attempt)
            elif complaint and attempt.alternatives and complaint.rejects_top_logprobs:
                request = self._with_fewer_alternatives(request, attempt, complaint.text)
            elif complaint and self._adapts(complaint, attempt, last_chance):
                failures = 0
            elif complaint and attempt.alternatives and complaint.is_bad_request:
                # Not every server says what it objects to. If the guess is wrong, the next attempt fails too.
                request = self._with_fewer_alternatives(request, attempt, "")
            elif last_chance or not answer.may_pass:
                raise self._failure(answer, attempt)
            else:
                failures += 1
                retries.wait(answer.wait, failures)

    def _with_fewer_alternatives(self, request: ChatRequest, attempt: _Attempt, complaint: str) -> ChatRequest:
        """Unless the server names a limit, only this request goes without. A router may send the next elsewhere."""
        self.top_logprobs.rejected(complaint, attempt.alternatives)
        return request._replace(wants_top_logprobs=self.top_logprobs.count < attempt.alternatives)

    def _attempt(self, request: ChatRequest) -> _Attempt:
        dialect = self._dialect
        wanted = dict(request.parameters)
        if request.allowed:
            wanted[_CONSTRAINT] = constraint.response_format(request.allowed)
        if _BLANK_STOP in dialect.dropped and _has_blank_stop(wanted):
            stops = [stop for stop in _stops(wanted) if stop.strip()]
            del wanted["stop"]
            wanted |= {"stop": stops} if stops else {}
        dropped = dialect.dropped | responses_api.NOT_OFFERED if dialect.uses_responses else dialect.dropped
        body = {name: value for name, value in wanted.items() if name not in dropped}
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

    def _send(self, attempt: _Attempt) -> _Answer:
        messages, dialect = attempt.body["messages"], attempt.dialect
        path, sent = "/chat/completions", attempt.body
        if dialect.uses_responses:
            path, sent = "/responses", responses_api.request_from(sent, dialect.limit_name)
        try:
            # As plain JSON: the typed method spends longer on a dozen messages than a fast server does.
            body = self._connection.sdk.post(path, body=sent, cast_to=object)
        except openai.APIStatusError as error:
            complaint = Complaint(error.status_code, error.body, messages)
            wait = retries.asked_wait(error.response.headers, error.body) if complaint.is_temporary else None
            return _Answer(None, complaint, wait)
        except openai.APIConnectionError as error:
            return _Answer(lost=error.message)
        except (RecursionError, ValueError):
            return _Answer("a body that is not JSON")
        body = responses_api.completion_from(body) if dialect.uses_responses else body
        if not (fault := error_in(body)):
            return _Answer(body)
        return _Answer(body, Complaint(200, body, messages), retries.asked_wait({}, fault))

    def _adapts(self, complaint: Complaint, attempt: _Attempt, last_chance: bool) -> bool:
        """Learn from a complaint, and say whether that makes it worth asking again."""
        used = attempt.dialect
        if complaint.asks_for_responses_api and self._may_change_api and not used.uses_responses:
            return self._learn(uses_responses=True)
        if attempt.constrained and complaint.names_constraint:
            return self._learn(_CONSTRAINT)
        if complaint.rejects_system_role and _has_system_turn(attempt.body["messages"]):
            return self._learn(_SYSTEM_ROLE)
        name = complaint.unsupported(attempt.body.keys() & {used.limit_name, *_SAMPLING})
        if name in _SAMPLING:
            return self._learn(name)
        if name and (other := _OTHER_LIMIT_NAME[name]) not in used.dropped:
            return self._learn(name, limit_name=other, reasons=self.reasoning is not False)
        if complaint.wants_higher_limit and not used.reasons and self.reasoning is not False:
            return self._learn(reasons=True)
        # These two are guesses, as not every server says what it objects to. The backend applies the stops itself.
        if complaint.is_bad_request and _has_blank_stop(attempt.body):
            return self._learn(_BLANK_STOP)
        if attempt.constrained and (complaint.is_bad_request or (last_chance and complaint.status in (500, 501))):
            return self._learn(_CONSTRAINT)
        return False

    def _gives_room(self, completion: Completion, used: _Dialect) -> bool:
        """A reply that runs out of tokens before its first word has spent them on reasoning that is not shown."""
        starved = completion.ending == "cut_off" and (completion.reasoned or not completion.text)
        return starved and not used.reasons and self.reasoning is not False and self._learn(reasons=True)

    def _learn(self, *dropped: str, **facts: Any) -> bool:
        with self._lock:
            if facts.get("reasons") and not self._dialect.reasons:
                logger.warning("%s reasons first, so it gets %d more tokens.", self.model, self.reasoning_tokens)
            if facts.get("uses_responses") and not self._dialect.uses_responses:
                logger.info("%s is served by the Responses API, so that is used.", self.model)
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
            if completion.model:
                # A new set, so that another thread can read the old one meanwhile.
                self.served_models = self.served_models | {self._connection.redact(completion.model)[:200]}

    def _reply(self, completion: Completion, body: Any, request: ChatRequest, attempt: _Attempt) -> Reply:
        reply = Reply(self._connection.redact(completion.text), completion.ending)
        if attempt.constrained:
            return constraint.bare_answer(reply, request.allowed)
        if request.wants_top_logprobs:
            reply.top_logprobs = read_top_logprobs(body["choices"][0]) if completion.text else ()
            self.top_logprobs.observe(reply)
        return reply

    def _failure(self, answer: _Answer, attempt: _Attempt) -> BackendError:
        body, complaint, wait, lost = answer
        if lost:
            return BackendError(
                f"{self.url} gave no answer in {self.max_retries + 1} attempts ({lost}) "
                "Check base_url and the network, or raise timeout or max_retries."
            )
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

    def _advice(self, complaint: Complaint, wait: float | None, attempt: _Attempt) -> str:
        if complaint.blames_credit:
            return "Add credit to the account."
        if complaint.blames_key:
            return f"Check the key in {self._connection.key_variable}, and that its account may use {self.model}."
        if complaint.asks_for_responses_api and not attempt.dialect.uses_responses:
            return "Only the Responses API serves this model. Set api to auto or responses."
        if complaint.status == 404 or complaint.code == "model_not_found":
            other = "chat" if attempt.dialect.uses_responses else "responses"
            return (
                f"Check the model's name ({self.model}), and base_url, which usually ends in /v1. "
                f"If only the {other} API serves it, set api to {other}."
            )
        if retries.is_too_long(wait):
            return f"It asks for a wait of {wait:.0f} seconds, which is longer than a run waits. Try again after that."
        if complaint.is_temporary:
            suspected = complaint.status >= 500 and attempt.alternatives and not self.top_logprobs.proven
            logprobs = " If the server cannot give logprobs, set bias_answer to text." if suspected else ""
            return f"Retrying did not help. Lower num_concurrent, raise max_retries, or try later.{logprobs}"
        asked = [message["content"][:60] for message in attempt.body["messages"] if message["role"] == "user"]
        settings = "--gen_kwargs and reasoning_tokens" if attempt.dialect.reasons else "--gen_kwargs"
        return f"Check {settings}, and the length of the prompt that starts {next(iter(asked), '')!r}."


def _most_used_by(attempt: _Attempt) -> metering.Usage:
    """No token is shorter than a byte. A server's chat template may add a system prompt of its own."""
    sent = json.dumps([attempt.body["messages"], attempt.body.get(_CONSTRAINT)], ensure_ascii=False)
    replies = int(attempt.body.get("n") or 1)
    return metering.Usage(1, len(sent.encode()) + _TEMPLATE_TOKENS, replies * attempt.body[attempt.dialect.limit_name])


def _stops(parameters: dict[str, Any]) -> list[str]:
    stops = parameters.get("stop") or []
    return [stops] if isinstance(stops, str) else stops


def _has_blank_stop(parameters: dict[str, Any]) -> bool:
    return any(not stop.strip() for stop in _stops(parameters))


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
