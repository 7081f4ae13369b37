"""Which dates of a place are compared, and how well they lie on each other."""

import numpy as np
import pytest
from scipy import ndimage

import geoexam
from geoexam.builders.candidates import built_batches
from geoexam.builders.gpt_collaboration.places import Places
from geoexam.builders.pairing import residual_shift, same_ground, series_of, trends_of, unpaired_dates
from geoexam.builders.programs import staging
from geoexam.geo.registration import shift_between
from geoexam.sources.mosaic.windows import Window
from tests.support import lake_years, landscape, town
from tests.support.kept import assert_cut_again_as_stored
from tests.support.series import add_date, place, site_of

SIDE = 160
GROUND = ndimage.gaussian_filter(np.random.RandomState(0).normal(size=(SIDE + 40,) * 2), 2)


def view(column=0.0, row=0.0):
    """The ground from this column and row on."""
    field = ndimage.shift(GROUND, (-row, -column))[20:-20, 20:-20]
    return np.stack([1500 + 3000 * field] * 4).clip(1).astype(np.uint16)


def years(site):
    return [[int(mosaic.plan.datetime[:4]) for mosaic in series] for series in series_of(site)]


def reasons(site):
    return {drop.reason: drop.times for drop in unpaired_dates(site)}


@pytest.mark.parametrize("shift", [(0, 0), (0.4, -0.3), (-1.5, 0.7), (6, -11)])
@pytest.mark.parametrize("inverted", [False, True])
def test_a_shift_is_measured_to_a_fifth_of_a_pixel(shift, inverted):
    later = view(-shift[0], -shift[1])[0]
    found = shift_between(view()[0], 5000 - later if inverted else later, np.ones((SIDE, SIDE), bool))
    assert found == pytest.approx(shift, abs=0.2)


def test_what_is_hidden_has_no_say_and_nothing_is_made_of_nothing():
    seen = np.indices((SIDE, SIDE))[1] > 100
    assert shift_between(view()[0], np.where(seen, view(-3)[0], view()[0]), seen) == pytest.approx((3, 0), abs=0.2)
    everywhere = np.ones((SIDE, SIDE), bool)
    assert shift_between(view()[0], view()[0].T, everywhere) is None
    assert shift_between(np.ones((SIDE, SIDE)), np.ones((SIDE, SIDE)), everywhere) is None
    assert shift_between(view()[0], view()[0], ~everywhere) is None


def off_grid(folder, settings=""):
    workspace = place(folder, settings, SIDE)
    for year, corner in {2015: (0, 0), 2016: (0.4, -0.2), 2017: (0, 0), 2018: (-0.3, 0.45), 2019: (3.6, 2.1)}.items():
        add_date(workspace, f"{year}-07-01", view(*corner), corner)
    return workspace


def test_grids_that_differ_by_part_of_a_pixel_form_one_series(tmp_path):
    site = site_of(off_grid(tmp_path))
    assert years(site) == [[2015, 2016, 2017, 2018, 2019]]
    assert reasons(site) == {}
    first, *others = series_of(site)[0]
    assert [residual_shift(first, other) for other in others] == pytest.approx([0.45, 0, 0.54, 0.41], abs=0.2)
    window = Window(first, 30, 30, 96)
    for other in others:
        assert not other.resampled
        assert same_ground(window, other).bounds == pytest.approx(window.bounds, abs=5)


def test_without_aligning_only_dates_of_one_grid_are_compared(tmp_path):
    site = site_of(off_grid(tmp_path, "[build]\nalign_dates = false\n"))
    assert years(site) == [[2015, 2017]]
    assert reasons(site) == {"date_on_another_grid": 3}


