"""From a rebuild export to the same release, in a stranger's empty folder."""

import hashlib
import json
import shutil
import tomllib
from dataclasses import replace

import pytest

import geoexam as api
from geoexam.builders.gpt_collaboration import accounts
from geoexam.builders.model_assisted import backends, model
from geoexam.geo import ground
from geoexam.models.reply_store import Replies, Reply
from geoexam.release.export.rebuild.settings import as_toml, portable
from geoexam.review.verdicts.entries import Withdrawal
from geoexam.review.verdicts.ledger import append
from geoexam.settings import Settings
from geoexam.sources import http, stac_search
from geoexam.sources.labels import overpass
from tests.support import reviews
from tests.support import town as drawn
from tests.support.catalogue import SECRET, TILE, Catalogue
from tests.support.datasets import write as write_dataset
from tests.support.label_providers import osm_way, settings_for
from tests.support.label_providers import overpass as overpass_of
from tests.support.models import ModelServer
from tests.support.releases import contents, manifest_of, questions_of
from tests.support.segmenter import RoofSegmenter
from tests.support.writers import Honest, forest_workspace, name_models

TASK = ("--task", "object_counting")
WAIVED = "[build]\nobject_edition = 1\nsets_per_task = 3\n[leakage]\nwaive = true\n"


def export(geoexam, home, version, out):
    return geoexam("export", version, "-C", home, "--format", "rebuild", "--out", out, "--json").json["notes"]


def rebuild(geoexam, exported, folder, *tasks):
    opened = geoexam("init", folder, "--from", exported, "--json").json
    geoexam("build", "--locked", "-C", folder, *tasks)
    geoexam("release", opened["version"], *["--draft"] * opened["draft"], "-C", folder)
    return folder / "releases" / opened["version"]


def assert_same(rebuilt, original):
    assert questions_of(rebuilt) == questions_of(original)
    assert all(contents(rebuilt / part) == contents(original / part) for part in ("images", "masks", "evidence"))
    assert manifest_of(rebuilt)["gates"]["rebuild"]["passed"]


def plant(exported, name, content):
    """Adds a file as the export's maker could, checksum and all."""
    (exported / name).parent.mkdir(parents=True, exist_ok=True)
    (exported / name).write_bytes(content)
    index = json.loads((exported / "rebuild.json").read_text())
    index["files"][name] = hashlib.sha256(content).hexdigest()
    (exported / "rebuild.json").write_text(json.dumps(index))


