"""Checks each question's provenance against the lock."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import shapely

from geoexam.geo import ground
from geoexam.io import dates
from geoexam.qc.leakage.rules import has_ground, is_drawn
from geoexam.records import Chip, CityInputs, LabelSource, Layer, Provenance, Question, Record, Scene
from geoexam.release.folder import Release
from geoexam.release.manifest import LOCK
from geoexam.release.verify.result import Problem

_OF_A_SCENE = ("provider", "sensor", "datetime", "license", "credit", "dataset", "exposed_to", "nominal")
_OF_A_LAYER = ("name", "date", "license", "credit", "complete_by")


def source_problems(release: Release, questions: Sequence[Question]) -> Iterator[Problem]:
    cities = {inputs.city.id: _LockedCity(inputs) for inputs in release.lock.cities}
    follows = release.manifest.previous is not None
    for question in questions:
        city, provenance = cities[question.city], question.provenance
        faults = [*city.faults_in_chips(provenance, follows), *city.faults_in_labels(provenance)]
        if provenance.builder.name != question.task:
            faults.append(f"its builder is {provenance.builder.name}, which is not its task")
        if (place := provenance.evidence.place) and place.id != question.city:
            faults.append(f"its city is {question.city}, and that of its evidence {place.id}")
        # Neighbours can share a scene, which then does not tell them apart.
        if not faults and has_ground(chip := provenance.chips[0]):
            patch = ground.footprint(chip.bounds, chip.crs)
            if not city.surroundings.intersects(patch):
                homes = (name for name, other in cities.items() if other.area.intersects(patch))
                faults += [f"its ground is in {name}, and not in {question.city}" for name in homes]
        yield from (Problem(question=question.id, message=fault) for fault in faults[:1])


class _LockedCity:
    def __init__(self, inputs: CityInputs) -> None:
        self._name = inputs.city.id
        self.area = ground.area_of(inputs.city.area)
        box = self.area.envelope
        self.surroundings: shapely.Geometry = box.buffer(box.length / 8)  # A mosaic is a box on a grid of its own.
        self._scenes: dict[str, list[Scene]] = defaultdict(list)
        self._layers: dict[str, list[Layer]] = defaultdict(list)
        for scene in inputs.scenes:
            self._scenes[scene.id].append(scene)
        for layer in inputs.layers:
            self._layers[layer.digest].append(layer)
        self._classes = {name for layer in inputs.layers for name in layer.classes}

    def faults_in_chips(self, provenance: Provenance, follows: bool) -> Iterator[str]:
        chips, later = list(provenance.chips), provenance.evidence.withheld
        if later and (later.scene in self._scenes or not follows):  # A kept prediction can outlive that scene.
            chips.append(later)
        for chip in chips:
            if is_drawn(chip) and chip.scene not in self._scenes:
                yield from self._faults_in_map(chip, provenance.evidence.labels)
            elif lacking := [name for name in (chip.scene, *chip.other_scenes) if name not in self._scenes]:
                yield f"its scene {lacking[0]} is not among those of {self._name} in {LOCK}"
            elif fault := _difference(chip, self._scenes[chip.scene], _OF_A_SCENE):
                yield f"its scene {chip.scene} {fault}"
            elif not any(_is_calibrated_as(chip, scene) for scene in self._scenes[chip.scene]):
                yield f"its scene {chip.scene} has other bands, scales or offsets in {LOCK}"

    def _faults_in_map(self, chip: Chip, labels: Sequence[LabelSource]) -> Iterator[str]:
        layers = [layer for source in labels for layer in self._layers.get(source.digest, ()) if layer.theme == "map"]
        terms = {("drawn", layer.date, layer.license, layer.credit) for layer in layers}
        if (chip.provider, chip.datetime, chip.license, chip.credit) not in terms:
            yield "its map does not have the date, licence and credit of the labels that it was drawn from"

    def faults_in_labels(self, provenance: Provenance) -> Iterator[str]:
        evidence = provenance.evidence
        for source in evidence.labels:
            if source.digest not in self._layers:
                yield f"its labels {source.name} are not among those of {self._name} in {LOCK}"
            elif fault := _difference(source, self._layers[source.digest], _OF_A_LAYER):
                yield f"its layer {source.name} {fault}"
            elif not (evidence.written or _has_its_gap(source, provenance.chips)):
                yield f"its layer {source.name} is not {source.gap_days} days from its image"
        layers = [layer for source in evidence.labels for layer in self._layers.get(source.digest, ())]
        if not evidence.segmented:  # A model may propose objects that no label has.
            if evidence.object_class and evidence.object_class not in self._classes:
                yield f"no labels of {self._name} in {LOCK} have its class, {evidence.object_class}"
            if (evidence.objects or evidence.object_class) and not layers:
                yield "it names no source for its labels"
        is_searched = evidence.segmented and evidence.program  # The model has looked for what the labels lack.
        if evidence.complete and layers and not is_searched and not any(layer.complete for layer in layers):
            yield f"its labels are not complete anywhere in {LOCK}"
        for grid in evidence.grids:
            alike = (one for one in layers if (one.theme, one.legend, one.date) == (grid.theme, grid.legend, grid.date))
            if not any(grid.unit in (None, layer.unit) for layer in alike):
                yield f"its grid of {grid.theme} has the legend, unit and date of none of its labels"


def _difference(stated: Record, locked: Sequence[Record], fields: Sequence[str]) -> str | None:
    """From the most alike of `locked`."""
    by_record = [[name for name in fields if getattr(stated, name) != getattr(one, name)] for one in locked]
    differing, nearest = min(zip(by_record, locked, strict=True), key=lambda pair: len(pair[0]))
    told = (f"has the {name} {getattr(stated, name)!r}, but {getattr(nearest, name)!r} in {LOCK}" for name in differing)
    return next(told, None)


def _is_calibrated_as(chip: Chip, scene: Scene) -> bool:
    locked = {(role, band.scale, band.offset) for role, band in scene.bands.items()}
    return locked >= set(zip(chip.bands, chip.scales, chip.offsets, strict=True))


def _has_its_gap(source: LabelSource, chips: Sequence[Chip]) -> bool:
    """To within a day, since it was measured from the first scene of the chip's mosaic."""
    gaps = [dates.gap_days(source.date, source.date if is_drawn(chip) else chip.datetime) for chip in chips]
    if source.gap_days is None:
        return None in gaps
    return any(gap is not None and abs(gap - source.gap_days) <= 1 for gap in gaps)
