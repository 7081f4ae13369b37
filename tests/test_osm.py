"""OpenStreetMap by Overpass and from extracts."""

import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import osmium
import pytest
import shapely
from shapely import wkb

from geoexam.errors import InputError, SourceError
from geoexam.io.bundle import bundled
from geoexam.sources import labels
from geoexam.sources.labels import osm_elements, osm_extract, osm_tags, overpass
from geoexam.sources.labels.osm_elements import OsmRequest
from geoexam.sources.snapshots import read_features
from tests.support import label_providers as fake
from tests.support.label_providers import TOWN, city_at, features_of, scene_of
from tests.support.server import Reply

server, using = fake.server, fake.using
HELSINKI = bundled("data") / "sample/helsinki/helsinki.osm.pbf"
CENTRE = (24.936, 60.165, 24.953, 60.179)
MONACO = (7.41, 43.724, 7.44, 43.751)
OVERPASS = "/labels/overpass"


def source(text):
    return f"source = {json.dumps(str(text))}"


def as_overpass(path):
    """An extract's elements as `out geom` gives them."""
    ways, elements = {}, []
    for found in (
        osmium.FileProcessor(path)
        .with_locations()
        .with_filter(osmium.filter.EntityFilter(osmium.osm.WAY | osmium.osm.RELATION))
    ):
        entry = {"id": found.id, "tags": dict(found.tags)}
        if found.is_way():
            ways[found.id] = [{"lat": n.lat, "lon": n.lon} if n.location.valid() else None for n in found.nodes]
            elements.append({**entry, "type": "way", "geometry": ways[found.id]})
        else:
            members = [{"type": "way", "geometry": ways.get(m.ref, [])} for m in found.members if m.type == "w"]
            elements.append({**entry, "type": "relation", "members": members})
    return elements


def fetch(workspace, bounds, day="2023-06-01"):
    return labels.fetch_layers(workspace, city_at(bounds), [scene_of(bounds, day, 0.6)])


def both_ways(server, using, path, bounds):
    server.routes[OVERPASS] = fake.overpass(as_overpass(path))
    workspace = using("osm", osm=source(path))
    layers = fetch(workspace, bounds)
    assert [layer.digest for layer in fetch(using("osm", name="overpass"), bounds)] == [
        layer.digest for layer in layers
    ]
    return workspace, layers


def test_helsinki_is_the_same_by_overpass_and_from_its_extract(server, using):
    workspace, layers = both_ways(server, using, HELSINKI, CENTRE)
    assert all(layer.date.startswith("2019") and layer.complete is None for layer in layers)
    assert Counter(found.label_class for found in features_of(workspace, layers, "objects"))["building"] > 300
    assert {"major_road", "road"} <= {found.label_class for found in features_of(workspace, layers, "map")}


def test_monaco_has_its_landmarks_and_the_sea_on_the_right(shared, server, using):
    path = shared / "samples/osm-extracts/monaco.osm.pbf"
    workspace, layers = both_ways(server, using, path, MONACO)
    assert {layer.date for layer in layers} == {"2023-12-26"}
    assert "stadium" in {found.label_class for found in features_of(workspace, layers, "landmarks")}
    assert "coastline" in {found.label_class for found in features_of(workspace, layers, "map")}
    request = OsmRequest(shapely.box(*MONACO), ("natural=coastline",))
    coast = [element.geometry for element in osm_extract.read(workspace, request, str(path)).elements]
    shore = max(
        shapely.get_parts(shapely.line_merge(shapely.MultiLineString(coast), directed=True)), key=shapely.length
    )
    assert shore.length > 0.9 * sum(line.length for line in coast if not line.is_closed)
    assert shore.coords[0] < shore.coords[-1]


