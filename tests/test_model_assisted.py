import hashlib
import json
import shutil
from collections import defaultdict

import pytest
import shapely
from shapely import affinity
from shapely.geometry import shape

import geoexam as api
from geoexam.builders.model_assisted import backends, model
from geoexam.builders.model_assisted.assisting import ASSISTED_TASKS
from geoexam.builders.model_assisted.weights import find_weights
from geoexam.errors import InputError, SourceError
from geoexam.settings.sam import SamSettings
from tests.support import town
from tests.support.kept import with_other_builders
from tests.support.segmenter import install

pytestmark = pytest.mark.heavy

HOUSES = town.houses()
ROOFS = [house.outline for house in HOUSES]


@pytest.fixture
def segmenter(monkeypatch):
    return install(monkeypatch)


def make(folder, labels=ROOFS, images=2, sets=2, sam="", **options):
    settings = f'[build]\nsets_per_task = {sets}\n[sam]\nweights = "my weights"\nmax_images = {images}\n{sam}'
    workspace = town.empty_workspace(folder, settings)
    (workspace.root / "my weights").mkdir()
    (workspace.root / "my weights" / "config.json").write_text("{}")
    (workspace.root / "my weights" / "model.safetensors").write_bytes(b"roofs")
    town.add_town(workspace, folder, labels=False)
    if labels:
        file = town.write_geojson(folder / "labels.geojson", [town.lonlat(label) for label in labels])
        described = api.LabelOptions("building", complete=True, area=folder / "town-area.geojson", **options)
        api.add_labels(workspace, "town", file, described)
    return workspace.root


def build(geoexam, root, *tasks):
    return geoexam("build", "-C", root, "--task", ",".join(tasks), "--json").json["cities"][0]["tasks"]


def release(geoexam, root):
    geoexam("release", "0.1.0", "--draft", "-C", root)
    geoexam("verify", root / "releases" / "0.1.0")
    return json.loads((root / "releases" / "0.1.0" / "questions.json").read_text())


def assisted(questions):
    return [one for one in questions if one["method"] == "model_assisted"]


def overlap(one, other):
    return one.intersection(other).area / one.union(other).area


def assert_true_of_the_town(question):
    """Judges a count or a presence by the drawn houses, whatever the labels said."""
    provenance = question["provenance"]
    region, chip = provenance["evidence"]["region"], provenance["chips"][0]
    area = shape(region) if region else town.lonlat(shapely.box(*chip["bounds"]))
    key = question["options"]["ABCD".index(question["answer"])]
    whole = sum(area.contains(town.lonlat(roof)) for roof in ROOFS)
    assert key == (str(whole) if question["task"] == "object_counting" else "Yes" if whole else "No")


@pytest.fixture(scope="module")
def built(geoexam, tmp_path_factory):
    """Its labels are a little too large, as drawn ones are. It is released and verified with no model at hand."""
    root = make(tmp_path_factory.mktemp("assisted"), [roof.buffer(0.25, join_style="mitre") for roof in ROOFS], 8)
    with pytest.MonkeyPatch.context() as patch:
        fake = install(patch)
        build(geoexam, root, *ASSISTED_TASKS)
        geoexam("release", "0.1.0", "--draft", "-C", root)
    return root, fake, json.loads((root / "releases" / "0.1.0" / "questions.json").read_text())


def test_every_assisted_task_yields_sets_that_verify_without_the_model(geoexam, built):
    root, _, questions = built
    assert {one["task"] for one in assisted(questions)} == ASSISTED_TASKS
    assert geoexam("verify", root / "releases" / "0.1.0", "--json").json["recomputed"] == len(questions)
    methods = defaultdict(set)
    for one in questions:
        methods[one["siblings"]].add(one["method"])
    assert all(len(found) == 1 for found in methods.values())


def test_the_evidence_holds_masks_that_fit_better_than_their_labels(built):
    items = [item for one in assisted(built[2]) for item in one["provenance"]["evidence"]["objects"] if item["label"]]
    roofs = shapely.STRtree([town.lonlat(roof) for roof in ROOFS])
    gains = []
    for item in items:
        roof = roofs.geometries[roofs.nearest(shape(item["label"]))]
        gains.append(overlap(shape(item["geometry"]), roof) - overlap(shape(item["label"]), roof))
    assert len(gains) > 50 and sum(gains) / len(gains) > 0.03


def test_provenance_and_lock_name_the_weights_and_no_path(built):
    root, _, questions = built
    sha256 = hashlib.sha256(b"roofs").hexdigest()
    for one in assisted(questions):
        calls = one["provenance"]["model_calls"]
        assert {(call["backend"], call["weights_sha256"]) for call in calls} == {("sam2", sha256)}
        assert all(len(call["prompt"]["box"]) == 4 and call["score"] == 0.95 for call in calls if "object" in call)
    lock = (root / "releases" / "0.1.0" / "geoexam.lock").read_text()
    assert json.loads(lock)["models"] == [f"sam2 my weights sha256:{sha256}"]
    assert str(root) not in lock + json.dumps(questions)


