"""Takes the guides' steps. Those of review and clusters are in test_label_studio.py and test_orchestration.py."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

import geoexam as api
from geoexam.demo import demo_workspace
from geoexam.geo import ground
from geoexam.store import sha256_file
from tests.support import landscape
from tests.support import town as drawn
from tests.support.catalogue import Catalogue, Tile
from tests.support.guides import Guide, change_settings
from tests.support.releases import assert_full_sets, key_text, manifest_of, questions_of
from tests.support.reviews import accept_all
from tests.support.server import Server
from tests.support.stand_ins import StandIns

SMALL = "[build]\nsets_per_task = 1\nmax_sheets = 1\n"


@pytest.fixture
def guide(geoexam, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return partial(Guide, geoexam=geoexam, monkeypatch=monkeypatch)


@pytest.fixture
def own_files(tmp_path):
    drawn.write_raster(tmp_path / "ortho.tif", drawn.pixels())
    drawn.write_geojson(tmp_path / "roofs.geojson", [drawn.lonlat(house.outline) for house in drawn.houses()])


@pytest.fixture
def counted(geoexam, tmp_path, monkeypatch):
    """The current folder is a workspace with counting questions."""
    workspace = drawn.empty_workspace(tmp_path, "[build]\nsets_per_task = 3\n")
    drawn.add_town(workspace, tmp_path)
    geoexam("build", "-C", workspace.root, "--task", "object_counting")
    monkeypatch.chdir(workspace.root)
    return workspace.root


@pytest.fixture
def providers(geoexam, tmp_path):
    """Gives the settings of a loopback catalogue that has one date over a city."""
    with Catalogue(tmp_path / "served") as catalogue:

        def over(name):
            city = api.add_city(api.init_workspace(tmp_path / "gazetteer"), name)
            catalogue.add_sentinel2("2023-07-20", Tile.over(ground.area_of(city.area)))
            others = dict.fromkeys(("landsat8", "sentinel1", "naip", "openaerialmap"), False)
            return f"{SMALL}{catalogue.settings(**others)}[labels]\nenabled = false\n"

        yield over


@pytest.mark.heavy
def test_the_readme(guide, shared, tmp_path):
    """Each command is as on the page. The settings have loopback addresses, and fewer sets for a task."""
    with Catalogue(tmp_path / "served") as catalogue:
        (lagos,) = (one for one in api.list_cities(api.init_workspace(tmp_path / "listed")) if one.id == "lagos")
        providers = StandIns(catalogue, shared, lagos)
        for add in (providers.add_sentinel2, providers.add_landsat, providers.add_sentinel1, providers.add_upload):
            add("2023-07-20")
        providers.serve_labels()
        _, forecast, *_ = guide("README.md", settings=SMALL + providers.settings()).follow("Your first exam")
    assert "searched" in forecast and not catalogue.asked("/labels/odiac")
    assert all(one.headers["User-Agent"].endswith("builder)") for one in catalogue.log)
    release = api.open_release(tmp_path / "exam" / "releases" / "0.1.0")
    (inputs,) = release.lock.cities
    assert len(inputs.scenes) == 4 and {"objects", "land_cover", "population", "disasters"} <= {
        one.theme for one in inputs.layers
    }
    assert list(release.manifest.counts.cities) == ["lagos"] and release.manifest.counts.levels
    assert list((tmp_path / "exam-choice").rglob("*.png"))


@pytest.mark.heavy
def test_add_a_city(guide, providers):
    with guide("docs/cities.md", settings=providers("Vaduz"), tasks="image_quality") as page:
        page.follow("1.", "2.", "3.", "4.", "5.")
        assert list(manifest_of(Path("releases/0.1.0"))["counts"]["cities"]) == ["vaduz"]
        Path("cities.csv").write_text("name\nPorto\n")
        page.follow("Names and boxes", "Import a list")
    assert len(api.list_cities(api.open_workspace())) == 56


def test_use_your_own_data(guide, own_files):
    with guide("docs/own-data.md", settings=SMALL, tasks="object_counting") as page:
        page.follow("1.", "2.", "3.", "4.")
    assert_full_sets(questions_of(Path("exam/releases/0.1.0"), "object_counting"))


@pytest.mark.heavy
def test_from_python(guide, own_files, capsys):
    page = guide("docs/python.md")
    page.follow("Build and release")
    rows = ({"id": one["id"], "response": one["answer"]} for one in questions_of(Path("exam/releases/0.1.0")))
    Path("replies.jsonl").write_text("\n".join(map(json.dumps, rows)))
    page.follow("Score and audit")
    assert capsys.readouterr().out == "1.0 1.0\nTrue []\n"


def test_cut_and_cite_a_release(guide, counted):
    accept_all(counted)
    Image.effect_mandelbrot((256, 256), (-2, -1, 1, 1), 50).save(counted.parent / "training.png")
    shutil.make_archive("Images_LR", "zip", counted.parent, "training.png")
    with guide("docs/releases.md") as page:
        *_, checksum = page.follow("1.", "2.", "3.", "4.", "5.", "6.")
        final = counted / "releases" / "1.0.0"
        assert checksum.startswith(sha256_file(final / "manifest.json"))
        citation = (final / "README.md").read_text(encoding="utf-8").split("```bibtex")[1]
        assert all(text in citation for text in ("Harbour Exam", "A. Student", "2027", "1.0.0"))

        doubted, *_, private = questions_of(final)
        page.stand_ins = {"3f2a91c0": doubted["id"], "images/9c41d07be2a85f3310aa64d2.png": private["images"][0]}
        page.follow("7.")
        accept_all(counted)
        _, changes = page.follow("8.")
    assert "withdrawn: the owner asked" in changes
    assert private["images"][0] not in manifest_of(counted / "releases" / "1.0.1")["files"]


def test_add_a_task(geoexam, guide, counted):
    change_settings(counted / "geoexam.toml", "[build]\nobject_edition = 2")
    with guide("docs/extending.md", tasks="object_counting") as page:
        summary, *_ = page.follow("1.", "2.", "3.", "Change the wording", "4.")
    release = counted / "releases" / "0.2.0"
    assert "neither light nor dark" in summary
    assert manifest_of(release)["funnel"]["roof_brightness"]["dropped"]["small_subject"] > 0
    questions = questions_of(release, "roof_brightness")
    assert_full_sets(questions)
    for question in questions:
        assert (key_text(question) == "Light") == (drawn.boxed_house(question).colour == "white")
    assert {one["question"].split(".")[0] for one in questions_of(release, "object_counting")} == {
        "This picture looks straight down"
    }
    assert "not installed" in geoexam("verify", release, "-C", counted.parent, expect=1).out


@pytest.mark.heavy
def test_add_a_task_to_the_demo(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(demo_workspace(tmp_path / "demo").root)
    with guide("docs/extending.md", tasks="roof_brightness") as page:
        page.follow("1.", "2.", "3.", "4.")
    questions = questions_of(Path("releases/0.2.0"), "roof_brightness")
    assert_full_sets(questions)
    assert len(questions) >= 6 and {key_text(one) for one in questions} == {"Light", "Dark"}


def test_add_a_task_on_two_dates(guide, tmp_path, monkeypatch):
    workspace = drawn.empty_workspace(tmp_path)
    landscape.add_landscape(workspace, tmp_path)
    monkeypatch.chdir(workspace.root)
    guide("docs/extending.md").follow("A task on two dates")
    questions = questions_of(Path("releases/0.3.0"), "greener_date")
    assert_full_sets(questions)
    assert questions
    for question in questions:  # Between the dates, vegetation is only lost.
        left, right = (chip["datetime"] for chip in question["provenance"]["chips"])
        assert key_text(question) == ("The left" if left < right else "The right")


def test_add_a_source(geoexam, guide, own_files, tmp_path, monkeypatch):
    workspace = drawn.empty_workspace(tmp_path, SMALL)
    api.add_city(workspace, "My Site", drawn.lonlat(drawn.extent()).bounds)
    shutil.copy("roofs.geojson", "my-site.geojson")
    monkeypatch.chdir(workspace.root)
    page = guide("docs/extending.md")
    with Server(tmp_path) as server:
        page.stand_ins = {"https://survey.example.org": server.url}
        page.follow("A source of")
        geoexam("release", "0.1.0", "--draft")
        assert geoexam("build", "--locked", "--task", "object_counting", "--json").json["notes"] == []
        assert len(server.asked("/my-site.geojson")) == 1
    geoexam("verify", "0.1.0")
    questions = questions_of(Path("releases/0.1.0"), "object_counting")
    assert_full_sets(questions)
    provenance = questions[0]["provenance"]
    assert (provenance["chips"][0]["provider"], provenance["chips"][0]["datetime"]) == ("survey_photos", "2024-06-01")
    assert provenance["evidence"]["labels"][0]["name"] == "survey_roofs: my-site.geojson"
    geoexam("export", "0.1.0", "--format", "rebuild", "--out", tmp_path / "export")
    assert (tmp_path / "export" / "unreviewed-code" / "sources" / "survey.py").is_file()


def test_add_a_family(guide, tmp_path, monkeypatch):
    workspace = drawn.empty_workspace(tmp_path, "[build]\nsets_per_level = 1\n")
    landscape.add_landscape(workspace, tmp_path)
    monkeypatch.chdir(workspace.root)
    guide("docs/extending.md").follow("A family of question programs")
    questions = questions_of(Path("releases/0.3.0"), "riverside_vegetation")
    assert {one["level"] for one in questions} == {"easy", "medium"}
    assert all("vegetation that is also (ground within 300 m of water)" in one["question"] for one in questions)


@pytest.mark.heavy
def test_audit_a_question(guide, demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    counts = (one for one in questions_of(Path("releases/0.1.0"), "object_counting") if one["level"] == "easy")
    keyed = [(one, key_text(one) if one["options"] else one["answer"]) for one in counts]
    question, count = next((one, key) for one, key in keyed if key != "0" and "rectangle" in one["question"])
    with guide("docs/audit.md") as page:
        page.stand_ins = {"6f5e9c3e": question["id"][:8]}
        (history,) = page.follow("1.", "2.", "3.")
        assert capsys.readouterr().out == f"{count}\n"
        *_, changes = page.follow("4.", "5.")
    assert history.startswith(f"{question['id']}: object_counting, banepa, test; release 0.1.0")
    assert all(text in history for text in (question["question"], " | ".join(question["options"])))
    assert f"Key:         {question['answer']}{f'. {count}' if question['options'] else ''}" in history
    assert Path(f"trace-{question['id']}.html").is_file()
    assert question["id"] in changes and "withdrawn: roofs cannot be told apart" in changes
