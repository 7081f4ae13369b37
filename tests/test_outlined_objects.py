"""The object tasks with a segmenter, where labels are incomplete or missing."""

import json

import pytest
import shapely
from shapely.geometry import mapping, shape

import geoexam as api
from geoexam.builders import TASKS
from geoexam.builders.answering_again import Examiner
from geoexam.builders.candidates import CandidateStore, built_batches
from geoexam.builders.city import open_site
from geoexam.builders.model_assisted.spending import Allowance
from geoexam.builders.recutting import Recutter
from geoexam.facts import Facts
from geoexam.flows.stages import fetch_city
from geoexam.records import MappedObject
from geoexam.release.finding import locator
from geoexam.review.verdicts.policy import is_doubtful
from geoexam.shapes import BOX, OUTLINE_TAG
from tests.support import town
from tests.support.kept import assert_cut_again_as_stored
from tests.support.segmenter import install

ROOFS = [house.outline for house in town.houses()]
MISSING, LABELLED = ROOFS[::3], [roof for number, roof in enumerate(ROOFS) if number % 3]
EVERY_HOUSE = tuple(MappedObject(id=str(n), geometry=mapping(town.lonlat(roof))) for n, roof in enumerate(ROOFS))


@pytest.fixture(autouse=True)
def segmenter(monkeypatch):
    return install(monkeypatch)


def make(folder, labels, images=4, **options):
    settings = f'[build]\nsets_per_level = 1\n[sam]\nweights = "weights"\nmax_images = {images}\n'
    workspace = town.empty_workspace(folder, settings, object_edition=2)
    (workspace.root / "weights").mkdir()
    for name in ("config.json", "model.safetensors"):
        (workspace.root / "weights" / name).write_text("{}")
    town.add_town(workspace, folder, labels=False)
    if labels:
        relabel(workspace, labels, **options)
    return workspace


def relabel(workspace, labels, **options):
    file = town.write_geojson(workspace.root.parent / "labels.geojson", [town.lonlat(one) for one in labels])
    api.add_labels(workspace, "town", file, api.LabelOptions("building", **options))


def site_of(workspace):
    inputs = fetch_city(workspace, api.list_cities(workspace)[0])
    return open_site(workspace, inputs), CandidateStore(workspace, inputs)


def checked(workspace, tags=()):
    site, batches = site_of(workspace)
    for thing in site.objects[0].things:
        thing.tags.update(tags)
    (objects,) = Allowance(site, batches.weights, workspace.settings.sam, workspace.store).with_checked_labels.objects
    return objects


def assert_outlines_a_roof(mask):
    roof = next(roof for one in EVERY_HOUSE if (roof := shape(one.geometry)).contains(mask.centroid))
    assert roof.symmetric_difference(mask).area < 0.2 * roof.area


def built(workspace, task):
    api.build(workspace, tasks=[task])
    ((_, (batch,)),) = built_batches(workspace)
    questions = [one for siblings in batch.sets for one in siblings]
    assert {question.method for question in questions} == {"model_assisted"}
    assert_cut_again_as_stored(workspace.root)
    return questions


def test_houses_are_counted_where_the_model_finds_none_unlabelled(geoexam, tmp_path, monkeypatch):
    workspace = make(tmp_path, LABELLED)
    questions = built(workspace, "object_counting")
    assert all(map(is_doubtful, questions))
    recutter, answer = Recutter(site_of(workspace)[0]), TASKS["object_counting"].answer
    for question in questions:
        facts, _ = recutter.facts(question.provenance)
        truth = Facts(facts.evidence.model_copy(update={"objects": EVERY_HOUSE}), facts.cutouts, facts.rules)
        assert answer(truth).label == answer(facts).label
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    assert json.loads((workspace.releases / "0.1.0" / "geoexam.lock").read_text())["models"]
    monkeypatch.undo()
    geoexam("verify", workspace.releases / "0.1.0")

    # The model never looked for a rival where a label was, so the question cannot outlive that label.
    evidence = questions[0].provenance.evidence
    gone = shape(next(one for one in evidence.objects if not one.doubtful).geometry).centroid
    relabel(workspace, [roof for roof in LABELLED if not town.lonlat(roof).contains(gone)])
    examiner = Examiner(workspace, fetch_city(workspace, api.list_cities(workspace)[0]), locator(workspace))
    answered = examiner.examine(questions[0])
    assert (answered.question, answered.changed) == (None, "labels_changed")


def test_every_unlabelled_house_is_a_rival_and_a_label_on_nothing_is_in_doubt(tmp_path):
    lawn = town.extent().buffer(-30).difference(shapely.union_all(ROOFS).buffer(14)).representative_point()
    objects = checked(make(tmp_path, [*LABELLED, lawn.buffer(4).envelope]))
    doubted = shapely.union_all([one.feature.geometry for one in objects.entries if one.is_doubtful])
    assert all(doubted.contains(town.lonlat(one.centroid)) for one in (*MISSING, lawn))
    assert sum(doubted.intersects(town.lonlat(one)) for one in LABELLED) <= 2
    assert objects.complete.area > 0.99 * town.SIDE**2


def test_too_few_labels_to_learn_from_vouch_for_nothing(tmp_path):
    assert checked(make(tmp_path, LABELLED[:12])).complete is None


@pytest.mark.parametrize("form", ["point", "box"])
def test_a_point_or_a_box_takes_the_outline_of_its_roof(tmp_path, form):
    labels = [roof.centroid if form == "point" else roof.envelope for roof in ROOFS]
    workspace = make(tmp_path, labels, images=1, point_size_m=9 if form == "point" else None)
    objects = checked(workspace, {OUTLINE_TAG: BOX} if form == "box" else {})
    masks = [one for one in objects.entries if not one.is_doubtful]
    assert len(masks) > 20 and objects.complete.area < town.SIDE**2 / 3
    for mask in masks:
        assert mask.feature.geometry.contains(mask.label.centroid)
        assert_outlines_a_roof(mask.feature.geometry)


def test_with_no_labels_things_are_compared_but_never_named_or_counted(geoexam, tmp_path):
    workspace = make(tmp_path, None, images=2)
    for question in built(workspace, "attribute_comparison"):
        assert question.provenance.evidence.needs_review
        for mask in (shape(one.geometry) for one in question.provenance.evidence.objects if not one.doubtful):
            assert_outlines_a_roof(mask)
        assert "object" in question.question and "building" not in question.question
    assert (
        "complete object labels"
        in api.build(workspace, tasks=["object_counting"]).cities[0].tasks["object_counting"].skipped
    )
    geoexam("release", "0.1.0", "--draft", "-C", workspace.root)
    geoexam("verify", workspace.releases / "0.1.0")
