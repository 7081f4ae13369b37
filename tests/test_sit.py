"""The page that a person sits, and the leaderboard's, each also in Chromium."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from PIL import Image

from geoexam.answers.items import Item
from geoexam.scoring.choosing import sample_of
from tests.support.exams import box_at, perfect_sets, write_release
from tests.support.leaderboards import AWKWARD, MARKUP, small_contest
from tests.support.releases import contents

ONE_OF_EACH = [
    Item("one", "a", "single_choice", MARKUP, ("1", MARKUP), ("B",)),
    Item("several", "b", "multi_choice", "Which?", tuple("wxyz"), ("A", "C")),
    Item("truth", "c", "true_false", "It flooded.", key=("False",)),
    Item("blanks", "d", "fill_blank", "[BLANK1], [BLANK2]", key=("farmland", "a river")),
    Item("count", "e", "short_answer", "How many?", key=("7",)),
    Item("box", "f", "box", "Where?", corners=box_at(0.4, 0.45, 0.1)),
    Item("mask", "g", "mask", "Which pixels?", key=("key.png",)),
]


def release_of(items, folder):
    release = write_release(folder, [replace(item, images=("lake.tif",)) for item in items])
    Image.new("RGB", (200, 100), "olive").save(release / "lake.tif")
    key = Image.new("L", (200, 100))
    key.paste(255, (40, 20, 120, 60))
    key.save(release / "key.png")
    return release


def test_a_sample_has_one_question_of_a_set_and_meets_every_task():
    items = [*perfect_sets(30, 0, "large"), *perfect_sets(4, 1, "small")]
    sample = sample_of(items, 20)
    assert len({item.siblings for item in sample}) == 20 and Counter(item.task for item in sample)["small"] == 4
    assert sample_of(items[::-1], 99)[:20] == sample != sample_of(items, 20, seed=1)
    assert len({item.key for item in sample}) == 4
    assert len(sample_of([replace(item, siblings=None) for item in items], 99)) == 34


def test_the_folder_is_the_same_whatever_the_keys_are(geoexam, tmp_path):
    keys = {"one": ("A",), "several": ("D",), "truth": ("True",), "blanks": ("x", "y"), "count": ("3",)}
    others = [replace(item, key=keys.get(item.id, ("no.png",)), corners=box_at(0, 0)) for item in ONE_OF_EACH]
    for name, items in (("first", ONE_OF_EACH), ("second", others)):
        result = geoexam("sit", release_of(items, tmp_path / name), "--out", tmp_path / f"{name}-page", "--json").json
        assert result["questions"] == 7
    written = contents(tmp_path / "first-page")
    assert written == contents(tmp_path / "second-page") and "lake" not in repr(written)
    assert "not an empty folder" in geoexam("sit", tmp_path / "first", "--out", tmp_path / "first-page", expect=2).err
    (tmp_path / "first/lake.tif").unlink()
    assert "lake.tif" in geoexam("sit", tmp_path / "first", "--out", tmp_path / "new", expect=2).err
    assert not (tmp_path / "new").exists()


@pytest.mark.heavy
def test_a_person_answers_every_format_stops_comes_back_and_saves(geoexam, page, tmp_path):
    release = release_of(ONE_OF_EACH, tmp_path / "release")
    ids = geoexam("sit", release, "--out", tmp_path / "written", "--json").json["ids"]
    page.goto(((tmp_path / "written").rename(tmp_path / "moved #1") / "index.html").as_uri())

    def go(id):
        page.locator("#numbers button").nth(ids.index(id)).click()
        page.wait_for_function("panes[0].size")

    def at(x, y):
        box = page.locator(".sheet").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def drag(start, end):
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=2)
        page.mouse.up()

    for id, values in (("one", "AB"), ("several", "AC"), ("truth", ["False"])):
        go(id)
        assert page.is_disabled("#next")
        for value in values:
            page.check(f"input[value={value}]")
    for id, texts in (("blanks", ["Farmland", "a river"]), ("count", ["seven"])):
        go(id)
        for field, text in zip(page.locator("#answer input").all(), texts, strict=True):
            field.fill(text)
    go("box")
    fitted = page.locator(".sheet").bounding_box()
    page.mouse.move(*at(0.45, 0.5))
    page.mouse.wheel(0, -100)
    page.wait_for_function("panes[0].zoom > 1")
    page.click("#zoom-in")
    page.keyboard.down("Shift")
    drag(at(0.5, 0.5), at(0.55, 0.55))
    page.keyboard.up("Shift")
    assert page.locator(".sheet").bounding_box()["width"] > 1.8 * fitted["width"]
    drag(at(0.5, 0.55), at(0.4, 0.45))
    go("mask")
    for point in ((0.2, 0.2), (0.6, 0.2), (0.9, 0.9)):
        page.mouse.click(*at(*point))
    page.click("text=Undo")
    page.reload()
    page.wait_for_function("panes[0].size")
    assert page.inner_text("#progress") == "6 of 7 done."
    for point in ((0.6, 0.6), (0.2, 0.6)):
        page.mouse.click(*at(*point))
    go("one")
    assert page.inner_text("#stem") == MARKUP and page.is_checked("input[value=B]") and page.title() != "run"

    def saved():
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / download.value.suggested_filename)
        return geoexam("score", release, tmp_path / "Ann.jsonl", "--json").json

    page.fill("#name", "Ann")
    result = saved()
    assert min(result["overall"], result["box_iou"], result["mask_iou"]) > 0.95
    page.click("#pass")
    assert (saved()["unparsed"], len((tmp_path / "Ann.jsonl").read_text().splitlines())) == (1, 7)
    assert json.loads((tmp_path / "Ann.jsonl").read_text().splitlines()[ids.index("one")])["response"] == ""


@pytest.mark.heavy
def test_any_cell_of_the_leaderboard_leads_to_its_questions_and_replies(geoexam, page, tmp_path):
    contest = small_contest(geoexam, tmp_path)
    page.goto((contest.out / "index.html").as_uri())
    assert page.locator("#ranking > tr > th").all_inner_texts()[3:] == [AWKWARD, "half-done", "Humans", "Chance"]
    page.select_option("#field", "resolution")
    page.select_option("#measure", "unparsed")
    page.locator("#breakdown > tr").nth(1).locator("button").first.click()
    assert (page.inner_text("#heading"), page.inner_text("#matching")) == ("next: under 1 m", "2 of 60")
    assert page.locator(".chosen .reply").first.inner_text() == MARKUP and page.title() != "run"
    page.wait_for_function("document.images.length == 2 && [...document.images].every(image => image.naturalWidth)")
    page.select_option("#filter", "r")
    page.click("#more")
    page.wait_for_function("document.querySelectorAll('.chosen .mark.r').length == 20")
    page.click("#close")
    page.locator("#ranking > tr").nth(5).locator("button").first.click()
    assert page.inner_text("#matching") == "7 of 7"
    page.click("#close")
    page.locator("#leads button").first.click()
    assert page.inner_text("#matching") == "2 of 2"
    page.click("#close")
    page.click("#suspects")
    assert page.inner_text(".about").startswith(contest.wrong_key)
    assert "3 able models say B" in page.inner_text(".question .notice")
