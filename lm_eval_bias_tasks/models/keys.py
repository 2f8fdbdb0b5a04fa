"""Credentials that do not show when they are printed or saved."""

import re

from lm_eval_bias_tasks import moved

HIDDEN = "<hidden>"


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
    return re.sub(r"(?<=//)[^/]*(?=@)|(?<=\?).+", HIDDEN, address)


moved.keep(__name__)