def test_images_are_bounded_and_prompts_batched(built):
    assert built[1].encoded == 8
    assert sum(built[1].batches) <= len(ROOFS) and max(built[1].batches) > 1


def test_a_rebuild_loads_no_model_until_the_weights_change(geoexam, built, segmenter, tmp_path):
    root = shutil.copytree(built[0], tmp_path / "moved")
    shutil.rmtree(root / "data" / "cache" / "candidates")
    assert not build(geoexam, root, "object_presence")["object_presence"]["reused"]
    assert model.loaded.cache_info().misses == 0

    shutil.rmtree(root / "data" / "cache" / "candidates")
    next((root / "data" / "cache" / "embeddings").rglob("*.npz")).write_bytes(b"PK cut short")
    build(geoexam, root, "object_presence")
    assert (segmenter.encoded, segmenter.batches) == (1, [])

    (root / "my weights" / "model.safetensors").write_bytes(b"other roofs")
    assert not build(geoexam, root, "object_presence")["object_presence"]["reused"]
    assert segmenter.encoded == 9


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda one: one.update(method="label_driven"), "its method is label_driven"),
        (lambda one: one["provenance"].update(model_calls=[]), "lacks its model call"),
        (
            lambda one: [
                item.update(geometry=item["label"])
                for item in one["provenance"]["evidence"]["objects"]
                if item["label"]
            ],
            "its key is",
        ),
    ],
)
def test_verify_notices_edited_masks_and_provenance(geoexam, built, tmp_path, edit, complaint):
    folder = shutil.copytree(built[0] / "releases" / "0.1.0", tmp_path / "release")
    question = json.loads(json.dumps(next(one for one in assisted(built[2]) if one["format"] == "box")))
    edit(question)
    (folder / "questions.json").write_text(json.dumps([question]))
    problems = geoexam("verify", folder, "--json", expect=1).json["problems"]
    assert any(complaint in problem["message"] for problem in problems)


def test_shifted_labels_are_dropped_and_do_not_return_as_label_driven(geoexam, segmenter, tmp_path):
    root = make(tmp_path, [affinity.translate(roof, 8, 6) for roof in ROOFS], images=25)
    outcome = build(geoexam, root, "object_counting")["object_counting"]
    assert outcome["sets"] == 0 and outcome["funnel"]["dropped"]["labels_disagree_with_image"] > 20


def test_unlabelled_roofs_spoil_no_count_or_absence(geoexam, segmenter, tmp_path):
    root = make(tmp_path, [roof for number, roof in enumerate(ROOFS) if number % 4], images=25, sets=12)
    for outcome in build(geoexam, root, "object_presence", "object_counting").values():
        assert outcome["sets"] and outcome["funnel"]["dropped"]["unlabelled_look_alike"]
    for question in assisted(release(geoexam, root)):
        assert_true_of_the_town(question)


def test_an_object_that_is_of_no_use_is_counted_once_in_the_funnel(geoexam, segmenter, tmp_path):
    specks = [affinity.translate(roof.centroid, 14, 14).buffer(1) for roof in ROOFS[:5]]
    root = make(tmp_path, [*ROOFS[:4], *specks], images=4, sets=9)
    funnel = build(geoexam, root, "spatial_relationship")["spatial_relationship"]["funnel"]
    assert segmenter.encoded and funnel["dropped"]["object_too_small"] == len(specks)
    assert funnel["proposed"] == funnel["kept"] + sum(funnel["dropped"].values())


def test_points_gain_outlines(geoexam, segmenter, tmp_path):
    root = make(tmp_path, [roof.centroid for roof in ROOFS], images=6, point_size_m=10)
    build(geoexam, root, "attribute_recognition", "visual_grounding")
    questions = release(geoexam, root)
    assert assisted(questions) == questions and {one["format"] for one in questions} == {"single_choice", "box"}
    for one in (one for one in questions if one["format"] == "box"):
        left, _, right, top = one["provenance"]["chips"][0]["bounds"]
        x1, y1, x2, y2 = (edge * (right - left) for edge in one["answer"])
        assert (
            max(overlap(shapely.box(left + x1, top - y2, left + x2, top - y1), roof.envelope) for roof in ROOFS) > 0.8
        )
        labels = [item["label"] for item in one["provenance"]["evidence"]["objects"] if item["label"]]
        assert {label["type"] for label in labels} == {"Point"}


def test_without_labels_objects_are_proposed_with_no_class_and_never_counted(geoexam, segmenter, tmp_path):
    root = make(tmp_path, labels=None, images=3)
    outcomes = build(geoexam, root, "attribute_comparison", "object_counting")
    assert "complete object labels" in outcomes["object_counting"]["skipped"]
    questions = release(geoexam, root)
    assert all(
        one["provenance"]["evidence"]["needs_review"] and "objects" in one["question"] for one in assisted(questions)
    )
    assert assisted(questions) == questions
    assert "Needs review" in geoexam("trace", questions[0]["id"], "--release", root / "releases" / "0.1.0").out


