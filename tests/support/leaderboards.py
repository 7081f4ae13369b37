"""Five scripted models and two people on 120 made-up questions, one of which has a wrong key."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from tests.support.exams import perfect_sets, write_release, write_replies

AWKWARD = "=<b>a_b&$x$%"
MARKUP = "</script><img src=x onerror=\"document.title='run'\">"


@dataclass
class Contest:
    folder: Path
    release: Path
    out: Path
    board: dict
    wrong_key: str


def small_contest(geoexam, folder):
    items = [*perfect_sets(15, 0, "first_task"), *perfect_sets(15, 1, "second_task")]
    items = [replace(item, city=f"city{int(item.siblings, 16) % 3}", images=("a #1.png",)) for item in items]
    truths = {item.id: item.key[0] for item in items}
    odd = next(n for n in range(100, 120) if items[n].key == ("B",))
    items[odd] = replace(items[odd], key=("C",))
    release = write_release(folder / "release", items)
    rows = json.loads((release / "questions.json").read_text())
    for row in rows:
        row["level"] = ("easy", "hard")[int(row["siblings"], 16) % 2]
        row["provenance"]["chips"] = [{"sensor": "one", "gsd_m": 0.5 if row["task"] == "first_task" else 10}]
    (release / "questions.json").write_text(json.dumps(rows))
    Image.new("RGB", (64, 64), "olive").save(release / "a #1.png")

    ids = list(truths)
    replies = {
        "best": truths,
        "next": truths | dict.fromkeys(ids[:2], MARKUP),
        "third": truths | dict.fromkeys(ids[2:5], "I cannot tell"),
        AWKWARD: dict.fromkeys(ids, "A"),
        "half-done": {id: truths[id] for id in ids[:30]},
    }
    files = [write_replies(folder / f"{name}.jsonl", given) for name, given in replies.items()]
    for name, asked in (("ann", ids[:3] + ids[60:61]), ("bo", ids[:1] + ids[61:64])):
        files += ["--human", write_replies(folder / f"{name}.jsonl", {id: truths[id] for id in asked} | {asked[0]: ""})]
    board = geoexam("leaderboard", release, *files, "--out", folder / "out", "--json").json
    return Contest(folder, release, folder / "out", board, items[odd].id)
