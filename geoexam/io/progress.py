"""Progress, as log records, so that it also comes back from worker processes. `Display` draws it on a terminal."""

import logging
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from operator import length_hint
from typing import NamedTuple, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")
STEP = logging.INFO - 5
"""The level of the records that only a bar shows."""
_STEP_S, _LINE_S = 0.1, 10
_PACE_S = 3600
"""The time left goes by the pace over this long, since one city takes minutes."""


class _State(NamedTuple):
    id: str
    label: str
    done: int
    total: int | None
    amount: str
    is_over: bool


@contextmanager
def bar(label: str, total: int | None, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields what to call with the number done so far. A line is logged every ten seconds, and when all are done."""
    name, started, done = uuid.uuid4().hex, time.monotonic(), 0
    told = dict.fromkeys((STEP, logging.INFO), started)

    def tell(level: int, is_over: bool = False) -> None:
        told[STEP] = told[level] = now = time.monotonic()
        amount = " of ".join(
            f"{one / 1e6:,.1f} MB" if in_bytes else f"{one:,}" for one in (done, *filter(None, [total]))
        )
        left_s = round((now - started) * (total - done) / done) if total and done else 0
        left = f", {timedelta(seconds=left_s)} left" if left_s > 0 else ""
        log.log(
            level, "%s: %s%s", label, amount, left, extra={"bar": _State(name, label, done, total, amount, is_over)}
        )

    def reach(number: int) -> None:
        nonlocal done
        done, now = number, time.monotonic()
        if now - told[STEP] >= _STEP_S and done != total:
            tell(logging.INFO if now - told[logging.INFO] >= _LINE_S else STEP)

    if total != 0:
        tell(STEP)
    try:
        yield reach
    except BaseException:
        tell(STEP, is_over=True)
        raise
    tell(logging.INFO if done else STEP, is_over=True)


def each(label: str, items: Iterable[T], total: int | None = None) -> Iterator[T]:
    with bar(label, length_hint(items) if total is None else total) as reach:
        for number, item in enumerate(items, 1):
            yield item
            reach(number)


class Display(logging.Handler):
    """A bar for each piece of work under way, below the other messages."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        label, amount = (
            progress.TextColumn(f"{{task.{one}}}", markup=False) for one in ("description", "fields[amount]")
        )
        columns = label, progress.BarColumn(), amount, progress.TimeRemainingColumn(), progress.TextColumn("left")
        console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._bars = progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=_PACE_S
        )
        self._shown: dict[str, progress.TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        state: _State | None = getattr(record, "bar", None)
        if state is None:
            self._bars.console.print(self.format(record))
            return
        if state.id not in self._shown:
            if state.is_over:
                return
            self._shown[state.id] = self._bars.add_task(state.label, total=state.total, amount=state.amount)
            self._bars.start()
        self._bars.update(self._shown[state.id], completed=state.done, amount=state.amount)
        if state.is_over:
            self._bars.remove_task(self._shown.pop(state.id))
            if not self._shown:  # Or it would be drawn over the command's result, or a question.
                self._bars.stop()

    def close(self) -> None:
        self._bars.stop()
        super().close()