@pytest.mark.parametrize("large_from", [0, 10**9])
def test_buildings_equal_those_that_libosmium_assembles(using, server, monkeypatch, large_from):
    monkeypatch.setattr(osm_extract, "_LARGE_FILE_BYTES", large_from)
    box, factory = shapely.box(*CENTRE), osmium.geom.WKBFactory()
    areas = osmium.FileProcessor(HELSINKI).with_areas().with_filter(osmium.filter.KeyFilter("building"))
    theirs = {
        f"{'way' if area.from_way() else 'relation'}/{area.orig_id()}": wkb.loads(factory.create_multipolygon(area))
        for area in areas
        if area.is_area() and area.num_rings()[0]
    }
    ours = osm_extract.read(using("osm"), OsmRequest(box, ("building",)), str(HELSINKI)).elements
    assert {element.id for element in ours} == {name for name, outline in theirs.items() if outline.intersects(box)}
    assert all((element.geometry ^ theirs[element.id]).area < 1e-14 for element in ours)
    assert any(shapely.get_num_interior_rings(element.geometry) for element in ours)


def test_multipolygons_keep_their_holes_and_must_close():
    halves = [[(0, 0), (4, 0), (4, 4)], [(0, 0), (0, 4), (4, 4)]]
    hole = [(1, 1), (2, 1), (2, 2), (1, 2), (1, 1)]
    assert osm_elements.multipolygon(1, {}, [*halves, hole]).geometry.area == 15
    beside = [(x + 1, y) for x, y in hole]
    assert osm_elements.multipolygon(1, {}, [*halves, hole, beside]).geometry.area == 14
    assert osm_elements.multipolygon(1, {}, [halves[0], hole]) is None


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        *[("4", 4), ("4 m", 4), ("1.35", 1.35), ("7'4\"", 2.24), ("6m", 6), ("3,5", 3.5), ("12' 6\"", 3.81)],
        *[("9 metres", 9), ("9 Meters", 9), ("100 ft", 30.48)],
        *[(text, None) for text in ("3;4", "3-5", "3,4,5", "1,200", "~9", "tall", "", "0", "-3", "nan", "1e2", "5000")],
    ],
)
def test_heights(text, metres):
    assert osm_tags.height_m(text) == metres


def test_only_what_shows_from_above_is_an_object(server, using):
    town = fake.Town(server, TOWN)
    tagged = [
        {"building": "yes", "height": "30 ft", "name": "Talo", "name:en": "House"},
        {"building": "yes", "man_made": "storage_tank"},
        {"natural": "water"},
        *({"building": value} for value in ("no", "construction", "demolished")),
        *({"building": "yes", **tag} for tag in ({"location": "underground"}, {"layer": "-1"}, {"demolished": "yes"})),
        *({"leisure": "swimming_pool", key: "yes"} for key in ("indoor", "covered")),
        *(
            {"natural": "water", **tag}
            for tag in ({"water": "river"}, {"intermittent": "yes"}, {"amenity": "fountain"})
        ),
        {"natural": "water"},
    ]
    for number, tags in enumerate(tagged):
        town.add(tags, town.box(number / 20, 0.1, number / 20 + 0.02, 0.2))
    town.add({"waterway": "river"}, shapely.LineString([town.at(0.71, 0), town.at(0.71, 1)]))
    server.routes[OVERPASS] = fake.overpass(town.elements)
    workspace = using("osm")
    found = {one.id: (one.label_class, one.tags) for one in features_of(workspace, fetch(workspace, TOWN), "objects")}
    assert found == {
        "way/1": ("building", {"height": "9.14", "name": "House"}),
        "way/2": ("storage_tank", {}),
        "way/3": ("lake", {}),
    }


def test_queries_are_for_the_imagerys_year_and_south_first(server, using):
    fake.Town(server, TOWN).serve_osm()
    scenes = [scene_of(TOWN, "2023-06-01"), scene_of((10.0, 45.0, 10.02, 45.02), "2018-06-01", 0.6)]
    layers = labels.fetch_layers(using("osm"), city_at(TOWN), scenes)
    dated = {layer.name.removeprefix("OpenStreetMap "): layer.date for layer in layers}
    assert (dated["map"], dated["lakes"], dated["small objects"]) == (fake.OSM_DAY, "2023-12-31", "2018-12-31")
    (small,) = (request.form["data"] for request in server.log if 'way.all["building"]' in request.form["data"])
    assert '[date:"2018-12-31T23:59:59Z"]' in small
    assert "(45.0000000,10.0000000,45.0200000,10.0200000)" in small


