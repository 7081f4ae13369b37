"""Dates that are known only as precisely as their source gives them."""

import calendar
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import partial

from dateutil import parser

from geoexam.errors import InputError

SEASONS = ("winter", "spring", "summer", "autumn")
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_TROPIC_DEG = 23.44
_SEASON_MARGIN_DAYS = 7
_ISO = re.compile(r"(\d{4})(?:[-/]?(\d{2})(?:[-/]?(\d{2})(?:[T ].+)?)?)?")
_TIME = re.compile(r"(?<=\d)(?:T| (?=\d\d?:))")
_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d{2})(-?)(\d{2})\2(\d{2})(?!\d)")


def span(when: str) -> tuple[date, date]:
    """The first and last day that `when` may mean."""
    match = _ISO.fullmatch(when)
    if not match:
        raise ValueError(f"not an ISO 8601 date: {when}")
    year, month, day = (int(part) if part else None for part in match.groups())
    assert year is not None
    if month is None:
        return date(year, 1, 1), date(year, 12, 31)
    if day is None:
        return date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1])
    return date(year, month, day), date(year, month, day)


def parse(text: str) -> str:
    """A user's date in ISO form, no more precise than it was given. `03/04/2021` could be either: refused."""
    day, *time = _TIME.split(unicodedata.normalize("NFKC", text).strip(), maxsplit=1)
    try:
        iso = _as_precise_as_given(day)
        if time:  # dateutil would turn UTC+3 into UTC-3.
            iso = datetime.fromisoformat(iso + "T" + re.sub(r"^(?=\d:)", "0", time[0])).isoformat()
    except (ValueError, ArithmeticError):
        raise InputError(f"Cannot read the date {text!r}. Write it as YYYY-MM-DD, YYYY-MM or YYYY.") from None
    return iso.replace("+00:00", "Z")


def _as_precise_as_given(text: str) -> str:
    """dateutil fills in what is not given, so it is asked with two defaults: what differs was not given."""
    compact = re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", text)
    parts = list(filter(None, compact.groups())) if compact else re.split(r"[-/.,\s]+", text)
    (year,) = (part for part in parts if len(part) == 4 and part.isdecimal())
    read = partial(parser.parse, " ".join(parts), dayfirst=year != parts[0], ignoretz=True)
    early, late = read(default=datetime(1, 1, 1)), read(default=datetime(2, 6, 15))
    given = [early.year == int(year), early.month == late.month, early.day == late.day]
    if sum(given) != len(parts) or not all(given[: len(parts)]) or early.year in (1, 9999):  # A database's "no date".
        raise ValueError(text)
    # With points, the day comes first everywhere.
    if "." not in text and early != read(default=early, dayfirst=False):
        raise InputError(f"The date {text!r} may have its day or its month first. Write it as YYYY-MM-DD.")
    return early.isoformat()[: 1 + 3 * len(parts)]


def describe(first: date, last: date) -> str:
    """The day, month or year that holds a period; for a longer period, the year of its middle."""
    if first == last:
        return first.isoformat()
    if (first.year, first.month) == (last.year, last.month):
        return first.isoformat()[:7]
    return f"{(first + (last - first) / 2).year:04}"


def in_words_apart(whens: Sequence[str]) -> list[str]:
    """Each as `August 2019`; or, if two would then read alike, each that has a day as `9 August 2019`."""

    def named(when: str, with_day: bool) -> str:
        day = span(when)[0]
        parts = (str(day.day), _MONTHS[day.month - 1], str(day.year))
        return " ".join(parts[2 if len(when) < 7 else 0 if with_day and len(when) >= 10 else 1 :])

    months = [named(when, False) for when in whens]
    return months if len(set(months)) == len(months) else [named(when, True) for when in whens]


def from_name(name: str) -> str | None:
    """The first whole date in a file name, as in `s2_20220612.tif`."""
    for year, _, month, day in _IN_NAME.findall(name):
        try:
            return date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            continue
    return None


def middle(when: str) -> date:
    first, last = span(when)
    return first + (last - first) / 2


def gap_days(one: str | None, other: str | None) -> int | None:
    """Days between the middles of two dates, or None if either is unrecorded."""
    return None if one is None or other is None else abs((middle(one) - middle(other)).days)


def may_coincide(one: str | None, other: str | None) -> bool:
    """Whether two dates may mean the same day. An unrecorded one may mean any."""
    if one is None or other is None:
        return True
    (first, last), (other_first, other_last) = span(one), span(other)
    return first <= other_last and other_first <= last


def season(when: str | None, latitude: float) -> str | None:
    """The meteorological season. None in the tropics, for a date without a month, and within days of a change."""
    if when is None or len(when) < 7 or abs(latitude) < _TROPIC_DEG:
        return None
    shift = 0 if latitude > 0 else 2
    quarters = {
        (middle(when) + timedelta(days)).month % 12 // 3 for days in (-_SEASON_MARGIN_DAYS, _SEASON_MARGIN_DAYS)
    }
    return SEASONS[(quarters.pop() + shift) % 4] if len(quarters) == 1 else None
