"""Pushes and pulls questions against a real Label Studio, beside the bare SDK on the same server.

    python benchmarks/review.py [--questions 10000]

The questions are those of a drawn town, repeated under other stems; each one's picture is drawn and stored anew.
Choosing them, which a release does too, is not timed. Every question has one scripted annotation to pull.
Targets for 10,000 questions: a push in under 120 s, and a pull in under 60 s.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from geoexam import build
from geoexam.review.queue import Queue, make_queue
from geoexam.review.studio.client import Studio, connect
from geoexam.review.studio.pull import fetch
from geoexam.review.studio.push import send
from geoexam.review.studio.screens import template
from geoexam.review.studio.server import serve
from geoexam.review.verdicts.correcting import worded
from tests.support.label_studio import results
from tests.support.processes import free_port
from tests.support.town import make_workspace


def server_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


@contextmanager
def timed(name: str) -> Iterator[None]:
    started, ours, servers = time.perf_counter(), time.process_time(), server_cpu()
    yield
    cpu = f"{time.process_time() - ours:.1f} s here, {server_cpu() - servers:.1f} s in the server"
    print(f"{name:48}{time.perf_counter() - started:7.1f} s (CPU: {cpu})", flush=True)


def compare(studio: Studio, queue: Queue) -> None:
    count = len(queue.questions)
    with timed(f"geoexam: push {count:,}, with pictures"):
        pushed = send(studio, queue)
    with timed("geoexam: push again"):
        assert (pushed.added, send(studio, queue).added) == (count, 0)

    # Annotating one by one would take far longer than all that is measured, so a copy is imported with annotations.
    (project,) = studio.projects().values()
    answered = [{"result": results(answer="A", decision="accept"), "completed_by": min(studio.accounts())}]
    data = studio.get("api/tasks/", {"project": project.id, "page_size": 1})["tasks"][0]["data"]
    tasks = [{"data": data, "meta": task["meta"]} for task in studio.tasks(project)]
    copy = studio.create("doubtful/single_choice", "Answered", template("question.xml", format="single_choice"), "", 1)
    bare = studio.client.projects.create(title="Bare", label_config=template("question.xml", format="single_choice"))
    with timed("bare SDK: import the tasks, without pictures"):
        for start in range(0, count, 1000):
            studio.client.projects.import_tasks(bare.id, request=tasks[start : start + 1000])
    for start in range(0, count, 1000):
        studio.add(copy, [task | {"annotations": answered} for task in tasks[start : start + 1000]])
    studio.client.projects.update(project.id, description="Replaced by its answered copy")
    with timed(f"geoexam: pull {count:,}"):
        assert fetch(studio).verdicts == count
    with timed("bare SDK: export the annotations"):
        b"".join(studio.client.projects.exports.download_sync(copy.id, export_type="JSON"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=10_000)
    count = parser.parse_args().questions
    os.environ["GEOEXAM_ENGINE"] = "inline"
    with tempfile.TemporaryDirectory() as folder:
        workspace = make_workspace(Path(folder))
        build(workspace, tasks=["object_counting"])
        few = make_queue(workspace)
        repeated = zip(range(count), cycle(few.questions), strict=False)
        many = [worded(one, f"{one.question} ({number})", one.options) for number, one in repeated]
        with serve(workspace, free_port()), connect(workspace) as studio:
            compare(studio, Queue(many, few.policy, few.mender))


if __name__ == "__main__":
    main()