def test_queries_read_little_more_than_is_wanted(server, using):
    fake.Town(server, TOWN).serve_osm()
    patches = [(10.0, 45.0, 10.001, 45.001), (10.039, 45.029, 10.04, 45.03)]
    labels.fetch_layers(using("osm"), city_at(TOWN), [scene_of(patch, gsd=0.05) for patch in patches])
    queries = [request.form["data"] for request in server.log]
    (small,) = (text for text in queries if 'way.all["building"]' in text)
    boxes = re.findall(r"way\((.*)\)", small)
    assert sorted(tuple(map(float, box.split(","))) for box in boxes) == [(s, w, n, e) for w, s, e, n in patches]
    assert not any('"="' in text for text in queries), "an exact tag is looked up in the whole planet"
    assert sorted(len(re.findall(r"\([\d.,]+\);", text)) for text in queries) == [2, 2, 4], "ways and relations, once"


def test_one_request_at_a_time_and_a_pause_after_429(server, using, monkeypatch):
    monkeypatch.setattr(overpass, "PAUSE_S", 0.3)
    spans = []

    def route(request):
        start = time.time()
        time.sleep(0.02)
        spans.append((start, time.time()))
        return Reply("rate_limited", 429) if len(spans) == 1 else fake.overpass([])(request)

    server.routes[OVERPASS] = route
    workspace = using("osm")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda west: fetch(workspace, (west, 45, west + 0.01, 45.01)), (10, 11, 12)))
    assert len(spans) == 10
    assert all(before[1] <= after[0] for before, after in pairwise(sorted(spans)))
    assert spans[1][0] - spans[0][1] >= 0.3


def test_a_remark_is_a_failure_even_beside_elements(server, using):
    town = fake.Town(server, TOWN)
    town.serve_osm()
    whole, workspace = server.routes[OVERPASS], using("osm", osm=source("overpass"))
    server.routes[OVERPASS] = lambda request: {**whole(request), "remark": "runtime error: Query run out of memory"}
    with pytest.raises(SourceError, match="out of memory"):
        fetch(workspace, TOWN)
    assert not (workspace.root / "data/snapshots").exists()
    server.routes[OVERPASS] = whole
    assert features_of(workspace, fetch(workspace, TOWN), "objects")


def test_recorded_replies(shared, server, using):
    workspace, recorded = using("osm", osm=source("overpass")), shared / "recorded"
    for name, status, message in (("timeout_remark.json", 200, "timed out"), ("bad_request.html", 400, "400")):
        server.routes[OVERPASS] = Reply((recorded / f"overpass_{name}").read_bytes(), status)
        with pytest.raises(SourceError, match=message):
            fetch(workspace, TOWN)
    assert len(server.log) == 6
    server.routes[OVERPASS] = (recorded / "overpass_relation_geom.json").read_bytes()
    layers = fetch(workspace, (6.96, 50.74, 7.08, 50.9))
    assert {layer.date for layer in layers} == {"2016-11-24"}
    assert not any(read_features(workspace.root, layer) for layer in layers), "a route is no area"


def serve_geofabrik(server):
    href = fake.put(server, "helsinki-latest.osm.pbf", HELSINKI.read_bytes())
    regions = {(0, 40, 40, 70): "europe", (24, 60, 26, 61): "helsinki", (24.94, 60.17, 24.95, 60.175): "block"}
    entries = [
        {"geometry": city_at(box).area, "properties": {"urls": {"pbf": href.replace("helsinki", name)}}}
        for box, name in regions.items()
    ]
    for entry in entries[1:]:
        entry["properties"]["parent"] = "europe"
    server.routes["/labels/geofabrik.json"] = {"features": entries}


DUPLICATE = "<p>runtime error: Dispatcher_Client::request_read_and_idx::duplicate_query</p>"


