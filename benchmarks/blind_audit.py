"""Times the audit that a release runs, beside one cross-validated scikit-learn classifier on the same questions.

    python benchmarks/blind_audit.py [--false-alarms 300]

The questions are made up: four fifths in sibling sets, and one fifth single, with long options and a planted leak, so
that the pruning runs too. The peer is one solver under the real keys; the audit is all its solvers under 2,000 keys.
`--false-alarms` also counts how many of that many sound benchmarks are flagged. Exits 1 if a target is missed.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from geoexam.answers.items import Item
from geoexam.qc.audit import audit
from geoexam.qc.audit.gate import screen_items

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
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
