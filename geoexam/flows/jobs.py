"""The stages as jobs that any process can run: text in, text out, and only geoexam's own errors."""

import traceback
from collections.abc import Callable
from pathlib import Path

from geoexam.builders.candidates import CandidateStore
from geoexam.builders.catalogue import load_catalogue
from geoexam.cities import find_city
from geoexam.errors import GeoexamError, InputError
from geoexam.flows.outcomes import CityRun
from geoexam.flows.stages import fetch_city, generate_city
from geoexam.io import memory
from geoexam.records import CityInputs
from geoexam.sources.http import HttpError, redact
from geoexam.store import digest
from geoexam.workspace import Workspace, open_workspace

WORKER_DIED = "A worker process died. If memory ran out, lower workers under [run] in geoexam.toml."
_TRANSIENT_STATUSES = (None, 408, 500, 502, 503, 504)


class TransientError(GeoexamError):
    """A failure that another try may not meet."""


def guarded(job: Callable[..., str], *arguments: object) -> str:
    """Prefect records what a task raises, and other processes must be able to unpickle it."""
    try:
        return job(*arguments)
    except InputError as error:
        failure: GeoexamError = InputError(describe(error))
    except (Exception, SystemExit) as error:  # A user's task may call sys.exit().
        may_pass = type(error) is HttpError and error.status in _TRANSIENT_STATUSES and error.wait_s is None
        failure = (TransientError if may_pass else GeoexamError)(describe(error))
    finally:
        memory.return_freed_memory()
    raise failure


def fetch(folder: str, city_id: str) -> str:
    """Returns the city's `CityInputs`."""
    workspace = open_workspace(folder)
    return fetch_city(workspace, find_city(workspace, city_id)).model_dump_json()


def generate(folder: str, inputs: str, task_names: list[str]) -> str:
    """Returns a `CityRun` without its inputs."""
    made = generate_city(open_workspace(folder), CityInputs.model_validate_json(inputs), task_names)
    return CityRun(made=tuple(made)).model_dump_json()


def shares(
    workspace: Workspace, inputs: CityInputs, task_names: list[str], most: int, finely: bool = True
) -> list[list[str]]:
    """Divides a city's tasks among workers. Unless `finely`, only into those about objects and the rest.

    Those that SAM assists stay together, so that it sees each image once, and so do those that a model writes.
    """
    batches = CandidateStore(workspace, inputs)
    tasks = batches.catalogue.pick(task_names)
    together = [task for task in tasks if batches.is_assisted(task) or batches.writing.writes(task, inputs)]
    plain = [task for task in tasks if task not in together and not batches.lacks(task)]
    count = max(1, min(most, len(plain)))
    apart = [[task.name for task in plain[first::count]] for first in range(1, count)]
    if not finely:  # The two kinds measure different things, so little is done twice.
        others = [task.name for task in plain if not task.about_objects]
        apart = [others] if count > 1 and 0 < len(others) < len(plain) else []
    return [[task.name for task in tasks if not any(task.name in share for share in apart)], *apart]


def code_version(folder: str) -> str:
    """Equal in two processes if they would write the same questions."""
    catalogue = load_catalogue(open_workspace(folder).root)
    return digest(catalogue.fingerprint, sorted(catalogue.tasks), len(catalogue.checks))


def describe(error: BaseException) -> str:
    """A city's failure in one line, with no signed URL."""
    if isinstance(error, GeoexamError):
        return redact(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return redact(f"{type(error).__name__}: {error}{where}")
