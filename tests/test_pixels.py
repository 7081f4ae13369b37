import hashlib
import io

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from geoexam.geo import quality
from geoexam.geo.display import stretched
from geoexam.geo.grids import Cells
from geoexam.io import png as encoding
from geoexam.io.png import png, small_png
from geoexam.records import Stretch


@pytest.mark.parametrize("way", [None, *encoding._WAYS])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (1, 5, 3), (100, 776, 3)])
def test_a_png_holds_its_pixels(shape, way, monkeypatch):
    monkeypatch.setattr(encoding, "_WAYS", [way])
    write, pixels = small_png if way else png, np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for given in (pixels, pixels[::-1, ::2], pixels % 8):  # Close values make the ties that Paeth's rule breaks.
        Image.open(io.BytesIO(write(given))).verify()
        assert np.array_equal(Image.open(io.BytesIO(write(given))), given)


def test_a_picture_for_a_writer_keeps_the_bytes_that_its_paid_replies_are_found_by():
    pixels = np.random.RandomState(0).randint(0, 8, (70, 50, 3)).astype(np.uint8)
    assert hashlib.sha256(png(pixels)).hexdigest()[:16] == "74ed36b8945841bc"


@pytest.mark.parametrize("seed", range(5))
def test_fill_is_each_blank_patch_that_is_wide_somewhere(seed):
    blank = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(200, 300)), 8) > 0.01
    expected = ndimage.binary_propagation(ndimage.minimum_filter(blank, 21), mask=blank)
    found = quality.untagged_fill(np.where(blank, 0, 99).astype(np.uint8)[None], np.zeros(blank.shape, np.uint8))
    assert 0 < expected.sum() < blank.sum() and np.array_equal(found, expected)


@pytest.mark.parametrize("seed", range(10))
def test_a_cells_share_is_the_area_of_it_that_lies_in_the_outline(seed):
    corners = np.random.default_rng(seed).uniform(-8, 38, (6, 2))
    outline = shapely.MultiPoint(corners).convex_hull - shapely.Point(corners.mean(axis=0)).buffer(0.3 + seed)
    rows, columns = np.indices((24, 30))
    expected = shapely.area(shapely.intersection(shapely.box(columns, rows, columns + 1, rows + 1), outline))
    shares = Cells(np.zeros((24, 30), np.float32), "EPSG:32631", (0, 0, 30, 24)).shares_in(outline)
    assert shares == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[::-1, ::2], np.s_[3], np.s_[:, 3], np.s_[:0]])
def test_whole_numbers_of_any_shape_are_stretched_as_fractions_are(dtype, part):
    values, stretch = np.arange(0, 4800, 100).astype(dtype).reshape(6, 8), Stretch(low=20, high=3000, curve="soft")
    for some in (values[part], values[part].T):
        assert np.array_equal(stretched(some, stretch), stretched(some.astype(float), stretch))
