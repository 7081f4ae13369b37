"""From many files of predictions to a leaderboard."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from geoexam.answers.items import Benchmark, Item
from geoexam.answers.marking import Marker
from geoexam.answers.predictions import Predictions
from geoexam.errors import InputError
from geoexam.io.text import counted
from geoexam.scoring.choosing import chosen_items, require_keys
from geoexam.scoring.conventions import convention_hint
from geoexam.scoring.leaderboard.difficulty import level_steps
from geoexam.scoring.leaderboard.files import RESULTS, write_leaderboard
from geoexam.scoring.leaderboard.results import HUMANS, OVERALL, Entrant, Findings, Leaderboard, PairTests
from geoexam.scoring.leaderboard.suspects import FEWEST_MODELS, suspicions
from geoexam.scoring.marksheet import BREAKDOWNS, Examinee, Marksheet, mark_all
from geoexam.scoring.pages import output_folder
from geoexam.scoring.statistics import SIGNIFICANT, Clusters
from geoexam.settings.scoring import ScoringSettings


def leaderboard(
    benchmark: Benchmark,
    models: Mapping[str, Predictions],
    settings: ScoringSettings | None = None,
    *,
    out: str | Path | None = None,
    split: str | None = None,
    level: str | Iterable[str] | None = None,
    humans: Mapping[str, Predictions] | None = None,
    common: bool = False,
    settings_of: Mapping[str, ScoringSettings] | None = None,
) -> Leaderboard:
    """Compares models, given by name. With `out`, it also writes the page, the tables and the figures there.

    A question with no reply scores 0, unless `common` keeps to those that every model replied to. `humans` are scored
    together, on the questions that they were asked. `settings_of` is for models whose boxes are read another way.
    """
    if not models:
        raise InputError("A leaderboard needs the predictions of at least one model.")
    folder = None if out is None else output_folder(out, RESULTS)
    marker = Marker(benchmark, settings or ScoringSettings())
    examinees = [
        Examinee(name, replies, marker.under((settings_of or {}).get(name, marker.settings)))
        for name, replies in models.items()
    ]
    # Whatever the models' convention, a person's boxes are as the page of `sit` writes them.
    as_drawn = marker.under(marker.settings.model_copy(update={"box_scale": "auto", "box_order": "auto"}))
    people = [Examinee(name, replies, as_drawn) for name, replies in (humans or {}).items()]
    items = chosen_items(benchmark, split, level)
    require_keys(items)
    for examinee in (*examinees, *people):
        examinee.unknown_ids(items)
    findings = _findings(benchmark, _answered_by_all(items, examinees) if common else items, examinees, people)
    if folder:
        write_leaderboard(findings, folder)
    return findings.board


def _answered_by_all(items: Sequence[Item], models: Sequence[Examinee]) -> list[Item]:
    shared = [item for item in items if all(item.id in model.predictions.responses for model in models)]
    if not shared:
        raise InputError("No question has a reply from every model. Ask them the same ones, or leave out --common.")
    return shared


def _findings(
    benchmark: Benchmark, items: Sequence[Item], models: Sequence[Examinee], people: Sequence[Examinee]
) -> Findings:
    marked = mark_all(benchmark, items, [*models, *people])
    order = sorted(range(len(models)), key=lambda one: (-marked.scores[:, one].sum(), models[one].name))
    models, of_people = [models[one] for one in order], range(len(models), len(models) + len(people))
    sheet, names = marked.of_examinees(order), [model.name for model in models]
    parts = {OVERALL: {OVERALL: sheet}} | {field: sheet.parts_by(field) for field in BREAKDOWNS}
    tests = {field: PairTests.of(rows) for field, rows in parts.items() if rows}
    overall = tests[OVERALL][OVERALL]
    entrants = [
        Entrant(
            **whole.model_dump(),
            **breakdowns,
            name=model.name,
            overall=whole.score,
            rank=rank,
            unknown_ids=model.unknown_ids(benchmark.items),
            settings=model.marker.settings,
            hint=convention_hint(items, model),
        )
        for model, whole, breakdowns, rank in zip(
            models, sheet.tallies(), sheet.broken_down(), overall.ranks(len(models)), strict=True
        )
    ]
    able = _able(sheet)
    found = suspicions(sheet.of_examinees(able), [names[one] for one in able]) if len(able) >= FEWEST_MODELS else []
    board = Leaderboard(
        questions=len(items),
        models=tuple(entrants),
        humans=_pooled(marked.of_examinees(of_people)),
        differences=tuple(overall.leads(names)),
        level_steps=tuple(level_steps(sheet.of_examinees(able))),
        suspects=tuple(one.id for one in found),
        suspicions=tuple(found),
        notes=tuple(_notes(entrants, len(able))),
    )
    return Findings(board, benchmark, [*models, *people], marked.of_examinees([*order, *of_people]), tests)


def _able(sheet: Marksheet) -> list[int]:
    """The models that beat chance where they gave an answer."""
    answered = sheet.marks["status"] == "answered"
    gains = answered * (sheet.scores - sheet.chance[:, None])
    # It is asked of these questions, not of other cities'.
    found = Clusters([item.unit for item in sheet.items]).differences(gains)
    return np.flatnonzero((found.means > 0) & (found.p_values < SIGNIFICANT)).tolist()


def _pooled(people: Marksheet) -> Entrant | None:
    """With a row for each answer that anyone gave."""
    rows, columns = np.nonzero(people.replied)
    if not len(rows):
        return None
    # Nobody is asked a whole set, so there is no set accuracy.
    items = [people.items[row] for row in rows.tolist()]
    sheet = Marksheet(items, people.marks[rows, columns, None], people.chance[rows], {})
    (whole,), (breakdowns,) = sheet.tallies(), sheet.broken_down()
    return Entrant(**whole.model_dump(), **breakdowns, name=HUMANS, overall=whole.score)


def _notes(models: Sequence[Entrant], able: int) -> Iterable[str]:
    for model in models:
        if model.hint:
            yield model.hint.advice(model.name)
        if model.missing:
            is_sample = 2 * model.missing > model.questions
            yield (
                f"{model.name} has no reply to {counted(model.missing, 'question')}, which score 0."
                + f" Outages account for {model.outages:,}: ask those again." * bool(model.outages)
                + " For a sample, pass --common; for a person's, give the file with --human." * is_sample
            )
        if model.unknown_ids:
            yield f"Ignored {counted(model.unknown_ids, 'prediction')} of {model.name} with an unknown id."
    if not able:
        yield "No model is shown to beat chance, so neither the keys nor the levels were checked."
    elif able < FEWEST_MODELS:
        yield f"No keys were checked: that takes {FEWEST_MODELS} models that beat chance, and here {able} did."
