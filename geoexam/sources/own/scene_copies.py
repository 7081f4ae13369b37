"""Which of a user's scenes are copies of one picture, of which a city may hold only one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import shapely

from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.records import Scene
from geoexam.sources.mosaic.planning import ground_steps
from geoexam.sources.own.pixel_samples import pixel_likeness

MOST = 0.5
_SAME_GROUND = 0.8
_SAME_RESOLUTION = 1.5
"""Warping to another CRS changes the size of a pixel by less than this factor."""


def pairs_to_compare(scenes: Sequence[Scene]) -> Iterator[tuple[Scene, Scene]]:
    """Those of one name, and those of which one lies mostly on the other."""
    if len(scenes) < 2:
        return
    by_name = defaultdict(list)
    for number, scene in enumerate(scenes):
        by_name[_name(scene)].append(number)
    pairs = {pair for numbers in by_name.values() for pair in combinations(numbers, 2)}
    outlines = [ground.area_of(scene.footprint) for scene in scenes]
    for one, other in shapely.STRtree(outlines).query(outlines).T.tolist():
        if one < other and ground.shares(outlines[one], outlines[other])[0] > MOST:
            pairs.add((one, other))
    yield from ((scenes[one], scenes[other]) for one, other in sorted(pairs))


def is_copy(root: Path, one: Scene, other: Scene) -> bool:
    """Whether one is the other again: retouched, moved, cut, renamed or described anew."""
    is_namesake, is_of_date = _name(one) == _name(other), dates.may_coincide(one.datetime, other.datetime)
    if not _is_same_kind(one, other, is_namesake) or not (is_namesake or is_of_date):
        return False
    of_smaller, of_larger = _shares(one, other)
    likeness = pixel_likeness(root, one, other)
    if likeness.equal == 1 or (is_of_date and likeness.close >= MOST):
        return is_namesake or of_larger > MOST
    # With other pixels, only the date can say that it is the same picture. Under another name, that takes its day.
    when = one.datetime
    if when is None or when != other.datetime or not (is_namesake or len(when) >= len("YYYY-MM-DD")):
        return False
    sizes = [max(ground_steps(scene)[:2]) for scene in (one, other)]
    return (
        len({one.sensor, other.sensor} - {"unknown"}) < 2
        and max(sizes) < _SAME_RESOLUTION * min(sizes)
        and (of_smaller if is_namesake else of_larger) > _SAME_GROUND
        and likeness.filled_in_both > _SAME_GROUND
    )


def may_be_copy(root: Path, one: Scene, other: Scene) -> bool:
    """For a pair that is not known to be one picture, whether its owner should be asked."""
    if not _is_same_kind(one, other, is_namesake=True):
        return False
    is_named_alike = _name(one) == _name(other) and dates.may_coincide(one.datetime, other.datetime)
    return (is_named_alike and _shares(one, other)[0] > MOST) or pixel_likeness(root, one, other).equal >= MOST


def is_harmless_copy(one: Scene, other: Scene) -> bool:
    """The same numbers in the same place on the same date give the same questions, whichever is shown."""
    return (one.bands, one.datetime) == (other.bands, other.datetime)


def dated_id(scene: Scene) -> str:
    return f"{scene.id} ({scene.datetime or 'undated'})"


def doubt_about(one: Scene, other: Scene, city_id: str) -> str:
    return (
        f"{dated_id(one)} and {dated_id(other)} may be one picture, and both are used. If one corrects the other, "
        f"take the old one out with `geoexam sources remove NAME --city {city_id}`."
    )


def _name(scene: Scene) -> str:
    return scene.id.rpartition("-")[0]


def _shares(one: Scene, other: Scene) -> tuple[float, float]:
    return ground.shares(ground.area_of(one.footprint), ground.area_of(other.footprint))


def _is_same_kind(one: Scene, other: Scene, is_namesake: bool) -> bool:
    """An editor may drop a band. But under two names, a product and its preview are two pictures."""
    if is_namesake:
        return any(role in one.bands and role in other.bands for role in bands.MEASURED)
    first, second = ({role: band.scale for role, band in scene.bands.items()} for scene in (one, other))
    return first == second
