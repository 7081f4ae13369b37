"""The objects of a stage that fit a description: those that surely do, and those that might be taken to."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely


@dataclass(frozen=True, eq=False)
class Things:
    """Arrays have an entry for each. What is clearly no such thing is left out. Geometry is in pixels of the stage."""

    outlines: np.ndarray
    sure: np.ndarray
    distinct: np.ndarray
    """Sure, and told from its neighbours, so that it can be counted and singled out."""
    shaped: np.ndarray
    """Whether the outline is the shape that a viewer sees. That of a point, a box or one of a terrace is not."""
    areas: np.ndarray
    lengths: np.ndarray
    """The least and the most that a viewer could take each for."""
    extents: np.ndarray
    """The bounds of all that has to be in view to judge it."""
    labels: np.ndarray
    """The `MappedObject` behind each; None for a patch of pixels."""
    is_known: Callable[[np.ndarray], np.ndarray]
    """Of bounds: whether no such thing there is missing."""
    date: int = 0
    looser: "Things | None" = None
    """The same without the last condition."""

    def __len__(self) -> int:
        return len(self.outlines)

    def _arrays(self) -> dict[str, Any]:
        return {one.name: value for one in fields(self) if isinstance(value := getattr(self, one.name), np.ndarray)}

    def __getitem__(self, which: np.ndarray) -> "Things":
        return replace(self, **{name: value[which] for name, value in self._arrays().items()})

    def __add__(self, other: "Things") -> "Things":
        both = {name: np.concatenate([value, getattr(other, name)]) for name, value in self._arrays().items()}
        return replace(self, **both)  # type: ignore[arg-type]

    def where(self, sure: np.ndarray, possible: np.ndarray) -> "Things":
        """With a further condition."""
        return replace(self, sure=self.sure & sure, distinct=self.distinct & sure, looser=self)[possible | sure]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.asarray(shapely.bounds(self.outlines)).reshape(-1, 4)

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.outlines)

    @cached_property
    def middles(self) -> np.ndarray:
        """A point on each: its centre, unless that lies off it."""
        centres = shapely.centroid(self.outlines)
        is_off = ~shapely.intersects(self.outlines, centres)
        centres[is_off] = shapely.point_on_surface(self.outlines[is_off])
        return np.asarray(shapely.get_coordinates(centres))

    @property
    def on_known_ground(self) -> np.ndarray:
        return self.is_known(widened(np.tile(self.middles, 2), 1))

    @cached_property
    def sides(self) -> np.ndarray:
        return sides_of(self.outlines)

    @property
    def fills(self) -> np.ndarray:
        """The share of its rectangle that each takes."""
        return np.asarray(shapely.area(self.outlines) / self.sides.prod(axis=1))


def sides_of(outlines: np.ndarray) -> np.ndarray:
    """The width and the length of the smallest rectangle around each, at any angle."""
    corners = shapely.get_coordinates(shapely.oriented_envelope(outlines)).reshape(-1, 5, 2)
    return np.sort(np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2), axis=1)


def widened(bounds: np.ndarray, by: np.ndarray | float) -> np.ndarray:
    return np.asarray(bounds + np.multiply.outer(by, [-1, -1, 1, 1]))


def lie_within(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Of bounds."""
    after_the_start = (inner[..., 0] >= outer[..., 0]) & (inner[..., 1] >= outer[..., 1])
    return np.asarray(after_the_start & (inner[..., 2] <= outer[..., 2]) & (inner[..., 3] <= outer[..., 3]))


def any_of(owners: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` are among the owners of some pairs."""
    return np.bincount(owners, minlength=count) > 0
