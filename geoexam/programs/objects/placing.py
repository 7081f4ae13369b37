"""Between a stage and its views: where marks lie on the one, and things in the other."""

import numpy as np
import shapely

from geoexam.programs.interpreter import Run
from geoexam.programs.measures import BOXES, points_of
from geoexam.programs.stage import Placements
from geoexam.programs.things import Things, any_of, lie_within, widened
from geoexam.records import Marks

_CLEAR_PX = 5, 12
"""The least and the most ground that a dot needs between itself and a thing, to be clearly off it."""


def frames(placements: Placements) -> np.ndarray:
    """The bounds of each view."""
    corners = np.column_stack([placements.x, placements.y])
    return np.hstack([corners, corners + placements.side])


def boxes_on_stage(run: Run, marks: Marks) -> np.ndarray:
    """Bounds, for every mark of every placement in turn."""
    boxes = points_of(marks, *BOXES)
    corners = [np.stack(run.placements.on_stage(*one.T)[::-1], axis=-1) for one in (boxes[:, :2], boxes[:, 2:] - 1)]
    return np.concatenate([np.minimum(*corners), np.maximum(*corners) + 1], axis=-1).reshape(-1, 4).astype(float)


def dots_on_stage(run: Run, marks: Marks) -> np.ndarray:
    """x and y, for every mark of every placement in turn."""
    return np.stack(run.placements.on_stage(*points_of(marks, "dot").T)[::-1], axis=-1).reshape(-1, 2) + 0.5


def in_view(placements: Placements, points: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
    """Points of the stage, each as the placement in `rows` shows it."""
    turn = np.asarray(placements.orientation[rows])[..., None]
    points = points - frames(placements)[rows, :2]
    points = np.where(turn & np.array([1, 2]), placements.side - points, points)
    return np.where(turn & 4, points[..., ::-1], points)


def bounds_in_view(placements: Placements, bounds: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
    corners = [in_view(placements, one, rows) for one in (bounds[..., :2], bounds[..., 2:])]
    return np.concatenate([np.minimum(*corners), np.maximum(*corners)], axis=-1)


def outline_in_view(placements: Placements, outline: shapely.Geometry, row: int) -> shapely.Geometry:
    return shapely.transform(outline, lambda points: in_view(placements, points, row))


def under_dots(run: Run, things: Things, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """By placement and dot: the sure thing, all in view, that it lies well on, or -1; and whether it is near any."""
    points, shape = dots_on_stage(run, marks), (len(run.placements), len(marks.points))
    dot, thing = things.tree.query(shapely.box(*widened(np.tile(points, 2), _CLEAR_PX[1]).T))
    outlines, widths = things.outlines[thing], things.sides[thing, 0]
    is_on = shapely.contains_xy(outlines, *points[dot].T)
    away = shapely.distance(shapely.points(points[dot]), np.where(is_on, shapely.boundary(outlines), outlines))
    is_near = is_on | (away < np.clip(0.3 * widths, *_CLEAR_PX))
    is_on &= things.sure[thing] & (away >= np.clip(0.25 * widths, 2, _CLEAR_PX[1]))
    is_on &= lie_within(things.extents[thing], frames(run.placements)[dot // shape[1]])
    under = np.full(len(points), -1)
    under[dot[is_on]] = thing[is_on]
    return under.reshape(shape), any_of(dot[is_near], len(points)).reshape(shape)


def is_known_at(run: Run, things: Things, marks: Marks) -> np.ndarray:
    around = widened(np.tile(dots_on_stage(run, marks), 2), _CLEAR_PX[0])
    return things.is_known(around).reshape(len(run.placements), -1)


def picked(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Of each thing's values, where -1 picks noughts."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[which]
