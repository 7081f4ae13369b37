"""The ten tasks about labelled objects, and their families."""

from geoexam import programs as p
from geoexam.builders.needs import COMPLETE_GROUND, COMPLETE_OBJECTS, IMAGERY, OBJECTS
from geoexam.builders.programs.families import family, program_task
from geoexam.builders.programs.objects.setting import ObjectSetting
from geoexam.builders.programs.setting import LEVELS
from geoexam.builders.programs.tasks import EASY, HARD, MEDIUM
from geoexam.builders.registry import ATTRIBUTE_REASONING, CROSS_INSTANCE, SINGLE_INSTANCE
from geoexam.facts import Drop
from geoexam.programs import objects as o
from geoexam.programs.objects.answers import ABSENT, NONE
from geoexam.records import Marks, Step

for _name, _asks, _group, _size, _need in (
    ("object_counting", "How many objects of a class, or of a kind.", SINGLE_INSTANCE, 500, COMPLETE_OBJECTS),
    ("object_presence", "Which marked squares have an object in them.", SINGLE_INSTANCE, 500, COMPLETE_GROUND),
    ("object_localization", "Which cell of a grid holds a described object.", SINGLE_INSTANCE, 500, OBJECTS),
    ("hallucination_detection", "Where a described object is, if anywhere.", SINGLE_INSTANCE, 500, OBJECTS),
    ("visual_grounding", "The box of a described object.", SINGLE_INSTANCE, 600, OBJECTS),
    ("referring_expression_segmentation", "The mask of a described object.", CROSS_INSTANCE, 500, OBJECTS),
    ("attribute_recognition", "The colour, direction or shape of objects.", SINGLE_INSTANCE, 500, OBJECTS),
    ("attribute_comparison", "Which of several objects are the larger.", CROSS_INSTANCE, 350, OBJECTS),
    ("spatial_relationship", "Where one object lies from another, and how near.", CROSS_INSTANCE, 300, OBJECTS),
    ("physical_property", "The length, area or height of objects, given the scale.", ATTRIBUTE_REASONING, 300, OBJECTS),
):
    program_task(_name, _asks, group=_group, needs=[IMAGERY, _need], size=_size, about_objects=True)


def _decided(s: ObjectSetting, condition: Step) -> Step:
    """Options are numbers, since lists of names would be checked one against another."""
    return p.count(condition) if s.has_options else p.which(condition)


def _cells(s: ObjectSetting) -> Marks:
    """A cell has room for a few objects, so that most lie well in one."""
    return s.grid(min(s.by_level(3, 5, 12), max(3, int(0.45 / s.typical))))


def _subject(s: ObjectSetting) -> Step:
    """By a dot where that is all there is to do, and otherwise in words."""
    return o.at_dot(s.each(), s.dots(1, margin=0.2)) if s.level == "easy" else s.described()


@family("object_counting", choice=EASY, short_answer=EASY)
def objects_in_an_outline(s: ObjectSetting) -> Step:
    return o.total(o.number_of(s.plain(), s.rectangles(1, 0.2, 0.6)), 0)


@family("object_counting", choice=EASY, short_answer=EASY + MEDIUM)
def objects_in_view(s: ObjectSetting) -> Step:
    return o.total(o.number_of(s.all_in_view(), s.view()))


@family("object_counting", choice=MEDIUM + HARD, short_answer=LEVELS, widest=True)
def objects_in_several_outlines(s: ObjectSetting) -> Step:
    return o.total(
        o.number_of(s.plain(), s.yards(s.by_level(3, s.one_of(12, 16), s.one_of(32, 40, 48)))), s.by_level(1, 3, 8)
    )


@family("object_counting", choice=MEDIUM, short_answer=MEDIUM + HARD, widest=True)
def objects_of_a_kind(s: ObjectSetting) -> Step:
    return o.total(o.number_of(s.of_a_kind(), s.yards(s.by_level(0, 16, 56))), s.by_level(0, 4, 8))


