"""Each kind of input gives the right values however it was saved, or a message that names what is unclear."""

import json
import shutil
import unicodedata
import zipfile
from random import Random

import geopandas as gpd
import pytest
import shapely
from shapely.geometry import mapping, shape

from geoexam import LabelOptions, add_labels
from geoexam.answers.predictions import read_predictions
from geoexam.cities import add_city, import_cities, list_cities
from geoexam.cities.new_city import check_position
from geoexam.errors import InputError
from geoexam.geo.vectors import read_vector
from geoexam.io import dates
from geoexam.io.text import parse_json, read_text
from geoexam.prompts import load_vocabulary, load_wording
from geoexam.scoring.readers import read_benchmark
from geoexam.settings import load_settings
from geoexam.sources.datasets.label_formats import READERS
from geoexam.sources.datasets.palettes import colour, read_palette
from geoexam.sources.own.label_files import vector_features
from geoexam.sources.own.legends import read_legend
from tests.support.town import empty_workspace

SITE = shapely.box(3.3, 6.4, 3.4, 6.5)
RING = [list(point) for point in SITE.exterior.coords]


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture
def workspace(tmp_path):
    return empty_workspace(tmp_path)


def collection(*properties, geometry=None, **members):
    features = [{"type": "Feature", "properties": one, "geometry": geometry or mapping(SITE)} for one in properties]
    return {"type": "FeatureCollection", "features": features, **members}


def polygon(ring):
    return {"type": "Polygon", "coordinates": [ring]}


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_path_is_found_however_its_accents_are_stored(saved, tmp_path, stored, typed):
    saved(unicodedata.normalize(stored, "données/") + unicodedata.normalize(typed, "été.txt"), "text")
    assert read_text(tmp_path / unicodedata.normalize(typed, "données/été.txt")) == "text"


