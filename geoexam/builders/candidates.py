"""What has been built in a workspace, and under which keys its candidates lie in the store."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.effort import most_sets
from geoexam.builders.fingerprints import RUNNERS
from geoexam.builders.generate import Recipe
from geoexam.builders.gpt_collaboration.writing import Writing
from geoexam.builders.model_assisted.assisting import assists
from geoexam.builders.model_assisted.weights import Weights, find_weights
from geoexam.builders.proposals import interleave
from geoexam.builders.registry import Task
from geoexam.cities import list_cities
from geoexam.errors import GeoexamError
from geoexam.prompts import load_vocabulary, load_wording
from geoexam.records import Batch, CityInputs, Question, Record, Single
from geoexam.sources.inputs import is_current
from geoexam.store import checksum, digest, is_intact, read_record, write_record
from geoexam.workspace import Workspace

_READERS = ThreadPoolExecutor(8, "checksum")
"""Evidence is many small files, and a disk serves several at once."""


class BuiltCity(Record):
    inputs: CityInputs
    tasks: tuple[str, ...]


class _Receipt(Record):
    """Written after a batch, so that it can be counted and checked without being parsed."""

    outline: Batch
    """With each set left empty, and no singles or spares."""
    checksum: int
    evidence: dict[str, int]
    """The checksum of each file."""
    size: int = 0
    """Of the batch and its evidence together."""


class CandidateStore:
    """One city's candidates, for its inputs and the workspace's present settings, wording and code."""

    def __init__(self, workspace: Workspace, inputs: CityInputs) -> None:
        self.workspace, self.inputs = workspace, inputs
        self.catalogue = load_catalogue(workspace.root)
        self.vocabulary = load_vocabulary(workspace.root)
        self._wording = cache(partial(load_wording, workspace.root))  # All programs share one long file.
        self.writing = Writing(workspace)
        settings = workspace.settings
        self._build = settings.build.of_city(inputs.city.id)
        self._intact: set[tuple[Path, int]] = set()
        """Many tasks rest on one mosaic, which is read once."""
        self._shared = digest(
            inputs.model_dump(mode="json", exclude={"city": {"reason"}, "missing": True}),
            self.vocabulary,
            settings.rules,
            None if inputs.city.split else settings.benchmark.dev_share,
        )

    def recipe(self, task: Task) -> Recipe:
        settings = self.workspace.settings
        wording = self._wording(task.wording, task.stems)
        sets, _ = most_sets(task.name, self.inputs.city.id, settings.build, self.inputs)
        return Recipe(task, wording, self.catalogue.checks, sets, settings.benchmark.dev_share)

    def is_assisted(self, task: Task) -> bool:
        return assists(self.workspace.settings.sam, task, self.inputs)

    @cached_property
    def weights(self) -> Weights:
        return find_weights(self.workspace.settings.sam, self.workspace.root)

    def _key(self, task: Task) -> str:
        choices = self.workspace.settings.sam.model_dump(exclude={"device", "weights"})
        if self.is_assisted(task):
            forms = ("objects", "outlined") if task.about_objects else ("assisted",)
            return digest(*(self._common_key(task, form) for form in forms), self.weights.described, choices)
        return self._common_key(task, "objects" if task.about_objects else "programs" if task.families else "labels")

    def _common_key(self, task: Task, form: str) -> str:
        return digest(self.key_of(task, RUNNERS[form]), self.recipe(task).wording)

    def key_of(self, task: Task, runner: str) -> str:
        """Of what the module `runner` makes of a task in this city."""
        sets, _ = most_sets(task.name, self.inputs.city.id, self.workspace.settings.build, self.inputs)
        build = self._build.of_task(task.name).model_dump(exclude={"cities_for_a_quota"}) | {"sets_per_task": sets}
        return digest(self._shared, build, task.name, task.version, self.catalogue.code_of(task, runner))

    def _written_keys(self, task: Task) -> list[str]:
        common = self._common_key(task, "written")
        return [digest(common, key) for key in self.writing.keys(task, self.inputs.city.id)]

    def lacks(self, task: Task) -> str | None:
        """What would enable a task that can run in none of its forms."""
        return None if self.is_assisted(task) else self.writing.lacks(task, self.inputs)

    def get(self, task: Task) -> Batch | None:
        """The task's candidates in all its forms. None if some have yet to be made."""
        computed, written = self.computed(task), self.written(task)
        if computed is None or written is None:
            return None
        if written.skipped or computed.skipped:
            return written if task.format == "written" or not written.skipped else computed
        sets = tuple(interleave([written.sets, computed.sets]))
        return computed.model_copy(update={"sets": sets, "funnel": computed.funnel + written.funnel})

    def computed(self, task: Task) -> Batch | None:
        if task.format == "written":
            return self._skipped(task, "has no computed form")
        if (lacking := task.lacks(self.inputs)) and not self.is_assisted(task):
            return self._skipped(task, lacking)
        return self._stored(self._key(task))

    def written(self, task: Task) -> Batch | None:
        if not self.writing.writes(task, self.inputs):
            return self._skipped(task, self.writing.lacks(task, self.inputs) or "is not written by a model")
        return next(filter(None, map(self._stored, self._written_keys(task))), None)

    def put_written(self, task: Task, batch: Batch) -> None:
        self._put(self._written_keys(task)[-1], batch)

    def _skipped(self, task: Task, why: str) -> Batch:
        return Batch(city=self.inputs.city.id, task=task.name, skipped=why)

    def _stored(self, key: str) -> Batch | None:
        return read_record(self._file(key), Batch) if self._receipt(key) else None

    def _file(self, key: str) -> Path:
        return self.workspace.store.path("candidates", f"{key}.batch.json")

    def _receipt(self, key: str) -> _Receipt | None:
        """None also where the batch or a file of its evidence is missing or damaged, so that it is made again."""
        store = self.workspace.store
        if (receipt := store.get("candidates", key, _Receipt)) is None:
            return None
        files = {store.evidence(name): expected for name, expected in receipt.evidence.items()}
        files[self._file(key)] = receipt.checksum
        return receipt if self._holds(store.path("candidates", f"{key}.json"), receipt, files) else None

    def _holds(self, path: Path, receipt: _Receipt, files: dict[Path, int]) -> bool:
        """Reads every file. The receipt is dated by the check, or removed, for those who go by dates."""
        unread = dict(files.items() - self._intact)
        if is_whole := all(_READERS.map(is_intact, unread, unread.values())):
            self._intact.update(unread.items())
        with suppress(OSError):
            os.utime(path) if is_whole else path.unlink()
        return is_whole

    def put(self, task: Task, batch: Batch) -> None:
        self._put(self._key(task), batch)

    def _put(self, key: str, batch: Batch) -> None:
        store = self.workspace.store
        held: list[Question | Single] = [*(one for siblings in batch.sets for one in siblings), *batch.singles]
        names = {name for one in (*held, *(spare.single for spare in batch.spares)) for name in one.provenance.files}
        evidence = {name: checksum(store.evidence(name)) for name in sorted(names)}
        write_record(file := self._file(key), batch)
        outline = batch.model_copy(update={"sets": ((),) * len(batch.sets), "singles": (), "spares": ()})
        size = sum(one.stat().st_size for one in (file, *map(store.evidence, evidence)))
        store.put("candidates", key, _Receipt(outline=outline, checksum=checksum(file), evidence=evidence, size=size))


