from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
import shapely
from PIL import Image

import geoexam as api
from geoexam.builders.catalogue import load_catalogue
from geoexam.errors import GeoexamError
from geoexam.geo import ground
from geoexam.qc.leakage import compare, rules
from geoexam.qc.leakage.page import write_page
from geoexam.qc.leakage.register import add_training_set
from geoexam.qc.leakage.training_images import chip_picture
from geoexam.release.filters import Cut
from geoexam.release.filters.blind_audit import BlindAudit
from geoexam.release.filters.leakage import Leakage
from tests.support.copies import SAMPLE, dutch_chips
from tests.support.exams import fair
from tests.support.releases import assert_full_sets, contents, manifest_of, questions_of
from tests.support.samples import bounds_of
from tests.support.town import empty_workspace, write_geojson, write_raster


@pytest.fixture(scope="module")
def released(town):
    return api.open_release("0.1.0", town)


def cut_of(folder, draft=False):
    return Cut(api.open_workspace(folder), "1.0.0", draft, load_catalogue(None), [], [], None)


def configure(folder, text):
    with (folder / "geoexam.toml").open("a") as file:
        file.write(f"\n[leakage]\n{text}\n")


def with_chips(question, **changes):
    chips = tuple(chip.model_copy(update=changes) for chip in question.provenance.chips)
    return question.model_copy(update={"provenance": question.provenance.model_copy(update={"chips": chips})})


def test_a_final_release_needs_a_training_set_or_a_waiver(town_copy, released, geoexam):
    assert "review" in geoexam("release", "1.0.0", "-C", town_copy, expect=1).err
    with pytest.raises(GeoexamError, match="leakage add"):
        Leakage(cut_of(town_copy)).gates(released.questions)
    configure(town_copy, "waive = true")
    gate = Leakage(cut_of(town_copy)).gates(released.questions)["leakage"]
    assert gate.passed is None and "waived" in gate.detail


def test_a_release_leaves_out_shared_ground_and_goes_on(town_copy, released, tmp_path, geoexam):
    chip = released.questions[0].provenance.chips[0]
    spot = ground.footprint(chip.bounds, chip.crs).centroid.buffer(1e-5)
    for name, date in (("Long ago", "2015"), ("<b>Recent</b>", "2024-01-05")):
        geoexam(
            "leakage", "add", name, write_geojson(tmp_path / "a.geojson", [spot], [{"date": date}]), "-C", town_copy
        )
    checked = geoexam("leakage", "check", "0.1.0", "-C", town_copy, "--json", expect=1).json
    assert {match["training_set"] for match in checked["matches"]} == {"<b>Recent</b>"}
    outcome = geoexam("release", "0.2.0", "--draft", "-C", town_copy)
    after = api.open_release("0.2.0", town_copy)
    assert not any(shapely.intersects(spot, ground.patches_of(one.provenance)).any() for one in after.questions)
    assert_full_sets(questions_of(after.folder))
    dropped = sum(funnel.dropped.get("leaked_ground", 0) for funnel in after.manifest.funnel.values())
    gate = after.manifest.gates["leakage"]
    assert dropped and gate.passed and f"{dropped} by ground" in gate.detail
    assert "Long ago, by pixels: no image of it was indexed." in gate.not_checked
    page = town_copy / "leakage" / "0.2.0.html"
    assert str(page) in outcome.out + outcome.err and "&lt;b&gt;Recent" in page.read_text()
    assert not any(str(tmp_path).encode() in content for content in contents(after.folder).values())
    assert after.manifest.canary == released.manifest.canary == manifest_of(after.folder)["canary"]
    geoexam("leakage", "check", "0.2.0", "-C", town_copy)


