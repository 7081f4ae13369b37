"""Shares the work on a release's questions among threads, other processes and other machines."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import geoexam
from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.errors import GeoexamError
from geoexam.io import progress
from geoexam.records import Question
from geoexam.store import digest

log = logging.getLogger(__name__)
T = TypeVar("T")
Locate = Callable[[str], Path]
Work = Callable[[Question, Any, Catalogue, Locate], T]
"""Takes a question and the note that goes with it. It has to be a module's function, or a `partial` of one."""
Submit = Callable[[Callable[[], list[Any]]], Future[list[Any]]]
"""Hands a call to one worker elsewhere, which sees the workspace at the same path."""
_Piece = Sequence[tuple[Question, Any]]
_IN_A_PIECE, _PIECES_IN_A_ROUND = 6, 100
"""For each worker. The results of a round are held until it ends."""


@dataclass(frozen=True)
class Workers:
    """The results are the same whichever worker has a question, and however many there are."""

    catalogue: Catalogue
    locate: Locate
    threads: int = 2
    elsewhere: Sequence[Submit] = ()
    root: Path | None = None
    """The workspace whose tasks those elsewhere load."""

    def map(self, label: str, work: Work[T], noted: _Piece) -> Iterator[T]:
        """In order. Each worker takes a run of neighbours, which share the files that it reads and measures."""
        step = _IN_A_PIECE * _PIECES_IN_A_ROUND * (self.threads + len(self.elsewhere))
        with progress.bar(label, len(noted)) as reach:
            for done in range(0, len(noted), step):
                yield from self._round(work, noted[done : done + step], lambda more, done=done: reach(done + more))

    def _round(self, work: Work[T], noted: _Piece, reach: Callable[..., None]) -> list[T]:
        pieces = [noted[first : first + _IN_A_PIECE] for first in range(0, len(noted), _IN_A_PIECE)]
        here = partial(_work_on, work, self.catalogue, self.locate)
        hands = [*[here] * self.threads, *(partial(self._send, submit, work) for submit in self.elsewhere)]
        runs, results = _Runs(len(pieces), len(hands)), dict[int, list[T]]()

        def keep_working(place: int) -> None:
            try:
                while (number := runs.next_for(place)) is not None:
                    results[number] = hands[place](pieces[number])
                    reach(min(len(noted), len(results) * _IN_A_PIECE))
            except Exception as error:
                if hands[place] is here:
                    runs.abandon()
                    raise
                log.info("Going on without a worker. %s", error if isinstance(error, GeoexamError) else repr(error))

        with ThreadPoolExecutor(len(hands)) as pool:  # It ends here, so that nothing is written after a failure.
            try:
                list(pool.map(keep_working, range(len(hands))))
            finally:
                runs.abandon()
        # What failed elsewhere is done here, where a fault of the question's own is raised as it is.
        return [one for number, piece in enumerate(pieces) for one in results.get(number) or here(piece)]

    def _send(self, submit: Submit, work: Work[T], piece: _Piece) -> list[T]:
        places = {name: self.locate(name) for question, _ in piece for name in question.provenance.files}
        return submit(partial(_work_elsewhere, self.root, _code_of(self.catalogue), work, places, piece)).result()


class _Runs:
    """The numbers of pieces, dealt in runs. A worker that has ended its own takes the far half of the longest."""

    def __init__(self, pieces: int, count: int) -> None:
        self._runs = [deque(range(pieces * one // count, pieces * (one + 1) // count)) for one in range(count)]
        self._lock = threading.Lock()

    def next_for(self, place: int) -> int | None:
        with self._lock:
            if not (own := self._runs[place]):
                longest = max(self._runs, key=len)
                own.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
            return own.popleft() if own else None

    def abandon(self) -> None:
        with self._lock:
            for run in self._runs:
                run.clear()


def _work_on(work: Work[T], catalogue: Catalogue, locate: Locate, piece: _Piece) -> list[T]:
    return [work(question, note, catalogue, locate) for question, note in piece]


def _work_elsewhere(root: Path | None, code: str, work: Work[T], places: Mapping[str, Path], piece: _Piece) -> list[T]:
    if _code_of(catalogue := load_catalogue(root)) != code:
        raise GeoexamError("It has other code or tasks than this process.")
    return _work_on(work, catalogue, places.__getitem__, piece)


def _code_of(catalogue: Catalogue) -> str:
    return digest(_own_code(), catalogue.fingerprint, sorted(catalogue.tasks))


@cache
def _own_code() -> str:
    return digest(*(file.read_bytes() for file in sorted(Path(geoexam.__file__).parent.rglob("*.py"))))
