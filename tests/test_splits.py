"""Splits by whole city, and the ground cells that a workspace of format 1 keeps."""

import json
import shutil

import pytest
import shapely

from geoexam import InputError, add_city, import_cities, init_workspace, list_cities, open_release, open_workspace
from geoexam.builders.catalogue import load_catalogue
from geoexam.cities import find_city
from geoexam.cities.listing import default_cities
from geoexam.geo import ground
from geoexam.qc.leakage.rules import dev_on_test_ground
from geoexam.records import City
from geoexam.release.verify import fault_in
from tests.support import town as drawn
from tests.support.processes import ROOT
from tests.support.releases import manifest_of, questions_of
from tests.support.reviews import accept_all, waiting

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
WEST, MIDDLE, EAST = (20.0, 10, 20.2, 10.1), (20.15, 10, 20.45, 10.1), (20.4, 10, 20.6, 10.1)


@pytest.fixture
def workspace(tmp_path):
    return drawn.empty_workspace(tmp_path, "[build]\nsets_per_task = 1\n[leakage]\nwaive = true\n")


@pytest.fixture
def old(tmp_path):
    return open_workspace(shutil.copytree(FORMAT_1, tmp_path / "old"))


def splits(workspace):
    return {city.id: city.split for city in list_cities(workspace)}


def written(workspace):
    return [one["properties"].get("split") for one in json.loads(workspace.cities_file.read_text())["features"]]


def type_in(workspace, *cities):
    drawn.write_geojson(workspace.cities_file, [shapely.box(*box) for box, _ in cities], [one for _, one in cities])


def move(home, city, split):
    listed = json.loads((home / "cities.geojson").read_text())
    next(one for one in listed["features"] if one["properties"]["id"] == city)["properties"]["split"] = split
    (home / "cities.geojson").write_text(json.dumps(listed))


def test_ten_default_cities_are_dev_on_six_continents(tmp_path):
    dev = {city.country for city in default_cities() if city.split == "dev"}
    assert {"Netherlands", "Egypt", "Bangladesh", "United States", "Peru", "New Zealand"} <= dev
    assert sorted(splits(init_workspace(tmp_path)).values()) == ["dev"] * 10 + ["test"] * 40


@pytest.mark.heavy
def test_a_hash_gives_about_the_share_in_any_order(tmp_path):
    rows = [f"Site {n},{n % 20 + 10},{n // 20 + 10}" for n in range(300)]
    found = []
    for name, order in (("forwards", rows), ("backwards", rows[::-1])):
        (tmp_path / "list.csv").write_text("\n".join(["name,lon,lat", *order]))
        import_cities(workspace := drawn.empty_workspace(tmp_path / name), tmp_path / "list.csv")
        found.append(splits(workspace))
    assert found[0] == found[1] and 40 <= list(found[0].values()).count("dev") <= 80


def test_a_split_is_fixed_when_a_city_is_added(geoexam, tmp_path):
    home = drawn.empty_workspace(tmp_path, "[benchmark]\ndev_share = 1\n").root
    assert "in the dev split" in geoexam("cities", "add", "Vaduz", "-C", home).out
    (home / "geoexam.toml").write_text("[benchmark]\ndev_share = 0\n")
    geoexam("cities", "add", "Graz", "-C", home)
    geoexam("cities", "add", "Linz", "--split", "DEV", "-C", home)
    listed = geoexam("cities", "list", "-C", home, "--json").json["cities"]
    assert [city["split"] for city in listed] == written(open_workspace(home)) == ["dev", "test", "dev"]
    assert "listed already, as dev" in geoexam("cities", "add", "Vaduz", "--split", "test", "-C", home, expect=2).err
    assert "'train'. Give dev or test" in geoexam("cities", "add", "Bern", "--split", "train", "-C", home, expect=2).err


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_city_takes_the_split_of_one_that_it_overlaps(workspace, split):
    add_city(workspace, "West", WEST, split=split)
    assert add_city(workspace, "Middle", MIDDLE).split == add_city(workspace, "East", EAST).split == split


