"""Every request and its reply, kept for good: they were paid for."""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from geoexam.errors import DiskFull
from geoexam.models.requests import Request, image_name
from geoexam.records import Record
from geoexam.store import Store, digest, write_atomic

S = TypeVar("S", bound=BaseModel)
Fault = Literal["refused", "truncated", "malformed"]

_OPENING, _MOST_OBJECTS = re.compile(r'\{\s*["}]'), 50
_RESERVE_BYTES = 2 << 20
_reserving = threading.Lock()


class Reply(Record):
    key: str
    """Its name among the stored replies."""
    model: str
    served_by: str
    """The model as the endpoint names it, often with a version."""
    request: dict[str, Any]
    """The body that was sent, with each image as a path relative to the folder of replies."""
    text: str
    refusal: str | None = None
    finish_reason: str = "stop"
    input_tokens: int = 0
    output_tokens: int = 0

    def fault(self, schema: type[BaseModel] | None = None) -> Fault | None:
        """Why the reply cannot be used, if it cannot."""
        if self.refusal or self.finish_reason == "content_filter":
            return "refused"
        if self.finish_reason == "length":
            return "truncated"
        try:
            if schema:
                self.parsed(schema)
        except ValidationError:
            return "malformed"
        return None

    def parsed(self, schema: type[S]) -> S:
        """Allows for thinking, a code fence or sentences around the JSON. Two answers that differ are none."""
        text = self.text if self.text.startswith("{") else self.text.split("</think>", 1)[-1]
        answers = []
        for part in _objects_in(text):
            with suppress(ValidationError):
                answers.append(schema.model_validate_json(part))
        is_settled = answers and all(answer == answers[0] for answer in answers)
        return answers[0] if is_settled else schema.model_validate_json(text)

    @property
    def images(self) -> list[str]:
        parts = self.request["messages"][-1]["content"]
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def _objects_in(text: str) -> Iterator[str]:
    """The outermost JSON objects among other words."""
    end = 0
    for _ in range(_MOST_OBJECTS):
        if not (opening := _OPENING.search(text, end)):
            return
        try:
            end = json.JSONDecoder().raw_decode(text, opening.start())[1]
        except json.JSONDecodeError as error:
            end = max(error.pos, opening.end())
        except (RecursionError, ValueError):
            return
        else:
            yield text[opening.start() : end]


def key_when_truncated(key: str, max_output_tokens: int) -> str:
    """A reply that was cut short stands only until the cap changes; a whole one stands for good."""
    return digest(key, max_output_tokens)


@dataclass(frozen=True)
class Replies:
    root: Path

    def path(self, key: str) -> Path:
        return Store(self.root).path("calls", f"{key}.json")

    def get(self, key: str) -> Reply | None:
        return Store(self.root).get("calls", key, Reply)

    def find(self, key: str, max_output_tokens: int) -> Reply | None:
        return self.get(key) or self.get(key_when_truncated(key, max_output_tokens))

    def put(self, reply: Reply) -> None:
        if self.get(reply.key) is not None:
            return
        if (path := self.path(reply.key)).exists():  # What can still be read of it was paid for too.
            path.replace(path.with_suffix(".damaged"))
        try:
            Store(self.root).put("calls", reply.key, reply)
        except DiskFull:
            with _reserving:
                self._reserve.unlink(missing_ok=True)
                Store(self.root).put("calls", reply.key, reply)

    def put_images(self, request: Request) -> None:
        """Comes before each call, so it also sets room aside: a full disk stops a call before it is paid for."""
        with _reserving:
            if not self._reserve.exists():
                write_atomic(self._reserve, os.urandom(_RESERVE_BYTES))  # Zeros might be compressed away.
        for image in request.images:
            path = self.root / "images" / image_name(image)
            if not path.exists():
                write_atomic(path, image)

    @property
    def _reserve(self) -> Path:
        """Given up for the replies that are on their way when the disk fills."""
        return self.root / ".reserve"
