"""Keeps out what the licence setting does not allow."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal

from geoexam.io.text import slug
from geoexam.records import Question
from geoexam.release.filters.base import Filter
from geoexam.release.manifest import Gate
from geoexam.settings.publishing import PUBLISHING
from geoexam.store import to_json

Terms = Literal["open", "non_commercial", "unrecognised"]

_VERSION = r"(-?v?\d+(-\d+)?)?(-igo)?"
_OPEN = re.compile(
    rf"(cc0|cc-by(-sa)?|odbl|odc-by|pddl|cdla-(permissive|sharing)|ogl-uk|etalab|mit|apache){_VERSION}"
    r"|(licenseref-)?public-domain|copernicus|licenseref-(copernicus-(dem|ems)|swisstopo)"
)
_NON_COMMERCIAL = re.compile(rf"cc-by-nc(-sa)?{_VERSION}")


@cache
def terms_of(licence: str, vouched: tuple[str, ...] = ()) -> Terms:
    """Whether a licence is known to allow sharing, and for any use. Of several, the strictest decides."""
    taken = set(map(slug, vouched))
    parts = [] if slug(licence) in taken else [slug(part) for part in licence.split(" AND ")]
    restricted = [part for part in parts if part not in taken and not _OPEN.fullmatch(part)]
    if not restricted:
        return "open"
    return "non_commercial" if all(map(_NON_COMMERCIAL.fullmatch, restricted)) else "unrecognised"


def terms_by_licence(questions: Iterable[Question], vouched: tuple[str, ...]) -> dict[str, Terms]:
    names = set()
    for provenance in (question.provenance for question in questions):
        names |= {chip.license for chip in (*provenance.chips, provenance.evidence.withheld) if chip}
        names |= {one.license for one in provenance.evidence.labels}
    return {name: terms_of(name, vouched) for name in sorted(names)}


class Licences(Filter):
    def exclude(self, question: Question) -> str | None:
        if self.cut.workspace.settings.publishing.allow_non_commercial:
            return None
        return next((f"{terms}_licence" for terms in self._terms([question]).values() if terms != "open"), None)

    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        return {"commercial_use": self._commercial_use(released)}

    def _commercial_use(self, released: Sequence[Question]) -> Gate:
        if doubtful := [licence for licence, terms in self._terms(released).items() if terms != "open"]:
            detail = f"Not required. Non-commercial or unrecognised licences: {', '.join(doubtful)}."
            return Gate(passed=None, detail=detail)
        return Gate(passed=True, detail="By its name, the licence of every source allows it.")

    def files(self) -> Mapping[str, bytes]:
        return {PUBLISHING: to_json(self.cut.workspace.settings.publishing, indent=1).encode()}

    def _terms(self, questions: Iterable[Question]) -> dict[str, Terms]:
        return terms_by_licence(questions, self.cut.workspace.settings.publishing.open_licenses)