class CandidateCounts(CandidateStore):
    """The same batches with each set left empty: enough to count them, and far quicker to read."""

    def _stored(self, key: str) -> Batch | None:
        return receipt.outline if (receipt := self._receipt(key)) else None

    def _holds(self, path: Path, receipt: _Receipt, files: dict[Path, int]) -> bool:
        """Files that were not written since they were last checked go unread. A release reads them all."""
        with suppress(FileNotFoundError):
            found, checked_ns = [one.stat() for one in files], path.stat().st_mtime_ns
            if sum(one.st_size for one in found) == receipt.size and all(one.st_mtime_ns < checked_ns for one in found):
                return True
        return super()._holds(path, receipt, files)


def built_city(workspace: Workspace, city_id: str) -> BuiltCity | None:
    return read_record(_path(workspace, city_id), BuiltCity)


def built_batches(workspace: Workspace, strict: bool = True) -> Iterator[tuple[CityInputs, list[Batch]]]:
    """Each city that has been built, in order of id. One that is out of date is refused, or else passed over."""
    for city in sorted(list_cities(workspace), key=lambda city: city.id):
        if not _path(workspace, city.id).exists():
            continue
        if (built := built_city(workspace, city.id)) and is_current(workspace, city, built.inputs):
            stored = CandidateStore(workspace, built.inputs)
            found = [stored.get(task) for name in built.tasks if (task := stored.catalogue.tasks.get(name))]
            if all(found):
                yield built.inputs, list(filter(None, found))
                continue
        if not strict:
            continue
        raise GeoexamError(
            f"The sources, settings or wording of {city.name} have changed since it was built, or its stored "
            f"questions are gone or damaged. Run `geoexam build --city {city.id}` first, or, if it can no longer be "
            "built, remove it from cities.geojson."
        )


def mark_built(workspace: Workspace, inputs: CityInputs, tasks: list[Task]) -> None:
    with workspace.locked("built"):
        earlier = built_city(workspace, inputs.city.id)
        names = sorted({*(earlier.tasks if earlier else ()), *(task.name for task in tasks)})
        if (built := BuiltCity(inputs=inputs, tasks=tuple(names))) != earlier:
            write_record(_path(workspace, inputs.city.id), built)


def _path(workspace: Workspace, city_id: str) -> Path:
    return workspace.root / "data" / "built" / f"{city_id}.json"
