"""The settings under [models]."""

import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from geoexam.io.spelling import Keyword, Several
from geoexam.records import Record


class Endpoint(Record):
    """One model at one OpenAI-compatible address."""

    name: str = Field(min_length=1)
    base_url: str = ""
    api_key_env: str = ""
    concurrency: int = Field(8, ge=1, le=512)
    requests_per_minute: float | None = Field(None, gt=0)
    tokens_per_minute: float | None = Field(None, gt=0)
    input_usd_per_million: float | None = Field(None, ge=0, allow_inf_nan=False)
    output_usd_per_million: float | None = Field(None, ge=0, allow_inf_nan=False)
    max_output_tokens: int = Field(8192, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: str | None = None
    image_detail: Keyword[Literal["auto", "low", "high"]] = "auto"
    schema_in_prompt: bool = False
    timeout_s: float = Field(600, gt=0, le=86400)
    retries: int = Field(5, ge=0, le=20)
    batch: bool = False

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, given: Any) -> Any:
        """Checked on the whole table, since the error for one field would repeat its value."""
        if not isinstance(given, dict):
            return given
        if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", str(given.get("api_key_env", ""))):
            raise ValueError("api_key_env is the name of an environment variable, such as OPENAI_API_KEY, not the key")
        address = urlsplit(str(given.get("base_url", "")))
        if address.query or "@" in address.netloc:
            raise ValueError("base_url may hold no password or query. Name the key's variable in api_key_env")
        if given.get("base_url") and (address.scheme not in ("http", "https") or not address.hostname):
            raise ValueError('base_url is an address such as "http://127.0.0.1:8000/v1"')
        return given

    @property
    def ignores_schemas(self) -> bool:
        return self.schema_in_prompt or urlsplit(self.base_url).hostname == "api.anthropic.com"

    @property
    def priced(self) -> bool:
        return self.input_usd_per_million is not None and self.output_usd_per_million is not None


class ModelSettings(Record):
    budget_usd: float | None = Field(None, ge=0, allow_inf_nan=False)
    writer: Endpoint | None = None
    checkers: Several[Endpoint] = ()
    text_only: Endpoint | None = None
    examinees: Several[Endpoint] = ()

    @property
    def endpoints(self) -> list[Endpoint]:
        return [one for one in (self.writer, *self.checkers, self.text_only, *self.examinees) if one]

    @model_validator(mode="after")
    def _budget_has_prices(self) -> Self:
        unpriced = [one.name for one in self.endpoints if not one.priced]
        if self.budget_usd is not None and unpriced:
            raise ValueError(
                f"budget_usd needs input_usd_per_million and output_usd_per_million for {unpriced[0]!r} (0 if free)"
            )
        return self
