"""Questions whose keys look wrong, told from those that are merely hard.

A model either knows the truth, the likelier the abler it is, or guesses. The guesses at one question may lean the same
way, as models share their blind spots. How hard a task's questions are, how far guesses lean, and how many keys are
wrong are all fitted to the replies. Each question then has a probability that its commonest other answer is the truth.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, log_expit, logsumexp

from geoexam.answers.items import Item
from geoexam.records import Key, Record
from geoexam.scoring.marksheet import Marksheet

FEWEST_MODELS = 3
_DIFFICULTIES = np.array([-5, -3.5, -2.5, -1.5, -0.75, 0, 0.75, 1.5, 2.5, 3.5, 5, 8])
"""In logits, from the mean ability."""
_CONCENTRATIONS = np.array([1.5, 4, 12, 100])
"""Of a Dirichlet distribution of guesses: at 1.5 two guessers at four options agree 55% of the time, at 100, 26%."""
_OPEN_ANSWERS = 20
"""As how many options a question without any counts."""
_NEAR_MISS_IOU = 0.2
_PRIOR_QUESTIONS = 50
"""The weight of the whole exam in the fit of each task."""
_USUALLY_WRONG = 0.03
"""The least share that is assumed. With few models a fit can reach 0, and then even their unanimity is dismissed."""
_WORTH_A_REVIEW = 1 / 3
"""A wrong key that stays costs more than a needless review."""
_ROUNDS = 30


class Suspicion(Record):
    id: str
    probability: float
    """That `answer` is right and the key is not, as fitted."""
    answer: Key
    models: tuple[str, ...]
    """The able models that give that answer."""
    with_key: int
    """How many able models give the key."""


def suspicions(sheet: Marksheet, names: Sequence[str]) -> list[Suspicion]:
    """The likeliest first. The sheet holds the able models, the best first."""
    camps = np.array([_camps(item, marks) for item, marks in zip(sheet.items, sheet.marks, strict=True)])
    sizes = np.array([np.bincount(row[row >= 0], minlength=len(names) + 1) for row in camps])
    rival = 1 + sizes[:, 1:].argmax(axis=1)
    with_key, with_rival = camps == 0, camps == rival[:, None]
    widths = np.array([len(item.choices) if item.kind.control == "one" else _OPEN_ANSWERS for item in sheet.items])
    abilities = _abilities(with_key, camps > 0)
    if_key, if_rival = (_likelihoods(true, camps >= 0, sizes, widths, abilities) for true in (with_key, with_rival))
    wrong = _probabilities(if_key, if_rival - np.log((widths - 1).clip(1))[:, None, None], sheet.items)
    is_suspect = (wrong > _WORTH_A_REVIEW) & (with_rival.sum(axis=1) > sizes[:, 0].clip(1))
    return [
        Suspicion(
            id=sheet.items[row].id,
            probability=wrong[row],
            answer=sheet.marks["answer"][row, with_rival[row].argmax()],
            models=tuple(names[column] for column in np.flatnonzero(with_rival[row]).tolist()),
            with_key=int(sizes[row, 0]),
        )
        for row in sorted(np.flatnonzero(is_suspect).tolist(), key=lambda row: -wrong[row])
    ]


def _camps(item: Item, marks: np.ndarray) -> list[int]:
    """For each model, 0 if it gives the key, and a number from 1 that it shares with those that agree with it.

    It is -1 if the reply says nothing of the key: it has no answer, or is a loose box around the right target.
    """
    answers: list[Key] = []
    camps = []
    for is_right, iou, answer in marks[["is_right", "iou", "answer"]].tolist():
        if is_right or answer is None or iou > _NEAR_MISS_IOU:
            camps.append(0 if is_right else -1)
            continue
        camp = next((n for n, one in enumerate(answers) if item.kind.same(answer, one, item.rule)), len(answers))
        answers += [answer] * (camp == len(answers))
        camps.append(camp + 1)
    return camps


def _abilities(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Rasch's, from the questions that one of a pair gets right and the other wrong."""
    wins = np.log(right.T.astype(float) @ wrong + 0.5)
    return (wins - wins.T).mean(axis=1)


def _likelihoods(
    true: np.ndarray, answered: np.ndarray, sizes: np.ndarray, widths: np.ndarray, abilities: np.ndarray
) -> np.ndarray:
    """The log-likelihood of each question's replies at each concentration and difficulty, if `true` gave the truth."""
    knowing = np.arange(len(abilities) + 1)
    # For each number of models, the sum over all ways to pick so many of those that gave the truth, of their odds.
    ways = np.tile(np.where(knowing == 0, 0.0, -np.inf), (len(true), 1))
    for ability, gave in zip(abilities, true.T, strict=True):
        ways[gave, 1:] = np.logaddexp(ways[gave, 1:], ways[gave, :-1] + ability)
    none_knows = answered @ log_expit(_DIFFICULTIES - abilities[:, None])
    agreeing, replying = true.sum(axis=1, keepdims=True), answered.sum(axis=1, keepdims=True)
    columns = []
    for concentration in _CONCENTRATIONS:
        each = concentration / widths[:, None]
        guesses = (gammaln(each + sizes) - gammaln(each)).sum(axis=1, keepdims=True) - gammaln(each + agreeing)
        guesses = guesses + gammaln(each + (agreeing - knowing).clip(0)) + gammaln(concentration)
        guesses -= gammaln(concentration + (replying - knowing).clip(0))
        columns += [
            logsumexp(ways + guesses - knowing * difficulty, axis=1) + none_knows[:, place]
            for place, difficulty in enumerate(_DIFFICULTIES)
        ]
    return np.stack(columns, axis=1).reshape(len(true), len(_CONCENTRATIONS), len(_DIFFICULTIES))


def _probabilities(if_key: np.ndarray, if_rival: np.ndarray, items: Sequence[Item]) -> np.ndarray:
    """Expectation-maximisation fits each task's difficulties, each format's concentrations, and the share wrong."""
    top = np.maximum(if_key, if_rival).max(axis=(1, 2), keepdims=True)
    key, rival = np.exp(if_key - top), np.exp(if_rival - top)
    tasks = np.unique([f"{item.task} {item.format}" for item in items], return_inverse=True)[1]
    formats = np.unique([item.format for item in items], return_inverse=True)[1]
    prior, share = np.ones(key.shape), _USUALLY_WRONG
    for _ in range(_ROUNDS):
        posterior = prior * ((1 - share) * key + share * rival)
        totals = posterior.sum(axis=(1, 2))
        wrong = share * (prior * rival).sum(axis=(1, 2)) / totals
        posterior /= totals[:, None, None]
        share = max(wrong.mean(), _USUALLY_WRONG)
        prior = _pooled(posterior.sum(axis=2), formats)[:, :, None] * _pooled(posterior.sum(axis=1), tasks)[:, None, :]
    return wrong


def _pooled(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the sum over its group, pulled towards that over all rows."""
    sums = np.zeros((groups.max() + 1, weights.shape[1]))
    np.add.at(sums, groups, weights)
    return sums[groups] + _PRIOR_QUESTIONS * (sums.sum(axis=0) + 1 / weights.shape[1]) / (len(weights) + 1)
