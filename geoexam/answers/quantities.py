"""Finds the numbers that a sentence puts forward, in a given unit. Like `short_answers`, it is copied into exports."""

import math
import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS.split())
}
_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
_BELOW_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])}))?|{_SMALL.replace(' ', '|')})\b"
)
_SCALE = "(?:hundred|thousand|million)"
_IN_WORDS = re.compile(
    rf"\b(?:{_BELOW_100}|a(?= {_SCALE}))(?: {_SCALE}\b(?:(?: and)? {_BELOW_100})?)*(?: point(?: {_BELOW_100})+)?", re.I
)
_PRONOUN = re.compile(r"\b(?:the|this|that|each|every|no|any|which|another|\w+est|large|small|big|little) $", re.I)
_PHRASES = {
    r"\bonce\b(?! (?:more|again|the|we|you|I)\b)|\ba single\b": "1",
    r"\btwice\b(?! (?:as|the)\b)": "2",
    r"\bhalf an?\b": "0.5",
    r"(?<=\d) and a half\b": ".5",
}

_LENGTHS = {
    r"km|kms|kilomet(?:er|re)s?": 1000.0,
    r"m|met(?:er|re)s?": 1.0,
    r"mi|miles?": 1609.344,
    r"ft|feet|foot": 0.3048,
    r"yd|yards?": 0.9144,
}
_UNITS = {
    **{
        rf"(?:square|sq\.?) ?(?:{name})|(?:{name})(?:\^?2| squared| sq)": ("area", size**2)
        for name, size in _LENGTHS.items()
    },
    r"ha|hectares?": ("area", 1e4),
    r"acres?": ("area", 4046.8564224),
    **{name: ("length", size) for name, size in _LENGTHS.items()},
    r"%|per ?cent": ("share", 1.0),
    r"px|pixels?|°|degrees?": ("other", 1.0),
}
_FIGURE = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)(?:\.\d+)?|\d+,\d\d?(?= ?(?:[a-z%]|$))|\d+(?:\.\d+)?|\.\d+)"
_QUANTITY = re.compile(
    rf"(?<![\w.^])(?P<sign>(?<![^\s:=])[-−])?(?P<figure>{_FIGURE})(?:(?:e|\s?[×x]\s?10\^)(?P<power>[-+]?\d\d?))?"
    rf"(?: (?P<scale>{_SCALE}))?(?:[ -]{{0,3}}(?P<unit>{'|'.join(_UNITS)}))?(?!\w|\.\d)",
    re.I,
)
_YEAR = r"(?:19|20)\d\d\b"
_MENTIONED = re.compile(
    r"\b(?:images?|views?|figures?|steps?|rows?|columns?|dates?|sentinel|landsat)[ -]\d+(?: and \d\b)?|"
    r"\b\d+ ?(?:[×x]|by) ?\d+ grid|\b\d{4}-\d\d(?:-\d\d)?\b|"
    rf"\b(?:in|since|by|(?:from|between) {_YEAR} (?:to|and)) {_YEAR}(?! ?(?:{'|'.join(_UNITS)})(?!\w))|"
    r"\b\d+ of (?:them|these|those|which)\b(?= (?:\w+ )*(?:north|south|east|west|left|right|small|large))",
    re.I,
)
_NOT_CLAIMED_BEFORE = re.compile(
    r"(?:(?:\bnot|n't|\bout of|\bof (?:the|all|these)|\bamong(?: the)?|\bwithin|\btolerance(?: of)?|\bgive or take|±|"
    r"\brather than|\binstead of|\bscale(?: bar)?(?: is| of| shows| represents| spans| reads|:)?)\s*|\d%? of )$",
    re.I,
)
_NOT_CLAIMED_AFTER = re.compile(r" ?(?:scale|tolerance|(?:per|a|/) ?(?:pixel|px)\b)", re.I)
_BOUND_BEFORE = re.compile(r"(?:(?<!just )\b(?:than|at least|at most|up to|over|under|above|below)|[<>≤≥]=?)\s*$", re.I)
_BOUND_AFTER = re.compile(r"\+(?! ?\d)|(?: \w+)? or (?:more|less|fewer)\b", re.I)
_RANGE = re.compile(r"\s*(?:[-–—−~/]+|to|through|\.\.+)\s*", re.I)
_RESULT = re.compile(r"[=≈]|\b(?:total(?:l?ing)?|makes?|making|gives?|giving|so|equals)\b", re.I)
_NOTHING = re.compile(
    r"^\W*(?:none|never)\b|\bthere (?:are|is) no (?!way|image|picture|scale|answer|clear)|\bnever crosses\b|"
    r"\b(?:does not|doesn't) cross\b|^\W*no (?:\w+s)\b",
    re.I,
)


