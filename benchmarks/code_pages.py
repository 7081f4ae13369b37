"""How often a short list of cities in a Windows code page is read right, beside charset-normalizer.

    python benchmarks/code_pages.py

Names are drawn from the bundled gazetteer and saved as a table with coordinates. A table counts if every character is
right.
"""

import gzip
import logging
import re
from random import Random

import charset_normalizer

from geoexam.io.bundle import bundled
from geoexam.io.text import encoding_of

TABLES = 100
REGIONS = {
    "Western European": ("cp1252", "FR DE ES PT BR MX CO SE NO DK FI CH AT IT CA", None),
    "Central European": ("cp1250", "PL CZ HU SK", None),
    "Turkish": ("cp1254", "TR", None),
    "Cyrillic": ("cp1251", "RU UA", "[а-я]+"),
    "Arabic": ("cp1256", "EG SA", "[ء-ي]+"),
    "GBK": ("gbk", "CN", "[一-龥]+"),
    "Japanese": ("cp932", "JP", "[一-龥ぁ-ヿ]+"),
    "Korean": ("cp949", "KR", "[가-힣]+"),
}
"""The encoding, its countries, and the script of their other spellings where a place's own name is in Latin letters."""


def names_of(places: list[list[str]], encoding: str, countries: str, script: str | None) -> list[str]:
    local = [place for place in places if place[2] in countries.split()]
    names = [place[1] for place in local]
    if script:
        names = [name.title() for place in local for name in place[7].split("|") if re.fullmatch(script, name)]
    return [name for name in names if not name.isascii() and name.encode(encoding, "ignore").decode(encoding) == name]


def main() -> None:
    logging.disable(logging.WARNING)
    with gzip.open(bundled("data/gazetteer/places.tsv.gz"), "rt", encoding="utf-8") as file:
        places = [line.rstrip("\n").split("\t") for line in file]
    print("| Of 100 tables: geoexam, charset-normalizer | 1 name | 3 names | 10 names |\n|---|--:|--:|--:|")
    for region, (encoding, *where) in REGIONS.items():
        names, cells, rng = names_of(places, encoding, *where), [], Random(0)
        for count in (1, 3, 10):
            ours = theirs = 0
            for _ in range(TABLES):
                text = "name,lon,lat\n" + "".join(f"{name},3.5,6.5\n" for name in rng.sample(names, count))
                data = text.encode(encoding)
                ours += data.decode(encoding_of(data, region), errors="replace") == text
                theirs += str(charset_normalizer.from_bytes(data).best()) == text
            cells.append(f"{ours}, {theirs}")
        print(f"| {region} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
