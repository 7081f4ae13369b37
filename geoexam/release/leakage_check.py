"""`leakage check`: what a release would leave out, or what an existing one holds."""

from pathlib import Path

from geoexam.builders.candidates import built_batches
from geoexam.errors import GeoexamError, InputError
from geoexam.qc.leakage import rules
from geoexam.qc.leakage.compare import LeakageComparison
from geoexam.qc.leakage.page import write_page
from geoexam.qc.leakage.training_sets import TrainingSet, list_training_sets
from geoexam.records import Question, Record, Single
from geoexam.release.folder import Release
from geoexam.workspace import Workspace


class Finding(Record):
    question: str | None
    """None for an image whose question is worded only when a release forms its set."""
    city: str
    by: str
    """ground, pixels, time, text or split."""
    training_set: str | None = None
    item: str | None = None
    """The training image or footprint; for text, the question that it repeats."""


class Checked(Record):
    training_sets: tuple[TrainingSet, ...]
    questions: int
    matched: int
    chips: int
    not_checkable: int
    """Chips too plain to be recognised by their pixels."""
    matches: tuple[Finding, ...]
    page: Path
    only_shared: int = 0
    """Wide satellite views that share ground with a set, but no acquisition. They stay."""


def check_leakage(workspace: Workspace, release: Release | None = None) -> Checked:
    """Of a release, or else of all the candidates built so far."""
    if not (sets := list_training_sets(workspace)):
        raise InputError("No training set is registered. Add one with `geoexam leakage add NAME PATH`.")
    asked: list[Question | Single] = list(release.questions) if release else _candidates(workspace)
    comparison = LeakageComparison(workspace, sets, release.path if release else workspace.store.evidence)
    comparison.add(chip for one in asked for chip in one.provenance.chips)
    questions = [one for one in asked if isinstance(one, Question)]
    repeated, in_both = rules.repeats(questions), set(rules.dev_on_test_ground(questions))
    findings = [_findings(one, comparison, repeated, in_both) for one in asked]
    page = workspace.root / "leakage" / "check.html"
    write_page(page, f"release {release.manifest.version}" if release else "all candidates", comparison, asked)
    return Checked(
        training_sets=sets,
        questions=len(asked),
        matched=sum(map(bool, findings)),
        chips=len(comparison.chips),
        not_checkable=len(comparison.plain),
        matches=[finding for own in findings for finding in own],
        page=page,
        only_shared=len(set().union(*comparison.only_shared.values())),
    )


def _findings(
    one: Question | Single, comparison: LeakageComparison, repeated: dict[str, str], in_both: set[str]
) -> list[Finding]:
    name = one.id if isinstance(one, Question) else None
    found: list[tuple[str, str | None, str | None]] = []
    for match in comparison.matches(one.provenance.chips):
        found += [("pixels", match.training_set, match.found.image)] if match.found else []
        found += [("ground", match.training_set, match.overlap.name)] if match.overlap else []
    if rules.too_early(one.provenance.chips, comparison.workspace.settings.leakage.earliest):
        found.append(("time", None, None))
    if name in repeated:
        found.append(("text", None, repeated[name]))
    if name in in_both:
        found.append(("split", None, None))
    return [
        Finding(question=name, city=one.city, by=by, training_set=training_set, item=item)
        for by, training_set, item in dict.fromkeys(found)
    ]


def _candidates(workspace: Workspace) -> list[Question | Single]:
    asked: list[Question | Single] = []
    for batch in (batch for _, batches in built_batches(workspace) for batch in batches):
        asked += [*(one for siblings in batch.sets for one in siblings), *batch.singles]
    if not asked:
        raise GeoexamError("There is no question to check. Run `geoexam build` first, or name a release.")
    return asked
