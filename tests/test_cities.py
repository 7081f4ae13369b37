import json
import re
import shutil

import geopandas as gpd
import pytest
import shapely
from shapely.geometry import shape
from typer.testing import CliRunner

from geoexam.cities import add_city, add_place, country_code, find_city, import_cities, list_cities
from geoexam.cities.areas import bounds_of, parse_bbox
from geoexam.cities.gazetteer import look_up
from geoexam.cities.listing import default_cities
from geoexam.cities.place_names import also_said_of, find_country, key
from geoexam.cli.cities import app
from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.store import write_atomic
from geoexam.workspace import init_workspace

LAGOS_BOX = (3.3, 6.4, 3.4, 6.5)


@pytest.fixture
def workspace(tmp_path):
    return init_workspace(tmp_path / "workspace")


@pytest.fixture
def imported(workspace, tmp_path):
    def run(text):
        (tmp_path / "cities.csv").write_text(text, encoding="utf-8")
        return import_cities(workspace, tmp_path / "cities.csv")

    return run


def sides_km(city):
    west, south, east, north = bounds_of(city)
    edges = ((west, south, east, south), (west, north, east, north), (west, south, west, north))
    return [ground.GEOD.inv(*edge)[2] / 1000 for edge in edges]


def test_the_default_cities():
    cities = default_cities()
    assert len(cities) == len({city.reason for city in cities}) == 50
    for city in cities:
        assert find_country(city.country).name == city.country
        assert all(10 <= side <= 20 for side in sides_km(city))
        place, _ = look_up(city.name, city.country)
        assert place.km_from(*shape(city.area).centroid.coords[0]) < 12


@pytest.mark.parametrize(
    ("name", "country", "expected"),
    [
        ("München", "", ("Munich", "Germany")),
        ("MUENCHEN", "de", ("Munich", "Germany")),
        ("Bombay", "", ("Mumbai", "India")),
        ("北京", "", ("Beijing", "China")),
        ("sao paulo", "Brasil", ("São Paulo", "Brazil")),
        ("St. Petersburg, Russia", "", ("Saint Petersburg", "Russia")),
        ("Hyderabad, Pakistan", "", ("Hyderabad", "Pakistan")),
        ("Hyderabad (IND)", "", ("Hyderabad", "India")),
        ("Washington, D.C.", "USA", ("Washington", "United States")),
        ("Utrecht", "The Netherlands", ("Utrecht", "Netherlands")),
    ],
)
def test_spellings(name, country, expected):
    place, _ = look_up(name, country)
    assert (place.name, place.country) == expected
    assert place.spellings[0] == key(place.name)


@pytest.mark.parametrize("name", ["Springfield", "Suzhou, China", "Hyderabad", "New Delhi", "Cambridge", "San Jose"])
def test_each_choice_offered_for_an_ambiguous_name_gives_another_place(name):
    with pytest.raises(InputError, match="Several places") as error:
        look_up(name)
    choices = re.findall(r'^  "(.+)":', str(error.value), flags=re.MULTILINE)
    assert len({look_up(choice)[0] for choice in choices}) == len(choices) > 1


def test_a_far_smaller_namesake_is_only_mentioned():
    place, namesakes = look_up("Paris")
    assert (place.country, namesakes) == ("France", ["Paris, Texas"])


@pytest.mark.parametrize(
    ("name", "bbox", "message"),
    [
        ("Nairobbi", None, 'Did you mean "Nairobi, Kenya".*--bbox'),
        ("Lagos, Spain", None, '"Lagos, Portugal"'),
        ("?", None, "no letters"),
        ("Site", (1, 2, 3), "four numbers"),
        ("Site", (4, 2, 3, 5), "west first"),
        ("Site", (35.6, 139.6, 35.7, 139.7), "swapped"),
        ("Lagos", (6.4, 3.3, 6.5, 3.4), "swapped"),
    ],
)
def test_a_refused_city_changes_nothing(workspace, name, bbox, message):
    before = workspace.cities_file.read_bytes()
    with pytest.raises(InputError, match=message):
        add_city(workspace, name, bbox)
    assert workspace.cities_file.read_bytes() == before


def test_a_city_is_listed_once_and_found_by_any_spelling(workspace):
    before = workspace.cities_file.read_text(encoding="utf-8").splitlines()
    city = add_city(workspace, "München")
    assert (city.id, city.country) == ("munich", "Germany")
    assert add_city(workspace, "Munich") == find_city(workspace, "MÜNCHEN") == city
    assert add_place(workspace, "Ulan Bator").action == "unchanged"
    assert len(list_cities(workspace)) == 51
    assert workspace.cities_file.read_text(encoding="utf-8").splitlines()[:50] == before[:50]


