"""Says which sources had failed when the release was cut."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from geoexam.records import CityInputs, Question
from geoexam.release.filters.base import Filter
from geoexam.release.manifest import Gate

GATE = "all_sources"


def missing_in(cities: Iterable[CityInputs]) -> dict[str, list[str]]:
    """The ids of cities, by source."""
    found = defaultdict(list)
    for inputs in cities:
        for source in inputs.missing or ():
            found[source].append(inputs.city.id)
    return dict(sorted(found.items()))


class Outages(Filter):
    def gates(self, released: Sequence[Question]) -> Mapping[str, Gate]:
        if not (missing := missing_in(self.cut.cities)):
            return {}
        named = "; ".join(f"{source} in {', '.join(cities)}" for source, cities in missing.items())
        return {GATE: Gate(passed=None, detail=f"These sources had failed, so questions may be missing: {named}.")}
