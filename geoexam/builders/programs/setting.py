"""What a family is given: the level and size of a view, marks to draw on it, and the surfaces that the scene has."""

from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_uppercase
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from geoexam import programs
from geoexam.errors import InputError
from geoexam.facts import Drop
from geoexam.programs.drawing import round_number
from geoexam.programs.interpreter import mask_of, walk
from geoexam.programs.masks import SPOT_STEP_PX
from geoexam.programs.operands import near
from geoexam.programs.stage import Stage, once_a_stage
from geoexam.programs.surfaces import SURFACES, Surfaces
from geoexam.records import Format, Level, Marks, Step

T = TypeVar("T")
LEVELS: tuple[Level, ...] = ("easy", "medium", "hard")
_NAMES = "ABCDEFGHJKLMNPQRSTUVWXYZ"
"""Taken from the end, so that a few marks are not named as options are. I and O would be read as digits."""
CROWD = len(_NAMES) + 1
"""From so many marks on, each is named by a letter and a digit, and drawn smaller."""
FEW = 12
"""So many marks can be options, without a name that is also an option's letter."""
BROAD_PX = 8
"""The least width of a surface that a distance is measured to."""
_IN_A_ROW = 9
_MOST_MARKS, _LEAST_POOL, _POOL_FOR_A_MARK = 100, 500, 22
_LEAST_REASONING_POOL, _POOL_OF_PHOTOS = 1200, 3000
_LEAST_PRESENT_PX, _LEAST_HISTORY_PX = 100, 200
_LEAST_HISTORY_SHARE, _COMMON_HISTORIES = 0.003, 3
_FOLLOWED = ("water", "vegetation", "bare", "gap")
_SPOTS = np.s_[::SPOT_STEP_PX, ::SPOT_STEP_PX]
_sampled: WeakKeyDictionary[Surfaces, dict[object, tuple[np.ndarray, np.ndarray]]] = WeakKeyDictionary()


