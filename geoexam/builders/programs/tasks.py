"""The nine tasks for imagery of 10 to 30 m, and their families."""

from geoexam import programs as p
from geoexam.builders.needs import FALSE_COLOUR, IMAGERY, TWO_DATES
from geoexam.builders.programs.families import family, program_task
from geoexam.builders.programs.setting import LEVELS, Setting
from geoexam.builders.registry import CROSS_INSTANCE, SINGLE_INSTANCE
from geoexam.programs.interpreter import walk
from geoexam.records import Level, Marks, Step

EASY: tuple[Level, ...] = ("easy",)
MEDIUM: tuple[Level, ...] = ("medium",)
HARD: tuple[Level, ...] = ("hard",)
_ONE_DATE, _TWO_DATES = [FALSE_COLOUR], [FALSE_COLOUR, TWO_DATES]
_LEAST_SQUARE_PX = 16

for _name, _asks, _group, _needs in (
    ("cover_comparison", "Which marked square has most of a surface, or their order.", CROSS_INSTANCE, _ONE_DATE),
    ("area_estimation", "The share or area of a surface, in an outline or the whole view.", SINGLE_INSTANCE, _ONE_DATE),
    ("distance_estimation", "How far points are from water or vegetation.", SINGLE_INSTANCE, _ONE_DATE),
    ("route_tracing", "What a drawn line crosses, and how often.", SINGLE_INSTANCE, _ONE_DATE),
    ("connectivity", "Which points are joined, and how many separate bodies there are.", CROSS_INSTANCE, _ONE_DATE),
    ("region_counting", "How many marks meet one to three conditions, or which.", CROSS_INSTANCE, _ONE_DATE),
    ("patch_location", "Where a patch lies in a wide view.", CROSS_INSTANCE, [IMAGERY]),
    ("change_location", "Where water or vegetation was gained or lost, or what burned.", CROSS_INSTANCE, _TWO_DATES),
    ("change_measurement", "How much ground changed, or in how many squares.", CROSS_INSTANCE, _TWO_DATES),
):
    program_task(_name, _asks, group=_group, needs=_needs, size=900)


def _crowd(s: Setting) -> int:
    return 99 if s.side >= 600 else 72


def _squares(s: Setting) -> Marks:
    return s.squares(*s.by_level((4, 0.2), (12, 0.1), (_crowd(s), max(0.04, 24 / s.side))))


def _sizeable(s: Setting) -> Step:
    """A surface to measure distances to, without the specks that a reader would overlook."""
    return s.present(
        *(p.wide(p.surface(name), s.metres(s.by_level(6, 8, 8))) for name in ("water", "water", "vegetation"))
    )


def _two_surfaces(s: Setting) -> tuple[Step, Step]:
    first = s.surface()
    return first, s.surface(*(name for name in ("water", "vegetation", "bare") if name != first.of[0]))


@family("cover_comparison", choice=EASY + MEDIUM, short_answer=EASY + MEDIUM)
def most_cover(s: Setting) -> Step:
    return p.greatest(p.share(s.surface(), _squares(s)), s.by_level(1, 2, 0))


@family("cover_comparison", short_answer=EASY + MEDIUM)
def order_of_cover(s: Setting) -> Step:
    return p.falling(p.share(s.surface(), s.squares(*s.by_level((3, 0.22), (8, 0.12), (0, 0)))), 3)


@family("cover_comparison", choice=MEDIUM, short_answer=MEDIUM)
def most_cover_after_a_filter(s: Setting) -> Step:
    (ranked, needed), squares = _two_surfaces(s), _squares(s)
    amounts = p.among(p.share(ranked, squares), p.over(p.share(needed, squares), s.one_of(10, 25)))
    return p.greatest(amounts)


def _more_of_one(s: Setting) -> Step:
    squares = _squares(s)
    return p.more(*(p.share(one, squares) for one in _two_surfaces(s)))


@family("cover_comparison", short_answer=MEDIUM + HARD)
def which_squares_have_more_of_one(s: Setting) -> Step:
    return p.which(_more_of_one(s))


@family("cover_comparison", short_answer=HARD)
def squares_with_more_of_one(s: Setting) -> Step:
    return p.count(_more_of_one(s))


@family("area_estimation", choice=EASY, short_answer=EASY)
def share_in_outline(s: Setting) -> Step:
    return p.how_much(p.share(s.surface(), s.rectangles(1, 0.25, 0.45)), 12)


@family("area_estimation", choice=EASY, short_answer=EASY)
def share_of_view(s: Setting) -> Step:
    return p.how_much(p.share(s.surface(), s.view()), 12)


@family("area_estimation", choice=MEDIUM, short_answer=MEDIUM)
def area_in_outline(s: Setting) -> Step:
    return p.how_much(p.area(s.surface(), s.rectangles(1, 0.2, 0.45)), 25)


