"""A temporary Prefect server with a database of its own, which cannot outlive the process that started it.

A shared database would tie unrelated builds together, and one left half migrated would stop them all.
"""

import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from geoexam.errors import GeoexamError
from geoexam.flows.children import start_child

_START_LIMIT_S = 240
_UNUSED_SERVICES = ("EVENT_PERSISTER", "TASK_RUN_RECORDER", "TRIGGERS", "DB_VACUUM")
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES},
}


class Server:
    def __init__(self) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = start_child(__name__, inherited | _SETTINGS, self._errors)
        self._port = 0

    def api_url(self) -> str:
        """Waits until the server answers."""
        assert self._process.stdout
        try:
            self._port = self._port or int(self._process.stdout.readline())
            # The port listens from the start, so this one request waits for the server, or fails if it dies.
            connection = HTTPConnection("127.0.0.1", self._port, timeout=_START_LIMIT_S)
            connection.request("GET", "/api/health")
            connection.getresponse().read()
            connection.close()
        except (ValueError, OSError, HTTPException) as error:
            self._errors.seek(0)
            *_, reason = [str(error), *self._errors.read().decode(errors="replace").strip().splitlines()]
            raise GeoexamError(
                f"Prefect's temporary server did not start: {reason}. "
                'To build without it, set engine = "inline" under [run] in geoexam.toml.'
            ) from None
        return f"http://127.0.0.1:{self._port}/api"

    def stop(self) -> None:
        try:
            self._process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._errors.close()


_early: ContextVar[list[Server] | None] = ContextVar("early", default=None)


@contextmanager
def server_starting() -> Iterator[None]:
    """Starts the server now, for the first build inside the block, so that other work hides its start-up."""
    is_needed = os.environ.get("GEOEXAM_ENGINE") != "inline" and not os.environ.get("PREFECT_API_URL")
    unclaimed = [Server()] if is_needed else []
    token = _early.set(unclaimed)
    try:
        yield
    finally:
        _early.reset(token)
        for server in unclaimed:
            server.stop()


@contextmanager
def temporary_server() -> Iterator[Server]:
    unclaimed = _early.get()
    server = unclaimed.pop() if unclaimed else Server()
    try:
        yield server
    finally:
        server.stop()


def _serve() -> None:
    from geoexam.io.scratch import Scratch

    scratch = Scratch("prefect")  # In case this process is killed along with its parent.
    home = Path(scratch.name)

    def end_with_parent() -> None:
        while os.read(0, 1024):
            pass
        os.chdir(home.parent)
        for _ in range(3):  # The server may be making a file at this moment.
            shutil.rmtree(home, ignore_errors=True)
            if home.exists():
                time.sleep(0.05)
        os._exit(0)

    os.chdir(home)  # Away from a prefect.toml or .env that names the user's own database.
    os.environ["PREFECT_HOME"] = str(home)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        gc.disable()  # Imports make little garbage, and looking for it takes a quarter of their time.
        import uvicorn
        from prefect.server.api.server import create_app

        _create_tables(home / "prefect.db")
        app = create_app(ephemeral=True)
        gc.freeze()
        gc.enable()
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _create_tables(database: Path) -> None:
    """Makes today's tables at once, where Prefect would replay its hundred migrations."""
    from prefect.server.database.orm_models import Base
    from sqlalchemy import create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with create_engine(f"sqlite:///{database}").begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))


if __name__ == "__main__":
    _serve()
