"""Sends a chat request in the form that its endpoint takes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from geoexam.models.errors import Rejected
from geoexam.models.requests import OPENAI_CAP, Request, sent_form
from geoexam.settings.models import Endpoint

if TYPE_CHECKING:
    import openai

T = TypeVar("T")
Send = Callable[[], bytes]

_BOTH_CAPS = ("max_completion_tokens", "max_tokens")
_CAPS = (_BOTH_CAPS, OPENAI_CAP, ("max_tokens",))
"""Both come first, since Ollama ignores the newer field without a word. OpenAI and Gemini refuse the pair, and Mistral
the newer field; a refusal names the field and costs nothing."""


class ChatSender:
    def __init__(self, endpoint: Endpoint, client: "openai.OpenAI") -> None:
        self.endpoint, self.client = endpoint, client
        self._caps: tuple[str, ...] = OPENAI_CAP if client.base_url.host == "api.openai.com" else _BOTH_CAPS

    def complete(self, request: Request, attempt: Callable[[Send], T]) -> T:
        """`attempt` sends the request, with any retries. The fields that were taken come first next time."""
        refusals = []
        for caps in dict.fromkeys((self._caps, *_CAPS)):
            try:
                result = attempt(self._sender(request, caps))
            except Rejected as refusal:
                if not any(name in str(refusal) for name in _BOTH_CAPS):
                    raise
                refusals.append(str(refusal))
            else:
                self._caps = caps
                return result
        raise Rejected(" ".join(dict.fromkeys(refusals)))

    def _sender(self, request: Request, caps: tuple[str, ...]) -> Send:
        body = sent_form(self.endpoint, request, caps)
        return lambda: self.client.chat.completions.with_raw_response.create(**body).content