def test_a_guessed_encoding_is_reported(saved, caplog):
    assert read_text(saved("old.txt", "Zürich".encode("cp1252"))) == "Zürich"
    assert "old.txt is not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["北京", "上海"]),
        ("gbk", ["森林", "水体", "建筑", "道路"]),
        ("big5", ["臺北", "高雄"]),
        ("cp932", ["東京", "大阪", "ビル"]),
        ("cp949", ["서울", "부산"]),
        ("cp1250", ["Kraków", "Łódź", "Poznań"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp874", ["กรุงเทพ", "เชียงใหม่"]),
        ("cp1252", ["Málaga", "Bogotá", "São Paulo", "Zürich"]),
        ("cp1252", ["forêt", "bâtiment", "végétation"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1256", ["القاهرة", "الرياض"]),
    ],
)
def test_a_code_page_that_nothing_declares(saved, tmp_path, caplog, encoding, names):
    table = "name,lon,lat\n" + "".join(f"{name},3.5,6.5\n" for name in names)
    geojson = json.dumps(collection(*({"name": name} for name in names)), ensure_ascii=False)
    frame = gpd.GeoDataFrame({"name": names}, geometry=[SITE] * len(names), crs=4326)
    frame.to_file(tmp_path / "a.shp", encoding=encoding)
    (tmp_path / "a.cpg").unlink()
    for path in (saved("a.csv", table.encode(encoding)), saved("a.json", geojson.encode(encoding)), tmp_path / "a.shp"):
        caplog.clear()
        assert list(read_vector(path)["name"]) == names
        assert names[0] in caplog.text


@pytest.mark.parametrize("names", ["Málaga Bogotá Tucumã", "forêt bâtiment Tromsø"])
def test_a_doubtful_guess_is_shown_as_it_was_read(saved, caplog, names):
    """So few words, of several languages, fit other code pages as well."""
    read = read_text(saved("a.txt", names.encode("cp1252")))
    assert f"it has {read!r}. If that is wrong, save it as UTF-8" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_long_file_is_judged_by_where_its_names_are(saved, encoding):
    text = "1,2\n" * 300_000 + "北京,上海\n" * 120_000
    assert read_text(saved("a.csv", text.encode(encoding))) == text


def test_one_value_in_another_encoding_spoils_no_other(tmp_path):
    names = ["北京", "上海", "Zürich"]
    gpd.GeoDataFrame({"name": names}, geometry=[SITE] * 3, crs=4326).to_file(tmp_path / "a.shp")
    (tmp_path / "a.cpg").unlink()
    table = tmp_path / "a.dbf"
    table.write_bytes(table.read_bytes().replace("Zürich".encode(), "Zürich ".encode("cp1252")))
    with pytest.raises(InputError, match="mixes UTF-8 with another encoding"):
        read_vector(tmp_path / "a.shp")


@pytest.mark.parametrize("text", ['{"a": 1,},\n// ours\n\n{"a": 2}\n', '[\n\xa0{"a": 1},\n\xa0{"a": 2}\n]'])
def test_json_by_the_line_or_from_a_web_page(text):
    assert parse_json(text, "it") == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("text", ['{"a": "C:\\data"}', '{"a": "cut', '{"a": 1}\n{"a": ', "[1 2]", "[1]\0[2]"])
def test_damaged_json_is_not_completed(text):
    with pytest.raises(InputError, match=r"not valid JSON \(line"):
        parse_json(text, "it")


def test_half_an_emoji_loses_no_reply():
    assert parse_json(r'["\ud83d x", "\uD83D\uDE00", "\\ud83d \\d"]', "it") == ["? x", "😀", r"\ud83d \d"]


def test_json_that_was_edited_by_hand_keeps_its_text():
    text = '// ours\n{"a": ["http://x, ]", "\\" /* b */",\n/* gone */],}'
    assert parse_json(text, "it") == {"a": ["http://x, ]", '" /* b */']}
    assert parse_json('{"a": {"b": "\xa0"},\n "c": {},\n}', "it") == {"a": {"b": "\xa0"}, "c": {}}
    with pytest.raises(InputError, match="nesting of JSON"):
        parse_json("// ours\n" + "[" * 300 + "]" * 300, "it")
    with pytest.raises(InputError, match="line 3 column 3"):
        parse_json("// ours\n[1,\n2 3,]", "it")


@pytest.mark.parametrize(
    "text", ["2023/3/25", "25.03.2023", "25/03/2023", "3/25/2023", "25 Mar 2023", "March 25, 2023", "3/25/2023 9:30"]
)
def test_dates(text):
    assert dates.parse(text)[:10] == "2023-03-25"


@pytest.mark.parametrize(("text", "message"), [("03/04/2021", "day or its month first"), ("45010", "Cannot read")])
def test_unclear_dates(text, message):
    with pytest.raises(InputError, match=message):
        dates.parse(text)


@pytest.mark.parametrize(
    "text",
    ["25 Mar", "25-Mar-23", "25 2023", "Monday 2023", "Mon Mar 2023", "2020-21", "2023/25/3", "2023-03-25/2023-04-01"],
)
def test_no_part_of_a_date_is_made_up(text):
    with pytest.raises(InputError, match="Cannot read"):
        dates.parse(text)


@pytest.mark.parametrize(
    "geometry",
    [
        polygon([[*point, 12, 0.5] for point in RING]),
        polygon([[*RING[0], 12], *RING[1:]]),
        polygon([[str(x), str(y)] for x, y in RING]),
        polygon(RING[:-1]),
        {"Type": "POLYGON", "Coordinates": [RING]},
        {"type": "MultiPolygon", "coordinates": [[RING], [RING]]},
        {"type": "GeometryCollection", "geometries": [polygon(RING)]},
    ],
)
def test_a_geometry_in_labels_and_in_the_list_of_cities(workspace, geometry):
    workspace.cities_file.write_text(json.dumps(collection({"NAME": " Our site"}, geometry=geometry)))
    (city,) = list_cities(workspace)
    assert (city.id, city.name) == ("our-site", "Our site")
    for area in (shape(city.area), read_vector(workspace.cities_file).geometry[0]):
        assert area.equals(SITE) and area.is_valid and not area.has_z


@pytest.mark.parametrize("parts", [[[RING], [RING[:2]]], [[RING, [["a", 1]] * 4]], [[RING], [[[None, 1], *RING[1:]]]]])
def test_a_damaged_ring_is_refused_not_dropped(saved, parts):
    with pytest.raises(InputError, match=r"Feature 1 .* three corners"):
        read_vector(saved("a.geojson", collection({}, geometry={"type": "MultiPolygon", "coordinates": parts})))


def test_the_comma_left_by_deleting_the_last_city(workspace):
    for name in ("Porto", "Lima"):
        add_city(workspace, name)
    lines = workspace.cities_file.read_text().splitlines()
    workspace.cities_file.write_text("\n".join(line for line in lines if "Lima" not in line))
    assert [city.id for city in list_cities(workspace)] == ["porto"]


def test_a_list_of_cities_that_a_gis_saved_in_metres_can_be_added_to(workspace):
    gpd.GeoDataFrame({"Name": ["Site"], "Owner": ["Ada"]}, geometry=[SITE], crs=4326).to_crs(32631).to_file(
        workspace.cities_file
    )
    add_city(workspace, "Porto")
    assert shape(list_cities(workspace)[0].area).bounds == pytest.approx(SITE.bounds)
    assert '"Owner"' in workspace.cities_file.read_text()


@pytest.mark.parametrize(
    ("name", "geometry", "message"),
    [
        ("Tokyo", shapely.box(35.6, 139.6, 35.7, 139.7), "look swapped"),
        ("Lagos", shapely.box(6.4, 3.3, 6.5, 3.4), "look swapped"),
        ("Porto", shapely.box(8.55, 41.1, 8.65, 41.2), "minus sign"),
        ("Porto", shapely.Point(-8.6, 41.1), "has no area"),
        ("", SITE, '"name"'),
    ],
)
def test_a_city_written_in_wrongly(workspace, name, geometry, message):
    workspace.cities_file.write_text(json.dumps(collection({"name": name}, geometry=mapping(geometry))))
    with pytest.raises(InputError, match=message):
        check_position(list_cities(workspace)[0])


def test_a_missing_country_is_not_namibia(workspace, saved):
    table = "# name,country,lon,lat\n,,deg,deg\nPorto,NA,-8.6,41.1\nLima,#N/A,-77,-12\n"
    table += "Farm,NA,17,-22.5\nNan,n/a,100.8,18.8\n"
    cities = [addition.city for addition in import_cities(workspace, saved("c.csv", table))]
    assert [city.country for city in cities] == ["Portugal", "Peru", "Namibia", "Thailand"]


def test_a_zipped_list_of_names(workspace, tmp_path):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("lists/Cities.CSV", "Cities\nPorto\n")
    assert import_cities(workspace, tmp_path / "c.zip")[0].city.id == "porto"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("c.csv", "name,lon,lat\nPorto,0,0\n", "line 2: .* unknown position"), ("c.xlsx", "PK", "is a workbook")],
)
def test_unclear_lists_of_cities(workspace, saved, name, content, message):
    with pytest.raises(InputError, match=message):
        import_cities(workspace, saved(name, content))


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        ("Cœur d’été", "cp1252", None),
        ("Cœur d’été", "utf-8", None),
        ("Cœur d’été", "cp1252", "ANSI 1252"),
        ("Cœur d’été", "utf-8", "65001"),
        ("Cœur d’été", "cp1252", "System"),
        ("Москва", "cp1251", "1251"),
        ("Москва", "cp1251", "windows-1251\r\n"),
        ("北京", "gbk", "936"),
    ],
)
def test_the_encodings_of_a_shapefile(tmp_path, text, encoding, declared):
    gpd.GeoDataFrame({text[:4]: [text]}, geometry=[SITE], crs=4326).to_file(tmp_path / "a.shp", encoding=encoding)
    (tmp_path / "a.cpg").unlink(missing_ok=True)
    if declared:
        (tmp_path / "a.cpg").write_text(declared)
    assert list(read_vector(tmp_path / "a.shp")[text[:4]]) == [text]


