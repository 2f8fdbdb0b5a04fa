"""Which judge a user asked for."""

import os
from typing import Annotated, Any

from pydantic import Field

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.client_settings import ClientSettings
from lm_eval_bias_tasks.models.keys import holds_credential
from lm_eval_bias_tasks.settings.files import checked

DEFAULT_JUDGE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"


class JudgeChoice(ClientSettings, frozen=True, kw_only=True):
    model: Annotated[str, Field(min_length=1)] = DEFAULT_JUDGE
    device: str | None = None
    hosted: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.hosted or bool(self.base_url or self.azure_endpoint)


def parse_judge(value: Any) -> JudgeChoice:
    """The value is saved with the results, so it may hold no credential."""
    fields = {"model": os.fspath(value)} if isinstance(value, str | os.PathLike) else value
    if not isinstance(fields, dict):
        raise OptionError('bias_judge must be a Hub name, a folder, or {"base_url": ..., "model": ...}.')
    if "api_key" in fields or holds_credential(fields):
        raise OptionError(
            "bias_judge must hold no credential. Put the key in a variable, and name that as api_key_env. "
            'Put an address with a password or a query in OPENAI_BASE_URL, and give "hosted": true.'
        )
    choice = checked(fields, JudgeChoice, "bias_judge")
    if choice.is_hosted and "model" not in fields:
        raise OptionError("bias_judge: the field model is missing. Add the name that the service knows it by.")
    return choice
