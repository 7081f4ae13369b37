import json
from datetime import date

import pytest
import shapely

from geoexam.errors import SourceError
from geoexam.geo import ground
from geoexam.io import limits
from geoexam.sources import http
from geoexam.sources.stac_search import search
from tests.support.catalogue import TILE, Catalogue, Tile
from tests.support.server import Reply

HOSTS = ("https://earth-search.aws.element84.com/v1", "https://planetarycomputer.microsoft.com/api/stac/v1")


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    with Catalogue(tmp_path) as running:
        yield running


@pytest.fixture
def recorded(shared, catalogue):
    def read(name):
        text = (shared / "recorded" / f"{name}.json").read_text()
        return json.loads(text.replace(HOSTS[0], catalogue.stac).replace(HOSTS[1], catalogue.stac))

    return read


def fill(catalogue, count):
    for number in range(count):
        catalogue.add("c", f"{number:03}", "2023-05-01", TILE, {}, rank=number)


def test_a_next_link_may_lead_to_an_empty_page(catalogue, recorded):
    catalogue.routes["/stac"] = recorded("es_root")
    catalogue.script("/stac/search", recorded("es_search_page1"), recorded("es_search_page2_empty"))
    assert len(search(catalogue.stac, None, None)) == 2
    assert "next" in catalogue.asked("/stac/search")[1].json


def test_a_filter_that_the_server_ignores_is_applied_here(catalogue, recorded):
    page = recorded("es_search_cql2_ignored") | {"links": []}
    catalogue.routes |= {"/stac": recorded("es_root"), "/stac/search": page}
    found = search(catalogue.stac, None, None, where={"eo:cloud_cover": {"lte": 40}})
    assert 0 < len(found) < len(page["features"])
    assert all(item["properties"]["eo:cloud_cover"] <= 40 for item in found)
    assert catalogue.log[-1].json["query"] == {"eo:cloud_cover": {"lte": 40}}


def test_recorded_pages_are_joined_and_a_lost_one_fails_the_search(catalogue, recorded):
    first, second = recorded("pc_search_naip_page1"), recorded("pc_search_naip_page2")
    catalogue.routes["/stac"] = recorded("pc_root")
    catalogue.script("/stac/search", first, second | {"links": []})
    assert len(search(catalogue.stac, "naip", None)) == 20
    catalogue.routes["/stac/search"] = lambda request: Reply(status=500) if "token" in request.json else first
    with pytest.raises(SourceError, match="500"):
        search(catalogue.stac, "naip", None)


@pytest.mark.parametrize("fault", [Reply(status=500), Reply(status=429), Reply(b"x" * 99, cut_at=9)])
def test_pages_get_smaller_after_a_fault(catalogue, fault):
    fill(catalogue, 60)
    catalogue.routes["/stac/search"] = lambda asked: fault if asked.json["limit"] > 30 else catalogue.search(asked)
    assert len(search(catalogue.stac, "c", TILE.outline())) == 60


@pytest.mark.parametrize("page", [{"message": "Too busy"}, "<html>", [], {"features": [{"id": "a"}]}])
def test_an_odd_reply_is_never_taken_for_nothing(catalogue, page):
    catalogue.routes["/stac/search"] = page
    with pytest.raises(SourceError):
        search(catalogue.stac, "c", TILE.outline())


def test_rustac_is_sent_no_filter_that_it_lacks_and_the_antimeridian_in_two_boxes(catalogue):
    fill(catalogue, 120)
    for name, lon in (("west", 179.98), ("east", -179.98), ("far", 170)):
        catalogue.add("c", name, "2023-05-01", Tile.over(shapely.Point(lon, -17).buffer(0.01)), {})
    across = ground.area_of(ground.to_geojson(ground.bbox_area(179.9, -17.1, -179.9, -16.9)))
    with catalogue.rustac():
        day = date(2023, 5, 1)
        assert len(search(catalogue.stac, "c", TILE.outline(), (day, day), {"rank": {"gte": 10}})) == 110
        assert search(catalogue.stac, "c", TILE.outline(), (date(2023, 5, 2), date(2024, 1, 1))) == []
        assert [item["id"] for item in search(catalogue.stac, "c", across)] == ["east", "west"]
        assert [item["id"] for item in search(catalogue.stac, "c", TILE.outline(), ids=["007"])] == ["007"]


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_static_catalogue_is_walked_where_it_meets_the_area(catalogue, tmp_path, on_disk):
    def collection(box, *links):
        extent = {"spatial": {"bbox": [box]}}
        return {"type": "Collection", "license": "CC-BY-4.0", "extent": extent, "links": list(links)}

    children = [{"rel": "child", "href": f"./{name}.json"} for name in ("near", "far", "catalog")]
    item = catalogue.add("c", "one", "2023-05-01", TILE, {"visual": {"href": "./one.tif"}})
    files = {
        "catalog": {"type": "Catalog", "links": children},
        "near": collection(TILE.outline().bounds, {"rel": "item", "href": "one.json"}),
        "far": collection([0, 0, 1, 1], {"rel": "item", "href": "absent.json"}),
        "one": item,
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    base = tmp_path.as_uri() if on_disk else catalogue.url
    (found,) = search(f"{base}/catalog.json", None, TILE.outline())
    assert (found["assets"]["visual"]["href"], found["properties"]["license"]) == (f"{base}/one.tif", "CC-BY-4.0")
    (tmp_path / "one.json").unlink()
    with pytest.raises(SourceError, match=r"one\.json"):
        search(f"{base}/catalog.json", None, TILE.outline())


def test_a_catalogue_on_the_web_cannot_link_to_the_disk(catalogue, tmp_path):
    (tmp_path / "one.json").write_text(json.dumps(catalogue.add("c", "one", "2023-05-01", TILE, {})))
    catalogue.routes["/catalog.json"] = {"links": [{"rel": "item", "href": (tmp_path / "one.json").as_uri()}]}
    with pytest.raises(SourceError):
        search(f"{catalogue.url}/catalog.json", None, None)


def test_endless_pages_end_the_search(catalogue, monkeypatch):
    monkeypatch.setattr(limits.SEARCH_PAGES, "most", 4)
    fill(catalogue, 1)
    catalogue.routes["/stac/search"] = {
        "features": catalogue.items,
        "links": [{"rel": "next", "href": f"{catalogue.stac}/search"}],
    }
    with pytest.raises(SourceError, match="limit of 4 pages"):
        search(catalogue.stac, "c", None)