@pytest.mark.parametrize("folder", ["plain", "new! #2 (100%); é?"])
def test_names_that_gdal_would_not_find(tmp_path, folder):
    frame = gpd.GeoDataFrame({"name": ["site"]}, geometry=[shapely.force_3d(SITE, 9)], crs=4326)
    (tmp_path / folder).mkdir()
    for name in ("a.shp", "a.gpkg"):
        frame.to_file(tmp_path / name)
    for name in ("a.Shp", "A.shx", "a.Dbf", "A.PRJ", "a.GPKG"):
        shutil.copy(tmp_path / name.lower(), tmp_path / folder / name)
    for name in ("a.Shp", "a.GPKG"):
        found = read_vector(tmp_path / folder / name)
        assert list(found["name"]) == ["site"] and found.geometry[0].equals(SITE)


@pytest.fixture
def labels(saved, tmp_path):
    def read(*properties, label_class=None, column=None):
        path = saved("labels.geojson", collection(*properties))
        return vector_features(path, label_class, column, load_vocabulary(tmp_path))

    return read


def test_classes_in_any_case_and_missing_ones(labels):
    rows = {"Object Class": "Ships"}, {"OBJECT_CLASS": "car"}, {"object_class": "N/A"}, {"object_class": "no"}
    found = labels(*rows, label_class="tree", column="object class")
    assert [feature.label_class for feature in found] == ["ship", "car", "tree"]


