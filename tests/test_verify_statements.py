"""A release that was edited, and given new checksums, contradicts itself somewhere."""

import json
import shutil

import pytest

from geoexam import open_workspace, verify
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.questions import question_id, set_id
from geoexam.prompts import load_wording
from geoexam.records import Amendment
from geoexam.release import stems
from geoexam.release.filters import Cut
from geoexam.release.folder import Release
from geoexam.release.locking import lock_of
from geoexam.release.verify.wording import wording_remarks
from geoexam.store import sha256_file
from tests.support.processes import ROOT
from tests.support.releases import forge, manifest_of, questions_of, sets_of

pytestmark = pytest.mark.heavy

STORED = ROOT / "tests" / "fixtures" / "format-1" / "releases" / "1.0.1"


class Forgery:
    """A copy of a release, with its manifest, lock and questions open to edits."""

    def __init__(self, source, folder):
        self.folder = shutil.copytree(source, folder)
        self.manifest, self.rows = manifest_of(folder), questions_of(folder)
        self.lock = json.loads((folder / "geoexam.lock").read_bytes())
        self.gates, self.figures = self.manifest["gates"], self.manifest["review"]
        self.count = next(row for row in self.rows if row["task"] == "object_counting")
        self.written = next(row for row in self.rows if row["method"] == "gpt_collaboration")
        self.provenance = self.count["provenance"]
        self.chip, self.labels = self.provenance["chips"][0], self.provenance["evidence"]["labels"][0]
        self.reviews = self.provenance["reviews"]

    def remove(self, name):
        (self.folder / name).unlink()
        del self.manifest["files"][name]

    def replace(self, name, old, new):
        content = (self.folder / name).read_bytes()
        assert old.encode() in content
        (self.folder / name).write_bytes(content.replace(old.encode(), new.encode()))

    def reword(self, row, old, new):
        (siblings,) = (one for one in sets_of(self.rows) if row in one)
        for one in siblings:
            one["question"] = one["question"].replace(old, new)
            one["id"] = question_id(one["task"], one["images"], one["question"], one["options"])
        for one in siblings:
            one["siblings"] = one["siblings"] and set_id([other["id"] for other in siblings])

    def problems(self):
        (self.folder / "manifest.json").write_text(json.dumps(self.manifest))
        (self.folder / "geoexam.lock").write_text(json.dumps(self.lock))
        forge(self.folder, self.rows)
        return "\n".join(problem.message for problem in verify(Release(self.folder)).problems)


@pytest.fixture
def forgery(tmp_path):
    return Forgery(STORED, tmp_path / "release")


def each(records, **changes):
    for record in records:
        record.update(changes)


