"""OpenAI's Batch API. A batch is on disk before it is started, so a later run collects it and does not pay again."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from geoexam.errors import InputError
from geoexam.io import limits
from geoexam.models.access import failure_of, with_retries
from geoexam.models.budget import Budget, lock_on
from geoexam.models.completions import read_completion
from geoexam.models.costs import likely_input_tokens, price
from geoexam.models.errors import ModelError, ModelUnavailable, Outage
from geoexam.models.reply_store import Replies
from geoexam.models.requests import Request, sent_form, stored_form
from geoexam.records import Record
from geoexam.settings.models import Endpoint
from geoexam.store import digest, read_record, write_record
from geoexam.workspace import Workspace

if TYPE_CHECKING:
    import openai

log = logging.getLogger(__name__)
T = TypeVar("T")
POLL_S = 30.0
MOST_REQUESTS, MOST_BYTES = 50_000, 190_000_000
_ENDED = ("completed", "failed", "expired", "cancelled")


class _Job(Record):
    max_output_tokens: int
    requests: dict[str, tuple[dict[str, Any], int]]
    """By key: the stored form, and the likely input tokens."""
    set_aside_usd: float
    file_id: str
    batch_id: str | None = None


class Batches:
    def __init__(self, workspace: Workspace, endpoint: Endpoint, client: "openai.OpenAI") -> None:
        self.endpoint, self.client = endpoint, client
        self.replies, self.budget = Replies(workspace.replies), Budget(workspace)
        name = digest(endpoint.name, endpoint.base_url)
        self._folder = workspace.replies / "batches" / name
        self._lock = workspace.root / "data" / "locks" / f"batches-{name}.lock"

    def answer(self, requests: Mapping[str, Request]) -> dict[str, ModelError]:
        """Stores the replies to requests, given by key. Returns the failures of the others."""
        failures: dict[str, ModelError] = {}
        while True:
            with lock_on(self._lock):
                cap = self.endpoint.max_output_tokens
                wanted = [key for key in requests if key not in failures and not self.replies.find(key, cap)]
                jobs = {path: job for path, job in self._jobs() if job.requests.keys() & wanted}
                sent = {key for job in jobs.values() for key in job.requests}
                unsent = {key: requests[key] for key in wanted if key not in sent}
                while unsent and (started := self._submit(unsent, may_wait=bool(jobs))):
                    jobs[started[0]] = started[1]
                    unsent = {key: request for key, request in unsent.items() if key not in started[1].requests}
                if not jobs:
                    return {key: failure for key, failure in failures.items() if key in requests}
                batch_ids = {path: self._started(path, job) for path, job in jobs.items()}
            for path, batch_id in batch_ids.items():
                failures |= self._collect(path, jobs[path], self._ended(path, batch_id))

    def _jobs(self) -> Iterator[tuple[Path, _Job]]:
        for path in sorted(self._folder.glob("[!.]*.json")):
            if (job := read_record(path, _Job)) is None:
                raise InputError(
                    f"{path}, the record of a batch that may have been paid for, is damaged. "
                    "Restore it, or delete it to send its calls again."
                )
            yield path, job

    def _submit(self, requests: Mapping[str, Request], may_wait: bool) -> tuple[Path, _Job] | None:
        """Uploads as many as one file and the budget allow. None if the budget has to wait for a running batch."""
        endpoint, cap = self.endpoint, self.endpoint.max_output_tokens
        room = float("inf") if self.budget.limit is None else self.budget.limit - self.budget.spent()
        content, usd = bytearray(), 0.0
        taken: dict[str, tuple[dict[str, Any], int]] = {}
        for key, request in requests.items():
            tokens = likely_input_tokens(endpoint, request)
            call = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions"}
            line = json.dumps(call | {"body": sent_form(endpoint, request)}).encode() + b"\n"
            cost = price(endpoint, tokens, cap)
            is_full = len(taken) == MOST_REQUESTS or len(content) + len(line) > MOST_BYTES
            if (taken and is_full) or (cost and usd + cost > room and (taken or may_wait)):
                break
            content += line
            usd += cost
            taken[key] = stored_form(endpoint, request), tokens
            self.replies.put_images(request)
        if not taken:
            return None
        name = digest(sorted(taken))
        with self.budget.holding(name, usd):
            upload = ("requests.jsonl", bytes(content))
            file = with_retries(endpoint, lambda: self.client.files.create(file=upload, purpose="batch"))
            job = _Job(max_output_tokens=cap, requests=taken, set_aside_usd=usd, file_id=file.id)
            write_record(self._folder / f"{name}.json", job)
            self.budget.record(name, endpoint.name, usd)
        return self._folder / f"{name}.json", job

    def _started(self, path: Path, job: _Job) -> str:
        def find_or_start() -> str:
            # A run may have ended, or a reply been lost, just after the batch was started.
            recent = self.client.batches.list(limit=100).data
            return next((one.id for one in recent if one.input_file_id == job.file_id), None) or (
                self.client.batches.create(
                    input_file_id=job.file_id, endpoint="/v1/chat/completions", completion_window="24h"
                ).id
            )

        if job.batch_id:
            return job.batch_id
        batch_id = with_retries(self.endpoint, find_or_start)
        write_record(path, job.model_copy(update={"batch_id": batch_id}))
        log.info(
            "%s: started %s, of %d calls. It goes on if you stop.", self.endpoint.name, batch_id, len(job.requests)
        )
        return batch_id

    def _fetch(self, path: Path, name: str, get: Callable[[str], T]) -> T:
        """The record at `path` is kept even if its batch is unknown: another key may still collect it."""
        import openai

        def attempt() -> T:
            try:
                return get(name)
            except openai.NotFoundError:
                raise ModelUnavailable(
                    f"The endpoint of {self.endpoint.name} has no {name}: it has expired, or belongs to another key. "
                    f"Use the key that started the batch, or delete {path} to pay for its calls again."
                ) from None

        return with_retries(self.endpoint, attempt)

    def _ended(self, path: Path, batch_id: str) -> "openai.types.Batch":
        while (batch := self._fetch(path, batch_id, self.client.batches.retrieve)).status not in _ENDED:
            time.sleep(POLL_S)
        return batch

    def _collect(self, path: Path, job: _Job, batch: "openai.types.Batch") -> dict[str, ModelError]:
        """An expired or cancelled batch may still hold replies, which were paid for."""
        reasons = "; ".join(str(one.message) for one in (batch.errors and batch.errors.data) or ())[:300]
        lost = Outage(f"{batch.id} is {batch.status}, and left calls unanswered. {reasons} Run the same command again.")
        failures: dict[str, ModelError] = dict.fromkeys(job.requests, lost)
        files = filter(None, (batch.output_file_id, batch.error_file_id))
        results = [result for name in files for result in self._read(path, name)]
        with lock_on(self._lock):
            for result in results:
                if (key := result.get("custom_id")) in job.requests and result.get("response"):
                    try:
                        self._store(key, job, result["response"])
                        del failures[key]
                    except ModelError as failure:
                        failures[key] = failure
            if path.exists():
                path.unlink()
                self.budget.record(path.stem, self.endpoint.name, -job.set_aside_usd)
        return failures

    def _read(self, path: Path, file_id: str) -> list[dict[str, Any]]:
        content = self._fetch(path, file_id, lambda name: self.client.files.content(name).content)
        try:
            results = [limits.parse_json(line, file_id, Outage) for line in content.splitlines() if line.strip()]
        except ValueError:
            raise Outage(f"The batch's results, {file_id}, came damaged. Run the same command again.") from None
        return [result for result in results if isinstance(result, dict)]

    def _store(self, key: str, job: _Job, response: dict[str, Any]) -> None:
        status, body = response.get("status_code", 200), response.get("body") or {}
        if status != 200:
            raise failure_of(self.endpoint, status, body.get("error"))
        as_sent = self.endpoint.model_copy(update={"max_output_tokens": job.max_output_tokens})
        reply = read_completion(json.dumps(body), as_sent, key, *job.requests[key])
        if self.replies.get(reply.key) is None:
            self.replies.put(reply)
            self.budget.record(reply.key, reply.model, price(self.endpoint, reply.input_tokens, reply.output_tokens))