@pytest.mark.parametrize(
    ("properties", "metres"),
    [
        ({"height": 12.192}, 12.192),
        ({"HEIGHT": "12,192"}, 12.192),
        ({"Height (m)": "12.192 m"}, 12.192),
        ({"height_ft": 40}, 12.192),
        ({"height": "40 ft"}, 12.192),
        ({"height": "1,250 ft"}, 381),
        ({"height_ft": "1,250.5"}, 381.1524),
        ({"height_ft": "12,5"}, 3.81),
        ({"Height (storeys)": 4}, 0),
    ],
)
def test_heights(labels, properties, metres):
    assert float(labels(properties, label_class="building")[0].tags.get("height", 0)) == pytest.approx(metres)


@pytest.mark.parametrize(
    ("column", "people"),
    [
        (("12.500", "1.200.000"), 12500),
        (("12.500", "7,5"), 12500),
        (("12,500", "1,200.5"), 12500),
        (("12.500", "7.25"), 12.5),
        ((12.501, 730), 12.501),
    ],
)
def test_the_other_rows_tell_thousands_from_decimals(labels, column, people):
    found = labels(*({"population": cell} for cell in column), label_class="population")
    assert float(found[0].tags["population"]) == people


def test_thousands_are_not_guessed(labels):
    with pytest.raises(InputError, match=r"Feature 1 .* could mean 12\.500 or 12500"):
        labels({"population": "12.500"}, {"population": "730"}, label_class="population")


@pytest.mark.parametrize("noun", ["église", "ビル", "मंदिर", "сарай", "große scheune"])
def test_a_class_is_asked_about_as_it_is_spelled(labels, tmp_path, noun):
    (feature,) = labels({"class": unicodedata.normalize("NFD", noun.capitalize())}, column="class")
    assert load_vocabulary(tmp_path)[feature.label_class].noun == noun


def test_a_class_with_and_without_its_accents_is_one(workspace, saved):
    add_city(workspace, "Site", SITE.bounds)
    for number, spellings in enumerate((("Église", "eglise"), ("EGLISE",))):
        path = saved(f"{number}.geojson", collection(*({"class": one} for one in spellings)))
        assert add_labels(workspace, "site", path, LabelOptions(class_column="class")).classes == ("église",)
    assert load_vocabulary(workspace.root)["église"].slots["a_noun"] == "an église"
    saved("workspace/prompts/Classes.toml", '[Eglise]\nNoun = "church"\naliases = "chapelle"')
    vocabulary = load_vocabulary(workspace.root)
    assert (vocabulary["église"].name, vocabulary["église"].plural) == ("église", "churches")
    assert vocabulary[vocabulary.canonical("Chapelle")].noun == "church"


