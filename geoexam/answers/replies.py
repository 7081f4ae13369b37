"""Finds the answer in a model's reply. A reply that commits to none gives None; nothing is guessed."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from geoexam.answers.final_answer import DECLARATION, both_ends, declarations, final_part
from geoexam.answers.items import Item
from geoexam.answers.languages import with_english_cues, with_english_verdicts

_LETTER = r"""(?:[Oo]ptions?\s+)?[(\["']?(?<![A-Za-z0-9])[A-Za-z](?![A-Za-z0-9]|['’-][a-z]|\.[A-Za-z]\.)[)\]"']?"""
_JOINT = r"(?:[ ]*(?:,?[ ]*\b(?:and|or)\b|[,;/&+、])[ ]*(?:(?:maybe|perhaps|possibly) )?|[ ]+)"
_LEADING_LETTERS = re.compile(rf"\[?{_LETTER}(?:{_JOINT}{_LETTER})*")
_LONE_LETTER = re.compile(r"(?<![A-Za-z0-9'’°-])(?<!\b[A-Z]\.)[A-Za-z](?![A-Za-z0-9]|['’-][a-z]|\.[A-Za-z]\.)")
_LINE_LABEL = re.compile(r"^[ \t-]*\(?([A-Za-z])(?:[):]|\.(?![A-Za-z]\.)|[ \t]*$)", re.M)
_AFTER_A_LETTER = r"(?:and|or|is|are|as|because|since|but|not|which|seems|fits|matches|given|based)\b"
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|\bthan|\binstead of|\bunlike)\s+(?:be\s+)?(?:option\s+)?\(?$", re.I
)
_DENIED_AFTER = re.compile(r"\)?\s+(?:is|are|does)(?:n't|\s+(?:not|wrong|incorrect|false))\b")
_CALLED_AN_OPTION = re.compile(r"(?:\b(?:options?|choice|is|it's|be|say)\s+\(?|\()$", re.I)
_PRAISED = re.compile(r"\)?\s+(?:is|seems)\s+(?:the\s+)?(?:correct|right|best|answer|most)\b")
_AFTER_A_QUOTE = re.compile(r"\s*(?:$|[,;]|\bor\b|\band\b|[A-Z][.)])", re.M)
_BOX = "\\boxed"
_BLANK = re.compile(r"""[\["']?blank[ _]?(\d{1,2})[\]"']?\s*[:=]""", re.I)
_NUMBER = re.compile(r"(?<![A-Za-z_\d.])-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
TRUTH_WORDS = {"true": "True", "yes": "True", "false": "False", "no": "False"}


@lru_cache(maxsize=256)  # The options of a question are compared with every reply to it.
def plain(text: str) -> str:
    """For comparing texts: without case, extra spaces, or punctuation at the ends."""
    return " ".join(text.casefold().replace("_", " ").split()).strip(" .,;:!\"'")


def chosen(item: Item, reply: str) -> tuple[str, ...] | None:
    """The labels, as in `item.choices`, that a reply picks. Only `multi_choice` may have several."""
    text = both_ends(final_part(reply))
    if item.format == "true_false":
        return _truth(with_english_verdicts(text))
    choices, several = item.choices, item.kind.control == "several"
    text = _without_echo(text, choices)
    rests = (text[match.end() :] for match in declarations(text))
    declared = (_opening(_translated(rest, choices), choices) for rest in rests)
    letters = next(filter(None, declared), None) or _undeclared(_translated(text, choices), choices, several)
    if not letters and _BOX in reply and not _mentioned(text, choices):
        return chosen(item, reply.replace(_BOX, ""))  # What is boxed is no option, so it was a step.
    if not letters or not letters <= choices.keys() or (len(letters) > 1 and not several):
        return None
    return tuple(sorted(letters))


def _translated(text: str, choices: Mapping[str, str]) -> str:
    return text if text.removesuffix(".") in choices or _named(text, choices) else with_english_cues(text)


def _without_echo(text: str, choices: Mapping[str, str]) -> str:
    folded = text.casefold()
    if len(choices) < 2 or not all(word in folded for option in choices.values() for word in plain(option).split()):
        return text
    listed = (
        rf"(?:\(?{letter}[.):]?\s*)?" + r"[\s_]+".join(map(re.escape, plain(option).split()))
        for letter, option in choices.items()
    )
    return re.sub(r"(?<!\w)" + r"[\s.,;-]+".join(listed) + r"\b\.?", "", text, flags=re.I).strip()


def _opening(text: str, choices: Mapping[str, str]) -> set[str]:
    """The letters, or the option's own words, that a text opens with."""
    if text.removesuffix(".") in choices:
        return {text[0]}
    for letter, option in choices.items():
        if f"({option})".lower() in text.lower():  # A pattern for each option of each question is slow to compile.
            text = re.sub(rf"\b{letter} \({re.escape(option)}\)", letter, text, flags=re.I)
    if named := _named(text.split("\n")[0], choices):
        return named
    if run := re.match(r"[A-Z]{2,8}(?=\.?[ \t]*(?:\n|$))", text):
        return set(run[0])
    if match := _LEADING_LETTERS.match(text):
        found = [one for one in _LONE_LETTER.finditer(text) if one.start() < match.end()]
        letters = {one[0].upper() for one in found if not _is_word(text, one, choices)}
        following = _LINE_LABEL.findall(text.upper()) if _LINE_LABEL.match(text) else []
        quoted = {letter for letter, option in choices.items() if _is_quoted(letter, option, text.split("\n\n")[0])}
        if letters:
            return letters | quoted | ({*following} if all(len(line) < 4 for line in text.split("\n")) else set())
    return _named(re.split(r"[,.;!](?:\s|$)", text)[0], choices)


def _undeclared(text: str, choices: Mapping[str, str], several: bool) -> set[str]:
    opening, mentioned = _opening(text, choices), _mentioned(text, choices)
    labels = {letter.upper() for letter in _LINE_LABEL.findall(text)}
    singled_out = {
        match[0]
        for match in mentioned
        if _PRAISED.match(text, match.end()) or _CALLED_AN_OPTION.search(_before(text, match))
    }
    if several:
        if len(opening) > 1 and _LEADING_LETTERS.fullmatch(re.split(r"\n\s*\n|\.\s", text)[0].rstrip(". ")):
            return opening  # What follows is its explanation, which names wrong options too.
        return labels | opening if labels else {match[0] for match in mentioned} | opening
    if len(labels) > 1:
        return singled_out
    is_denied = _DENIED_AFTER.match(text, len(match[0])) if (match := _LEADING_LETTERS.match(text)) else None
    hedges = {
        match[0] for match in mentioned if re.search(r"\b(?:or|maybe|perhaps|possibly)\s+\(?$", _before(text, match))
    }
    picked = (set() if is_denied else opening) or ({match[0] for match in mentioned} if singled_out else labels)
    return picked | hedges if picked else _counted(text, choices)


def _mentioned(text: str, choices: Mapping[str, str]) -> list[re.Match[str]]:
    """Capitals that stand for an option and are not ruled out."""
    return [
        match
        for match in _LONE_LETTER.finditer(text)
        if match[0] in choices
        and not _is_word(text, match, choices)
        and not _DENIED_BEFORE.search(_before(text, match))
        and not _DENIED_AFTER.match(text, match.end())
    ]


def _before(text: str, match: re.Match[str]) -> str:
    return text[max(match.start() - 30, 0) : match.start()]


def _is_word(text: str, letter: re.Match[str], choices: Mapping[str, str]) -> bool:
    """Whether it is the article of "A closer view", or the pronoun."""
    rest = text[letter.end() :].split("\n")[0]
    if letter[0] not in "AaIi" or not re.match(r" +\w\w| +\d", rest):
        return False
    own_text = plain(choices.get(letter[0].upper(), ""))
    return not (re.match(rf" +{_AFTER_A_LETTER}", rest) or (own_text and plain(rest) == own_text))


def _is_quoted(letter: str, option: str, text: str) -> bool:
    starts = (label.end() for label in re.finditer(rf"\b{letter}[.):]\s*", text))
    return any(text.startswith(option, at) and _AFTER_A_QUOTE.match(text, at + len(option)) for at in starts)


def _named(text: str, choices: Mapping[str, str]) -> set[str]:
    wanted = plain(text)
    if not wanted or wanted.upper() in choices:
        return set()
    return {letter for letter, option in choices.items() if plain(option) == wanted}


def _counted(text: str, choices: Mapping[str, str]) -> set[str]:
    """The one number in a sentence, where the options are bare numerals."""
    found = {number.rstrip(".") for number in _NUMBER.findall(text)}
    if len(found) != 1 or re.search(r"\b(?:not|cannot|than|least|most)\b|n't", text):
        return set()
    return _named(found.pop(), choices) if all(option.isdecimal() for option in choices.values()) else set()


def _truth(text: str) -> tuple[str] | None:
    text = re.sub(
        r"\btrue\s*(?:or|/)\s*false\b|\bfalse\s*(?:or|/)\s*true\b|\byes\s*(?:or|/)\s*no\b", "", text, flags=re.I
    )
    verdict = r"(?:it|this|that|the statement) is (?:not )?(?:true|false)\b(?![ -]colou?r)"
    text = re.sub(rf"^\W*(?:yes|no),\s*(?={verdict})", "", text, flags=re.I)
    starts = [match.end() for match in DECLARATION.finditer(text)]
    for start in (*reversed(starts), 0):
        opening = re.match(
            r"\W*(true|false|yes|no)[ \t]*(?:[.,;:!)\"']|-(?![a-z])|$)(?!\s*(?:true|false)\W*$)",
            text[start:],
            re.I | re.M,
        )
        if opening and (start or not re.search(r"\n\W*(?:true|false)\W*$", text, re.I)):
            return (TRUTH_WORDS[opening[1].lower()],)
    if re.search(r"\b(?:whether|if)\b", text, re.I):
        return None
    claims = re.findall(r"(?:\bis|'s|\bbe|^)(\s+not|n't)?\s*\b(true|false)\b(?![ -]colou?r)", text.lower(), re.M)
    verdicts = {(word == "true") != bool(denied) for denied, word in claims}
    return (str(verdicts.pop()),) if len(verdicts) == 1 else None


def labelled_blanks(text: str) -> dict[int, str]:
    """The texts of `BLANK1: x; BLANK2: y` by number. A later one replaces an earlier."""
    _, *parts = _BLANK.split(text)
    texts = (part.strip().split("\n")[0].strip(" ;,.\"'{}<>") for part in parts[1::2])
    return dict(zip(map(int, parts[::2]), texts, strict=True))


def blanks(reply: str, count: int) -> tuple[str, ...] | None:
    """A text for each blank, empty for one that was left out."""
    text = final_part(reply)
    if labelled := labelled_blanks(text):
        texts = [labelled.get(number, "") for number in range(1, count + 1)]
    else:
        text = DECLARATION.split(text)[-1]
        parts = re.findall(r'"([^"]*)"', text) if text.startswith("[") else re.split(r"[;\n]", text)
        texts = [re.sub(r"^\d[.)]\s+", "", part.strip()) for part in parts if part.strip()]
    return tuple(texts) if len(texts) == count and any(map(plain, texts)) else None


def number_lists(reply: str) -> list[Sequence[float]]:
    """Each run of numbers in the reply, such as a box or an outline. Words other than `x1` or `ymin` end a run."""
    text = DECLARATION.split(final_part(reply))[-1]
    text = re.sub(r"""["']?\b[xy]_?(?:\d|min|max)?["']?\s*[:=]""", " ", text, flags=re.I)
    runs = re.split(r"[^\W\d](?<![\d][eE])\w*|\]\s*\]\s*,\s*\[\s*\[", text)
    return [numbers for run in runs if (numbers := [float(number) for number in _NUMBER.findall(run)])]
