"""A leaderboard as CSV files, in shares from 0 to 1, and as LaTeX tables, in percent."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from geoexam.scoring.leaderboard.difficulty import difficulties, discriminations
from geoexam.scoring.leaderboard.results import OVERALL, Findings, Leaderboard
from geoexam.scoring.marksheet import BREAKDOWNS, Tally
from geoexam.store import to_json

_COLUMNS_A_TABLE = 6
_HEADING_WIDTH = 12
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # At the start of a row, each would be read as part of `\\`.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}
_MEASURES = ("score", "chance", "macro", "macro_chance", "set_accuracy", "questions", "unparsed", "missing")


def tables(findings: Findings) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    board = findings.board
    for field in (OVERALL, *board.fields):
        header = ["model", field, "rank", *_MEASURES, "low", "high", "macro_low", "macro_high"]
        yield f"tables/{field}.csv", _csv(header, _tally_rows(findings, field))
        yield f"tables/{field}.tex", _overall_latex(board) if field == OVERALL else _breakdown_latex(findings, field)
    header = ["by", "group", "model", "other", "difference", "low", "high", "p_value", "p_corrected", "is_real"]
    yield "differences.csv", _csv(header, _difference_rows(findings))
    header = ["id", *BREAKDOWNS, "siblings", "chance", "replies", "difficulty", "discrimination", "suspect"]
    yield "questions.csv", _csv(header, _question_rows(findings))
    yield "scores.csv", _csv(["id", "model", "score", "status", "answer"], _score_rows(findings))


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run it as a formula.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, float):
        return f"{value:.6g}" if value == value else None
    return _cell(to_json(value)) if isinstance(value, tuple) else value


def _tally_rows(findings: Findings, field: str) -> Iterator[list[Any]]:
    ranks = findings.ranks(field)
    for place, entrant in enumerate(findings.board.entrants):
        for name, tally in entrant.tallies_by(field).items():
            rank, measures = entrant.rank and ranks[name][place], (getattr(tally, one) for one in _MEASURES)
            yield [entrant.name, name, rank, *measures, *tally.interval, *tally.macro_interval]


def _difference_rows(findings: Findings) -> Iterator[list[Any]]:
    names = [model.name for model in findings.board.models]
    for field, groups in findings.tests.items():
        for group, tests in groups.items():
            for one in tests.leads(names):
                test = (one.p_value, one.p_corrected, one.is_real)
                yield [field, group, one.model, one.other, one.difference, *one.interval, *test]


def _question_rows(findings: Findings) -> Iterator[list[Any]]:
    sheet, suspects = findings.models_sheet, {one.id: one.probability for one in findings.board.suspicions}
    measures = (sheet.chance, sheet.replied.sum(axis=1), difficulties(sheet), discriminations(sheet))
    for item, *measured in zip(sheet.items, *(one.tolist() for one in measures), strict=True):
        yield [
            item.id,
            *(getattr(item, field) for field in BREAKDOWNS),
            item.siblings,
            *measured,
            suspects.get(item.id),
        ]


def _score_rows(findings: Findings) -> Iterator[list[Any]]:
    models = len(findings.board.models)
    for item, marks in zip(findings.sheet.items, findings.sheet.marks[["score", "status", "answer"]], strict=True):
        for column, (examinee, (score, status, answer)) in enumerate(
            zip(findings.examinees, marks.tolist(), strict=True)
        ):
            if column < models or status != "missing":
                yield [item.id, examinee.name, score, status, answer]


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _percent(share: float | None) -> str:
    return "--" if share is None else f"{100 * share:.1f}"


def _ranked(score: float, best: float, rank: int) -> str:
    return rf"\textbf{{{_percent(score)}}}" if score == best else _percent(score) + r"\rlap{$^\dagger$}" * (rank > 1)


def _overall_latex(board: Leaderboard) -> str:
    def row(name: str, rank: int | None, tally: Tally) -> list[str]:
        interval = "{}--{}".format(*map(_percent, tally.interval))
        scores = [_percent(tally.score), interval, _percent(tally.macro), _percent(tally.set_accuracy)]
        return [_escaped(name), str(rank or "--"), *scores, f"{tally.unparsed:,}", f"{tally.missing:,}"]

    first = board.models[0]
    rows = [row(one.name, one.rank, one) for one in board.entrants]
    chance = ["Chance", "", _percent(first.chance), "", _percent(first.macro_chance), "", "", ""]
    header = ["Model", "Rank", "Micro", r"95\% interval", "Macro", "Sets", "Unparsed", "Missing"]
    caption = (
        rf"Scores (\%) on {board.questions:,} questions: the mean of the questions (micro) and of the tasks (macro), "
        "and the share of sibling sets with every question right. A model's rank is 1 more than the number that are "
        "significantly better (Holm-corrected $p < 0.05$)."
    )
    caption += f" Humans gave {board.humans.questions:,} answers." if board.humans else ""
    return _table(header, rows[: len(board.models)], [*rows[len(board.models) :], chance], caption)


def _breakdown_latex(findings: Findings, field: str) -> str:
    board, ranks = findings.board, findings.ranks(field)
    groups, parts = list(ranks), []
    for start in range(0, len(groups), _COLUMNS_A_TABLE):
        names = groups[start : start + _COLUMNS_A_TABLE]
        rows = [[_escaped(model.name)] for model in board.models]
        for name in names:
            scores = [model.by(field)[name].score for model in board.models]
            for row, score, rank in zip(rows, scores, ranks[name], strict=True):
                row.append(_ranked(score, max(scores), rank))
        tallies = [board.models[0].by(field)[name] for name in names]
        below = [["Chance", *(_percent(one.chance) for one in tallies)]]
        below += [["Questions", *(f"{one.questions:,}" for one in tallies)]]
        if board.humans:
            asked = (board.humans.by(field).get(name) for name in names)
            below.insert(0, [board.humans.name, *(_percent(one.score if one else None) for one in asked)])
        caption = rf"Scores (\%) by {field}{', continued' * bool(start)}. Bold: the highest. "
        caption += r"$\dagger$: significantly below another model (Holm-corrected $p < 0.05$)."
        parts.append(_table(["Model", *map(_heading, names)], rows, below, caption))
    return "\n".join(parts)


def _heading(name: str) -> str:
    lines = textwrap.wrap(re.sub("[_/]", " ", name), _HEADING_WIDTH, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(rf"\strut {_escaped(line)}" for line in lines) + "}"


def _table(header: list[str], rows: list[list[str]], below: list[list[str]], caption: str) -> str:
    def lines(some: list[list[str]]) -> list[str]:
        return [" & ".join(row) + r" \\" for row in some]

    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}\smallskip",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            *(r"\toprule", *lines([header]), r"\midrule", *lines(rows), r"\midrule", *lines(below), r"\bottomrule"),
            r"\end{tabular}",
            "\\end{table*}\n",
        ]
    )
