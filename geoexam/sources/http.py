"""Every request to a provider: named, timed, retried a few times, and failing with a message that holds no secret."""

import logging
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
import urllib3

from geoexam.errors import SourceError
from geoexam.io import limits, progress
from geoexam.store import staged

log = logging.getLogger(__name__)
T = TypeVar("T")

USER_AGENT = f"geoexam/{version('geoexam')} (remote-sensing benchmark builder)"
CONNECT_TIMEOUT_S = 5
READ_TIMEOUT_S = 60
RETRIES = 5
"""Half a minute of waiting."""
PATIENT_RETRIES = 7
"""Two minutes."""
BACKOFF_S = 1.0
"""The first wait, which doubles with each retry."""
MAX_WAIT_S = 120
"""A provider that asks for a longer wait has failed for this run."""
_SLOW_TRIES = 3
"""Where the tries themselves time out, this many are enough once `MAX_WAIT_S` has passed."""
_GIVEN_UP_S = 600
"""For this long after a service has used up all its retries, it gets one, or every city would wait for it anew."""

_TRANSIENT = {None, 408, 429, 500, 502, 503, 504}
_QUERY = re.compile(r"\?[^\s'\"<>)]*=[^\s'\"<>)]*")
_USER = re.compile(r"(?<=://)[^/\s@]+@")
_TOKEN = re.compile(r"(?i)\b(sig=|token=|secret=|key=|bearer )[^\s&'\"<>]+")
_local = threading.local()
_refused_queries: set[str] = set()
_given_up: dict[str, float] = {}
_user_agent, _is_hurried = USER_AGENT, False


