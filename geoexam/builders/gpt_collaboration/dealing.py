"""Deals a city's windows to the free-form reasoning tasks: first those where something happened, then a few quiet."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import shapely

from geoexam.builders.gpt_collaboration.places import Places, Spot
from geoexam.builders.gpt_collaboration.surveying import Survey
from geoexam.builders.gpt_collaboration.tasks import SHOWS, Shows
from geoexam.facts import Drop
from geoexam.geo import ground

_EVENTS_FOR_A_CONTROL = 3
_MOST_LOOKED_AT = 1024
"""Windows: all those of a city, whose one fire may be in any of them, but not all of a large data set."""


class Dealer:
    """`tasks` are all that could be written in the city, so that a task's hand is the same whichever are built."""

    def __init__(self, places: Places, survey: Survey, tasks: Sequence[str]) -> None:
        self.places, self.survey, self.tasks = places, survey, tasks
        self.settings = places.settings
        self._decks: dict[Shows, tuple[list[Spot], list[Spot], list[Drop]]] = {}

    def offer(self, task: str) -> Iterator[Spot | Drop]:
        shows = SHOWS[task]
        players = [name for name in self.tasks if SHOWS[name] == shows]
        if shows not in self._decks:
            self._decks[shows] = self._deck(shows, len(players))
        eventful, quiet, unfit = self._decks[shows]
        seat, copies = players.index(task), min(self.settings.tasks_per_window, len(players))

        def hand(spots: list[Spot]) -> list[Spot]:
            return [one for place, one in enumerate(spots) if (seat - place * copies) % len(players) < copies]

        own, controls = hand(eventful), hand(quiet)
        # Without controls, "it changed" would be the answer to every question.
        wanted = min(len(controls), max(1, len(own) // _EVENTS_FOR_A_CONTROL))
        for number, control in enumerate(controls[:wanted]):
            own.insert((number + 1) * (_EVENTS_FOR_A_CONTROL + 1) - 1, control)
        yield from own
        yield from unfit
        yield from [Drop("nothing_happened")] * (len(controls) - wanted)
        if (eventful or quiet) and not own:
            yield Drop("windows_taken_by_other_tasks")

    def _deck(self, shows: Shows, players: int) -> tuple[list[Spot], list[Spot], list[Drop]]:
        """Windows on ground of their own: those to ask about, the most changed first; the quiet ones; the unfit."""
        shares: dict[Spot, float] = {}
        unfit: list[Drop] = []
        used: list[shapely.Geometry] = []
        most = self.settings.candidates_per_task * players
        for spot in islice(self.places.unranked(shows, shows), _MOST_LOOKED_AT):
            try:
                if isinstance(spot, Drop):
                    raise spot
                if not ground.overlaps(spot.shown[0].footprint, used):
                    shares[spot] = self._changed_share(spot)
                    used.append(spot.shown[0].footprint)
            except Drop as drop:
                unfit.append(drop)
            if shows == "one_date" and len(shares) == 2 * most:
                break
        if shows == "one_date":
            return list(shares), [], unfit
        ranked = sorted(shares, key=lambda spot: -shares[spot])
        eventful = [spot for spot in ranked if shares[spot] >= self.settings.min_changed_share]
        return eventful, ranked[len(eventful) :][::-1], unfit

    def _changed_share(self, spot: Spot) -> float:
        """Raises `Drop` for a window that carries no question."""
        if reason := next(filter(None, map(self.places.why_unclear, spot.shown)), None):
            raise Drop(reason)
        if all(map(self.survey.is_open_water, spot.shown)):
            raise Drop("open_water")
        shown = max((self.survey.changed_share(*pair) for pair in pairwise(spot.shown)), default=0)
        if not spot.withheld:
            return shown
        if (ahead := self.survey.changed_share(spot.shown[-1], spot.withheld)) < self.settings.min_changed_share:
            raise Drop("later_view_repeats_the_last")
        if shown < self.settings.min_changed_share:
            raise Drop("no_trend_to_follow")
        return min(shown, ahead)
