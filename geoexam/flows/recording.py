"""What every flow tells Prefect's server: whether it failed, with no secret, and its figures."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from prefect import get_client, runtime
from prefect.artifacts import create_table_artifact
from prefect.settings import get_current_settings, temporary_settings

from geoexam.errors import GeoexamError, InputError
from geoexam.flows.jobs import describe
from geoexam.records import Funnel
from geoexam.sources.http import redact

T = TypeVar("T")


class FlowFailed(GeoexamError):
    """Ends a flow as Failed. Prefect keeps the message alone; `outcome` is the work's own result or error."""

    def __init__(self, message: str, outcome: object = None) -> None:
        super().__init__(redact(message))
        self.outcome = outcome

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Prefect pickles a flow's error to disk, whatever `persist_result` says."""
        return FlowFailed, (str(self),)


@contextmanager
def failing_without_secrets() -> Iterator[None]:
    try:
        yield
    except FlowFailed:
        raise
    except Exception as error:
        raise FlowFailed(describe(error), error) from None


def outcome_of(flow: Callable[..., T], *arguments: Any, **parameters: Any) -> T:
    """Runs a flow, and gives or raises what its work would without Prefect."""
    try:
        return flow(*arguments, **parameters)
    except FlowFailed as failure:
        outcome: Any = failure.outcome
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def own_server() -> str | None:
    """The address of the user's server, or of the one that a calling flow runs on. It must answer."""
    if runtime.flow_run.id:
        return str(get_client(sync_client=True).api_url)
    if not (url := get_current_settings().api.url):
        return None
    with temporary_settings({"client.max_retries": 1}), get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"No Prefect server answers at {redact(url)} ({type(error).__name__}). "
                "Start it, correct PREFECT_API_URL, or unset that."
            )
    return url


def publish_funnel(key: str, funnels: Mapping[str, Funnel]) -> None:
    """A row a task: what was proposed, what was kept, and why the rest was dropped."""
    rows = [
        {
            "task": task,
            "proposed": funnel.proposed,
            "kept": funnel.kept,
            "dropped": ", ".join(f"{number} {reason}" for reason, number in funnel.dropped.items()),
        }
        for task, funnel in funnels.items()
    ]
    create_table_artifact(rows, key=key)


def publish_counts(key: str, **counts: int) -> None:
    create_table_artifact([counts], key=key)