@pytest.mark.parametrize(("name", "side"), [("Banepa", 10), ("Munich", 18), ("Shanghai", 20), ("Tromsø", 10)])
def test_the_square_suits_the_population(workspace, name, side):
    assert sides_km(add_city(workspace, name)) == pytest.approx([side] * 3, rel=0.01)


def test_namesakes_get_ids_of_their_own(workspace):
    assert add_city(workspace, "Lagos", country="PT").id == "lagos-portugal"
    assert add_city(workspace, "Lagos, Portugal").id == "lagos-portugal"
    assert find_city(workspace, "Lagos").country == "Nigeria"
    assert [add_city(workspace, f"Portland, {state}").id for state in ("OR", "Maine")] == ["portland", "portland-maine"]


@pytest.mark.parametrize("kept", ["sources/lagos/labels/a.json", "built/lagos.json"])
def test_a_box_replaces_only_an_unused_default(workspace, kept):
    addition = add_place(workspace, "lagos", LAGOS_BOX)
    assert (addition.action, addition.city.name, addition.city.country) == ("replaced", "Lagos", "Nigeria")
    assert bounds_of(find_city(workspace, "Lagos")) == LAGOS_BOX
    write_atomic(workspace.root / "data" / kept, "{}")
    assert add_place(workspace, "Lagos", LAGOS_BOX).action == "unchanged"
    with pytest.raises(InputError, match="has data or a build"):
        add_city(workspace, "Lagos", (3.3, 6.4, 3.5, 6.5))
    site = add_city(workspace, "Our site", LAGOS_BOX)
    assert add_city(workspace, "Our site") == site
    assert add_city(workspace, "Site № 2", LAGOS_BOX) == find_city(workspace, "Site № 2")
    with pytest.raises(InputError, match="listed already"):
        add_city(workspace, "Our site", (3.3, 6.4, 3.5, 6.5))


def test_a_default_moved_elsewhere_loses_its_country_and_reason(workspace):
    city = add_city(workspace, "Lagos", (-8.7, 37.05, -8.6, 37.15))
    assert (city.country, city.reason, country_code(city)) == ("", "", "PRT")


def test_country_codes(workspace):
    assert country_code(find_city(workspace, "Kinshasa")) == "COD"
    assert country_code(add_city(workspace, "Site", LAGOS_BOX, "Our land")) == "NGA"
    assert country_code(add_city(workspace, "Taveuni", (179.9, -16.9, -179.9, -16.7))) == "FJI"
    assert country_code(add_city(workspace, "Open sea", (-30, -40, -29.9, -39.9))) is None


@pytest.mark.parametrize(
    "text",
    [
        "name\nMünchen\nPorto\n",
        "München\nPorto, Portugal\n",
        "Our list\n\nCity;Country\nMunich;Deutschland\nporto;PT\n",
        "name,lat,lon\nMunich,48.14,11.58\nPorto,41.15,-8.61\n",
        "Name;Longitude;Latitude\nMunich;11,58;48,14\nPorto;;\n",
        "name,lon,lat\nMunich,11.58,48.14\nPorto,NA,NA\nTotal,11.58,48.14\n",
        "name,country,west,south,east,north\nMunich,DE,11.5,48.1,11.7,48.2\nPorto,Portugal,-8.7,41.1,-8.5,41.2\n",
    ],
)
def test_importing_a_table_twice_adds_its_cities_once(workspace, imported, text):
    munich, porto = (addition.city for addition in imported(text))
    assert (munich.id, munich.country, porto.id, porto.country) == ("munich", "Germany", "porto", "Portugal")
    assert shape(munich.area).contains(shapely.Point(11.58, 48.14))
    assert [addition.action for addition in imported(text)] == ["unchanged"] * 2
    assert list_cities(workspace)[50:] == [munich, porto]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name\nPorto\nSpringfield\n", "line 3: Several places"),
        ("name,lon,lat\nPorto,-8.61,41.15\nMunich,48.14,11.58\n", "line 3: Latitude and longitude look swapped"),
        ("name,country,lon,lat\nOur site,Germany,48.14,11.58\n", "swapped"),
        ("name,lon,lat\nOur site,35.7,139.7\n", "swapped"),
        ("name,lon,lat\n,3,4\n", "line 2: The name is empty"),
        ("Porto,-8.61,41.15\n", "no header"),
        ("label,lon,lat\nPorto,-8.61,41.15\n", "no `name` column"),
        ("name,west,south,east,north\nA,1,2,3,\n", "has no north"),
        ("name,west,south,east,north\nA,1,2,1.1,2.1\nA,1,2,1.2,2.1\n", "given twice"),
        ("name\n", "lists no cities"),
    ],
)
def test_one_bad_row_imports_nothing(workspace, imported, text, message):
    with pytest.raises(InputError, match=message):
        imported(text)
    assert len(list_cities(workspace)) == 50


