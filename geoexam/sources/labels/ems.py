"""Copernicus EMS Rapid Mapping: activations, with the damage that its analysts outlined."""

from collections import defaultdict
from functools import partial
from typing import Any
from urllib.parse import urljoin

import shapely
from shapely.geometry import mapping

from geoexam.records import City
from geoexam.sources import http
from geoexam.sources.labels import downloads, events
from geoexam.sources.labels.fetching import understood
from geoexam.sources.snapshots import Feature
from geoexam.workspace import Workspace

NAME = "Copernicus EMS"
LICENSE = "LicenseRef-Copernicus-EMS"
CREDIT = "© European Union, Copernicus Emergency Management Service"
_KINDS = {"flood": "flood", "wildfire": "fire", "earthquake": "earthquake", "mass movement": "landslide"}


def features(workspace: Workspace, city: City, area: shapely.Geometry) -> list[Feature]:
    base = workspace.settings.labels.ems.url.rstrip("/")
    found = []
    with understood(base):
        for entry in downloads.daily(workspace, base, partial(_activations, base)):
            centre = shapely.from_wkt(entry["centroid"])
            if city.country in entry["countries"] or centre is None or events.is_near(centre.x, centre.y, area):
                detail = downloads.daily(workspace, (base, entry["code"]), partial(_detail, base, entry["code"]))
                found += _outlined(detail, area) if detail else []
    return found


def probe(workspace: Workspace) -> str:
    base = workspace.settings.labels.ems.url.rstrip("/")
    with understood(base):
        page = http.get_json(f"{base}/public-activations-info/?limit=1", retries=0)
        return f"{page['count']} activations, among them {page['results'][0]['code']}"


def _activations(base: str) -> list[Any]:
    url, seen = f"{base}/public-activations-info/?limit=50", set()
    entries: dict[str, Any] = {}
    while url and url not in seen:
        seen.add(url)
        page = http.get_json(url)
        entries |= {entry["code"]: entry for entry in page["results"]}
        url = page["next"] and urljoin(url, page["next"])
    if len(entries) < page["count"]:
        raise ValueError(f"the list holds {len(entries)} of its {page['count']} activations")
    return list(entries.values())


def _detail(base: str, code: str) -> Any:
    """None for an activation whose details are withheld."""
    reply = http.request("GET", f"{base}/public-activations/", params={"code": code}, accept=(403,))
    if reply.status_code == 403:
        return None
    return {entry["code"]: entry for entry in http.json_of(reply)["results"]}[code]


def _outlined(activation: Any, area: shapely.Geometry) -> list[Feature]:
    """The damage in `area`. Where none of the activation's kind was outlined, the area that was studied stands in."""
    own_kind = _kind(activation["category"])
    mapped: dict[str, list[Any]] = defaultdict(list)
    studied = []
    for aoi in activation["aois"]:
        outline = mapping(shapely.from_wkt(aoi["extent"]))
        if events.within(area, [outline]).is_empty:
            continue
        observed = _observed(aoi)
        for kind, geometry in observed:
            mapped[kind].append(geometry)
        if all(kind != own_kind for kind, _ in observed):
            studied.append(outline)
    code, name, time = activation["code"], activation["name"], activation["eventTime"] or activation["activationTime"]
    found = []
    for kind, outlines in mapped.items():
        found += events.event(code, kind, name, time, events.within(area, outlines), "mapped")
    if own_kind:
        found += events.event(f"{code}-area", own_kind, name, time, events.within(area, studied), "approximate")
    return found


def _observed(aoi: Any) -> list[tuple[str, Any]]:
    """Outlines from delineation and grading products. First estimates are too rough."""
    layers = [layer for product in aoi["products"] if product["type"] in ("DEL", "GRA") for layer in product["layers"]]
    return [
        (kind, feature["geometry"])
        for layer in layers
        if "observedEventA" in layer["name"] and layer.get("json")
        for feature in http.get_json(layer["json"])["features"]
        if feature["geometry"] and (kind := _kind(feature["properties"].get("event_type") or ""))
    ]


def _kind(text: str) -> str | None:
    return next((kind for word, kind in _KINDS.items() if word in text.lower()), None)
