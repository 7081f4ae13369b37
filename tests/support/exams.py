"""Made-up questions for the scorer and the audit, and the files that hold them."""

import json
from random import Random
from string import ascii_uppercase

from geoexam.answers.items import Item, bounds_of, corners_of

PLACES = ["harbour", "field", "forest", "lake", "quarry", "airport", "stadium", "orchard", "marina", "glacier"]
PLACES += ["dam", "reef", "marsh", "dune", "suburb", "depot", "canal", "ridge", "vineyard", "campus"]


def fair(count=80, seed=0, task="scene_classification"):
    """Questions with four options and random keys."""
    rng = Random(seed)
    return [
        Item(
            id=f"{rng.getrandbits(64):016x}",
            task=task,
            format="single_choice",
            stem=f"What lies beside landmark {rng.getrandbits(24):x}?",
            options=tuple(rng.sample(PLACES, 4)),
            key=(rng.choice("ABCD"),),
            images=(f"images/{rng.getrandbits(64):016x}.png",),
            sizes=((256, 256),),
        )
        for _ in range(count)
    ]


def perfect_sets(count=20, seed=0, task="scene_classification"):
    """Each option is right once in each set."""
    items = fair(4 * count, seed, task)
    for row, item in enumerate(items):
        first = items[row - row % 4]
        changes = {"stem": first.stem, "options": first.options, "key": ("ABCD"[row % 4],), "siblings": first.id}
        items[row] = Item(**vars(item) | changes)
    return sorted(items, key=lambda item: item.id)


def box_at(x, y, side=0.2):
    return corners_of((x, y, x + side, y + side))


def right_reply(item):
    if item.format == "box":
        return str(list(bounds_of(item.corners)))
    if item.format == "fill_blank":
        return "; ".join(f"BLANK{number}: {text}" for number, text in enumerate(item.key, start=1))
    return ", ".join(item.key)


def write_release(folder, items):
    """Only what the scorer and the audit read of a release."""

    def answer(item):
        if item.format == "box":
            return bounds_of(item.corners)
        if item.format == "true_false":
            return item.key == ("True",)
        return item.key if item.format in ("multi_choice", "fill_blank") else item.key[0]

    rows = [
        {
            name: getattr(item, name)
            for name in ("id", "task", "format", "options", "images", "siblings", "split", "city")
        }
        | {"question": item.stem, "answer": answer(item), "provenance": {"chips": [{"sensor": item.sensor}]}}
        for item in items
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "questions.json").write_text(json.dumps(rows))
    (folder / "manifest.json").write_text("{}")
    return folder


def write_replies(path, replies):
    path.write_text("".join(json.dumps({"id": id, "response": reply}) + "\n" for id, reply in replies.items()))
    return path


def with_options(item):
    return "\n".join([item.stem, *map("{}. {}".format, ascii_uppercase, item.options)])