@pytest.mark.parametrize(
    "text",
    [
        "Value;Class\n1,0E+00;forest\n2.0e1;open water\n",
        "OID,Value,Count,Class_Name\n0,1,99,forest\n1,20,99,open water\n",
        "Pixel value,R,G,B,Meaning\n1,0,99,0,forest\n20,0,0,99,open water\n",
        "class,name\n1,forest\n20,open water\n",
        "forest,1\nopen water,20\n",
        "# QGIS Generated Color Map Export File\nINTERPOLATION:EXACT\n1,0,99,0,255,forest\n20,0,0,99,255,open water\n",
        "1 forest\n20 open water\n",
        "1: forest\n20: open water\n",
        '{"forest": 1, "open water": 20.0,}',
        '{"1": {"name": "forest", "color": "#009900"}, "20": {"name": "open water"}}',
        '{"classes": [{"value": 1, "name": "forest"}, {"value": 20, "name": "open water"}]}',
    ],
)
def test_legends(saved, text):
    assert read_legend(saved("legend.txt", text)) == {1: "forest", 20: "open water"}


def test_a_class_is_not_taken_for_a_header(saved, caplog):
    assert read_legend(saved("a.csv", "1,water\n2,green\n3,built\n")) == {1: "water", 2: "green", 3: "built"}
    assert read_legend(saved("b.csv", "Wert;Klasse\n1;Wald\n")) == {1: "Wald"}
    assert "['wert', 'klasse'] is taken for a header" in caplog.text


@pytest.mark.parametrize("text", ["1=forest;20=water", "1: forest, 20: water", "forest=1,water=2e1"])
def test_typed_legends(text):
    assert read_legend(text) == read_palette(text) == {1: "forest", 20: "water"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["forest", "water"]', "needs a column called `value`"),
        ('{"1": "forest", "1": "water"}', "two classes"),
        ('{"1": "forest", "2": null}', "'2', '' is not"),
        ("value,class\n1.5,forest\n", "not a whole number"),
        ("1,forest; dense\n2,water; deep\n", "needs a column called `value`"),
        ("1-5,forest\n6,water\n", "'1-5' is not a number"),
        ("value,count\n1,99\n", "one called `class`"),
    ],
)
def test_unclear_legends(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_legend(saved("legend", text))


@pytest.mark.parametrize(
    "text",
    [
        "class;r;g;b\nroof;0,0;2,0E+00;8.5e1\n",
        "name,hex\nroof,000255\n",
        "roof,0,2,85\n",
        "#000255,roof\n",
        "roof;0 2 85\n",
        '{"roof": [0, 2, 85, 255]}',
        '[{"name": "roof", "color": "rgb(0, 2, 85)"}]',
    ],
)
def test_palettes(saved, text):
    assert read_palette(str(saved("palette", text))) == {colour(0, 2, 85): "roof"}


def test_settings_in_any_case(saved):
    clean = """
        quotas = {object_counting = 5}
        review = {disagreement = "reject"}
        publishing = {authors = ["Zoë Ng"]}
        [imagery]
        sentinel2 = "earth_search"
        earlier_years = [2019]
        beside_own = ["sao-paulo"]
        landsat_years = false
        catalogues = [{name = "Ours", url = "Cat.json", cities = ["lagos"], dates = "2020"}]
    """
    typed = """
        Quotas = {Object-Counting = 5}
        REVIEW = {Disagreement = "Reject "}
        publishing = {authors = "Zoë Ng"}
        [Imagery]
        Sentinel2 = "Earth Search"
        earlier-years = 2019
        beside_own = "São Paulo"
        landsat_years = "no"
        catalogues = {Name = "Ours", URL = "Cat.json", cities = "Lagos", dates = 2020}
    """
    settings = load_settings(saved("typed.toml", typed.encode("utf-16")))
    assert settings == load_settings(saved("clean.toml", clean))
    assert settings.imagery.for_city("sao-paulo").beside_own and settings.imagery.catalogues[0].url == "Cat.json"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("name = “Ours”", "line 2.*straight quotes"),
        ("dev_share = 0,2", "decimal point"),
        ("name = True", "true or false"),
        ('name = "C:\\Users\\ada"', "single quotes"),
        ("[benchmark]", "each table and each setting once"),
        ('name = "a"\nName = "b"', "Name is given twice"),
    ],
)
def test_what_toml_forbids_is_explained(saved, line, message):
    with pytest.raises(InputError, match=message):
        load_settings(saved("geoexam.toml", f"[benchmark]\n{line}\n"))