class HttpError(SourceError):
    """`status` is None where no whole reply came."""

    def __init__(self, message: str, status: int | None = None, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait_s = status, wait_s


class UnreachableError(HttpError):
    """No connection could be made."""


def redact(text: object) -> str:
    """`text` without query strings, passwords and tokens."""
    return _TOKEN.sub(r"\1...", _USER.sub("", _QUERY.sub("", str(text))))


def _redacted(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


# These libraries log the whole address of what they open, token and all.
for _name in (
    *("rasterio._env", "rasterio._err", "rasterio._base"),
    *("urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry"),
):
    logging.getLogger(_name).addFilter(_redacted)


def introduce(contact: str) -> None:
    """Tells providers from now on how to reach the user."""
    global _user_agent
    _user_agent = f"{USER_AGENT[:-1]}; {contact})" if contact else USER_AGENT


@contextmanager
def hurried() -> Iterator[None]:
    """One retry for each request of any thread, where the user is waiting for a quick look."""
    global _is_hurried
    was_hurried, _is_hurried = _is_hurried, True
    try:
        yield
    finally:
        _is_hurried = was_hurried


def request(
    method: str,
    url: str,
    *,
    retries: int = RETRIES,
    accept: Collection[int] = (),
    passing: Collection[int] = (),
    **options: Any,
) -> requests.Response:
    """A whole reply whose status is 2xx or in `accept`. `passing` are more statuses that are worth another try.

    `options` are those of `requests`; `timeout` is in seconds.
    """
    return _retrying(lambda: _send(method, url, accept, options), url, retries, passing)


def take_refusal(query: str) -> bool:
    """Whether a server has refused an address with this query string, as a token is, since this was last asked."""
    was_refused = query in _refused_queries
    _refused_queries.discard(query)
    return was_refused


def get_json(url: str, **options: Any) -> Any:
    return json_of(request("GET", url, **options))


def json_of(reply: requests.Response) -> Any:
    try:
        return limits.parse_json(reply.text if reply.encoding else reply.content, redact(reply.url), SourceError)
    except ValueError:
        raise HttpError(f"{redact(reply.url)} did not answer with JSON: {_excerpt(reply)}", reply.status_code) from None


def download(url: str, target: Path, *, retries: int = RETRIES, **options: Any) -> Path:
    """Makes `target` whole or not at all. A broken transfer is resumed if the file is still the same."""
    headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
    validator = None

    def transfer(scratch: Path) -> None:
        nonlocal validator
        held = scratch.stat().st_size if validator else 0
        resume = {"Range": f"bytes={held}-", "If-Range": validator} if held else {}
        with _send("GET", url, (), {**options, "headers": headers | resume, "stream": True}) as reply:
            if reply.status_code != 206:
                held = 0
            elif not reply.headers.get("Content-Range", "").startswith(f"bytes {held}-"):
                validator = None
                raise HttpError(f"{redact(url)} sent another part of the file than was asked for.")
            is_plain = reply.headers.get("Content-Encoding", "identity") == "identity"
            promised = reply.headers.get("Content-Length", "")
            size = held + int(promised) if is_plain and promised.isdecimal() else None
            name = redact(url).rpartition("/")[2]
            with scratch.open("ab" if held else "wb") as file, progress.bar(name, size, in_bytes=True) as reach:
                validator = (reply.headers.get("ETag") or reply.headers.get("Last-Modified")) if is_plain else None
                for chunk in reply.iter_content(1 << 16):
                    limits.DOWNLOAD.require(file.tell() + len(chunk), redact(url), SourceError)
                    file.write(chunk)
                    reach(file.tell())
            if size not in (None, scratch.stat().st_size):
                raise HttpError(f"The download of {redact(url)} broke off. Run the command again.")

    with staged(target) as scratch:
        _retrying(lambda: transfer(scratch), url, retries)
    return target


def _send(method: str, url: str, accept: Collection[int], options: dict[str, Any]) -> requests.Response:
    if not hasattr(_local, "session"):
        _local.session = requests.Session()
    _local.session.headers["User-Agent"] = _user_agent
    timeout = (CONNECT_TIMEOUT_S, options.get("timeout", READ_TIMEOUT_S))
    own = options.get("hooks", {}).values()
    hooks = {"response": [partial(_within_limit, is_streamed=options.get("stream", False)), *own]}
    reply: requests.Response = _local.session.request(method, url, **{**options, "timeout": timeout, "hooks": hooks})
    if 200 <= reply.status_code < 300 or reply.status_code in accept:
        return reply
    if reply.status_code in (401, 403):
        _refused_queries.add(url.partition("?")[2])
    message = f"{redact(url)} answered {reply.status_code}: {_excerpt(reply)}"
    raise HttpError(message, reply.status_code, _retry_after(reply))


def _within_limit(reply: requests.Response, is_streamed: bool, **_: Any) -> None:
    """As a hook it also sees redirects and errors, whose bodies `requests` would read whole."""
    is_file = is_streamed and 200 <= reply.status_code < 300
    limit, what = limits.DOWNLOAD if is_file else limits.PROVIDER_REPLY, redact(reply.url)
    try:
        if (promised := reply.headers.get("Content-Length", "")).isdecimal():
            limit.require(float(promised), what, SourceError)
        if not is_file:
            reply._content = b"".join(limit.capped(reply.iter_content(1 << 16), what, SourceError))
    except SourceError:
        reply.close()
        raise


def _retrying(attempt: Callable[[], T], url: str, retries: int, passing: Collection[int] = ()) -> T:
    parts = urlsplit(url)
    service = "/".join([parts.netloc, *parts.path.split("/")[1:3]])

    def described() -> T:
        try:
            return attempt()
        except requests.RequestException as cause:
            raise _described(cause, url) from None

    def is_over(state: tenacity.RetryCallState) -> bool:
        tries, now = state.attempt_number, time.monotonic()
        # Without a network, each further try would only make the user wait.
        is_offline = isinstance(_error(state), UnreachableError) and retries < PATIENT_RETRIES
        if is_offline or _is_hurried or now < _given_up.get(service, now):
            return tries > min(retries, 1) or state.upcoming_sleep > MAX_WAIT_S
        is_slow = tries >= _SLOW_TRIES and (state.seconds_since_start or 0) > MAX_WAIT_S
        if (is_spent := tries > retries or is_slow) and retries >= RETRIES:
            _given_up[service] = now + _GIVEN_UP_S
        return is_spent or state.upcoming_sleep > MAX_WAIT_S

    statuses = {*_TRANSIENT, *passing}
    result = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, HttpError) and error.status in statuses),
        wait=_wait_s,
        stop=is_over,
        before_sleep=_announce,
        sleep=time.sleep,
        reraise=True,
    )(described)
    _given_up.pop(service, None)
    return result


def _error(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def _wait_s(state: tenacity.RetryCallState) -> float:
    asked: float = _error(state).wait_s or 0
    return max(asked, tenacity.wait_exponential(BACKOFF_S)(state))


def _announce(state: tenacity.RetryCallState) -> None:
    if state.upcoming_sleep >= 5:
        log.info("%s. Trying again in %.0f s.", str(_error(state)).rstrip("."), state.upcoming_sleep)


def _described(cause: requests.RequestException, url: str) -> HttpError:
    if isinstance(cause, requests.ReadTimeout):
        return HttpError(f"{redact(url)} did not answer in time.")
    if isinstance(cause, ValueError) or "Max retries exceeded" in str(cause):
        kind = type(cause).__name__
        return UnreachableError(f"Cannot reach {redact(url)} ({kind}). Check the network and the address.")
    return HttpError(f"The reply of {redact(url)} broke off ({type(cause).__name__}).")


def _retry_after(reply: requests.Response) -> float | None:
    try:
        return urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", ""))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return None


def _excerpt(reply: requests.Response) -> str:
    return " ".join(redact(re.sub(r"<[^>]*>", " ", reply.text[:4000])).split())[:200] or str(reply.reason)
