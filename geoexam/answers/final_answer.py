"""Where a reply gives its answer, whatever the format. Like `short_answers`, it is copied into exports."""

import json
import re
import unicodedata
from collections.abc import Iterator

_THINKING = r"(?:think|thinking|thought|reasoning)"
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_TAGGED = re.compile(
    r"<answer>(.*?)(?:</answer>|$)|<\|begin_of_box\|>((?:(?!<\|\w{3,5}_of_box).)*+)<\|end_of_box\|>", re.I | re.S
)
_IN_ENGLISH = (
    r"(?:(?<!wrong )(?<!incorrect )(?<!other )answers?"
    r"|(?:correct|right|best|final)\s+(?:options?|choices?)|my\s+choice)"
    r"(?:\s*(?:\bis\b|\bare\b|\b(?:would|must|should)\s+be\b|[:=是为-]))+\s*(?:(?:most\s+)?likely\s+|probably\s+)?"
    r"|I(?:\s+would|\s+will|'d|'ll)?\s+(?:choose|pick|select|go\s+with)\s+"
)
_IN_OTHER_LANGUAGES = (
    r"(?:respuesta|réponse|antwort|resposta|risposta|ответ|cevap|jawaban(?:nya)?|đáp án|الإجابة|उत्तर)"
    r"(?:\s+(?:corr[ea]\w{2,4}|final\w?|đúng|yang benar|الصحيحة))?"
    r"(?:\s*(?:[:=—–-]|\b(?:es|est|ist|lautet|é|è|adalah|là|هي)\b))+\s*(?:(?:la|a)\s+(?=(?-i:[A-Z]\b|op)))?"
)
_IN_EAST_ASIA = (
    r"(?<![错錯][误誤])(?<![错錯][误誤]的)(?<!不正[确確]的)"
    r"(?:答案|答え|回答|(?<!不)正解|(?<!不)正[确確]的?[选選][项項]|정답|답변)"
    r"(?:\s*(?:[应應][该該当當]?|[:=是为為は은는-]))+\s*"
    r"|(?<!不)(?<!不[应應能会會])(?<!不[应應][该該])[选選][择擇]?[:的是]*\s*"
    r"(?=(?:[选選][项項]\s*)?\(?(?-i:[A-Z])(?![A-Za-z]))"
)
# Every reply is searched for it. The first letters of its words, ahead of the rest, make that several times faster.
DECLARATION = re.compile(
    rf"\b(?=[abcfijmrоđاउ])(?:{_IN_ENGLISH}|{_IN_OTHER_LANGUAGES})|(?=[答回正정답选選])(?:{_IN_EAST_ASIA})", re.I
)
_STATED = re.compile(
    r"[\s*$(\[]*(?:(?i:options?)\s+\(?|[选選][项項]\s*)?"
    r"(?:[A-Z](?![A-Za-z'])(?! (?!and\b|or\b|because\b)[a-z])|[a-z]\W*$|\d|(?i:true|false|yes|no)\W*$)",
    re.M,
)
_POINTED_AT = re.compile(
    r"(?:\b(?:closest to|nearest to|matches|matching|corresponds to|which is|that is|so|hence|therefore),?\s+"
    r"\**(?:[Oo]ption|[Cc]hoice)\s+|\n[\s*]*(?=\(?[A-Z](?:[.)][^\n]*)?[\s*]*\Z))(?=[*(]*[A-Z]\b)",
    re.I,
)
_ENDS = 2_000
_LAST_WORDS = 60


def final_part(reply: str) -> str:
    """The reply without its thinking, or only what it marks as its answer."""
    text = unicodedata.normalize("NFKC", reply)
    if "<" in text:
        text = re.split(rf"</{_THINKING}>", text, flags=re.I)[-1]
        text = re.split(rf"<{_THINKING}>", text, flags=re.I)[0]  # Thinking that was cut off holds no answer.
        if tagged := _TAGGED.findall(text):
            text = "".join(tagged[-1])
    if boxed := list(_BOXED.finditer(text)):
        # Boxes with only a comma or a conjunction between them are one answer.
        run = [boxed.pop()]
        after = text[run[0].end() :]
        while boxed and re.fullmatch(r"[\s,$]*+(?:and|or)?[\s$]*", text[boxed[-1].end() : run[-1].start()]):
            run.append(boxed.pop())
        text = re.sub(r"\\[a-z]+|[{}\\]", "", ", ".join(match[1] for match in reversed(run)))
        text = _stated_after(text, after) or text
    text = re.sub(r"```(?:json|text)?|<\|\w+\|>|</s>|\x1b\[[\d;]*m|\*|`|\$|\0", "", text).strip()
    if not text.startswith(("{", '"')):
        return text
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return text
    answer = content.get("answer", content) if isinstance(content, dict) else content
    return answer if isinstance(answer, str) else text if answer is content else json.dumps(answer)


def _stated_after(boxed: str, rest: str) -> str | None:
    """An answer stated after the last box, which was then only a step. "This answer is based on" states none."""
    rest = both_ends(rest)
    if stated := [match for match in DECLARATION.finditer(rest) if _STATED.match(rest, match.end())]:
        return rest[stated[-1].start() :]
    pointed = None if re.fullmatch(r"\W*[A-Z](?:\W+[A-Z])*\W*", boxed) else _POINTED_AT.search(rest)
    return rest[pointed.end() :] if pointed and rest[pointed.end() :].lstrip("*(")[:1].isupper() else None


def declarations(text: str) -> Iterator[re.Match[str]]:
    """From the last to the first. The last is usually at the very end, and usually settles the matter."""
    end = max(len(text) - _LAST_WORDS, 0)
    yield from reversed(list(DECLARATION.finditer(text, end)))
    if end:
        yield from reversed([match for match in DECLARATION.finditer(text) if match.start() < end])


def both_ends(text: str) -> str:
    """An answer stands at one end; a model that loops can fill the middle without limit."""
    if len(text) <= 2 * _ENDS:
        return text
    return text[:_ENDS].rpartition(" ")[0] + " ... " + text[-_ENDS:].partition(" ")[2]
