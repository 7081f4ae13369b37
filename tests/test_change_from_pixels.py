"""`change_detection` and `disaster_discrimination` with no labels."""

import re

import numpy as np
import pytest
from PIL import Image

import geoexam
from geoexam.builders.label_driven import change, disasters
from geoexam.builders.label_driven.surface_change import BURNT, DRIED, FLOODED, GROWN, STRIPPED, Changes
from geoexam.facts import Drop
from geoexam.prompts import load_wording
from tests.support import samples, town
from tests.support.explanations import assert_explained
from tests.support.landscape import BANDS, stage_of
from tests.support.releases import assert_full_sets, key_text, questions_of
from tests.support.report import look_at, pixels, tinted
from tests.support.series import add_date, place, site_of

ROLES = (*BANDS, "swir22")
WATER, LEAVES, SOIL, CHAR, SHADOW, CLOUD = range(6)
SPECTRA = np.array(
    [
        (400, 500, 300, 100, 50),
        (300, 600, 350, 3800, 800),
        (1000, 1400, 1800, 2300, 2500),
        (300, 400, 450, 800, 1300),
        (120, 200, 120, 1100, 250),
        (7000, 7000, 7000, 7000, 5000),
    ],
    np.uint16,
)
KINDS = (BURNT, FLOODED, DRIED, STRIPPED, GROWN)
TASKS = ("change_detection", "disaster_discrimination")
PATCH = np.s_[5:50, 30:80]


def ground(patch, lasting=(WATER, SOIL, CHAR)):
    """Vegetation, with a patch of a quarter of it, and a strip of each lasting surface."""
    kinds = np.full((96, 96), LEAVES)
    for number, kind in enumerate(lasting):
        kinds[56:, 32 * number : 32 * number + 32] = kind
    kinds[PATCH] = patch
    return SPECTRA[kinds].transpose(2, 0, 1)


def truth(before, after, bands=ROLES):
    stage = stage_of(before[: len(bands)], after[: len(bands)], bands=bands, gsd_m=30)
    return Changes(stage.part(0), stage.part(1), KINDS, "none").truth()


@pytest.mark.parametrize(
    ("was", "now", "key"),
    [
        (LEAVES, CHAR, BURNT),
        (LEAVES, WATER, FLOODED),
        (WATER, SOIL, DRIED),
        (LEAVES, SOIL, STRIPPED),
        (SOIL, LEAVES, GROWN),
        *((kind, kind, "none") for kind in (WATER, LEAVES, SOIL, CHAR)),
    ],
)
def test_each_change_is_named_and_a_lasting_surface_is_none(was, now, key):
    found = truth(ground(was), ground(now))
    assert found.label == key
    assert (STRIPPED in found.near) == (key == BURNT)


@pytest.mark.parametrize(("now", "bands"), [(SHADOW, ROLES), (CLOUD, ROLES), (CHAR, BANDS)])
def test_a_shadow_a_cloud_and_a_burn_that_cannot_be_proved_have_no_key(now, bands):
    with pytest.raises(Drop):
        truth(ground(LEAVES), ground(now), bands)


@pytest.mark.parametrize(("surface", "kinds"), [(CHAR, {BURNT}), (WATER, {FLOODED, DRIED}), (SOIL, {STRIPPED, GROWN})])
def test_no_option_is_offered_that_one_date_alone_would_rule_out(surface, kinds):
    lasting = (surface, surface)
    assert not truth(ground(LEAVES, lasting), ground(LEAVES, lasting)).near & kinds
    assert truth(ground(LEAVES, ()), ground(LEAVES, ())).near >= kinds
    with pytest.raises(Drop, match="one_date_tells"):
        truth(ground(LEAVES, ()), ground(surface, ()))


@pytest.mark.parametrize(
    ("later", "settings", "reasons"),
    [
        ("2020-12-01", "", ["no_dates_to_compare"] * 2),
        ("2022-07-10", "[build]\nalign_dates = false\n", ["align_dates_is_off", "no_dates_to_compare"]),
        ("2020-07-20", "[build]\nalign_dates = false\n", ["align_dates_is_off"] * 2),
    ],
)
def test_seasons_and_dates_that_were_not_aligned_are_not_compared(tmp_path, later, settings, reasons):
    workspace = place(tmp_path, settings, 96, 30)
    for day, patch in (("2020-07-01", LEAVES), (later, WATER)):
        add_date(workspace, day, ground(patch), gsd=30, bands=ROLES)
    site = site_of(workspace)
    assert [drop.reason for task in (change, disasters) for drop in task._propose(site)] == reasons


def test_the_wording_of_the_labelled_forms_has_the_hash_that_0_1_0_gave_it(tmp_path):
    found = [load_wording(tmp_path, task, ()) for task in ("change_detection", "disaster_discrimination")]
    assert [one.as_named_by().reference for one in found] == [
        "change_detection.toml@1+f84d35d1",
        "disaster_discrimination.toml@1+0b05ca23",
    ]
    assert all("pixels" in one.as_named_by("pixels").stems for one in found)


@pytest.fixture(scope="module")
def release(shared, tmp_path_factory):
    workspace = town.empty_workspace(tmp_path_factory.mktemp("struck"), "")
    for city, folder in (("corumba", "corumba-fire-landsat8"), ("brumadinho", "brumadinho-landsat8")):
        paths = sorted((shared / "samples" / folder).glob("*.tif"))
        geoexam.add_city(workspace, city, samples.bounds_of(*paths))
        geoexam.add_imagery(workspace, city, paths)
    geoexam.build(workspace, tasks=TASKS)
    return geoexam.cut_release(workspace, "0.1.0", draft=True)


@pytest.mark.heavy
def test_the_report_shows_what_changed_and_flips_between_the_halves(page, release):
    burnt = next(one for one in questions_of(release.folder) if key_text(one) == BURNT)
    look_at(page, release, burnt["id"])
    said = page.locator("#question .explanation li").first.inner_text()
    sure, possible = map(float, re.fullmatch(f"{BURNT}: surely (.+)% of the view, possibly (.+)%.", said).groups())
    page.get_by_role("dialog").get_by_role("button", name="Right").click()
    assert 12 <= sure <= 100 * tinted(page).mean() <= possible + 10
    whole, shown = Image.open(release.path(burnt["images"][0])), pixels(page.locator("#question .picture"))
    right = whole.crop((whole.width - whole.height, 0, *whole.size)).resize(shown.shape[1::-1])
    assert np.abs(shown - np.asarray(right)).mean() < 6


@pytest.mark.heavy
def test_a_real_fire_and_a_real_mud_flow(release):
    assert geoexam.verify(release).problems == ()
    assert_explained(release)
    assert_full_sets(questions := questions_of(release.folder))
    struck = {(one["task"], one["city"], key_text(one)) for one in questions if key_text(one) in KINDS}
    assert struck == {(task, *event) for task in TASKS for event in (("corumba", BURNT), ("brumadinho", STRIPPED))}
    for one in (one for one in questions if one["city"] == "brumadinho"):
        left, bottom, right, top = one["provenance"]["chips"][0]["bounds"]
        on_the_mud = left < 592_000 < right and bottom < -2_226_750 < top
        assert on_the_mud == (key_text(one) == STRIPPED)
