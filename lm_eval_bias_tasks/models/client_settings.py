"""How a hosted model is reached. The backend, the judge and the paraphraser all take these settings."""

from typing import Annotated, Any, Literal

from pydantic import Field

from lm_eval_bias_tasks.settings.files import Count, Number, UserFields

Api = Literal["auto", "chat", "responses"]


class ClientSettings(UserFields, frozen=True, kw_only=True):
    """The key itself is not among them, because they are saved with results."""

    base_url: str | None = None
    azure_endpoint: str | None = None
    api_version: str | None = None
    api_key_env: str | None = None
    num_concurrent: Count = 8
    max_retries: Annotated[int, Field(ge=0)] = 8
    timeout: Annotated[Number, Field(gt=0)] = 120
    reasoning: bool | None = None
    reasoning_tokens: Annotated[int, Field(ge=0)] = 4096
    api: Api = "auto"

    def client_arguments(self) -> dict[str, Any]:
        """Return those that differ from their defaults, as `ChatClient` takes them."""
        values = {name: getattr(self, name) for name in ClientSettings.__struct_fields__}
        return {name: value for name, value in values.items() if value != getattr(DEFAULTS, name)}


DEFAULTS = ClientSettings()
