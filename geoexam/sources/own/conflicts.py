"""Finds, among a city's own files, two that cannot both be right. An earlier geoexam let such pairs in."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from geoexam.errors import GeoexamError, SourceError
from geoexam.prompts import load_vocabulary
from geoexam.records import CityInputs, Layer, Record, Scene
from geoexam.sources.own import layer_rivals, scene_copies
from geoexam.sources.own.labels import own_layers
from geoexam.sources.own.layer_rivals import OTHER_FIXES, LayerComparer, dated_name, removal_of
from geoexam.sources.own.scene_copies import dated_id
from geoexam.store import digest
from geoexam.workspace import Workspace

_VERSION = 1
_MOST_DOUBTS = 3


class ConflictingSources(GeoexamError):
    """Only their owner knows which of two files is the right one."""


class _Findings(Record):
    conflict: str | None = None
    doubts: tuple[str, ...] = ()


def conflict_in(workspace: Workspace, own: CityInputs) -> str | None:
    """What stops the city from being built, with the fix."""
    return _findings(workspace, own).conflict


def doubts_in(workspace: Workspace, own: CityInputs) -> tuple[str, ...]:
    """The first few pairs that may be an old and a corrected file, and may as well be two dates."""
    return _findings(workspace, own).doubts


def _findings(workspace: Workspace, own: CityInputs) -> _Findings:
    """Stored, since every command asks, and comparing takes reading the files."""
    scenes, layers = [scene for scene in own.scenes if not scene.dataset], own_layers(workspace, own.city.id)
    if len(scenes) < 2 and len(layers) < 2:
        return _Findings()
    vocabulary, city_id = load_vocabulary(workspace.root), own.city.id
    key = digest(_VERSION, city_id, scenes, layers, vocabulary, workspace.settings.rules)
    if (found := workspace.store.get("conflicts", key, _Findings)) is None:
        comparer = LayerComparer(workspace, own.scenes, vocabulary)
        pairs = list(scene_copies.pairs_to_compare(scenes)), list(layer_rivals.overlapping_pairs(layers))
        try:
            conflict = next(_conflicts(workspace, city_id, *pairs, comparer), None)
            doubts = () if conflict else tuple(islice(_doubts(workspace, city_id, *pairs, comparer), _MOST_DOUBTS))
        except SourceError as damaged:
            return _Findings(conflict=str(damaged))
        found = _Findings(conflict=conflict, doubts=doubts)
        with suppress(OSError):  # A workspace that is only being read may not be writable.
            workspace.store.put("conflicts", key, found)
    return found


def _conflicts(
    workspace: Workspace,
    city_id: str,
    scenes: list[tuple[Scene, Scene]],
    layers: list[tuple[Layer, Layer]],
    comparer: LayerComparer,
) -> Iterator[str]:
    for one, other in scenes:
        if not scene_copies.is_harmless_copy(one, other) and scene_copies.is_copy(workspace.root, one, other):
            yield (
                f"{dated_id(one)} and {dated_id(other)} are two copies of one picture, so questions could come from "
                "the old one. Add the right file again with `geoexam sources add-imagery`, which replaces the other, "
                f"or take one out with `geoexam sources remove NAME --city {city_id}`."
            )
    for first, second in layers:
        if how := comparer.contradiction(first, second):
            yield (
                f"{dated_name(first)} and {dated_name(second)} each claim to be complete on the same ground, and they "
                f"disagree: {how}. Take the wrong one out, with {removal_of(first, city_id)} or "
                f"{removal_of(second, city_id)}. {OTHER_FIXES}"
            )


def _doubts(
    workspace: Workspace,
    city_id: str,
    scenes: list[tuple[Scene, Scene]],
    layers: list[tuple[Layer, Layer]],
    comparer: LayerComparer,
) -> Iterator[str]:
    for one, other in scenes:
        if not scene_copies.is_harmless_copy(one, other) and scene_copies.may_be_copy(workspace.root, one, other):
            yield scene_copies.doubt_about(one, other, city_id)
    yield from (layer_rivals.doubt_about(*pair, city_id) for pair in layers if comparer.may_be_correction(*pair))
