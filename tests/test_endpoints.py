"""Endpoints that depart from OpenAI's, scripted as their documentation and their users describe them."""

import json

import pytest
from pydantic import BaseModel

from geoexam.models import Model, ModelError, Rejected, Reply, Request, probes
from geoexam.models.requests import key_of
from geoexam.settings import Settings
from geoexam.settings.models import Endpoint, ModelSettings
from geoexam.workspace import Workspace
from tests.support import server as http
from tests.support.models import ModelServer, completion, failure, truncated

CAPS = {"max_tokens", "max_completion_tokens"}
ANSWER = '{"text": "A {field}.", "roofs": 0}'


class Caption(BaseModel):
    text: str
    roofs: int


REQUEST = Request(("Describe.",), system="Be brief.", schema=Caption)


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


def model_of(folder, endpoint):
    return Model(Workspace(folder, Settings()), endpoint)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 900}, 800),
        ({"prompt_tokens": 100, "total_tokens": 900}, 800),
        ({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}, 20),
        ({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 0}, 20),
        ({"prompt_tokens": 100, "completion_tokens": 20}, 20),
    ],
)
def test_thinking_is_paid_for_wherever_it_is_counted(server, tmp_path, usage, billed, batch):
    server.respond = lambda chat: http.Reply(completion("A").body | {"usage": usage})
    model = model_of(tmp_path, server.endpoint(input_usd_per_million=0, output_usd_per_million=1000, batch=batch))
    assert model.ask(Request(("?",))).output_tokens == billed
    assert model.budget.spent() == pytest.approx(billed / (2000 if batch else 1000))


def ollama(chat):
    return truncated() if chat.body.get("max_tokens") == 7 else "Uncapped."


def mistral(chat):
    if "max_completion_tokens" not in chat.body:
        return ollama(chat)
    detail = [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"], "msg": "Not permitted"}]
    return http.Reply({"object": "error", "message": {"detail": detail}, "type": "invalid_request_error"}, 422)


def gemini(chat):
    if chat.body.keys() >= CAPS:
        error = {"code": 400, "message": "max_tokens and max_completion_tokens cannot both be set"}
        return http.Reply([{"error": error}], 400)
    return truncated() if chat.body.keys() & CAPS else "Uncapped."


def proxy_for_openai(chat):
    if "max_tokens" in chat.body:
        return failure(400, "unsupported_parameter", "Unsupported parameter: 'max_tokens'.")
    return truncated() if chat.body.get("max_completion_tokens") == 7 else "Uncapped."


@pytest.mark.parametrize(("respond", "refused"), [(ollama, 0), (mistral, 2), (gemini, 1), (proxy_for_openai, 1)])
def test_every_endpoint_gets_a_cap_that_it_heeds(server, tmp_path, respond, refused):
    server.respond, endpoint = respond, server.endpoint(max_output_tokens=7, concurrency=1)
    replies = model_of(tmp_path, endpoint).ask_many([Request((text,)) for text in "abc"])
    assert [reply.fault() for reply in replies] == ["truncated"] * 3
    assert len(server.chats) == 3 + refused
    (probe,) = probes(Workspace(tmp_path, Settings(models=ModelSettings(examinees=(endpoint,))))).values()
    with pytest.raises(ModelError, match="truncated"):
        probe()


@pytest.mark.parametrize(("said", "calls"), [("max_tokens is too large: 8192", 3), ("The image is too large", 1)])
def test_another_refusal_is_given_in_its_own_words(server, tmp_path, said, calls):
    server.respond = lambda chat: failure(400, message=said)
    with pytest.raises(Rejected, match=said) as refusal:
        model_of(tmp_path, server.endpoint()).ask(REQUEST)
    assert (len(server.chats), str(refusal.value).count(said)) == (calls, 1)


def stored(text):
    return Reply(key="k", model="m", served_by="m", request={}, text=text)


@pytest.mark.parametrize(
    "text",
    [
        "Here is the description:\n\n@",
        "Here it is:\n```json\n@\n```\nTell me if you need more.",
        "@\n\nI saw no roofs {at all}.",
        'The fields are {"text", "roofs"}, as in {"a": 1}: @',
        '<think>Perhaps {"text": "A lake.", "roofs": 1}.</think>Sure. @',
        "@ Once more: @",
    ],
)
def test_json_is_read_whatever_stands_around_it(text):
    assert stored(text.replace("@", ANSWER)).parsed(Caption) == Caption(text="A {field}.", roofs=0)


@pytest.mark.parametrize(
    "text",
    [
        "A field.",
        'Here: {"text": "A field."}',
        'Here: {"text": "A field.", "roofs": 0',
        '@ No, rather {"text": "A lake.", "roofs": 1}',
        '{"not this": @}',
        '{"not this": @, broken}',
        pytest.param('{"a":' * 100_000, id="nested"),
    ],
)
def test_no_answer_is_made_of_what_holds_none_or_two(text):
    assert stored(text.replace("@", ANSWER)).fault(Caption) == "malformed"


def anthropic(chat):
    """It knows the names of the fields only from the prompt."""
    return f"Certainly. {ANSWER if 'roofs' in chat.system else json.dumps({'caption': 'A field.'})}"


def test_a_model_that_never_saw_the_schema_is_asked_again_with_it_once(server, tmp_path):
    server.respond = anthropic
    plain, told = (model_of(tmp_path, server.endpoint(schema_in_prompt=flag)) for flag in (False, True))
    assert plain.ask(REQUEST).fault(Caption) == "malformed"
    assert told.estimate([REQUEST]).calls == 1
    assert told.ask(REQUEST).parsed(Caption).roofs == 0
    assert plain.ask(REQUEST) == told.ask(REQUEST) == plain.stored(REQUEST)
    assert len(server.chats) == 2
    assert Endpoint(name="any", base_url="https://api.anthropic.com/v1/").ignores_schemas


def test_a_reply_that_was_paid_for_keeps_its_key_and_is_not_asked_again(server, tmp_path):
    server.respond = lambda chat: f"Certainly. {ANSWER}"
    reply = model_of(tmp_path, server.endpoint()).ask(REQUEST)
    assert reply.key == key_of(server.endpoint(), REQUEST) == "a6a36e2b6ed21373fb2d17e2"  # As in version 0.1.0.
    assert model_of(tmp_path, server.endpoint(schema_in_prompt=True)).ask(REQUEST) == reply
    assert len(server.chats) == 1