@pytest.fixture(scope="module")
def counting(geoexam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    workspace = drawn.empty_workspace(folder, WAIVED)
    drawn.add_town(workspace, folder)
    geoexam("build", "-C", workspace.root, *TASK)
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    export(geoexam, workspace.root, "0.1.0", folder / "export")
    return folder


@pytest.fixture
def home(counting, tmp_path):
    return shutil.copytree(counting / "workspace", tmp_path / "home")


@pytest.fixture
def exported(counting, tmp_path):
    return shutil.copytree(counting / "export", tmp_path / "export é")


@pytest.mark.heavy
def test_a_release_repeats_after_the_provider_has_changed_its_labels(geoexam, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_S", 0)
    monkeypatch.setattr(overpass, "PAUSE_S", 0)
    monkeypatch.setattr(stac_search, "_tokens", {})
    tile = replace(TILE, left=531_000, side_m=5700)
    roofs = [osm_way(n, {"building": "house"}, drawn.lonlat(one.outline)) for n, one in enumerate(drawn.houses(), 1)]
    with Catalogue(tmp_path / "served") as catalogue:
        catalogue.add_sentinel2("2023-07-20", tile)
        catalogue.routes["/labels/overpass"] = overpass_of(roofs)
        sources = catalogue.settings(beside_own=True) + settings_for(catalogue, only=["osm"])
        workspace = drawn.empty_workspace(tmp_path, "[benchmark]\ndev_share = 0\n" + WAIVED + sources)
        drawn.add_town(workspace, tmp_path, labels=False)
        api.add_city(workspace, "remote", tile.city_box())
        tasks = ("--task", "attribute_recognition,image_quality")
        geoexam("build", "-C", workspace.root, *tasks)
        original = api.cut_release(workspace, "0.1.0", draft=True).folder
        used = {(one["applies_to"], one["license"]) for one in manifest_of(original)["licences"]}
        assert {("labels", "ODbL-1.0"), ("imagery", "Copernicus")} <= used
        export(geoexam, workspace.root, "0.1.0", tmp_path / "export")

        catalogue.routes["/labels/overpass"] = overpass_of(roofs[::2])
        catalogue.add_sentinel2("2023-07-16", tile)
        catalogue.log.clear()
        assert_same(rebuild(geoexam, tmp_path / "export", tmp_path / "stranger", *tasks), original)
        assert not catalogue.asked("/labels")

        geoexam("build", "-C", tmp_path / "stranger", "--refresh", *tasks)  # The change does matter.
        changed = api.cut_release(api.open_workspace(tmp_path / "stranger"), "0.2.0", draft=True, fresh=True)
        assert {one["id"] for one in questions_of(original)} - {one.id for one in changed.questions}
    assert not [name for name, content in contents(tmp_path / "export").items() if SECRET.encode() in content]


@pytest.mark.heavy
def test_a_reviewed_patch_repeats_without_names_or_the_withdrawn_image(geoexam, home, tmp_path):
    reviews.accept_all(home)
    geoexam("release", "1.0.0", "-C", home)
    gone = questions_of(home / "releases" / "1.0.0")[0]
    withdrawal = Withdrawal(question=gone["id"], at="2030-01-01", reason=f"{reviews.ACCOUNTS[0]} asked")
    append(api.open_workspace(home), [withdrawal])
    reviews.accept_all(home)
    geoexam("release", "1.0.1", "-C", home)
    export(geoexam, home, "1.0.1", tmp_path / "export")

    files = contents(tmp_path / "export")
    assert not [name for name, content in files.items() if b"fixture-" in content or str(tmp_path).encode() in content]
    assert not [name for name in files if name.endswith((gone["images"][0], gone["provenance"]["chips"][0]["pixels"]))]
    rebuilt = rebuild(geoexam, tmp_path / "export", tmp_path / "stranger", *TASK)
    assert_same(rebuilt, home / "releases" / "1.0.1")
    geoexam("verify", rebuilt)


def test_only_the_originals_questions_come_in_and_a_lost_one_is_an_error(geoexam, counting, exported, tmp_path):
    stranger = tmp_path / "stranger"
    geoexam("init", stranger, "--from", exported)
    geoexam("build", "--locked", "-C", stranger, "--task", "object_presence")
    geoexam("build", "--locked", "-C", stranger, *TASK)
    index = stranger / "data" / "original.json"
    whole = json.loads(index.read_text())
    index.write_text(json.dumps(whole | {"questions": whole["questions"] | {"absent": ""}}))
    assert "such as absent" in geoexam("release", "0.1.0", "--draft", "-C", stranger, expect=1).err
    index.write_text(json.dumps(whole))
    geoexam("release", "0.1.0", "--draft", "-C", stranger)
    assert_same(stranger / "releases" / "0.1.0", counting / "workspace" / "releases" / "0.1.0")
    geoexam("release", "0.2.0", "--draft", "-C", stranger)
    assert questions_of(stranger / "releases" / "0.2.0", "object_presence")


@pytest.mark.heavy
def test_what_leakage_kept_out_stays_out_without_the_training_set(geoexam, home, tmp_path):
    leaked = api.open_release("0.1.0", home).questions[0]
    footprints = drawn.write_geojson(
        tmp_path / "trained.geojson", [ground.patches_of(leaked.provenance)[0].buffer(-1e-5)]
    )
    geoexam("leakage", "add", "trained", footprints, "-C", home)
    original = api.cut_release(api.open_workspace(home), "0.2.0", draft=True)
    assert leaked not in original.questions
    export(geoexam, home, "0.2.0", tmp_path / "export")
    assert_same(rebuild(geoexam, tmp_path / "export", tmp_path / "stranger", *TASK), original.folder)


@pytest.mark.heavy
def test_imagery_that_may_not_be_shared_is_supplied_by_the_stranger(geoexam, counting, home, tmp_path):
    adding = ("sources", "add-imagery", counting / "town.tif", "--city", "town", "--bands", "red,green,blue,nir")
    geoexam(*adding, "--date", "2024-06-01", "--license", "proprietary", "-C", home)
    geoexam("build", "-C", home, *TASK)
    geoexam("release", "0.0.1", "--draft", "-C", home)
    assert "--city town --bands red,green,blue,nir" in export(geoexam, home, "0.0.1", tmp_path / "export")[0]
    assert not list((tmp_path / "export").rglob("*.tif"))

    stranger = tmp_path / "stranger"
    assert "add-imagery" in geoexam("init", stranger, "--from", tmp_path / "export").out
    assert "Add it again" in geoexam("build", "--locked", "-C", stranger, *TASK, expect=1).out
    geoexam(*adding, "-C", stranger)
    geoexam("build", "--locked", "-C", stranger, *TASK)
    geoexam("release", "0.0.1", "--draft", "-C", stranger)
    assert_same(stranger / "releases" / "0.0.1", home / "releases" / "0.0.1")


@pytest.mark.heavy
def test_masks_are_carried_so_that_the_model_is_not_run(geoexam, counting, home, tmp_path, monkeypatch):
    def give_weights(folder):
        (folder / "weights").mkdir()
        for name in ("config.json", "model.safetensors"):
            (folder / "weights" / name).write_text("{}")

    assert "assist = false" in (counting / "export" / "geoexam.toml").read_text()
    model.loaded.cache_clear()
    monkeypatch.setattr(backends, "is_installed", lambda backend: True)
    monkeypatch.setattr(backends, "load", lambda weights, device: RoofSegmenter())
    give_weights(home)
    (home / "geoexam.toml").write_text(WAIVED + f'[sam]\nmax_images = 4\nweights = "{home / "weights"}"\n')
    geoexam("build", "-C", home, *TASK)
    original = api.cut_release(api.open_workspace(home), "0.0.1", draft=True).folder
    assert "sam2 weights sha256:" in export(geoexam, home, "0.0.1", tmp_path / "export")[0]

    model.loaded.cache_clear()
    monkeypatch.setattr(backends, "load", lambda weights, device: pytest.fail("the model was loaded"))
    geoexam("init", tmp_path / "stranger", "--from", tmp_path / "export")
    give_weights(tmp_path / "stranger")
    geoexam("build", "--locked", "-C", tmp_path / "stranger", *TASK)
    assert_same(api.cut_release(api.open_workspace(tmp_path / "stranger"), "0.0.1", draft=True).folder, original)


@pytest.mark.heavy
def test_written_questions_repeat_from_stored_replies_with_no_key_or_server(geoexam, tmp_path):
    quarters = "[rules]\nmin_chip_px = 48\n[writing]\nwindow_px = 48\nmax_dates = 3\n"
    quarters += "tasks_per_window = 6\nmin_changed_share = 0\nblind_tries = 1\n"  # The forest has four quiet windows.
    home = forest_workspace(tmp_path, WAIVED + quarters).root
    tasks = ("--task", "causal_reasoning,state_prediction,image_caption")
    with ModelServer(Honest()) as server:
        name_models(home, server)
        geoexam("build", "-C", home, *tasks)
        workspace = api.open_workspace(home)
        texts = ("A stream crosses dense beech forest", "Two clearings lie along one ridge")
        for draft, text in zip(accounts.drafts(workspace), texts, strict=False):
            accounts.add_text(workspace, draft.id, "reviewer-1", text)
        geoexam("build", "-C", home, *tasks)
    reviews.accept_all(home)  # The scripted checkers dispute what they did not write.
    original = api.cut_release(workspace, "0.1.0", draft=True)
    assert {one.provenance.evidence.written.author for one in original.questions} == {"writer", "reviewer-1"}
    export(geoexam, home, "0.1.0", tmp_path / "export")
    assert_same(rebuild(geoexam, tmp_path / "export", tmp_path / "stranger", *tasks), original.folder)
    for format in ("vlrs", "hf", "stac", "vlmevalkit"):
        written = geoexam("export", original.folder, "--format", format, "--out", tmp_path / format, "--json").json
        assert written["questions"] == len(original.questions)


@pytest.mark.heavy
def test_a_labelled_data_set_with_no_position_repeats_and_is_nowhere_in_stac(geoexam, tmp_path):
    home = drawn.empty_workspace(tmp_path, WAIVED).root
    folder = write_dataset(tmp_path / "set", "dota", 8)
    geoexam("sources", "add-dataset", folder, "--layout", "dota", "--gsd", "0.53", "--license", "CC-BY-4.0", "-C", home)
    task = ("--task", "spatial_relationship")
    geoexam("build", "-C", home, *task)
    original = api.cut_release(api.open_workspace(home), "0.1.0", draft=True).folder
    export(geoexam, home, "0.1.0", tmp_path / "export")
    assert_same(rebuild(geoexam, tmp_path / "export", tmp_path / "stranger", *task), original)
    geoexam("export", original, "--format", "stac", "--out", tmp_path / "stac")
    assert {json.loads(item.read_bytes())["geometry"] for item in (tmp_path / "stac").glob("*/*/*.json")} == {None}


def test_the_makers_code_is_carried_and_never_run(geoexam, home, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    (home / "builders" / "mine.py").write_text(code)
    export(geoexam, home, "0.1.0", tmp_path / "export")
    (tmp_path / "export" / "qc").mkdir()
    (tmp_path / "export" / "qc" / "unlisted.py").write_text(code)
    assert "have not been run" in geoexam("init", tmp_path / "stranger", "--from", tmp_path / "export").out
    geoexam("tasks", "-C", tmp_path / "stranger")
    assert (tmp_path / "stranger" / "unreviewed-code" / "builders" / "mine.py").read_text() == code
    assert not (tmp_path / "ran").exists()


def test_replies_accounts_and_prompts_are_carried(geoexam, home, tmp_path):
    (home / "geoexam.toml").write_text(WAIVED + '[models.writer]\nname = "writer"\n')
    (home / "prompts" / "object_counting.toml").write_text('[stems]\nother = ["How many?"]\n')
    workspace = api.open_workspace(home)
    for name in ("writer", "examinee"):
        Replies(workspace.replies).put(Reply(key=f"{name}0", model=name, served_by=name, request={}, text="paid"))
    image = accounts.image_path("a1")
    draft = accounts.AccountDraft(id="a1", task="t", city="town", image=image, instruction="", text="", model="writer")
    accounts.put_draft(workspace, draft, b"")
    accounts.add_text(workspace, "a1", reviews.ACCOUNTS[0], "Roofs.")
    export(geoexam, home, "0.1.0", tmp_path / "export")

    geoexam("init", tmp_path / "stranger", "--from", tmp_path / "export")
    opened = api.open_workspace(tmp_path / "stranger")
    assert Replies(opened.replies).get("writer0").text == "paid" and not Replies(opened.replies).get("examinee0")
    assert [(one.author, one.text) for one in accounts.expert_texts(opened).values()] == [("author-1", "Roofs.")]
    assert contents(opened.root / "prompts") == contents(home / "prompts")


def test_settings_lose_secrets_paths_and_addresses_that_get_keys():
    endpoint = {"name": "m", "base_url": "http://127.0.0.1:9/private", "api_key_env": "PRIVATE"}
    given = {
        "benchmark": {"name": 'A "name"\n[run] é \x7f 🛰'},
        "run": {"dask_scheduler": "tcp://private.invalid:9"},
        "review": {"url": "http://127.0.0.1:9/private"},
        "models": {"writer": endpoint, "checkers": [endpoint], "text_only": endpoint, "examinees": [endpoint]},
        "sam": {"weights": "/private/sam"},
        "labels": {"osm": {"source": "../private/city.osm.pbf"}},
        "imagery": {
            "sentinel_hub": {"token_url": "http://127.0.0.1:9/private"},
            "catalogues": [{"name": "c", "url": "http://me:private@127.0.0.1:9/stac?key=private"}],
        },
    }
    text = as_toml(portable(Settings.model_validate(given)))
    settings = Settings.model_validate(tomllib.loads(text))
    assert "private" not in text.lower()
    assert (settings.benchmark.name, settings.models.checkers[0].name) == (given["benchmark"]["name"], "m")
    assert (settings.imagery.catalogues[0].url, settings.sam.weights) == ("http://127.0.0.1:9/stac", "sam")


def test_opening_drops_a_scheduler_and_works_in_the_current_folder(geoexam, exported, tmp_path, monkeypatch):
    plant(exported, "geoexam.toml", b'[run]\ndask_scheduler = "tcp://127.0.0.1:9"\n')
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    geoexam("init", "--from", exported)
    assert api.open_workspace(".").settings.run.dask_scheduler == ""
    assert "not an empty folder" in geoexam("init", "--from", exported, expect=2).err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("../escaped.json", b"{}", "may not hold"),
        ("data/sources/../../../escaped.json", b"{}", "may not hold"),
        ("builders/task.py", b"", "may not hold"),
        ("numpy.py", b"", "may not hold"),
        ("data/cache/candidates/00/00.json", b"{}", "may not hold"),
        ("data/sources/town/imagery/a.tif", b"<VRTDataset/>", "not a TIFF"),
        ("geoexam.toml", b"[", "not valid TOML"),
        ("geoexam.lock", b"{}", "does not fit the format"),
    ],
)
def test_an_export_with_what_it_may_not_hold_is_refused(geoexam, exported, tmp_path, name, content, message):
    plant(exported, name, content)
    assert message in geoexam("init", tmp_path / "deep" / "new", "--from", exported, expect=2).err
    assert not list((tmp_path / "deep").rglob("*"))


def test_a_damaged_export_is_refused(geoexam, exported, tmp_path):
    def refusal():
        return geoexam("init", tmp_path / "new", "--from", exported, expect=2).err

    (item,) = exported.glob("data/sources/town/imagery/*.json")
    name, content = item.relative_to(exported).as_posix(), item.read_bytes()
    plant(exported, name, content.replace(b'"href": "', b'"href": "../../../../../'))
    assert "outside the workspace" in refusal()
    item.write_bytes(content)
    assert "checksum" in refusal()
    item.rename(tmp_path / "outside.json")
    assert "lacks" in refusal()
    item.symlink_to(tmp_path / "outside.json")
    assert "lies outside it" in refusal()
    (exported / "rebuild.json").write_text("[")
    assert "cannot be read" in refusal()
    (exported / "rebuild.json").unlink()
    assert "--format rebuild" in refusal()
    assert not (tmp_path / "new").exists()


def test_an_export_needs_the_labels_that_the_release_used(geoexam, home, tmp_path):
    next(home.glob("data/sources/town/labels/*.geojson")).unlink()
    refused = geoexam("export", "0.1.0", "-C", home, "--format", "rebuild", "--out", tmp_path / "out", expect=2)
    assert "no longer has the labels" in refused.err and not (tmp_path / "out").exists()


def test_programs_repeat_with_a_citys_own_number_of_sets(geoexam, tmp_path):
    settings = '[build]\nsets_per_task = 1\nsets_in_city = {"Old Town" = 2, nowhere = 3}\n'
    workspace = drawn.empty_workspace(tmp_path, settings)
    drawn.add_town(workspace, tmp_path, "old-town", labels=False)
    assert "names nowhere" in geoexam("build", "-C", workspace.root, "--task", "patch_location").err
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    original = workspace.releases / "0.1.0"
    assert manifest_of(original)["counts"]["sets"] == 2
    assert "reached build.sets_in_city" in manifest_of(original)["shortfalls"]["patch_location"]["cause"]
    assert not any("wording" in note for note in export(geoexam, workspace.root, "0.1.0", tmp_path / "export"))
    assert_same(rebuild(geoexam, tmp_path / "export", tmp_path / "again", "--task", "patch_location"), original)
