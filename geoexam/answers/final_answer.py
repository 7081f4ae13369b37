"""Where a reply gives its answer, whatever the format. Like `short_answers`, it is copied into exports."""

import json
import re
import unicodedata

_THINKING = r"(?:think|thinking|thought|reasoning)"
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_TAGGED = re.compile(
    r"<answer>(.*?)(?:</answer>|$)|<\|begin_of_box\|>((?:(?!<\|\w{3,5}_of_box).)*+)<\|end_of_box\|>", re.I | re.S
)
DECLARATION = re.compile(
    r"(?:(?<!wrong )(?<!incorrect )(?<!other )\banswers?"
    r"|\b(?:correct|right|best|final)\s+(?:options?|choices?)|\bmy\s+choice|答案)"
    r"(?:\s*(?:\bis\b|\bare\b|\b(?:would|must|should)\s+be\b|[:=是为-]))+\s*(?:(?:most\s+)?likely\s+|probably\s+)?"
    r"|\bI(?:\s+would|\s+will|'d|'ll)?\s+(?:choose|pick|select|go\s+with)\s+",
    re.I,
)
_ENDS = 2_000


def final_part(reply: str) -> str:
    """The reply without its thinking, or only what it marks as its answer."""
    text = re.split(rf"</{_THINKING}>", unicodedata.normalize("NFKC", reply), flags=re.I)[-1]
    text = re.split(rf"<{_THINKING}>", text, flags=re.I)[0]  # Thinking that was cut off holds no answer.
    if tagged := _TAGGED.findall(text):
        text = "".join(tagged[-1])
    if boxed := list(_BOXED.finditer(text)):
        # Boxes with only a comma or a conjunction between them are one answer.
        run = [boxed.pop()]
        while boxed and re.fullmatch(r"[\s,$]*+(?:and|or)?[\s$]*", text[boxed[-1].end() : run[-1].start()]):
            run.append(boxed.pop())
        text = re.sub(r"\\[a-z]+|[{}\\]", "", ", ".join(match[1] for match in reversed(run)))
    text = re.sub(r"```(?:json|text)?|<\|\w+\|>|</s>|\x1b\[[\d;]*m|[*`$\0]", "", text).strip()
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return text
    answer = content.get("answer", content) if isinstance(content, dict) else content
    return answer if isinstance(answer, str) else text if answer is content else json.dumps(answer)


def both_ends(text: str) -> str:
    """An answer stands at one end; a model that loops can fill the middle without limit."""
    if len(text) <= 2 * _ENDS:
        return text
    return text[:_ENDS].rpartition(" ")[0] + " ... " + text[-_ENDS:].partition(" ")[2]
