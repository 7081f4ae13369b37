"""The models that write and check, and how many requests are put to one of them."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel

from geoexam.facts import Drop
from geoexam.io.text import counted
from geoexam.models import Model, Rejected, Reply, Request
from geoexam.settings.models import Endpoint, ModelSettings
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
T = TypeVar("T")
S = TypeVar("S", bound=BaseModel)
NOT_STORED = "no_stored_reply"


def cast_of(settings: ModelSettings) -> tuple[Endpoint, tuple[Endpoint, ...], Endpoint]:
    """The writer, the checkers and the text-only model. The writer takes any role that has no model of its own."""
    assert settings.writer is not None
    return settings.writer, settings.checkers or (settings.writer,), settings.text_only or settings.writer


class Cast:
    """With `replays`, nothing is called: a request has its stored reply, or none."""

    def __init__(self, workspace: Workspace, city: str, replays: bool) -> None:
        writer, checkers, text_only = cast_of(workspace.settings.models)
        self.writer, self.text_only = Model(workspace, writer), Model(workspace, text_only)
        self.checkers = [Model(workspace, endpoint) for endpoint in checkers]
        self.city, self.replays = city, replays

    def ask(self, model: Model, subjects: Sequence[T], request_of: Callable[[T], Request]) -> list[Reply | Drop]:
        """A reply for each subject. An outage, or the end of the budget or quota, is raised."""
        requests = map(request_of, subjects)
        if self.replays:
            return [model.stored(request) or Drop(NOT_STORED) for request in requests]
        if subjects:
            log.info("%s: %s for %s", self.city, counted(len(subjects), "request"), model.endpoint.name)
        replies: dict[int, Reply] = {}
        rejection = None
        for index, outcome in model.ask_each(requests):
            if isinstance(outcome, Reply):
                replies[index] = outcome
            elif isinstance(outcome, Rejected):
                rejection = outcome
            else:
                raise outcome
        if rejection and not replies:  # Then the fault is in the settings, and not in some requests.
            raise rejection
        if rejection:
            log.warning("%s: %s", self.city, rejection)
        return [replies.get(index) or Drop("rejected_by_endpoint") for index in range(len(subjects))]


def read(reply: Reply | Drop, schema: type[S]) -> tuple[Reply, S]:
    """Raises `Drop` where there is no usable reply."""
    if isinstance(reply, Drop):
        raise reply
    if fault := reply.fault(schema):
        raise Drop(f"reply_{fault}")
    return reply, reply.parsed(schema)
