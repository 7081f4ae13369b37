"""Checks the card and the report against the manifest and the questions.

Another version of geoexam lays them out otherwise. So they are not made again, but searched for what they must say.
"""

import html
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from geoexam.errors import DamagedRelease
from geoexam.io import limits
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.manifest import CARD, MANIFEST, QUESTIONS, REPORT, Manifest
from geoexam.release.pages.entries import DETAIL
from geoexam.release.pages.report import PART_CALL, part_name
from geoexam.release.verify.result import Problem
from geoexam.settings.publishing import PUBLISHING

_DRAFT = "it admits questions that nobody has reviewed"
_RESULTS = {True: "passed", False: "failed", None: "not done"}
_ENTRIES = '<script id="entries" type="application/json">['
_SHOWN = {"id", "task", "city", "split", "images", "question", "options", "siblings"}


def card_problems(release: Release) -> Iterator[Problem]:
    manifest, publishing = release.manifest, release.publishing
    text = release.path(CARD).read_text(encoding="utf-8")
    own = [
        *(f"{task} {funnel.kept} {funnel.proposed}" for task, funnel in manifest.funnel.items()),
        *(f"{one.applies_to} {one.license} {one.credit} {one.questions}" for one in manifest.licences),
        *(f"{name} {number}" for name, number in manifest.counts.cities.items()),
        *([f"following release {manifest.previous}"] if manifest.previous else []),
    ]
    if (review := manifest.review) and review.error_rate:
        own.append(f"{review.reviewers} in all, {review.reviewers_per_question} a question")
    yield from _unsaid(CARD, text, manifest, own)
    words = _words(text)
    for stated in (publishing.license, publishing.doi, publishing.url):
        if stated and _words(stated) not in words:
            yield Problem(message=f"{CARD} does not say what {PUBLISHING} does: {stated}")


def report_problems(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    manifest, page = release.manifest, release.path(REPORT).read_text(encoding="utf-8")
    start = page.find(_ENTRIES)
    own = [
        *(f"{task} {funnel.proposed} {funnel.kept}" for task, funnel in manifest.funnel.items()),
        *(f"{one.applies_to} of {one.questions} questions {one.license} {one.credit}" for one in manifest.licences),
    ]
    yield from _unsaid(REPORT, html.unescape(re.sub("<[^<>]*>", " ", page[:start])), manifest, own)
    unseen = {one.id: one for one in questions}
    details = lru_cache(maxsize=1)(partial(_details, release))
    for entry in _entries(page, start + len(_ENTRIES)) if start >= 0 else ():
        question = unseen.pop(entry["id"], None)
        if question is None or not _shows(entry, question):
            yield Problem(message=f"{REPORT} shows questions otherwise than {QUESTIONS}, such as {entry['id']}")
            return
        if DETAIL in entry and not _explains(details(entry[DETAIL]).get(question.id), question):
            yield Problem(message=f"{part_name(entry[DETAIL])} explains {question.id} otherwise than {QUESTIONS}")
            return
    if unseen:
        yield Problem(message=f"{REPORT} lacks questions, such as {next(iter(unseen))}")


def _entries(page: str, place: int) -> Iterator[dict[str, Any]]:
    """One at a time, since those of a large release take much memory."""
    decoder = json.JSONDecoder()
    while page[place] != "]":
        entry, place = decoder.raw_decode(page, place)
        place += page[place] == ","
        yield entry


def _shows(entry: dict[str, Any], question: Question) -> bool:
    stated = question.model_dump(mode="json", include=_SHOWN)
    is_text = question.format in ("single_choice", "short_answer")  # Each version may show other keys in its own way.
    has_key = not is_text or _words(entry["key"]).startswith(_words(str(question.answer)))
    return has_key and all(entry[name] == stated[name] for name in _SHOWN)


def _details(release: Release, part: int) -> dict[str, Any]:
    name = part_name(part)
    script = release.path(name).read_bytes().removeprefix(PART_CALL.encode()).rstrip().removesuffix(b")")
    return dict(limits.parse_json(script, name, DamagedRelease))


def _explains(detail: dict[str, Any] | None, question: Question) -> bool:
    """Only a program's explanation is stored. Any other is worded by the version that wrote the report."""
    if detail is None or not set(question.explanation or ()) <= set(detail["steps"]):
        return False
    key = question.model_dump(mode="json", include={"answer"})["answer"]
    return question.format not in ("box", "mask") or detail[question.format] == key


def _unsaid(name: str, text: str, manifest: Manifest, own: Sequence[str]) -> Iterator[Problem]:
    words = _words(text)
    statements = [
        f"{manifest.name} {manifest.version}",
        f"{manifest.counts.questions} questions",
        manifest.canary,
        *own,
    ]
    for title, gate in manifest.gates.items():
        statements += [f"{title} {_RESULTS[gate.passed]} {gate.detail}", *gate.checked, *gate.not_checked]
        statements += [gate.warning] if gate.warning else []
    if manifest.review and manifest.review.error_rate:
        statements.append(f"{manifest.review.error_rate.rate:.1%}")
        statements += [f"{task} {one.reviewed} {one.errors}" for task, one in manifest.review.error_rates.items()]
    if lacking := [statement for statement in statements if _words(statement) not in words]:
        yield Problem(message=f"{name} does not say what {MANIFEST} does: {lacking[0]}")
    if (_words(_DRAFT) in words) != manifest.draft:
        yield Problem(message=f"{name} and {MANIFEST} differ on whether the release is a draft")


def _words(text: str) -> str:
    """Without case, markup, escapes or separators of thousands."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=\d),(?=\d)", "", text).casefold())
    return " ".join(["", *words, ""])
