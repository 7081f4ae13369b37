"""`doctor`: one small real request of each configured service."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from geoexam import models
from geoexam.flows.jobs import describe
from geoexam.records import Record
from geoexam.review.studio import client
from geoexam.sources import http, imagery, labels
from geoexam.workspace import Workspace

Probe = Callable[[], str]
"""Says what it did, or raises."""

PROBES: dict[str, Callable[[Workspace], dict[str, Probe]]] = {
    "imagery": imagery.probes,
    "labels": labels.probes,
    "models": models.probes,
    "review": client.probes,
}
"""By kind of service, what lists the probes of those that a workspace has turned on."""


class Diagnosis(Record):
    kind: str
    service: str
    works: bool
    detail: str
    seconds: float


def examine(workspace: Workspace) -> list[Diagnosis]:
    probes = [(kind, name, probe) for kind, listed in PROBES.items() for name, probe in listed(workspace).items()]
    with http.hurried(), ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda one: _try(*one), probes))


def _try(kind: str, service: str, probe: Probe) -> Diagnosis:
    started = time.monotonic()
    try:
        works, detail = True, probe()
    except Exception as error:  # One odd reply must not hide the state of the other services.
        works, detail = False, describe(error)
    return Diagnosis(
        kind=kind, service=service, works=works, detail=detail, seconds=round(time.monotonic() - started, 1)
    )
