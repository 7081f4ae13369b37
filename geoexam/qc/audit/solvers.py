"""Solvers that never see an image. Each is cross-validated by leaving out one sibling set at a time.

The test trains every solver again for each of thousands of random keys. So the learners are linear in the keys,
and all folds of all draws come from a few sparse products.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse

from geoexam.answers.items import Item, blind_prompt_of
from geoexam.answers.open_keys import hits, open_keys
from geoexam.answers.replies import chosen
from geoexam.qc.audit import cues
from geoexam.qc.audit.paper import Keys, Paper, Solver, boxes_hit, top_option

Ask = Callable[[str], str]
"""A language model: a prompt in, its reply out."""

_NEIGHBOURS = 3
_PAIRS_AT_ONCE = 250_000


def solvers_for(paper: Paper, ask: Ask | None = None, teachers: np.ndarray | None = None) -> dict[str, Solver]:
    """Those that have something to go on. They learn only from the questions marked in `teachers`, if it is given."""
    teachers = np.ones(len(paper.items), bool) if teachers is None else teachers
    if paper.is_open:
        return _open_solvers(paper, ask, teachers)
    if not paper.is_choice:
        return {"blanks_from_stem" if paper.is_text else "box_from_stem": _nearest(paper, _stems(paper), teachers)}
    # On a perfect set any reader of text scores chance and learns nothing, whatever the draw.
    open_rows = np.flatnonzero(~paper.is_perfect)
    found: dict[str, Solver | None] = {
        name: _on_rows(paper, open_rows, reader, teachers) for name, reader in cues.OF_TEXT.items()
    }
    found |= {name: _learner(paper, reader(paper), teachers) for name, reader in cues.OF_METADATA.items()}
    if ask:
        found["language_model"] = _language_model(paper, ask)
    return {name: solver for name, solver in found.items() if solver}


def _open_solvers(paper: Paper, ask: Ask | None, teachers: np.ndarray) -> dict[str, Solver]:
    found = {"answer_from_stem": _nearest(paper, _stems(paper), teachers)}
    for name, reader in cues.OF_METADATA.items():
        # Each stays among questions that ask for the same kind of answer.
        seen = [(*own, item.rule) for (own,), item in zip(reader(paper), paper.items, strict=True)]
        if len({facts[:-1] for facts in seen}) > 1:
            found[name] = _nearest(paper, seen, teachers)
    if ask:
        replies = {prompt: ask(prompt) for prompt in dict.fromkeys(map(blind_prompt_of, paper.items))}
        guesses = open_keys(paper.items, [replies[blind_prompt_of(item)] for item in paper.items])[..., None]
        found["language_model"] = lambda keys: hits(keys, guesses)
    return found


def _stems(paper: Paper) -> list[tuple[Hashable, ...]]:
    return [tuple(cues.words(item.stem)) for item in paper.items]


def _on_rows(paper: Paper, rows: np.ndarray, reader: cues.Reader, teachers: np.ndarray) -> Solver | None:
    if len(rows) == len(paper.items):
        return _learner(paper, reader(paper), teachers)
    part = Paper([paper.items[row] for row in rows])
    inner = _learner(part, reader(part), teachers[rows]) if len(rows) else None

    def solve(keys: Keys) -> np.ndarray:
        credit = np.repeat(paper.chance[:, None], keys.shape[2], axis=1)
        if inner:
            credit[rows] = inner(keys[rows, : part.widths.max()])
        return credit

    return solve


def _learner(paper: Paper, seen: Iterable[Sequence[cues.Cues]], teachers: np.ndarray) -> Solver | None:
    """A cue weighs by how far options that have it are right more often than chance, in standard deviations."""
    width = paper.offered.shape[1]
    padded = (one for options in seen for one in (*options, *[{}] * (width - len(options))))
    matrix, names = _matrix(padded)
    strengths = matrix.tocoo()
    rows, columns, values = strengths.row, strengths.col, strengths.data
    in_set = np.unique(paper.sets[rows // width] * strengths.shape[1] + columns, return_inverse=True)[1]
    taught = values**2 * teachers[rows // width]
    elsewhere = np.bincount(columns, taught)[columns] - np.bincount(in_set, taught)[in_set]
    useful = elsewhere > 1e-6
    rows, values, elsewhere = rows[useful], values[useful], elsewhere[useful]
    weights = _beyond_baselines(values / np.sqrt(elsewhere + 1), elsewhere, rows, columns[useful], names)
    if not weights.any():
        return None

    def by(index: np.ndarray, data: np.ndarray) -> sparse.csr_array:
        compact = np.unique(index[useful], return_inverse=True)[1]
        return sparse.csr_array((data, (rows, compact)), (strengths.shape[0], compact.max() + 1), np.float32)

    lessons = values * teachers[rows // width]
    learn, apply = by(columns, lessons).T.tocsr(), by(columns, weights)
    from_own_set = by(in_set, weights) @ by(in_set, lessons).T
    expected = (paper.chance[:, None] * paper.offered)[..., None]

    def solve(keys: Keys) -> np.ndarray:
        surprise = (keys - expected).reshape(-1, keys.shape[2])
        scores = apply @ (learn @ surprise)
        scores -= from_own_set @ surprise
        return top_option(scores.reshape(keys.shape), keys, paper.offered)

    return solve


def _beyond_baselines(
    weights: np.ndarray, counts: np.ndarray, rows: np.ndarray, columns: np.ndarray, names: Sequence[Hashable]
) -> np.ndarray:
    """Takes from crossed cues what the option's place or text tells alone.

    Otherwise a task where "Yes" is always right would seem to leak through its ids and file names too.
    """
    numbers: dict[Hashable, int] = {}
    crossed = [name if isinstance(name, cues.Crossed) else None for name in names]
    sides = np.array([numbers.setdefault(name and name.side, len(numbers)) for name in crossed], int)[columns]
    is_baseline = np.array([name is not None and name.fact is None for name in crossed], bool)[columns]
    group = np.unique(rows.astype(np.int64) * len(numbers) + sides, return_inverse=True)[1]
    return np.where(is_baseline, -np.bincount(group, weights * counts * ~is_baseline)[group] / counts, weights)


def _matrix(rows: Iterable[cues.Cues]) -> tuple[sparse.csr_array, list[Hashable]]:
    """With the name of each column."""
    numbers: dict[Hashable, int] = {}
    columns: list[int] = []
    values: list[float] = []
    starts = [0]
    for row in rows:
        columns += [numbers.setdefault(name, len(numbers)) for name in row]
        values += row.values()
        starts.append(len(columns))
    return sparse.csr_array((values, columns, starts), (len(starts) - 1, max(len(numbers), 1)), float), list(numbers)


def _language_model(paper: Paper, ask: Ask) -> Solver:
    """A reply that picks nothing counts as a random guess. An error of `ask` ends the audit."""
    replies: dict[str, str] = {}

    def picks(item: Item) -> list[bool]:
        prompt = blind_prompt_of(item)
        if prompt not in replies:
            replies[prompt] = ask(prompt)
        picked = chosen(item, replies[prompt]) or item.choices
        return [label in picked for label in item.choices]

    shares = np.zeros(paper.offered.shape, np.float32)
    shares[paper.offered] = [picked for item in paper.items for picked in picks(item)]
    shares /= shares.sum(axis=1, keepdims=True)
    return lambda keys: (keys * shares[..., None]).sum(axis=1)


def _nearest(paper: Paper, seen: Sequence[tuple[Hashable, ...]], teachers: np.ndarray) -> Solver:
    """Answers with the key of one of the questions, outside its set, of which the most like things are `seen`."""
    neighbours, weights = _neighbours(paper, seen, teachers)

    def agreement(keys: Keys, guesses: Keys) -> np.ndarray:
        if paper.is_open:
            return hits(keys, guesses)
        if paper.is_text:
            return ((keys == guesses) & (keys >= 0)).sum(axis=1) / (keys >= 0).sum(axis=1)
        return boxes_hit(keys, guesses)

    def solve(keys: Keys) -> np.ndarray:
        guessed = zip(neighbours.T, weights.T, strict=True)
        return np.sum([weight[:, None] * agreement(keys, keys[rows]) for rows, weight in guessed], axis=0)

    return solve


def _neighbours(
    paper: Paper, seen: Sequence[tuple[Hashable, ...]], teachers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each question's nearest others, with ties broken at random, and the weight of each."""
    stems, _ = _matrix(dict.fromkeys(own, 1.0) for own in seen)
    stems = stems.multiply(np.log((len(paper.items) + 1) / np.maximum(stems.sum(axis=0), 1))).tocsr()
    stems = stems.multiply(1 / np.sqrt(np.maximum(stems.power(2).sum(axis=1), 1e-12))[:, None]).tocsr()
    numbers: dict[Hashable, int] = {}
    alike = [numbers.setdefault(own, len(numbers)) for own in seen]
    _, firsts, wordings = np.unique(alike, return_index=True, return_inverse=True)
    distinct, barred = stems[firsts].T.tocsr(), np.flatnonzero(~teachers)
    rng, count = np.random.default_rng(0), len(paper.items)
    nearest, weights = np.zeros((count, _NEIGHBOURS), int), np.zeros((count, _NEIGHBOURS), np.float32)
    step = max(1, _PAIRS_AT_ONCE // count)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        likeness = (stems[rows] @ distinct).toarray().take(wordings, axis=1)
        likeness += rng.random(likeness.shape) * 1e-6
        likeness[:, barred] = -1
        for row, number in zip(likeness, paper.sets[rows], strict=True):
            row[paper.members[number]] = -1
        for rank in range(_NEIGHBOURS):
            best = np.arange(len(likeness)), likeness.argmax(axis=1)
            nearest[rows, rank], weights[rows, rank] = best[1], likeness[best] >= 0
            likeness[best] = -1
    return nearest, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
