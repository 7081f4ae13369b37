"""Steps that give things: a class of objects, and the conditions that narrow it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import cv2
import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from geoexam.errors import unknown
from geoexam.facts import Drop
from geoexam.geo import colours, ground
from geoexam.geo.visibility import is_visible, outline_fit, runs_on, worst_side_fit
from geoexam.programs.interpreter import operation
from geoexam.programs.masks import Mask, grown
from geoexam.programs.objects.labels import labels_on
from geoexam.programs.objects.photograph import FOLIAGE, PIECE_PX, Photograph, share_of_boxes
from geoexam.programs.stage import Stage
from geoexam.programs.things import Things, any_of, lie_within, sides_of, widened
from geoexam.records import MappedObject, Rules
from geoexam.shapes import BOX, OUTLINE_TAG, Thing, disc

TAGS = (OUTLINE_TAG, "clipped", "traced", "height")
"""All that steps read."""
LIMIT_RATIO = 1.2
"""Between a stated length and one that is clearly more or less."""
_LEAST_SOLIDITY = 0.9
_LEAST_PATCH_M2, _WIDER_THAN_A_BUS_M = 3, 3.5
_PLAIN_FIT, _PLAIN_FIT_IF_SMALL, _SIDE_FIT = 0.45, 0.6, 0.29
_ROOFED = ("building", "house")


def thing_of(label: MappedObject, outline: shapely.Geometry) -> Thing:
    # A mask that was fitted to a box is an outline.
    tags = {name: value for name, value in label.tags.items() if not (label.label and name == OUTLINE_TAG)}
    return Thing(label.id, outline, bool(label.size_m), tags, label.label_class or "")


def require_scale(stage: Stage) -> None:
    if "scale" in stage.dates[0].chip.nominal:
        raise Drop("scale_unknown")


def _unlabelled(outlines: np.ndarray, is_known: Callable[[np.ndarray], np.ndarray], date: int) -> Things:
    """Patches of pixels, each of which may be one thing, or a part of one, or several."""
    no, sizes = np.zeros(len(outlines), bool), np.array([0, 1.1])
    areas, lengths = np.outer(shapely.area(outlines), sizes), np.outer(sides_of(outlines)[:, 1], sizes)
    extents, labels = shapely.bounds(outlines).reshape(-1, 4), np.full(len(outlines), None)
    return Things(outlines, no, no, ~no, areas, lengths, extents, labels, is_known, date)


def _pieces(outlines: np.ndarray, sure: np.ndarray, is_known: Callable[[np.ndarray], np.ndarray], date: int) -> Things:
    found = _unlabelled(outlines, is_known, date)
    unbounded = np.tile([0, np.inf], (len(found), 1))
    return replace(found, sure=sure, shaped=found.sure, areas=unbounded, lengths=unbounded)


def _stretches(lines: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of lines such as roads: pieces of the usual width, which are sure, and of thrice that, which are possible."""
    parts, owners = shapely.get_parts(lines, return_index=True)
    points, line = shapely.get_coordinates(shapely.segmentize(parts, 3 * PIECE_PX), return_index=True)
    starts = np.flatnonzero((line[1:] == line[:-1]) & (points[1:] != points[:-1]).any(axis=1))
    middles = np.tile(shapely.linestrings(np.stack([points[starts], points[starts + 1]], axis=1)), 2)
    radii = np.outer([0.5, 1.5], widths[owners[line[starts]]]).ravel()
    return shapely.buffer(middles, radii, cap_style="square"), np.arange(len(middles)) < len(starts)