def test_the_clean_chip_is_compared_and_only_once(town_copy, released, tmp_path, geoexam, monkeypatch):
    marked = next(one for one in released.questions if one.provenance.evidence.views[0].marks)
    chip = marked.provenance.chips[0]
    Image.fromarray(chip_picture(chip, released.path(chip.pixels))[::-1]).save(tmp_path / "copy.jpg")
    geoexam("leakage", "add", "copies", tmp_path / "copy.jpg", "-C", town_copy)
    (tmp_path / "copy.jpg").unlink()
    assert Leakage(cut_of(town_copy)).exclude(marked) == "leaked_pixels"
    monkeypatch.setattr(compare, "chip_picture", None)
    assert Leakage(cut_of(town_copy)).exclude(marked) == "leaked_pixels"


@pytest.mark.parametrize(
    ("dates", "setting", "reason"),
    [
        (["2024-05-01", "2024", None], "", None),
        (["2024-05-01", "2024-06-02"], "", "leaked_ground"),
        (["2024-05-01"], "keep_wide_views = false", "leaked_ground"),
    ],
)
def test_a_wide_satellite_view_is_left_out_only_for_its_own_acquisition(released, tmp_path, dates, setting, reason):
    workspace = empty_workspace(tmp_path, f"[leakage]\n{setting}\n")
    world = [shapely.box(-180, -90, 180, 90)] * len(dates)
    add_training_set(workspace, "all", write_geojson(tmp_path / "a.geojson", world, [{"date": one} for one in dates]))
    small = with_chips(released.questions[0], datetime="2024-06-01T10:00:00Z")
    left, bottom = small.provenance.chips[0].bounds[:2]
    wide = with_chips(small, gsd_m=10, bounds=(left, bottom, left + 2560, bottom + 2560))
    screen = Leakage(cut_of(workspace.root))
    assert (screen.exclude(wide), screen.exclude(small)) == (reason, "leaked_ground")
    assert screen.exclude(with_chips(wide, datetime="2024")) == "leaked_ground"
    said = screen.gates([wide])["leakage"].not_checked
    assert any("shares ground with 1 wide satellite view" in line for line in said) == (reason is None)


def test_a_chip_with_no_real_position_is_not_compared_by_ground(town_copy, released, tmp_path, geoexam):
    geoexam(
        "leakage",
        "add",
        "all",
        write_geojson(tmp_path / "a.geojson", [shapely.box(-180, -90, 180, 90)]),
        "-C",
        town_copy,
    )
    screen, question = Leakage(cut_of(town_copy)), released.questions[0]
    unplaced = with_chips(question, nominal=("position",))
    assert (screen.exclude(question), screen.exclude(unplaced)) == ("leaked_ground", None)
    assert any("no real position" in line for line in screen.gates([unplaced])["leakage"].not_checked)


@pytest.mark.parametrize(
    ("taken", "reason"),
    [
        ("2024-06-01T10:00:00Z", None),
        ("2024-05-31", "imagery_too_early"),
        ("2024", "imagery_too_early"),
        (None, "undated_imagery"),
    ],
)
def test_imagery_must_be_known_to_follow_the_earliest_date(released, tmp_path, taken, reason):
    workspace = empty_workspace(tmp_path, "[leakage]\nearliest = 2024-06-01\n")
    assert Leakage(cut_of(workspace.root)).exclude(with_chips(released.questions[0], datetime=taken)) == reason


def test_a_bad_earliest_date_is_named(tmp_path):
    with pytest.raises(api.InputError, match=r"leakage.earliest = 'June'.*YYYY"):
        empty_workspace(tmp_path, '[leakage]\nearliest = "June"\n')


def test_dev_gives_way_where_it_shares_ground_with_test(released):
    test, dev = (released.questions[0].model_copy(update={"id": name, "split": name}) for name in ("test", "dev"))
    assert rules.dev_on_test_ground([test, dev]) == ["dev"]
    assert rules.dev_on_test_ground([test, with_chips(dev, bounds=(6e5, 5e6, 6e5 + 99, 5e6 + 99))]) == []