EDITS = {
    "its reviewers rejected it": lambda it: each(it.reviews, decision="reject"),
    "the review of this question is pending": lambda it: it.reviews.clear(),
    "the review of this question is disputed": lambda it: it.reviews[0].update(decision="reject"),
    "one reviewer has two": lambda it: each(it.reviews, reviewer="reviewer-1"),
    "not one on this question with this key": lambda it: each(it.reviews, content="0" * 24),
    "admitted by a sample": lambda it: it.provenance.update(reviews=[{"decision": "admitted_by_sample"}]),
    "reviewers_per_question should be 1": lambda it: it.manifest["settings"]["review"].update(reviewers=1),
    "accepted should be 13": lambda it: it.figures.update(accepted=14),
    "at least 2 reviewers": lambda it: it.figures.update(reviewers=1),
    "the error rate of visual_grounding": lambda it: it.figures["error_rates"]["visual_grounding"].update(errors=0),
    "the error rate of all tasks": lambda it: it.figures["error_rate"].update(high=0.1),
    "there are none": lambda it: it.manifest.update(review=None),
    "the gate review is not borne out": lambda it: it.gates["review"].update(detail="Of 13, 12 were accepted."),
    "differ on whether the release is a draft": lambda it: it.manifest.update(draft=True),
    "has the license 'MIT'": lambda it: it.chip.update(license="MIT"),
    "has the credit 'Us'": lambda it: it.chip.update(credit="Us"),
    "has the datetime '2031'": lambda it: it.chip.update(datetime="2031"),
    "has the sensor 'WorldView-3'": lambda it: it.chip.update(sensor="WorldView-3"),
    "has the provider 'maxar'": lambda it: it.chip.update(provider="maxar"),
    "its scene other is not among": lambda it: it.chip.update(other_scenes=["other"]),
    "but 'CC-BY-4.0' in geoexam.lock": lambda it: each(it.lock["cities"][0]["scenes"], license="CC-BY-4.0"),
    "its city, paris, is not in": lambda it: it.count.update(city="paris"),
    "its labels roofs.geojson are not among": lambda it: it.labels.update(digest="0" * 24),
    "has the complete_by 'a survey'": lambda it: it.labels.update(complete_by="a survey"),
    "is not 400 days from its image": lambda it: it.labels.update(gap_days=400),
    "names no source for its labels": lambda it: it.provenance["evidence"].update(labels=[]),
    "have its class, car": lambda it: it.provenance["evidence"].update({"class": "car"}),
    "the prompts in geoexam.lock": lambda it: it.lock["prompts"].pop(),
    "the models in geoexam.lock": lambda it: it.lock.update(models=["gpt served by gpt"]),
    "not the reply of the model": lambda it: each(it.written["provenance"]["model_calls"], model="gpt"),
    "the rules in manifest.json": lambda it: it.manifest["settings"]["rules"].update(min_object_px=20),
    "the licences in manifest.json": lambda it: it.manifest["licences"][0].update(license="MIT"),
    "the numbers kept in the funnel": lambda it: it.manifest["funnel"]["object_counting"].update(kept=8, proposed=35),
    "does not add up": lambda it: it.manifest["funnel"]["object_counting"]["dropped"].clear(),
    "lacks the gate blind_audit": lambda it: it.gates.pop("blind_audit"),
    "names no training set": lambda it: it.gates["leakage"].update(checked=[]),
    "neither passed nor waived": lambda it: it.gates["leakage"].update(passed=None),
    "no image from before 2030": lambda it: it.gates["leakage"]["checked"].append(
        "By time: no image is from before 2030."
    ),
    "said to allow commercial use": lambda it: it.labels.update(license="CC-BY-NC-4.0"),
    "not of the release's 0 predictions": lambda it: it.gates.update(withheld_views=it.gates["review"]),
    "excuses questions without a warning": lambda it: it.gates["blind_audit"].update(excused=[it.count["id"]]),
    "report.html is missing": lambda it: it.remove("report.html"),
    "README.md is missing": lambda it: it.remove("README.md"),
    "publishing.json is missing": lambda it: it.remove("publishing.json"),
    "errata.json is missing": lambda it: (it.manifest.update(errata=4), it.remove("errata.json")),
    "what errata.json says": lambda it: it.replace("errata.json", '"new": null', '"new": "0"'),
    "README.md does not say": lambda it: it.replace("README.md", "CC0-1.0", "MIT"),
    "report.html does not say": lambda it: it.replace("report.html", "6.7%", "0.1%"),
    "report.html shows questions otherwise": lambda it: it.replace("report.html", '"key":"A', '"key":"B'),
    "it asks about 'cars'": lambda it: it.reword(it.count, "buildings", "cars"),
    "its stem is not one that object_counting.toml": lambda it: it.reword(it.count, "yellow", "magenta"),
    "not those that the writer was told": lambda it: it.reword(it.written, "64 m", "640 m"),
}


def test_a_release_that_is_only_saved_again_is_sound(forgery):
    assert forgery.problems() == ""


@pytest.mark.parametrize("complaint", EDITS)
def test_an_edit_is_found(forgery, complaint):
    EDITS[complaint](forgery)
    assert complaint in forgery.problems()


def test_a_question_is_not_moved_to_a_city_that_shares_its_scene(forgery):
    twin = json.loads(json.dumps(forgery.lock["cities"][0]))
    twin["city"] |= {"id": "far", "area": {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}}
    forgery.lock["cities"].append(twin)
    forgery.count["city"] = "far"
    assert "its ground is in town, and not in far" in forgery.problems()


def test_the_checksum_to_publish_is_told(geoexam):
    assert sha256_file(STORED / "manifest.json") in geoexam("verify", STORED).out


