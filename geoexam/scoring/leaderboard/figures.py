"""A leaderboard's figures, at the size at which a paper prints them. Each can be read in grey."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geoexam.scoring.leaderboard.results import Leaderboard

_WIDTH_IN, _ROW_IN = 6.5, 0.17
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,
    "savefig.dpi": 300,
}
_MODEL, _HUMAN, _QUIET = "#1f5fa8", "#b3540a", "#555555"


def figures(board: Leaderboard) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content."""
    drawings = {"overall": _overall, "tasks": _tasks} | ({"levels": _levels} if board.models[0].levels else {})
    for name, draw in drawings.items():
        files = {"pdf": io.BytesIO(), "png": io.BytesIO()}
        with matplotlib.rc_context(_STYLE):
            figure = draw(board)
            figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")
            figure.savefig(files["png"], format="png")
        yield from ((f"figures/{name}.{format}", file.getvalue()) for format, file in files.items())


def _overall(board: Leaderboard) -> Figure:
    figure = Figure((_WIDTH_IN, 0.95 + _ROW_IN * len(board.entrants)), layout="constrained")
    micro, macro = figure.subplots(1, 2, sharey=True)
    first = board.models[0]
    _dots(micro, board, [(one.score, *one.interval) for one in board.entrants], first.chance, "Mean of the questions")
    _dots(
        macro,
        board,
        [(one.macro, *one.macro_interval) for one in board.entrants],
        first.macro_chance,
        "Mean of the tasks",
    )
    figure.supxlabel("Score (%), with 95% interval. Dashed: chance", fontsize=8)
    return figure


def _levels(board: Leaderboard) -> Figure:
    levels = board.models[0].levels
    figure = Figure((_WIDTH_IN, 0.95 + _ROW_IN * len(board.entrants)), layout="constrained")
    for axes, (name, level) in zip(
        figure.subplots(1, len(levels), sharey=True, squeeze=False)[0], levels.items(), strict=True
    ):
        tallies = (one.levels.get(name) for one in board.entrants)
        scores = [(one.score, *one.interval) if one else (np.nan,) * 3 for one in tallies]
        _dots(axes, board, scores, level.chance, f"{name.capitalize()} (n = {level.questions:,})")
    figure.supxlabel("Score (%), with 95% interval. Dashed: chance", fontsize=8)
    return figure


def _dots(axes: Axes, board: Leaderboard, scores: Sequence[tuple[float, ...]], chance: float, title: str) -> None:
    """A row for each entrant, from its score and the ends of its interval."""
    values, lows, highs = 100 * np.array(scores).T
    rows, models = np.arange(len(values)), len(board.models)
    for some, colour, marker in ((slice(models), _MODEL, "o"), (slice(models, None), _HUMAN, "D")):
        axes.hlines(rows[some], lows[some], highs[some], colour, linewidth=1.2)
        axes.plot(values[some], rows[some], marker, color=colour, markersize=3.5, clip_on=False, in_layout=False)
    axes.axvline(100 * chance, color=_QUIET, linestyle="--", linewidth=0.8)
    axes.set_yticks(rows, [one.name for one in board.entrants])
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xticks=range(0, 101, 25), title=title, axisbelow=True)
    axes.grid(color="#e6e6e6", linewidth=0.5)
    axes.tick_params(axis="y", length=0)


def _tasks(board: Leaderboard) -> Figure:
    tasks = board.models[0].tasks
    columns = [[one.tasks[task].score if task in one.tasks else np.nan for task in tasks] for one in board.entrants]
    values = 100 * np.array([*columns, [tally.chance for tally in tasks.values()]]).T
    names = [*(one.name for one in board.entrants), "Chance"]
    width = min(_WIDTH_IN, 3.2 + 0.35 * len(names))
    figure = Figure((width, 0.9 + 0.055 * max(map(len, names)) + _ROW_IN * len(tasks)), layout="constrained")
    axes = figure.subplots()
    cells = axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.3)
    axes.axvline(len(board.models), color="white", linewidth=3)
    size = min(7.0, 160 / len(names))
    for (row, column), value in np.ndenumerate(values) if size >= 5 else ():  # Smaller figures cannot be read.
        text, colour = "–" if np.isnan(value) else f"{value:.0f}", "white" if value > 62 else "black"
        axes.text(column + 0.5, row + 0.52, text, color=colour, size=size, ha="center", va="center", in_layout=False)
    labels = [f"{task.replace('_', ' ')} ({tally.questions:,})" for task, tally in tasks.items()]
    axes.set_yticks(np.arange(len(tasks)) + 0.5, labels, size=7)
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90, size=7)
    axes.invert_yaxis()
    axes.tick_params(length=0, top=True, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    figure.colorbar(cells, label="Score (%)", location="bottom", fraction=0.04, pad=0.01, aspect=30, shrink=0.8)
    return figure
