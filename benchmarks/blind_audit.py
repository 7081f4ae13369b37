"""Times the audit that a release runs, beside one cross-validated scikit-learn classifier on the same questions.

    python benchmarks/blind_audit.py [--false-alarms 300]

The questions are made up: four fifths in sibling sets, and one fifth single, with long options and a planted leak, so
that the pruning runs too. The peer is one solver under the real keys; the audit is all its solvers under 2,000 keys.
`--false-alarms` also counts how many of that many sound benchmarks are flagged, by text and by partial images, and
shows what pruning leaves of a task on change. Exits 1 if a target is missed.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

import cv2
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from geoexam.answers.items import Item
from geoexam.qc.audit import audit
from geoexam.qc.audit.auditing import Auditor
from geoexam.qc.audit.gate import screen_items
from geoexam.qc.audit.glimpses import Glimpse, glimpse
from geoexam.qc.audit.partial_images import Arrangement, Pane, ShownImage

TARGETS_S = {600: 2.0, 10_000: 30.0}
WORDS = [f"word{number}" for number in range(2000)]
FREQUENCIES = [1 / rank for rank in range(1, len(WORDS) + 1)]


def questions(count: int, seed: int, leak: float) -> list[Item]:
    rng = Random(seed)
    items: list[Item] = []

    def text(words: int) -> str:
        return " ".join(rng.choices(WORDS, FREQUENCIES, k=words))

    def add(task: str, stem: str, options: Sequence[str], place: int, siblings: str | None) -> None:
        id, image = f"{rng.getrandbits(64):016x}", f"images/{rng.getrandbits(96):024x}.png"
        key, sizes = ("ABCDE"[place],), ((512, 512),)
        items.append(Item(id, task, "single_choice", stem, tuple(options), key, (), (image,), sizes, siblings))

    for number in range(count // 5):
        stem, options = text(12), rng.sample(WORDS[:12], 4)
        for place in range(4):
            add(f"sets {number % 12}", stem, options, place, str(number))
        options, place = [text(rng.randint(15, 25)) for _ in range(5)], rng.randrange(5)
        if rng.random() < leak:
            options[place] = text(30)
        add(f"free-form {number % 2}", text(40), options, place, None)
    return sorted(items, key=lambda item: (item.task, item.id))


def pictured(sets: int, tasks: int, seed: int, gains: bool = False) -> tuple[list[Item], dict[str, Glimpse]]:
    """Hard sets on two dates, each with a box drawn at random. The key's quarter changes. Siblings are tinted alike.

    With `gains` it turns to water. Of the others one stays water, one stays land and one dries: the best decoys.
    """
    rng, items, glimpses = np.random.default_rng(seed), [], {}
    places = {name: (at % 2 / 2, at // 2 / 2, at % 2 / 2 + 0.5, at // 2 / 2 + 0.5) for at, name in enumerate("ABCD")}
    arrangement = Arrangement((Pane(0), Pane(1)), True, "change", "change", places)
    for number in range(sets):
        colours = np.array([(170, 150, 110), (40, 60, 120)]) + rng.normal(0, 10, 3)
        for key in range(4):
            wet = np.tile(rng.integers(2, size=4), (2, 1))
            wet[1, key] ^= 1
            if gains:
                wet = np.insert(rng.permutation([(1, 1), (0, 0), (1, 0)]), key, (0, 1), axis=0).T
            ground = (colours[wet] + rng.normal(0, 8, (2, 4, 3))).reshape(2, 2, 2, 3).repeat(32, 1).repeat(32, 2)
            images, corner = list(ground.astype(np.uint8)), rng.integers(4, 30, 2)
            marked = cv2.rectangle(images[0].copy(), corner, corner + rng.integers(6, 30, 2), (255, 255, 0), 2)
            own = {"key": ("ABCD"[key],), "siblings": str(number), "level": "medium" if gains else "hard"}
            items.append(
                Item(f"{rng.integers(2**62):016x}", f"{number % tasks}", "single_choice", "?", (*"ABCD",), **own)
            )
            glimpses[items[-1].id] = glimpse(arrangement, ShownImage(marked), images)
    return sorted(items, key=lambda item: (item.task, item.id)), glimpses


def partial_images(trials: int) -> None:
    alarms = 0
    for seed in range(trials):
        items, glimpses = pictured(30, 3, seed)
        result = Auditor(seed, None, glimpses).audit(items)
        alarms += bool(result.flagged_for("marks", "date"))
    print(f"{alarms} of {trials} sound benchmarks beat chance by their marks or one date; 1% is expected.")
    items, glimpses = pictured(125, 1, 0, gains=True)
    verdict = screen_items(items, glimpses=glimpses)
    scores = [f"{verdict.before.tasks[0].solvers[name].score:.0%}" for name in ("first_date", "last_date")]
    print(f"On 500 questions of gained water, the dates score {' and '.join(scores)}. {verdict.summary}")


def peer(items: Sequence[Item]) -> None:
    tasks = defaultdict(list)
    for item in items:
        tasks[item.task] += [(f"{item.stem} {text}", at in item.key, item.unit) for at, text in item.choices.items()]
    for rows in tasks.values():
        texts, right, sets = zip(*rows, strict=True)
        model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
        cross_val_predict(model, texts, right, groups=sets, cv=GroupKFold(5))


def timed(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--false-alarms", type=int, default=0, metavar="N")
    trials, missed = parser.parse_args().false_alarms, False
    for count, target in TARGETS_S.items():
        items = questions(count, seed=0, leak=0.5)
        ours, theirs = timed(partial(screen_items, items)), timed(partial(peer, items))
        print(
            f"{count:,} questions: audit, pruning and judging {ours[0]:.1f} s ({ours[1]:.1f} s of CPU; target "
            f"{target:.0f} s); scikit-learn {theirs[0]:.1f} s ({theirs[1]:.1f} s of CPU)"
        )
        missed |= ours[0] > target
    if trials:
        alarms = sum(bool(audit(questions(200, seed, leak=0), seed=seed).flagged) for seed in range(trials))
        print(f"{alarms} of {trials} sound benchmarks were flagged; 1% is expected.")
        partial_images(trials)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