def test_no_city_may_join_the_splits(workspace):
    add_city(workspace, "West", WEST, split="dev")
    add_city(workspace, "East", EAST, split="test")
    before = workspace.cities_file.read_bytes()
    with pytest.raises(InputError, match=r"'Middle' would join the ground of 'West', which is dev, to that of 'East'"):
        add_city(workspace, "Middle", MIDDLE)
    with pytest.raises(InputError, match="'Inner' is test, but overlaps 'West', which is dev"):
        add_city(workspace, "Inner", (20.01, 10.01, 20.02, 10.02), split="test")
    assert workspace.cities_file.read_bytes() == before
    assert add_city(workspace, "Between", (20.2, 10, 20.4, 10.1), split="test").split == "test"  # It only touches.


def test_cities_overlap_across_the_antimeridian(workspace):
    add_city(workspace, "Across", (179.9, -17, -179.9, -16.9), split="dev")
    with pytest.raises(InputError, match="overlaps 'Across'"):
        add_city(workspace, "Beyond", (-179.95, -17, -179.8, -16.9), split="test")


def test_an_import_heeds_its_split_column(tmp_path):
    workspace, path = init_workspace(tmp_path / "workspace"), tmp_path / "list.csv"
    path.write_text("Name;Split\nParis;Dev\nCairo;\nVaduz; test \nGraz;dev\n")
    added = [(one.action, one.city.split) for one in import_cities(workspace, path)]
    assert added == [("replaced", "dev"), ("unchanged", "dev"), ("added", "test"), ("added", "dev")]
    assert {one.action for one in import_cities(workspace, path)} == {"unchanged"}
    for text, fault in (("Bern,val", "line 2.*'val'"), ("Bern,dev\nBern,test", "twice, as dev and as test")):
        path.write_text(f"name,split\n{text}\n")
        with pytest.raises(InputError, match=fault):
            import_cities(workspace, path)
    assert len(list_cities(workspace)) == 52


def test_a_default_city_keeps_its_split_with_a_new_box(tmp_path):
    workspace = init_workspace(tmp_path, "[benchmark]\ndev_share = 0\n")
    assert add_city(workspace, "Lima", (-77.1, -12.1, -77, -12)).split == "dev"


def test_cities_typed_in_get_splits_that_a_build_writes_down(geoexam, tmp_path):
    workspace = drawn.empty_workspace(tmp_path, "[benchmark]\ndev_share = 0\n[build]\nsets_per_task = 1\n")
    drawn.add_town(workspace, tmp_path)
    town = ground.area_of(find_city(workspace, "town").area).bounds
    named = [(WEST, {"name": "West"}), (MIDDLE, {"name": "Middle"}), (EAST, {"name": "East", "Split": "Dev"})]
    type_in(workspace, *named, (town, {"name": "town"}))
    assert list(splits(workspace).values()) == ["dev", "dev", "dev", "test"]
    geoexam("build", "-C", workspace.root, "--city", "town", "--task", "object_counting")
    assert written(workspace) == ["dev", "dev", "dev", "test"]
    (workspace.root / "geoexam.toml").write_text(
        drawn.in_edition("[benchmark]\ndev_share = 1\n[build]\nsets_per_task = 1\n")
    )
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    assert list(manifest_of(workspace.releases / "0.1.0")["counts"]["splits"]) == ["test"]


@pytest.mark.parametrize(("split", "fault"), [("test", "'Middle' is test, but overlaps 'West'"), (1, "split '1'")])
def test_a_split_that_was_typed_in_wrongly_is_named(workspace, split, fault):
    type_in(workspace, (WEST, {"name": "West", "split": "dev"}), (MIDDLE, {"name": "Middle", "split": split}))
    with pytest.raises(InputError, match=f"cities.geojson: .*{fault}"):
        list_cities(workspace)


def test_a_city_moved_by_hand_takes_its_questions_and_reviews_along(geoexam, workspace, tmp_path):
    drawn.add_town(workspace, tmp_path)
    home, released = workspace.root, {}
    for version, split in (("1.0.0", "test"), ("2.0.0", "dev")):
        move(home, "town", split)
        geoexam("build", "-C", home, "--task", "object_counting")
        assert accept_all(home) if split == "test" else waiting(home) == []
        geoexam("release", version, "-C", home)
        geoexam("verify", version, "-C", home)
        released[split] = questions_of(home / "releases" / version)
        assert {one["split"] for one in released[split]} == {split}
    assert [one["id"] for one in released["dev"]] == [one["id"] for one in released["test"]]


