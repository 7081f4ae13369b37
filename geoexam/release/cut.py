"""`release`: from the cities built so far to a new release folder."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version as installed_version
from pathlib import Path

from geoexam.answers.items import levels_named, no_such_level
from geoexam.builders.across_cities import form_across_cities
from geoexam.builders.candidates import built_batches
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.registry import Task
from geoexam.errors import GeoexamError, InputError
from geoexam.io.locks import in_use
from geoexam.io.text import counted
from geoexam.prompts import load_wording
from geoexam.records import Batch, Level, Question
from geoexam.release import summary
from geoexam.release.blanking import without_withdrawn_ground
from geoexam.release.errata import errata
from geoexam.release.filters import FILTERS, Cut, Filter
from geoexam.release.filters.blind_audit import BlindAudit
from geoexam.release.filters.disputes import DISPUTED, Disputes
from geoexam.release.filters.rebuilt import original_sets
from geoexam.release.filters.review import NOT_REVIEWED
from geoexam.release.finding import Keeping, released_sets
from geoexam.release.folder import Release, open_release, version_key, versions_in
from geoexam.release.locking import lock_of
from geoexam.release.manifest import ERRATA, Manifest, canary_of
from geoexam.release.select import Selection, select
from geoexam.release.sharing import Submit
from geoexam.release.write import write_release
from geoexam.review.verdicts.figures import review_figures
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.provenance import with_reviews
from geoexam.store import to_json
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def cut_release(
    workspace: Workspace,
    version: str,
    *,
    draft: bool = False,
    previous: str | None = None,
    fresh: bool = False,
    level: str | Iterable[str] | None = None,
    elsewhere: AbstractContextManager[Sequence[Submit]] | None = None,
) -> Release:
    """As `geoexam.cut_release`, which starts the workers `elsewhere`. Without them, threads do the work."""
    version_key(version)
    levels = levels_named(level)
    if previous and fresh:
        raise InputError("--from keeps an earlier release's questions and --fresh keeps none. Give one of them.")
    target = workspace.releases / version
    # Held throughout, or two releases cut at once would each follow the same earlier one.
    with in_use(workspace.root, "release"), workspace.locked("release"):
        if target.exists():
            raise InputError(f"The release {version} exists, and is never overwritten. Choose a new version.")
        workspace.raise_format()
        earlier = None if fresh else _earlier(workspace, version, previous)
        with elsewhere or nullcontext(()) as others:
            _cut_into(target, workspace, draft, earlier, levels, others)
    return Release(target)


def _cut_into(
    target: Path,
    workspace: Workspace,
    draft: bool,
    earlier: Release | None,
    levels: tuple[Level, ...],
    elsewhere: Sequence[Submit],
) -> None:
    version = target.name
    cut, quotas = _begin(workspace, version, draft, earlier)
    cut, catalogue, cities = replace(cut, levels=levels, elsewhere=elsewhere), cut.catalogue, cut.cities
    built = {siblings[0].level for batch in cut.batches for siblings in batch.sets}
    if levels and built.union(one.level for one in (earlier.questions if earlier else ())).isdisjoint(levels):
        raise no_such_level(levels, built, "What has been built")
    if not draft and not cut.mender.policy.ledger.verdicts:
        raise _unreviewed(version, "No question has been reviewed")
    filters = [kind(cut) for kind in FILTERS]
    batches, selection = _select(cut, filters, quotas)
    selection = without_withdrawn_ground(selection, cut)
    questions = sorted((one for questions in selection.sets for one in questions), key=lambda one: (one.task, one.id))
    if not questions and NOT_REVIEWED in selection.reasons.values():
        raise _unreviewed(version, "Review has not yet admitted a whole set of questions")
    if not questions and DISPUTED in selection.reasons.values():
        raise GeoexamError("The keys of the questions built so far are disputed. Review them: `geoexam review push`.")
    if not questions:
        raise GeoexamError(
            "The cities built so far gave no question to release. `geoexam build` says why, task by task."
        )
    questions = with_reviews(questions, cut.mender)
    counts = summary.count(questions)
    funnels = summary.funnels(batches, selection, counts)
    manifest = Manifest(
        name=workspace.settings.benchmark.name,
        version=version,
        draft=draft,
        canary=earlier.manifest.canary if earlier else canary_of(workspace.settings.benchmark.name),
        previous=earlier.manifest.version if earlier else None,
        levels=levels or None,
        geoexam_version=installed_version("geoexam"),
        settings=workspace.settings.model_dump(mode="json", include={"benchmark", "build", "rules"})
        | {"quotas": quotas, "review": workspace.settings.review.model_dump(exclude={"url"})},
        splits_by_city=any(inputs.city.split for inputs in cities),
        counts=counts,
        funnel=funnels,
        shortfalls=summary.shortfalls(batches, quotas, funnels, workspace.settings.build, cities),
        gates={name: gate for each in filters for name, gate in each.gates(questions).items()},
        licences=summary.licences(questions),
        review=review_figures(cut.mender.policy, cut.mender.questions, questions),
    )
    lock = lock_of(cut, questions)
    more_files = {name: content for each in filters for name, content in each.files().items()}
    if earlier and (changes := errata(version, earlier, questions, selection.reasons, cut.mender)):
        more_files[ERRATA] = to_json(changes, indent=1).encode()
    log.info("Writing %s", counted(len(questions), "question"))
    write_release(
        target, manifest, lock, questions, catalogue, cut.locate, more_files, cut.workers, earlier, workspace.store
    )


@dataclass(frozen=True)
class Preview:
    """What a release would hold if review accepted all that is still open."""

    questions: list[Question]
    batches: list[Batch]
    mender: Mender
    keeping: Keeping


def preview(workspace: Workspace) -> Preview:
    versions = versions_in(workspace.releases)
    latest = Release(workspace.releases / versions[-1]) if versions else None
    cut, quotas = _begin(workspace, f"{version_key(versions[-1])[0] + 1 if versions else 1}.0.0", True, latest)
    # The audit is slow, and judges the questions that review leaves. What is disputed is for review to settle.
    filters = [kind(cut) for kind in FILTERS if kind not in (BlindAudit, Disputes)]
    batches, selection = _select(cut, filters, quotas)
    return Preview([one for siblings in selection.sets for one in siblings], batches, cut.mender, cut.keeping)


def _begin(workspace: Workspace, version: str, draft: bool, earlier: Release | None) -> tuple[Cut, dict[str, int]]:
    catalogue = load_catalogue(workspace.root)
    quotas = {name: task.size for name, task in catalogue.tasks.items()}
    quotas |= {catalogue.pick([name])[0].name: quota for name, quota in workspace.settings.quotas.items()}
    if not (built := list(built_batches(workspace))):
        raise GeoexamError("No city has been built. Run `geoexam build` first.")
    cities, batches = [inputs for inputs, _ in built], [batch for _, own in built for batch in own]
    return Cut(workspace, version, draft, catalogue, cities, batches, earlier), quotas


def _unreviewed(version: str, cause: str) -> GeoexamError:
    return GeoexamError(
        f"{cause}, so {version} cannot be a final release. Use `geoexam review push`, `pull` and `status`; "
        f"or `geoexam release {version} --draft`, which admits unreviewed questions, marked so."
    )


def _select(cut: Cut, filters: Sequence[Filter], quotas: Mapping[str, int]) -> tuple[list[Batch], Selection]:
    """The cities' batches with those formed across cities, all as review has left them, and what is chosen.

    Released sets go first, and then those that experts or a writer have been spent on.
    """
    exclusions, mender = [each.exclude for each in filters], cut.mender
    released = list(released_sets(cut.earlier)) if cut.earlier else []
    originals, in_use = original_sets(cut), cut.keeping.in_use
    carried = cut.carrier.carry([*in_use, *released, *originals])
    batches = cut.carrier.batches
    earlier_sets = [lineage.now for lineage in carried[len(in_use) :]]
    kept_sets = [lineage.now for lineage in carried[: len(in_use)] if not lineage.broken]
    offered = [*earlier_sets, *kept_sets, *(siblings for batch in batches for siblings in batch.sets)]
    for each in filters:
        each.prepare([siblings for siblings in offered if not mender.lineage_of(siblings[0]).broken])
    kept = [
        one
        for siblings in earlier_sets
        if not any(exclude(one) for exclude in exclusions for one in siblings)
        for one in siblings
    ]
    dealt = (lineage for lineage in carried[: len(in_use)] if lineage.broken not in mender.outdated.values())
    kept += [one for lineage in dealt for content, one in lineage.history.items() if content not in mender.outdated]
    kept += [one for one in mender.questions if mender.policy.ledger.withdrawal_of(one)]
    across = []
    for task, own in _across_cities(cut):
        wording = load_wording(cut.workspace.root, task.name, task.stems)
        taken = {one.images[0] for one in kept if one.task == task.name}
        across.append(mender.mend_batch(form_across_cities(task, wording, own, taken)))
    for each in filters:
        each.prepare([siblings for batch in across for siblings in batch.sets])
    batches += across
    selection = select(batches, quotas, [*earlier_sets, *kept_sets], exclusions)
    for each in filters:
        selection = selection.without(each.prune([one for siblings in selection.sets for one in siblings]))
    return batches, selection


def _earlier(workspace: Workspace, version: str, named: str | None) -> Release | None:
    older = [name for name in versions_in(workspace.releases) if version_key(name) < version_key(version)]
    if named:
        return open_release(named, workspace.root)
    return Release(workspace.releases / older[-1]) if older else None


def _across_cities(cut: Cut) -> Iterator[tuple[Task, list[Batch]]]:
    for task in cut.catalogue.pick(()):
        if own := [batch for batch in cut.batches if batch.task == task.name and batch.singles]:
            yield task, own
