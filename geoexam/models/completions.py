"""Reading an endpoint's chat completion, which compatible servers fill in only in part."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from geoexam.models.errors import Outage
from geoexam.models.reply_store import Reply, key_when_truncated
from geoexam.settings.models import Endpoint


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


_Tokens = Annotated[int, AfterValidator(lambda count: count if 0 <= count < 10**9 else 0)]
"""A count that cannot be true is taken as none, or it would upset the budget."""


class _Usage(BaseModel):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None
    total_tokens: _Tokens | None = None

    @property
    def output_tokens(self) -> int:
        """Gemini bills its thinking as output, and counts it in the total alone."""
        beyond_prompt = self.total_tokens - self.prompt_tokens if self.total_tokens and self.prompt_tokens else 0
        return max(self.completion_tokens or 0, beyond_prompt)


class _Completion(BaseModel):
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_completion(content: bytes | str, endpoint: Endpoint, key: str, request: dict[str, Any], tokens: int) -> Reply:
    """`tokens` is the estimate of the input, which stands in where the endpoint reports no usage."""
    try:
        completion = _Completion.model_validate_json(content)
    except ValidationError:
        raise Outage(
            f"The reply for {endpoint.name} is not a chat completion. Check its base_url, which usually ends in /v1."
        ) from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if choice.finish_reason in ("error", "abort"):
        raise Outage(f"{endpoint.name} broke off its reply. Run the same command to ask again.")
    said = choice.message.content or ""
    text = said if isinstance(said, str) else "".join(part.text for part in said)
    return Reply(
        key=key_when_truncated(key, endpoint.max_output_tokens) if choice.finish_reason == "length" else key,
        model=endpoint.name,
        served_by=(completion.model or endpoint.name).rpartition("/")[2],  # Local servers give a file's path.
        request=request,
        text=text,
        refusal=choice.message.refusal or None,
        finish_reason=choice.finish_reason or "stop",
        input_tokens=usage.prompt_tokens or tokens,
        output_tokens=usage.output_tokens or len(text) // 3,
    )
