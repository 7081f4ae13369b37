"""The report, as a reader and an auditor use it in Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import geoexam as api
from geoexam.builders.stored_questions import open_facts
from geoexam.geo import ground
from geoexam.release.folder import Release
from geoexam.release.pages.entries import entry_of
from geoexam.release.pages.provenance import key_text
from geoexam.release.pages.report import write_report
from geoexam.release.verify.pages import report_problems
from tests.support import town as drawn
from tests.support.explanations import assert_explained, explanation_of
from tests.support.report import LOADED, look_at, pixels, tinted, visit
from tests.support.reviews import ACCOUNTS, record, waiting

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> **{noun}**|"


@pytest.fixture(scope="module")
def exam(demo_release):
    return Release(demo_release)


@pytest.fixture(scope="module")
def small(town):
    return Release(town / "releases" / "0.1.0")


def first(release, **wanted):
    def fits(question):
        fields = question.provenance.evidence.__dict__ | question.__dict__
        return all(fields[name] == value for name, value in wanted.items())

    return next(filter(fits, release.questions))


def test_it_opens_on_what_the_exam_is_with_examples_and_trust_before_the_funnel(page, exam):
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, exam)
    assert f"{len(exam.questions)} questions" in page.inner_text(".lead")
    assert re.search("Review not done.*Blind audit passed.*Leakage not done", page.inner_text("#about"), re.DOTALL)
    examples = [one.bounding_box() for one in page.locator("#examples .picture").all()]
    assert len(examples) == 4 and all(one["y"] + one["height"] < 800 for one in examples)
    tops = [page.locator(f"#{name}").bounding_box()["y"] for name in ("about", "examples", "trust", "sets", "funnel")]
    assert tops == sorted(tops)
    task, funnel = next((task, one) for task, one in exam.manifest.funnel.items() if one.dropped and one.kept)
    row = page.locator("#funnel details", has_text=task.replace("_", " ")).first
    row.locator("summary").click()
    assert len(row.locator(".reason").all_inner_texts()) == len(funnel.dropped)
    row.get_by_text("Its questions").click()
    assert page.inner_text("#matching").startswith(f"{funnel.kept} questions")


def test_every_page_fits_a_phone(page, exam):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, exam)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    look_at(page, exam, max(exam.questions, key=lambda one: len(one.images)).id)
    parts = page.locator("#question, #question > *")
    assert parts.evaluate_all("parts => parts.every(one => one.scrollWidth <= one.clientWidth)")
    assert page.locator("#question .picture").bounding_box()["width"] > 350
    page.goto((exam.folder / "report" / "blind-audit.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_an_auditor_reaches_the_whole_trace_and_the_audit(page, exam, geoexam):
    visit(page, exam)
    page.locator("#sets .picture").first.click()
    id = page.inner_text("#question code")
    said = geoexam("trace", id, "--release", exam.folder).out
    page.wait_for_selector("dl")
    *_, trace = said.partition("Siblings:")
    shown = " ".join(page.inner_text("dl").split())
    lines = re.findall(r"^(?!Checked)([A-Z][a-z ]+): +(.+)", trace, re.MULTILINE)
    assert len(lines) > 6 and all(f"{heading} {line}" in shown for heading, line in lines)
    files = [one.get_attribute("href") for one in page.locator("dd a[href^=evidence]").all()]
    assert set(files) == set(first(exam, id=id).provenance.rasters)
    page.keyboard.press("Escape")
    page.click("#blind_audit a")
    assert page.locator("#tasks tr").count() > len(exam.manifest.counts.tasks)
    page.get_by_text("The report").click()
    assert "none was registered" in page.text_content("#leakage")


@pytest.mark.heavy
def test_the_report_leads_to_the_leakage_results(page, geoexam, town_copy, tmp_path, small):
    (tmp_path / "seen").mkdir()
    shutil.copy(small.path(first(small, task="object_counting").provenance.chips[0].pixels), tmp_path / "seen")
    geoexam("leakage", "add", "seen", tmp_path / "seen", "-C", town_copy)
    release = api.cut_release(api.open_workspace(town_copy), "0.2.0", draft=True)
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, release)
    assert re.search(r"Checked against seen.*object counting: \d+ by", page.inner_text("#leakage"), re.DOTALL)
    page.click("#leakage a")
    assert page.locator(".match").count() and page.evaluate("document.documentElement.scrollWidth") == 390


def test_every_kind_of_computed_key_is_explained(exam):
    assert_explained(exam)


def test_a_share_of_vegetation_shows_its_measure_and_its_pixels(page, exam):
    look_at(page, exam, first(exam, variant="vegetation", answer="B").id)
    sure, possible = (
        int(one) / 100 for one in re.findall(r"(\d+)% (?:of the view|may be)", page.inner_text(".why-right"))
    )
    assert "vegetation" in page.inner_text(".legend")
    assert sure - 0.02 <= tinted(page).mean() <= possible + 0.02


@pytest.mark.heavy
def test_a_size_shows_its_measures_and_its_outline(page, small):
    question = first(small, task="physical_property", variant="length")
    look_at(page, small, question.id)
    said = re.search(
        r"About (.+) m.*measures (.+) m by (.+) m, covers (.+) m²", page.inner_text(".why-right"), re.DOTALL
    )
    key, length, width, area = map(float, said.groups())
    assert (key, area) == pytest.approx((length, length * width), rel=0.05)  # The town's roofs are rectangles.
    assert page.locator("#question path.subject").count() == 1 and tinted(page).any()


def test_a_picture_enlarges_and_dates_flip_in_place_at_any_zoom(page, exam):
    question = max(exam.questions, key=lambda one: (len({chip.datetime for chip in one.provenance.chips}), one.id))
    dates = [view for view in question.provenance.evidence.views if not view.crop]
    visit(page, exam, f"find={question.id}")
    card = page.locator(".question", has_text=question.id)
    card.get_by_role("button", name="2", exact=True).click()
    assert card.locator(".sheet:visible > img").first.get_attribute("src") == question.images[1]
    small = card.locator(".picture").bounding_box()
    card.locator(".picture").click()
    page.wait_for_selector("#question dl")
    page.wait_for_function(LOADED)
    stage, shown = page.locator("#question .picture"), page.locator("#question .sheet:visible > img").first
    assert stage.bounding_box()["width"] > 2 * small["width"]
    stage.click(position={"x": 100, "y": 100})
    zoomed = shown.bounding_box()
    assert zoomed["width"] > 2 * stage.bounding_box()["width"]
    for image, chip in zip(question.images[: len(dates)], question.provenance.chips, strict=True):
        assert (shown.get_attribute("src"), shown.bounding_box()) == (image, zoomed)
        assert chip.datetime[:10] in page.inner_text("#question [aria-pressed=true]")
        page.keyboard.press("ArrowRight")

    # What is cut from a view is not another date of it.
    patch = next(one for one in exam.questions if one.provenance.evidence.views[-1].crop and len(one.images) == 2)
    look_at(page, exam, patch.id)
    stage.click(position={"x": 100, "y": 100})
    zoomed = shown.bounding_box()
    page.keyboard.press("ArrowRight")
    assert shown.get_attribute("src") == patch.images[1] and shown.bounding_box()["width"] < zoomed["width"] / 2
    assert page.inner_text("#question [aria-pressed=true]") == "2 close-up"
    page.keyboard.press("ArrowLeft")
    assert shown.bounding_box() == zoomed


@pytest.mark.heavy
def test_a_mask_is_drawn_and_a_place_has_latitude_and_longitude(page, small):
    question = first(small, format="mask")
    visit(page, small, f"{question.id}&keys=hidden&evidence=hidden")
    plain = pixels(page.locator("#question .picture"))
    page.get_by_text("Show this key").click()
    page.wait_for_selector("#question dl")
    page.wait_for_function(LOADED)
    inked = np.abs(pixels(page.locator("#question .picture")) - plain).max(axis=2) > 30
    mask = np.asarray(Image.open(small.path(question.answer)).resize(inked.shape[::-1])) > 127
    assert (inked & mask).sum() > 0.9 * (inked | mask).sum()
    assert "masks/" not in page.inner_text("body")
    lat, lon = map(float, re.search(r"([\d.]+)° N, ([\d.]+)° E", page.inner_text("dl")).groups())
    west, south, east, north = ground.patches_of(question.provenance)[0].bounds
    assert (lon, lat) == pytest.approx(((west + east) / 2, (south + north) / 2), abs=1e-5)


def test_an_id_opens_its_question_with_its_explanation(page, exam):
    question = first(exam, level="hard")
    look_at(page, exam, question.id)
    assert page.inner_text("#question .stem") == question.question
    assert page.inner_text("#question .answer") == key_text(question)
    assert page.locator("#question .explanation li").all_inner_texts() == list(question.explanation)
    assert tinted(page).any()
    visit(page, exam, "0000zzzz")
    assert page.wait_for_selector("#matching:has-text('No id starts with 0000zzzz')")
    chip = page.locator("#map .chip").last
    chip.click()
    assert page.inner_text("#question code") == chip.get_attribute("data-id")


def test_filters_have_an_address_and_hidden_keys_survive_back(page, exam):
    task = first(exam, level="hard").task
    hard = [one for one in exam.questions if one.level == "hard"]
    visit(page, exam)
    page.select_option("#level", "hard")
    page.select_option("#task", task)
    page.uncheck("#show-keys")
    assert page.url.endswith(f"#task={task}&level=hard&keys=hidden")

    def assert_shown(task, questions):
        page.wait_for_selector(f"#matching:text-matches('^{len(questions)} questions')")
        assert (page.input_value("#task"), page.input_value("#level")) == (task, "hard")
        assert not page.is_checked("#show-keys") and not page.locator(".answer, .explanation").count()

    page.click("#blind_audit a")
    page.go_back()
    assert_shown(task, [one for one in hard if one.task == task])
    page.locator("#sets .picture").first.click()
    page.go_back()
    page.wait_for_selector("#question", state="hidden")
    page.go_back()
    assert_shown("", hard)
    page.reload()
    assert_shown("", hard)


def test_with_keys_hidden_siblings_differ_only_in_their_ids_and_images(page, exam):
    visit(page, exam, "keys=hidden")
    for siblings in {(one.task, one.format): one.siblings for one in exam.questions if one.siblings}.values():
        ids = [one.id for one in exam.questions if one.siblings == siblings]
        shown = page.evaluate(
            """(ids) => ids.flatMap((id) => {
                location.hash = `${id}&find=${id}`;
                dispatchEvent(new HashChangeEvent("hashchange"));
                return [document.querySelector("#question").innerHTML + document.querySelector("#sets").innerHTML];
            })""",
            ids,
        )
        assert all(id in html for id, html in zip(ids, shown, strict=True))
        one, *others = (re.sub(r'[0-9a-f]{16,}|aria-current="\w+"| style="[^"]*"', "", html) for html in shown)
        assert others == [one] * len(others)
        assert not any(inputs.city.name in shown[0] for inputs in exam.lock.cities)
    assert not page.locator("script[src], .answer").count()


def test_exports_without_keys_hold_no_page_or_overlay(geoexam, small, tmp_path):
    for format in ("choice", "hf", "stac"):
        geoexam("export", small.folder, "--format", format, "--out", tmp_path / format, "--hold-back")
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".js", ".html") or "overlay" in path.name]


@pytest.mark.heavy
def test_ten_thousand_questions_open_with_a_few_cards_and_files(page, small, tmp_path):
    shutil.copytree(small.folder / "images", tmp_path / "images")
    question = first(small, task="object_counting")
    entry = entry_of(question, open_facts(question, small.path), explanation_of(small, question))
    many = (entry | {"id": f"{number:016x}", "siblings": f"{number // 4}"} for number in range(10_000))
    parts = write_report(tmp_path / "report.html", small.manifest, small.lock, small.questions, many)
    assert (tmp_path / "report.html").stat().st_size < 6e6
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, Release(tmp_path))
    assert page.inner_text("#matching") == "10,000 questions in 2,500 sets"
    assert page.locator(".question").count() == 16 and len(asked) < 25
    visit(page, Release(tmp_path), f"{9_999:016x}")
    assert "The labels of building hold" in page.inner_text("#question .explanation")
    assert [url for url in asked if url.endswith(".js")] == [(tmp_path / parts[one]).as_uri() for one in (0, -1)]


def test_the_page_of_a_trace_holds_its_overlay(page, exam, geoexam, tmp_path):
    question = first(exam, level="easy", task="cover_comparison")
    geoexam("trace", question.id, "--release", exam.folder, "--out", tmp_path / "sent.html")
    page.goto((tmp_path / "sent.html").as_uri())
    assert "Its evidence gives its images and its key." in page.inner_text("#question dl")
    page.wait_for_function(LOADED)
    assert page.inner_text("#question code") == question.id and tinted(page).any()


@pytest.mark.heavy
def test_objections_and_flags_are_marked_and_can_be_found(page, town_copy):
    opposed, flagged, *_ = waiting(town_copy)
    record(town_copy, [opposed], "reject", ACCOUNTS[:1])
    record(town_copy, [flagged], "accept", ACCOUNTS[:1], flags=("rigour",), comment=MARKUP)
    visit(page, api.cut_release(api.open_workspace(town_copy), "0.2.0", draft=True))
    assert "2 are partly reviewed (1 with a verdict against)" in page.inner_text("#review")
    for name, question in (("Objected to in review", opposed), ("Flagged as unclear", flagged)):
        page.click(f"#review a:has-text('{name}: 1')")
        assert page.locator(f".question:has-text('{name}') .id").all_inner_texts() == [question.id]
        assert page.locator(".set").count() == 1
    page.click(f".id:text('{flagged.id}')")
    assert f"flagged: unclear; comment: {MARKUP}" in page.inner_text("#question dl") and page.title() != "run"


@pytest.fixture
def marked_up(tmp_path):
    workspace = drawn.make_workspace(tmp_path, labels=False)
    options = api.LabelOptions("building", license=MARKUP, credit=MARKUP)
    api.add_labels(workspace, "town", tmp_path / "town.geojson", options)
    cities = json.loads((path := workspace.root / "cities.geojson").read_text())
    cities["features"][0]["properties"]["name"] = MARKUP
    path.write_text(json.dumps(cities))
    api.build(workspace, tasks=["spatial_relationship"])
    return api.cut_release(workspace, "0.1.0", draft=True)


@pytest.mark.heavy
def test_markup_stays_text_in_the_report(page, marked_up):
    look_at(page, marked_up, marked_up.questions[0].id)
    parts = ("#licences", "#city", "#map", "#question .labels", "#question dl")
    assert [part for part in parts if MARKUP not in page.text_content(part)] == []
    assert page.title() != "run"


def test_markup_stays_text_in_the_card(marked_up):
    card = (marked_up.folder / "README.md").read_text()
    assert r"\</script\>\<img" in card and r"\*\*{noun}\*\*\|" in card


def test_verify_checks_the_parts_of_the_report(town_copy):
    folder = town_copy / "releases" / "0.1.0"
    release = Release(folder)
    box = json.dumps(first(release, format="box").answer, separators=(",", ":"))
    (part,) = (path for path in folder.glob("report/*.js") if box in path.read_text())
    assert not list(report_problems(release, release.questions))
    part.write_text(part.read_text().replace(box, "[0,0,1,1]"))
    (problem,) = report_problems(release, release.questions)
    assert f"report/{part.name} explains" in problem.message