def with_digits(text: str) -> str:
    """Numbers in words become figures."""
    text = _IN_WORDS.sub(_as_figure, text)
    for phrase, figure in _PHRASES.items():
        text = re.sub(phrase, figure, text, flags=re.I)
    return text


def _as_figure(match: re.Match[str]) -> str:
    if match[0].lower() == "one" and _PRONOUN.search(match.string[max(match.start() - 20, 0) : match.start()]):
        return match[0]
    whole, _, decimals = match[0].lower().partition(" point ")
    total = group = 0
    for word in re.split("[ -]", whole):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _WORDS.get(word, word == "a")
    digits = "".join(str(_WORDS.get(word, "")) for word in re.split("[ -]", decimals))
    return f"{total + group}{'.' * bool(digits)}{digits}"


def numbers_in(sentence: str, unit: str | None, is_count: bool) -> list[float | None]:
    """Each in `unit`, which a bare number is taken to have. None stands for a range, or for what only bounds it."""
    text, wanted = _MENTIONED.sub(" ", sentence), _unit_of(unit.replace("²", "2") if unit else None)
    found = list(_QUANTITY.finditer(text))
    results = [
        one.end() for one in _RESULT.finditer(text) if found and found[0].end() <= one.start() < found[-1].start()
    ]
    claims: list[tuple[float | None, bool]] = []
    is_bounded, previous = False, None
    for match in (one for one in found if one.start() >= max(results, default=0)):
        before, stated = text[max(match.start() - 30, 0) : match.start()], _unit_of(match["unit"])
        if _NOT_CLAIMED_BEFORE.search(before) or _NOT_CLAIMED_AFTER.match(text, match.end()):
            continue
        if stated and (not wanted or stated[0] != wanted[0]):
            continue
        if _BOUND_BEFORE.search(before) or _BOUND_AFTER.match(text, match.end()):
            is_bounded = True
            continue
        value = _value_of(match) * (stated[1] / wanted[1] if stated and wanted else 1)
        gap = text[previous.end() : match.start()] if previous else ""
        is_range = previous and (
            _RANGE.fullmatch(gap) or (not previous["unit"] and re.search(r"^ and $|\bor\b|^, $", gap))
        )
        is_sound = math.isfinite(value) and (value.is_integer() or not is_count)
        claims.append(
            (value if is_sound and not is_range else None, bool(stated or is_range or re.search(r"\bor\b", gap)))
        )
        previous = match
    # Beside a number with its unit, one without is of something else.
    claims = [claim for claim in claims if claim[1]] or claims
    if not claims:
        return [None] if is_bounded else [0.0] if is_count and _NOTHING.search(text) else []
    return [value for value, _ in claims]


def _unit_of(text: str | None) -> tuple[str, float] | None:
    return next((unit for name, unit in _UNITS.items() if re.fullmatch(name, text, re.I)), None) if text else None


def _value_of(match: re.Match[str]) -> float:
    figure = re.sub(r"[, ](?=\d{3})", "", match["figure"]).replace(",", ".")
    scale = _SCALES.get((match["scale"] or "").lower(), 1) * 10.0 ** int(match["power"] or 0)
    return float(figure) * scale * (-1 if match["sign"] else 1)
