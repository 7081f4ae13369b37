import io
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from pydantic import BaseModel

from geoexam.errors import InputError
from geoexam.models import (
    BudgetSpent,
    Model,
    ModelError,
    ModelUnavailable,
    Outage,
    QuotaSpent,
    Rejected,
    Request,
    access,
    batches,
    probes,
    why_unavailable,
)
from geoexam.settings import Settings, default_settings, load_settings
from geoexam.settings.models import Endpoint, ModelSettings
from geoexam.workspace import Workspace, init_workspace
from tests.support.models import ModelServer, completion, failure, out_of_quota, rate_limited, refusal, truncated
from tests.support.server import Reply

SECRET = "sk-test-0123456789abcdef"
# A scripted reply costs $0.20, and a call holds back $0.50.
PRICES = {"input_usd_per_million": 0, "output_usd_per_million": 10_000, "max_output_tokens": 50}


class Caption(BaseModel):
    text: str
    roofs: int


def picture(kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (64, 64), "green").save(file, kind)
    return file.getvalue()


def model_of(folder, endpoint, budget=None):
    return Model(Workspace(folder, Settings(models=ModelSettings(budget_usd=budget))), endpoint)


def numbered(count, start=0):
    return [Request((str(number),)) for number in range(start, start + count)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(access, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(batches, "POLL_S", 0.001)
    with ModelServer(lambda chat: chat.text) as server:
        yield server


def test_structured_reply_is_stored_and_served_again_without_key_or_server(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET + "\n")
    server.key, server.respond = SECRET, lambda chat: {"text": "A field.", "roofs": 0}
    request = Request(("Describe.", picture(), picture("TIFF")), system="Be brief.", schema=Caption)
    model = model_of(tmp_path, server.endpoint(api_key_env="MY_KEY"))
    reply = model.ask(request)
    assert reply.parsed(Caption) == Caption(text="A field.", roofs=0)
    (chat,) = server.chats
    assert [image[:4] for image in chat.images] == [b"\x89PNG"] * 2
    assert chat.body["response_format"]["json_schema"]["schema"]["additionalProperties"] is False
    assert "temperature" not in chat.body
    assert (model.replies.root / reply.images[0]).read_bytes() == picture()
    on_disk = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert SECRET.encode() not in on_disk and b"127.0.0.1" not in on_disk

    elsewhere = model_of(tmp_path, Endpoint(name="scripted", base_url=f"{server.url}/moved", api_key_env="UNSET_KEY"))
    assert elsewhere.ask(request) == reply
    with pytest.raises(ModelUnavailable, match="UNSET_KEY"):
        elsewhere.ask(Request(request.parts, request.system, Caption, attempt=1))


@pytest.mark.parametrize(
    ("sent", "fault"),
    [
        (refusal(), "refused"),
        (completion("", "content_filter"), "refused"),
        (truncated(), "truncated"),
        ({"text": "No count."}, "malformed"),
        ('<think>Hm {}</think>\n```json\n{"text": "", "roofs": 1}\n```', None),
    ],
)
def test_unusable_replies_are_named_and_not_paid_for_again(server, tmp_path, sent, fault):
    server.respond = lambda chat: sent
    model = model_of(tmp_path, server.endpoint())
    assert [model.ask(Request(("?",), schema=Caption)).fault(Caption) for _ in range(2)] == [fault] * 2
    assert len(server.chats) == 1


def test_a_higher_cap_repeats_only_the_truncated_call(server, tmp_path):
    server.respond = lambda chat: truncated() if chat.text == "1" and chat.body["max_completion_tokens"] < 9 else "A"
    model_of(tmp_path, server.endpoint(max_output_tokens=5)).ask_many(numbered(2))
    assert [one.text for one in model_of(tmp_path, server.endpoint()).ask_many(numbered(2))] == ["A", "A"]
    assert sorted(chat.text for chat in server.chats) == ["0", "1", "1"]


def test_passing_failures_are_retried(server, tmp_path):
    script = [rate_limited(), failure(503), Reply("<html>"), Reply({"choices": []}), completion("", "error"), "B"]
    server.respond = lambda chat: script.pop(0)
    assert model_of(tmp_path, server.endpoint()).ask(Request(("?",))).text == "B"


def test_spent_quota_stops_at_once_and_the_next_run_resumes(server, tmp_path):
    server.respond = lambda chat: out_of_quota() if chat.text == "3" else chat.text
    model = model_of(tmp_path, server.endpoint(concurrency=1))
    with pytest.raises(QuotaSpent):
        model.ask_many(numbered(6))
    server.respond = lambda chat: chat.text
    assert [reply.text for reply in model.ask_many(numbered(6))] == list("012345")
    assert [chat.text for chat in server.chats] == list("0123345")


def test_each_failure_is_its_own_outcome_and_never_quotes_the_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET)
    server.respond = lambda chat: {"0": failure(500, message=SECRET), "1": failure(400, message=SECRET)}.get(
        chat.text, "A"
    )
    model = model_of(tmp_path, server.endpoint(api_key_env="MY_KEY", retries=1))
    outcomes = dict(model.ask_each(numbered(3)))
    assert (type(outcomes[0]), type(outcomes[1]), outcomes[2].text) == (Outage, Rejected, "A")
    server.key = "another"
    with pytest.raises(ModelUnavailable, match="MY_KEY") as raised:
        model.ask(Request(("new",)))
    assert SECRET not in f"{outcomes} {raised.value} {raised.value.__context__}"


def test_openai_key_is_not_sent_to_another_address_unasked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    model_of(tmp_path, server.endpoint()).ask(Request(("?",)))
    assert SECRET not in str(server.log[0].headers)


def test_calls_overlap_up_to_the_concurrency_and_equal_ones_are_made_once(server, tmp_path):
    server.delay_s = 0.2
    replies = model_of(tmp_path, server.endpoint(concurrency=4)).ask_many(numbered(1) * 3 + numbered(8))
    assert [reply.text for reply in replies] == list("00001234567")
    assert len(server.chats) == 8 and 1 < server.most_at_once <= 4


def test_rate_limit_is_shared_by_separate_clients(server, tmp_path):
    endpoint, started = server.endpoint(requests_per_minute=600), time.time()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda start: model_of(tmp_path, endpoint).ask_many(numbered(3, start)), (0, 3)))
    assert time.time() - started >= 0.5


