import logging
import socket
from importlib.metadata import version

import pytest

from geoexam.errors import InputError, SourceError
from geoexam.release.export.rebuild.settings import portable
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources import http, labels, stac_search
from geoexam.workspace import init_workspace, open_workspace
from tests.support.label_providers import TOWN, city_at, settings_for
from tests.support.server import Reply, Server


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(http.time, "sleep", waited.append)
    monkeypatch.setattr(http, "_given_up", {})
    monkeypatch.setattr(http, "_user_agent", http.USER_AGENT)
    return waited


def test_a_request_names_itself_and_waits_as_told(server, waits):
    server.script("/a", Reply(status=429, headers={"Retry-After": 7}), Reply(status=503), {"ok": True})
    assert http.get_json(f"{server.url}/a") == {"ok": True}
    assert waits == [7, 2]
    assert server.log[0].headers["User-Agent"] == f"geoexam/{version('geoexam')} (remote-sensing benchmark builder)"


def test_providers_are_told_the_users_contact(server, tmp_path):
    settings = f'[run]\ncontact = "me@example.org"\n{settings_for(server, ["ems"])}'
    with pytest.raises(SourceError):
        labels.fetch_events(init_workspace(tmp_path / "a", settings), city_at(TOWN))
    assert server.log[0].headers["User-Agent"].endswith(" builder; me@example.org)")
    assert "run" not in portable(open_workspace(tmp_path / "a").settings)
    with pytest.raises(InputError, match="email or web address"):
        init_workspace(tmp_path / "b", '[run]\ncontact = "Zoë\\nX: y"')


def test_a_token_is_waited_for_two_minutes_and_once_only(server, waits):
    settings = ImagerySettings(planetary_computer_tokens=f"{server.url}/sas/v1", planetary_computer_storage="127.0.0.1")
    token, busy = {"msft:expiry": "2100-01-01T00:00:00Z", "token": "sig=a"}, Reply(b"", 429, {"Retry-After": 1})
    server.script("/sas/*", *[busy] * 7, token, busy)
    assert stac_search.sign(settings, f"{server.url}/first/a.tif").endswith("?sig=a") and 120 <= sum(waits) < 130
    for container, most in (("second", 127), ("third", 1)):
        waits.clear()
        with pytest.raises(SourceError, match="429"):
            stac_search.sign(settings, f"{server.url}/{container}/a.tif")
        assert sum(waits) == most


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (Reply(status=500), 6),
        (Reply(status=404), 1),
        (Reply(status=429, headers={"Retry-After": 86400}), 1),
        ("<p>", 1),
    ],
)
def test_retries_are_bounded_and_errors_hold_no_token(server, reply, requests):
    server.routes["/a"] = reply
    with pytest.raises(SourceError) as raised:
        http.get_json(f"{server.url}/a?se=2030&sig=hidden")
    assert len(server.log) == requests
    assert "/a" in str(raised.value) and "hidden" not in str(raised.value)


def test_an_unreachable_host_is_given_up_at_once(waits):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(http.UnreachableError, match="Check the network"):
            http.request("GET", f"http://127.0.0.1:{bound.getsockname()[1]}/")
    assert waits == [1]


def test_a_silent_host_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(SourceError, match="in time"):
        http.request("GET", f"http://127.0.0.1:{silent.getsockname()[1]}/", timeout=0.05, retries=0)


@pytest.mark.parametrize("changes", [False, True])
def test_a_broken_download_is_resumed_only_for_the_same_file(server, tmp_path, changes):
    source = tmp_path / "big"
    source.write_bytes(bytes(range(256)) * 1000)

    def broken(request):
        whole = server.file(request)
        if changes:
            source.write_bytes(b"new" * 90_000)
        return Reply(whole.body, 200, whole.headers, cut_at=150_000)

    server.script("/big", broken, None)
    assert http.download(f"{server.url}/big", tmp_path / "out" / "copy").read_bytes() == source.read_bytes()
    assert server.log[1].headers["Range"] == "bytes=131072-"


def test_a_download_that_never_ends_whole_leaves_nothing(server, tmp_path):
    server.routes["/big"] = Reply(b"x" * 1000, cut_at=10)
    with pytest.raises(SourceError, match="broke off"):
        http.download(f"{server.url}/big", tmp_path / "out" / "copy")
    assert not list((tmp_path / "out").iterdir())


def test_debug_logs_hold_no_token(server, caplog):
    server.routes["/a"] = {}
    with caplog.at_level(logging.DEBUG):
        http.get_json(f"{server.url}/a?sig=hidden")
    assert "GET /a" in caplog.text and "hidden" not in caplog.text
