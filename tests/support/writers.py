"""Scripted replies for every role of the written tasks, and a workspace of real imagery to write about."""

import hashlib
import io
import re
from random import Random

from PIL import Image

import geoexam
from geoexam.builders.candidates import CandidateStore
from geoexam.builders.city import open_site
from geoexam.cities import find_city
from geoexam.flows.stages import fetch_city
from geoexam.io.bundle import bundled
from geoexam.io.text import read_toml
from tests.support.town import empty_workspace

WORDS = re.findall(
    r"\w+",
    """amber basin cedar delta ember fjord grove heath inlet jetty knoll ledge marsh nadir oasis plain quays ridge shoal
    tarns urban vales wharf xeric yards zones brook cliff dunes eyrie field gorge haven islet karst lakes mound north
    ponds reeds scrub trail uplit verge woods canal docks farms glade hedge lanes mills parks roads sheds tower""",
)


def phrases(seed, count, length=5):
    """Of one length, and with no word in common."""
    words = Random(seed).sample(WORDS, count * length)
    return [" ".join(words[start : start + length]) for start in range(0, len(words), length)]


def good_reply(chat):
    """What a flawless model would say, in form if not in sense. Checkers give the first option or `True`."""
    seed = hashlib.sha256(b"".join([chat.system.encode(), chat.text.encode(), *chat.images])).hexdigest()
    stem, *options = phrases(seed, 9)
    grounds = {"observations": ["a pale strip at the left"], "usable": True, "reasoning": "It follows.", "claims": []}
    if chat.schema == "Choice":
        right, wrong = map(int, re.search(r"with (\d) right and (\d) wrong", chat.text).groups())
        return grounds | {"stem": f"Why {stem}?", "right": options[:right], "wrong": options[right : right + wrong]}
    if chat.schema == "TrueFalse":
        return grounds | {"stem": f"Here {stem}.", "is_true": "is TRUE" in chat.text}
    if chat.schema == "FillBlank":
        return grounds | {"stem": f"Here {stem} [BLANK1] and [BLANK2].", "blanks": [one[:11] for one in options[:2]]}
    if chat.schema == "Account":
        return grounds | {"account": account_of(chat.images[0])}
    statements = re.findall(r"^\d\. (.*)", chat.text, re.MULTILINE)
    if chat.schema == "Options":
        return {"options": statements}
    if chat.schema == "Fits":
        own = account_of(chat.images[0])
        return {"reasoning": "Seen.", "true_statements": [n for n, text in enumerate(statements, 1) if own in text]}
    if chat.schema == "Guess":
        return {"reasoning": "A guess.", "answer": ["Z"]}
    if chat.schema == "BlindGuess":
        return {"reasoning": "A guess.", "answer": ["A"], "confidence_percent": 0}
    if chat.schema == "Synonyms":
        return {"reasoning": "Compared.", "same": []}
    return {"reasoning": "Seen.", "flaw": "none", "answer": ["A" if "\nA. " in chat.text else "True"]}


def account_of(image):
    """By its pixels, since a release compresses them better than a request does."""
    return phrases(hashlib.sha256(Image.open(io.BytesIO(image)).tobytes()).hexdigest(), 1, 8)[0]


class Honest:
    """As `good_reply`, with checkers that know each key, having overheard the writer."""

    def __init__(self):
        self.written = {}

    def __call__(self, chat):
        reply = good_reply(chat)
        if chat.schema == "Verdict":
            return reply | {"answer": self.key_of(chat)}
        return self.overheard(reply)

    def overheard(self, reply):
        if isinstance(reply, dict) and "stem" in reply:
            self.written[reply["stem"]] = reply
        return reply

    def key_of(self, chat):
        written = next(reply for stem, reply in list(self.written.items()) if stem in chat.text)
        if "right" in written:
            return [
                letter for letter, text in re.findall(r"^([A-H])\. (.*)", chat.text, re.M) if text in written["right"]
            ]
        return written.get("blanks") or [str(written["is_true"])]


def name_models(root, server, extra="", **settings):
    """Adds a writer, two checkers and a text-only model to a workspace's settings."""
    roles = (("writer", "writer"), ("checkers", "first"), ("checkers", "second"), ("text_only", "blind"))
    with (root / "geoexam.toml").open("a") as file:
        file.write(extra + "".join(server.table(role, name, **settings) for role, name in roles))


def forest_workspace(folder, settings=""):
    """The bundled Sentinel-2 series of a logged forest in Romania: one place at 12 dates."""
    workspace, sample = empty_workspace(folder, settings), bundled("data/sample")
    contents = read_toml(sample / "sample.toml")
    city = next(city for city in contents["city"] if city["name"].lower() == "romania")
    geoexam.add_city(workspace, city["name"], city["bbox"], city["country"])
    for entry in (entry for entry in contents["imagery"] if entry.pop("city") == "romania"):
        paths = [path for pattern in entry.pop("paths") for path in sorted(sample.glob(pattern))]
        geoexam.add_imagery(workspace, "romania", paths, geoexam.ImageryOptions(**entry))
    return workspace


def site_of(workspace, city):
    """A city as its tasks see it, and its store of candidates."""
    inputs = fetch_city(workspace, find_city(workspace, city))
    return open_site(workspace, inputs), CandidateStore(workspace, inputs)