@pytest.mark.parametrize("of_format", [1, 2])
def test_verify_finds_a_question_in_the_wrong_split(town, of_format):
    release = open_release(FORMAT_1 / "releases" / "1.0.1" if of_format == 1 else town / "releases" / "0.1.0")
    assert release.manifest.format_version == release.lock.format_version == of_format
    question, catalogue = release.questions[0], load_catalogue(None)
    other = "dev" if question.split == "test" else "test"
    assert fault_in(release, question, catalogue) is None
    assert f"not in the {other} split" in fault_in(release, question.model_copy(update={"split": other}), catalogue)
    assert "not in geoexam.lock" in fault_in(release, question.model_copy(update={"city": "nowhere"}), catalogue)


@pytest.mark.heavy
def test_the_demo_has_both_splits_and_no_city_in_both(demo_release):
    pairs = {(one["city"], one["split"]) for one in questions_of(demo_release)}
    assert {split for _, split in pairs} == {"dev", "test"} and len(pairs) == len(dict(pairs))
    assert "A city belongs whole" in (demo_release / "README.md").read_text()


def test_a_view_is_too_wide_only_where_cells_decide():
    wide, narrow = (shapely.box(20, 60, 20 + 2 * side, 60 + side) for side in (0.1, 0.08))
    city = City(id="here", name="Here", area=ground.to_geojson(wide))
    assert ground.split_of_view(city, [narrow, wide], 1) == ("test", True)
    assert ground.split_of_view(city, [narrow], 1) == ("dev", False)
    assert ground.split_of_view(city.model_copy(update={"split": "dev"}), [wide], 0) == ("dev", False)
    long = [shapely.box(20 + step / 100, 60, 20.1 + step / 100, 60.05) for step in range(200)]
    assert {ground.split_of_view(city, [patch], 0.5)[0] for patch in long} == {"dev", "test", None}


def test_a_whole_city_may_show_dev_ground_only_where_cells_decide(town):
    release = open_release(town / "releases" / "0.1.0")
    question, city = release.questions[0], release.lock.cities[0].city

    def wide(place):
        evidence = question.provenance.evidence.model_copy(update={"whole_city": True, "place": place})
        provenance = question.provenance.model_copy(update={"evidence": evidence})
        return question.model_copy(update={"id": "wide", "split": "test", "provenance": provenance})

    dev = question.model_copy(update={"split": "dev"})
    assert dev_on_test_ground([dev, wide(city)]) == [dev.id]
    assert (
        dev_on_test_ground([dev, wide(None)])
        == dev_on_test_ground([dev, wide(city.model_copy(update={"split": None}))])
        == []
    )


def test_an_old_workspace_keeps_its_cells_when_its_format_rises(geoexam, old, tmp_path):
    move(old.root, "town", "mine")
    geoexam("build", "-C", old.root, "--task", "object_counting")
    assert (old.root / "data" / "format").read_text() == "2\n"
    assert "split by ground cells" in geoexam("cities", "add", "Graz", "--split", "dev", "-C", old.root, expect=2).err
    (tmp_path / "list.csv").write_text("name,split\nVaduz,train\n")
    assert "is not used" in geoexam("cities", "import", tmp_path / "list.csv", "-C", old.root).err
    assert splits(old) == {"town": None, "vaduz": None} and written(old) == ["mine", None]


def test_init_keeps_the_cells_of_data_that_is_there(old):
    (old.root / "geoexam.toml").unlink()
    assert splits(init_workspace(old.root)) == {"town": None}


def test_a_copy_without_its_data_is_still_split_by_city(workspace):
    add_city(workspace, "West", WEST, split="dev")
    shutil.rmtree(workspace.root / "data")
    assert add_city(workspace, "Middle", MIDDLE).split == "dev"


@pytest.mark.parametrize("by_city", [False, True])
def test_a_rebuild_keeps_the_way_of_splitting(geoexam, old, town, tmp_path, by_city):
    release = town / "releases" / "0.1.0" if by_city else old.releases / "1.0.0"
    geoexam("export", release, "--format", "rebuild", "--out", tmp_path / "export")
    geoexam("init", tmp_path / "again", "--from", tmp_path / "export")
    again = open_workspace(tmp_path / "again")
    assert splits(again) == splits(open_workspace(release.parent.parent))
    assert bool(add_city(again, "Vaduz").split) == by_city
