"""Decides, without importing Prefect, whether a command is worth the seconds that Prefect takes to start."""

import logging
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from geoexam.errors import InputError
from geoexam.flows.temporary_server import temporary_server

if TYPE_CHECKING:
    from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
T = TypeVar("T")


def uses_prefect(workspace: "Workspace") -> bool:
    engine = os.environ.get("GEOEXAM_ENGINE") or workspace.settings.run.engine
    if engine not in ("inline", "prefect"):
        raise InputError(f"GEOEXAM_ENGINE is {engine!r}. Set it to inline or prefect, or unset it.")
    return engine == "prefect"


def prepare_for_prefect() -> None:
    """Call before Prefect is imported: its log stays out of the progress, and its server starts in the meantime."""
    if "prefect" in sys.modules:
        return
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    if not os.environ.get("PREFECT_API_URL"):
        temporary_server()


def is_recorded(workspace: "Workspace") -> bool:
    """Whether the user has a Prefect server that would keep the run. Work that needs no workers is a flow only then."""
    if not (os.environ.get("PREFECT_API_URL") or "prefect" in sys.modules) or not uses_prefect(workspace):
        return False
    prepare_for_prefect()
    from geoexam.flows.recording import own_server

    try:
        return bool(own_server())
    except InputError as error:
        log.warning("This run is not recorded. %s", error)
        return False


def run_step(workspace: "Workspace", plainly: Callable[[], T], flow_name: str, **parameters: Any) -> T:
    """Gives or raises what `plainly` does. A run that is recorded goes by way of that flow of `deployments`."""
    if not is_recorded(workspace):
        return plainly()
    from geoexam.flows import deployments
    from geoexam.flows.recording import outcome_of

    return outcome_of(getattr(deployments, flow_name), str(workspace.root), **parameters)
