"""Runs one task in one city: proposals, answers, checks, sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import rasterio
import shapely

from geoexam.builders.proposals import Proposal
from geoexam.builders.questions import single_of, word_set
from geoexam.builders.registry import Task
from geoexam.builders.sets import Draft, SetFormer, SingleKeeper
from geoexam.builders.site import Site
from geoexam.facts import Drop, Facts
from geoexam.geo import ground
from geoexam.geo.chips import geotiff
from geoexam.prompts import Wording
from geoexam.qc import Check, first_objection
from geoexam.records import Batch, Funnel, Single, Spare, likeness
from geoexam.store import Store, write_atomic

_TRIES_PER_SET_MADE = 40
_LEAST_TRIES, _TRIES_PER_SET_WANTED = 100, 12


@dataclass(frozen=True)
class Recipe:
    """All that decides a task's candidates, besides the city."""

    task: Task
    wording: Wording
    checks: Sequence[Check]
    max_sets: int
    dev_share: float


def generate(site: Site, recipe: Recipe, store: Store, rounds: Sequence[Iterable[Proposal | Drop]] = ()) -> Batch:
    """`rounds` of proposals, taken in turn, stand in for the task's own. Kept chips go to the store."""
    task, city = recipe.task, site.city.id
    former = (
        SingleKeeper(recipe.max_sets) if task.across_cities else SetFormer(recipe.max_sets, task.rest_across_cities)
    )
    streams = rounds or [recipe.task.propose(site)]
    proposed = sum(_offer(proposals, former, site, recipe) for proposals in streams if not former.is_full)
    former.finish()

    def kept(draft: Draft) -> Single:
        store_evidence(facts := draft.proposal.facts(site.rules), store)
        return single_of(task, recipe.wording, city, draft, facts)

    with rasterio.Env():  # Or GDAL is set up anew for each file.
        singles = {draft: kept(draft) for draft in chain(*former.sets, former.spares, former.singles)}
    dropped = dict(sorted((+former.dropped).items()))
    funnel = Funnel(proposed=proposed, kept=sum(map(len, former.sets)) + len(former.singles), dropped=dropped)
    if task.across_cities:
        return Batch(city=city, task=task.name, singles=tuple(singles[one] for (one,) in former.sets), funnel=funnel)
    sets = tuple(
        word_set(task, recipe.wording, [singles[one] for one in drafts], [one.truth for one in drafts])
        for drafts in former.sets
    )
    ids = {question.images: question.id for questions in sets for question in questions}
    spares = tuple(
        Spare(single=singles[spare], stands_in_for=tuple(ids[singles[one].images] for one in members))
        for spare, members in former.spares.items()
    )
    rest = tuple(singles[one] for one in former.singles)
    return Batch(city=city, task=task.name, sets=sets, singles=rest, spares=spares, funnel=funnel)


def _offer(proposals: Iterable[Proposal | Drop], former: SetFormer, site: Site, recipe: Recipe) -> int:
    """Stops at `max_sets`, or when too many tries have closed too few sets. Returns how many proposals it took."""
    proposed = tries = 0
    allowance = _LEAST_TRIES + _TRIES_PER_SET_WANTED * recipe.max_sets
    for proposal in proposals:
        if isinstance(proposal, Drop):
            proposed += proposal.times
            former.dropped[proposal.reason] += proposal.times
            continue
        proposed += 1
        try:
            if former.is_used(patch := patch_of(proposal)):
                raise Drop("ground_already_used")
            tries += 1
            former.add(examine(proposal, patch, site, recipe))
        except Drop as drop:
            former.dropped[drop.reason] += 1
        if former.is_full or tries >= allowance + _TRIES_PER_SET_MADE * len(former.sets):
            break
    return proposed


def patch_of(proposal: Proposal) -> shapely.Geometry:
    first, *others = {(one.bounds, one.mosaic.plan.crs): one for one in proposal.windows}.values()
    return shapely.union_all([one.footprint for one in (first, *others)]) if others else first.footprint


def store_evidence(facts: Facts, store: Store) -> None:
    """A file that is there already is written anew, since it may have been damaged."""
    for cutout in facts.cutouts:
        chip = cutout.chip
        content = geotiff(cutout.stacked(), (*chip.bands, "quality"), chip.crs, chip.bounds)
        write_atomic(store.evidence(chip.pixels), content)
    store_grids(facts, store)


def store_grids(facts: Facts, store: Store) -> None:
    for grid, cells in zip(facts.evidence.grids, facts.grids, strict=True):
        write_atomic(store.evidence(grid.pixels), geotiff(cells.values[None], (grid.theme,), grid.crs, grid.bounds))


def examine(proposal: Proposal, patch: shapely.Geometry, site: Site, recipe: Recipe) -> Draft:
    parts = [patch] if isinstance(patch, shapely.Polygon) else shapely.get_parts(patch)
    if (split := ground.split_of(parts, recipe.dev_share, site.city, proposal.whole_city)) is None:
        raise Drop("on_both_splits")
    facts = proposal.facts(site.rules, named=False)
    truth = recipe.task.answer(facts)
    if reason := first_objection(recipe.checks, facts, truth):
        raise Drop(reason)
    if proposal.objects and (reason := proposal.objects.objection(proposal.windows[0], facts, truth)):
        raise Drop(reason)
    return Draft(proposal, truth, split, patch, likeness(facts.evidence, proposal.slots, split))
