"""A segmenter behind the store: each tile is encoded once, each prompt decoded once, and the model loaded only then."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from geoexam.builders.model_assisted import backends
from geoexam.builders.model_assisted.backends import Crop
from geoexam.builders.model_assisted.weights import Weights
from geoexam.geo import bands
from geoexam.geo.display import to_rgb
from geoexam.records import Record
from geoexam.sources.mosaic.windows import Window
from geoexam.store import Store, digest, ensure_file

log = logging.getLogger(__name__)
Prompt = tuple[int, ...]
"""A point (x, y) or a box (x1, y1, x2, y2), in pixels of a tile."""

_VERSION = 1
_CPU_BATCH, _GPU_BATCH = 2, 16
"""Prompts a call. On a CPU, larger batches were measured to be slower for each prompt."""
_BLOCK_CELLS, _MARGIN_CELLS = 8, 8
"""Prompts are decoded a block at a time, on the features of that block and of a margin around it."""
_one_at_a_time = threading.Lock()
"""Cities are built in threads, which share one model and one device."""


class Segment(Record):
    ring: tuple[tuple[float, float], ...]
    """Around the mask's largest part, in pixels of the tile; empty if the model found nothing."""
    score: float
    """The model's own estimate of its IoU with the object."""
    solidity: float
    """The IoU of the ring's inside and the pixels of the mask: low for one in pieces or with holes."""
    stability: float
    """The IoU of the masks that a stricter and a looser threshold give."""


class _Masks(Record):
    masks: tuple[Segment, ...]


class _MasksOfEach(Record):
    prompts: tuple[tuple[Segment, ...], ...]


@lru_cache(maxsize=1)
def loaded(weights: Weights, device: str) -> backends.Segmenter:
    return backends.load(weights, device)


class Tile:
    """A window of a mosaic that the model sees whole."""

    def __init__(self, window: Window, weights: Weights, device: str, store: Store) -> None:
        self.window, self.weights, self._device, self._store = window, weights, device, store

    def rgb(self) -> np.ndarray:
        mosaic = self.window.mosaic
        roles = bands.natural(mosaic.plan.roles)
        assert roles, "only photographs are segmented"
        return to_rgb(self.window.cut(named=False), roles, mosaic.panel(roles).stretch)

    @cached_property
    def _key(self) -> str:
        return digest(_VERSION, self.weights.backend, self.weights.sha256, self.rgb().tobytes())

    def features(self) -> list[np.ndarray]:
        path = ensure_file(self._store.path("embeddings", f"{self._key}.npz"), self._encode)
        with np.load(path) as stored:
            return [stored[name] for name in stored.files]

    def _encode(self, target: Path) -> None:
        log.info("Encoding a tile of %d pixels with %s", self.window.side, self.weights.name)
        with _one_at_a_time:
            levels = [level.astype(np.float16) for level in loaded(self.weights, self._device).encode(self.rgb())]
        np.savez(target, *levels)

    def segment(self, prompts: Sequence[Prompt]) -> list[tuple[Segment, ...]]:
        """The masks of each prompt."""
        found = {prompt: self._store.get("masks", digest(self._key, prompt), _Masks) for prompt in prompts}
        missing = [prompt for prompt, masks in found.items() if masks is None]
        features = [level.astype(np.float32) for level in self.features()] if missing else []
        for size in sorted(set(map(len, missing))):
            alike = [prompt for prompt in missing if len(prompt) == size]
            with _one_at_a_time:
                step = _CPU_BATCH if loaded(self.weights, self._device).device == "cpu" else _GPU_BATCH
            for start in range(0, len(alike), step):
                found |= self._decode(features, alike[start : start + step])
        return [masks.masks for prompt in prompts if (masks := found[prompt])]

    def _decode(self, features: list[np.ndarray], batch: list[Prompt]) -> dict[Prompt, _Masks]:
        side, found = self.window.side, {}
        with _one_at_a_time:
            logits, scores = loaded(self.weights, self._device).decode(features, np.array(batch) / side)
        for prompt, its_logits, its_scores in zip(batch, logits, scores, strict=True):
            masks = (trace(one, float(score), side) for one, score in zip(its_logits, its_scores, strict=True))
            found[prompt] = _Masks(masks=tuple(masks))
            self._store.put("masks", digest(self._key, prompt), found[prompt])
        return found

    def segment_nearby(self, prompts: Sequence[Prompt]) -> Sequence[tuple[Segment, ...]]:
        """As `segment`, from the features near each prompt. A mask that runs out of those has no ring."""
        key = digest(self._key, "nearby", prompts)
        if not prompts or (stored := self._store.get("masks", key, _MasksOfEach)):
            return stored.prompts if prompts and stored else ()
        features, side = [level.astype(np.float32) for level in self.features()], self.window.side
        batches, found = defaultdict(list), {}
        for prompt in dict.fromkeys(prompts):
            batches[_part_around(prompt, side), len(prompt)].append(prompt)
        for (part, _), batch in batches.items():
            with _one_at_a_time:
                logits, scores = loaded(self.weights, self._device).decode(features, np.array(batch) / side, part)
            for prompt, its_logits, its_scores in zip(batch, logits, scores, strict=True):
                found[prompt] = tuple(
                    Segment(ring=(), score=round(score, 4), solidity=0, stability=0)
                    if _runs_out(one, part)
                    else trace(one, score, side, part)
                    for one, score in zip(its_logits, its_scores.tolist(), strict=True)
                )
        self._store.put("masks", key, made := _MasksOfEach(prompts=tuple(found[prompt] for prompt in prompts)))
        return made.prompts

    def outline(self, mask: Segment) -> shapely.Polygon:
        """In columns and rows of the mosaic."""
        return shapely.Polygon(np.array(mask.ring).reshape(-1, 2) + np.array([self.window.column, self.window.row]))


