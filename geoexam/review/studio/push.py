"""`review push`: sends to Label Studio what awaits review and is not there yet."""

import base64
import io
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from PIL import Image

from geoexam.io import progress
from geoexam.io.text import counted
from geoexam.records import Question, Record
from geoexam.review.queue import Queue, make_queue
from geoexam.review.studio import accounts
from geoexam.review.studio.client import Project, Studio, Task, connect
from geoexam.review.studio.screens import task_of, template
from geoexam.review.studio.server import pictures_of
from geoexam.review.verdicts.entries import content_of
from geoexam.review.verdicts.mending import Mender
from geoexam.review.verdicts.policy import is_doubtful
from geoexam.store import write_atomic
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
LANES = {"disputed": "1 Disputed", "doubtful": "2 Doubtful", "routine": "3 Routine"}
"""Projects serve their tasks in the order of arrival, so what is urgent has projects of its own."""
_ANYONE = 99
_PIXELS_AT_ONCE = 250 * 512**2
_REQUEST_BYTES = 8_000_000
_INLINE_PNG_BYTES = 1_000_000
"""So that a task of eight dates opens quickly, and fits in the 32 MB that a proxy is asked to take."""


class Pushed(Record):
    url: str
    added: int
    already_there: int
    removed: int
    """Tasks that nobody had answered and that no release needs any more."""
    accounts: int = 0
    projects: dict[str, int]
    """The id of each, by lane and format; and by screen, where a later screen has a project for those too."""


def push(workspace: Workspace, url: str = "", cities: Collection[str] = (), tasks: Collection[str] = ()) -> Pushed:
    """The server's own tasks are the record of what has been sent, so a push that is cut off can simply be repeated."""
    with workspace.locked("review"), connect(workspace, url) as studio:
        queue = make_queue(workspace)
        pushed = send(studio, queue, lambda one: _is_among(one.city, cities) and _is_among(one.task, tasks))
        wanted = [
            one for one in accounts.unwritten(workspace) if _is_among(one.city, cities) and _is_among(one.task, tasks)
        ]
        return pushed.model_copy(update={"accounts": accounts.send(studio, wanted, partial(_place, studio))})


def _is_among(name: str, names: Collection[str]) -> bool:
    return not names or name in names


def send(studio: Studio, queue: Queue, is_wanted: Callable[[Question], bool] = lambda question: True) -> Pushed:
    projects = {name: project for name, project in studio.projects().items() if project.name != accounts.PROJECT}
    present, removed = _tidy(studio, projects.values(), queue)
    ledger, reviewers = queue.policy.ledger, queue.policy.settings.reviewers
    filled = Counter(
        (one.content, one.round) for one in ledger.verdicts.values() if one.decision not in ("skipped", "deleted")
    )
    wanted, missing = list(filter(is_wanted, queue.questions)), defaultdict(list)
    for question in wanted:
        ticket = content_of(question), ledger.rounds[question.id]
        # A task with all its annotations is served to nobody else, even if they settled nothing.
        is_stuck = filled[ticket] >= reviewers or queue.policy.standing(question) == "disputed"
        lane = "disputed" if is_stuck else "doubtful" if is_doubtful(question) or ticket[1] else "routine"
        if (*ticket, is_stuck) not in present:
            missing[f"{lane}/{question.format}"].append(question)
    for name in sorted({*projects, *missing}, reverse=True):  # The newest project is listed first.
        lane, format, *_ = name.split("/")
        most = _ANYONE if lane == "disputed" else reviewers
        if name not in projects:
            config, title = template("question.xml", format=format), f"{LANES[lane]}: {format.replace('_', ' ')}"
            projects[name] = studio.create(name, title, config, template("instruction.html"), most)
        studio.prepare(projects[name], most)
    added = 0
    with progress.bar("Sending questions", sum(map(len, missing.values()))) as reach:
        for name, questions in sorted(missing.items()):
            log.info("Sending %s to %s", counted(len(questions), "question"), name)
            for request in _requests(studio, questions, queue.mender):
                studio.add(projects[name], request)
                reach(added := added + len(request))
    ids = {name if one.name in projects else one.name: one.id for name, one in sorted(projects.items())}
    return Pushed(url=studio.url, added=added, already_there=len(wanted) - added, removed=removed, projects=ids)


def _tidy(studio: Studio, projects: Iterable[Project], queue: Queue) -> tuple[set[tuple[str, int, bool]], int]:
    """Removes unanswered tasks that would waste an expert's time. Returns what is left, and how many went."""
    rounds = queue.policy.ledger.rounds
    needed = {(content_of(one), rounds[one.id]) for one in queue.questions}
    # A task whose annotation was deleted stays until `pull` has seen that, or the verdict would stand for good.
    verdicts = queue.policy.ledger.verdicts.items()
    answered = {source.rpartition("/")[0] for source, one in verdicts if one.decision not in ("deleted", "skipped")}
    present: set[tuple[str, int, bool]] = set()
    removed = 0
    for project in projects:
        for task in sorted(studio.tasks(project), key=lambda task: (not task["total_annotations"], task["id"])):
            ticket = task["meta"]["geoexam"]
            key = ticket["content"], ticket["round"], project.name.startswith("disputed")
            is_answered = task["total_annotations"] or f"{project.origin}/{task['id']}" in answered
            if is_answered or (key[:2] in needed and key not in present) or not studio.remove_unanswered(task):
                present.add(key)
            else:
                removed += 1
    return present, removed


def _requests(studio: Studio, questions: Sequence[Question], mender: Mender) -> Iterator[list[Task]]:
    """The next pictures are drawn while the server takes the last."""
    draw = partial(task_of, mender=mender, place=partial(_place, studio))
    with ThreadPoolExecutor(3) as pool:
        drawing: Iterator[Task] = iter(())
        for lot in (*_lots(questions), []):
            drawn, drawing = list(drawing), pool.map(draw, lot)
            request: list[Task] = []
            size = 0
            for task in drawn:
                weight = sum(len(value) for value in task["data"].values() if isinstance(value, str))
                if request and size + weight > _REQUEST_BYTES:
                    yield request
                    request, size = [], 0
                request.append(task)
                size += weight
            if request:
                yield request


def _lots(questions: Sequence[Question]) -> Iterator[list[Question]]:
    """By their pixels, since a task may hold its picture, and four wide views weigh as much as 64 chips."""
    lot: list[Question] = []
    pixels = 0
    for question in questions:
        if pixels >= _PIXELS_AT_ONCE:
            yield lot
            lot, pixels = [], 0
        lot.append(question)
        pixels += sum(view.size_px**2 * len(view.panels) for view in question.provenance.evidence.views)
    yield lot


def _place(studio: Studio, name: str, picture: bytes) -> str:
    """A server that cannot see the workspace's files gets the picture inside the task."""
    if not studio.sees_files:
        return inline(picture)
    folder = pictures_of(studio.workspace)
    write_atomic(folder / f"{name}.png", picture)
    return f"/data/local-files/?d={folder.name}/{name}.png"


def inline(picture: bytes) -> str:
    """A JPEG's colour is not subsampled, so thin marks keep theirs. An overlay has to stay see-through."""
    kind = "png"
    if len(picture) > _INLINE_PNG_BYTES and (image := Image.open(io.BytesIO(picture))).mode == "RGB":
        image.save(smaller := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        kind, picture = "jpeg", smaller.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