def _of_an_area(s: Setting) -> Step:
    areas = p.area(s.surface(), s.rectangles(*s.by_level((0, 0, 0), (8, 0.06, 0.2), (81, 0.025, 0.068))))
    if s.level == "medium":
        return p.over(areas, s.square_metres(0.005 * s.side**2))
    least = s.one_of(0.0003, 0.0004) * s.side**2
    return p.between(areas, s.square_metres(least), s.square_metres(5 * least))


@family("area_estimation", choice=MEDIUM + HARD, short_answer=HARD)
def outlines_of_an_area(s: Setting) -> Step:
    return p.count(_of_an_area(s))


@family("area_estimation", short_answer=MEDIUM + HARD)
def which_outlines_have_an_area(s: Setting) -> Step:
    return p.which(_of_an_area(s))


@family("distance_estimation", choice=EASY, short_answer=EASY)
def distance_from_a_point(s: Setting) -> Step:
    return p.how_much(p.distance(_sizeable(s), s.dots(1, margin=0.35)), 25)


@family("distance_estimation", choice=EASY + MEDIUM, short_answer=EASY)
def nearest_point(s: Setting) -> Step:
    return p.smallest(p.distance(_sizeable(s), s.dots(s.by_level(4, 8, 0), margin=0.12)), s.by_level(1, 2, 0))


@family("distance_estimation", short_answer=MEDIUM)
def farthest_point_and_how_far(s: Setting) -> Step:
    distances = p.distance(_sizeable(s), s.dots(6, margin=0.2))
    return p.how_much_at_greatest(distances, distances, 20)


def _near(s: Setting, dots: Marks) -> Step:
    return p.at_most(p.distance(_sizeable(s), dots), s.metres(s.side * s.by_level(0, 0.05, s.one_of(0.022, 0.03))))


@family("distance_estimation", short_answer=MEDIUM)
def which_points_are_near(s: Setting) -> Step:
    return p.which(_near(s, s.dots(12)))


def _in_a_belt(s: Setting) -> Step:
    reach = s.side * s.one_of(0.03, 0.04)
    return p.between(p.distance(_sizeable(s), s.dots(_crowd(s))), s.metres(reach / 3), s.metres(reach))


@family("distance_estimation", short_answer=HARD)
def which_points_are_in_a_belt(s: Setting) -> Step:
    return p.which(_in_a_belt(s))


@family("distance_estimation", short_answer=HARD)
def points_in_a_belt(s: Setting) -> Step:
    return p.count(_in_a_belt(s))


def _crossings(s: Setting, lines: Marks) -> Step:
    return p.crossings(s.surface("water"), lines, s.metres(5))


def _cross_water_and_land(s: Setting) -> Step:
    lines = s.lines(81, 0.055)
    ashore = p.crossings(s.surface("land", "vegetation"), lines, s.metres(5))
    return p.both(p.at_least(_crossings(s, lines), 1), p.at_least(ashore, 1))


@family("route_tracing", choice=EASY)
def order_of_surfaces(s: Setting) -> Step:
    return p.surfaces_along(*map(p.surface, ("water", "vegetation", "bare")), s.lines(1, 0.3))


@family("route_tracing", choice=EASY + MEDIUM, short_answer=EASY + MEDIUM)
def crossings_of_a_route(s: Setting) -> Step:
    route = s.lines(1, 0.6) if s.level == "easy" else s.route(s.one_of(2, 3, 4))
    return p.how_many(_crossings(s, route), s.by_level(0, 2, 0))


@family("route_tracing", short_answer=MEDIUM + HARD)
def which_lines_cross(s: Setting) -> Step:
    if s.level == "hard":
        return p.which(_cross_water_and_land(s))
    return p.which(p.at_least(_crossings(s, s.lines(8, 0.2)), s.one_of(1, 2)))


@family("route_tracing", short_answer=HARD)
def lines_that_cross(s: Setting) -> Step:
    return p.count(_cross_water_and_land(s))


def _joined(s: Setting, count: int) -> Step:
    surface, origin, dots = s.surface("water", "water", "land"), s.dots(1, "cyan", margin=0.2), s.dots(count)
    is_joined = p.joined(surface, origin, dots)
    if s.level != "hard":
        return is_joined
    beyond = p.wide(p.surface("land" if surface.of[0] == "water" else "water"), s.metres(8))
    return p.both(is_joined, p.over(p.distance(beyond, dots), s.metres(0.02 * s.side)))


@family("connectivity", choice=EASY)
def are_two_points_joined(s: Setting) -> Step:
    return p.whether(_joined(s, 1))


@family("connectivity", choice=EASY + MEDIUM, short_answer=EASY)
def which_point_is_joined(s: Setting) -> Step:
    return p.which_one(_joined(s, s.by_level(3, 6, 0)))