def test_wording_in_any_case(saved, tmp_path, caplog):
    saved("prompts/Object_Counting.TOML", '[Stems]\nOutline = "Count { Plural }."\noutlines = "Unused."')
    assert load_wording(tmp_path, "object_counting").stem("outline", {"plural": "ships"}, Random(0)) == "Count ships."
    assert "'outlines', which the task never asks" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        'response,id\n"# Answer\nB",08A1479ADC16C5EF\nA,1.20E+01\n',
        '{"id": {"0": "08a1479adc16c5ef", "1": 12}, "response": {"0": "# Answer\\nB", "1": "A"}}',
        '[{"id": "08a1479adc16c5ef", "response": "# Answer\\nB",}, {"id": "\'12", "response": "A"},]',
    ],
)
def test_predictions(saved, text):
    assert read_predictions(saved("p", text)).responses == {"08a1479adc16c5ef": "# Answer\nB", "12": "A"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,response\n1.23457E+15,A\n", "line 2 has the id .* rounded"),
        ('{"id": 1, "response": "B\nC"}', "line 2 column 1: a closing quote"),
        ('# run 1\n{"id": 1, "response": "B"}', "line 1 column 1: '#' is out of place"),
        ('id,response\n1,"B\n2,C\n3,"A\n', "line 2 opens a quote"),
    ],
)
def test_damaged_predictions(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_predictions(saved("p.csv", text))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("B.TSV", "Index\tQuestion\tA\tB\tAnswer\tImage Path\n7\tWet?\tYes\tNo\tb.\tt/é.png\n"),
        ("t/T.JSON", '{"ID": 7, "Image Path": "t\\\\é.png", "Question": "Wet?\\nA. Yes\\nB. No", "Answer": "B"}\n' * 2),
        (
            "v.json",
            '[{"id": 7, "job": "CR", "QA_type": "Single choice", "image": "t/é.png", "Conversations": ['
            '{"From": "Human", "Value": "Wet?\\nA. Yes\\nB. No"}, {"From": "GPT", "Value": "B"},]}]',
        ),
    ],
)
def test_benchmarks(saved, tmp_path, name, content):
    saved(name, content)
    image = saved(unicodedata.normalize("NFD", "t/é.png"), "")
    benchmark = read_benchmark(tmp_path)
    item = benchmark.items[0]
    assert (item.id, item.stem, item.options, item.key) == ("7", "Wet?", ("Yes", "No"), ("B",))
    assert benchmark.file(item.images[0]).samefile(image)


def test_coco_ids_written_as_text_lose_no_object(saved):
    entry = {"image_id": "1", "category_id": 3.0, "iscrowd": "0", "bbox": ["1", 2, 3, 4]}
    content = {"images": [{"id": 1}], "categories": [{"id": 3, "name": "ship"}], "annotations": [entry]}
    (ship,) = READERS["coco"](saved("coco.json", content), 0).objects
    assert (ship.label_class, ship.geometry.bounds) == ("ship", (1, 2, 4, 6))
