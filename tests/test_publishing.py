"""The licence setting, and the dataset card."""

import json

import pytest

import geoexam as api
from geoexam.release.filters.licences import terms_of
from geoexam.release.manifest import Gate
from geoexam.release.pages.card import dataset_card
from geoexam.review.verdicts.error_rates import Rate
from geoexam.review.verdicts.figures import ReviewFigures
from geoexam.settings.publishing import PublishingSettings
from tests.support import town as drawn
from tests.support.releases import manifest_of, questions_of

PUBLISHED = """[publishing]
authors = ["The {Fixture} & Co. ```"]
url = "https://example.invalid/exam"
date = 2030-01-02
license = "CC-BY-4.0"
"""


@pytest.mark.parametrize(
    ("terms", "licences"),
    [
        ("open", ["CC0-1.0", "cc by-sa 4.0", "ODbL-1.0", "Copernicus", "LicenseRef-Public-Domain", "Our Terms"]),
        ("non_commercial", ["CC-BY-NC-4.0", "CC BY-NC 4.0", "cc-by-nc-sa-3.0-igo", "CC-BY-4.0 AND CC-BY-NC-4.0"]),
        ("unrecognised", ["", "unknown", "proprietary", "CC-BY-ND-4.0", "CC-BY-4.0, research only", "MIT AND other"]),
    ],
)
def test_licences_are_told_by_name(terms, licences):
    assert {licence: terms_of(licence, ("our terms",)) for licence in licences} == dict.fromkeys(licences, terms)


def test_the_setting_keeps_out_non_commercial_imagery_and_the_citation_is_kept(geoexam, tmp_path):
    build = "[build]\nobject_edition = 1\nsets_per_task = 1\n"
    workspace = drawn.empty_workspace(tmp_path, build)
    home = workspace.root
    drawn.add_town(workspace, tmp_path)
    drawn.add_town(workspace, tmp_path, "other", (drawn.ORIGIN[0] + 1000, drawn.ORIGIN[1]), seed=2)
    options = api.ImageryOptions(("red", "green", "blue", "nir"), "2024-06-01", "CC-BY-NC-4.0", "Its maker")
    api.add_imagery(workspace, "other", [tmp_path / "other.tif"], options)
    geoexam("build", "-C", home, "--task", "object_presence")
    both = api.cut_release(workspace, "0.1.0", draft=True).folder
    assert {one["city"] for one in questions_of(both)} == {"town", "other"}
    assert "| imagery | CC-BY-NC-4.0 | Its maker |" in (both / "README.md").read_text(encoding="utf-8")

    (home / "geoexam.toml").write_text(build + PUBLISHED + "allow_non_commercial = false\n")
    release = api.cut_release(api.open_workspace(home), "0.2.0", draft=True).folder
    assert {one["city"] for one in questions_of(release)} == {"town"}
    manifest = manifest_of(release)
    assert manifest["funnel"]["object_presence"]["dropped"]["non_commercial_licence"] == 2
    assert manifest["gates"]["commercial_use"]["passed"] and not manifest_of(both)["gates"]["commercial_use"]["passed"]

    assert geoexam("export", release, "--format", "hf", "--out", tmp_path / "hf", "--json").json["notes"] == []
    described = json.loads((tmp_path / "hf" / "croissant.json").read_text(encoding="utf-8"))
    assert (described["datePublished"], described["license"]) == ("2030-01-02", ["CC-BY-4.0", "CC0-1.0"])
    for card in ((folder / "README.md").read_text(encoding="utf-8") for folder in (release, tmp_path / "hf")):
        assert described["citeAs"] in card and card.count("```") == 2
        assert r"author = {The (Fixture) \& Co." in card and "year = {2030}" in card


def test_the_card_gives_what_was_measured_and_what_was_not(town):
    manifest = api.open_release("0.1.0", town).manifest
    card = dataset_card(manifest, PublishingSettings())
    assert all(text in card for text in ("Not measured", "Not for high-stakes use", manifest.canary, "no licence has"))

    rate = Rate(errors=3, reviewed=100, rate=0.03, low=0.006, high=0.085)
    counts = {"reviewers": 3, "reviewers_per_question": 2, "accepted": 97, "sampled": 5, "unreviewed": 0}
    review = ReviewFigures(**counts, disagreement="majority", error_rate=rate, error_rates={"a": rate}, agreement=0.0)
    gate = Gate(passed=True, detail="", checked=("<Copies>.",), not_checked=("Footprints.",))
    card = dataset_card(
        manifest.model_copy(update={"review": review, "gates": {"leakage": gate}}), PublishingSettings()
    )
    assert "**3.0%** of the 100 candidates that they saw (95% interval 0.6% to 8.5%)" in card
    assert "| a | 100 | 3 | 3.0% |" in card and "alpha): 0.00" in card
    assert "Checked:\n\n- \\<Copies\\>.\n\nNot checked:\n\n- Footprints." in card
