"""A city's scenes and their pixels, source by source, so that one that fails costs nothing of the others'."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from geoexam.errors import SourceError, UnreadableError
from geoexam.io import progress
from geoexam.records import City, CityInputs, Scene
from geoexam.sources import http
from geoexam.sources.imagery import SceneChoice, choose_scenes
from geoexam.sources.imagery.expected import expected_from
from geoexam.sources.imagery.patches import PatchesMissing
from geoexam.sources.imagery.source import ImagerySource
from geoexam.sources.imagery.wanted_dates import day_of
from geoexam.sources.mosaic.planning import MosaicPlan, plan_mosaics
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.sources.outages import SourceOutage
from geoexam.sources.snapshots import Feature
from geoexam.store import digest
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
_DATES_TRIED = 3
"""A source whose server has failed for this many dates is down."""


class SceneFetcher:
    """Each source's choice is stored apart, so it is made once, whatever else fails or is switched on."""

    def __init__(self, workspace: Workspace, city: City, earlier: Sequence[Scene], refresh: bool) -> None:
        """`earlier` are the scenes that the city was last built from."""
        self.workspace, self.city, self.earlier, self.refresh = workspace, city, earlier, refresh
        self.errors: dict[str, SourceError] = {}
        self.outages: list[SourceOutage] = []
        self._sources: dict[str, ImagerySource] = {}
        self._lacking: set[str] = set()

    def fetch(self, events: Sequence[Feature], settled: Callable[[str], Collection[Scene]]) -> list[Scene]:
        """`settled` gives, for a source's name, scenes that have to stay among those that it gives now."""
        chosen, found = choose_scenes(self.workspace, self.city, events, ask=self._ask), []
        for name, source in self._sources.items():
            scenes = self._readable(source, list(filter(source.gave, chosen)))
            kept = list(filter(source.gave, self.earlier if name in self._lacking else settled(name)))
            if not all(scene in scenes for scene in kept):
                days = set(map(day_of, kept))
                scenes = kept + [scene for scene in scenes if day_of(scene) not in days]
            found += scenes
            if name in self.errors:
                held = "all" if name not in self._lacking else "some" if scenes else "nothing"
                hoped_for = tuple(expected_from(source, self.city))
                self.outages.append(
                    SourceOutage(source=name, error=str(self.errors[name]), held=held, scenes=hoped_for)
                )
        return found

    def _ask(self, source: ImagerySource, about: object, choose: Callable[[], SceneChoice]) -> SceneChoice:
        store, self._sources[source.name] = self.workspace.store, source
        key = digest("choice", self.city.area, source.identity, source.settings.of_choosing, about)
        known, partly = store.get("inputs", key, SceneChoice), SceneChoice()
        if (known is None or self.refresh) and source.name not in self.errors:
            try:
                with source.advising():
                    store.put("inputs", key, known := choose())
            except SourceError as error:
                self.errors[source.name] = error
                partly = SceneChoice(scenes=error.scenes if isinstance(error, PatchesMissing) else ())
        if known is None:
            self._lacking.add(source.name)
        return known or partly

    def _readable(self, source: ImagerySource, scenes: list[Scene]) -> list[Scene]:
        """Stores the pixels of the scenes that are new to the city, and leaves out those that cannot be read."""
        by_day, strikes = defaultdict[str, list[Scene]](list), 0
        for scene in scenes:
            by_day[day_of(scene)].append(scene)
        new = [own for own in by_day.values() if not all(scene in self.earlier for scene in own)]
        for own in progress.each(f"{self.city.name}: dates from {source.name}", new):
            while own and strikes < _DATES_TRIED and (failure := self._read(source, own)):
                plan, error = failure
                own[:] = [scene for scene in own if scene not in plan.scenes]
                if source.is_crowdsourced and isinstance(error, UnreadableError):
                    log.warning("Leaving out a damaged upload. %s", error)
                    continue
                strikes += isinstance(error, http.HttpError) and error.status != 404
                self.errors.setdefault(source.name, error)
                self._lacking.add(source.name)
            if strikes == _DATES_TRIED:
                own.clear()
        return [scene for scene in scenes if scene in by_day[day_of(scene)]]

    def _read(self, source: ImagerySource, scenes: list[Scene]) -> tuple[MosaicPlan, SourceError] | None:
        """The first mosaic that fails. They are read together, since they share blocks, until one has to be blamed."""
        store, most = self.workspace.store, self.workspace.settings.build.max_sheets
        plans = plan_mosaics(CityInputs(city=self.city, scenes=tuple(scenes)), most)

        def read(some: list[MosaicPlan]) -> None:
            missing = [plan for plan in some if not is_stored(store, plan)]
            list(store_mosaics(store, missing, lambda _, href: source.locate(href)))

        if len(plans) > 1:
            with suppress(SourceError):
                read(plans)
                return None
        for plan in plans:
            try:
                with source.advising(*(scene.id for scene in plan.scenes)):
                    read([plan])
            except SourceError as error:
                return plan, error
        return None