@pytest.fixture(params=["with its phrasings", "from before locks held any"])
def worded(town, request):
    """The town's release, of which only the wording is checked."""
    release = Release(town / "releases" / "0.1.0")
    if request.param != "with its phrasings":
        release.lock = release.lock.model_copy(update={"phrasings": None, "class_words": None})
    return release


def remarks(release, questions):
    return [(type(one).__name__, one.message) for one in wording_remarks(release, questions, load_catalogue(None))]


def changed(question, stem=None, prompt=None, **evidence):
    provenance = question.provenance
    builder = provenance.builder.model_copy(update={"prompt": prompt or provenance.builder.prompt})
    parts = {"builder": builder, "evidence": provenance.evidence.model_copy(update=evidence)}
    return question.model_copy(
        update={"question": stem or question.question, "provenance": provenance.model_copy(update=parts)}
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("yellow", "magenta"),
        ("magenta", "yellow"),
        ("building", "car"),
        ("building", "largest building"),
        ("red roof", "blue roof"),
        ("building", "building with a red roof"),
        (" m ", "0 m "),
        (" m ", " km "),
        ("?", " at night?"),
    ],
)
def test_any_stem_that_asks_something_else_is_found(worded, old, new):
    stems_of_a_task = {(one.task, one.question): one for one in worded.questions if not one.provenance.evidence.program}
    questions = [one for one in stems_of_a_task.values() if old in one.question]
    assert questions and remarks(worded, questions) == []
    for one in questions:
        found = remarks(worded, [*questions, changed(one, one.question.replace(old, new))])
        assert [kind for kind, _ in found] == ["Problem"], one.question


def test_a_reviewers_stem_is_sound_if_it_replaced_a_sound_one(worded):
    one = next(one for one in worded.questions if one.task == "object_counting")
    rewording = Amendment(of="stem", was=one.question, now="How many roofs?", reviewers=("reviewer-1",), at="2030")
    assert remarks(worded, [changed(one, "How many roofs?", corrections=(rewording,))]) == []
    assert remarks(worded, [changed(one, "How many cars?", corrections=(rewording,))])
    other = rewording.model_copy(update={"was": "How many cars?"})
    assert remarks(worded, [changed(one, "How many roofs?", corrections=(other,))])


def test_an_old_release_in_its_builders_own_words_is_sound_and_says_what_was_not_checked():
    release = Release(STORED)
    one = next(one for one in release.questions if one.task == "object_counting")
    for own in (
        changed(one, "Combien de bâtiments ?", "object_counting.toml@2+00000000"),
        changed(one, one.question.replace("buildings", "structures")),
        changed(one, one.question.replace("buildings", "houses")),
    ):
        assert [kind for kind, _ in remarks(release, [own])] == ["Caveat"]


def test_a_lock_holds_each_version_of_a_wording_that_is_still_known(town_copy):
    release = Release(town_copy / "releases" / "0.1.0")
    one = next(one for one in release.questions if one.task == "object_counting")
    variant, file = one.provenance.evidence.variant, town_copy / "prompts" / "object_counting.toml"
    file.parent.mkdir(exist_ok=True)
    questions = [one]
    for phrasing in ("Combien de { Plural } ?", "{plural}: how many {plural}?"):
        file.write_text(f'[stems]\n{variant} = ["{phrasing}"]', encoding="utf-8")
        stem = stems.SLOT.sub("maisons", phrasing)
        own = changed(one, stem, load_wording(town_copy, one.task).reference)
        questions.append(own.model_copy(update={"siblings": stem}))
        cut = Cut(open_workspace(town_copy), "0.2.0", True, load_catalogue(None), release.lock.cities, [], release)
        release.lock = lock_of(cut, questions)
    assert len(release.lock.phrasings) == 3 and release.lock.class_words == {
        "plural of building": ("buildings", "maisons")
    }
    assert remarks(release, questions) == []
    assert "not what the release calls" in remarks(release, [changed(questions[1], "Combien de voitures ?")])[0][1]
    release.lock.phrasings[one.provenance.builder.prompt] = {variant: ("How many cars?",)}
    assert "not those that it is named for" in remarks(release, [])[0][1]
