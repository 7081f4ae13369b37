"""Connects the flows to a Dask cluster, once it is known that the cluster can do the work."""

import ipaddress
import logging
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from geoexam.errors import GeoexamError, InputError, how_to_install
from geoexam.flows import jobs
from geoexam.io.text import counted

log = logging.getLogger(__name__)
CONNECT_LIMIT_S = 10
WORKER_LIMIT_S = 120


def dask_runner(address: str, folder: str, has_server: bool) -> tuple[Any, int]:
    """A Prefect task runner, and the number of tasks that the cluster runs at once."""
    _require_dask()
    if not has_server and not _is_loopback(urlsplit(address).hostname or ""):
        raise InputError(
            f"Workers of {address} cannot reach a temporary Prefect server on this machine. "
            "Start one with `prefect server start`, and set PREFECT_API_URL to its address."
        )
    from prefect_dask import DaskTaskRunner

    with connect(address) as client:
        threads = _checked_threads(client, address, folder)
    return DaskTaskRunner(address=address), threads


def connect(address: str) -> Any:
    """A Dask client."""
    _require_dask()
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_LIMIT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start it, or correct dask_scheduler under [run] in geoexam.toml."
        ) from None


def _require_dask() -> None:
    if not find_spec("prefect_dask"):
        raise InputError(f"dask_scheduler is set, but Dask is not installed. {how_to_install('dask')}")


def _checked_threads(client: Any, address: str, folder: str) -> int:
    if not client.nthreads():
        log.info("Waiting for a worker to join %s", address)
        try:
            client.wait_for_workers(1, timeout=WORKER_LIMIT_S)
        except TimeoutError:
            raise GeoexamError(f"{address} has no workers. Start some with `dask worker {address}`.") from None
    fix = f"Each worker needs this version of geoexam, and the workspace at {folder}."
    try:
        versions = client.run(jobs.code_version, folder)
    except Exception as error:
        raise InputError(f"A worker of {address} cannot build: {jobs.describe(error)} {fix}") from None
    expected = jobs.code_version(folder)
    if others := sorted(worker for worker, version in versions.items() if version != expected):
        raise InputError(f"The Dask worker {others[0]} has other code or tasks than this process. {fix}")
    log.info("Building on %s of %s", counted(len(versions), "worker"), address)
    return max(1, sum(client.nthreads().values()))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