def test_budget_is_shared_never_passed_and_resumes_when_raised(server, tmp_path):
    endpoint = server.endpoint(**PRICES)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(model_of(tmp_path, endpoint, 2.05).ask_many, numbered(10, start)) for start in (0, 10)]
    assert all(isinstance(run.exception(), BudgetSpent) for run in runs)
    assert len(server.chats) == 8
    model = model_of(tmp_path, endpoint, 5)
    estimate = model.estimate(numbered(20), output_tokens=20)
    assert (estimate.calls, estimate.stored, estimate.usd) == (12, 8, pytest.approx(2.4))
    model.ask_many(numbered(20))
    assert len(server.chats) == 20 and model.budget.spent() == pytest.approx(4)


def test_no_model_is_used_unless_named(monkeypatch):
    named = ModelSettings(writer=Endpoint(name="m"))
    assert "OPENAI_API_KEY" in why_unavailable(named)
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    assert why_unavailable(named) is None
    assert "[models.writer]" in why_unavailable(ModelSettings())


@pytest.mark.parametrize(
    "line",
    [f'api_key = "{SECRET}"', f'api_key_env = "{SECRET}"', f'base_url = "http://me:{SECRET}@127.0.0.1/v1"'],
)
def test_a_key_in_the_settings_is_refused_and_not_repeated(tmp_path, line):
    (tmp_path / "s.toml").write_text(f'[models.writer]\nname = "m"\n{line}')
    with pytest.raises(InputError) as raised:
        load_settings(tmp_path / "s.toml")
    assert SECRET not in str(raised.value)


def test_the_commented_settings_are_valid_and_complete():
    part = default_settings().partition("[models]")[2].partition("\n[")[0]
    lines = [line[2:] for line in part.splitlines() if " = " in line or line.startswith("# [")]
    given = tomllib.loads("\n".join(["[models]", *lines]))["models"]
    assert ModelSettings.model_validate(given).model_fields_set == set(ModelSettings.model_fields)
    assert set(given["writer"]) == set(Endpoint.model_fields)


