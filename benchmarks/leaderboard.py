"""Times `geoexam leaderboard` on 30 models and 10,000 questions, beside `geoexam score` on one of them.

    python -m benchmarks.leaderboard

The questions are simulated: choices whose options differ from set to set, counts, and 300 each of boxes and masks,
in 14 tasks and 50 cities. Half of the models reason for some 500 characters, and no two replies are alike. The times
are of the whole command, with its page, tables and figures. Exits 1 if it takes a minute of CPU time or more.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path
from random import Random

from PIL import Image

from benchmarks.measuring import GEOEXAM, measure
from tests.support.examinees import World, simulate
from tests.support.exams import PLACES, write_replies

MODELS, QUESTIONS, REGIONS = 30, 10_000, 600
MUSING = (
    "The image shows farmland beside a river, with a road along its north bank. I compare the marked square with its "
    "neighbours, by colour and by texture. Part {} of it is darker, which suggests water or shadow, and its edge is "
    "smooth. The scale bar gives the size of the fields, and they are too large for gardens. There is no cloud over "
    "the mark. Taking the shape, the tone and the surroundings together, one reading fits better than the rest.\n\n"
)


def write_contest(folder: Path) -> list[Path]:
    sitting, rng = simulate(World(models=MODELS, sets=(QUESTIONS - REGIONS) // 4), 0), Random(0)
    replies = [dict(one.responses) for one in sitting.predictions.values()]
    rows = []
    for item in sitting.items:
        options = [f"{place} by {item.siblings}" for place in Random(item.siblings).sample(PLACES, len(item.options))]
        fields = {name: getattr(item, name) for name in ("id", "task", "format", "siblings", "city", "level")}
        rows.append(fields | {"question": item.stem, "options": options, "answer": item.key[0]})
    Image.new("L", (512, 512)).save(folder / "image.png")
    for number in range(REGIONS):
        id, format = f"region{number}", ("box", "mask")[number % 2]
        x, y = rng.uniform(0, 0.7), rng.uniform(0, 0.7)
        key = Image.new("L", (512, 512))
        key.paste(255, tuple(round(512 * edge) for edge in (x, y, x + 0.2, y + 0.2)))
        key.save(folder / f"{id}.png")
        answer = [x, y, x + 0.2, y + 0.2] if format == "box" else f"{id}.png"
        rows.append({"id": id, "task": format, "format": format, "question": "Where?", "options": [], "answer": answer})
        for model, given in enumerate(replies):
            u, v = (
                round(abs(edge + rng.gauss(0, 0.02 if rng.random() < model / MODELS else 0.3)) % 0.8, 3)
                for edge in (x, y)
            )
            corners = [[u, v], [u + 0.2, v], [u + 0.2, v + 0.2], [u, v + 0.2]]
            given[id] = json.dumps(corners[0] + corners[2] if format == "box" else corners)
    for number, row in enumerate(rows):
        chip = {"sensor": f"sensor-{number // 4 % 3}", "gsd_m": (0.5, 10, 30)[number // 4 % 3]}
        row |= {"images": ["image.png"], "split": "test", "provenance": {"chips": [chip]}}
    (folder / "questions.json").write_text(json.dumps(rows))
    wordings = ("Looking at part {}, I settle on one reading.\nAnswer: ", MUSING + "The answer is ")
    return [
        write_replies(
            folder / f"m{model:02}.jsonl",
            {id: wordings[model % 2].format(f"x{rng.getrandbits(32):x}") + text for id, text in given.items()},
        )
        for model, given in enumerate(replies)
    ]


def cpu_seconds(label: str, *arguments: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = measure([*GEOEXAM, *map(str, arguments)])
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{label:24}{seconds:6.1f} s of CPU;{cost}")
    return seconds


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = write_contest(folder)
        cpu_seconds("score, one model", "score", folder, files[1])
        return cpu_seconds("leaderboard, 30 models", "leaderboard", folder, *files, "--out", folder / "board") >= 60


if __name__ == "__main__":
    sys.exit(main())
