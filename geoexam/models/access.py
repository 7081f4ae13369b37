"""Whether a model can be called, and the calling itself. Only this module sees a key."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import tenacity

from geoexam.io import limits
from geoexam.models.errors import ModelError, ModelUnavailable, Outage, QuotaSpent, Rejected
from geoexam.settings.models import Endpoint, ModelSettings

if TYPE_CHECKING:
    import openai

T = TypeVar("T")

FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 120.0
_RESUMES = "Finished calls are stored, and the same command goes on from there."


def why_unavailable(settings: ModelSettings) -> str | None:
    """What it would take to call the writer, or None if nothing. Stored replies need no key."""
    if not settings.writer:
        return "a language model and its API key: name one under [models.writer] in geoexam.toml"
    return why_no_key(settings.writer)


def why_no_key(endpoint: Endpoint) -> str | None:
    variable, key = _key_variable(endpoint), _key(endpoint)
    if variable and not key:
        return f"an API key for {endpoint.name}: set the environment variable {variable}"
    if not (key.isascii() and key.isprintable()):
        return f"an API key for {endpoint.name}: {variable} holds characters that no key has, so copy it again"
    return None


def _key_variable(endpoint: Endpoint) -> str:
    """OpenAI's key goes to an address in the settings only if they say so."""
    return endpoint.api_key_env or ("" if endpoint.base_url else "OPENAI_API_KEY")


def _key(endpoint: Endpoint) -> str:
    return os.environ.get(_key_variable(endpoint), "").strip()


def connect(endpoint: Endpoint) -> "openai.OpenAI":
    if lacking := why_no_key(endpoint):
        raise ModelUnavailable(f"This needs {lacking}.")
    import openai

    # The library's own retries would also repeat a call that failed for lack of credit.
    return openai.OpenAI(
        api_key=_key(endpoint) or "none",
        base_url=endpoint.base_url or None,
        timeout=openai.Timeout(endpoint.timeout_s, connect=min(10, endpoint.timeout_s)),
        max_retries=0,
        http_client=openai.DefaultHttpxClient(event_hooks={"response": [partial(_read_within_limit, endpoint)]}),
    )


def _read_within_limit(endpoint: Endpoint, response: Any) -> None:
    """The library would read a reply whole, whatever its size. A batch's results are many replies."""
    limit = limits.MODEL_REPLY if response.request.url.path.endswith("/completions") else limits.PROVIDER_REPLY
    response._content = b"".join(limit.capped(response.iter_bytes(), f"What {endpoint.name} sent", Rejected))


def with_retries(endpoint: Endpoint, call: Callable[[], T], pause: Callable[[float], None] = time.sleep) -> T:
    """Makes a call, again after an outage or a rate limit. The library's errors leave as this package's."""
    import openai

    def attempt() -> T:
        try:
            return call()
        except openai.APIStatusError as error:
            failure = failure_of(endpoint, error.status_code, error.body)
            if isinstance(failure, Outage):
                failure.wait_s = _asked_pause(error)
        except openai.APIError as error:
            if isinstance(error.__cause__, Rejected):  # Some versions wrap what a hook raises.
                raise error.__cause__ from None
            host = urlsplit(str(error.request.url)).netloc.rpartition("@")[2]
            failure = Outage(f"{endpoint.name} at {host} did not answer: {error.message} {_RESUMES}")
        raise failure  # Out here it carries no trace of the library's error, which may quote the key.

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Outage),
        stop=tenacity.stop_after_attempt(endpoint.retries + 1),
        wait=_pause_s,
        sleep=pause,
        reraise=True,
    )(attempt)


def _pause_s(state: tenacity.RetryCallState) -> float:
    outage: Any = state.outcome and state.outcome.exception()
    backoff = tenacity.wait_exponential(0.75 * FIRST_PAUSE_S) + tenacity.wait_random_exponential(FIRST_PAUSE_S / 2)
    return float(min(_LONGEST_PAUSE_S, outage.wait_s or backoff(state)))


def failure_of(endpoint: Endpoint, status: int, body: object) -> ModelError:
    details = body if isinstance(body, dict) else {"message": body}
    said = str(details.get("message") or details.get("detail") or "no reason given")
    said = " ".join((said.replace(key, "***") if (key := _key(endpoint)) else said).split())[:300].rstrip(".")
    codes = (details.get("code"), details.get("type"))
    if status == 402 or "insufficient_quota" in codes or "billing_hard_limit_reached" in codes:
        return QuotaSpent(f"The account behind {endpoint.name} is out of credit. Add some. {_RESUMES}")
    if status in (401, 403):  # The provider's own message may quote part of the key.
        variable = _key_variable(endpoint)
        fix = f"Check the key in {variable}" if variable else "Name the variable that holds its key in api_key_env"
        return ModelUnavailable(f"The endpoint of {endpoint.name} refused access (HTTP {status}). {fix}.")
    if status in (404, 405):
        return ModelUnavailable(
            f"The endpoint does not serve {endpoint.name}{' in batches' * endpoint.batch} (HTTP {status}: {said}). "
            "Check the model's name, and its base_url, which usually ends in /v1."
        )
    if status in (408, 409, 429) or status >= 500:
        advice = " Lower its concurrency, or set requests_per_minute." if status == 429 else ""
        return Outage(f"{endpoint.name} keeps failing (HTTP {status}: {said}).{advice} {_RESUMES}")
    return Rejected(f"{endpoint.name} rejected a request (HTTP {status}: {said}).")


def _asked_pause(error: "openai.APIStatusError") -> float | None:
    for header, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            return max(0.0, float(error.response.headers[header]) * unit_s)
        except (KeyError, ValueError):
            continue
    return None
