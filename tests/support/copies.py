"""Real chips of distinct places, edited copies of them, and other images to hide the copies among."""

import io
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image

from geoexam.io.bundle import bundled
from geoexam.qc.leakage.features import features_of, fitted
from geoexam.qc.leakage.index import ImageIndex, IndexWriter, indexed_parts

SAMPLE = bundled("data/sample")


def read_rgb(path, bands=(1, 2, 3)):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
        values = np.dstack(raster.read([min(band, raster.count) for band in bands]))
    if values.dtype == np.uint8:
        return values
    low, high = np.percentile(values[values > 0], [0.5, 99.5])
    return (np.clip((values - low) / (high - low), 0, 1) ** 0.7 * 255).astype(np.uint8)


def cut(image, side=256):
    """Chips that do not overlap, and that hold no fill."""
    corners = np.ndindex(image.shape[0] // side, image.shape[1] // side)
    chips = [image[row * side :, column * side :][:side, :side] for row, column in corners]
    return [chip for chip in chips if max((chip.max(axis=2) == 0).mean(), (chip.min(axis=2) == 255).mean()) < 0.05]


def dutch_chips():
    return [read_rgb(path) for path in sorted(SAMPLE.glob("netherlands/*.tif"))]


def fine_chips():
    paths = [SAMPLE / "atlanta/suburb_pan.tif", *sorted(SAMPLE.glob("rotterdam/*_pan.tif"))]
    return [chip for path in paths for chip in cut(read_rgb(path))]


def _jpeg(image, quality):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def _resized(image, scale):
    return np.asarray(Image.fromarray(image).resize((round(len(image) * scale),) * 2, Image.Resampling.LANCZOS))


def _half(image, rng):
    side = len(image) // 2
    top, left = rng.randint(0, side + 1, 2)
    return image[top : top + side, left : left + side]


def _slanted(image, _):
    margin = round(len(image) * 0.14)
    return np.asarray(Image.fromarray(image).rotate(30, Image.Resampling.BICUBIC))[margin:-margin, margin:-margin]


EDITS = {
    "flip": lambda image, rng: np.flip(image, rng.randint(2)),
    "quarter turn": lambda image, rng: np.rot90(image, rng.randint(1, 4)),
    "30° turn": _slanted,
    "half size, JPEG": lambda image, _: _jpeg(_resized(image, 0.5), 75),
    "1.5 times the size": lambda image, _: _resized(image, 1.5),
    "half crop": _half,
}
"""A half crop keeps half of each side, anywhere: a quarter of the area."""


def distractors(count, seed=0):
    """Each is four patches of Banepa or Ciudad del Este, turned, sheared and scaled at random."""
    rng = np.random.RandomState(seed)
    drone = [read_rgb(path) for path in sorted(SAMPLE.glob("banepa/tiles/*.tif"))]
    landsat = read_rgb(next(SAMPLE.glob("ciudad-del-este/*.tif")))

    def patch():
        source = landsat if rng.rand() < 0.4 else drone[rng.randint(len(drone))]
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn @ (np.eye(2) + rng.uniform(-0.3, 0.3, (2, 2))) * rng.uniform(0.6, 1.3)
        matrix = np.column_stack([linear, rng.uniform(0.2, 0.8, 2) * source.shape[1::-1] - linear @ [64, 64]])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpAffine(source, matrix, (128, 128), flags=flags, borderMode=cv2.BORDER_REFLECT)

    for _ in range(count):
        yield np.vstack([np.hstack([patch(), patch()]) for _ in range(2)])


def parts_of_all(images):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(indexed_parts, images))


def index_of(folder, parts, others=()):
    """The images of `parts` are named by their numbers."""
    writer = IndexWriter(folder)
    for name, own in [*enumerate(parts), *(("other", own) for own in others)]:
        writer.add(str(name), own)
    writer.flush()
    return ImageIndex(folder)


def outcomes(index, chips):
    """Chip `n` should be found as image `n`."""
    counts = Counter()
    for number, chip in enumerate(chips):
        features = features_of(fitted(chip))
        copy = None if features.is_plain else index.find(features)
        kind = "missed" if copy is None else "found" if Path(copy.image).stem == str(number) else "false"
        counts["plain" if features.is_plain else kind] += 1
    return counts


def edited(chips, edit, seed=0):
    rng = np.random.RandomState(seed)
    return [np.ascontiguousarray(EDITS[edit](chip, rng)) for chip in chips]


def reference_chips(samples):
    """By resolution. Each place is taken once, and none is a source of `distractors`."""
    naip = {
        (path.parent.name, path.stem.split("_")[-1]): path for path in sorted(samples.glob("california-naip/*/*.tif"))
    }
    fine = [*naip.values(), *sorted(samples.glob("new-york-aerial/*.tif")), *sorted(samples.glob("las-vegas-*/*.tif"))]
    ten = [
        *(read_rgb(path) for path in sorted(samples.glob("netherlands-s2-rgb/*.tif"))),
        *(read_rgb(path, (4, 3, 2)) for path in sorted(samples.glob("terramesh-multimodal/*/S2L2A.tif"))),
        *cut(read_rgb(samples / "bolzano-s2/s2_l2a_20220612.tif"), 128),
        *cut(read_rgb(samples / "pilbara-fire-s2/s2_l2a_20181201_pre.tif", (3, 2, 1)), 160),
        read_rgb(samples / "romania-s2-series/s2_l2a_20190706.tif", (3, 2, 1)),
    ]
    return {"fine": [*fine_chips(), *(chip for path in fine for chip in cut(read_rgb(path)))], "10 m": ten}
