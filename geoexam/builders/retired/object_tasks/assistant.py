"""Spends a city's allowance of images, and gives a task its proposals: on masks first, then on labels elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, repeat

from geoexam.builders.model_assisted.assisting import COARSEST_PROPOSED_M
from geoexam.builders.model_assisted.model import Tile
from geoexam.builders.model_assisted.weights import Weights
from geoexam.builders.needs import COMPLETE_OBJECTS
from geoexam.builders.objects import Objects
from geoexam.builders.proposals import Proposal, interleave
from geoexam.builders.registry import Task
from geoexam.builders.retired.object_tasks import tiling
from geoexam.builders.retired.object_tasks.masked import Masked
from geoexam.builders.retired.object_tasks.proposing import Proposed
from geoexam.builders.site import Site
from geoexam.facts import Drop
from geoexam.settings.sam import SamSettings
from geoexam.sources.mosaic.windows import Mosaic, Window
from geoexam.store import Store


class Assistant:
    def __init__(self, site: Site, weights: Weights, settings: SamSettings, store: Store) -> None:
        self.site, self.weights, self.settings, self.store = site, weights, settings, store

    @cached_property
    def tiles(self) -> dict[Objects | Mosaic, list[Tile]]:
        """By the labels that they are for, or by the mosaic where it has none. Labels have the first claim."""
        site = self.site
        bare = [
            mosaic
            for mosaic in site.photographs
            if self.settings.propose_objects
            and mosaic.plan.gsd_m <= COARSEST_PROPOSED_M
            and not site.layers_on(mosaic, "objects")
        ]
        kinds = sorted({objects.kind.name for objects in site.objects})
        labelled = interleave(
            interleave([zip(repeat(one), tiling.over_labels(one)) for one in site.objects if one.kind.name == kind])
            for kind in kinds
        )
        unlabelled = interleave(zip(repeat(mosaic), tiling.over_ground(mosaic)) for mosaic in bare)
        wanted: list[tuple[Objects | Mosaic, Window]] = [*islice(labelled, self.settings.max_images)]
        wanted += islice(unlabelled, self.settings.max_images - len(wanted))
        tiles = defaultdict(list)
        for owner, window in wanted:
            tiles[owner].append(Tile(window, self.weights, self.settings.device, self.store))
        return dict(tiles)

    @cached_property
    def masked(self) -> dict[Objects, Masked]:
        return {one: Masked(one, tiles, self.settings) for one, tiles in self.tiles.items() if isinstance(one, Objects)}

    @cached_property
    def proposed(self) -> list[Proposed]:
        found = (Proposed(tiles, self.site.rules) for owner, tiles in self.tiles.items() if isinstance(owner, Mosaic))
        return [objects for objects in found if objects.things]

    def rounds(self, task: Task) -> list[Iterable[Proposal | Drop]]:
        proposed = [] if COMPLETE_OBJECTS in task.needs else self.proposed
        on_masks = task.propose(self.site.with_objects([*self.masked.values(), *proposed]))
        counted: Counter[str] = Counter()
        return [_noting_drops(on_masks, counted), _less_drops(self._elsewhere(task), counted)]

    def _elsewhere(self, task: Task) -> Iterator[Proposal | Drop]:
        """Ground that the model has seen is left out, or what it dropped would come back unchecked."""
        for proposal in task.propose(self.site):
            if isinstance(proposal, Proposal) and proposal.objects in self.masked:
                covered = self.masked[proposal.objects].covered
                if covered.intersection(proposal.windows[0].box).area:
                    continue
            yield proposal


def _noting_drops(proposals: Iterable[Proposal | Drop], counted: Counter[str]) -> Iterator[Proposal | Drop]:
    for proposal in proposals:
        if isinstance(proposal, Drop):
            counted[proposal.reason] += proposal.times
        yield proposal


def _less_drops(proposals: Iterable[Proposal | Drop], counted: Counter[str]) -> Iterator[Proposal | Drop]:
    """The second round meets the first one's objects again. A drop names no object, so they are matched by reason."""
    for proposal in proposals:
        if isinstance(proposal, Drop):
            again = min(proposal.times, counted[proposal.reason])
            counted[proposal.reason] -= again
            yield Drop(proposal.reason, proposal.times - again)
        else:
            yield proposal