@pytest.mark.parametrize("odd", [2015, 2016, 2018])
def test_a_shifted_date_is_refused_wherever_it_comes_and_moves_no_other(tmp_path, odd):
    workspace = place(tmp_path, side=SIDE)
    sound = [year for year in range(2015, 2019) if year != odd]
    for year in sound:
        add_date(workspace, f"{year}-07-01", view())
    before = [mosaic.key for mosaic in series_of(site_of(workspace))[0]]
    add_date(workspace, f"{odd}-07-01", view(4, -2))
    site = site_of(workspace)
    assert [[mosaic.key for mosaic in series] for series in series_of(site)] == [before]
    assert reasons(site) == {"date_misaligned": 1}


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"values": view(5)}, "date_misaligned"),
        ({"values": view()[:, ::2, ::2], "gsd": 20}, "date_on_another_grid"),
        ({"values": (view() // 16).astype(np.uint8), "scale": None}, "date_calibrated_otherwise"),
    ],
)
def test_the_funnel_gives_the_true_reason(tmp_path, other, reason):
    workspace = place(tmp_path, side=SIDE)
    add_date(workspace, "2015-07-01", view())
    add_date(workspace, "2016-07-01", **other)
    assert reasons(site_of(workspace)) == {reason: 2}


def test_what_a_prediction_is_made_of_is_one_season_over_the_years(tmp_path):
    workspace = place(tmp_path, side=SIDE)
    yearly = ["2019-06-25", "2020-08-10", "2021-07-01", "2023-07-20"]
    for day in (*yearly[1:], "2023-01-20", "2023-04-20", "2023-10-20"):
        add_date(workspace, day, view())
    site = site_of(workspace)
    assert trends_of(site) == series_of(site), "three years are too few to do without the seasons"
    add_date(workspace, yearly[0], view())
    site = site_of(workspace)
    assert [[mosaic.plan.datetime[:10] for mosaic in series] for series in trends_of(site)] == [yearly]
    assert len(series_of(site)[0]) == 7
    places = Places(site, workspace.settings.writing)
    spot = next(places.offer("past", "seed"))
    assert [window.mosaic.plan.datetime[:10] for window in (*spot.shown, spot.withheld)] == yearly


def test_two_satellites_share_a_citys_stages_and_a_wide_series_is_cut_to_where_it_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "SERIES_SIDE_PX", 256)
    workspace = place(tmp_path, "[build]\nsets_per_level = 1\n", side=lake_years.SIDE)
    for number in range(3):  # Mirrored, so that the lakes that spread are in the east.
        add_date(workspace, f"{2018 + number}-08-01", landscape.pixels(lake_years.classes(2 * number)[:, ::-1]))
    for number in range(5):
        add_date(workspace, f"{2017 + number}-08-02", landscape.pixels(lake_years.classes(0)[::3, ::-3]), gsd=30)
    runs = [one for one in staging.stages_of(site_of(workspace)) if len(one.sources) > 2 and not one.withholds]
    (fine,) = (one for one in runs if one.stage.gsd_m == 10)
    assert len(runs) == 3 and fine.stage.shape == (256, 256)
    assert fine.sources[0].plan.left == landscape.ORIGIN[0] + 640
    geoexam.build(workspace, tasks=["causal_chain"])
    ((_, (batch,)),) = built_batches(workspace)
    assert batch.sets[0][0].provenance.chips[0].part_of == fine.sources[0].plan.bounds
    assert_cut_again_as_stored(workspace.root)


def test_a_wide_series_is_cut_to_ground_that_its_every_date_has(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "SERIES_SIDE_PX", 256)
    workspace = place(tmp_path, side=lake_years.SIDE)
    for number, width in enumerate((None, 272, None)):
        add_date(
            workspace, f"{2018 + number}-08-01", landscape.pixels(lake_years.classes(2 * number)[:, ::-1][:, :width])
        )
    (run,) = (one for one in staging.stages_of(site_of(workspace)) if len(one.sources) > 2)
    assert run.stage.shape == (256, 256)


def test_all_ten_years_of_the_dakota_lakes_are_one_series(shared, tmp_path):
    workspace = town.empty_workspace(tmp_path)
    geoexam.add_city(workspace, "place", (-99.17, 47.015, -99.15, 47.03))
    options = geoexam.ImageryOptions(("red", "green", "blue", "nir"), sensor="naip")
    geoexam.add_imagery(workspace, "place", sorted((shared / "samples/dakota-lakes-naip").glob("*.tif")), options)
    (series,) = series_of(site := site_of(workspace))
    assert len(series) == 10
    assert trends_of(site) == [series]
    assert max(residual_shift(series[0], other) for other in series[1:]) < 1.2
