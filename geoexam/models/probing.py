"""For `doctor`: one small call to each model that the settings name."""

import io
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel

from geoexam.models.access import connect, with_retries
from geoexam.models.budget import Budget
from geoexam.models.chat import ChatSender
from geoexam.models.completions import read_completion
from geoexam.models.costs import likely_input_tokens, price
from geoexam.models.errors import ModelError
from geoexam.models.requests import Request, key_of
from geoexam.settings.models import Endpoint
from geoexam.workspace import Workspace


class Greeting(BaseModel):
    ready: bool


def probes(workspace: Workspace) -> dict[str, Callable[[], str]]:
    models = workspace.settings.models
    roles = {
        "writer": [models.writer],
        "checker": models.checkers,
        "text-only": [models.text_only],
        "examinee": models.examinees,
    }
    return {
        f"{role} {number}: {endpoint.name}": partial(_probe, workspace, endpoint, role)
        for role, endpoints in roles.items()
        for number, endpoint in enumerate(filter(None, endpoints), start=1)
    }


def _probe(workspace: Workspace, named: Endpoint, role: str) -> str:
    """Never served from the store, which would say nothing of the endpoint. It counts against the budget."""
    from PIL import Image

    endpoint = named.model_copy(update={"retries": 0, "batch": False, "timeout_s": min(named.timeout_s, 120)})
    image = io.BytesIO()
    Image.new("RGB", (64, 64), "green").save(image, "PNG")
    images = () if role == "text-only" else (image.getvalue(),)
    request = Request((*images, "Say that you are ready."), schema=None if role == "examinee" else Greeting)
    request = request.with_schema_in_prompt() if endpoint.ignores_schemas else request
    sender, budget = ChatSender(endpoint, connect(endpoint)), Budget(workspace)
    key, tokens = key_of(endpoint, request), likely_input_tokens(endpoint, request)
    with budget.holding(key, price(endpoint, tokens, endpoint.max_output_tokens)):
        content = sender.complete(request, partial(with_retries, endpoint))
        reply = read_completion(content, endpoint, key, {}, tokens)
        budget.record("doctor", endpoint.name, price(endpoint, reply.input_tokens, reply.output_tokens))
    if fault := reply.fault(request.schema):
        advice = "Raise max_output_tokens." if fault == "truncated" else "It has to support JSON schemas."
        if fault == "malformed" and not endpoint.ignores_schemas:
            advice += " If its endpoint ignores them, set schema_in_prompt = true."
        raise ModelError(f"{endpoint.name} answered, but its reply was {fault}. {advice}")
    return f"answered{' about an image' * len(images)}{' in a schema' * bool(request.schema)}, as {reply.served_by}"
