import ipaddress
import json
import os
import shutil
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from typer.testing import CliRunner

SHARED = Path(__file__).parents[2] / "shared"
_CLOSED_PORT = "http://127.0.0.1:9"

os.environ |= {
    "GEOEXAM_ENGINE": "inline",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # GDAL and child processes, which the guard below cannot see, get nowhere but loopback either.
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _CLOSED_PORT),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost,::1"),
}
for name in ("PREFECT_API_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL", "SH_CLIENT_ID", "SH_CLIENT_SECRET"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host
        try:
            allowed = name in (None, "", "localhost") or ipaddress.ip_address(name).is_loopback
        except ValueError:
            allowed = False
        if not allowed:
            pytest.fail(f"a test tried to reach {name}")
        return resolve(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield


@pytest.fixture(autouse=True, scope="session")
def labels_slid_once():
    """Dozens of tests lay the same labels on the same town, and sliding them over it is most of each build."""
    from geoexam.geo import label_shift as module
    from geoexam.store import digest

    slide, found = module.label_shift, {}

    def remembered(rgb, seen, things, are_trees=False):
        labels = [(one.outline.wkb_hex, one.is_point, one.tags) for one in things]
        if (key := digest(rgb.tobytes(), rgb.shape, seen.tobytes(), labels, are_trees)) not in found:
            found[key] = slide(rgb, seen, things, are_trees)
        return found[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "label_shift", remembered)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The demo takes a minute and a half of one core, so it is built for `make test-all` alone."""
    for item in items:
        if "demo" in item.fixturenames:
            item.add_marker(pytest.mark.heavy)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The reference data beside the checkout."""
    if not (SHARED / "samples").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def geoexam():
    """Runs the command in this process. A traceback fails the test, and so does any exit status but `expect`."""
    from geoexam.cli import app

    def run(*args, expect=0):
        result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def demo(geoexam, tmp_path_factory):
    """The demo's workspace, built once for all workers unless GEOEXAM_TEST_DEMO names one. Copy it to change it."""
    if built := os.environ.get("GEOEXAM_TEST_DEMO"):
        return Path(built)
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "demo"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "releases" / "0.1.0").exists():
            geoexam("demo", folder)
    return folder


@pytest.fixture(scope="session")
def demo_release(demo):
    return demo / "releases" / "0.1.0"


@pytest.fixture(scope="session")
def town(geoexam, tmp_path_factory):
    """A small workspace of a drawn town, built and released as 0.1.0. Copy it before changing it."""
    from tests.support.town import make_workspace

    folder = make_workspace(tmp_path_factory.mktemp("town")).root
    geoexam("build", "-C", folder, "--city", "town")
    geoexam("release", "0.1.0", "--draft", "-C", folder)
    return folder


@pytest.fixture
def town_copy(town, tmp_path):
    return Path(shutil.copytree(town, tmp_path / "moved workspace é"))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on the PATH; `make test-all` installs it")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser):
    """A script's error, or a request to any host, fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture
def piped():
    """Gives bytes a path as a shell's `<(...)` does, which can be read once."""
    if not Path("/dev/fd").is_dir():
        pytest.skip("pipes have no paths here")
    with ExitStack() as opened:

        def pipe(content):
            reading, writing = os.pipe()
            opened.callback(os.close, reading)
            os.write(writing, content)
            os.close(writing)
            return Path(f"/dev/fd/{reading}")

        yield pipe