def test_classes_share_the_images(geoexam, segmenter, tmp_path):
    root = make(tmp_path, ROOFS[::2], images=6, sets=4)
    sheds = town.write_geojson(tmp_path / "sheds.geojson", [town.lonlat(roof) for roof in ROOFS[1::2]])
    geoexam("sources", "add-labels", sheds, "--city", "town", "--class", "shed", "-C", root)
    build(geoexam, root, "attribute_recognition")
    assert {one["provenance"]["evidence"]["class"] for one in assisted(release(geoexam, root))} == {"building", "shed"}


def test_proposing_can_be_switched_off(geoexam, segmenter, tmp_path):
    root = make(tmp_path, labels=None, sam="propose_objects = false")
    assert "needs object labels" in build(geoexam, root, "attribute_comparison")["attribute_comparison"]["skipped"]


def test_ground_beyond_the_tiles_keeps_its_label_driven_form(geoexam, segmenter, tmp_path):
    root = make(tmp_path, images=2, sets=8)
    build(geoexam, root, "attribute_comparison")
    questions = release(geoexam, root)
    tiles = [shapely.box(*call["image"]["bounds"]) for one in questions for call in one["provenance"]["model_calls"]]
    plain = [one["provenance"]["chips"][0]["bounds"] for one in questions if one["method"] == "label_driven"]
    assert tiles and plain
    assert not any(tile.intersection(shapely.box(*bounds)).area for tile in tiles for bounds in plain)


def test_without_the_extra_the_build_says_so_and_gives_what_switching_off_gives(geoexam, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "is_installed", lambda backend: False)
    bare = make(tmp_path / "bare")
    assert "needs the extra `sam`" in geoexam("build", "-C", bare, "--task", "spatial_relationship").err
    questions = release(geoexam, bare)
    fake = install(monkeypatch)
    off = make(tmp_path / "off", sam="assist = false")
    assert "switched off" in geoexam("build", "-C", off, "--task", "spatial_relationship").err
    assert release(geoexam, off) == questions and not assisted(questions) and not fake.encoded


@pytest.mark.parametrize(
    ("wanted", "cuda", "mps", "chosen"),
    [("auto", 2, True, "cuda"), ("auto", 0, True, "mps"), ("auto", 0, False, "cpu"), ("cuda:1", 2, False, "cuda:1")],
)
def test_the_best_device_is_chosen(wanted, cuda, mps, chosen):
    assert backends.choose_device(wanted, cuda, mps) == chosen


@pytest.mark.parametrize(("wanted", "cuda"), [("cuda", 0), ("cuda:1", 1), ("mps", 1)])
def test_a_missing_device_is_refused(wanted, cuda):
    with pytest.raises(InputError, match=f"device = '{wanted}', but torch finds only .*cpu"):
        backends.choose_device(wanted, cuda, False)


@pytest.mark.parametrize(
    ("backend", "weights", "complaint"),
    [
        ("sam2", "./absent", "does not exist"),
        ("segment-anything", "models/sam_vit_b.pth", "does not exist"),
        ("sam2", ".", "not a folder with model.safetensors"),
        ("segment-anything", ".", "0 .pth files"),
    ],
)
def test_bad_weights_are_refused(tmp_path, backend, weights, complaint):
    with pytest.raises(InputError, match=complaint):
        find_weights(SamSettings(backend=backend, weights=weights), tmp_path)


def test_weights_come_from_the_hub_once_and_a_failure_names_the_fix(tmp_path, monkeypatch):
    import huggingface_hub

    def download(name, file):
        if name != "facebook/sam2.1-hiera-tiny":
            raise OSError("no such model")
        fetched.append(file)
        (tmp_path / file).write_bytes(b"roofs")
        return str(tmp_path / file)

    fetched = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub,
        "try_to_load_from_cache",
        lambda name, file: str(tmp_path / file) if file in fetched and name.startswith("facebook") else None,
    )
    assert find_weights(SamSettings(), tmp_path) == find_weights(SamSettings(), tmp_path)
    assert fetched == ["config.json", "model.safetensors"]
    with pytest.raises(SourceError, match=r"someone/absent could not be fetched.*assist = false"):
        find_weights(SamSettings(weights="someone/absent"), tmp_path)


def test_released_masks_are_kept_without_the_model(geoexam, built, tmp_path, monkeypatch):
    root = shutil.copytree(built[0], tmp_path / "workspace")
    (root / "geoexam.toml").write_text(town.in_edition("[sam]\nassist = false\n"))
    with_other_builders(monkeypatch, root)
    build(geoexam, root, *ASSISTED_TASKS)
    geoexam("release", "0.2.0", "--draft", "-C", root)
    geoexam("verify", "0.2.0", "-C", root)
    after = json.loads((root / "releases" / "0.2.0" / "questions.json").read_text())
    assert [(one["id"], one["answer"], one["method"]) for one in after] == [
        (one["id"], one["answer"], one["method"]) for one in built[2]
    ]