@family("connectivity", short_answer=MEDIUM + HARD)
def which_points_are_joined(s: Setting) -> Step:
    return p.which(_joined(s, s.by_level(0, 10, _crowd(s))))


@family("connectivity", short_answer=HARD)
def points_that_are_joined(s: Setting) -> Step:
    return p.count(_joined(s, _crowd(s)))


@family("connectivity", choice=MEDIUM, short_answer=MEDIUM)
def separate_bodies(s: Setting) -> Step:
    outline = s.rectangles(1, 0.35, 0.5)
    return p.how_many(p.parts(s.surface("water", "land"), outline, s.square_metres(0.002 * s.side**2)), 1)


def _mostly(s: Setting, boxes: Marks) -> Step:
    return p.over(p.share(s.surface(), boxes), s.one_of(50, 50, 25))


@family("region_counting", choice=EASY + MEDIUM, short_answer=EASY + MEDIUM)
def cells_of_a_surface(s: Setting) -> Step:
    return p.count(_mostly(s, s.grid(s.by_level(2, 3, 0))))


@family("region_counting", choice=EASY, short_answer=EASY)
def points_on_a_surface(s: Setting) -> Step:
    return p.count(p.on(s.surface(), s.dots(4)))


@family("region_counting", choice=MEDIUM + HARD, short_answer=HARD)
def squares_of_a_surface(s: Setting) -> Step:
    return p.count(_mostly(s, _squares(s)))


@family("region_counting", short_answer=MEDIUM + HARD)
def which_squares_hold_two_surfaces(s: Setting) -> Step:
    squares = _squares(s)
    return p.which(p.both(*(p.over(p.share(one, squares), s.one_of(10, 25)) for one in _two_surfaces(s))))


@family("region_counting", short_answer=HARD)
def points_on_one_surface_near_another(s: Setting) -> Step:
    dots = s.dots(_crowd(s))
    near = _near(s, dots)
    under = s.surface(*(name for name in ("water", "vegetation", "bare") if p.surface(name) not in walk(near)))
    return p.count(p.both(p.on(under, dots), near))


def _grid(s: Setting) -> Marks:
    return s.grid(s.by_level(2, 4 if s.side < 384 else 5, min(16, s.side // 56)))


@family("patch_location", choice=EASY + MEDIUM, short_answer=LEVELS, widest=True)
def patch_of_the_view(s: Setting) -> Step:
    return p.patch_cell(_grid(s), turned=s.level != "easy")


@family("patch_location", choice=MEDIUM, short_answer=MEDIUM + HARD, widest=True)
def patch_in_other_bands(s: Setting) -> Step:
    return p.patch_cell(_grid(s), turned=s.level == "hard", false_colour=True)


@family("patch_location", choice=EASY + MEDIUM, short_answer=LEVELS, dates=2, widest=True)
def patch_of_another_date(s: Setting) -> Step:
    return p.patch_cell(_grid(s), turned=s.level == "hard", date=1)


@family("change_location", short_answer=LEVELS, dates=2)
def which_squares_changed(s: Setting) -> Step:
    """Never one of a few, nor a choice: the square that gained most water is among the wettest afterwards."""
    count, side = s.by_level((6, 0.15), (12, 0.1), (0, 0))
    squares = s.squares(count, side * s.one_of(1, 0.7)) if count else _squares(s)
    return p.which(p.over(p.share(s.change(), squares), s.one_of(10, 25)))


@family("change_location", short_answer=MEDIUM, dates=2)
def order_of_change(s: Setting) -> Step:
    """Change is often small, and would be lost in a large square."""
    return p.falling(p.share(s.change(), s.squares(8, s.one_of(1, 0.7) * 0.1)), 3)


@family("change_measurement", choice=EASY, short_answer=EASY, dates=2)
def share_that_changed(s: Setting) -> Step:
    return p.how_much(p.share(s.change(), s.squares(1, s.one_of(0.15, 0.3))), 12)


@family("change_measurement", choice=MEDIUM, short_answer=MEDIUM, dates=2)
def area_that_changed(s: Setting) -> Step:
    return p.how_much(p.area(s.change(), s.rectangles(1, 0.15, 0.4)), 30)


@family("change_measurement", short_answer=LEVELS, dates=2)
def squares_that_changed(s: Setting) -> Step:
    """Never a choice: the rough count that one date gives is enough to pick among a few numbers."""
    count, side = s.by_level((8, 0.12), (16, 0.07), (0, 0))
    squares = s.squares(count, max(side * s.one_of(1, 0.6), _LEAST_SQUARE_PX / s.side)) if count else _squares(s)
    return p.count(p.over(p.share(s.change(), squares), s.one_of(10, 25)))
