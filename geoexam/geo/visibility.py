"""Whether a labelled object can be made out in an image, judged with no model.

Only the pixels within about one width of the object are read, so a mosaic and a chip that holds them agree.
`verify` calls this again: a change here changes what old evidence gives.
"""

import math

import numpy as np
import shapely

from geoexam.shapes import Thing

_WIDTH_PX = 20
"""Edges are judged at the object's scale, not the sensor's: it is shrunk to about this width."""
_LEAN = 0.12
"""How far a roof may lie from its footprint, as a share of its width."""
_FAINT_EDGE = 20
"""The squared step, in display values a pixel, at which an edge counts half."""
_LEAST_FIT, _CLEAR_FIT = 0.33, 0.55
_SHADE, _BUSY, _ASKEW = 90, 0.8, 0.5
"""Short of a clear fit, the inside must be lighter than shade, and not full of edges that lie askew."""
_UNLIKE, _ALIKE = 35, 30
"""The distance in display values at which two colours are told apart at a glance, and under which they are not."""
_LEAST_GREEN, _LEAST_DARKER = 0.06, 15


def is_visible(rgb: np.ndarray, thing: Thing, noun: str = "") -> bool:
    """False for an object under trees, in deep shadow, or absent. `thing` is in pixels of `rgb`, as it is displayed.

    An outline must run along edges. A point or a box says nothing of edges, so its middle must stand out.
    """
    if thing.outline.area < 4 or not shapely.intersects_xy(shapely.box(0, 0, *rgb.shape[1::-1]), *thing.centre):
        return False
    if thing.is_point or thing.is_box:
        return _stands_out(rgb, thing, is_tree=noun.endswith(("tree", "palm")))
    fit = outline_fit(rgb, thing)
    if not _LEAST_FIT <= fit < _CLEAR_FIT:
        return fit >= _LEAST_FIT
    inside = pixels_in(rgb, thing.outline)
    return bool(len(inside) and np.percentile(inside.max(axis=1), 60) >= _SHADE) and not _is_like_foliage(rgb, thing)


def _step(thing: Thing) -> int:
    return max(1, round(round(thing.width, 3) / _WIDTH_PX))  # So that the last digits of a projection decide nothing.


def _is_like_foliage(rgb: np.ndarray, thing: Thing) -> bool:
    """A roof may be cluttered too, but its edges mostly run with its walls."""
    step = _step(thing)
    patch, corner = _around(rgb, thing.outline, 3 * step)
    inner = shapely.transform(thing.outline.buffer(-0.1 * thing.width), lambda xy: (xy - corner) / step)
    if inner.is_empty or not len(edges := pixels_in(edge_directions(patch, step), inner)):
        return True
    askew = (edges * np.exp(2j * math.radians(thing.axis_deg))).imag
    return bool(np.abs(edges).mean() > _BUSY and np.abs(askew).mean() > _ASKEW)


def outline_fit(rgb: np.ndarray, thing: Thing) -> float:
    """From 1, where an edge runs along all of the outline, to 0, where edges lie any way, as they do in foliage."""
    return float(_rim_fits(rgb, thing)[1].mean(axis=2).max())


def worst_side_fit(rgb: np.ndarray, thing: Thing) -> float:
    """The same for the side that fits least. A label that is too long, or too short, has no edge at one end."""
    places, fits = _rim_fits(rgb, thing)
    nearest = shapely.distance(shapely.points(places)[:, None], _sides(thing)).round(3).argmin(axis=1)
    return min(float(fits[..., nearest == side].mean(axis=2).max()) for side in np.unique(nearest))


def runs_on(rgb: np.ndarray, thing: Thing) -> bool:
    """Whether its colour goes on beyond one side, as that of a roof does into an unlabelled neighbour's."""
    if not len(inside := pixels_in(rgb, thing.outline.buffer(-0.1 * thing.width))):
        return True
    strips = shapely.buffer(_sides(thing), thing.width / 2, cap_style="flat")
    beyond = (pixels_in(rgb, one) for one in shapely.difference(strips, thing.rectangle.buffer(0.1 * thing.width)))
    colour = np.median(inside, axis=0)
    return any((np.linalg.norm(one - colour, axis=1) < _ALIKE).mean() > 0.5 for one in beyond if len(one))


