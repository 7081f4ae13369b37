"""Whatever our parsers are given, they give a value or their own error. GEOEXAM_FUZZ=N tries N new examples of each."""

import copy
import json
import math
import os
import shutil
import struct
from contextlib import suppress
from datetime import date

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.windows import Window

from geoexam import InputError
from geoexam.answers import regions, replies, short_answers
from geoexam.answers.items import Item
from geoexam.builders.gpt_collaboration.schemas import Choice, item_of
from geoexam.errors import GeoexamError
from geoexam.io import dates, tables
from geoexam.models.completions import read_completion
from geoexam.models.errors import Outage
from geoexam.records import ShortAnswer
from geoexam.release.diff import diff
from geoexam.release.export import export
from geoexam.release.folder import Release
from geoexam.release.trace import write_trace_page
from geoexam.release.verify import verify
from geoexam.review.studio.annotations import verdict_of
from geoexam.review.studio.screens import Ticket
from geoexam.scoring.readers import read_benchmark
from geoexam.settings.models import Endpoint
from geoexam.sources.datasets.label_formats import READERS
from geoexam.sources.datasets.palettes import read_palette
from geoexam.sources.labels import osm_elements, osm_tags
from geoexam.sources.mosaic.tiff_layout import full_size_images
from tests.support import town as drawn
from tests.support.models import completion
from tests.support.releases import forge, manifest_of, questions_of

EXAMPLES = int(os.environ.get("GEOEXAM_FUZZ", 0))
NUMBERS = ["0", "1", "12", "0.5", "-3", ".", "1e999", "1e-400", "nan", "inf", "٣", "²", "9" * 400, "9" * 5000]
MARKS = [*" \n\t,;:=-_/\\\"'()[]{}#*$`\0\ud800\ufeff", "  ", ", "]
REPLY_WORDS = [
    *("A", "B", "a", "I", "lake", "answer", "Answer:", " is ", " or ", " and ", "not ", "option ", "true", "No", "x1"),
    *("BLANK1:", "<think>", "</think>", "<answer>", "</answer>", "\\boxed{", "<|begin_of_box|>", "<|end_of_box|>"),
    *("```json", '{"answer":', "data:image/png;base64,", ".png", "0.1, 0.1, 0.9, 0.1, 0.5, 0.9"),
]
ITEMS = [
    Item("1", "task", format, "Which?", ("a lake", "2", "(", ""))
    for format in ("single_choice", "multi_choice", "true_false")
]
ODD_VALUES = [None, True, 0, -1, 2, 10**30, 10**400, 0.5, 1e308, math.nan, math.inf, "", "x", "\0", "\ud800", "../x"]
ODD_VALUES += [[], [[]], [None], ["x"], [0, 0, 0, 0], {}, {"x": {}}, "box", "mask", "multi_choice", "9999-99"]


