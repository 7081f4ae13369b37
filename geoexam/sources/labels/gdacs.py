"""GDACS: floods, fires and earthquakes with an orange or red alert. Its outlines are never maps of the damage."""

import re
from functools import partial
from typing import Any

import shapely
from shapely.geometry import mapping

from geoexam.cities.countries import country_code
from geoexam.geo import ground
from geoexam.records import City
from geoexam.sources import http
from geoexam.sources.labels import downloads, events
from geoexam.sources.labels.fetching import understood
from geoexam.sources.snapshots import Feature
from geoexam.workspace import Workspace

NAME = "GDACS"
LICENSE = "LicenseRef-GDACS"
CREDIT = "Global Disaster Alert and Coordination System, United Nations and European Commission"
_KINDS = {"FL": "flood", "WF": "fire", "EQ": "earthquake"}
_PAGE_SIZE = 100
_PASSING = (400,)
"""It answers valid queries so at times."""
_DAMAGING_INTENSITY = 6
_CENTRE_RADIUS_M = 25_000


def features(workspace: Workspace, city: City, area: shapely.Geometry) -> list[Feature]:
    settings = workspace.settings.labels.gdacs
    base, country, found = settings.url.rstrip("/"), country_code(city), []
    with understood(base):
        for entry in downloads.daily(
            workspace, (base, settings.first_year), partial(_alerts, base, settings.first_year)
        ):
            alert, (lon, lat) = entry["properties"], entry["geometry"]["coordinates"][:2]
            countries = [affected["iso3"] for affected in alert.get("affectedcountries") or []]
            if not (events.is_near(lon, lat, area) or (alert["eventtype"] == "FL" and country in countries)):
                continue
            asked = {key: alert[key] for key in ("eventtype", "eventid", "episodeid")}
            outlines = downloads.daily(workspace, (base, asked), partial(_outlines, base, asked))
            part = events.within(area, outlines or [_around(lon, lat)])
            code, kind = f"GDACS-{alert['eventid']}", _KINDS[alert["eventtype"]]
            found += events.event(code, kind, alert["name"], alert["fromdate"], part, "approximate")
    return found


def probe(workspace: Workspace) -> str:
    base = workspace.settings.labels.gdacs.url.rstrip("/")
    with understood(base):
        return f"{len(_page(base, downloads.today().year - 1, 1, retries=0))} alerts on the first page"


def _alerts(base: str, first_year: int) -> list[Any]:
    alerts: dict[tuple[str, int], Any] = {}
    number = 1
    while page := _page(base, first_year, number):
        before = len(alerts)
        alerts |= {(entry["properties"]["eventtype"], entry["properties"]["eventid"]): entry for entry in page}
        if len(page) < _PAGE_SIZE:
            break
        if len(alerts) == before:
            raise ValueError("it gives the same page again, so the list is not whole")
        number += 1
    return [entry for (kind, _), entry in alerts.items() if kind in _KINDS]


def _page(base: str, first_year: int, number: int, retries: int = http.RETRIES) -> list[Any]:
    params = {
        **{"eventlist": ";".join(_KINDS), "alertlevel": "Orange;Red", "pageSize": _PAGE_SIZE, "pageNumber": number},
        **{"fromDate": f"{first_year}-01-01", "toDate": downloads.today().isoformat()},
    }
    reply = http.request("GET", f"{base}/events/geteventlist/SEARCH", params=params, retries=retries, passing=_PASSING)
    return [] if reply.status_code == 204 else list(http.json_of(reply)["features"])


def _outlines(base: str, asked: dict[str, Any]) -> list[Any]:
    reply = http.request("GET", f"{base}/polygons/getgeometry", params=asked, passing=_PASSING)
    shapes = [] if reply.status_code == 204 else http.json_of(reply)["features"]
    return [entry["geometry"] for entry in shapes if entry["geometry"] and _is_affected(entry["properties"])]


def _is_affected(properties: dict[str, Any]) -> bool:
    name = properties.get("Class") or ""
    if name.startswith("Poly_SMPInt"):
        intensity = re.search(r"\d+(\.\d+)?", properties.get("polygonlabel") or name)
        return intensity is not None and float(intensity[0]) >= _DAMAGING_INTENSITY
    return name in ("Poly_Affected", "Poly_area")


def _around(lon: float, lat: float) -> Any:
    lons, lats, _ = ground.GEOD.fwd([lon] * 24, [lat] * 24, list(range(0, 360, 15)), [_CENTRE_RADIUS_M] * 24)
    return mapping(ground.wrap(ground.unwrap(shapely.multipoints(list(zip(lons, lats, strict=True)))).convex_hull))