@pytest.mark.parametrize(
    ("reply", "tries", "cause"),
    [
        (Reply(status=504), 2, "504"),
        (Reply(status=429), 2, "429"),
        (Reply(status=406), 1, "406"),
        (DUPLICATE, 1, "duplicate_query"),
        ({"elements": [], "remark": 'runtime error: Query timed out in "query" at line 4'}, 1, "timed out"),
    ],
)
def test_auto_turns_to_the_extract_whatever_overpass_refuses_with(server, using, caplog, reply, tries, cause):
    serve_geofabrik(server)
    workspace, server.routes[OVERPASS] = using("osm"), reply
    assert features_of(workspace, labels.fetch_layers(workspace, city_at(CENTRE), []), "land_use")
    assert cause in caplog.text
    assert set(Counter(request.body for request in server.asked(OVERPASS)).values()) == {tries}


def test_a_map_that_neither_gives_is_asked_for_again(server, using):
    serve_geofabrik(server)
    server.routes[OVERPASS], on_the_edge = Reply(status=406), city_at((24.9, 60.9, 25, 61.02))
    layers = labels.fetch_layers(using("osm"), on_the_edge, [], asking := labels.Asking())
    assert layers and [[layer.theme for layer in one.layers] for one in asking.outages] == [["map"]]


def test_a_refresh_does_not_trade_a_past_years_map_for_todays_extract(server, using):
    serve_geofabrik(server)
    fake.Town(server, CENTRE).serve_osm()
    workspace, city, scenes = using("osm"), city_at(CENTRE), [scene_of(CENTRE)]
    before = labels.fetch_layers(workspace, city, scenes)
    server.routes[OVERPASS] = Reply(status=504)
    after = labels.fetch_layers(workspace, city, scenes, asking := labels.Asking(before, refresh=True))
    assert [old.theme for old, new in zip(before, after, strict=True) if old != new] == ["map"]
    assert [one.held for one in asking.outages] == ["all"]


def test_a_spent_allowance_turns_to_the_smallest_extract(server, using):
    serve_geofabrik(server)
    server.routes[OVERPASS] = fake.overpass([])
    allowance = "overpass_mb_per_day = 1e-6"
    workspace = using("osm", osm=allowance)
    assert features_of(workspace, fetch(workspace, CENTRE), "objects")
    asked = Counter(request.path.removeprefix("/labels/") for request in server.log)
    assert asked == {"overpass": 1, "geofabrik.json": 1, "helsinki-latest.osm.pbf": 1}
    with pytest.raises(SourceError, match=r"allowance.*Geofabrik failed too: No extract"):
        fetch(workspace, TOWN)  # Only a continent holds it.
    with pytest.raises(SourceError, match="allowance"):
        fetch(using("osm", name="strict", osm=f"{allowance}\n{source('overpass')}"), CENTRE)


def test_a_damaged_download_is_fetched_again(server, using):
    href = fake.put(server, "city.osm.pbf", HELSINKI.read_bytes()[:300_000])
    workspace = using("osm", osm=source(href))
    with pytest.raises(SourceError, match=r"Cannot read .*city.osm.pbf"):
        fetch(workspace, CENTRE)
    fake.put(server, "city.osm.pbf", HELSINKI.read_bytes())
    assert labels.probes(workspace)["labels.osm"]()
    assert labels.fetch_layers(workspace, city_at(CENTRE), [])


def test_an_extract_speaks_only_for_its_own_ground(server, using):
    workspace = using("osm", osm=source(HELSINKI))
    assert labels.fetch_layers(workspace, city_at(TOWN), []) == []
    layers = labels.fetch_layers(workspace, city_at((24.9, 60.1, 25.0, 60.2)), [])
    assert "map" not in {layer.theme for layer in layers}
    assert shapely.geometry.shape(layers[0].extent).bounds == pytest.approx((24.935, 60.164, 24.953, 60.179), abs=1e-3)
    with pytest.raises(InputError, match=r"no file .*absent.osm.pbf"):
        fetch(using("osm", name="typo", osm=source("absent.osm.pbf")), TOWN)
