"""Asking one model: a stored reply where there is one, and otherwise a call within the limits."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from geoexam.errors import InputError
from geoexam.models.access import connect, with_retries
from geoexam.models.batches import Batches
from geoexam.models.budget import Budget, lock_on, seconds_until_turn
from geoexam.models.completions import read_completion
from geoexam.models.costs import TYPICAL_OUTPUT_TOKENS, Estimate, estimate_of_tokens, likely_input_tokens, price
from geoexam.models.errors import ModelError, Outage, Rejected
from geoexam.models.reply_store import Replies, Reply
from geoexam.models.requests import Request, key_of, sent_form, stored_form
from geoexam.settings.models import Endpoint
from geoexam.workspace import Workspace

if TYPE_CHECKING:
    import openai

Outcome = Reply | Outage | Rejected
_Tolerated = tuple[type[Outage | Rejected], ...]


class Model:
    """Safe to share between threads. A refusal or a truncated reply is a `Reply`: see `Reply.fault`."""

    def __init__(self, workspace: Workspace, endpoint: Endpoint) -> None:
        if workspace.settings.models.budget_usd is not None and not endpoint.priced:
            raise InputError(f"The budget needs prices for {endpoint.name}. List it under [[models.examinees]].")
        self.workspace, self.endpoint = workspace, endpoint
        self.replies, self.budget = Replies(workspace.replies), Budget(workspace)
        self._client: openai.OpenAI | None = None
        self._connecting = threading.Lock()
        self._slots = threading.Semaphore(endpoint.concurrency)

    def stored(self, request: Request) -> Reply | None:
        return self.replies.find(key_of(self.endpoint, request), self.endpoint.max_output_tokens)

    def estimate(self, requests: Iterable[Request], output_tokens: int = TYPICAL_OUTPUT_TOKENS) -> Estimate:
        """What asking these would cost. Calls nothing, and needs no key."""
        total = Estimate()
        for request in requests:
            if self.stored(request):
                total += Estimate(stored=1)
            else:
                total += estimate_of_tokens(
                    self.endpoint, 1, likely_input_tokens(self.endpoint, request), output_tokens
                )
        return total

    def ask(self, request: Request) -> Reply:
        return self.ask_many([request])[0]

    def ask_many(self, requests: Iterable[Request]) -> list[Reply]:
        """The replies in order. The first failure is raised, once the calls in flight have been stored."""
        replies = {}
        for index, outcome in self._outcomes(requests, tolerated=()):
            assert isinstance(outcome, Reply)
            replies[index] = outcome
        return [replies[index] for index in range(len(replies))]

    def ask_each(self, requests: Iterable[Request]) -> Iterator[tuple[int, Outcome]]:
        """Each request's index and outcome, as they finish. Only `Stopped` is raised. Reads `requests` as it goes."""
        return self._outcomes(requests, tolerated=(Outage, Rejected))

    def _outcomes(self, requests: Iterable[Request], tolerated: _Tolerated) -> Iterator[tuple[int, Outcome]]:
        return (self._in_batches if self.endpoint.batch else self._at_once)(requests, tolerated)

    def _in_batches(self, requests: Iterable[Request], tolerated: _Tolerated) -> Iterator[tuple[int, Outcome]]:
        cap = self.endpoint.max_output_tokens
        keyed = [(key_of(self.endpoint, request), request) for request in requests]
        wanted = {key: request for key, request in keyed if not self.replies.find(key, cap)}
        failures = Batches(self.workspace, self.endpoint, self._connected()).answer(wanted) if wanted else {}
        for index, (key, _) in enumerate(keyed):
            outcome = self.replies.find(key, cap) or failures[key]
            if isinstance(outcome, ModelError) and not isinstance(outcome, tolerated):
                raise outcome
            yield index, outcome

    def _at_once(self, requests: Iterable[Request], tolerated: _Tolerated) -> Iterator[tuple[int, Outcome]]:
        waiting, ended = enumerate(requests), threading.Event()
        running: dict[Future[Reply], int] = {}
        failure: BaseException | None = None
        with ThreadPoolExecutor(self.endpoint.concurrency) as pool:
            try:
                while True:
                    for index, request in islice(waiting, 0 if failure else self.endpoint.concurrency - len(running)):
                        running[pool.submit(self._reply_to, request, ended)] = index
                    if not running:
                        break
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        index = running.pop(future)
                        try:
                            yield index, future.result()
                        except tolerated as error:
                            yield index, error
                        except Exception as error:
                            failure = failure or error
                            ended.set()
            finally:
                ended.set()
        if failure:
            raise failure

    def _reply_to(self, request: Request, ended: threading.Event) -> Reply:
        key, cap = key_of(self.endpoint, request), self.endpoint.max_output_tokens
        if reply := self.replies.find(key, cap):
            return reply
        client = self._connected()
        claim = self.workspace.root / "data" / "locks" / "calls" / f"{key}.lock"
        with self._slots, lock_on(claim):  # Whoever else wants this reply waits for it, and does not pay too.
            reply = self.replies.find(key, cap) or self._call(client, request, key, ended)
        with suppress(OSError):
            claim.unlink()
        return reply

    def _connected(self) -> "openai.OpenAI":
        with self._connecting:
            self._client = self._client or connect(self.endpoint)
            return self._client

    def _call(self, client: "openai.OpenAI", request: Request, key: str, ended: threading.Event) -> Reply:
        endpoint = self.endpoint
        tokens, body = likely_input_tokens(endpoint, request), sent_form(endpoint, request)

        def pause(seconds: float) -> None:
            if seconds and ended.wait(seconds):
                raise InterruptedError

        def once() -> Reply:
            # Providers count the cap, not the reply, against the rate limit.
            pause(seconds_until_turn(self.workspace, endpoint, tokens + endpoint.max_output_tokens))
            content = client.chat.completions.with_raw_response.create(**body).content
            return read_completion(content, endpoint, key, stored_form(endpoint, request), tokens)

        with self.budget.holding(key, price(endpoint, tokens, endpoint.max_output_tokens)):
            self.replies.put_images(request)
            reply = with_retries(endpoint, once, pause)
            self.replies.put(reply)
            self.budget.record(reply.key, endpoint.name, price(endpoint, reply.input_tokens, reply.output_tokens))
        return reply
