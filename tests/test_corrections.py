"""Corrected imagery and labels take the place of the old, and a withdrawal outlasts any copy of its ground."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

import geoexam as api
from geoexam import DatasetOptions, ImageryOptions, InputError, LabelOptions
from geoexam.geo import ground
from geoexam.records import Chip
from geoexam.review.verdicts.entries import Withdrawal
from geoexam.review.verdicts.ledger import append, read_ledger
from geoexam.sources.own.imagery import own_scenes
from geoexam.sources.own.labels import own_layers
from tests.support import datasets
from tests.support import town as drawn
from tests.support.releases import key_text, questions_of

X, Y = drawn.ORIGIN
DAY = "2024-06-01"
OUTLINES = [house.outline for house in drawn.houses()]


def picture(seed=1):
    return np.random.RandomState(seed).randint(40, 200, (3, 32, 32), np.uint8).repeat(4, axis=1).repeat(4, axis=2)


def retouched(values):
    values = values.copy()
    values[:, 30:70, 30:70] = 120
    return values


def resaved(values):
    return (values + np.random.RandomState(0).randint(-3, 4, values.shape)).astype(np.uint8)


def left_half(values):
    return values * (np.arange(128) < 64)


class Owner:
    def __init__(self, folder):
        self.folder, self.workspace = folder, drawn.empty_workspace(folder)
        self.root = self.workspace.root
        api.add_city(self.workspace, "town", drawn.lonlat(drawn.extent()).bounds)

    def path(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def image(self, name="o.tif", values=None, east=0, gsd=0.5, date=DAY, **options):
        values = picture() if values is None else values
        path = drawn.write_raster(self.path(name), values, transform=from_origin(X + east, Y, gsd, gsd))
        return api.add_imagery(self.workspace, "town", [path], ImageryOptions(date=date, **options))[0]

    def labels(self, name="b.geojson", outlines=OUTLINES, date="2024", label_class="building", **options):
        path = drawn.write_geojson(self.path(name), [drawn.lonlat(one) for one in outlines])
        options = LabelOptions(label_class, date=date, **{"complete": True} | options)
        return api.add_labels(self.workspace, "town", path, options)

    def mask(self, name, values, date="2024", **options):
        path = drawn.write_raster(self.path(name), values[None].astype(np.uint8))
        return api.add_labels(self.workspace, "town", path, LabelOptions(date=date, **options))

    @property
    def scenes(self):
        return own_scenes(self.workspace, "town")

    @property
    def layers(self):
        return own_layers(self.workspace, "town")


@pytest.fixture
def owner(tmp_path):
    return Owner(tmp_path)


CORRECTED_IMAGERY = {
    "retouched": {"values": retouched(picture())},
    "made anew": {"values": picture(2)},
    "moved a little": {"east": 3},
    "moved far": {"east": 300},
    "moved far and retouched": {"east": 300, "values": retouched(picture())},
    "warped": {"values": picture(2)[:, :120, :120], "east": 2, "gsd": 0.55},
    "cut": {"values": picture()[:, :64, :64]},
    "dated anew": {"date": "2023-05-01"},
    "dated anew and moved": {"date": "2023-05-01", "east": 3},
    "date left out": {"date": None, "values": resaved(picture())},
    "licence": {"license": "CC0-1.0", "credit": "Someone"},
    "from another folder": {"name": "fixed/o.tif", "values": retouched(picture())},
    "renamed": {"name": "p.tif"},
    "renamed and retouched": {"name": "o_v2.tif", "values": resaved(retouched(picture())), "date": "2024"},
    "renamed and warped": {"name": "o_georef.tif", "values": picture(2), "east": 2},
}


@pytest.mark.parametrize("change", CORRECTED_IMAGERY)
def test_corrected_imagery_replaces_the_old_and_says_so(owner, caplog, change):
    old = owner.image()
    new = owner.image(**CORRECTED_IMAGERY[change])
    assert owner.scenes == [new] != [old] and f"replaces the scene {old.id}" in caplog.text


OTHER_IMAGERY = {
    "next tile": {"name": "east/o.tif", "values": picture(2), "east": 64},
    "overlapping tile": {"name": "east/o.tif", "values": picture(2), "east": 35},
    "other date": {"name": "2025/o.tif", "values": picture(2), "date": "2025-06-01"},
    "other date, a little brighter": {"name": "2025/o.tif", "values": picture() + 2, "date": "2025-06-01"},
    "other bands": {"name": "pan/o.tif", "values": picture(2)[:1], "bands": ["pan"]},
    "other resolution": {"name": "coarse/o.tif", "values": picture(2)[:, :32, :32], "gsd": 2},
    "other sensor": {"name": "p.tif", "values": picture(2), "sensor": "plane"},
}


@pytest.mark.parametrize("other", OTHER_IMAGERY)
def test_another_picture_is_kept_beside_the_first(owner, caplog, other):
    first, second = owner.image(sensor="drone"), owner.image(**OTHER_IMAGERY[other])
    assert {scene.id for scene in owner.scenes} == {first.id, second.id} and len(owner.scenes) == 2
    assert "replaces" not in caplog.text


def test_the_two_halves_of_a_tile_and_blank_tiles_are_no_copies(owner):
    owner.image("a/o.tif", left_half(picture()).astype(np.uint8))
    owner.image("b/o.tif", (picture(2) - left_half(picture(2))).astype(np.uint8))
    for east in (100, 200):
        owner.image(f"{east}/sea.tif", np.full((3, 128, 128), 60, np.uint8), east)
    assert len(owner.scenes) == 4


@pytest.mark.parametrize(
    "first, second",
    [
        ({"date": None}, {"name": "later/o.tif", "values": picture(2), "date": None}),
        ({}, {"name": "p.tif", "date": "2020-01-01"}),
    ],
)
def test_what_may_be_a_copy_or_another_date_is_kept_with_a_warning(owner, caplog, first, second):
    owner.image(**first), owner.image(**second)
    assert len(owner.scenes) == 2 and "may be one picture" in caplog.text and "sources remove" in caplog.text


def test_two_copies_at_once_are_refused(owner):
    drawn.write_raster(owner.path("in/o.tif"), picture())
    drawn.write_raster(owner.path("in/o_v2.tif"), retouched(picture()))
    with pytest.raises(InputError, match="two copies of one picture"):
        api.add_imagery(owner.workspace, "town", [owner.folder / "in"])
    assert not owner.scenes


def test_a_product_is_replaced_when_any_band_changes_and_not_by_another_day(owner):
    def add(day, nir_seed, east=0):
        for band, seed in (("B02", 1), ("B03", 2), ("B04", 3), ("B08", nir_seed)):
            path, values = owner.path(f"{day}/T33TWL_{day}T100000_{band}.tif"), picture(seed + int(day))[:1]
            drawn.write_raster(path, values.astype(np.uint16) * 9, transform=from_origin(X + east, Y, 10, 10))
        return api.add_imagery(owner.workspace, "town", [owner.folder / day])[0]

    other, _ = add("20230601", 4), add("20240601", 4)
    for change in ({"nir_seed": 5}, {"nir_seed": 5, "east": 10}):
        assert [other, add("20240601", **change)] == owner.scenes


def test_a_data_set_says_what_it_replaces_or_repeats(owner, caplog):
    folder = datasets.write(owner.folder / "set", "voc", 1)
    for options in ({}, {"license": "CC0-1.0"}, {"name": "set_v2"}):
        api.add_dataset(owner.workspace, folder, DatasetOptions("voc", **options))
    assert "set replaces the data set" in caplog.text and "`geoexam sources remove set --city set`" in caplog.text


@pytest.mark.parametrize("imagery", [DAY, None])
@pytest.mark.parametrize("first, second", [("2023", "2024"), ("2014", "2024"), (None, "2024"), ("2024", None)])
def test_labels_with_a_corrected_date_replace_the_old(owner, caplog, imagery, first, second):
    owner.image(date=imagery)
    owner.labels(date=first)
    new = owner.labels(outlines=OUTLINES[::2], date=second)
    assert owner.layers == [new] and "replaces the labels b.geojson@" in caplog.text


@pytest.mark.parametrize(
    "imagery, date, outlines",
    [
        (DAY, "2024", OUTLINES[:50] + OUTLINES[55:]),
        (DAY, "2024-06", OUTLINES[1:]),  # Its hull no longer holds the house that is gone.
        (DAY, None, [*OUTLINES, shapely.box(X + 29, Y - 59, X + 31, Y - 57)]),
        (None, "2023", OUTLINES[::2]),
    ],
)
def test_complete_labels_that_disagree_are_refused_and_the_fix_works(geoexam, owner, imagery, date, outlines):
    owner.image(date=imagery)
    old = owner.labels()
    with pytest.raises(InputError, match="they disagree") as refusal:
        owner.labels("b_v2.geojson", outlines, date)
    assert owner.layers == [old]
    geoexam(*str(refusal.value).split("`")[1].split()[1:], "-C", owner.root)
    assert [owner.labels("b_v2.geojson", outlines, date)] == owner.layers


def test_tiles_of_labels_and_other_classes_do_not_disagree(owner):
    owner.image()
    for name, west, east in (("west", 0, 300), ("east", 30, 512)):
        tile = shapely.box(X + west, Y - 512, X + east, Y)
        area = drawn.write_geojson(owner.path("area.geojson"), [drawn.lonlat(tile)])
        owner.labels(f"{name}.geojson", [one & tile for one in OUTLINES if one.intersects(tile)], area=area)
    owner.labels("pools.geojson", OUTLINES[::3], label_class="pool")
    assert len(owner.layers) == 3


def test_a_second_version_that_is_not_complete_is_kept_with_a_warning(owner, caplog):
    owner.image()
    owner.labels(), owner.labels("b_v2.geojson", OUTLINES[5:], complete=False)
    assert len(owner.layers) == 2 and "sources remove b.geojson@2024" in caplog.text


@pytest.mark.parametrize("options", [{"legend": "1=forest,2=water"}, {"label_class": "height"}, "objects"])
def test_label_rasters_are_replaced_or_refused_likewise(owner, options):
    owner.image()
    old, new = np.ones((128, 128)), np.ones((128, 128))
    old[10:30, 10:30] = old[60:80, 60:80] = new[10:30, 10:30] = 2
    if options == "objects":
        old, new, options = old - 1, new - 1, {"label_class": "building", "complete": True}
    owner.mask("m.tif", old, "2023", **options)
    assert [owner.mask("m.tif", new, **options)] == owner.layers
    with pytest.raises(InputError, match="they disagree"):
        owner.mask("m_v2.tif", old, **options)


@pytest.mark.parametrize("names", ["b.geojson", "{}/b.geojson", "b{}.geojson"])
def test_a_series_of_dated_labels_is_kept_and_one_date_can_be_corrected(geoexam, owner, names):
    years = ("2019", "2020", "2024")
    for step, year in enumerate(years, start=1):
        owner.image(f"{year}/o.tif", picture(step), date=f"{year}-06-01")
        owner.labels(names.format(year), OUTLINES[::step], year)
    corrected = owner.labels(names.format("2020"), OUTLINES[::5], "2020")
    assert sorted(layer.date for layer in owner.layers) == list(years) and corrected in owner.layers
    geoexam("sources", "remove", f"{corrected.name}@2020", "--city", "town", "-C", owner.root)
    assert sorted(layer.date for layer in owner.layers) == ["2019", "2024"]


def test_a_series_of_labels_may_come_before_its_imagery(owner):
    owner.labels("2023/b.geojson", date="2023"), owner.labels("2024/b.geojson", OUTLINES[::2])
    assert len(owner.layers) == 2


def chip_of(scene, /, east=0, **changes):
    bounds = (X + east + 2, Y - 14, X + east + 14, Y - 2)
    named = {"scene": scene.id, "provider": scene.provider, "sensor": scene.sensor, "datetime": scene.datetime}
    return Chip(**named | changes, crs=drawn.CRS, bounds=bounds, gsd_m=0.5, license="", bands=(), scales=(), offsets=())


def withdrawing(owner, chip):
    append(owner.workspace, [Withdrawal(image="images/a.png", chips=(chip,), at="2030-01-01", reason="private")])
    return lambda chip: bool(read_ledger(owner.workspace).withdrawals.shown_by(chip))


def test_a_withdrawal_binds_to_ground_and_date_under_any_name(owner):
    scene = owner.image()
    is_withdrawn = withdrawing(owner, chip_of(scene))
    elsewhere = {"scene": "S2A_1", "provider": "earth-search", "credit": "ESA"}
    for when in (DAY, "2024-06", "2024", "2024-06-01T10:00:00Z", "2024-05-31T23:30:00Z", None):
        assert is_withdrawn(chip_of(scene, **elsewhere, datetime=when))
    for when in ("2024-06-02", "2024-07", "2023", "2024-05-31T10:00:00Z"):
        assert not is_withdrawn(chip_of(scene, **elsewhere, datetime=when))
    beside = chip_of(scene, east=12)
    assert not is_withdrawn(beside)
    part = beside.model_copy(update={"part_of": (X, Y - 64, X + 64, Y)})
    (patch,) = read_ledger(owner.workspace).withdrawals.in_evidence_of(part)
    assert patch.area.equals(ground.footprint(chip_of(scene).bounds, drawn.CRS))


def test_a_withdrawal_of_undated_imagery_binds_to_every_date(owner):
    is_withdrawn = withdrawing(owner, chip_of(owner.image(date=None)))
    assert is_withdrawn(chip_of(owner.image("p.tif", picture(2), date="2019-01-01")))


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize(
    "copy",
    [
        {"east": 20},
        {"east": 20, "values": resaved(picture())},
        {"name": "p.tif", "date": "2019-01-01"},
        {"name": "p.tif", "date": "2019-01-01", "east": 200, "values": retouched(picture())},
        {"name": "p.tif", "date": "2019-01-01", "values": picture()[:, :60, :90]},
    ],
)
def test_a_withdrawal_follows_its_pixels_into_a_copy(geoexam, owner, copy, is_removed):
    scene = owner.image()
    is_withdrawn = withdrawing(owner, chip_of(scene))
    if is_removed:
        geoexam("sources", "remove", scene.id, "--city", "town", "-C", owner.root)
    new, east = owner.image(**copy), copy.get("east", 0)
    assert is_withdrawn(chip_of(new, east)) and not is_withdrawn(chip_of(new, east + 13))
    assert not is_withdrawn(chip_of(owner.image("later.tif", picture(2), date="2025-01-01")))


def released(geoexam, root, version):
    geoexam("build", "--task", "object_counting", "-C", root)
    geoexam("release", version, "--draft", "-C", root)
    return questions_of(root / "releases" / version, "object_counting")


@pytest.fixture(scope="module")
def counted(geoexam, tmp_path_factory):
    root = drawn.make_workspace(tmp_path_factory.mktemp("counted")).root
    return root, released(geoexam, root, "0.1.0")


def add_town_image(root, name, values, east=0, date=DAY):
    path = drawn.write_raster(root.parent / name, values, transform=from_origin(X + east, Y, 0.5, 0.5))
    options = ImageryOptions(("red", "green", "blue", "nir"), date, "CC0-1.0")
    return api.add_imagery(api.open_workspace(root), "town", [path], options)[0]


def box_of(question):
    return shapely.box(*question["provenance"]["chips"][0]["bounds"])


@pytest.mark.heavy
def test_withdrawn_ground_stays_out_when_its_file_returns_under_another_name_and_date(geoexam, counted, tmp_path):
    root, (gone, *_) = Path(shutil.copytree(counted[0], tmp_path / "w")), counted[1]
    geoexam("withdraw", gone["images"][0], "--reason", "private", "-C", root)
    geoexam("sources", "remove", gone["provenance"]["chips"][0]["scene"], "--city", "town", "-C", root)
    shutil.rmtree(root / "data" / "sources" / "town" / "former")  # As an earlier geoexam left it.
    copy = add_town_image(root, "again.tif", drawn.pixels(), date="2024-07-01")
    as_gone = Chip(**gone["provenance"]["chips"][0] | {"scene": copy.id, "datetime": copy.datetime})
    assert read_ledger(api.open_workspace(root)).withdrawals.shown_by(as_gone)
    questions = released(geoexam, root, "0.2.0")
    assert questions and not any((box_of(one) & box_of(gone)).area for one in questions)


def test_a_workspace_with_two_copies_or_two_versions_opens_and_build_gives_the_fix(geoexam, counted, tmp_path):
    root, before = Path(shutil.copytree(counted[0], tmp_path / "w")), counted[1]
    workspace, sources = api.open_workspace(root), root / "data" / "sources" / "town"
    old_files = shutil.copytree(sources, tmp_path / "old files")
    new = add_town_image(root, "town.tif", brighter := drawn.pixels() + 9)
    geoexam("sources", "remove", "town.geojson", "--city", "town", "-C", root)
    fewer = drawn.write_geojson(tmp_path / "town_v2.geojson", [drawn.lonlat(one) for one in OUTLINES[::2]])
    api.add_labels(workspace, "town", fewer, LabelOptions("building", complete=True, date="2024"))
    shutil.copytree(old_files, sources, dirs_exist_ok=True)  # An earlier geoexam kept both of each.

    assert len(geoexam("sources", "list", "--json", "-C", root).json["sources"]) == 4
    assert "geoexam build" in geoexam("release", "0.2.0", "--draft", "-C", root, expect=1).err
    assert "two copies of one picture" in api.build(workspace, tasks=["object_counting"]).cities[0].error
    add_town_image(root, "town.tif", brighter)
    assert "sources remove town.geojson@2024" in api.build(workspace, tasks=["object_counting"]).cities[0].error
    geoexam("sources", "remove", "town.geojson@2024", "--city", "town", "-C", root)

    after = released(geoexam, root, "0.2.0")
    assert {one["provenance"]["chips"][0]["scene"] for one in after} == {new.id}
    assert {one["images"][0] for one in after}.isdisjoint(one["images"][0] for one in before)
    for one in after:
        region = one["provenance"]["evidence"]["region"]
        area = shapely.geometry.shape(region) if region else drawn.lonlat(box_of(one))
        assert one["provenance"]["evidence"].get("filter") or int(key_text(one)) == sum(
            area.contains(drawn.lonlat(house)) for house in OUTLINES[::2]
        )