def _sides(thing: Thing) -> np.ndarray:
    corners = shapely.get_coordinates(thing.rectangle)
    return np.asarray(shapely.linestrings(np.stack([corners[:-1], corners[1:]], axis=1)))


def _rim_fits(rgb: np.ndarray, thing: Thing) -> tuple[np.ndarray, np.ndarray]:
    """Points on the outline, and how well an edge runs along it at each, for every small shift down and across."""
    step = _step(thing)
    reach = max(2, round(_LEAN * round(thing.width, 3) / step))
    patch, corner = _around(rgb, thing.outline, (reach + 3) * step)
    edges = edge_directions(patch, step)
    rim = thing.outline.simplify(step).boundary
    places, directions = rim_samples(rim, min(200, max(16, round(rim.length / step))))
    columns, rows = np.floor(((places - corner) / step).round(3)).astype(int).T
    shifts = np.arange(-reach, reach + 1)[:, None]
    rows, columns = np.clip(rows + shifts, 0, edges.shape[0] - 1), np.clip(columns + shifts, 0, edges.shape[1] - 1)
    return places, (edges[rows[:, None], columns] * directions.conj()).real


def edge_directions(rgb: np.ndarray, step: int = 1) -> np.ndarray:
    """For every `step`th pixel, a complex number: its angle is twice its edge's, and its size is 1 for a clear edge.

    Doubling the angle makes an edge the same whichever side is brighter. The cap keeps one strong edge, such as a
    shadow's, from outweighing an outline that fits all round.
    """
    import cv2

    if step > 1:
        rgb = cv2.blur(rgb, (step, step), anchor=(0, 0))[::step, ::step]
    across, down = (cv2.Scharr(rgb, cv2.CV_32F, dx, 1 - dx, scale=1 / 32) for dx in (1, 0))
    mean = np.full(3, 1 / 3, np.float32)
    xx, yy, xy = (across * across) @ mean, (down * down) @ mean, (across * down) @ mean
    return np.asarray((yy - xx - 2j * xy) / (xx + yy + _FAINT_EDGE))


def rim_samples(rim: shapely.Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points on a line, and its direction at each, in the form of `edge_directions`."""
    along = (np.arange(count) + 0.5) / count
    places, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(rim, at, normalized=True))
        for at in (along, along + 0.01 / count)
    )
    return places, np.exp(2j * np.angle((ahead - places) @ np.array([1, 1j])))


def _stands_out(rgb: np.ndarray, thing: Thing, is_tree: bool) -> bool:
    radius = thing.width / 2
    middle = pixels_in(rgb, thing.outline.centroid.buffer(max(1, (0.7 if thing.is_point else 0.4) * radius)))
    around = pixels_in(rgb, thing.outline.buffer(1.2 * radius).difference(thing.outline.buffer(0.4 * radius)))
    if not (len(middle) and len(around)):
        return False
    red, green, blue = colour = np.median(middle, axis=0)
    unlike = np.mean(np.linalg.norm(around - colour, axis=1) > _UNLIKE)
    if not is_tree:
        return bool(unlike >= 0.7)
    if (around == around[:, :1]).all():  # A grey image.
        return bool(unlike >= 0.5 and np.median(around) - green >= _LEAST_DARKER)
    return bool(unlike >= 0.5 and 2 * green - red - blue >= _LEAST_GREEN * colour.sum())


def _around(rgb: np.ndarray, area: shapely.Geometry, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels near an area, and the column and row of their top left."""
    left, top, right, bottom = (math.floor(round(edge, 3)) for edge in area.bounds)
    left, top = max(0, left - margin), max(0, top - margin)
    rows, columns = slice(top, max(0, bottom + margin + 1)), slice(left, max(0, right + margin + 1))
    return np.ascontiguousarray(rgb[rows, columns]), np.array([left, top])


def pixels_in(rgb: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    """Their colours. Of a large area, those on a grid."""
    patch, (left, top) = _around(rgb, area, 0)
    step = max(1, min(patch.shape[:2]) // 48)
    rows, columns = np.ogrid[: patch.shape[0] : step, : patch.shape[1] : step]
    shapely.prepare(area)
    # Just off the pixels' centres, which traced and gridded outlines run through.
    return patch[::step, ::step][shapely.contains_xy(area, left + columns + 0.5013, top + rows + 0.5029)]
