"""What is asked of a model, and its form on the wire and on disk."""

import base64
import hashlib
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from geoexam.settings.models import Endpoint
from geoexam.store import digest

OPENAI_CAP = ("max_completion_tokens",)
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}


@dataclass(frozen=True)
class Request:
    parts: tuple[str | bytes, ...]
    """The user's message, in order: texts, and images as the bytes of their files."""
    system: str = ""
    schema: type[BaseModel] | None = None
    """Asks for structured output. No free-key dicts or tuples: strict schemas have neither."""
    attempt: int = 0
    """Another number makes the same content a new call. It is not sent."""

    @property
    def images(self) -> list[bytes]:
        return [part for part in self.parts if isinstance(part, bytes)]

    def with_schema_in_prompt(self) -> "Request":
        """For an endpoint that ignores `response_format`, whose model would never learn the names of the fields."""
        if self.schema is None:
            return self
        schema = json.dumps(_response_format(self.schema)["json_schema"]["schema"])
        told = f"Reply with one JSON object, and nothing else, that fits this JSON Schema:\n{schema}"
        return replace(self, system=f"{self.system}\n\n{told}".lstrip())


def image_name(image: bytes) -> str:
    return f"{hashlib.sha256(image).hexdigest()[:24]}.{_kind(image) or 'image'}"


def stored_form(endpoint: Endpoint, request: Request) -> dict[str, Any]:
    """The body with each image as a file name, and without the cap on its reply's length."""
    return _body(endpoint, request, lambda image: f"images/{image_name(image)}")


def sent_form(endpoint: Endpoint, request: Request, caps: Sequence[str] = OPENAI_CAP) -> dict[str, Any]:
    """`caps` are the fields in which the reply's length is capped."""
    return _body(endpoint, request, _data_url) | dict.fromkeys(caps, endpoint.max_output_tokens)


def key_of(endpoint: Endpoint, request: Request) -> str:
    """A hash of all that shapes the reply. The address, the key and the limits have no part in it."""
    return digest(stored_form(endpoint, request), request.attempt)


def _body(endpoint: Endpoint, request: Request, address_of: Callable[[bytes], str]) -> dict[str, Any]:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": address_of(part), "detail": endpoint.image_detail}}
        for part in request.parts
    ]
    system = [{"role": "system", "content": request.system}] if request.system else []
    optional = {
        "response_format": request.schema and _response_format(request.schema),
        "temperature": endpoint.temperature,
        "reasoning_effort": endpoint.reasoning_effort,
    }
    body = {"model": endpoint.name, "messages": [*system, {"role": "user", "content": content}]}
    return body | {name: value for name, value in optional.items() if value is not None}


@cache
def _response_format(schema: type[BaseModel]) -> dict[str, Any]:
    import openai

    strict = openai.pydantic_function_tool(schema)["function"]["parameters"]
    return {"type": "json_schema", "json_schema": {"name": strict["title"], "strict": True, "schema": strict}}


def _kind(image: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if image.startswith(signature)), None)


def _data_url(image: bytes) -> str:
    if not _kind(image):  # Endpoints take no TIFF or BMP.
        from PIL import Image

        converted = io.BytesIO()
        Image.open(io.BytesIO(image)).convert("RGB").save(converted, "PNG")
        image = converted.getvalue()
    return f"data:image/{_kind(image)};base64,{base64.b64encode(image).decode()}"
