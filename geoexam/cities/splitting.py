"""Gives each city its split, so that no ground lies in both."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import shapely

from geoexam.errors import InputError
from geoexam.geo import ground
from geoexam.io.tables import is_missing
from geoexam.records import City, Split

_SPLITS: dict[str, Split] = {"dev": "dev", "test": "test"}


def parse_split(value: object, whose: str) -> Split | None:
    text = "" if value is None else str(value).strip()
    if not is_missing(text) and text.lower() not in _SPLITS:
        raise InputError(f"{whose} is given the split {text!r:.40}. Give dev or test, or none to have one chosen.")
    return _SPLITS.get(text.lower())


def with_splits(cities: Sequence[City], dev_share: float, earlier: Mapping[str, Split | None] = {}) -> list[City]:
    """A city without a split takes that of one it overlaps, or else its `earlier` one, or else that of a hash.

    A data set with nominal positions is no ground, and gets none: each of its images has its own.
    """
    areas = [ground.area_of(city.area) for city in cities]
    neighbours = _neighbours(areas)
    splits = {index: city.split for index, city in enumerate(cities) if city.split}
    sources = {index: index for index in splits}

    def spread(*start: int) -> None:
        waiting = deque(start)
        while waiting:
            for other in neighbours[one := waiting.popleft()]:
                if other not in splits:
                    splits[other], sources[other] = splits[one], sources[one]
                    waiting.append(other)
                elif splits[other] != splits[one]:
                    raise _clash(cities, splits, sources, one, other)

    spread(*splits)
    for index, (city, area) in enumerate(zip(cities, areas, strict=True)):
        if index not in splits and not ground.is_nominal(area):
            splits[index], sources[index] = earlier.get(city.id) or ground.split_at(area.centroid, dev_share), index
            spread(index)
    return [city.model_copy(update={"split": splits.get(index)}) for index, city in enumerate(cities)]


def _neighbours(areas: Sequence[shapely.Geometry]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = defaultdict(list)
    real = [None if ground.is_nominal(area) else area for area in areas]
    for one, other in shapely.STRtree(real).query(real, "intersects").T.tolist() if real else ():
        if one != other and ground.overlaps(areas[one], [areas[other]]):
            found[one].append(other)
    return found


def _clash(cities: Sequence[City], splits: Mapping[int, Split], sources: Mapping[int, int], *pair: int) -> InputError:
    first, second = sorted(sources[index] for index in pair)
    old, new = cities[first], cities[second]
    if bridge := next((cities[index] for index in pair if not cities[index].split), None):
        return InputError(
            f"{bridge.name!r} would join the ground of {old.name!r}, which is {splits[first]}, to that of "
            f"{new.name!r}, which is {splits[second]}. No ground may be in both splits: keep it clear of one of them."
        )
    return InputError(
        f"{new.name!r} is {splits[second]}, but overlaps {old.name!r}, which is {splits[first]}. "
        "No ground may be in both splits: give them the same split, or areas that do not overlap."
    )
