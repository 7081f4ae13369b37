"""The budget and the rate limits, kept in files so that every worker process obeys the same ones."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from geoexam.models.errors import BudgetSpent
from geoexam.settings.models import Endpoint
from geoexam.store import digest
from geoexam.workspace import Workspace

_POLL_S = 0.005


def lock_on(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path, poll_interval=_POLL_S)


class Budget:
    """What has been spent is a ledger. A call in flight holds back its highest likely price until it ends."""

    def __init__(self, workspace: Workspace) -> None:
        self.limit = workspace.settings.models.budget_usd
        self._ledger = workspace.replies / "spending.jsonl"
        self._holds = workspace.root / "data" / "locks" / "budget"
        self._read_to, self._spent = 0, 0.0
        self._among_threads, self._among_processes = (
            threading.Lock(),
            FileLock(self._holds / "turn.lock", poll_interval=_POLL_S),
        )

    def spent(self) -> float:
        with self._turn():
            return self._total()

    def record(self, key: str, model: str, usd: float) -> None:
        """A negative amount gives back what was set aside for a batch."""
        if usd:
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            with self._turn(), self._ledger.open("a", encoding="utf-8") as ledger:
                ledger.write("\n" + json.dumps({"key": key, "model": model, "usd": usd}))

    @contextmanager
    def holding(self, key: str, usd: float) -> Iterator[None]:
        """Waits while only other calls' holds are in the way, since those mostly cost less than they hold."""
        if self.limit is None or not usd:
            yield
            return
        path = self._holds / f"{key}_{usd!r}.hold"
        hold = lock_on(path)
        while not self._take(hold, usd, self.limit):
            time.sleep(0.05)
        try:
            yield
        finally:
            with self._turn():
                hold.release()
                path.unlink(missing_ok=True)

    def _take(self, hold: FileLock, usd: float, limit: float) -> bool:
        with self._turn():
            spent = self._total()
            if spent + usd > limit:
                raise BudgetSpent(
                    f"${spent:.2f} of the budget of ${limit:.2f} is spent, and the next call could cost ${usd:.2f}. "
                    "Raise budget_usd under [models] and run the same command: finished calls are not repeated."
                )
            if spent + self._held() + usd > limit:
                self._free_holds_of_the_killed()
                return False
            with suppress(Timeout):  # Another call may hold the same name, as two probes of one model do.
                return bool(hold.acquire(blocking=False))
            return False

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A file lock is polled, so threads queue for it instead of all polling at once."""
        with self._among_threads:
            self._holds.mkdir(parents=True, exist_ok=True)
            with self._among_processes:
                yield

    def _held(self) -> float:
        return sum(float(path.stem.partition("_")[2]) for path in self._holds.glob("*.hold"))

    def _free_holds_of_the_killed(self) -> None:
        for path in self._holds.glob("*.hold"):
            with suppress(Timeout):
                with FileLock(path, blocking=False):
                    pass
                path.unlink(missing_ok=True)

    def _total(self) -> float:
        with suppress(FileNotFoundError), self._ledger.open("rb") as ledger:
            ledger.seek(self._read_to)
            for line in ledger:
                with suppress(ValueError):  # Blank, or cut short by a kill.
                    self._spent += json.loads(line)["usd"]
            self._read_to = ledger.tell()
        return self._spent


def seconds_until_turn(workspace: Workspace, endpoint: Endpoint, tokens: int) -> float:
    """Books the next free moment for a call, so that calls are evenly spread within the rate limits."""
    gap = max(
        60 / endpoint.requests_per_minute if endpoint.requests_per_minute else 0,
        60 * tokens / endpoint.tokens_per_minute if endpoint.tokens_per_minute else 0,
    )
    if not gap:
        return 0
    name = digest(endpoint.name, endpoint.base_url, endpoint.requests_per_minute, endpoint.tokens_per_minute)
    path = workspace.root / "data" / "locks" / f"pace-{name}"
    with lock_on(path.with_suffix(".lock")):
        now = start = time.time()
        with suppress(FileNotFoundError, ValueError):
            start = max(now, float(path.read_text()))
        path.write_text(repr(start + gap))
    return start - now
