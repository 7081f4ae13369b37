"""Chooses the dots that a question shows only by photographs. No image marks them, so each sibling has its own."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoexam.builders.programs.setting import Setting, named
from geoexam.errors import InputError
from geoexam.programs.drawing import photo_of
from geoexam.programs.interpreter import Run, kind_of, swapped
from geoexam.programs.matching import LEAST_CONTRAST, brightness
from geoexam.programs.series import misled_by_one_image
from geoexam.programs.stage import MEASURING, Placements, Stage, oriented
from geoexam.programs.values import Flags
from geoexam.records import Marks, Step

_REDUCTION = 4
"""The eye searches by shapes, and not by single pixels."""
_LEAST_DIFFERENCE = 10
"""In display steps, as a root mean square: between a photograph, however turned, and any other ground in view."""
_VIEWS_TRIED, _MOST_FAILURES, _TRIED = 6, 2, 48
_LEAST_TRUE = 2


def photographed(run: Run, setting: Setting, program: Step, marks: Marks) -> Iterator[tuple[Step, Placements]]:
    """One view after another, each with the program on dots of the pool that suit it."""
    pool, size, rng = setting.pools[marks], len(marks.points), setting.rng
    pooled = swapped(program, marks, pool)
    if not (pool.photo_px and isinstance(pooled.of[0], Step) and issubclass(kind_of(pooled.of[0]), Flags)):
        raise InputError(f"Photographed dots take a condition, as `which` and `count` do. {program.op} has none.")
    found: Flags = run(pooled.of[0])
    smooth, contrast = shapes_on(run.stage, pool.photo_px)
    contrast = contrast[run.placements.on_stage(*np.array(pool.points).T)]
    eligible = np.all([run(swapped(one, marks, pool)).sure for one in setting.eligible], axis=0)
    usable = found.clear & found.apt & eligible & (contrast >= LEAST_CONTRAST)
    needed = [kind & usable for kind in (found.tempting, *misled_by_one_image(run, pooled)) if kind is not None]
    true, false = found.sure & usable, ~found.sure & usable
    room = np.minimum(true.sum(axis=1), false.sum(axis=1)) * np.all([one.any(axis=1) for one in needed], axis=0)
    best = np.argsort(-np.minimum(room, _TRIED) - rng.random_sample(len(room)))[:_VIEWS_TRIED]
    failures = 0
    for view in best[room[best] >= _LEAST_TRUE].tolist():
        kinds = [np.flatnonzero(kind[view]) for kind in (true, false, *needed)]
        tried = np.unique(np.concatenate([one[: _TRIED if place < 2 else 4] for place, one in enumerate(kinds)]))
        # The fainter come first, since a bold shape catches the eye with no search.
        tried = tried[np.argsort(contrast[view, tried] * rng.uniform(1, 2, len(tried)))]
        if chosen := _chosen(setting, pool, size, run.placements.view(view, smooth), tried, kinds):
            # In reading order, their names would say where to look.
            yield swapped(program, marks, named(pool, rng.permutation(chosen).tolist())), run.placements[[view]]
        elif (failures := failures + 1) == _MOST_FAILURES:
            return


def _chosen(
    setting: Setting, pool: Marks, size: int, view: np.ndarray, tried: np.ndarray, kinds: Sequence[np.ndarray]
) -> list[int]:
    """Some true dots, some false, and one of each further kind; or none. Only these are matched, which is slow."""
    assert pool.photo_px is not None
    wanted, take = setting.rng.randint(_LEAST_TRUE, 2 * size // 3 + 1), setting.spacer(pool, tried.tolist(), size)
    is_open, placed = np.ones(len(tried), bool), set[int]()
    while True:
        true, false, *others = (np.flatnonzero(np.isin(tried, one) & is_open) for one in kinds)
        chosen = take(np.concatenate([*(one[:1] for one in others), true[:wanted], false, true]))
        if len(chosen) < size or np.isin(chosen, kinds[0]).sum() < _LEAST_TRUE:
            return []
        if not (new := [one for one in chosen if one not in placed]):
            return chosen
        fits = fit_one_place(view, [pool.points[one] for one in new], pool.photo_px)
        placed.update(new)
        is_open &= ~np.isin(tried, np.array(new)[~fits])


@lru_cache(maxsize=1)
def shapes_on(stage: Stage, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The first image without its fine texture, and the contrast of a photograph at each pixel."""
    with MEASURING:
        grey = stage.labels.photograph(stage, 0).grey if stage.labels else brightness(stage, 0, True)
    smooth = cv2.blur(grey.astype(np.float32), (_REDUCTION,) * 2)
    mean, squares = (cv2.blur(one, (side_px,) * 2) for one in (smooth, smooth**2))
    return smooth, np.sqrt(np.maximum(squares - mean**2, 0))


def fit_one_place(view: np.ndarray, points: Sequence[Sequence[int]], side_px: int) -> np.ndarray:
    """Whether the photograph of each point differs enough from the other ground that is most like it."""
    photos = [photo_of(view, point, side_px) for point in points]
    differences = []
    for photo, (top, left) in zip(photos, _rivals(view, photos, points), strict=True):
        # The rival was found on a coarse lattice, and fits better a pixel or two away.
        rows, columns = (slice(max(0, one - _REDUCTION), one + side_px + _REDUCTION) for one in (top, left))
        turned = (np.ascontiguousarray(oriented(photo, turn)) for turn in range(8))
        ground = np.ascontiguousarray(view[rows, columns])
        differences.append(min(cv2.matchTemplate(ground, one, cv2.TM_SQDIFF).min() for one in turned))
    return np.array(differences) >= (_LEAST_DIFFERENCE * side_px) ** 2


def _rivals(view: np.ndarray, photos: Sequence[np.ndarray], points: Sequence[Sequence[int]]) -> list[list[int]]:
    """For each photograph, the top and left of the other ground that is most like it, however it is turned."""
    side_px, step = len(photos[0]), np.s_[_REDUCTION // 2 :: _REDUCTION]
    across = side_px // _REDUCTION
    windows = sliding_window_view(view[step, step], (across, across))
    ground = windows.reshape(-1, across**2)
    turned = np.array([oriented(one, turn)[step, step][:across, :across] for turn in range(8) for one in photos])
    likeness = (turned.reshape(-1, across**2) @ ground.T).reshape(8, len(photos), -1).max(axis=0)
    likeness -= np.einsum("ij,ij->i", ground, ground) / 2
    centres = np.arange(len(windows)) * _REDUCTION + side_px // 2
    columns, rows = (np.abs(centres - axis[:, None]) <= side_px // 3 for axis in np.array(points).T)
    likeness[(rows[:, :, None] & columns[:, None, :]).reshape(likeness.shape)] = -np.inf
    return (np.column_stack(np.divmod(likeness.argmax(axis=1), len(windows))) * _REDUCTION).tolist()