def fuzzed(*strategies, cost=1):
    """The strategies fill the test's last arguments."""
    chosen = settings(
        max_examples=max(8, (EXAMPLES or 40) // cost),
        derandomize=not EXAMPLES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: chosen(given(*strategies)(test))


def texts(*words):
    return st.lists(st.sampled_from([*words, *NUMBERS, *MARKS]) | st.characters(), max_size=20).map("".join)


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def damaged(document, data):
    """A copy in which a few values are replaced or removed."""
    document = copy.deepcopy(document)
    for _ in range(data.draw(st.integers(1, 2))):
        if places := list(places_in(document)):
            holder, key = places[data.draw(st.integers(0, len(places) - 1))]
            holder[key] = copy.deepcopy(data.draw(st.sampled_from([*ODD_VALUES, ...])))
            if holder[key] is ...:
                del holder[key]
    return document


def saved(path, text):
    path.write_bytes(text.encode(errors="surrogatepass"))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read_every_way(reply, folder):
    for item in ITEMS:
        assert set(replies.chosen(item, reply) or ()) <= item.choices.keys()
    assert len(replies.blanks(reply, 2) or "12") == 2
    if corners := regions.box_in(reply, "auto", None):
        assert 0 <= regions.box_iou(corners, ((0, 0), (1, 0), (1, 1), (0, 1))) <= 1 + 1e-9
    for kind, unit in (("count", None), ("number", "km²"), ("name", None), ("order", None)):
        value = short_answers.value_in(ShortAnswer(kind=kind, unit=unit), reply)
        assert not isinstance(value, float) or math.isfinite(value)
    mask = regions.mask_in(reply, folder, "auto", (8, 8))
    assert mask is None or mask.shape == (8, 8)


@fuzzed(texts(*REPLY_WORDS))
def test_answers(folder, reply):
    read_every_way(reply, folder)


@pytest.mark.parametrize("repeated", [" ", "<|begin_of_box|>", "\\boxed{A},", "0,0,1,0,1,1 x "])
def test_a_model_that_loops_is_still_read(folder, repeated):
    """Backtracking would take minutes over these."""
    read_every_way(f"\\boxed{{A}}{repeated * (100_000 // len(repeated))}x\\boxed{{B}}", folder)
    assert replies.chosen(ITEMS[0], f"{repeated * 10_000} so \\boxed{{B}}") == ("B",)


@fuzzed(texts("name", "lon", "lat", "sep=", "Total", "\r", "|", "name,lon\n", "°", "N", "W", "′"))
def test_tables_and_numbers(folder, text):
    with suppress(InputError):
        rows = tables.read_table(saved(folder / "a.csv", text), known=("name", "lon"))
        assert len({tuple(row) for row in rows}) <= 1
    with suppress(InputError):
        assert math.isfinite(tables.parse_number(text))
    with suppress(InputError):
        assert math.isfinite(tables.parse_degrees(text, "longitude"))


@fuzzed(
    texts("2024", "0001", "9999", "0000", "-01", "-12", "-31", "T10:00", "Z", "+23:59") | st.dates().map(date.isoformat)
)
def test_dates(text):
    with suppress(InputError):
        when = dates.parse(text)
        assert dates.span(when)[0] <= dates.middle(when) <= dates.span(when)[1]
        assert dates.season(when, 50) in (None, *dates.SEASONS)
    assert len(dates.from_name(text) or "2024-01-01") == 10


@fuzzed(
    texts("1=water", "#ff0000", "=building", "255", "class,value\n", "class,r,g,b\n", '{"1":'),
    st.sampled_from(["", "csv", "json"]),
)
def test_palettes(folder, text, suffix):
    with suppress(InputError):
        assert all(read_palette(str(saved(folder / f"a.{suffix}", text)) if suffix else f"1={text}").values())


@fuzzed(texts("gsd:", "0 0 9 0 9 9 0 9 ", "ship", "1 "), st.lists(st.sampled_from(NUMBERS), min_size=6, max_size=6))
def test_annotations_as_text(folder, text, numbers):
    xml = (
        "<annotation><size><width>{}</width><height>{}</height></size><object><name>{name}</name><bndbox>"
        "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object></annotation>"
    )
    for form, content in (
        ("dota", text),
        ("xml", xml.format(*numbers, name="ship")),
        ("xml", xml.format(*"123456", name=text)),
    ):
        with suppress(InputError):
            found = READERS[form](saved(folder / "labels", content), 0)
            assert all(one.label_class for one in found.objects) and math.isfinite(found.gsd_m or 1)


COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 9, "height": 9}],
    "categories": [{"id": 1, "name": "ship"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 4, 4]},
        {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 4, 0, 5, 2, 4, 4, 0, 4]]},
    ],
}
XVIEW2 = {
    "metadata": {"sensor": "a", "capture_date": "2018-01-02T00:00", "width": 9, "height": 9},
    "features": {"xy": [{"wkt": "POLYGON ((0 0, 4 0, 4 4, 0 0))", "properties": {"subtype": "destroyed"}}]},
}


@pytest.mark.parametrize(("form", "document"), [("coco", COCO), ("xview2", XVIEW2)])
@fuzzed(st.data())
def test_annotations_as_json(folder, form, document, data):
    text = json.dumps(damaged(document, data))
    with suppress(InputError):
        found = READERS[form](saved(folder / f"{hash(text)}.json", text), 0)
        assert all(isinstance(one.label_class, str) and one.geometry is not None for one in found.objects)
        assert isinstance(found.sensor or "", str) and len(found.size or "12") == 2


POINTS = st.lists(st.none() | st.tuples(st.sampled_from([0, 1, 2, 179.9, -179.9]), st.integers(0, 2)), max_size=6)


@fuzzed(
    texts("m", "ft", "in", "″"),
    st.sampled_from(["building", "highway", "layer", "water"]),
    st.lists(POINTS, max_size=3),
)
def test_openstreetmap(value, key, members):
    assert 0 <= (osm_tags.height_m(value) or 0) <= 1000
    tags, rings = {key: value}, [points + points[:1] for points in members]
    assert osm_tags.class_of(tags, osm_tags.SMALL_OBJECTS) == ("building" if key == "building" else None)
    for element in (osm_elements.multipolygon(1, tags, rings), *(osm_elements.way(1, tags, ring) for ring in rings)):
        assert element is None or not element.geometry.is_empty