def test_a_written_question_is_released_once(released):
    def written(name, stem, options, answer, siblings=None):
        fields = {"id": name, "question": stem, "options": options, "answer": answer, "siblings": siblings}
        return released.questions[0].model_copy(update=fields | {"method": "gpt_collaboration"})

    stem, options = (
        "Why does the road bend to the east of the reservoir?",
        ("A ridge is in the way", "It avoids a marsh"),
    )
    questions = [
        written("first", stem, options, "A", "set"),
        written("sibling", stem, options, "B", "set"),
        written("shuffled", stem.upper(), options[::-1], "B"),
        written("another stem", "What keeps the town from growing north?", options, "A"),
    ]
    assert rules.repeats(questions) == {"shuffled": "first"}
    assert rules.repeats(released.questions) == {}
    first = written("first", " ".join(f"w{number}" for number in range(50)), options, "A")
    for changed, expected in (((5, 15), {"near": "first"}), ((5, 15, 25), {})):
        near = " ".join(f"{'new' if number in changed else 'w'}{number}" for number in range(50))
        assert rules.repeats([first, written("near", near, options, "A")]) == expected


def biased(released, items):
    first = next(one for one in released.questions if one.format == "single_choice")
    return [
        first.model_copy(
            update={"id": item.id, "task": "biased", "siblings": None, "images": item.images}
            | {"question": item.stem, "options": item.options, "answer": item.key[0]}
        )
        for item in items
    ]


def test_the_audit_prunes_a_biased_task_and_passes_the_rest(town, released):
    assert released.manifest.gates["blind_audit"].passed
    screen, leaky = BlindAudit(cut_of(town)), biased(released, [replace(item, key=("A",)) for item in fair(40)])
    sound = [one for one in released.questions if one.task == released.questions[0].task]
    assert screen.prune([*sound, *leaky]) == {one.id: "blind_audit" for one in leaky}
    assert "40 questions had been left out" in screen.gates(sound)["blind_audit"].detail
    with pytest.raises(GeoexamError, match="left no question"):
        screen.prune(leaky)


@pytest.mark.heavy
def test_the_audit_refuses_what_still_leaks(town, released):
    screen = BlindAudit(cut_of(town, draft=True))
    rng = Random(0)
    screen.prune(biased(released, [replace(item, key=(rng.choice("AAB"),)) for item in fair(400)]))
    with pytest.raises(GeoexamError, match=r"biased = 0.*quotas"):
        screen.gates([])


def test_the_dutch_chips_are_found_in_rsvqa(released, tmp_path):
    workspace, paths = empty_workspace(tmp_path), sorted(SAMPLE.glob("netherlands/*.tif"))
    (tmp_path / "edited").mkdir()
    questions = []
    for number, (path, rgb) in enumerate(zip(paths, dutch_chips(), strict=True)):
        Image.fromarray(np.rot90(rgb[:: (-1) ** number], number // 2)).save(tmp_path / "edited" / f"{path.stem}.jpg")
        stack = np.dstack([rgb, rgb[..., 0] * 0]).transpose(2, 0, 1)
        chip = {"pixels": str(write_raster(tmp_path / path.name, stack)), "bands": ("red", "green", "blue")}
        questions.append(with_chips(released.questions[0], **chip, crs="EPSG:4326", bounds=bounds_of(path)))
    sets = [
        add_training_set(workspace, "RSVQA", SAMPLE / "netherlands", footprints_only=True),
        add_training_set(workspace, "RSVQA, edited", tmp_path / "edited"),
    ]
    comparison = compare.LeakageComparison(workspace, sets, Path)
    comparison.add(one.provenance.chips[0] for one in questions)
    for path, (by_ground, by_pixels) in zip(paths, comparison.chips.values(), strict=True):
        assert by_ground.overlap and by_pixels.found.image == f"{path.stem}.jpg"
    write_page(tmp_path / "page.html", "RSVQA", comparison, questions)
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<img "), page.count("<image "), page.count('class="footprint"')) == (24, 12, 12)
