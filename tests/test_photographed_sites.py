"""Hard reasoning questions whose sites are shown only by photographs, solved here from their pictures alone."""

import shutil

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.transform import from_origin
from scipy import ndimage

import geoexam as api
from geoexam.builders.programs.photographing import Matcher
from geoexam.programs.drawing import photo_of
from geoexam.programs.stage import oriented
from tests.support import landscape, town
from tests.support.releases import forge, questions_of, sets_of

SIDE, SHORE = 560, 100
MOTTLING = ndimage.gaussian_filter(np.random.RandomState(0).normal(size=(SIDE, SIDE)), 3)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A straight coast, behind which fields and bare ground alternate."""
    folder = tmp_path_factory.mktemp("coast")
    workspace = town.empty_workspace(folder, "[build]\nsets_per_level = 1\n")
    kinds = np.where(MOTTLING > 0, landscape.VEGETATION, landscape.BARE)
    kinds[:, :SHORE] = landscape.WATER
    (x, y), reach = landscape.ORIGIN, SIDE * landscape.GSD
    api.add_city(workspace, "coast", town.lonlat(shapely.box(x, y - reach, x + reach, y)).bounds)
    placed = town.CRS, from_origin(x, y, landscape.GSD, landscape.GSD)
    path = town.write_raster(folder / "coast.tif", landscape.pixels(kinds), *placed)
    options = api.ImageryOptions(landscape.BANDS, "2020-07-01", "CC0-1.0", sensor="sentinel-2", scale=1e-4)
    api.add_imagery(workspace, "coast", [path], options)
    assert not api.build(workspace, tasks=["counterfactual_reasoning"]).failed
    return api.cut_release(workspace, "0.1.0", draft=True).folder


def hard_set(questions):
    (siblings,) = sets_of([one for one in questions if one["level"] == "hard"])
    return siblings


def photographs(sheet):
    return [sheet[top : top + 192, left : left + 192] for top in (28, 248, 468) for left in (14, 234, 454, 674)]


def place_of(photo, view):
    small = cv2.resize(photo, (41, 41), interpolation=cv2.INTER_AREA)
    turned = (np.ascontiguousarray(np.rot90(one, turns)) for one in (small, small[::-1]) for turns in range(4))
    _, _, (x, y), _ = min(cv2.minMaxLoc(cv2.matchTemplate(view, one, cv2.TM_SQDIFF)) for one in turned)
    return y + 20, x + 20


def test_the_key_follows_from_where_the_photographs_lie_and_no_photograph_shows_the_shore(release):
    question = hard_set(questions_of(release))[0]
    assert "by 500 m, and in a second by 1 km" in question["question"] and "yellow" not in question["question"]
    view, sheet = (np.asarray(Image.open(release / name)) for name in question["images"])
    assert not (view == (255, 255, 0)).all(axis=2).any()
    red = cv2.resize(view[:1024, :, 0], (512, 512), interpolation=cv2.INTER_AREA)
    to_water = ndimage.distance_transform_edt(red > 90) * landscape.GSD
    metres = np.array([to_water[place_of(one[..., 0], red)] for one in photographs(sheet)])
    flooded = np.array(list("NPQRSTUVWXYZ"))[(metres > 500) & (metres < 1000)]
    assert question["answer"] == [", ".join(flooded)] and len(flooded) >= 2 and metres.min() > 200
    assert question["explanation"][0].startswith("The photographs lie at, in percent across and down the view: N ")
    assert "where each photograph lies, bold if the key names it" in (release / "report" / "0.js").read_text()


def test_siblings_have_sites_of_their_own_under_the_same_ink(release):
    siblings = hard_set(questions_of(release))
    inks = [(np.asarray(Image.open(release / one["images"][1])) == (255, 255, 0)).all(axis=2) for one in siblings]
    assert all(np.array_equal(one, inks[0]) for one in inks) and inks[0].any()
    assert len({str(one["provenance"]["evidence"]["program"]["steps"]) for one in siblings}) == len(siblings) > 1


def test_verify_draws_the_photographs_again(release, tmp_path):
    assert api.verify(api.open_release(release)).ok
    copy, questions = shutil.copytree(release, tmp_path / "copy"), questions_of(release)
    question = hard_set(questions)[0]
    question["provenance"]["evidence"]["program"]["steps"]["of"][0]["of"][2]["points"][0][0] += 1
    forge(copy, questions)
    assert question["id"] in {one.question for one in api.verify(api.open_release(copy)).problems}


def test_a_photograph_is_not_used_if_other_ground_looks_like_it_in_a_mirror():
    view = (128 + 600 * MOTTLING[:200, :200]).astype(np.float32)
    view[120:180, 20:80] = view[20:80, 20:80][::-1]
    assert Matcher(view, 41).fit_one_place([(50, 50), (150, 50)]).tolist() == [False, True]


@pytest.mark.parametrize("side", [41, 35])
def test_the_short_cut_finds_the_rival_that_matching_every_window_would(side):
    view = (128 + 200 * MOTTLING[:160, :160]).astype(np.float32)
    matcher, across = Matcher(view, side), side // 4
    windows = np.lib.stride_tricks.sliding_window_view(matcher.view[2::4, 2::4], (across, across))
    for point in np.random.RandomState(0).randint(25, 135, (8, 2)):
        photo = photo_of(matcher.view, point, side)
        turned = np.array([oriented(photo, turn)[2::4, 2::4][:across, :across] for turn in range(8)])
        differences = ((windows[:, :, None] - turned) ** 2).sum(axis=(3, 4)).min(axis=2)
        columns, rows = np.abs(np.arange(len(windows)) * 4 + side // 2 - point[:, None]) <= side // 3
        differences[np.ix_(rows, columns)] = np.inf
        assert differences[tuple(matcher._rival(turned.reshape(8, -1), point) // 4)] == differences.min()
