"""Finds the dots, squares or cells that a sentence puts forward. Like `short_answers`, it is copied into exports."""

import re
from collections.abc import Sequence

NAME_LABEL = r"(?:(?:grid )?(?:dots?|squares?|cells?|points?|sites?|routes?|lines?|marks?|markers?|box(?:es)?|areas?))"
_CELL = re.compile(r"(?<![\w'’])([A-Za-z])-?(\d{1,2})(?!\w|\.\d)")
_LETTER = re.compile(r"(?<![\w°])(?<!\w['’])(?<!\d )([A-Za-z])()(?![\w]|['’][a-z]|-[a-z]{2}|\.[a-z]\b)")
_ROW_AND_COLUMN = re.compile(r"\b(?:row|column) ([A-Z]|\d\d?),? (?:and )?(?:row|column) ([A-Z]|\d\d?)\b", re.I)
_JOINT = re.compile(
    rf"(?:[\s,;&+<>→⇒➔➜⟶≻\"'\[\]–—-]|=>|\d(?:[.)]|st|nd|rd|th):?|\b(?:and|as well as|then|to|"
    rf"followed by|before|finally|first|second|third|fourth|last|lastly|next|{NAME_LABEL})\b)*+",
    re.I,
)
_ALTERNATIVE = re.compile(r"\b(?:or|maybe|perhaps|possibly|(?:could|might|may) (?:also )?be)\b|^\s*[/=≈]\s*$", re.I)
_FOLLOWS_A_NAME = re.compile(
    r" +(?:and|or|then|are|as|because|since|but|not|which|with|by|in|on|at|to|followed|before|first|last|"
    r"only|[wc]ould|must|(?!was\b|series\b)[a-z]*[a-rtv-z]s)\b"
)
_LABELLED = re.compile(rf"\b{NAME_LABEL} $", re.I)
_RULED_OUT_BEFORE = re.compile(
    rf"(?:\bnot|n't|\bnor|\bneither|\bthan|\binstead of|\bunlike|\bexcept|\bexcluding)"
    rf"\s+(?:be |in )?(?:{NAME_LABEL} )?$",
    re.I,
)
_RULED_OUT_AFTER = re.compile(r"\s+(?:is|are|does|do|has|have)(?:n't|\s+(?:not|no|none|wrong)\b)")
_REFERRED_TO = re.compile(rf"\b(?:to|from|with|of|near|beside|among|between|by)\s+(?:the )?(?:{NAME_LABEL} )?$", re.I)
_NO_NAME = re.compile(r"^\W*none\b|\bthere (?:are|is) none\b", re.I)


def names_in(sentence: str, offered: Sequence[str]) -> list[tuple[str, ...] | None]:
    """Each run of names, in the order written. None stands for a hedge between names."""
    text = _ROW_AND_COLUMN.sub(lambda place: "".join(sorted(place.groups(), reverse=True)), sentence)
    if offered and re.fullmatch(r"\W*[A-Z]{2,}\W*", text) and set(re.sub(r"\W", "", text)) <= set(offered):
        text = " ".join(text)
    is_grid = any(len(name) > 1 for name in offered) if offered else bool(_CELL.search(text))
    is_bare = not re.search(r"[a-z]{2}", re.sub(r"\b(?:and|or|then)\b", "", text))
    runs: list[list[re.Match[str]]] = []
    for match in (_CELL if is_grid else _LETTER).finditer(text):
        if not (is_grid or is_bare or _is_name(match)):
            continue
        gap = text[runs[-1][-1].end() : match.start()] if runs else ""
        if runs and _JOINT.fullmatch(gap):
            runs[-1].append(match)
        elif _ALTERNATIVE.search(gap):
            return [None]
        else:
            runs.append([match])
    # A name that the image lacks is a point of the compass or a band, unless it is listed with those that it has.
    runs = [run for run in runs if is_bare or not offered or any(_name(one) in offered for one in run)]
    runs = [
        run
        for run in runs
        if not (_RULED_OUT_BEFORE.search(_lead(run[0])) or _RULED_OUT_AFTER.match(text, run[-1].end()))
    ]
    runs = [run for run in runs if not _REFERRED_TO.search(_lead(run[0]))] or runs
    if not runs and _NO_NAME.search(text):
        return [()]
    return [tuple(map(_name, run)) for run in runs]


def _name(match: re.Match[str]) -> str:
    return match[1].upper() + match[2]


def _lead(match: re.Match[str]) -> str:
    return match.string[max(match.start() - 40, 0) : match.start()]


def _is_name(letter: re.Match[str]) -> bool:
    """Neither the article of "A closer look", nor the pronoun, nor a small letter in the middle of words."""
    before, after = _lead(letter), letter.string[letter.end() :]
    may_be_a_word = re.match(r" +\w", after) and not _FOLLOWS_A_NAME.match(after) and not re.match(r" +[A-Z]\b", after)
    if letter[0].islower():
        return bool(_LABELLED.search(before)) and not (letter[0] == "a" and may_be_a_word)
    if letter[0] == "I":
        return bool(_LABELLED.search(before)) or not may_be_a_word
    return not (letter[0] == "A" and may_be_a_word and re.search(r"(?:^|[:.])\W*$", before))
