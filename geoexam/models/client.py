"""Asking one model: a stored reply where there is one, and otherwise a call within the limits."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import islice

from geoexam.errors import InputError
from geoexam.models.access import connect, with_retries
from geoexam.models.batches import Batches
from geoexam.models.budget import Budget, lock_on, seconds_until_turn
from geoexam.models.chat import ChatSender, Send
from geoexam.models.completions import read_completion
from geoexam.models.costs import TYPICAL_OUTPUT_TOKENS, Estimate, estimate_of_tokens, likely_input_tokens, price
from geoexam.models.errors import ModelError, Outage, Rejected
from geoexam.models.reply_store import Replies, Reply
from geoexam.models.requests import Request, key_of, stored_form
from geoexam.settings.models import Endpoint
from geoexam.workspace import Workspace

Outcome = Reply | Outage | Rejected
_Tolerated = tuple[type[Outage | Rejected], ...]


class Model:
    """Safe to share between threads. A refusal or a truncated reply is a `Reply`: see `Reply.fault`."""

    def __init__(self, workspace: Workspace, endpoint: Endpoint) -> None:
        if workspace.settings.models.budget_usd is not None and not endpoint.priced:
            raise InputError(f"The budget needs prices for {endpoint.name}. List it under [[models.examinees]].")
        self.workspace, self.endpoint = workspace, endpoint
        self.replies, self.budget = Replies(workspace.replies), Budget(workspace)
        self._sender: ChatSender | None = None
        self._connecting = threading.Lock()
        self._slots = threading.Semaphore(endpoint.concurrency)

    def stored(self, request: Request) -> Reply | None:
        return self._find(self._as_asked(request))

    def _find(self, request: Request) -> Reply | None:
        return self.replies.find(key_of(self.endpoint, request), self.endpoint.max_output_tokens)

    def _as_asked(self, request: Request) -> Request:
        """With its schema in the prompt or not. A reply that was paid for in either form serves, unless malformed."""
        if not request.schema or ((plain := self._find(request)) and plain.fault(request.schema) != "malformed"):
            return request
        told = request.with_schema_in_prompt()
        return told if self.endpoint.ignores_schemas or self._find(told) else request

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
        return (self._in_batches if self.endpoint.batch else self._at_once)(map(self._as_asked, requests), tolerated)

    def _in_batches(self, requests: Iterable[Request], tolerated: _Tolerated) -> Iterator[tuple[int, Outcome]]:
        cap = self.endpoint.max_output_tokens
        keyed = [(key_of(self.endpoint, request), request) for request in requests]
        wanted = {key: request for key, request in keyed if not self.replies.find(key, cap)}
        failures = Batches(self.workspace, self.endpoint, self._connected().client).answer(wanted) if wanted else {}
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
        sender = self._connected()
        claim = self.workspace.root / "data" / "locks" / "calls" / f"{key}.lock"
        with self._slots, lock_on(claim):  # Whoever else wants this reply waits for it, and does not pay too.
            reply = self.replies.find(key, cap) or self._call(sender, request, key, ended)
        with suppress(OSError):
            claim.unlink()
        return reply

    def _connected(self) -> ChatSender:
        with self._connecting:
            self._sender = self._sender or ChatSender(self.endpoint, connect(self.endpoint))
            return self._sender

    def _call(self, sender: ChatSender, request: Request, key: str, ended: threading.Event) -> Reply:
        endpoint = self.endpoint
        tokens = likely_input_tokens(endpoint, request)

        def pause(seconds: float) -> None:
            if seconds and ended.wait(seconds):
                raise InterruptedError

        def once(send: Send) -> Reply:
            # Providers count the cap, not the reply, against the rate limit.
            pause(seconds_until_turn(self.workspace, endpoint, tokens + endpoint.max_output_tokens))
            return read_completion(send(), endpoint, key, stored_form(endpoint, request), tokens)

        with self.budget.holding(key, price(endpoint, tokens, endpoint.max_output_tokens)):
            self.replies.put_images(request)
            reply = sender.complete(request, lambda send: with_retries(endpoint, partial(once, send), pause))
            self.replies.put(reply)
            self.budget.record(reply.key, endpoint.name, price(endpoint, reply.input_tokens, reply.output_tokens))
        return reply
