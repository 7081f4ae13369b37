"""Solvers that see a part of the images, one question at a time. Each is cross-validated in ten folds of whole sets.

They are kernel ridge regressions, which are linear in the keys, so all folds of all draws are a few dense products.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from geoexam.answers.items import Item
from geoexam.answers.open_keys import hits
from geoexam.answers.short_answers import value_in
from geoexam.qc.audit import cues
from geoexam.qc.audit.glimpses import OF_A_DATE, OF_MARKS, THUMBNAIL, Glimpse, Seen
from geoexam.qc.audit.paper import Keys, Paper, Solver, boxes_hit, rows_by, top_option

Lesson = tuple[np.ndarray, np.ndarray]
"""Rows that learn from one another, and what is seen of each."""

_FOLDS, _FEWEST_SETS = 10, 3
_LANDMARKS = 48
_RIDGE = 0.5


@dataclass(frozen=True)
class SeenPaper(Paper):
    """Questions of one paper, with what some solvers see of their images."""

    glimpses: Sequence[Glimpse]
    solvers: tuple[str, ...]

    @property
    def cells(self) -> int:
        return max(self.keys.size, len(self.items) * max(len(one.arrangement.places) for one in self.glimpses))

    @cached_property
    def chance(self) -> np.ndarray:
        """These solvers have to name all the right options."""
        is_multiple = self.items[0].format == "multi_choice"
        return (1 / (2.0**self.widths - 1) if is_multiple else 1 / self.widths).astype(np.float32)

    def random_keys(self, rng: np.random.Generator, draws: int) -> Keys:
        """Each image of a perfect set is another trial, since the solver never sees two of them together."""
        if not self.is_choice:
            return self._exchanged_answers(rng, draws)
        alone = self.sets.max() + 1 + np.arange(len(self.items))
        return self._shuffled_options(rng, draws, np.where(self.is_perfect, alone, self.sets))


def seen_papers(paper: Paper, glimpses: Mapping[str, Glimpse]) -> tuple[dict[str, list[SeenPaper]], dict[str, str]]:
    """By what is seen, the questions to try; and why there are none, where there are none."""
    looks = [glimpses.get(item.id) for item in paper.items]
    usable = {row: look for row, look in enumerate(looks) if look and _can_guess(paper.items[row], look)}

    def part(rows: Iterable[int], *solvers: str) -> list[SeenPaper]:
        kept = [row for row in rows if solvers[0] in usable[row].seen]
        return [SeenPaper([paper.items[row] for row in kept], [usable[row] for row in kept], solvers)] if kept else []

    def marks(row: int) -> bytes:
        return b"".join(look.seen[name].whole.tobytes() for name in OF_MARKS) if (look := looks[row]) else b""

    alike = {row for rows in paper.members if len(set(map(marks, rows))) == 1 for row in rows if paper.is_perfect[row]}
    differing = [row for row in usable if row not in alike]
    kinds = rows_by(
        (item.level, look and look.arrangement.family) for item, look in zip(paper.items, looks, strict=True)
    )
    found = {
        "marks": part(differing, *OF_MARKS) if any(any(marks(row)) for row in differing) else [],
        "date": part(usable, *OF_A_DATE),
        THUMBNAIL: [one for rows in kinds for one in part(filter(usable.__contains__, rows), THUMBNAIL)],
    }
    reasons = {"marks": "no marks differ among siblings", "date": "it shows one date", THUMBNAIL: "none is hard"}
    if not usable:
        reason = "no image solver gives this kind of answer" if any(looks) else "its images were not read"
        reasons = dict.fromkeys(reasons, reason) | ({"marks": reasons["marks"]} if any(looks) and alike else {})
    return found, {name: reason for name, reason in reasons.items() if not found[name]}


def _can_guess(item: Item, look: Glimpse) -> bool:
    if item.family != "rule":
        return item.family != "words"
    assert item.rule
    names = set(item.rule.names) if item.rule.kind in ("name", "names") else set()
    return item.rule.kind in ("count", "number") or bool(names and names <= look.arrangement.places.keys())


def solvers_on(paper: SeenPaper, teachers: np.ndarray | None = None) -> dict[str, Solver]:
    teachers = np.ones(len(paper.items), bool) if teachers is None else teachers
    build = _chooser if paper.is_choice else _short_answers if paper.is_open else _boxes
    return {name: build(paper, [one.seen[name] for one in paper.glimpses], teachers) for name in paper.solvers}


def _chooser(paper: SeenPaper, seen: Sequence[Seen], teachers: np.ndarray) -> Solver:
    """An option that names a mark is judged by the ground under it; any other by the image, its text and its rank."""
    width = paper.offered.shape[1]
    cells: list[tuple[int, Hashable, np.ndarray]] = []
    for row, (item, ranks) in enumerate(zip(paper.items, cues.numeric_rank(paper), strict=True)):
        under = _under_marks(paper.glimpses[row], seen[row])
        is_of_marks = all(text in under for text in item.choices.values())
        for at, text in enumerate(item.choices.values()):
            own: list[Hashable] = [paper.texts[row][at], *[frozenset(ranks[at])] * bool(ranks[at])]
            sides: list[Hashable] = [None] if is_of_marks else own
            cells += [(row * width + at, side, under[text] if is_of_marks else seen[row].whole) for side in sides]
    fit = _learner(paper, cells, width, teachers)
    expected = (paper.keys[..., 0].sum() / paper.widths.sum()).astype(np.float32)

    def solve(keys: Keys) -> np.ndarray:
        surprise = keys - keys.sum(axis=1, keepdims=True) / paper.widths[:, None, None].astype(np.float32)
        scores = fit(surprise.reshape(-1, keys.shape[2])).reshape(keys.shape)
        if paper.items[0].format == "multi_choice":
            return (((scores + expected > 0.5) & paper.offered[..., None]) == keys).all(axis=1)
        return top_option(scores, keys, paper.offered)

    return solve


def _under_marks(look: Glimpse, seen: Seen) -> dict[str, np.ndarray]:
    return dict(zip(look.arrangement.places, seen.places, strict=False))


def _boxes(paper: SeenPaper, seen: Sequence[Seen], teachers: np.ndarray) -> Solver:
    fit = _learner(paper, [(row, None, one.whole) for row, one in enumerate(seen)], 1, teachers, about_the_mean=True)
    return lambda keys: boxes_hit(keys, fit(keys.reshape(len(keys), -1)).reshape(keys.shape))


def _short_answers(paper: SeenPaper, seen: Sequence[Seen], teachers: np.ndarray) -> Solver:
    """A number is estimated from the image. Names are decided one by one, each from the ground under its mark."""
    rules = [item.rule for item in paper.items if item.rule]
    numeric = [row for row, rule in enumerate(rules) if rule.kind in ("count", "number")]
    cells = [(row, (rules[row].kind, rules[row].unit), seen[row].whole) for row in numeric]
    estimate = _learner(paper, cells, 1, teachers, about_the_mean=True)
    is_count = np.array([rule.kind == "count" for rule in rules])[:, None]
    named = np.setdiff1d(np.arange(len(rules)), numeric)
    name_them = _names(paper, seen, teachers, named) if len(named) else None

    def solve(keys: Keys) -> np.ndarray:
        guesses, values = keys.copy(), estimate(np.nan_to_num(keys[:, 1]).astype(np.float32))
        guesses[:, 1] = np.where(is_count, np.rint(values), values)
        credit = hits(keys, guesses)
        if name_them:
            credit[named] = name_them(keys)
        return credit

    return solve


def _names(paper: SeenPaper, seen: Sequence[Seen], teachers: np.ndarray, rows: np.ndarray) -> Solver:
    rules = [item.rule for item in paper.items if item.rule]
    width = max(len(rules[row].names) for row in rows)
    offered = np.arange(width) < np.array([len(rules[row].names) for row in rows])[:, None]
    right = np.zeros(offered.shape, np.float32)
    cells: list[tuple[int, Hashable, np.ndarray]] = []
    for number, row in enumerate(rows):
        rule, under = rules[row], _under_marks(paper.glimpses[row], seen[row])
        key = value_in(rule, paper.items[row].key[0])
        right[number, offered[number]] = [isinstance(key, tuple) and name in key for name in rule.names]
        cells += [(number * width + at, rule.kind, under[name]) for at, name in enumerate(rule.names) if name in under]
    part = SeenPaper([paper.items[row] for row in rows], [paper.glimpses[row] for row in rows], ())
    fit = _learner(part, cells, width, teachers[rows], about_the_mean=True)
    # A key goes only to a question with the same rule, so rule and key together find its row of `right`.
    groups = np.unique([hash(rules[row]) for row in rows], return_inverse=True)[1][:, None] * 2.0**32
    known, firsts = np.unique(groups + paper.keys[rows, 0], return_index=True)
    is_single = np.array([rules[row].kind == "name" for row in rows])[:, None, None]

    def solve(keys: Keys) -> np.ndarray:
        drawn = right[firsts[np.searchsorted(known, groups + keys[rows, 0])]].transpose(0, 2, 1)
        scores = fit(drawn.reshape(-1, drawn.shape[2])).reshape(drawn.shape)
        scores[~offered] = -np.inf
        picked = np.where(is_single, scores == scores.max(axis=1, keepdims=True), scores > 0.5)
        return (picked == drawn).all(axis=1)

    return solve


def _lessons(paper: SeenPaper, cells: Sequence[tuple[int, Hashable, np.ndarray]], width: int) -> Iterator[Lesson]:
    """Cells of one side learn together if their questions ask the same thing, or else have the same stem."""
    asks = [one.arrangement.asks for one in paper.glimpses]
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, (cell, side, _) in enumerate(cells):
        groups[asks[cell // width], side].append(number)
        if paper.is_choice and not asks[cell // width]:
            groups[paper.items[cell // width].stem, side, "stem"].append(number)
    for numbers in dict.fromkeys(map(tuple, groups.values())):
        yield np.array([cells[number][0] for number in numbers]), np.array([cells[number][2] for number in numbers])


def _learner(
    paper: SeenPaper,
    cells: Sequence[tuple[int, Hashable, np.ndarray]],
    width: int,
    teachers: np.ndarray,
    about_the_mean: bool = False,
) -> Callable[[np.ndarray], np.ndarray]:
    """From targets to what the other folds predict of them. A question has `width` cells, and each is a row."""
    taught = []
    for rows, features in _lessons(paper, cells, width):
        sets = np.unique(paper.sets[rows // width], return_inverse=True)[1]
        if sets.max() + 1 >= _FEWEST_SETS:
            order = np.argsort(sets % _FOLDS, kind="stable")
            edges = np.searchsorted((sets % _FOLDS)[order], np.arange(min(sets.max() + 1, _FOLDS) + 1))
            lifted = _lifted(features[order], about_the_mean)
            taught.append((rows[order], _folds(lifted, edges, teachers[rows[order] // width])))

    def fit(targets: np.ndarray) -> np.ndarray:
        predicted = np.zeros(targets.shape, np.float32)
        for rows, folds in taught:
            own = targets[rows]
            learnt = [learn @ own[fold] for fold, learn, _ in folds]
            total = sum(learnt)
            predicted[rows] += np.vstack([fold[2] @ (total - one) for fold, one in zip(folds, learnt, strict=True)])
        return predicted

    return fit


def _folds(features: np.ndarray, edges: np.ndarray, teachers: np.ndarray) -> list[tuple[slice, np.ndarray, np.ndarray]]:
    """For each fold: its rows, what turns their targets into a lesson, and what applies the other folds' lessons."""
    folds, lessons = [slice(*pair) for pair in pairwise(edges)], features * teachers[:, None]
    grams = np.array([lessons[fold].T @ lessons[fold] for fold in folds])
    inverses = np.linalg.inv(grams.sum(axis=0) - grams + _RIDGE * np.eye(features.shape[1]))
    return [
        (fold, lessons[fold].T.astype(np.float32), (features[fold] @ inverse).astype(np.float32))
        for fold, inverse in zip(folds, inverses, strict=True)
    ]


def _lifted(features: np.ndarray, with_a_constant: bool) -> np.ndarray:
    """Nyström's features of a linear and a Gaussian kernel. They are centred, so a usual key alone teaches nothing."""
    spreads = features.std(axis=0, dtype=float)
    varying = spreads > 1e-5
    points = (features - features.mean(axis=0, dtype=float))[:, varying] / spreads[varying]
    points /= np.sqrt(max(varying.sum(), 1))
    chosen = np.unique(np.linspace(0, len(points) - 1, _LANDMARKS).astype(int))
    products, lengths = points @ points[chosen].T, (points**2).sum(axis=1)
    kernel = products + np.exp(2 * products - lengths[:, None] - lengths[chosen])
    values, vectors = np.linalg.eigh(kernel[chosen])
    lifted = kernel @ (vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4]))
    return np.column_stack([lifted - lifted.mean(axis=0), np.full(len(points), 10.0 * with_a_constant)])