def _part_around(prompt: Prompt, side: int) -> Crop:
    corners = np.reshape(prompt, (-1, 2)) * backends.CELLS / side
    margin = _MARGIN_CELLS * max(1, math.ceil(np.ptp(corners, axis=0).max() / _MARGIN_CELLS / 1.5))
    cells = min(backends.CELLS, _BLOCK_CELLS + 2 * margin)
    left, top = np.clip(corners.mean(axis=0) // _BLOCK_CELLS * _BLOCK_CELLS - margin, 0, backends.CELLS - cells)
    return Crop(int(left), int(top), cells)


def _runs_out(logits: np.ndarray, part: Crop) -> bool:
    """Whether a mask has more than a speck on a side of its part that is not also the tile's."""
    last = backends.CELLS - part.side
    sides = (
        (logits[:, 0], part.left),
        (logits[0], part.top),
        (logits[:, -1], last - part.left),
        (logits[-1], last - part.top),
    )
    return any(beyond and np.count_nonzero(edge > 0) > 3 for edge, beyond in sides)


def trace(logits: np.ndarray, score: float, side: int, part: Crop = backends.WHOLE) -> Segment:
    """The outline of a mask over a part of a tile of `side` pixels."""
    cell_px = backends.INPUT_PX // backends.CELLS
    inside = (cv2.resize(logits, (part.side * cell_px,) * 2, interpolation=cv2.INTER_LINEAR) > 0).astype(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=np.empty((0, 1, 2), np.int32))
    if len(largest) < 3:
        return Segment(ring=(), score=round(score, 4), solidity=0, stability=0)
    filled = cv2.drawContours(np.zeros_like(inside), [largest], 0, (1,), cv2.FILLED)
    # A contour runs through the centres of the outermost pixels, half a pixel inside the mask's edge.
    traced = shapely.make_valid(shapely.Polygon(largest[:, 0] + 0.5)).buffer(0.5, join_style="mitre")
    ring = max(shapely.get_parts(traced), key=lambda part: part.area).exterior
    corners = shapely.get_coordinates(shapely.Polygon(ring).simplify(1.2)) + cell_px * np.array([part.left, part.top])
    corners = corners * side / backends.INPUT_PX
    return Segment(
        ring=tuple(map(tuple, corners.round(2).tolist())),
        score=round(score, 4),
        solidity=round(np.count_nonzero(filled * inside) / np.count_nonzero(filled + inside), 4),
        stability=round(np.count_nonzero(logits > 1) / np.count_nonzero(logits > -1), 4),
    )