def test_a_killed_run_keeps_its_replies_and_frees_its_share_of_the_budget(server, tmp_path):
    workspace = init_workspace(tmp_path, f"[models]\nbudget_usd = 1.35\n{server.table(concurrency=1, **PRICES)}")
    reached, killed = threading.Event(), threading.Event()
    server.respond = lambda chat: (reached.set(), killed.wait(60), "late")[2] if chat.text == "3" else chat.text
    script = """import sys
from geoexam.models import Model, Request
from geoexam.workspace import open_workspace
workspace = open_workspace(sys.argv[1])
Model(workspace, workspace.settings.models.writer).ask_many(Request((str(n),)) for n in range(5))"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as run:
        reached.wait(60)
        run.kill()
    killed.set()
    server.respond = lambda chat: chat.text
    replies = Model(workspace, workspace.settings.models.writer).ask_many(numbered(5))
    assert [reply.text for reply in replies] == list("01234")
    assert [chat.text for chat in server.chats] == list("012334")


def test_batches_are_split_joined_by_key_and_charged_at_half_price(server, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MOST_REQUESTS", 3)
    server.polls, server.respond = 2, lambda chat: failure(400) if chat.text == "2" else chat.text
    model = model_of(tmp_path, server.endpoint(batch=True, **PRICES))
    outcomes = [outcome for _, outcome in model.ask_each(numbered(5) + numbered(1))]
    assert isinstance(outcomes.pop(2), Rejected) and [reply.text for reply in outcomes] == list("01340")
    assert len(server.batches) == 2 and not server.asked("/v1/chat")
    assert model.budget.spent() == pytest.approx(0.4)
    assert model_of(tmp_path, server.endpoint()).stored(numbered(1)[0]).text == "0"


@pytest.mark.parametrize("route", ["/v1/batches", "/v1/batches/*", "/v1/files/*"])
def test_an_interrupted_batch_is_collected_and_not_started_again(server, tmp_path, route):
    working = server.routes[route]

    def reply_is_lost(request):
        reply = working(request)
        return reply if (request.method, request.path) == ("GET", "/v1/batches") else failure(500)

    server.routes[route] = reply_is_lost
    model = model_of(tmp_path, server.endpoint(batch=True, retries=0, **PRICES))
    with pytest.raises(Outage):
        model.ask_many(numbered(3))
    server.routes[route] = working
    assert [reply.text for reply in model.ask_many(numbered(3)[::-1])] == list("210")
    assert len(server.batches) == 1 and model.budget.spent() == pytest.approx(0.3)


@pytest.mark.parametrize("route", ["/v1/batches/*", "/v1/files/*"])
def test_a_batch_that_the_provider_has_forgotten_names_the_record_to_delete(server, tmp_path, route):
    working, server.routes[route] = server.routes[route], failure(404)
    model = model_of(tmp_path, server.endpoint(batch=True))
    with pytest.raises(ModelUnavailable, match="expired, or belongs to another key") as refusal:
        model.ask_many(numbered(2))
    (kept,) = tmp_path.rglob("batches/*/*.json")
    assert f"delete {kept} " in str(refusal.value)
    server.routes[route] = working
    assert [reply.text for reply in model.ask_many(numbered(2))] == list("01") and len(server.batches) == 1


def test_batches_keep_within_the_budget(server, tmp_path):
    model = model_of(tmp_path, server.endpoint(batch=True, **PRICES), 0.8)
    with pytest.raises(BudgetSpent):
        model.ask_many(numbered(20))
    assert len(server.chats) == 6 and model.budget.spent() == pytest.approx(0.6)


def test_an_expired_batch_is_an_outage_and_is_asked_again(server, tmp_path):
    working = server.routes["/v1/batches/*"]
    server.script("/v1/batches/*", {"id": "batch_0", "status": "expired"}, working)
    model = model_of(tmp_path, server.endpoint(batch=True))
    with pytest.raises(Outage, match="expired"):
        model.ask_many(numbered(2))
    assert [reply.text for reply in model.ask_many(numbered(2))] == list("01")


def test_doctor_tries_each_model_as_it_will_be_used(server, tmp_path):
    server.respond = lambda chat: "Yes!" if chat.model == "plain" else {"ready": True}
    tables = server.table() + server.table("checkers", "plain") + server.table("text_only", "words")
    writer, checker, text_only = probes(init_workspace(tmp_path, tables)).values()
    assert "about an image" in writer() and "image" not in text_only()
    with pytest.raises(ModelError, match="JSON schemas"):
        checker()
    assert [len(chat.images) for chat in server.chats] == [1, 0, 1]