def test_a_state_column_tells_namesakes_apart(imported):
    additions = imported("city,state\nSpringfield,IL\nSpringfield,Ohio\n")
    assert [addition.city.id for addition in additions] == ["springfield", "springfield-ohio"]


def test_a_square_across_the_antimeridian(imported):
    city = imported("name,lon,lat\nTaveuni,179.99,-16.8\n")[0].city
    assert city.area["type"] == "MultiPolygon"
    assert sides_km(city) == pytest.approx([10] * 3, rel=0.01)
    assert imported("name,lon,lat\nTaveuni,179.99,-16.8\n")[0].action == "unchanged"


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
def test_importing_outlines(workspace, tmp_path, suffix):
    path = tmp_path / "gis" / f"sites{suffix}"
    path.parent.mkdir()
    columns = {"ID": [1], "NAME": ["Île Snake"], "Country": ["NG"], "reason": [None]}
    gpd.GeoDataFrame(columns, geometry=[shapely.box(*LAGOS_BOX)], crs=4326).to_crs(32631).to_file(path)
    if suffix == ".shp":
        path = tmp_path / shutil.make_archive(tmp_path / "sites", "zip", path.parent)
    city = import_cities(workspace, path)[0].city
    assert (city.id, city.country, city.reason) == ("ile-snake", "Nigeria", "")
    assert bounds_of(city) == pytest.approx(LAGOS_BOX)
    assert import_cities(workspace, path)[0].action == "unchanged"


def test_another_workspaces_list_imports_as_it_is(workspace, tmp_path):
    add_city(workspace, "Lagos, Portugal")
    add_city(workspace, "Taveuni", (179.9, -16.9, -179.9, -16.7))
    other = init_workspace(tmp_path / "other")
    import_cities(other, workspace.cities_file)
    assert [(city.id, bounds_of(city)) for city in list_cities(other)] == [
        (city.id, bounds_of(city)) for city in list_cities(workspace)
    ]


def test_the_users_own_properties_are_kept(workspace):
    document = json.loads(workspace.cities_file.read_text(encoding="utf-8"))
    for feature in document["features"]:
        feature["properties"]["owner"] = "Ada"
    workspace.cities_file.write_text(json.dumps(document))
    add_city(workspace, "Lagos", LAGOS_BOX)
    assert workspace.cities_file.read_text(encoding="utf-8").count('"Ada"') == 50


@pytest.mark.parametrize("text", ["3.3,6.4,3.4,6.5", "[3.3, 6.4, 3.4, 6.5]", "3,3 6,4 3,4 6,5", "3,3; 6,4; 3,4; 6,5"])
def test_a_box_as_it_is_typed(text):
    assert tuple(parse_bbox(text)) == LAGOS_BOX


def run(workspace, *words):
    return CliRunner().invoke(app, [*words, "-C", str(workspace.root)])


def test_the_commands_say_what_they_did(workspace):
    assert "Replaced the area of lima" in run(workspace, "add", "Lima", "--bbox", "-77.1,-12.1,-77,-12").stdout
    assert '"Paris, Texas"' in run(workspace, "add", "Paris").stdout
    added = json.loads(run(workspace, "add", "Porto", "--country", "PT", "--json").stdout)
    assert (added["id"], added["action"]) == ("porto", "added")
    assert json.loads(run(workspace, "list", "--json").stdout)["cities"][-1]["bbox"] == added["bbox"]


@pytest.mark.parametrize("words", [("add", "Springfield"), ("add", "A", "--bbox", "1,2,3"), ("import", "absent.csv")])
def test_bad_input_exits_with_2(workspace, words):
    result = run(workspace, *words)
    assert result.exit_code == 2
    assert words[-1] in result.stderr


def test_a_table_may_come_through_a_pipe(workspace, piped):
    assert [one.city.id for one in import_cities(workspace, piped(b"name,country\nGraz,Austria\n"))] == ["graz"]


@pytest.mark.parametrize(
    ("country", "others"),
    [
        ("Hong Kong", {"China"}),
        ("Puerto Rico", {"United States"}),
        ("Gibraltar", {"Spain", "United Kingdom"}),
        ("Italy", set()),
    ],
)
def test_a_territory_is_known_to_lie_in_another_country_too(country, others):
    assert also_said_of(country) == others