@operation()
def objects(stage: Stage, kind: str, noun: str, date: int = 0) -> Things:
    """The labelled objects of a class. One is sure if it is large, visible and whole, and stands apart."""
    labels = labels_on(stage)
    photo, (mapped, area) = labels.photograph(stage, date), labels.layer(kind, date)
    # Where a view cuts the area, a sliver of it may have been rounded to a line.
    declared = area and photo.to_pixels(shapely.geometry.shape(area))
    complete = declared and shapely.make_valid(declared, method="structure", keep_collapsed=False)
    shapely.prepare(complete)

    rim = _rim_of(complete or None, stage.shape)

    def is_known(bounds: np.ndarray) -> np.ndarray:
        shown = bounds.clip(0.1, np.tile(stage.shape[::-1], 2) - 0.1)
        # A box that is well clear of the rim lies where its corner does, which is far quicker to ask.
        is_plain = (share_of_boxes(rim, shown) == 0) & (shown[:, 0] < shown[:, 2]) & (shown[:, 1] < shown[:, 3])
        is_in = shapely.contains_xy(complete, shown[:, 0], shown[:, 1])
        is_in[~is_plain] = shapely.contains(complete, shapely.box(*shown[~is_plain].T))
        return np.asarray(photo.is_clear(bounds) & is_in)

    given = shapely.make_valid(photo.to_pixels(ground.shapes([one.geometry for one in mapped])))
    sizes = np.array([one.size_m or 0 for one in mapped]) / stage.gsd_m
    is_line = shapely.get_dimensions(given) == 1
    if (is_line & (sizes > 0)).any():
        pieces, sure = _stretches(given[is_line], np.maximum(sizes[is_line], 1))
        return _pieces(pieces, sure & photo.is_clear(shapely.bounds(pieces)), is_known, date)
    is_area = (sizes == 0) & (shapely.area(given) > 0)
    is_mixed = shapely.get_type_id(given) == shapely.GeometryType.GEOMETRYCOLLECTION  # A mended outline has its spikes.
    given[is_mixed & is_area] = shapely.buffer(given[is_mixed & is_area], 0)
    outlines = np.where(is_area, given, disc(given, np.maximum(sizes, 1)))
    own = np.fromiter(mapped, object, len(mapped))
    found = _judged(own, outlines, photo, labels.rules, noun, is_known, date)
    return _with_foliage(found, photo, _speck_px(stage)) if noun.endswith(("tree", "palm")) else found