@family("object_counting", choice=MEDIUM, short_answer=MEDIUM, dates=2)
def objects_that_came_or_went(s: ObjectSetting) -> Step:
    return o.total(o.number_of(s.changed(), s.yards(8)))


@family("object_presence", choice=EASY)
def object_in_a_square(s: ObjectSetting) -> Step:
    return p.whether(o.contains(s.all_known(s.things()), s.plots(1)))


@family("object_presence", choice=MEDIUM, short_answer=EASY + MEDIUM)
def squares_with_an_object(s: ObjectSetting) -> Step:
    return _decided(s, o.contains(s.all_known(s.things()), s.plots(s.by_level(4, 12, 0))))


@family("object_presence", choice=HARD, short_answer=HARD)
def sites_near_an_object(s: ObjectSetting) -> Step:
    things, sites = s.any_of(lambda: s.in_colour(least=3), s.plain), s.sites()
    # A photograph that showed one would answer with no search.
    s.eligible.append(p.negated(o.lies_near(things, sites, s.photo_px / 2 * s.gsd_m)))
    return _decided(s, o.lies_near(things, sites, s.metres(1.8 * s.photo_px)))


@family("object_presence", short_answer=MEDIUM)
def squares_with_an_object_of_a_kind(s: ObjectSetting) -> Step:
    return p.which(o.contains(s.of_a_kind(), s.plots(12)))


@family("object_presence", short_answer=EASY + MEDIUM, dates=2)
def squares_where_one_came_or_went(s: ObjectSetting) -> Step:
    return p.which(o.contains(s.changed(), s.plots(s.by_level(4, 8, 0))))


@family("object_localization", choice=LEVELS, short_answer=LEVELS)
def cell_of_an_object(s: ObjectSetting) -> Step:
    s.may_use_dots = s.has_options  # Where any cell may be named, one beside the dot would be a good guess.
    return o.cell_of(s.described(), _cells(s))


@family("hallucination_detection", choice=LEVELS, short_answer=LEVELS)
def cell_of_an_object_if_any(s: ObjectSetting) -> Step:
    s.may_use_dots = s.has_options
    return o.cell_if_any(s.perhaps_absent(), _cells(s), ABSENT if s.has_options else NONE)


@family("visual_grounding", box=LEVELS)
def box_of_an_object(s: ObjectSetting) -> Step:
    return o.box_around(s.described(by_size=False))


@family("referring_expression_segmentation", mask=LEVELS)
def mask_of_an_object(s: ObjectSetting) -> Step:
    return o.outline_of(s.described(by_size=False))


@family("attribute_recognition", choice=EASY)
def colour_of_an_object(s: ObjectSetting) -> Step:
    if not s.has_colour:
        raise Drop("no_clear_colour")
    return o.colour_of(_subject(s), s.kind.surface)


@family("attribute_recognition", choice=LEVELS)
def axis_of_an_object(s: ObjectSetting) -> Step:
    return o.axis_of(_subject(s))


@family("attribute_recognition", choice=EASY)
def shape_of_an_object(s: ObjectSetting) -> Step:
    return o.shape_of(_subject(s))


@family("attribute_recognition", short_answer=EASY + MEDIUM)
def dots_on_a_colour(s: ObjectSetting) -> Step:
    return p.which(o.lies_on(s.in_colour(least=s.by_level(1, 3, 0)), s.dots(s.by_level(4, 12, 0))))


@family("attribute_recognition", choice=MEDIUM, short_answer=MEDIUM)
def dots_on_a_shape(s: ObjectSetting) -> Step:
    return _decided(s, o.lies_on(s.all_known(o.elongated(s.each())), s.dots(12)))


@family("attribute_comparison", choice=EASY, short_answer=EASY)
def largest_dotted_object(s: ObjectSetting) -> Step:
    size = s.one_of(o.area_at, o.length_at)
    return s.one_of(p.greatest, p.smallest)(size(s.each(), s.dots(s.one_of(2, 3), margin=0.12)))


