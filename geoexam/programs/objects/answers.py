"""Steps that say where a target is, what it is like and how large, and the one that adds up counts."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from geoexam.facts import confusable
from geoexam.geo import colours
from geoexam.programs.interpreter import Run, operation
from geoexam.programs.measures import points_of
from geoexam.programs.objects.at_marks import area_unit_of
from geoexam.programs.objects.kinds import require_scale, thing_of
from geoexam.programs.objects.labels import labels_on
from geoexam.programs.objects.placing import bounds_in_view, outline_in_view, picked
from geoexam.programs.objects.targets import Target
from geoexam.programs.things import lie_within
from geoexam.programs.values import Amounts, Answer, Unit
from geoexam.records import Marks, ShortAnswer
from geoexam.shapes import Thing

MOST_COUNTED = 36
NONE, ABSENT = "none", "It is not in the image"
_DIRECTIONS = (
    *("Directly to the right", "Above and to the right", "Directly above", "Above and to the left"),
    *("Directly to the left", "Below and to the left", "Directly below", "Below and to the right"),
)
_AXES = ("Left to right", "Bottom left to top right", "Top to bottom", "Top left to bottom right")
_QUARTERS = ("Top left", "Top right", "Bottom left", "Bottom right")
_MOST_JUDGED = 300
"""Things, by a step that has to look at each alone."""
_LOWEST_M, _TALLEST_M, _HEIGHT_SAMPLES = 2.5, 830, 24


def _answer(keys: dict[int, str], why: str, rule: ShortAnswer | None = None) -> Answer:
    return Answer(keys, rule, lambda number: why.format(keys[number].lower() if rule is None else keys[number]))


def _bounds(run: Run, target: Target) -> np.ndarray:
    return bounds_in_view(run.placements, target.bounds, np.arange(len(run.placements)))


def _rows(where: np.ndarray) -> list[int]:
    return np.flatnonzero(where).tolist()


@operation()
def total(run: Run, amounts: Amounts, least: int = 1) -> Answer:
    """The sum of the counts in all the boxes. Those under `least` are not worth asking for."""
    low = amounts.low.sum(axis=1)
    keys = {number: str(int(low[number])) for number in _rows(low == amounts.high.sum(axis=1))}
    found = _answer(
        keys, "Each stands apart, and none lies across a frame, so the count is {}.", ShortAnswer(kind="count")
    )
    return replace(found, dull=set(_rows((low < least) | (low > MOST_COUNTED))))


def _cells(run: Run, target: Target, marks: Marks) -> dict[int, str]:
    bounds, cells = _bounds(run, target), points_of(marks, "cell")
    core = 0.85 * bounds + 0.15 * bounds[:, [2, 3, 0, 1]] + [-2, -2, 2, 2]
    is_in = lie_within(core[:, None], cells) & target.is_clear[:, None]
    return {number: marks.names[cell] for number, cell in np.argwhere(is_in).tolist()}


@operation()
def cell_of(run: Run, target: Target, marks: Marks) -> Answer:
    """The cell of a grid that holds the target, or nearly all of it."""
    keys = _cells(run, target, marks)
    found = _answer(keys, "That is in {}.", ShortAnswer(kind="name", names=marks.names))
    return replace(found, chosen=lambda number: [keys[number]])


@operation()
def cell_if_any(run: Run, target: Target, marks: Marks, absent: str = NONE) -> Answer:
    """The same where the view may have no such thing. Every set has one that has none, whose key is `absent`."""
    cells = _cells(run, target, marks)
    return Answer(
        cells | dict.fromkeys(_rows(np.asarray(target.is_absent)), absent),
        ShortAnswer(kind="names", names=marks.names),
        lambda number: f"That is in {cells[number]}." if number in cells else "So it is in no cell.",
        lambda number: [cells[number]] if number in cells else [],
        needed=absent,
    )


def _region(run: Run, target: Target, is_fit: np.ndarray) -> Answer:
    """Its key is the quarter that holds the target, so that those of siblings never overlap."""
    halves = _bounds(run, target) >= run.placements.side / 2
    is_in_one = target.is_clear & is_fit & (halves[:, :2] == halves[:, 2:]).all(axis=1)
    keys = {number: _QUARTERS[halves[number, 0] + 2 * halves[number, 1]] for number in _rows(is_in_one)}
    found = _answer(keys, "The key is drawn from its label, in the {} quarter.")
    return replace(found, outline=lambda number: outline_in_view(run.placements, target.outlines[number], number))


def _is(target: Target, test: Callable[[Thing], bool]) -> np.ndarray:
    return np.array([thing is not None and test(thing) for thing in _things(target)], bool)


def _things(target: Target) -> list[Thing | None]:
    assert target.things is not None and target.numbers is not None
    labels, outlines = target.things.labels, target.things.outlines
    made = {one: thing_of(labels[one], outlines[one]) for one in set(target.numbers.tolist()) - {-1}}
    return [made.get(one) for one in target.numbers.tolist()]


@operation()
def box_around(run: Run, target: Target) -> Answer:
    return replace(_region(run, target, _is(target, lambda thing: not thing.is_point)), format="box")


@operation()
def outline_of(run: Run, target: Target) -> Answer:
    is_outlined = _is(target, lambda thing: not (thing.is_point or thing.is_box))
    return replace(_region(run, target, is_outlined), format="mask")


def _sectors(run: Run, degrees: np.ndarray) -> np.ndarray:
    """Eighths of a turn, anticlockwise from the right; -1 between two."""
    nearest = np.rint(degrees / 45)
    is_plain = np.abs(degrees - 45 * nearest) <= labels_on(run.stage).rules.angle_tolerance_deg
    return np.where(is_plain, nearest % 8, -1).astype(int)


@operation()
def direction(run: Run, target: Target, origin: Target) -> Answer:
    """In which of eight directions of the image the target lies from the origin."""
    (across, down), one, other = (target.middles - origin.middles).T, _bounds(run, target), _bounds(run, origin)
    degrees = np.degrees(np.arctan2(-down, across)) % 360
    sectors, sizes = _sectors(run, degrees), sum((own[:, 2:] - own[:, :2]).max(axis=1) for own in (one, other))
    is_clear = target.is_clear & origin.is_clear & (np.hypot(across, down) * run.placements.side > sizes)
    # Far apart, a few degrees are many widths, and a viewer would no longer say "directly".
    is_clear &= (sectors % 2 == 1) | (np.minimum(abs(across), abs(down)) * run.placements.side < 0.4 * sizes + 2)
    keys = {number: _DIRECTIONS[sectors[number]] for number in _rows(is_clear & (sectors >= 0))}
    why = "The one lies {:.0f}° anticlockwise from the right of the other, which is {}."
    return Answer(keys, None, lambda number: why.format(degrees[number], keys[number].lower()))


def _each(target: Target, judge: Callable[[Thing], str | None]) -> dict[int, str]:
    things = _things(target)
    names = {id(one): judge(one) for one in list({id(one): one for one in things if one}.values())[:_MOST_JUDGED]}
    return {number: name for number, thing in enumerate(things) if (name := names.get(id(thing)))}


@operation()
def colour_of(run: Run, target: Target, part: str) -> Answer:
    """`part` is what the stem calls the part whose colour is seen, such as `roof`."""
    photo = labels_on(run.stage).photograph(run.stage, 0)

    def judge(thing: Thing) -> str | None:
        name = None if thing.is_point or thing.is_box else photo.colour_of(thing.outline, thing.width)
        return name and name.capitalize()

    def near(key: str) -> frozenset[str]:
        return frozenset(name.capitalize() for name in confusable(key.lower(), colours.ALIKE))

    return replace(_answer(_each(target, judge), "Most of its pixels are plainly {}."), near=near)


@operation()
def axis_of(run: Run, target: Target) -> Answer:
    """Which way the long side runs in the image."""
    is_long = _is(target, lambda one: not (one.is_point or one.is_box) and one.aspect >= 1.7 and one.fill >= 0.85)
    rows = _rows(is_long)[:_MOST_JUDGED]
    degrees = [Thing("", outline_in_view(run.placements, target.outlines[row], row)).axis_deg for row in rows]
    sectors = _sectors(run, np.array(degrees)).tolist()
    keys = {row: _AXES[sector % 4] for row, sector in zip(rows, sectors, strict=True) if sector >= 0}
    return _answer(keys, "Its long side runs from {}.")


@operation()
def shape_of(run: Run, target: Target) -> Answer:
    least_px = labels_on(run.stage).rules.min_object_px

    def judge(thing: Thing) -> str | None:
        if thing.is_point or thing.is_box or thing.width < 1.5 * least_px:  # A shape takes more pixels than a presence.
            return None
        if thing.fill >= 0.95:
            return "Square" if thing.aspect <= 1.12 else "Long rectangle" if thing.aspect >= 1.9 else None
        if thing.outline.area >= 0.88 * math.pi * shapely.minimum_bounding_radius(thing.outline) ** 2:
            return "Round"
        notch = Thing("", thing.rectangle.difference(thing.outline).buffer(-1).buffer(1))
        if not (0.5 < thing.fill < 0.78 and isinstance(notch.outline, shapely.Polygon) and notch.outline.area):
            return None
        corners = shapely.dwithin(shapely.points(shapely.get_coordinates(thing.rectangle)[:4]), notch.outline, 3)
        return "L-shaped" if notch.fill > 0.85 and notch.width >= least_px and corners.sum() == 1 else None

    return _answer(_each(target, judge), "By its label, its outline is {}.")


def _amount(run: Run, target: Target, sizes: np.ndarray, is_fit: np.ndarray, unit: Unit) -> Amounts:
    require_scale(run.stage)
    low, high = np.where(is_fit & target.is_clear, sizes.T, np.array([[0], [np.inf]]))[..., None]
    return Amounts(target.marks, low, high, unit)


@operation(needs_scale=True)
def length_of(run: Run, target: Target) -> Amounts:
    assert target.things is not None and target.numbers is not None
    has_one = picked(target.things.shaped & (target.things.fills > 0.8), target.numbers)
    return _amount(run, target, picked(target.things.lengths, target.numbers) * run.stage.gsd_m, has_one, "m")


@operation(needs_scale=True)
def area_of(run: Run, target: Target) -> Amounts:
    assert target.things is not None and target.numbers is not None
    areas = picked(target.things.areas, target.numbers) * run.stage.gsd_m**2
    return _amount(run, target, areas, picked(target.things.shaped, target.numbers), area_unit_of(run))


@operation(needs_scale=True)
def span(run: Run, target: Target, origin: Target) -> Amounts:
    """From the middle of the one to the middle of the other."""
    apart = np.linalg.norm(target.middles - origin.middles, axis=1) * run.placements.side
    doubt = sum(0.1 * (one.bounds[:, 2:] - one.bounds[:, :2]).max(axis=1) for one in (target, origin))
    sizes = np.column_stack([apart - doubt, apart + doubt]) * run.stage.gsd_m
    return _amount(run, target, sizes, origin.is_clear, "m")


@operation(needs_scale=True)
def height_of(run: Run, target: Target) -> Amounts:
    """From its tag, or from a raster of heights under its roof. Where there are both, they have to agree."""
    labels = labels_on(run.stage)
    photo = labels.photograph(run.stage, 0)

    def judge(thing: Thing) -> str | None:
        heights = [float(tag)] if (tag := thing.tags.get("height", "")).replace(".", "", 1).isdecimal() else []
        if labels.heights is not None:
            left, top, right, bottom = thing.outline.bounds
            side = max(right - left, bottom - top)
            grid = labels.heights.sample(photo.square_at(left, top, side), photo.date.whole.crs, _HEIGHT_SAMPLES)
            steps = (np.arange(_HEIGHT_SAMPLES) + 0.5) * side / _HEIGHT_SAMPLES
            roof = grid[
                shapely.contains_xy(thing.outline.buffer(-0.15 * thing.width), left + steps, top + steps[:, None])
            ]
            heights += np.percentile(roof, [20, 50, 80]).tolist() if roof.size else [math.nan]
        low, high = (np.min(heights), np.max(heights)) if heights else (0, 0)
        return f"{low} {high}" if low >= _LOWEST_M and high <= min(1.4 * low, _TALLEST_M) else None

    sizes = np.zeros((len(run.placements), 2))
    for number, text in _each(target, judge).items():
        sizes[number] = [float(one) for one in text.split()]
    return _amount(run, target, sizes, sizes[:, 0] > 0, "m")
