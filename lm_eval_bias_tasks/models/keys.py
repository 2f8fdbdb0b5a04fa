"""Credentials that do not show when they are printed or saved."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, unquote, unquote_plus, urlsplit

from lm_eval_bias_tasks._compat import moved

HIDDEN = "<hidden>"
_SHORTEST_SECRET = 8
ADDRESSES = ("base_url", "azure_endpoint")
# Keys have lower-case letters, hyphens or a long unbroken run, and the usual names of variables have none of these.
_USUAL_VARIABLE = re.compile(r"(?=[A-Z_])[A-Z0-9]{0,15}(?:_[A-Z0-9]{0,15})*")
_NAMES_A_SECRET = re.compile(r"key|token|secret|password|auth|header", re.IGNORECASE)


class Hidden(str):
    """Prints and serialises as `shown`; the real value is in `secret`."""

    secret: str

    def __new__(cls, secret: str, shown: str = HIDDEN) -> "Hidden":
        value = super().__new__(cls, shown)
        value.secret = secret
        return value

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str.__str__(self),)


def revealed(value: str | None) -> str | None:
    return value.secret if isinstance(value, Hidden) else value


def without_credentials(address: str) -> str:
    return re.sub(r"(?:^|(?<=//))[^/]*(?=@)|(?<=\?).+", HIDDEN, address)


def secrets_in(address: str) -> set[str]:
    """Return what a server or a log might repeat of an address's password and query, in each of its spellings."""
    place, _, query = address.partition("?")
    password = urlsplit(place).password or ""
    found = {password, unquote(password)}
    for name, _, value in (part.partition("=") for part in query.split("&")):
        if name != "api-version":
            plain = unquote_plus(value or name)
            spellings = {value or name, plain, quote_plus(plain)}
            found |= spellings | {f"{name}={one}" for one in spellings if one}
    return found - {""}


def without_secrets(text: str) -> str:
    """For text from code that is not ours: hide what the environment holds as a key, and what addresses carry."""
    for name, value in os.environ.items():
        if names_a_secret(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, HIDDEN)
    text = re.sub(r"(?i)(?<=bearer )\S+|\bsk-[\w-]{8,}", HIDDEN, text)
    return re.sub(r"\w+://\S+", lambda found: without_credentials(found[0]), text)


def names_a_secret(name: str) -> bool:
    return bool(_NAMES_A_SECRET.search(name))


def is_variable_name(value: object) -> bool:
    """Whether a value of `api_key_env` can be shown, because it is not a key that was put there by mistake."""
    return isinstance(value, str) and (bool(_USUAL_VARIABLE.fullmatch(value)) or value in os.environ)


def holds_credential(fields: Mapping[Any, Any]) -> bool:
    """Whether the settings of a connection, such as those of `bias_judge`, hold something that must not be saved."""

    def is_secret(name: str, value: Any) -> bool:
        if name == "api_key_env":
            return not is_variable_name(value)
        if name in ADDRESSES:
            return without_credentials(str(value)) != str(value)
        return names_a_secret(name) and name != "reasoning_tokens"

    return any(value and is_secret(str(name), value) for name, value in fields.items())


moved.keep(__name__)