def _rim_of(area: shapely.Geometry | None, shape: tuple[int, int]) -> Mask:
    """The pieces of a stage that lie on or beside the boundary of an area."""
    pad, rings = 4, shapely.get_rings(shapely.get_parts(shapely.get_parts(area)))
    drawn = np.zeros([-(-extent // PIECE_PX) + 2 * pad for extent in shape], np.uint8)
    lines = [(shapely.get_coordinates(ring) // PIECE_PX + pad).astype(np.int32) for ring in rings]
    cv2.polylines(drawn, lines, True, (1,))
    return Mask(near := grown(drawn.view(bool), 3)[pad:-pad, pad:-pad], near)


def _judged(
    labels: np.ndarray,
    outlines: np.ndarray,
    photo: Photograph,
    rules: Rules,
    noun: str,
    is_known: Callable[[np.ndarray], np.ndarray],
    date: int,
) -> Things:
    things = [thing_of(label, outline) for label, outline in zip(labels, outlines, strict=True)]
    (widths, lengths), areas, bounds = sides_of(outlines).T, shapely.area(outlines), shapely.bounds(outlines)
    is_point, is_outline = (
        np.array([(one.is_point, not (one.is_point or one.is_box)) for one in things], bool).reshape(-1, 2).T
    )
    blocks = _blocks(outlines, widths, areas, rules)
    is_apart = np.bincount(blocks)[blocks] == 1

    def is_plain(thing: Thing) -> bool:
        is_one = shapely.get_num_geometries(thing.outline) == 1 and "clipped" not in thing.tags
        # In a mask, objects that touch are one patch, which then has a waist or a step.
        is_one &= "traced" not in thing.tags or thing.outline.area >= _LEAST_SOLIDITY * thing.outline.convex_hull.area
        if not (is_one and thing.width >= rules.min_object_px):
            return False
        # One that can just be made out beside its label would be missed without it, and a small one sooner.
        least_fit = _PLAIN_FIT if thing.outline.area >= 2.5 * rules.min_object_px**2 else _PLAIN_FIT_IF_SMALL
        is_outline = not (thing.is_point or thing.is_box)
        if is_outline and (outline_fit(photo.rgb, thing) < least_fit or worst_side_fit(photo.rgb, thing) < _SIDE_FIT):
            return False
        if not is_visible(photo.rgb, thing, noun) or (is_outline and runs_on(photo.rgb, thing)):
            return False
        return noun not in _ROOFED or _is_all_roof(photo, thing)

    sure = (is_apart | is_point) & (widths >= rules.min_object_px) & photo.is_clear(bounds.reshape(-1, 4))
    if noun in _ROOFED and "scale" not in photo.date.chip.nominal:
        sure &= widths * photo.date.chip.gsd_m >= _WIDER_THAN_A_BUS_M
    sure &= lie_within(bounds.reshape(-1, 4), np.array([0, 0, *photo.shape[::-1]]))
    for index in np.flatnonzero(sure):
        thing = things[index]
        key = "plain", thing.outline.wkb, noun, rules.min_object_px, *thing.tags.items()
        sure[index] = not labels[index].doubtful and photo.remembered(partial(is_plain, thing), *key)
    shaped = sure & is_apart & is_outline
    rim = 0.3 * shapely.length(outlines)

    def sized(own: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
        most = np.where(is_outline, np.bincount(blocks, own + doubt, len(own))[blocks], np.inf)
        return np.column_stack([np.where(shaped, own - doubt, 0), most])

    extents = widened(bounds.reshape(-1, 4), rules.min_gap_px)
    sizes = sized(areas, rim), sized(lengths, 0.8)
    return Things(outlines, sure, sure & is_apart, shaped, *sizes, extents, labels, is_known, date)


def _is_all_roof(photo: Photograph, thing: Thing) -> bool:
    """Walls around grass or open rooms are mapped as buildings, and not everyone would call them so."""
    has_holes = shapely.get_num_interior_rings(shapely.get_parts(thing.outline)).any()
    return not has_holes and photo.green_share(thing.outline, thing.width / 2) < 0.1


def _blocks(outlines: np.ndarray, widths: np.ndarray, areas: np.ndarray, rules: Rules) -> np.ndarray:
    """A number for each object, which those share that a viewer could take for one."""
    # Large objects lean and cast shadows, and so need more ground between them.
    gaps = np.clip(0.12 * widths, rules.min_gap_px, 4 * rules.min_gap_px)
    annex = np.minimum(0.6 * widths, 8 * rules.min_gap_px)
    reach = shapely.box(*widened(shapely.bounds(outlines).reshape(-1, 4), np.maximum(gaps, annex)).T)
    one, other = shapely.STRtree(outlines).query(reach)
    one, other = one[one != other], other[one != other]
    # Something small close to something large is seen as a part of it.
    limits = np.where(areas[one] < areas[other] / 2, np.maximum(gaps, annex)[one], gaps[one])
    # Of the two ways round, the one with the wider limit decides.
    first, second = np.minimum(one, other), np.maximum(one, other)
    order = np.argsort(-limits, kind="stable")
    kept = order[np.unique((first * len(outlines) + second)[order], return_index=True)[1]]
    one, other = one[kept], other[kept]
    is_close = shapely.distance(outlines[one], outlines[other]) < limits[kept]
    links = coo_matrix((np.ones(is_close.sum()), (one[is_close], other[is_close])), (len(outlines),) * 2)
    return np.asarray(connected_components(links, directed=False)[1])


def _speck_px(stage: Stage) -> float:
    """The area under which a patch of colour is not taken for an object."""
    return max(labels_on(stage).rules.min_object_px ** 2 / 2, _LEAST_PATCH_M2 / stage.gsd_m**2)


def _with_foliage(trees: Things, photo: Photograph, speck_px: float) -> Things:
    """Labels miss trees, and know nothing of crowns. Any green may be one, and only a crown of its own is sure."""
    patches = _unlabelled(photo.patches(FOLIAGE, speck_px), trees.is_known, trees.date)
    tree, patch = patches.tree.query(trees.outlines, "intersects")
    ratio = shapely.area(patches.outlines[patch]) / shapely.area(trees.outlines[tree])
    is_crown = (np.bincount(patch)[patch] == 1) & (np.bincount(tree)[tree] == 1) & trees.distinct[tree]
    is_crown &= (ratio > 0.4) & (ratio < 5) & (patches.sides[patch, 1] < 1.6 * patches.sides[patch, 0])
    tree, patch = tree[is_crown], patch[is_crown]
    outlines, extents = trees.outlines.copy(), trees.extents.copy()
    outlines[tree] = shapely.convex_hull(shapely.union(outlines[tree], patches.outlines[patch]))
    extents[tree] = widened(shapely.bounds(outlines[tree]).reshape(-1, 4), 2)
    has_crown = any_of(tree, len(trees))  # One in a hedge is labelled a tree, and is not seen as one.
    crowned = replace(trees, outlines=outlines, extents=extents, sure=has_crown, distinct=has_crown)
    return crowned + patches[~any_of(patch, len(patches))]


@operation()
def cover(stage: Stage, kind: str, noun: str) -> Things:
    """A class of a fine land cover, such as `water`. It can be present or near, but has no number or shape."""
    photo = labels_on(stage).photograph(stage, 0)
    if stage.dates[0].cover is None:
        raise Drop("no_label_data")
    bounds, sure = photo.pieces_of(stage.dates[0], kind)
    return photo.remembered(
        lambda: _pieces(shapely.box(*bounds.T), sure, photo.is_clear, 0), "cover", stage.dates[0], kind
    )


@operation()
def coloured(stage: Stage, things: Things, colour: str, words: str) -> Things:
    """Those of a vivid colour, such as `blue` or `blue or red`, which are then called `words`.

    Any patch of the colour may be one, so this needs no complete labels.
    """
    each = [_of_colour(stage, things, one) for one in colour.split(" or ")]
    return replace(
        reduce(Things.__add__, each), is_known=lambda bounds: np.all([one.is_known(bounds) for one in each], axis=0)
    )


def _of_colour(stage: Stage, things: Things, colour: str) -> Things:
    if colour not in colours.REACH:
        raise unknown("colour", colour, colours.REACH, f"Use one of {', '.join(colours.REACH)}.")
    labels = labels_on(stage)
    photo, speck = labels.photograph(stage, things.date), _speck_px(stage)
    outlines = photo.patches(colour, speck)
    patches = photo.remembered(lambda: _unlabelled(outlines, photo.is_clear, things.date), "of", colour, speck)
    one, patch = patches.tree.query(things.outlines, "intersects")
    areas, sizes = shapely.area(things.outlines), shapely.area(outlines)
    known: dict[tuple[bytes, int], float] = photo.remembered(dict, "shared", colour, speck)
    pairs = list(zip(shapely.to_wkb(things.outlines[one]).tolist(), patch.tolist(), strict=True))
    new = [place for place, pair in enumerate(pairs) if pair not in known]
    overlaps = shapely.area(shapely.intersection(things.outlines[one[new]], outlines[patch[new]]))
    known.update(zip((pairs[place] for place in new), overlaps.tolist(), strict=True))
    shared = np.array([known[pair] for pair in pairs])
    is_on_it = shared > 0.15 * np.minimum(areas[one], sizes[patch])
    one, patch, shared = one[is_on_it], patch[is_on_it], shared[is_on_it]
    filled, widths = np.bincount(one, shared, len(things)), things.sides[:, 0]
    own, sure, distinct = things.outlines.copy(), *np.zeros((2, len(things)), bool)
    for index in np.flatnonzero((filled > 0.5 * areas) & (widths >= labels.rules.min_object_px)):
        label, paint = things.labels[index], outlines[patch[one == index]]
        thing = thing_of(label, own[index])
        # Most of an upright box may be the ground around a slanting object.
        if not (label.doubtful or thing.is_point or thing.tags.get(OUTLINE_TAG) == BOX):
            key = "painted", colour, speck, thing.outline.wkb, "clipped" in thing.tags
            own[index], sure[index], distinct[index] = photo.remembered(
                partial(_painted, photo, thing, paint, colour), *key
            )
    # A water tank or an awning does not give a roof its colour.
    is_fitting = (filled[one] < 0.2 * areas[one]) & (shared > 0.7 * sizes[patch]) & (sizes[patch] < 2 * speck)
    painted, everywhere = np.bincount(one, sizes[patch], len(things)), np.ones(len(things), bool)
    paint_lengths = np.zeros(len(things))  # Where the paint stops short of the label, either may be the length.
    np.maximum.at(paint_lengths, one, patches.sides[patch, 1])
    lengths = np.column_stack([things.sides[:, 1], np.where(distinct, paint_lengths, things.sides[:, 1])])
    found = replace(
        things,
        outlines=own,
        sure=sure,
        distinct=distinct,
        shaped=everywhere,
        areas=np.column_stack([distinct * np.minimum(areas, painted), np.maximum(areas, distinct * painted)]),
        lengths=np.column_stack([distinct, everywhere]) * np.add(np.sort(lengths, axis=1), [-0.5, 1]),
        is_known=partial(photo.is_lit, colour),
        looser=things,
    )
    unpainted = _unlabelled(things.outlines[sure & ~distinct], photo.is_clear, things.date)
    return found[filled > 0.35 * areas] + unpainted + patches[~any_of(patch[distinct[one] | is_fitting], len(patches))]


def _painted(photo: Photograph, thing: Thing, patches: np.ndarray, colour: str) -> tuple[shapely.Geometry, bool, bool]:
    """Its outline as the pixels place it, whether it surely has the colour, and whether that tells it from others."""
    paint, outline = shapely.union_all(patches), thing.outline
    shift = np.subtract(paint.centroid.coords[0], thing.centre)
    moved = shapely.transform(outline, lambda xy: xy + shift)  # A roof leans from its footprint.
    is_whole = moved.intersection(paint).area > 0.7 * moved.union(paint).area and np.hypot(*shift) < 0.4 * thing.width
    if is_whole and shapely.get_num_geometries(outline) == 1 and "clipped" not in thing.tags:
        return (moved, True, True) if photo.has_colour(moved, thing.width, colour) else (outline, False, False)
    is_filled = outline.intersection(paint).area > 0.8 * outline.area
    if not (is_filled and photo.has_colour(outline, thing.width, colour)):
        return outline, False, False
    return max(shapely.get_parts(outline.intersection(paint)), key=lambda part: part.area), True, False


@operation()
def elongated(stage: Stage, things: Things) -> Things:
    """Those that are over twice as long as they are wide."""
    aspects, fills = things.sides[:, 1] / things.sides[:, 0], things.fills
    is_stout = things.shaped & (aspects < 1.6) & (fills > 0.7)
    return things.where(things.distinct & things.shaped & (aspects > 2.45) & (fills > 0.8), ~is_stout)


@operation(needs_scale=True)
def longer_than(stage: Stage, things: Things, metres: float) -> Things:
    require_scale(stage)
    low, high = things.lengths.T * stage.gsd_m
    return things.where(low > LIMIT_RATIO * metres, high > metres / LIMIT_RATIO)


@operation()
def beside(stage: Stage, things: Things, others: Things) -> Things:
    """Those that are less than their own length from one of the others."""
    near, far = 0.55 * things.sides[:, 1], 1.6 * things.sides[:, 1]
    one, other = others.tree.query(things.outlines, "dwithin", far)
    is_near = others.sure[other] & (shapely.distance(things.outlines[one], others.outlines[other]) <= near[one])
    is_open = ~things.shaped | ~others.is_known(widened(things.bounds, far))
    sure = things.distinct & things.shaped & any_of(one[is_near], len(things))
    found = replace(things, extents=widened(things.extents, near + PIECE_PX))
    return found.where(sure, any_of(one, len(things)) | is_open)


@operation()
def only_in(stage: Stage, things: Things, others: Things, date: int) -> Things:
    """Those of a date that are not on the other, whose things are `others`. Its pixels must not show them either."""
    labels = labels_on(stage)
    photo, reach = labels.photograph(stage, others.date), 2 * labels.rules.min_gap_px
    one, other = others.tree.query(things.outlines, "dwithin", reach)
    shared = shapely.area(shapely.intersection(things.outlines[one], others.outlines[other]))
    stays = others.sure[other] & (shared > 0.4 * shapely.area(things.outlines[one]))
    sure = things.sure & ~any_of(one, len(things)) & others.is_known(things.extents)
    for index in np.flatnonzero(sure):
        sure[index] = not is_visible(photo.rgb, thing_of(things.labels[index], things.outlines[index]))
    return things.where(sure, ~any_of(one[stays], len(things)))
