"""What `verify` checks of a question that a language model wrote."""

from string import ascii_uppercase

from geoexam.builders.gpt_collaboration.material import file_of
from geoexam.builders.gpt_collaboration.schemas import SCHEMAS, Options, WrittenItem, item_of, option_text
from geoexam.errors import DamagedRelease
from geoexam.geo.chips import load_cutout, raster_name
from geoexam.models import Reply
from geoexam.models.requests import image_name as sent_name
from geoexam.records import Question, Written
from geoexam.release.folder import Release
from geoexam.release.stems import built_stem
from geoexam.store import to_json


def fault_in_written(release: Release, question: Question) -> str | None:
    evidence = question.provenance.evidence
    written = evidence.written
    if written is None or question.method != "gpt_collaboration":
        return f"its method is {question.method}, which its evidence does not bear out"
    for name in written.files:
        release.path(name)
    if later := evidence.withheld:
        cutout = load_cutout(later, release.path(later.pixels))
        if raster_name(cutout.stacked(), later.crs, later.bounds) != later.pixels:
            return f"{later.pixels} does not hold the pixels of its withheld acquisition"
    for prior in written.priors:
        if f"evidence/{sent_name(release.path(prior.image).read_bytes())}" != prior.image:
            return f"{prior.image} is not the picture that the writer saw"
    reply = stored_replies(release, question, written.reply)[written.reply]
    item = _item(question, written, reply)
    return _fault_in_wording(question, item, reply) or _fault_in_key(question, item)


def stored_replies(release: Release, question: Question, writers: str) -> dict[str, Reply]:
    """Of each of its model calls, by file. `writers` is the file that has to be among them."""
    replies = {}
    for call in (call for call in question.provenance.model_calls if "file" in call):
        reply = replies[call["file"]] = Reply.model_validate(release.read_json(call["file"]))
        named = call["model"], call["served_by"], call["key"], call["file"]
        if named != (reply.model, reply.served_by, reply.key, file_of(reply)):
            raise DamagedRelease(f"{call['file']} is not the reply of the model that its provenance names")
    if writers not in replies:
        raise DamagedRelease(f"{writers} is not among its model calls")
    return replies


def _item(question: Question, written: Written, reply: Reply) -> WrittenItem:
    if written.place_in_reply is None:
        return item_of(reply.parsed(SCHEMAS[question.format]))  # type: ignore[index]
    options = [option_text(text) for text in reply.parsed(Options).options]
    own = options.pop(written.place_in_reply)
    return WrittenItem("", (own,), tuple(text for text in options if text in question.options))


def _fault_in_wording(question: Question, item: WrittenItem, reply: Reply) -> str | None:
    stem = built_stem(question)
    if not stem.endswith(item.stem):
        return "its stem is not the one in the writer's reply, and no review records a rewording"
    setting = stem.removesuffix(item.stem).strip() if item.stem else ""
    if to_json(setting)[1:-1] not in to_json(reply.request):
        return "the scale and dates before its stem are not those that the writer was told"
    offered = (*item.right, *item.wrong) if question.format.endswith("choice") else ()
    return None if sorted(offered) == sorted(question.options) else "its options are not those in the writer's reply"


def _fault_in_key(question: Question, item: WrittenItem) -> str | None:
    """A single choice is compared by its text, as a correction records it."""
    by_letter = dict(zip(ascii_uppercase, question.options, strict=False))
    key: object = {
        "single_choice": item.right[0],
        "multi_choice": tuple(letter for letter, text in by_letter.items() if text in item.right),
        "true_false": item.right == ("True",),
    }.get(question.format, item.right)
    for correction in (one for one in question.provenance.evidence.corrections if one.of == "key"):
        if correction.was != key:
            return f"a review corrects the key {correction.was!r}, but the key was {key!r}"
        key = correction.now
    given = by_letter.get(str(question.answer)) if question.format == "single_choice" else question.answer
    return None if given == key else f"its key is {question.answer}, but the writer's reply and its reviews give {key}"
