import pytest

import geoexam as api
from tests.support import town as drawn
from tests.support.releases import questions_of

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> **{noun}**|"


@pytest.mark.heavy
def test_the_gallery_filters_and_shows_evidence(page, demo_release):
    page.goto((demo_release / "report.html").as_uri())
    assert f"{len(questions_of(demo_release))} questions" in page.inner_text("#matching")
    assert "merged with neighbour" in page.inner_text("#funnel")
    page.select_option("#task", "object_counting")
    counting = {question["id"]: question for question in questions_of(demo_release, "object_counting")}
    assert set(page.locator(".question summary").all_inner_texts()) == set(counting)
    page.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
    for figure in page.locator(".question").all():
        outlined = figure.locator("path.subject").get_attribute("d").count("M")
        assert figure.locator(".answer").inner_text().endswith(f". {outlined}")
    page.locator(".question summary").first.click()
    assert "model-labelled" in page.locator(".question dl").first.inner_text()
    page.uncheck("#show-keys")
    assert not page.locator(".answer").first.is_visible()
    page.select_option("#city", "rotterdam")
    assert page.inner_text("#matching").startswith("0 questions")


@pytest.mark.heavy
def test_a_chip_on_the_map_leads_to_its_question(page, demo_release):
    page.goto((demo_release / "report.html").as_uri())
    chip = page.locator("#map .chip").last
    chip.click()
    assert page.inner_text(".found summary") == chip.get_attribute("data-id")


@pytest.fixture
def marked_up(tmp_path):
    workspace = drawn.make_workspace(tmp_path, labels=False)
    options = api.LabelOptions("building", license=MARKUP, credit=MARKUP)
    api.add_labels(workspace, "town", tmp_path / "town.geojson", options)
    api.build(workspace, tasks=["spatial_relationship"])
    return api.cut_release(workspace, "0.1.0", draft=True).folder


@pytest.mark.heavy
def test_markup_stays_text_in_the_report(page, marked_up):
    page.goto((marked_up / "report.html").as_uri())
    page.locator(".question summary").first.click()
    assert MARKUP in page.inner_text("#gates") and MARKUP in page.locator(".question dl").first.inner_text()
    assert page.title() != "run"


def test_markup_stays_text_in_the_card(marked_up):
    card = (marked_up / "README.md").read_text()
    assert r"\</script\>\<img" in card and r"\*\*{noun}\*\*\|" in card
