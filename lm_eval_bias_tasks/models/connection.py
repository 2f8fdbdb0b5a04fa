"""An `openai` SDK client for OpenAI, Azure or a compatible server, and the key that must never be shown."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.keys import HIDDEN, is_variable_name, names_a_secret, revealed, secrets_in

# Placeholder keys such as "none" or "EMPTY" are ordinary words, which a reply must keep.
_SHORTEST_IN_A_REPLY, _SHORTEST_IN_AN_ERROR = 8, 5
_LOGS_OF_ADDRESSES = ("httpx", "httpx2", "openai._base_client")


class _SecretFilter(logging.Filter):
    """The SDK's HTTP library logs the whole address of each request."""

    secrets: frozenset[str] = frozenset()

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = _hidden(record.getMessage(), self.secrets, _SHORTEST_IN_AN_ERROR), ()
        return True


_FILTER = _SecretFilter()


class Connection:
    def __init__(
        self,
        base_url: str | None,
        azure_endpoint: str | None,
        api_version: str | None,
        api_key: str | None,
        api_key_env: str | None,
        max_retries: int,
        timeout: float,
    ) -> None:
        if api_key_env and not is_variable_name(api_key_env):
            raise OptionError(
                "api_key_env names no variable that is set. It may hold the key itself, so it is not shown. "
                "Put the key in a variable such as MY_KEY, and give that name."
            )
        self.key_variable = api_key_env or ("AZURE_OPENAI_API_KEY" if azure_endpoint else "OPENAI_API_KEY")
        base_url, azure_endpoint = revealed(base_url), revealed(azure_endpoint)
        self._key = str(revealed(api_key) or os.environ.get(self.key_variable, "")).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise OptionError(f"The API key holds a character that no key has. Set {self.key_variable} again.")
        base_url = base_url or (None if azure_endpoint else os.environ.get("OPENAI_BASE_URL"))
        if not self._key and (api_key_env or not base_url):
            raise OptionError(f"There is no API key. Set {self.key_variable}, or pass base_url for a local server.")
        self.sdk = _connect(base_url, azure_endpoint, api_version, self._key or "none", max_retries, timeout)
        self.url = str(self.sdk.base_url.copy_with(userinfo=b"", query=None))
        address = base_url or azure_endpoint or ""
        self.names_responses = address.partition("?")[0].rstrip("/").endswith("/responses")
        self.identity = self.url
        """For the keys of caches. A query may choose the model, so it counts, but a new key in it does not."""
        if routing := sorted(pair for pair in _query(address).items() if not names_a_secret(pair[0])):
            self.identity += hashlib.sha256(repr(routing).encode()).hexdigest()[:8]
        self._secrets = secrets_in(address)
        if self._secrets:
            _FILTER.secrets |= self._secrets
            for name in _LOGS_OF_ADDRESSES:
                logging.getLogger(name).addFilter(_FILTER)

    def describe(self, body: Any) -> str:
        """What a server said, briefly."""
        said = str(body.get("message") or body) if isinstance(body, dict) else str(body)
        return _hidden(self.redact(said), self._secrets, _SHORTEST_IN_AN_ERROR)[:500]

    def redact(self, text: str) -> str:
        """Return a server's text in a form that is safe to show and to save."""
        return well_formed(_hidden(text, {self._key, *self._secrets}, _SHORTEST_IN_A_REPLY))


def _hidden(text: str, secrets: Iterable[str], shortest: int) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text


def _query(address: str) -> dict[str, str]:
    pairs = parse_qsl(address.partition("?")[2], keep_blank_values=True)
    if len(dict(pairs)) < len(pairs):
        raise OptionError("The query in base_url or azure_endpoint gives one name twice. Give each once.")
    return dict(pairs)


def well_formed(text: str) -> str:
    """Replace each half of a surrogate pair that stands alone. JSON can spell one, but UTF-8 cannot store it."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _connect(
    base_url: str | None, azure_endpoint: str | None, api_version: str | None, key: str, retries: int, timeout: float
) -> openai.OpenAI:
    address = base_url or azure_endpoint
    if base_url and azure_endpoint:
        raise OptionError("Give base_url or azure_endpoint, not both.")
    if address and not re.match(r"https?://", address):
        raise OptionError("base_url and azure_endpoint must start with http:// or https://.")
    try:
        urlsplit(address or "").port  # noqa: B018
    except ValueError:
        raise OptionError("base_url or azure_endpoint has no valid host and port. Check it for a slip.") from None
    # The SDK would put its path after a query that is left in the address.
    place, query = (address or "").partition("?")[0], _query(address or "")
    common: dict[str, Any] = {"api_key": key, "max_retries": retries, "timeout": timeout, "default_query": query}
    if not azure_endpoint:
        if api_version:
            logger.warning("api_version is only for azure_endpoint. To send one, end base_url with ?api-version=...")
        # lm-eval's own API backends want the full path, so users often give it.
        return openai.OpenAI(base_url=re.sub(r"/(?:chat/completions|responses)/?$", "", place) or None, **common)
    if not (api_version := api_version or query.get("api-version") or os.environ.get("OPENAI_API_VERSION")):
        raise OptionError("Azure needs api_version too, such as 2024-10-21.")
    return openai.AzureOpenAI(azure_endpoint=place, api_version=api_version, **common)
