"""The ledger under `data/reviews/`: numbered JSON Lines files, each written once and never changed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from geoexam.errors import InputError, explain
from geoexam.records import Question
from geoexam.review.verdicts.entries import Author, Correction, Entry, Reopening, Verdict, Withdrawal
from geoexam.review.verdicts.withdrawals import Withdrawals
from geoexam.store import digest, write_atomic
from geoexam.workspace import Workspace

FOLDER = "data/reviews"
E = TypeVar("E")
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


class Ledger:
    def __init__(self, entries: Sequence[Entry], workspace: Workspace | None = None) -> None:
        """With its `workspace`, withdrawn pixels are also known in copies that were moved or dated anew."""
        self.entries, self.workspace = entries, workspace

    def of(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The last state of each annotation, by source."""
        return {verdict.source: verdict for verdict in self.of(Verdict)}

    @cached_property
    def rounds(self) -> Counter[str]:
        return Counter(entry.question for entry in self.of(Reopening))

    @cached_property
    def _last_reopenings(self) -> dict[str, Reopening]:
        return {entry.question: entry for entry in self.of(Reopening)}

    def reopened_for(self, question_id: str) -> str:
        last = self._last_reopenings.get(question_id)
        return self.without_accounts(last.reason) if last else ""

    @cached_property
    def pseudonyms(self) -> dict[str, str]:
        """Numbered in order of first verdict, so they never change and cannot be traced to an account."""
        accounts = dict.fromkeys(one.reviewer for one in self.entries if isinstance(one, Verdict | Author))
        return {account: f"reviewer-{number}" for number, account in enumerate(accounts, start=1)}

    def without_accounts(self, text: str) -> str:
        return _ADDRESS.sub(lambda found: self.pseudonyms.get(found[0].lower(), "[address]"), text)

    def pseudonymised(self, entry: E) -> E:
        changes: dict[str, object] = {}
        if isinstance(entry, Verdict):
            changes = {"reviewer": self.pseudonyms[entry.reviewer], "comment": self.without_accounts(entry.comment)}
        elif isinstance(entry, Author):
            changes = {"reviewer": self.pseudonyms[entry.reviewer]}
        elif isinstance(entry, Correction):
            changes = {"reviewers": tuple(self.pseudonyms[account] for account in entry.reviewers)}
        elif isinstance(entry, Reopening | Withdrawal):
            changes = {"reason": self.without_accounts(entry.reason)}
        return entry.model_copy(update=changes) if changes else entry  # type: ignore[attr-defined]

    @cached_property
    def withdrawals(self) -> Withdrawals:
        return Withdrawals(self.of(Withdrawal), self.workspace)

    def withdrawal_of(self, question: Question) -> Withdrawal | None:
        """The earliest that names it or one of its images, or whose ground and date it shows."""
        return self.withdrawals.first_of(question)


def read_ledger(workspace: Workspace) -> Ledger:
    entries = []
    for path in _files(workspace):
        lines = path.read_bytes().splitlines()
        for number, line in enumerate(lines, start=1):
            try:
                entries += [_ENTRY.validate_json(line)] if line.strip() else []
            except ValidationError as error:
                raise InputError(
                    f"{path}, line {number}, is damaged: {explain(error)}. Restore the file from a backup, "
                    "or move it away and run `geoexam review pull`."
                ) from None
        _require_unchanged(path, lines)
    return Ledger(entries, workspace)


def _require_unchanged(path: Path, lines: Sequence[bytes]) -> None:
    """A changed letter could be a changed key. Line ends are left out, since git and editors convert them."""
    named = re.fullmatch(r"(\d{6})-([0-9a-f]{8})", path.stem)
    if named and named[2] != digest(b"".join(line + b"\n" for line in lines if line.strip()))[:8]:
        raise InputError(
            f"{path} is damaged or was edited: it no longer matches the checksum in its name. Restore it from a "
            f"backup, or move it away and run `geoexam review pull`. To keep an edit, rename it {named[1]}.jsonl."
        )


def append(workspace: Workspace, entries: Iterable[Entry]) -> None:
    """All of them, or none."""
    if content := _lines(entries):
        with workspace.locked("ledger"):
            last = max((int(path.name[:6]) for path in _files(workspace)), default=0)
            write_atomic(workspace.root / FOLDER / f"{last + 1:06}-{digest(content)[:8]}.jsonl", content)


def public_files(workspace: Workspace) -> dict[str, bytes]:
    """The ledger under pseudonyms, by path in a workspace. It admits the same questions, and gives keys away."""
    ledger = read_ledger(workspace)
    content = _lines(map(ledger.pseudonymised, ledger.entries))
    return {f"{FOLDER}/000001-{digest(content)[:8]}.jsonl": content} if content else {}


def _lines(entries: Iterable[Entry]) -> bytes:
    return "".join(f"{entry.model_dump_json()}\n" for entry in entries).encode()


def _files(workspace: Workspace) -> list[Path]:
    return sorted((workspace.root / FOLDER).glob(f"{'[0-9]' * 6}*.jsonl"))