@pytest.fixture(scope="module")
def tiffs(folder):
    forms = ({}, {"tiled": True, "blockxsize": 16, "blockysize": 16, "interleave": "band"}, {"bigtiff": "yes"})
    values = np.zeros((2, 32, 32), np.uint8)
    return [drawn.write_raster(folder / "a.tif", values, compress="deflate", **form).read_bytes() for form in forms]


@fuzzed(
    st.integers(0, 2), st.dictionaries(st.integers(4, 330), st.sampled_from([0, 1, 2, 3, 4, 16, 66, 255]), max_size=6)
)
def test_tiff_layouts(tiffs, form, changes):
    content = bytes(changes.get(at, byte) for at, byte in enumerate(tiffs[form]))
    try:
        images = full_size_images(lambda spans: [content[start:stop] for start, stop in spans])
    except (ValueError, LookupError, ArithmeticError, struct.error):  # Those that `Mirror` reports as damage.
        return
    assert all(start < stop for image in images for start, stop in image.spans([1, 2], Window(0, 0, 32, 32)))


WRITTEN = {
    "observations": [],
    "usable": True,
    "reasoning": "",
    "claims": [],
    "stem": "Why?",
    "right": ["a"],
    "wrong": ["b"],
}


@fuzzed(texts("<think>", "</think>", "```", "```json"), st.data())
def test_model_replies(wrapping, data):
    body = completion(wrapping + json.dumps(damaged(WRITTEN, data))).body
    for content in (body, damaged(body, data)):
        with suppress(Outage):
            reply = read_completion(json.dumps(content), Endpoint(name="m"), "key", {}, 1)
            assert min(reply.input_tokens, reply.output_tokens) >= 0 and math.isfinite(reply.input_tokens * 1e-6)
            assert reply.fault(Choice) or item_of(reply.parsed(Choice)).stem.isprintable()


@pytest.mark.parametrize(
    ("format", "key"), [("single_choice", "A"), ("fill_blank", ("a",)), ("box", (0.1, 0.1, 0.5, 0.5))]
)
@fuzzed(st.data(), cost=2)
def test_label_studio_annotations(format, key, data):
    value = {"choices": ["B"], "text": ["3"], "x": 1, "y": 1, "width": 50, "height": 50, "rotation": 0}
    results = [{"from_name": name, "value": dict(value)} for name in ("answer", "key", "count")[: 2 + (key == "A")]]
    results = damaged([*results, {"from_name": "decision", "value": {"choices": ["correct"]}}], data)
    about = {"question": "q", "content": "c", "round": 1, "stem": "?", "options": ("1", "2"), "share": (1, 1)}
    ticket = Ticket(format=format, key=key, screen=data.draw(st.sampled_from((1, 2))), **about)
    verdict = verdict_of({"updated_at": "2024-01-01T00:00:00Z", "result": results}, ticket, "source", "reviewer-1")
    assert type(verdict).model_validate_json(verdict.model_dump_json()) == verdict


@pytest.fixture(scope="module")
def release(town, folder):
    """Of one question, with its files."""
    source = town / "releases" / "0.1.0"
    question, manifest = questions_of(source, "object_counting")[0], manifest_of(source)
    names = ["geoexam.lock", "README.md", *question["images"], question["provenance"]["chips"][0]["pixels"]]
    for name in names:
        (folder / "release" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, folder / "release" / name)
    (folder / "release" / "manifest.json").write_text(json.dumps(manifest | {"files": dict.fromkeys(names, "")}))
    forge(folder / "release", [question])
    for geometry in (one["geometry"] for one in question["provenance"]["evidence"]["objects"]):
        geometry["coordinates"] = tuple(geometry["coordinates"])  # So that few changes are spent on them.
    return folder / "release", {"questions.json": [question], "manifest.json": manifest_of(folder / "release")}


@fuzzed(st.sampled_from(["choice", "vlrs", "vlmevalkit", "hf", "stac"]), st.data(), cost=10)
def test_releases(release, format, data):
    folder, documents = release
    changed = data.draw(st.sampled_from(sorted(documents)))
    for name, document in (documents | {changed: damaged(documents[changed], data)}).items():
        (folder / name).write_text(json.dumps(document))
    shutil.rmtree(out := folder.with_name("out"), ignore_errors=True)
    for use in (
        verify,
        lambda one: diff(one, one),
        lambda one: write_trace_page(one, documents["questions.json"][0]["id"], out.with_suffix(".html")),
        lambda one: export(one, format, out),
        lambda one: read_benchmark(one.folder),
    ):
        with suppress(GeoexamError):
            assert use(Release(folder)) is not None
