"""`prefect server start` with a database of its own, for a process whose user has no server. It ends with that process.

Prefect's own ephemeral server outlives `kill -9`, and shares one database among unrelated builds.
"""

import atexit
import gc
import os
import runpy
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

_START_LIMIT_S = 240
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
}


class TemporaryServer:
    def __init__(self) -> None:
        from geoexam.io.scratch import Scratch  # Late, since the server's process runs this file too.

        self._scratch = Scratch("prefect")
        self.home = Path(self._scratch.name)
        self._database = self.home / "prefect.db"
        self._must_migrate = not _copy_database(_empty_database(), self._database)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/api"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        own = {"PREFECT_HOME": str(self.home), "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": str(self._must_migrate)}
        options = ["--host", "127.0.0.1", "--port", str(self._port), "--no-ui", "--no-services", "--log-level", "ERROR"]
        with (self.home / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", __file__, "server", "start", *options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=inherited | _SETTINGS | own,
                cwd=self.home,  # Away from a prefect.toml or .env that names the user's own database.
                start_new_session=True,  # Out of reach of Ctrl-C, so that the run can be ended in order.
            )
        self.is_used = False
        atexit.register(self.stop)

    def wait(self) -> None:
        """Until it answers."""
        from geoexam.errors import GeoexamError
        from geoexam.store import staged

        self.is_used = True
        deadline = time.monotonic() + _START_LIMIT_S
        while not self._is_listening():
            if self.process.poll() is not None or time.monotonic() > deadline:
                lines = (self.home / "log").read_text(errors="replace").replace("Server stopped!", "").strip()
                self.stop()
                raise GeoexamError(
                    f"Prefect's temporary server did not start: {(lines.splitlines() or ['it gave no reason'])[-1]}. "
                    'To build without it, set engine = "inline" under [run] in geoexam.toml.'
                )
            time.sleep(0.05)
        if self._must_migrate:
            self._must_migrate = False
            with suppress(OSError, GeoexamError), staged(_empty_database()) as copy:  # It only saves time.
                _copy_database(self._database, copy)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.process.kill()
        with self.process:  # Closes its pipe, and waits.
            pass
        self._scratch.cleanup()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


_server: TemporaryServer | None = None
_starting = threading.Lock()


def temporary_server() -> TemporaryServer:
    """This process's one, which may still be starting. It stays, since Prefect sends its last events at exit."""
    global _server
    with _starting:
        if _server is None or _server.process.poll() is not None:
            _server = TemporaryServer()
        return _server


def stop_if_unused() -> None:
    """For one that was started early, before the user's own turned up in a Prefect profile."""
    if _server and not _server.is_used:
        _server.stop()


def _empty_database() -> Path:
    """Kept from the first start, since making one takes Prefect as long as all the rest."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.absolute() / "geoexam" / f"prefect-{version('prefect')}.db"


def _copy_database(source: Path, target: Path) -> bool:
    """False, and no copy, if `source` is absent or damaged."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as held:
        with closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as database:
            database.backup(held)
        has_tables = held.execute("SELECT 1 FROM sqlite_master").fetchone()
        if has_tables and held.execute("PRAGMA quick_check").fetchone() == ("ok",):
            held.execute("VACUUM INTO ?", [str(target)])
            return True
    target.unlink(missing_ok=True)
    return False


def _end_with_parent(home: Path) -> None:
    """Standard input closes however the parent ends."""
    os.read(0, 1)
    os.chdir(home.parent)
    for _ in range(3):  # The server may be making a file at this moment.
        shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(Path.cwd(),), daemon=True).start()
    gc.set_threshold(1_000_000)  # Imports make little garbage, and looking for it takes a quarter of their time.
    runpy.run_module("prefect", run_name="__main__")
