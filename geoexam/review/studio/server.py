"""A workspace's own Label Studio: installed in an environment of its own, and run on loopback."""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from filelock import FileLock, Timeout
from pydantic import ValidationError

from geoexam.errors import GeoexamError, InputError
from geoexam.records import Record
from geoexam.review.studio import tether
from geoexam.store import staged
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)

VERSION = "1.23.2"
_DATABASE = "label_studio.sqlite3"
_START_LIMIT_S = 300
_QUIET = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}


class Access(Record):
    port: int
    email: str
    password: str
    token: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def home_of(workspace: Workspace) -> Path:
    return workspace.root / "data" / "label-studio"


def pictures_of(workspace: Workspace) -> Path:
    """The only folder that the server may hand out files from."""
    return home_of(workspace) / "files" / "pictures"


def stored_access(workspace: Workspace) -> Access | None:
    path = home_of(workspace) / "access.json"
    try:
        return Access.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError:
        raise InputError(f"{path} is damaged. Restore it, or delete it to get a new owner's account.") from None


def installation() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "geoexam" / f"label-studio-{VERSION}"


def _program(name: str) -> Path:
    return installation() / ("Scripts" if os.name == "nt" else "bin") / name


def is_installed() -> bool:
    return (installation() / _DATABASE).exists()


def install() -> None:
    """Also migrates an empty database, which takes a minute, for every workspace to start from."""
    folder = installation()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if is_installed():
            return
        log.info("Installing Label Studio %s in %s. This happens once, and takes a few minutes.", VERSION, folder)
        python, wanted = _program("python"), f"label-studio=={VERSION}"
        if uv := shutil.which(os.environ.get("UV") or "uv"):
            _run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder])
            _run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, wanted])
        else:
            _run([sys.executable, "-m", "venv", folder])
            _run([python, "-m", "pip", "install", "--quiet", wanted])
        scratch = folder / "migrating"
        shutil.rmtree(scratch, ignore_errors=True)
        _run([_program("label-studio"), "version"], _environment({"BASE_DATA_DIR": str(scratch)}))
        (scratch / _DATABASE).rename(folder / _DATABASE)
        shutil.rmtree(scratch)


def _run(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> None:
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise GeoexamError(
            f"Label Studio could not be installed: {result.stderr.strip()[-600:]}\n"
            "Check that the package index can be reached, and run the command again."
        )


def _environment(settings: dict[str, str]) -> dict[str, str]:
    """Label Studio reads each setting with its prefix or without; the user's own switch telemetry back on."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "HOST")}
    chosen = {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    return _QUIET | {f"LABEL_STUDIO_{name}": value for name, value in _QUIET.items()} | inherited | chosen


@contextmanager
def serve(
    workspace: Workspace, port: int | None = None, public_url: str = ""
) -> Iterator[tuple[Access, subprocess.Popen[bytes]]]:
    """Yields once the server answers, and stops it afterwards."""
    public = _public_settings(public_url)
    home = home_of(workspace)
    pictures_of(workspace).mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    with _only_server(workspace):
        access = _access(workspace, port)
        install()
        if not (home / _DATABASE).exists():
            with staged(home / _DATABASE) as scratch:
                shutil.copyfile(installation() / _DATABASE, scratch)
        settings = {
            "BASE_DATA_DIR": str(home),
            "USERNAME": access.email,
            "PASSWORD": access.password,
            "USER_TOKEN": access.token,
            "DEBUG": "false",
            "DISABLE_SIGNUP_WITHOUT_LINK": "true",
            "SSRF_PROTECTION_ENABLED": "true",
            "LOCAL_FILES_SERVING_ENABLED": "true",
            "LOCAL_FILES_DOCUMENT_ROOT": str(pictures_of(workspace).parent),
            "TASK_LOCK_TTL": "900",  # By default a question left open in a closed tab is kept from others for a day.
        }
        options = ["--no-browser", "--enable-legacy-api-token", "--internal-host", "127.0.0.1", "--port"]
        command = [str(_program("label-studio")), "start", *options, str(access.port)]
        log.info("Starting Label Studio")
        with (home / "server.log").open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-I", tether.__file__, *command],
                env=_environment(settings | public),
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            _wait_for(process, access, home)
            yield access, process
        finally:
            process.communicate()


@contextmanager
def _only_server(workspace: Workspace) -> Iterator[None]:
    try:
        held = FileLock(home_of(workspace) / "server.lock").acquire(timeout=0)
    except Timeout:
        access = stored_access(workspace)
        raise InputError(
            f"This workspace's Label Studio is running already{f', at {access.url}' if access else ''}. "
            "Use it, or stop it first."
        ) from None
    with held:
        yield


def _public_settings(url: str) -> dict[str, str]:
    if not url:
        return {}
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise InputError(f"--public-url {url!r} is not the address of a site. Write it as https://review.example.org.")
    origin = f"{parts.scheme}://{parts.netloc}"
    return {"HOST": origin, "CSRF_TRUSTED_ORIGINS": origin, "SESSION_COOKIE_SECURE": str(int(parts.scheme == "https"))}


def _access(workspace: Workspace, port: int | None) -> Access:
    """Label Studio would move to the next port without saying so, so a busy one is refused here."""
    access = stored_access(workspace) or Access(
        port=8080,
        email=f"owner-{secrets.token_hex(2)}@geoexam.invalid",
        password=secrets.token_urlsafe(15),
        token=secrets.token_hex(20),
    )
    access = access.model_copy(update={"port": port or access.port})
    try:
        socket.create_server(("127.0.0.1", access.port)).close()
    except OSError as error:
        raise InputError(f"Port {access.port} cannot be used ({error.strerror}). Name another with --port.") from None
    with staged(home_of(workspace) / "access.json") as scratch:
        scratch.touch(0o600)
        scratch.write_text(access.model_dump_json(indent=1))
    return access


def _wait_for(process: subprocess.Popen[bytes], access: Access, home: Path) -> None:
    deadline = time.monotonic() + _START_LIMIT_S
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if httpx.get(f"{access.url}/health", trust_env=False, timeout=30).status_code < 400:
                return
        except httpx.TransportError:
            pass
        time.sleep(0.3)
    raise GeoexamError(f"Label Studio did not start. {home / 'server.log'} says why.")
