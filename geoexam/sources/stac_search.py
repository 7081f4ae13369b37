"""Finds STAC items, in an API or a static catalogue. The result is whole, or there is a `SourceError`."""

import json
import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import shapely
from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.io.paths import inside
from geoexam.records import Bounds
from geoexam.settings.imagery import ImagerySettings
from geoexam.sources import http
from geoexam.sources.stac_items import in_utc

Item = dict[str, Any]
Period = tuple[date, date]
"""The first and last day, in UTC."""
Where = Mapping[str, Mapping[str, Any]]
"""Conditions on properties, as in STAC's query extension: `{"eo:cloud_cover": {"lt": 20}}`."""
LinksOf = Callable[[Item], Sequence[Item]]
"""Of a file of a static catalogue, the links that are worth following."""

PAGE_SIZES = (100, 25, 5)
"""An oversized reply fails as a bare 500, or times out, so such a search starts again with smaller pages."""
_TOKEN_MARGIN_S = 120
"""Each request is signed anew, so a token need only outlast one and its retries."""
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{"eq": operator.eq, "neq": operator.ne, "in": lambda value, allowed: value in allowed},
    **{"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge},
}
_tokens: dict[str, Any] = {}
_tokens_lock = threading.Lock()


def search(
    url: str,
    collection: str | None,
    area: shapely.Geometry | None,
    period: Period | None = None,
    where: Where | None = None,
    ids: Sequence[str] = (),
    links_of: LinksOf = lambda document: document["links"],
) -> list[Item]:
    """The items, by id, that share ground with `area` (see `ground.area_of`). Their hrefs are absolute and unsigned."""
    wanted = _Wanted(collection, area, period, where or {}, tuple(ids))
    try:
        root = _read(url)
        endpoint = _search_link(root)
        items = _from_api(url, root, endpoint, wanted) if endpoint else _from_files(url, root, wanted, links_of)
        found = {item["id"]: item for item in items if wanted.matches(item)}
    except (LookupError, TypeError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        raise SourceError(
            f"{http.redact(url)} did not answer as a STAC catalogue does ({http.redact(repr(error))}). "
            "Check the address."
        ) from None
    return [found[name] for name in sorted(found)]


def probe(url: str, collection: str | None) -> Item | None:
    """Any one item of an API's collection, or None if `url` is a static catalogue."""
    root = _read(url)
    if not isinstance(root, dict) or "stac_version" not in root:
        raise SourceError(f"{http.redact(url)} is not a STAC catalogue. Check the address.")
    endpoint = _search_link(root)
    if endpoint is None:
        return None
    asked = ItemSearch(
        urljoin(url, endpoint["href"]),
        method=endpoint.get("method", "GET"),
        stac_io=_Transport(),
        collections=[collection] if collection else None,
        limit=1,
    )
    if item := next(asked.items_as_dicts(), None):
        return _absolute(item, url)
    raise SourceError(f"{http.redact(url)} has no item in the collection {collection}. Check its name.")


def boxes_of(area: shapely.Geometry) -> list[Bounds]:
    """One box on each side of the antimeridian, since few servers take one across it."""
    west, south, east, north = area.bounds
    if east <= 180:
        return [(west, south, east, north)]
    return [*([(west, south, 180, north)] if west < 180 else []), (max(west, 180) - 360, south, east - 360, north)]


def period_of(item: Item) -> Period:
    properties = item["properties"]
    first, last = (properties.get("datetime") or properties[key] for key in ("start_datetime", "end_datetime"))
    return in_utc(first).date(), in_utc(last).date()


def sign(settings: ImagerySettings, href: str) -> str:
    """A Planetary Computer href that can be read now; any other is returned as it is. Never store or log the result."""
    parts = urlsplit(href)
    host, storage = parts.hostname or "", settings.planetary_computer_storage
    if host != storage and not host.endswith(f".{storage}"):
        return href
    # The client's own request has no time-out, and retries for minutes.
    from planetary_computer.sas import SASToken
    from planetary_computer.settings import Settings

    url = f"{settings.planetary_computer_tokens.rstrip('/')}/{host.split('.')[0]}/{parts.path.split('/')[1]}"
    with _tokens_lock:
        held = _tokens.get(url)
        if held is None or held.ttl() < _TOKEN_MARGIN_S or http.take_refusal(held.token):
            key = Settings.get().subscription_key
            headers = {"Ocp-Apim-Subscription-Key": key} if key else {}
            reply = http.get_json(url, headers=headers, retries=http.PATIENT_RETRIES)
            try:
                _tokens[url] = SASToken(**reply)
            except (TypeError, ValueError):
                raise SourceError(f"{url} answered without a token. Check planetary_computer_tokens.") from None
        return str(_tokens[url].sign(parts._replace(query="").geturl()).href)


@dataclass(frozen=True)
class _Wanted:
    collection: str | None
    area: shapely.Geometry | None
    period: Period | None
    where: Where = field(default_factory=dict)
    ids: tuple[str, ...] = ()

    def matches(self, item: Item) -> bool:
        """Servers ignore filters that they do not know, so each is applied again here."""
        properties = item["properties"]
        return (
            (not self.collection or item.get("collection", self.collection) == self.collection)
            and (not self.ids or item["id"] in self.ids)
            and (self.period is None or self._meets(*period_of(item)))
            and all(
                properties.get(name) is not None and _TESTS[test](properties[name], value)
                for name, tests in self.where.items()
                for test, value in tests.items()
            )
            and (self.area is None or bool(item["geometry"] and self.area.intersects(ground.area_of(item["geometry"]))))
        )

    def may_be_in(self, catalogue: Item) -> bool:
        if catalogue.get("type") != "Collection" or self.area is None:
            return True
        boxes = [box if len(box) == 4 else [*box[:2], *box[3:5]] for box in catalogue["extent"]["spatial"]["bbox"]]
        # Some catalogues list their parts without the overall box that should come first.
        return any(ground.wrap(self.area).intersects(ground.bbox_area(*box)) for box in boxes)

    def _meets(self, first: date, last: date) -> bool:
        return self.period is None or (first <= self.period[1] and last >= self.period[0])


class _Transport(StacApiIO):
    """Sends pystac-client's requests through `http`."""

    def __init__(self, retries: int = 1) -> None:
        super().__init__()
        self.pages, self.retries = 0, retries

    def request(
        self, href: str, method: str | None = None, headers: dict[str, str] | None = None, parameters: Any = None
    ) -> str:
        self.pages += 1
        limits.SEARCH_PAGES.require(self.pages, http.redact(href), SourceError)
        sent = {"json": parameters} if method == "POST" else {"params": parameters}
        page = http.json_of(http.request(method or "GET", href, headers=headers, retries=self.retries, **sent))
        if not isinstance(page.get("features"), list):  # The client would take this for the last page.
            raise SourceError(f"{http.redact(href)} answered a search without a list of items.")
        return json.dumps(page)


def _search_link(root: Item) -> Item | None:
    links = [link for link in root["links"] if link["rel"] == "search"]
    return min(links, key=lambda link: link.get("method") != "POST", default=None)


def _from_api(url: str, root: Item, endpoint: Item, wanted: _Wanted) -> list[Item]:
    can_query = any(name.endswith("item-search#query") for name in root.get("conformsTo", []))
    period = wanted.period and f"{wanted.period[0]}T00:00:00Z/{wanted.period[1]}T23:59:59Z"
    boxes: Sequence[Bounds | None] = [None] if wanted.area is None else boxes_of(wanted.area)

    def pages(box: Bounds | None, limit: int) -> Iterator[Item]:
        found = ItemSearch(
            urljoin(url, endpoint["href"]),
            method=endpoint.get("method", "GET"),
            stac_io=_Transport(http.RETRIES if limit == PAGE_SIZES[-1] else 1),
            limit=limit,
            collections=[wanted.collection] if wanted.collection else None,
            ids=wanted.ids or None,
            bbox=box,
            datetime=period,
            query={name: dict(tests) for name, tests in wanted.where.items()} if can_query else None,
        )
        return found.items_as_dicts()

    for limit in PAGE_SIZES:
        try:
            return [_absolute(item, url) for box in boxes for item in pages(box, limit)]
        except http.HttpError as error:
            may_pass = error.status in (None, 429) or (error.status or 0) >= 500
            if limit == PAGE_SIZES[-1] or not may_pass or isinstance(error, http.UnreachableError):
                raise
    raise AssertionError("the last page size returns or raises")


def _from_files(url: str, root: Item, wanted: _Wanted, links_of: LinksOf) -> Iterator[Item]:
    """Walks a static catalogue, leaving out collections that lie elsewhere. Items inherit their parents' terms."""
    seen, level = {url}, [(url, root, dict[str, Any]())]
    with ThreadPoolExecutor(8) as pool:
        while level:
            ahead = {}
            for address, document, terms in level:
                if document.get("type") == "Feature":
                    document["properties"] = terms | document["properties"]
                    yield _absolute(document, address)
                elif wanted.may_be_in(document):
                    own = {name: document[name] for name in ("license", "providers") if document.get(name)}
                    for link in links_of(document):
                        if link["rel"] in ("child", "item") and (target := urljoin(address, link["href"])) not in seen:
                            _require_own(url, address, target)
                            ahead[target] = terms | own
            seen |= set(ahead)
            limits.CATALOGUE_FILES.require(len(seen), http.redact(url), SourceError)
            level = list(zip(ahead, pool.map(_read, ahead), ahead.values(), strict=True))


def path_of(url: str) -> Path:
    """Of a `file:` address."""
    return Path(url2pathname(urlsplit(url).path))


def _require_own(root: str, parent: str, target: str) -> None:
    """Only a catalogue's file on disk may link to one on disk, and only within the catalogue's folder."""
    if target.startswith("file:") and not (
        parent.startswith("file:") and inside(path_of(root).parent, path_of(target))
    ):
        raise SourceError(
            f"{http.redact(parent)} links to {target}, outside the catalogue. "
            "Name a catalogue whose folder holds all its files."
        )


def _read(url: str) -> Any:
    if not url.startswith("file:"):
        return http.get_json(url)
    path = path_of(url)
    try:
        limits.TEXT.require_file(path, error=SourceError)
        return limits.parse_json(path.read_bytes(), path, SourceError)
    except (OSError, ValueError) as error:
        raise SourceError(f"Cannot read the catalogue file {path}: {error}") from None


def _absolute(item: Item, address: str) -> Item:
    own = next((link["href"] for link in item.get("links", []) if link["rel"] == "self"), "")
    for asset in item["assets"].values():
        asset["href"] = urljoin(
            own if own.startswith("http") and address.startswith("http") else address, asset["href"]
        )
    return item
