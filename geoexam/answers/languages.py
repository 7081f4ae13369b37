"""The few words that decide a choice, in the languages that models reply in, turned into English for one reader."""

import re

_LETTER = r"(?<![A-Za-z\d])[A-Z](?![A-Za-z\d])"
_AFTER_LETTER = r"(?:(?<=^[A-Z])|(?<=[^A-Za-z\d][A-Z])|(?<=\([A-Z]\)))\s*"
_OPTION = r"(?:[选選][项項]|選択肢|\b(?:opci[oó]n|op[cç][aã]o|opzione|вариант))"
_NEXT = rf"\s*(?:{_OPTION}\s*)?(?=\(?{_LETTER})"

_BESIDE_LETTERS = {
    r"[「【『]([A-Z])[」】』]": r"(\1)",
    rf"{_AFTER_LETTER}(?:或者?是?|[还還]是|または|か|또는|\b(?:o|ou|oder|oppure|или|veya|atau|hoặc)\b){_NEXT}": " or ",
    rf"{_AFTER_LETTER}(?:[和与與及]|と|[와과]|및|\b(?:y|e|et|und|и|ve|dan|và)\b){_NEXT}": " and ",
    rf"{_AFTER_LETTER}(?:[选選]?[项項])?[都均]?是?(?:不正[确確]|[错錯][误誤]?|不[对對]|不符)的?": " is wrong ",
    rf"{_AFTER_LETTER}(?:[选選]?[项項])?[都均]?(?:[是为為]|が)?(?:正[确確]|正解)的?": " is correct ",
    rf"(?:不[是选選]|而非|排除|\b(?:nicht|pas|não|non|не)\b){_NEXT}": " not ",
    rf"{_OPTION}\s*(?=\(?{_LETTER})": " option ",
    rf"(?<!不)(?:[认認][为為]|[觉覺]得|[应應][该該])是\s*(?=\(?{_LETTER})": " is ",
    r"。": ". ",
}
_VERDICTS = {
    "True": "正[确確]的?|[对對]的?|是的?|真|はい|正しい|참|예|네|verdadero|verdadeiro|vero|vrai|wahr|richtig|"
    "sí|sì|sim|oui|ja|да|верно|правда",
    "False": "不正[确確]的?|[错錯][误誤]?的?|不[对對是]|否|假|いいえ|誤り|거짓|아니요|아니오|falso|faux|falsch|"
    "não|non|nein|нет|неверно|ложь",
}
_WORDS = [(re.compile(pattern), english) for pattern, english in _BESIDE_LETTERS.items()]
# Only a verdict that ends its clause: "是" and "non" are also words of any sentence.
_TRUTHS = [
    (
        re.compile(
            rf"(?:(?<!\w)|(?<=[是为為は])(?<!不是))(?:{words})(?:です|입니다)?(?=[ \t]*(?:[.,;!。、]|$))", re.I | re.M
        ),
        english,
    )
    for english, words in _VERDICTS.items()
]


def with_english_cues(text: str) -> str:
    """With "and", "or", "not", "option", "is correct" and "is wrong" wherever such a word stands by a letter."""
    for pattern, english in _WORDS:
        text = pattern.sub(english, text)
    return text.strip()


def with_english_verdicts(text: str) -> str:
    for pattern, english in _TRUTHS:
        text = pattern.sub(f" {english}", text)
    return re.sub(r"(?:[该該这這此]个?)?(?:说法|說法|陈述|陳述)[是为為]", " it is", re.sub("[。、]", ". ", text))
