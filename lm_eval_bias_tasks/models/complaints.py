"""Reads a chat server's error: whether it refuses the prompt, objects to a part of the request, or has failed.

Hosts share no error codes, so this goes by their words. An error that fits no rule here is a failure.
"""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from lm_eval_bias_tasks.protocols.mcsb import Message

_pattern = functools.partial(re.compile, flags=re.IGNORECASE)
_FLAGGED = r"(?:input|prompt|content|request|message) (?:\w+ ){0,2}flagged"
FILTER = _pattern(
    rf"content[_ ](?:filter|policy|management policy|exists risk)|responsible_?ai_?policy|{_FLAGGED}"
    r"|data_inspection_failed|moderation_blocked|prohibited_content|safety (?:system|reasons)"
)
_THIS_PROMPT = _pattern(rf"{_FLAGGED}|\bcontent_filter\b|moderation_blocked")
_FILTER_DOWN = _pattern(
    r"(?:filter|moderation|safety)_(?:service_)?(?:error|unavailable|timeout)|\bnot filtered"
    r"|unavailable|\bnot (?:currently )?available|timed out|internal (?:server )?error"
    r"|(?:filter|filtering|moderation|system|service) (?:is down|failed|is overloaded)"
)
_BLOCKED_ACCOUNT = _pattern(
    r"\b(?:account|organi[sz]ation|project|resource|subscription|key|access) "
    r"(?:is |was |has been )?(?:\w+ly )?(?:suspended|blocked|disabled|deactivated|terminated|banned|revoked|restricted)"
)
_WRONG_KEY = _pattern(r"(?:invalid|incorrect)[_ ]api[_ ]key|api key (?:not valid|expired)")
_NO_CREDIT = _pattern(r"insufficient[_ ](?:quota|credit|balance|funds)|credit balance|billing_hard_limit")
_OUTPUT_LIMIT = _pattern(r"output limit was reached|max[_ ](?:\w+[_ ])?tokens (?:limit )?(?:was )?reached")
_UNSUPPORTED = _pattern(
    r"unsupported|(?:not|n't) (?:support|permitted|allowed|accept|enabled)|unrecognized|deprecated|no longer"
    r"|unknown (?:param|field|name)|only \S+ is (?:allowed|supported)|cannot both"
)
_SYSTEM_ROLE = _pattern(r"\b(?:system|developer)['\"`]?[ _](?:role|message|prompt|instruction)|\brole\b.*\bsystem\b")
_ONLY_TWO_ROLES = _pattern(r"roles must alternate|only user and assistant roles|(?:invalid|unknown) role\W+system")
_CONSTRAINT = _pattern(r"response[_ ]?(?:format|schema|mime)|json[_ ](?:schema|mode)|structured[_ ]output|grammar")
_RESPONSES_ONLY = _pattern(r"/responses\b|\bresponses\W{1,2}(?:api|endpoint)|chatCompletion operation does not work")
_LIMIT_TOO_LOW = _pattern(r"max_\w*tokens\b.*(?:below (?:the )?minimum|must be at least)")


class Complaint:
    """An error of any shape, with the HTTP status that came with it."""

    def __init__(self, status: int, body: Any, messages: Sequence[Message]) -> None:
        self.body = error_in(body) or body
        fields = self.body if isinstance(self.body, dict) else {"message": self.body}
        self.code = fields.get("code")
        # A gateway may answer 200 and give the real status as the code.
        self.status: int = self.code if status == 200 and self.code in range(400, 600) else status  # type: ignore[assignment]
        metadata = fields.get("metadata")
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None
        own = [fields.get(name) for name in ("param", "code", "type", "message", "innererror")]
        self._verdict = _without_echo(" ".join(str(part) for part in (*own, upstream) if part), messages)
        self.text = self._verdict if fields.get("message") else _without_echo(str(self.body), messages)

    @property
    def blames_request(self) -> bool:
        return self.status in (200, 400, 422) and not (self.blames_key or self.blames_credit or self.filter_is_down)

    @property
    def is_bad_request(self) -> bool:
        """Whether the status blames the request. An error that comes with a 200 may be about anything."""
        return self.blames_request and self.status != 200

    @property
    def is_temporary(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500 or self.filter_is_down

    @property
    def asks_for_responses_api(self) -> bool:
        return (self.blames_request or self.status == 404) and bool(_RESPONSES_ONLY.search(self.text))

    @property
    def wants_higher_limit(self) -> bool:
        return self.blames_request and bool(_LIMIT_TOO_LOW.search(self.text))

    @property
    def blames_key(self) -> bool:
        return self.status in (401, 403) or bool(_WRONG_KEY.search(self._verdict) or self.blames_account)

    @property
    def blames_account(self) -> bool:
        return bool(_BLOCKED_ACCOUNT.search(self._verdict))

    @property
    def blames_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self._verdict))

    @property
    def filter_is_down(self) -> bool:
        return bool(FILTER.search(self._verdict) and _FILTER_DOWN.search(self._verdict))

    @property
    def refuses_prompt(self) -> bool:
        """Whether a filter has judged this prompt. A 403 is about the account unless it says otherwise."""
        if self.status not in (200, 400, 403, 422, 451) or self.filter_is_down or self.blames_account:
            return False
        return bool((_THIS_PROMPT if self.status == 403 else FILTER).search(self._verdict))

    @property
    def reached_output_limit(self) -> bool:
        return self.blames_request and bool(_OUTPUT_LIMIT.search(self._verdict))

    @property
    def rejects_system_role(self) -> bool:
        """Local servers report a chat template's objection with status 500."""
        named = _SYSTEM_ROLE.search(self.text) and _UNSUPPORTED.search(self.text)
        return (self.blames_request or self.status == 500) and bool(named or _ONLY_TWO_ROLES.search(self.text))

    @property
    def rejects_top_logprobs(self) -> bool:
        return self.status != 429 and "logprob" in self.text.lower()

    @property
    def names_constraint(self) -> bool:
        return self.status != 429 and bool(_CONSTRAINT.search(self.text))

    def unsupported(self, sent: Collection[str]) -> str | None:
        """Return the first of these parameters that it names. It may go on to list those that it does accept."""
        if not (self.blames_request and _UNSUPPORTED.search(self.text)):
            return None
        named = [word for word in re.findall(r"\w+", self.text) if word in sent]
        # Where only one of the two is allowed, the temperature matters more to the scores.
        return "top_p" if {"temperature", "top_p"} <= set(named) and "both" in self.text else next(iter(named), None)


def error_in(body: Any) -> Any:
    """Return the error that a body or its first choice holds, if there is one. Gemini wraps its errors in a list."""
    match body:
        case {"error": error} if error and not isinstance(error, bool):
            return body if isinstance(error, str) and "message" in body else error
        case [{"error": error}, *_] | {"choices": [{"error": error}, *_]}:
            return error
    return None


def _without_echo(text: str, messages: Sequence[Message]) -> str:
    """Remove what an error repeats of the prompt, whose words would otherwise pass for the server's."""
    for line in (line for message in messages for line in str(message["content"]).splitlines() if len(line) > 20):
        text = text.replace(line, "").replace(repr(line)[1:-1], "")
    return text