@family("attribute_comparison", choice=MEDIUM, short_answer=MEDIUM)
def rank_of_dotted_objects(s: ObjectSetting) -> Step:
    s.least_true = 3
    areas = o.area_at(s.plain(), s.dots(10))
    return p.greatest(areas, 2) if s.has_options or s.rng.randint(2) else p.falling(areas, 3)


@family("attribute_comparison", short_answer=MEDIUM)
def objects_larger_than_one(s: ObjectSetting) -> Step:
    things = s.any_of(s.plain, lambda: s.in_colour(least=12))
    return p.which(o.outsizes(things, o.at_dot(things, s.dots(1, "cyan", 0.3)), s.dots(12)))


@family("attribute_comparison", choice=HARD, short_answer=HARD)
def largest_object_near_a_site(s: ObjectSetting) -> Step:
    nearby = s.near_an_anchor(s.recognisable(least=5), 0.15, 0.2, 0.25)
    return o.cell_of(o.largest(nearby, s.one_of(1, 1, 2)), _cells(s))


@family("spatial_relationship", choice=LEVELS)
def direction_of_an_object(s: ObjectSetting) -> Step:
    if s.level == "easy":
        return o.direction(s.described(), s.dot(0.35))
    things = s.recognisable(least=3)
    origin = s.site() if s.level == "hard" else s.landmark(things)
    return o.direction(s.one_of(o.largest(s.seen(things), 2), o.nearest(s.seen(things), origin)), origin)


@family("spatial_relationship", choice=EASY + MEDIUM, short_answer=EASY + MEDIUM)
def dot_nearest_an_object(s: ObjectSetting) -> Step:
    return p.smallest(o.distance_to(s.seen(s.recognisable()), s.dots(s.by_level(4, 8, 0))), s.by_level(1, 2, 0))


@family("spatial_relationship", short_answer=MEDIUM)
def dots_on_objects_beside_another_class(s: ObjectSetting) -> Step:
    if not (others := s.others()):
        raise Drop("no_other_class")
    return p.which(o.lies_on(s.all_known(o.beside(s.each(), s.one_of(*others))), s.dots(12)))


@family("spatial_relationship", short_answer=MEDIUM)
def dots_near_an_object(s: ObjectSetting) -> Step:
    reach = s.metres(s.side * max(1.4 * s.typical, 0.08))
    return p.which(o.lies_near(s.recognisable(least=4), s.dots(12), reach))


@family("spatial_relationship", short_answer=HARD)
def distance_between_objects(s: ObjectSetting) -> Step:
    things = s.recognisable(least=3)
    return p.how_much(o.span(o.largest(s.seen(things), s.one_of(1, 2)), s.site()), 15)


@family("physical_property", choice=LEVELS, short_answer=LEVELS)
def length_of_an_object(s: ObjectSetting) -> Step:
    return p.how_much(o.length_of(_subject(s)), 22)


@family("physical_property", choice=LEVELS, short_answer=LEVELS)
def area_of_an_object(s: ObjectSetting) -> Step:
    return p.how_much(o.area_of(_subject(s)), 35)


@family("physical_property", choice=MEDIUM)
def height_of_an_object(s: ObjectSetting) -> Step:
    """From above, a height shows only in shadow and lean, so options are three times apart."""
    if s.kind.name not in ("building", "house") or not s.has_heights():
        raise Drop("no_height")
    return p.how_much(o.height_of(o.at_dot(s.each(), s.dots(1, margin=0.25))), 50)


@family("physical_property", short_answer=MEDIUM)
def dots_on_long_objects(s: ObjectSetting) -> Step:
    things = s.any_of(lambda: s.all_known(s.longer(s.each())), lambda: s.longer(s.in_colour(least=12)))
    return p.which(o.lies_on(things, s.dots(12)))
