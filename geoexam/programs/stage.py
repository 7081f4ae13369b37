"""The ground that programs run on: one or more dates laid over each other, and the views that are placed on it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from geoexam.errors import InputError
from geoexam.geo.chips import Whole
from geoexam.geo.grids import Cells
from geoexam.io.memory import cache_of_pixels
from geoexam.programs.surfaces import Part, Surfaces
from geoexam.records import Chip, Grid

if TYPE_CHECKING:
    from geoexam.programs.objects.labels import Labels

T = TypeVar("T")
MEASURING = threading.RLock()
"""Held while a stage is measured, so that threads which need the same masks make them once."""
MOST_DATES = 8
"""That a question shows."""
_LABEL_SAMPLES = 1024


class Date:
    """One file of evidence, with the land cover under it if there is any. Equal where their content is."""

    def __init__(self, whole: Whole, chip: Chip, cover: tuple[Grid, Cells] | None = None) -> None:
        self.whole, self.chip, self.cover = whole, chip, cover
        labels = cover and (cover[1].name, cover[0].bounds, *sorted((cover[0].legend or {}).items()))
        self.content = whole.name, chip.bands, chip.scales, chip.offsets, chip.gsd_m, hash(labels)

    @cached_property
    def surfaces(self) -> Surfaces:
        """Shared by equal dates. A build holds its dates, so all the tasks of a city measure each one once."""
        return _surfaces(self)

    def __hash__(self) -> int:
        return hash(self.content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Date) and self.content == other.content


_held: WeakValueDictionary[object, Surfaces] = WeakValueDictionary()


@cache_of_pixels(MOST_DATES + 1)
def _surfaces(date: Date) -> Surfaces:
    if (found := _held.get(date.content)) is None:
        labels = _shared_labels(date.whole, *date.cover) if date.cover else None
        found = _held[date.content] = Surfaces(date.whole, date.chip, labels)
    return found


class _Labels(dict[str, np.ndarray]):
    """Unlike a dict, it can be held weakly."""


_laid: WeakValueDictionary[object, _Labels] = WeakValueDictionary()


def _shared_labels(whole: Whole, grid: Grid, cells: Cells) -> _Labels:
    """The dates of one ground mostly have the same."""
    key = cells.name, grid.bounds, *sorted((grid.legend or {}).items()), whole.crs, whole.bounds, whole.quality.shape
    if (found := _laid.get(key)) is None:
        found = _laid[key] = _Labels(_labels(whole, grid, cells))
    return found


def _labels(whole: Whole, grid: Grid, cells: Cells) -> dict[str, np.ndarray]:
    """The classes that bear on a surface, pixel for pixel. Wetland and unlabelled ground say nothing."""
    height, width = whole.quality.shape
    left, _, right, top = whole.bounds
    step = -(-max(height, width) // _LABEL_SAMPLES)
    count = -(-max(height, width) // step)
    reach = count * step * (right - left) / width
    codes = cells.sample((left, top - reach, left + reach, top), whole.crs, count)
    classes = {"water": {"water"}, "forest": {"forest"}, "dry": {"forest", "built_up"}}
    return {
        name: np.isin(codes, [code for code, label in (grid.legend or {}).items() if label in wanted])
        .repeat(step, 0)
        .repeat(step, 1)[:height, :width]
        for name, wanted in classes.items()
    }


@dataclass(frozen=True)
class Stage:
    """The pixels that its dates share. Grids that differ by under a pixel are taken as one, which masks allow for."""

    dates: tuple[Date, ...]
    withholds: bool = False
    """Whether the last date fixes the key of a prediction, and is not shown."""
    labels: "Labels | None" = None

    @property
    def shown(self) -> int:
        return len(self.dates) - self.withholds

    @property
    def gsd_m(self) -> float:
        return self.dates[0].chip.gsd_m

    @cached_property
    def slices(self) -> list[tuple[slice, slice]]:
        """The rows and columns of each date."""
        corners = np.array([self.dates[0].whole.corner_of(date.whole.bounds)[::-1] for date in self.dates])
        start = corners.max(axis=0)
        stop = np.maximum(start, (corners + [date.whole.quality.shape for date in self.dates]).min(axis=0))
        spans = zip((start - corners).tolist(), (stop - corners).tolist(), strict=True)
        return [(slice(first[0], last[0]), slice(first[1], last[1])) for first, last in spans]

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.slices[0]
        return rows.stop - rows.start, columns.stop - columns.start

    def part(self, date: int) -> Part:
        if not 0 <= date < len(self.dates):
            raise InputError(f"A step needs {date + 1} dates, and its family has {len(self.dates)}. Set its `dates`.")
        return self.dates[date].surfaces, self.slices[date]

    @cached_property
    def worked_out(self) -> dict[object, Any]:
        return {}


def once_a_stage(work: Callable[..., T]) -> Callable[..., T]:
    """For a small result that takes large masks: it is kept with the stage, for every task of the city."""

    @wraps(work)
    def remembered(stage: Stage, *given: object) -> Any:
        if (key := (work, *given)) not in stage.worked_out:
            stage.worked_out[key] = work(stage, *given)
        return stage.worked_out[key]

    return remembered


@dataclass(frozen=True)
class Placements:
    """Square views of a stage. A search runs a program on thousands at once, and `verify` on one."""

    side: int
    x: np.ndarray
    y: np.ndarray
    orientation: np.ndarray
    """As `View.orientation`."""
    patch: np.ndarray
    """For a program that shows a patch: eight times the number of its cell, plus its orientation."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: Sequence[int] | np.ndarray) -> "Placements":
        return Placements(self.side, self.x[which], self.y[which], self.orientation[which], self.patch[which])

    def on_stage(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of pixels of the view, with a row of each for every placement."""
        turned = [unoriented(u, v, orientation, self.side) for orientation in range(8)]
        columns, rows = (np.array(axis, np.int32)[self.orientation] for axis in zip(*turned, strict=True))
        rows += self.y.astype(np.int32)[:, None]
        columns += self.x.astype(np.int32)[:, None]
        return rows, columns

    def view(self, number: int, layer: np.ndarray) -> np.ndarray:
        """One placement's part of an array of the stage, as it is shown."""
        x, y = self.x[number], self.y[number]
        return oriented(layer[y : y + self.side, x : x + self.side], int(self.orientation[number]))


def oriented(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels[:: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    return pixels.swapaxes(0, 1) if orientation & 4 else pixels


def unoriented(u: np.ndarray, v: np.ndarray, orientation: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Where pixels of a view lie in its north-up chip."""
    x, y = (v, u) if orientation & 4 else (u, v)
    return side - 1 - x if orientation & 1 else x, side - 1 - y if orientation & 2 else y
