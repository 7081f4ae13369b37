"""Forms the sets that need several cities, from the single images that each city has put by."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

from geoexam.builders.questions import word_set
from geoexam.builders.registry import Task
from geoexam.facts import Truth
from geoexam.geo import ground
from geoexam.prompts import Wording
from geoexam.records import Batch, Funnel, Single
from geoexam.store import digest

ALL_CITIES = "*"


def form_across_cities(task: Task, wording: Wording, batches: Sequence[Batch], taken: Collection[str]) -> Batch:
    """`taken` are the images of sets that are being kept, which are not dealt out again.

    The funnel counts only what is dropped here; the cities' own batches count the rest.
    """
    pools: dict[Hashable, list[Single]] = defaultdict(list)
    for single in sorted((one for batch in batches for one in batch.singles), key=lambda one: digest(one.images)):
        if single.images[0] not in taken:
            pools[single.likeness].append(single)
    sets = []
    for pool in pools.values():
        by_label = defaultdict(list)
        for single in pool:
            by_label[single.label].append(single)
        for size in range(pool[0].siblings, 1, -1):
            while members := _take(by_label.values(), size):
                truths = [Truth(member.label) for member in members]
                sets.append(word_set(task, wording, members, truths))
    left_over = sum(map(len, pools.values())) - sum(map(len, sets))
    funnel = Funnel(kept=-left_over, dropped={"no_siblings": left_over} if left_over else {})
    return Batch(city=ALL_CITIES, task=task.name, sets=tuple(sets), funnel=funnel)


def _take(by_label: Iterable[list[Single]], size: int) -> list[Single]:
    """Removes and returns a set, or nothing. The commonest answers go first, so that few are left over."""
    places: list[tuple[list[Single], int]] = []
    members: list[Single] = []
    for alike in sorted(filter(None, by_label), key=lambda alike: (-len(alike), digest(alike[0].images))):
        for place, sibling in enumerate(alike):
            if all(_differ(sibling, member) for member in members):
                places.append((alike, place))
                members.append(sibling)
                break
        if len(members) == size:
            return [alike.pop(place) for alike, place in places]
    return []


def _differ(one: Single, other: Single) -> bool:
    if one.label in other.near or other.label in one.near:
        return False
    others = ground.patches_of(other.provenance)
    return not any(ground.overlaps(patch, others) for patch in ground.patches_of(one.provenance))
