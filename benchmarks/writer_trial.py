"""Puts a sample of the writer's real requests to whoever answers files, and gives the funnel of what comes back.

    python benchmarks/writer_trial.py FOLDER

A loopback endpoint writes each request that has no reply to FOLDER/ROLE/NAME/: `request.md`, `schema.json` and its
images. Put a `reply.json` beside them and run it again, until nothing waits. Let whoever answers for `writer` answer
for no other role, and keep `text_only` from the images. Its tries at true or false, or at blanks, are one file.
"""

import base64
import json
import shutil
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sample_sites import SITES, sites_workspace

import geoexam
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.candidates import CandidateStore
from geoexam.builders.city import open_site
from geoexam.builders.gpt_collaboration.written_tasks import write
from geoexam.builders.proposals import interleave
from geoexam.cities import find_city
from geoexam.flows.stages import fetch_city
from geoexam.records import Batch
from geoexam.store import digest

CITIES = ("dakota", "corumba", "virginia", "beirut")
ROLES = {"writer": "[models.writer]", "checker": "[[models.checkers]]", "text_only": "[models.text_only]"}
SAMPLE = {"programs": 30, "free-form": 12}


class Relay(BaseHTTPRequestHandler):
    """A request without a reply is answered as cut short, which geoexam asks again once the cap on replies changes."""

    folder: Path
    city: str
    first_requests: dict[str, tuple[str, str, str, dict]] = {}
    """By name: the kind, city and task of each, and its body."""
    waiting: set[Path] = set()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        folder = self.folder / body["model"] / digest(body["messages"], body["response_format"])[:10]
        system, parts = (message["content"] for message in body["messages"])
        if body["model"] == "writer" and not parts[-1]["text"].startswith("# Your first try"):
            kind = "programs" if body["response_format"]["json_schema"]["name"] == "ProgramReply" else "free-form"
            self.first_requests[folder.name] = kind, self.city, system.partition("# Task: ")[2].split("\n")[0], body
        elif not folder.exists():
            put(folder, body)
        text = (folder / "reply.json").read_text() if (folder / "reply.json").exists() else ""
        if folder.exists() and not text:
            self.waiting.add(folder)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop" if text else "length"}
        content = json.dumps({"model": body["model"], "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass


def put(folder: Path, body: dict) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    system, parts = (message["content"] for message in body["messages"])
    lines = ["=== SYSTEM ===", system, "=== USER ==="]
    for number, part in enumerate(parts):
        if part["type"] == "image_url":
            (folder / f"{number}.png").write_bytes(base64.b64decode(part["image_url"]["url"].partition(",")[2]))
        lines.append(part.get("text") or f"[image: {number}.png]")
    (folder / "request.md").write_text("\n".join(lines), encoding="utf-8")
    (folder / "schema.json").write_text(json.dumps(body["response_format"]["json_schema"]["schema"]))


def draw_sample() -> None:
    """Evenly over cities and tasks, and within them by hash."""
    for kind, size in SAMPLE.items():
        strata = defaultdict(list)
        for name, (own_kind, city, task, _) in sorted(Relay.first_requests.items()):
            strata[digest(city, task)] += [name] * (own_kind == kind)
        for name in list(interleave(strata[one] for one in sorted(strata)))[:size]:
            put(folder := Relay.folder / "writer" / name, Relay.first_requests[name][3])
            Relay.waiting.add(folder)


def open_workspace(port: int) -> geoexam.Workspace:
    if not (root := Relay.folder / "workspace").exists():
        sites_workspace(root, {city: SITES[city] for city in CITIES})
    runs = Relay.folder / "runs"
    runs.write_text(marks := (runs.read_text() if runs.exists() else "") + ".")
    values = f'base_url = "http://127.0.0.1:{port}/v1"\nmax_output_tokens = {8192 + len(marks)}\n'
    (root / "geoexam.toml").write_text("".join(f'{table}\nname = "{role}"\n{values}' for role, table in ROLES.items()))
    return geoexam.open_workspace(root)


def written_batches(workspace: geoexam.Workspace) -> Iterator[Batch]:
    """As a build makes them, without the time that it gives to the tasks' other forms."""
    for Relay.city in CITIES:
        store = CandidateStore(workspace, inputs := fetch_city(workspace, find_city(workspace, Relay.city)))
        recipes = [
            store.recipe(one) for one in store.catalogue.pick(REASONING_TASKS) if store.writing.writes(one, inputs)
        ]
        yield from write(open_site(workspace, inputs), recipes, store.writing).values()


def report(workspace: geoexam.Workspace, batches: list[Batch]) -> None:
    geoexam.build(workspace, CITIES, list(REASONING_TASKS))
    shutil.rmtree(workspace.releases, ignore_errors=True)
    release = geoexam.cut_release(workspace, "0.1.0", draft=True)
    released, made = {one.id for one in release.questions}, Counter()
    for first, *others in (siblings for batch in batches for siblings in batch.sets):
        outcome = first.provenance.evidence.key_source, "released" if first.id in released else "left out"
        made.update({(*outcome, "requests"): 1, (*outcome, "questions"): 1 + len(others)})
    print(*sorted(made.items()), geoexam.verify(release), sep="\n")


def main() -> None:
    Relay.folder = Path(sys.argv[1])
    Relay.folder.mkdir(parents=True, exist_ok=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        batches = list(written_batches(workspace := open_workspace(server.server_port)))
        if not (Relay.folder / "writer").exists():
            draw_sample()
            print("Made:", dict(Counter(kind for kind, *_ in Relay.first_requests.values())), "Sampled:", SAMPLE)
        for batch in batches:
            # The rest are outside the sample, or wait.
            dropped = {reason: count for reason, count in batch.funnel.dropped.items() if reason != "reply_truncated"}
            print(batch.city, batch.task, f"{len(batch.sets)} kept", dropped)
        print(f"{len(Relay.waiting)} requests wait.", *sorted(Relay.waiting), sep="\n", flush=True)
        if not Relay.waiting:
            report(workspace, batches)


if __name__ == "__main__":
    main()
