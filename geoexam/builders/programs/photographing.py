"""Chooses the dots that a question shows only by photographs. No image marks them, so each sibling has its own."""

from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoexam.builders.programs.setting import Setting, named
from geoexam.errors import InputError
from geoexam.io.memory import cache_of_pixels
from geoexam.programs.drawing import photo_of
from geoexam.programs.interpreter import Run, kind_of, swapped
from geoexam.programs.matching import LEAST_CONTRAST, brightness
from geoexam.programs.series import misled_by_one_image
from geoexam.programs.stage import MEASURING, Placements, Stage, oriented
from geoexam.programs.values import Flags
from geoexam.records import Marks, Step

_REDUCTION = 4
"""The eye searches by shapes, and not by single pixels."""
_LATTICE = np.s_[_REDUCTION // 2 :: _REDUCTION]
_LEAST_DIFFERENCE = 10
"""In display steps, as a root mean square: between a photograph, however turned, and any other ground in view."""
_VIEWS_TRIED, _MOST_FAILURES, _TRIED = 6, 2, 48
_LEAST_TRUE, _LIKELY = 2, 100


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
    is_open, placed, matcher = np.ones(len(tried), bool), set[int](), Matcher(view, pool.photo_px)
    while True:
        true, false, *others = (np.flatnonzero(np.isin(tried, one) & is_open) for one in kinds)
        chosen = take(np.concatenate([*(one[:1] for one in others), true[:wanted], false, true]))
        if len(chosen) < size or np.isin(chosen, kinds[0]).sum() < _LEAST_TRUE:
            return []
        if not (new := [one for one in chosen if one not in placed]):
            return chosen
        fits = matcher.fit_one_place([pool.points[one] for one in new])
        placed.update(new)
        is_open &= ~np.isin(tried, np.array(new)[~fits])


@cache_of_pixels(1)
def shapes_on(stage: Stage, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The first image without its fine texture, and the contrast of a photograph at each pixel."""
    with MEASURING:
        grey = stage.labels.photograph(stage, 0).grey if stage.labels else brightness(stage, 0, True)
    smooth = cv2.blur(grey.astype(np.float32), (_REDUCTION,) * 2)
    mean, squares = (cv2.blur(one, (side_px,) * 2) for one in (smooth, smooth**2))
    return smooth, np.sqrt(np.maximum(squares - mean**2, 0))


class Matcher:
    """Finds the ground in a view that is most like a photograph, however it is turned.

    Turning leaves a window's mean on each ring as it is, so windows differ by no less than their rings do. That rules
    out most of a view with no matching.
    """

    def __init__(self, view: np.ndarray, side_px: int) -> None:
        self.side_px, self._across = side_px, side_px // _REDUCTION
        self.view = view - np.float32(view[::16, ::16].mean())  # Small numbers keep their digits when squared.
        windows = sliding_window_view(self.view[_LATTICE, _LATTICE], (self._across,) * 2)
        self._ground, self._centres = windows.reshape(-1, self._across**2), np.arange(len(windows)) * _REDUCTION
        self._powers = _powers(self._ground)
        self._rings = np.ascontiguousarray(self._rings_of(self._ground, self._powers).T)

    def fit_one_place(self, points: Sequence[Sequence[int]]) -> np.ndarray:
        """Whether the photograph of each point differs enough from the other ground that is most like it."""
        return np.array([self._difference(point) for point in points]) >= (_LEAST_DIFFERENCE * self.side_px) ** 2

    def _difference(self, point: Sequence[int]) -> float:
        photo = photo_of(self.view, point, self.side_px)
        turned = np.array([oriented(photo, turn) for turn in range(8)])
        corner = self._rival(turned[:, _LATTICE, _LATTICE][:, : self._across, : self._across].reshape(8, -1), point)
        # The rival was found on a coarse lattice, and fits better a pixel or two away.
        rows, columns = (slice(max(0, one - _REDUCTION), one + self.side_px + _REDUCTION) for one in corner)
        near = sliding_window_view(self.view[rows, columns], photo.shape).reshape(-1, photo.size)
        return float(_differences(near, _powers(near), turned.reshape(8, -1)).min())

    def _rival(self, turned: np.ndarray, point: Sequence[int]) -> np.ndarray:
        """The top and left of the window that is most like one of these, away from the point itself."""
        powers = _powers(turned)
        rings = self._rings_of(turned, powers)
        least = self._powers - 2 * rings[0] @ self._rings + powers[0]
        columns, rows = (np.abs(self._centres + self.side_px // 2 - one) <= self.side_px // 3 for one in point)
        least.reshape(len(rows), -1)[np.ix_(rows, columns)] = np.inf

        def matched(which: np.ndarray) -> np.ndarray:
            return _differences(self._ground[which], self._powers[which], turned)

        likely = least.argpartition(count := min(_LIKELY, len(least) // 2))[: count + 1]
        # The lattice may not be centred on the photograph, whose turns then differ in their rings.
        reach = np.sqrt(max(matched(likely).min(), 0)) + np.linalg.norm(rings - rings[0], axis=1).max() + 1
        possible = np.flatnonzero(least <= reach**2)
        return self._centres[list(divmod(possible[matched(possible).argmin()], len(rows)))]

    def _rings_of(self, windows: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """With the length of what the rings leave unsaid."""
        rings = windows @ _ring_weights(self._across)
        return np.column_stack([rings, np.sqrt(np.maximum(powers - _powers(rings), 0))])


@cache
def _ring_weights(across: int) -> np.ndarray:
    """A column of length 1 for each set of pixels that turns and mirrors carry into each other."""
    ring = np.min([oriented(np.arange(across**2).reshape(across, -1), turn) for turn in range(8)], axis=0).ravel()
    members = ring[:, None] == np.unique(ring)
    return np.asarray(members / np.sqrt(members.sum(axis=0)), np.float32)


def _powers(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _differences(windows: np.ndarray, powers: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """Of each window from the nearest of `turned`, as a sum of squares."""
    return np.asarray((_powers(turned)[:, None] - 2 * turned @ windows.T).min(axis=0) + powers)
