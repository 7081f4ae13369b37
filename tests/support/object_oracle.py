"""Answers a program about objects from the drawn town's own plan, with no margins and none of geoexam's steps."""

import math

import numpy as np
import shapely

from tests.support import town

DIRECTIONS = ("right", "above right", "above", "above left", "left", "below left", "below", "below right")
WAYS = {"left": (0, -1), "right": (0, 1), "up": (1, -1), "down": (1, 1)}
AXES = ("Left to right", "Bottom left to top right", "Top to bottom", "Top left to bottom right")


def sides(outline):
    corners = shapely.get_coordinates(shapely.oriented_envelope(outline))
    return sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)


def length(house):
    return np.linalg.norm(sides(house.outline)[1])


def eighths(across, down):
    return round(math.degrees(math.atan2(-down, across)) / 45) % 8


class Oracle:
    """Geometry is in source pixels of the view as it is shown."""

    def __init__(self, question):
        evidence, (left, _, right, top) = question.provenance.evidence, question.provenance.chips[0].bounds
        self.side, turn = round((right - left) / town.GSD), evidence.views[0].orientation

        def shown(points):
            x, y = ((points - (left, top)) / (town.GSD, -town.GSD)).T
            x, y = self.side - x if turn & 1 else x, self.side - y if turn & 2 else y
            return np.column_stack((y, x) if turn & 4 else (x, y))

        self.houses = [town.House(shapely.transform(one.outline, shown), one.colour) for one in town.houses()]
        self.answer = self(evidence.program.steps)

    def __call__(self, step):
        given = (
            self(one) if hasattr(one, "op") else self.marks(one) if hasattr(one, "shape") else one for one in step.of
        )
        return getattr(self, step.op)(*given)

    def marks(self, marks):
        shapes = [shapely.Point(*np.add(one, 0.5)) if len(one) == 2 else shapely.box(*one) for one in marks.points]
        return list(zip(marks.names, shapes, strict=True))

    def objects(self, *_):
        return self.houses

    def coloured(self, houses, colour, _):
        return [one for one in houses if one.colour in colour.split()]

    def elongated(self, houses):
        return [one for one in houses if length(one) > 2 * np.linalg.norm(sides(one.outline)[0])]

    def longer_than(self, houses, metres):
        return [one for one in houses if length(one) * town.GSD > metres]

    def inside(self, houses, marks):
        return [one for one in houses if one.outline.intersects(marks[0][1])]

    def toward(self, houses, anchor, way):
        axis, sign = WAYS[way]
        return [one for one in houses if sign * self.offset(one, anchor)[axis] > 0]

    def around(self, houses, anchor, metres):
        return [one for one in houses if one is not anchor and one.outline.distance(anchor.outline) * town.GSD < metres]

    def offset(self, house, origin):
        return np.subtract(house.outline.centroid.coords[0], origin.outline.centroid.coords[0])

    def only(self, houses):
        (one,) = houses or [None]
        return one

    def largest(self, houses, place):
        return sorted(houses, key=lambda one: -one.outline.area)[place - 1]

    def nearest(self, houses, anchor, place):
        others = (one for one in houses if one is not anchor)
        return sorted(others, key=lambda one: one.outline.distance(anchor.outline))[place - 1]

    def at_dot(self, houses, marks):
        return self.only(self.inside(houses, marks))

    def the_dot(self, marks):
        return town.House(marks[0][1], "")

    def site(self, marks, way, place):
        axis, sign = WAYS[way]
        return self.the_dot(sorted(marks, key=lambda one: -sign * one[1].coords[0][axis])[place - 1 :])

    def reference(self, house):
        return house

    def each(self, houses, marks, measure):
        return [(name, measure(self.inside(houses, [(name, shape)]))) for name, shape in marks]

    def contains(self, houses, marks):
        return self.each(houses, marks, bool)

    lies_on = contains

    def number_of(self, houses, marks):
        return self.each(houses, marks, len)

    def area_at(self, houses, marks):
        return self.each(houses, marks, lambda found: sum(one.outline.area for one in found))

    def length_at(self, houses, marks):
        return self.each(houses, marks, lambda found: sum(map(length, found)))

    def outsizes(self, houses, target, marks):
        return [(name, area > target.outline.area) for name, area in self.area_at(houses, marks)]

    def distance_to(self, houses, marks):
        return [(name, min(dot.distance(one.outline) for one in houses)) for name, dot in marks]

    def lies_near(self, houses, marks, metres):
        return [(name, gap * town.GSD < metres) for name, gap in self.distance_to(houses, marks)]

    def which(self, flags):
        return ", ".join(name for name, is_true in flags if is_true)

    def total(self, counts, _=0):
        return str(sum(number for _, number in counts))

    count = total

    def whether(self, flags):
        return "Yes" if flags[0][1] else "No"

    def falling(self, amounts, first):
        return ", ".join(name for name, _ in sorted(amounts, key=lambda one: -one[1])[:first])

    def greatest(self, amounts, place):
        return self.falling(amounts, place).split(", ")[-1]

    def smallest(self, amounts, place):
        return self.greatest(amounts, len(amounts) + 1 - place)

    def cell_if_any(self, house, cells, absent=None):
        return absent if house is None else next(name for name, box in cells if box.contains(house.outline.centroid))

    cell_of = cell_if_any

    def box_around(self, house):
        return house.outline

    outline_of = box_around

    def direction(self, house, origin):
        return DIRECTIONS[eighths(*self.offset(house, origin))]

    def colour_of(self, house, _):
        return house.colour.capitalize()

    def axis_of(self, house):
        return AXES[eighths(*sides(house.outline)[1]) % 4]

    def shape_of(self, house):
        return "Square" if length(house) < 1.1 * np.linalg.norm(sides(house.outline)[0]) else "Long rectangle"

    def length_of(self, house):
        return length(house) * town.GSD

    def area_of(self, house):
        return house.outline.area * town.GSD**2

    def span(self, house, origin):
        return np.linalg.norm(self.offset(house, origin)) * town.GSD

    def how_much(self, amount, _):
        return float(amount)
