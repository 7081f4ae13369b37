"""Place and country names, compared as people spell them."""

from dataclasses import dataclass
from functools import cache, lru_cache

from geoexam.io.bundle import bundled
from geoexam.io.text import slug

_SHORT_FORMS = {"saint": "st", "sainte": "ste", "fort": "ft", "mount": "mt"}
_GOVERNED_OR_CLAIMED = {
    "AR": "FK GS",
    "AU": "CC CX NF",
    "CN": "HK MO TW",
    "DK": "FO GL",
    "ES": "GI",
    "FI": "AX",
    "FR": "BL GF GP MF MQ NC PF PM RE TF WF YT",
    "GB": "AI BM FK GG GI GS IM IO JE KY MS PN SH TC VG",
    "IL": "PS",
    "KM": "YT",
    "MA": "EH",
    "MU": "IO",
    "NL": "AW BQ CW SX",
    "NO": "SJ",
    "NZ": "CK NU TK",
    "RS": "XK",
    "US": "AS GU MP PR UM VI",
}
"""Places with a code of their own that some would also put in another country. It takes no side."""


@dataclass(frozen=True)
class Country:
    alpha2: str
    alpha3: str
    name: str


@lru_cache(maxsize=32768)
def key(name: str) -> str:
    """What two spellings of one name share: `St. John's` and `saint johns` both give `stjohns`."""
    return "".join(_SHORT_FORMS.get(word, word) for word in slug(name).split("-"))


def find_country(name: str) -> Country | None:
    """The country with this English name, common other name or ISO code."""
    countries = _countries()
    plain = key(name.replace("&", " and "))
    return countries.get(plain) or countries.get(plain.removeprefix("the"))


def country_name(name: str) -> str:
    """The English name of a country. One that is not known stays as it was typed."""
    country = find_country(name)
    return country.name if country else name.strip()


def also_said_of(name: str) -> frozenset[str]:
    """The English names of the other countries that a place in this one could be said to lie in."""
    country = find_country(name)
    codes = (code for code, held in _GOVERNED_OR_CLAIMED.items() if country and country.alpha2 in held.split())
    return frozenset(map(country_name, codes))


@cache
def _countries() -> dict[str, Country]:
    countries = {}
    for line in bundled("data/gazetteer/countries.tsv").read_text(encoding="utf-8").splitlines():
        alpha2, alpha3, name, *others = line.replace("|", "\t").split("\t")
        country = Country(alpha2, alpha3, name)
        countries.update({key(spelling): country for spelling in (alpha2, alpha3, name, *others)})
    return countries