class Setting:
    """Lengths of marks are shares of the view's side. Marks lie at random, clear of each other and of the edge."""

    def __init__(
        self,
        stage: Stage,
        level: Level,
        side: int,
        rng: np.random.RandomState,
        has_options: bool,
        format: Format | None = None,
    ) -> None:
        self.level, self.side, self.gsd_m, self.rng = level, side, stage.gsd_m, rng
        self._stage, self.has_options, self.dates = stage, has_options, stage.shown
        self.format = format
        """As that of a `Program`."""
        self.wording: dict[str, str] = {}
        self.least_true = self.least_close = 0
        self.required: list[Step] = []
        self.eligible: list[Step] = []
        """Conditions that every photographed dot has to meet."""
        self.aim: list[Step] = []
        """Masks of where something happened. Views are drawn to them if they are rare."""
        self.pools: dict[Marks, Marks] = {}
        """For scattered marks, many more of their kind, which could stand in their place."""

    def by_level(self, easy: T, medium: T, hard: T) -> T:
        return (easy, medium, hard)[LEVELS.index(self.level)]

    def one_of(self, *choices: T) -> T:
        return choices[self.rng.randint(len(choices))]

    def metres(self, pixels: float) -> float:
        """A round distance of about so many source pixels."""
        return round_number(pixels * self.gsd_m)

    def square_metres(self, pixels: float) -> float:
        return round_number(pixels * self.gsd_m**2)

    def present(self, *surfaces: Step) -> Step:
        """One of these masks that the scene surely has. If it has none, nothing is asked, and the build says why."""
        reasons = []
        for number in self.rng.permutation(len(surfaces)):
            if (reason := _absence(self._stage, surfaces[number])) is None:
                return surfaces[number]
            reasons.append((number, reason))
        raise Drop(min(reasons)[1])

    def surface(self, *names: str) -> Step:
        return self.present(*map(programs.surface, names or ("water", "vegetation", "bare")))

    def change(self) -> Step:
        changes = [way(name) for name in ("vegetation", "water") for way in (programs.lost, programs.gained)]
        return self.present(*changes, programs.burnt())

    def has(self, *masks: Step) -> bool:
        return not any(_absence(self._stage, mask) for mask in masks)

    def history(self, within_m: float = 0) -> tuple[str, str]:
        """A surface that changes in the series, and one of the commoner histories of being on it, or so near it."""
        name, patterns = self._one_with(lambda pattern: len(set(pattern)) > 1, within_m)
        pattern = self.one_of(*patterns[:_COMMON_HISTORIES])
        turn = next(date for date in range(1, self.dates) if pattern[date] != pattern[date - 1])
        self.aim = [programs.appeared(name, *(turn - 1, turn)[:: 1 if pattern[turn] == "1" else -1])]
        return name, pattern

    def arriving(self, within_m: float = 0) -> tuple[str, int]:
        """A surface that comes to some ground, or near it, and the number of an image in which it often first does."""
        name, patterns = self._one_with(lambda pattern: pattern[0] == "0" and "1" in pattern, within_m)
        self.aim = [programs.appeared(name, 0, self.dates - 1)]
        return name, self.one_of(*patterns[:_COMMON_HISTORIES]).index("1") + 1

    def advancing(self) -> str:
        """A surface that gained far more than it lost, up to the last image and after it. Crops only come and go."""
        last = self.dates - 1
        self.surface()

        def advances(name: str, before: int, after: int) -> bool:
            won, lost = (programs.advanced(name, *pair) for pair in ((before, after), (after, before)))
            return self.has(won) and len(mask_of(self._stage, won).spots) > 3 * len(mask_of(self._stage, lost).spots)

        names = [name for name in SURFACES if advances(name, 0, last) and advances(name, last, last + 1)]
        if not names:
            raise Drop("no_trend")
        self.aim = [programs.advanced(name := self.one_of(*names), last, last + 1)]
        return name

    def _one_with(self, is_wanted: Callable[[str], bool], within_m: float) -> tuple[str, list[str]]:
        self.surface()
        names = _FOLLOWED[: 3 if within_m else None]
        found = [(name, list(filter(is_wanted, histories(self._stage, name, within_m)))) for name in names]
        if not (found := [one for one in found if one[1]]):
            raise Drop("nothing_changed")
        return self.one_of(*found)

    def word(self, **entries: str) -> None:
        """Says which entry of the wording stands for a phrase, such as the `scenario` that opens the question."""
        self.wording |= entries

    def require(self, *conditions: Step) -> None:
        """Only views where these hold are tried. Each is about a single mark, such as the start of a journey."""
        self.required += conditions

    def demand(self, true: int = 7, close: int = 20) -> None:
        """At the hard level, so many marks have to qualify, and to take a close look. Fewer are read at a glance."""
        if self.level == "hard" and not self.least_true:
            self.least_true, self.least_close = true, close

    def apart(self, *marks: Marks) -> list[Marks]:
        """Single marks, each with a name of its own if there are several, for steps that speak of them one by one."""
        names = _NAMES[-len(marks) :] if len(marks) > 1 else [""]
        for one in marks:
            del self.pools[one]
        return [one.model_copy(update={"names": (name,)}) for one, name in zip(marks, names, strict=True)]

    def view(self) -> Marks:
        return Marks(shape="view", names=("",), points=((0, 0, self.side, self.side),))

    def grid(self, cells: int) -> Marks:
        """So many cells a side, named as `C4` is: the third column and the fourth row."""
        edges = [self.side * number // cells for number in range(cells + 1)]
        places = [(row, column) for row in range(cells) for column in range(cells)]
        names = tuple(f"{ascii_uppercase[column]}{row + 1}" for row, column in places)
        points = tuple((edges[column], edges[row], edges[column + 1], edges[row + 1]) for row, column in places)
        return Marks(shape="cell", names=names, points=points)

    def dots(self, count: int, colour: str = "yellow", margin: float = 0.06) -> Marks:
        return self._scattered("dot", count, self._corners(np.zeros((self._pool(count), 2)), margin), colour)

    def photographed(self, side_px: int, count: int = FEW, among: int = _POOL_OF_PHOTOS) -> Marks:
        """Dots that are not drawn. Each has to be found from a photograph of so many pixels a side."""
        corners = self._corners(np.zeros((among, 2)), max(0.06, (side_px / 2 + 1) / self.side))
        return self._scattered("dot", count, corners, photo_px=side_px | 1)

    def squares(self, count: int, side: float) -> Marks:
        return self._boxes("square", count, np.full((self._pool(count), 2), side))

    def rectangles(self, count: int, shortest: float, longest: float) -> Marks:
        return self._boxes("rectangle", count, self.rng.uniform(shortest, longest, (self._pool(count), 2)))

    def lines(self, count: int, length: float, colour: str = "yellow") -> Marks:
        angles = self.rng.uniform(0, 2 * np.pi, self._pool(count) // 2)
        spans = length * np.column_stack([np.cos(angles), np.sin(angles)])
        corners, spans = self._corners(np.abs(spans), 0.06), np.rint(spans * self.side)
        starts = corners + np.maximum(-spans, 0)
        return self._scattered("line", count, np.hstack([starts, starts + spans]), colour)

    def beside(self, line: Marks, away: float, colour: Any = "cyan") -> Marks:
        """A dot to one side of the middle of a line, towards the middle of the view."""
        start, end = np.reshape(line.points[0], (-1, 2))[[0, -1]]
        middle, normal = (start + end) / 2, (end - start)[::-1] * (1, -1) / np.hypot(*(end - start))
        sides = (middle + way * away * self.side * normal for way in (1, -1))
        x, y = np.rint(min(sides, key=lambda point: np.abs(point - self.side / 2).max())).astype(int).tolist()
        dot = Marks(shape="dot", names=("",), points=((x, y),), colour=colour)
        self.pools[dot] = dot
        return dot

    def route(self, legs: int) -> Marks:
        """One line that zigzags across the view."""
        along = np.linspace(0.08, 0.92, legs + 1)
        swing = self.rng.uniform(0.08, 0.25 + 0.04 * min(legs, 4), legs + 1)
        bends = np.column_stack([along, 0.5 + swing * (-1) ** (np.arange(legs + 1) + self.rng.randint(2))])
        points = np.rint(bends[:, :: self.one_of(1, -1)] * self.side).astype(int)
        return Marks(shape="line", names=("",), points=(tuple(points.ravel().tolist()),))

    def _pool(self, count: int) -> int:
        if not 1 <= count <= _MOST_MARKS:
            raise InputError(f"A family can scatter 1 to {_MOST_MARKS} marks, not {count}.")
        if self.format:  # Several rules leave few marks clear. A single mark is not thinned.
            return max(_LEAST_REASONING_POOL, _POOL_FOR_A_MARK * count) if count > 1 else _POOL_FOR_A_MARK
        return max(_LEAST_POOL, _POOL_FOR_A_MARK * count)

    def _corners(self, sizes: np.ndarray, margin: float) -> np.ndarray:
        return np.rint((margin + self.rng.random_sample(sizes.shape) * (1 - 2 * margin - sizes)) * self.side)

    def _boxes(self, shape: str, count: int, sizes: np.ndarray) -> Marks:
        corners = self._corners(sizes, 0.05)
        return self._scattered(shape, count, np.hstack([corners, corners + np.rint(sizes * self.side)]))

    def _scattered(
        self, shape: Any, count: int, points: np.ndarray, colour: Any = "yellow", photo_px: int | None = None
    ) -> Marks:
        listed = tuple(map(tuple, points.astype(int).tolist()))
        pool = Marks.model_construct(
            shape=shape, names=("",) * len(listed), points=listed, colour=colour, photo_px=photo_px
        )
        chosen = self.spacer(pool, range(len(listed)), count)(np.arange(len(listed)))
        if len(chosen) < count:
            raise Drop("marks_do_not_fit")
        self.pools[marks := named(pool, chosen)] = pool
        return marks

    def spacer(self, pool: Marks, among: Sequence[int], count: int) -> Callable[[np.ndarray], list[int]]:
        """A function that takes `count` marks in a given order, passing over those that would touch one that it has."""
        shapes = self._room_of(pool, among, count)
        tree, (left, top, right, bottom) = shapely.STRtree(shapes), shapely.bounds(shapes).T.copy()
        fixed = [
            self._room_of(one, range(len(one.points)), 1) for one, other in self.pools.items() if other is not pool
        ]
        blocked = np.zeros(len(shapes), bool)
        if fixed:
            blocked[tree.query(np.concatenate(fixed), "intersects")[1]] = True

        @cache
        def touching(place: int) -> np.ndarray:
            if pool.shape == "line":
                return np.asarray(tree.query(shapes[place], "intersects"))
            across = (left <= right[place]) & (right >= left[place])
            return np.asarray(across & (top <= bottom[place]) & (bottom >= top[place]))

        def take(order: np.ndarray) -> list[int]:
            taken: list[int] = []
            is_out = blocked.copy()
            for place in order.tolist():
                if len(taken) == count:
                    break
                if not is_out[place]:
                    taken.append(among[place])
                    is_out[touching(place)] = True
            by_height = sorted(taken, key=lambda index: pool.points[index][1])
            rows = {index: place // (_IN_A_ROW if count >= CROWD else 4) for place, index in enumerate(by_height)}
            return sorted(taken, key=lambda index: (rows[index], pool.points[index][0]))

        return take

    def _room_of(self, marks: Marks, which: Sequence[int], count: int) -> np.ndarray:
        """Each mark with its name."""
        points, is_crowd = np.array([marks.points[index] for index in which], float), count >= CROWD
        name = self.side / (54 if is_crowd else 30)
        if marks.shape == "line":
            lines = shapely.linestrings(points.reshape(len(points), -1, 2))
            across, down = (points[:, 2:4] - points[:, :2]).T
            beside = (
                np.column_stack([down, -across]) * name * (1.1 if is_crowd else 0.6) / np.hypot(across, down)[:, None]
            )
            label = np.tile((points[:, :2] + points[:, 2:4]) / 2 + beside, 2) + np.array([-0.6, -0.4, 0.6, 0.4]) * name
            both = shapely.geometrycollections(np.column_stack([lines, shapely.box(*label.T)]))
            return shapely.buffer(shapely.convex_hull(both), 0.4 * name, quad_segs=1)
        if marks.photo_px:
            return shapely.box(*(np.tile(points, 2) + np.array([-1, -1, 1, 1]) * marks.photo_px / 3).T)
        if marks.shape == "dot":
            return shapely.box(*(np.tile(points, 2) + np.array([-1, -1, 2.4 if is_crowd else 1.6, 1]) * name).T)
        return shapely.box(*(points + np.array([-0.3, -1.2, 0.3, 0.3]) * name).T)


@once_a_stage
def histories(stage: Stage, name: str, within_m: float = 0) -> list[str]:
    """Of being a surface, or so near a broad part of it: those that enough ground surely has, the commonest first."""
    try:
        masks = [
            near(*_distances(stage, name, date), within_m / stage.gsd_m)
            if within_m
            else mask_of(stage, programs.surface(name, date))[_SPOTS]
            for date in range(stage.shown)
        ]
    except Drop:
        return []
    sure, possible = np.array([one.sure for one in masks]), np.array([one.possible for one in masks])
    is_clear = (sure | ~possible).all(axis=0)
    counts = np.bincount(np.tensordot(1 << np.arange(stage.shown)[::-1], sure, 1)[is_clear])
    least = min(_LEAST_HISTORY_PX / SPOT_STEP_PX**2, _LEAST_HISTORY_SHARE * is_clear.size)
    least = max(least, _LEAST_HISTORY_SHARE * is_clear.size) if within_m else least
    common = (code for code in np.argsort(-counts, kind="stable") if counts[code] >= least)
    return [f"{code:0{stage.shown}b}" for code in common]


def _distances(stage: Stage, name: str, date: int) -> tuple[np.ndarray, np.ndarray]:
    """To a broad surface, at a sample of pixels. They are kept with the date, which several series share."""
    rows, columns = stage.slices[date]
    key, known = (
        (name, rows.start, rows.stop, columns.start, columns.stop),
        _sampled.setdefault(stage.part(date)[0], {}),
    )
    if key not in known:
        broad = programs.wide(programs.surface(name, date), round_number(BROAD_PX * stage.gsd_m))
        least, most = mask_of(stage, broad).distances
        known[key] = least[_SPOTS].copy(), most[_SPOTS].copy()
    return known[key]


@once_a_stage
def _absence(stage: Stage, step: Step) -> str | None:
    """Why nothing can be asked about a mask, in the words that the build's funnel gives."""
    try:
        if len(mask_of(stage, step).spots) * SPOT_STEP_PX**2 >= _LEAST_PRESENT_PX:
            return None
    except Drop as drop:
        return drop.reason
    inner = walk(step)[0]
    return "_".join(("no_clear", *map(str, inner.of[:1]), *[inner.op] * (inner.op != "surface")))


def named(pool: Marks, chosen: Sequence[int]) -> Marks:
    """`chosen` are in reading order."""
    if len(chosen) >= CROWD:
        names = tuple(f"{_NAMES[place // _IN_A_ROW]}{place % _IN_A_ROW + 1}" for place in range(len(chosen)))
    else:
        names = tuple(_NAMES[-len(chosen) :]) if len(chosen) > 1 else ("",)
    points = tuple(pool.points[index] for index in chosen)
    return Marks(shape=pool.shape, names=names, points=points, colour=pool.colour, photo_px=pool.photo_px)
