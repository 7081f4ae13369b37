"""The Overpass API, by its operators' rules: one request at a time, a pause after a refusal, a daily allowance."""

import logging
import time
from pathlib import Path
from typing import Any

import shapely
import tenacity
from pydantic import ValidationError

from geoexam.errors import SourceError
from geoexam.records import Record
from geoexam.sources import http
from geoexam.sources.labels import downloads, osm_elements
from geoexam.sources.labels.fetching import understood
from geoexam.sources.labels.osm_elements import Element, OsmReading, OsmRequest, Points
from geoexam.sources.labels.osm_tags import conditions
from geoexam.sources.labels.wanted import sides
from geoexam.store import digest, write_atomic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
PAUSE_S = 30.0
_TIMEOUT_S = 180
_ATTEMPTS = 2
"""The server refuses a query that it has lately been sent three times, and the next run needs a try too."""
_REQUESTS_PER_DAY = 10_000
_FIRST_YEAR = 2012
"""Its history starts in the autumn of this year."""
_MAX_BOXES = 30
_KINDS = (("way", ""), ("rel", '["type"~"^multipolygon$"]'))
"""The server applies a pattern to what lies in the box, but looks up `"key"="value"` in the whole planet's index."""
OTHERWISE = 'Try again later, or set source = "geofabrik" under [labels.osm].'


class OverLimitError(SourceError):
    """Today's allowance is spent, or a query needs more time or memory than the server gives."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {OTHERWISE}")
        self.reason = reason


class _Usage(Record):
    day: str
    requests: int = 0
    megabytes: float = 0
    quiet_until: float = 0


def read(workspace: Workspace, request: OsmRequest) -> OsmReading:
    with understood(workspace.settings.labels.osm.overpass_url):
        reply = _ask(workspace, query(request), _ATTEMPTS)
        elements = [element for entry in reply["elements"] if (element := _element(entry))]
        latest = reply["osm3s"]["timestamp_osm_base"][:10]
    return OsmReading(elements, min(latest, day_of(request) or latest), request.area)


def probe(workspace: Workspace) -> str:
    with understood(workspace.settings.labels.osm.overpass_url):
        reply = _ask(workspace, "[out:json][timeout:10];node(1);out ids;", attempts=1)
        return f"Overpass has data of {reply['osm3s']['timestamp_osm_base']}"


def day_of(request: OsmRequest) -> str | None:
    """The past day whose map is wanted, or None for today's."""
    if request.year is None or request.year >= downloads.today().year:
        return None
    return f"{max(request.year, _FIRST_YEAR)}-12-31"


def is_of_a_past_year(day: str | None) -> bool:
    """Whether a layer's date is one that `day_of` gives."""
    return bool(day and day.endswith("-12-31") and day < downloads.today().isoformat())


def query(request: OsmRequest) -> str:
    """Each statement with a box reads all that lies in it, and its history too. So that is read once, and filtered."""
    when = f'[date:"{day}T23:59:59Z"]' if (day := day_of(request)) else ""
    read = [f"{kind}{only}{box};" for box in _boxes(request) for kind, only in _KINDS]
    lines = [f"[out:json][timeout:{_TIMEOUT_S}]{when};", "(", *read, ")->.all;"]
    if request.landmark_tags:
        lines += ["(", *(f'{kind}.all["wikidata"];' for kind, _ in _KINDS), ")->.named;"]
    wanted = {"all": request.tags, "named": request.landmark_tags}
    picked = [f"{kind}.{name}{text};" for name, tags in wanted.items() for text in _filters(tags) for kind, _ in _KINDS]
    return "\n".join([*lines, "(", *picked, ");", "out geom qt;"])


def _boxes(request: OsmRequest) -> list[str]:
    """One box around scattered patches would hold every building of the city between them."""
    areas = sides(request.area)
    patches = [patch for area in areas for patch in shapely.get_parts(area)]
    if request.in_patches and len(patches) <= _MAX_BOXES:
        areas = patches
    return [f"({s:.7f},{w:.7f},{n:.7f},{e:.7f})" for w, s, e, n in (area.bounds for area in areas)]


def _filters(texts: tuple[str, ...]) -> list[str]:
    return [
        f'["{key}"~"^({"|".join(sorted(values))})$"]' if values else f'["{key}"]'
        for key, values in conditions(*texts).items()
    ]


def _ask(workspace: Workspace, text: str, attempts: int) -> Any:
    url = workspace.settings.labels.osm.overpass_url
    # It has no wait, since `_send` keeps the pause that a refusal earns.
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_busy), stop=tenacity.stop_after_attempt(attempts), reraise=True
    )
    try:
        with workspace.locked("overpass"):
            reply = retrying(_send, workspace, text)
    except http.HttpError as error:
        raise SourceError(f"{error} {OTHERWISE}") from None
    if remark := reply.get("remark"):
        reason = f"{http.redact(url)} did not finish the query: {remark!s:.200}"
        if "timed out" in remark or "out of memory" in remark:
            raise OverLimitError(reason)
        raise SourceError(f"{reason} {OTHERWISE}")
    return reply


def _is_busy(error: BaseException) -> bool:
    return type(error) is http.HttpError and error.status in (None, 429, 502, 503, 504)


def _send(workspace: Workspace, text: str) -> Any:
    """One request. What it used, and any pause that it earned, is written down for the other workers."""
    settings = workspace.settings.labels.osm
    ledger = workspace.root / "data" / "locks" / f"overpass-{digest(settings.overpass_url)}.json"
    usage = _usage(ledger)
    if usage.megabytes >= settings.overpass_mb_per_day or usage.requests >= _REQUESTS_PER_DAY:
        raise OverLimitError(f"Today's allowance at Overpass is spent ({usage.megabytes:.0f} MB).")
    wait = usage.quiet_until - time.time()
    if wait > http.MAX_WAIT_S:
        raise SourceError(f"Overpass has asked for a pause of {wait:.0f} s more. {OTHERWISE}")
    if wait > 0:
        log.info("Waiting %.0f s, as Overpass asks after a refusal", wait)
        time.sleep(wait)
    changes: dict[str, float] = {"requests": usage.requests + 1}
    try:
        reply = http.request("POST", settings.overpass_url, data={"data": text}, retries=0, timeout=_TIMEOUT_S + 30)
        changes["megabytes"] = usage.megabytes + len(reply.content) / 1e6
        return http.json_of(reply)
    except http.HttpError as error:
        if not isinstance(error, http.UnreachableError) and error.status not in (200, 400):
            changes["quiet_until"] = time.time() + max(PAUSE_S, error.wait_s or 0)
        raise
    finally:
        write_atomic(ledger, usage.model_copy(update=changes).model_dump_json())


def _usage(ledger: Path) -> _Usage:
    day = downloads.today().isoformat()
    try:
        usage = _Usage.model_validate_json(ledger.read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Usage(day=day)
    return usage if usage.day == day else _Usage(day=day, quiet_until=usage.quiet_until)


def _element(entry: dict[str, Any]) -> Element | None:
    tags = entry.get("tags", {})
    if entry["type"] == "way":
        return osm_elements.way(entry["id"], tags, _points(entry["geometry"]))
    if tags.get("type") != "multipolygon":
        return None
    members = [_points(member.get("geometry", [])) for member in entry["members"] if member["type"] == "way"]
    return osm_elements.multipolygon(entry["id"], tags, members)


def _points(geometry: list[Any]) -> Points:
    return [point and (point["lon"], point["lat"]) for point in geometry]
