"""Is the exam hard, and is it fair? Draws questions for readers who have not seen the keys, and marks their replies.

trial.py draw RELEASE FOLDER [SEED [EASY MEDIUM HARD]]  writes FOLDER/NUMBER.txt and its images; keys go to FOLDER.keys/
trial.py mark RELEASE FOLDER REPLIES...                 each line of a file of replies is `NUMBER: ANSWER`
"""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random

import geoexam
from geoexam.answers.items import item_of, prompt_of
from geoexam.answers.marking import Marker
from geoexam.scoring.readers import read_benchmark
from geoexam.settings.scoring import ScoringSettings


def chosen(
    among: Sequence[geoexam.Question], seed: int = 0, easy: int = 30, medium: int = 30, hard: int = 45
) -> list[geoexam.Question]:
    """One question of a set. Each comes from the task, then the site, then the family, that has given fewest."""
    rng, drawn = Random(seed), []
    for level, wanted in {"easy": easy, "medium": medium, "hard": hard}.items():
        questions = [one for one in among if one.level == level]
        left, given = list({one.siblings: one for one in rng.sample(questions, len(questions))}.values()), Counter()

        def kinds(one: geoexam.Question) -> tuple[str, ...]:
            return one.task, one.city, one.provenance.evidence.variant

        for _ in range(min(wanted, len(left))):
            left.sort(key=lambda one, given=given: [given[kind] for kind in kinds(one)])
            drawn.append(left.pop(0))
            given.update(kinds(drawn[-1]))
    return drawn


def draw(release: geoexam.Release, folder: Path, *numbers: int) -> None:
    drawn = chosen(release.questions, *numbers)
    folder.mkdir(parents=True)
    for number, question in enumerate(drawn, start=1):
        images = [folder / f"{number}{letter}.png" for letter in "abcdefgh"[: len(question.images)]]
        for name, target in zip(question.images, images, strict=True):
            shutil.copy(release.path(name), target)
        (folder / f"{number}.txt").write_text(
            f"{number}. {' '.join(map(str, images))}\n{prompt_of(item_of(question))}\n\n"
        )
    _keys(folder).parent.mkdir()
    _keys(folder).write_text(json.dumps([one.model_dump(include={"id", "answer"}) for one in drawn], indent=1))


def _keys(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.keys") / "keys.json"


def mark(release: geoexam.Release, folder: Path, files: list[Path]) -> None:
    by_id, ids = (
        {one.id: one for one in release.questions},
        [one["id"] for one in json.loads(_keys(folder).read_text())],
    )
    asked, right, marker = Counter(), Counter(), Marker(read_benchmark(release.folder), ScoringSettings())
    for line in (line for file in files for line in file.read_text().splitlines() if line.strip()):
        number, reply = (part.strip() for part in line.split("#")[0].split(":", 1))
        question = by_id[ids[int(number) - 1]]
        item, family = item_of(question), question.provenance.evidence.variant
        credit = item.kind.mark(item, reply, marker, folder)
        is_correct = credit is not None and bool(item.kind.is_right(credit))
        groups = [(question.level, ""), (question.level, question.task)]
        asked.update(groups)
        right.update(groups * is_correct)
        if not is_correct:
            given, key = (
                set(one.removeprefix("BLANK1: ").replace(", ", ",").split(",")) for one in (reply, ",".join(item.key))
            )
            fault = f"gave {sorted(given - key)} in place of {sorted(key - given)}"
            if item.kind.family == "region":
                fault = f"gave {credit and credit.answer} for {question.answer}, IoU {credit.iou if credit else 0:.2f}"
            print(number, question.id, question.level, question.city, family, fault)
    for group in sorted(asked):
        print(f"{group[0]:7}{group[1] or 'all':26}{right[group]:3} of {asked[group]}")


if __name__ == "__main__":
    action, name, target, *rest = sys.argv[1:]
    if action == "draw":
        draw(geoexam.open_release(name), Path(target).resolve(), *map(int, rest))
    else:
        mark(geoexam.open_release(name), Path(target), [Path(one) for one in rest])
