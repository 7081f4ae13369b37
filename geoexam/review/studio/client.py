"""A Label Studio server, as far as a workspace uses it."""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx

from geoexam.errors import GeoexamError, InputError
from geoexam.review.studio.server import home_of, pictures_of, stored_access
from geoexam.store import digest, write_atomic
from geoexam.workspace import Workspace

if TYPE_CHECKING:
    from label_studio_sdk import LabelStudio

TOKEN_VARIABLE = "LABEL_STUDIO_API_KEY"
Task = dict[str, Any]
SCREEN = 2
"""The edition of the screens. A project keeps its own, since its annotations name that screen's controls."""
_PAGE = 1000
_ANNOTATION_FIELDS = "result,completed_by,was_cancelled,updated_at,lead_time"
_ONCE: Any = {"max_retries": 0}  # A request that is sent again would make its project or tasks twice.


@dataclass(frozen=True)
class Project:
    id: int
    name: str
    """Its lane and screen, such as `doubtful/box`."""
    origin: str
    """Tells it from a project with the same id on another server, without giving the address away."""
    reviewers: int
    screen: int = SCREEN


class Studio:
    def __init__(self, client: "LabelStudio", url: str, workspace: Workspace, sees_files: bool) -> None:
        self.client, self.url, self.workspace, self.sees_files = client, url, workspace, sees_files

    @property
    def _mark(self) -> str:
        """Ends the description of this workspace's projects, on a server that may hold others'."""
        path = home_of(self.workspace) / "workspace-id"
        if not path.exists():
            write_atomic(path, uuid.uuid4().hex[:12])
        return f"geoexam {path.read_text().strip()}"

    def projects(self) -> dict[str, Project]:
        """By name. That of a project with another screen than today's ends in its edition, as `routine/box/1`."""
        mark, found = re.compile(rf"\[{self._mark} (\S+)(?: screen (\d+))?\]"), {}
        listed: Iterable[Any] = self.client.projects.list(page_size=100)
        for project in listed:
            if named := mark.search(project.description or ""):
                name, screen = named[1], int(named[2] or 1)
                found[name if screen == SCREEN else f"{name}/{screen}"] = _project(project, name, screen)
        return found

    def create(self, name: str, title: str, config: str, instruction: str, reviewers: int) -> Project:
        project = self.client.projects.create(
            title=title[:50],
            description=f"{self.workspace.settings.benchmark.name} [{self._mark} {name} screen {SCREEN}]",
            label_config=config,
            expert_instruction=instruction,
            maximum_annotations=reviewers,
            enable_empty_annotation=False,
            skip_queue="REQUEUE_FOR_OTHERS",
            request_options=_ONCE,
        )
        return _project(project, name)

    def prepare(self, project: Project, reviewers: int) -> None:
        """Safe to repeat, so that a project whose making was cut off is finished."""
        if project.reviewers != reviewers:
            self.client.projects.update(project.id, maximum_annotations=reviewers)
        if self.sees_files:
            folder, storage = str(pictures_of(self.workspace)), self.client.import_storage.local
            if folder not in [one.path for one in storage.list(project=project.id)]:
                storage.create(project=project.id, path=folder, title="Pictures", request_options=_ONCE)

    def add(self, project: Project, tasks: Sequence[Task]) -> None:
        self.client.projects.import_tasks(project.id, request=tasks, request_options=_ONCE)  # type: ignore[arg-type]

    def remove_unanswered(self, task: Task) -> bool:
        """Looks again first: a long list is minutes old, and deleting a task deletes its annotations."""
        if any(not one["was_cancelled"] for one in self.get(f"api/tasks/{task['id']}/annotations/")):
            return False
        self.client.tasks.delete(str(task["id"]))
        return True

    def tasks(self, project: Project, annotations: bool = False) -> Iterator[Task]:
        """Without their data, which may hold whole pictures, and as plain JSON, which is read many times faster."""
        fields = "id,meta,total_annotations" + (f",annotations,{_ANNOTATION_FIELDS}" if annotations else "")
        page, total = 0, 1
        while page * _PAGE < total:
            page += 1
            asked = {"project": project.id, "page": page, "page_size": _PAGE, "include": fields, "resolve_uri": False}
            found = self.get("api/tasks/", asked | {"fields": "all" if annotations else "task_only"})
            total = found["total"]
            yield from (task for task in found["tasks"] if "geoexam" in (task.get("meta") or {}))

    def get(self, path: str, parameters: dict[str, Any] | None = None) -> Any:
        response = self.client._client_wrapper.httpx_client.request(path, method="GET", params=parameters)
        return response.raise_for_status().json()

    def accounts(self) -> dict[int, str]:
        return {user["id"]: user["email"].lower() for user in self.get("api/users/")}

    def invitation(self) -> str:
        return str(self.get("api/invite")["invite_url"])


def _project(project: Any, name: str, screen: int = SCREEN) -> Project:
    origin = digest(project.id, str(project.created_at))[:12]
    return Project(project.id, name, origin, project.maximum_annotations, screen)


@contextmanager
def connect(workspace: Workspace, url: str = "", own: bool = False) -> Iterator[Studio]:
    """The server at `url` or in the settings, else the workspace's own. Its failures become clear errors."""
    from label_studio_sdk import LabelStudio
    from label_studio_sdk.core.api_error import ApiError

    url = "" if own else (url or workspace.settings.review.url).rstrip("/")
    own, (url, token) = not url, _address(workspace, url)
    again = "Nothing is lost: run the command again"
    fix = "Start it with `geoexam review serve`" if own else "Check the address, and that the server is running"
    try:
        with httpx.Client(timeout=httpx.Timeout(300, connect=10), trust_env=not own) as http:
            studio = Studio(
                LabelStudio(base_url=url, api_key=token, httpx_client=http, timeout=300), url, workspace, own
            )
            if "email" not in studio.get("api/current-user/whoami"):
                raise _not_label_studio(url)
            try:
                yield studio
            except httpx.TransportError as error:
                raise GeoexamError(f"Label Studio at {url} stopped answering ({error}). {again}.") from None
            except (ApiError, httpx.HTTPStatusError) as error:
                detail = str(error.body if isinstance(error, ApiError) else error.response.text)[:300]
                raise GeoexamError(f"Label Studio at {url} gave an error: {detail}. {again}.") from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise (GeoexamError if own else InputError)(f"No Label Studio answers at {url} ({error}). {fix}.") from None
    except (ApiError, httpx.HTTPStatusError) as error:
        status = error.status_code if isinstance(error, ApiError) else error.response.status_code
        if status not in (400, 401, 403):
            raise _not_label_studio(url, f" (HTTP {status})") from None
        whose = (
            f"It may be another workspace's. {fix}"
            if own
            else f"Copy one from Account & Settings into {TOKEN_VARIABLE}"
        )
        raise InputError(f"Label Studio at {url} refused the token. {whose}.") from None
    except json.JSONDecodeError:
        raise _not_label_studio(url) from None


def _not_label_studio(url: str, status: str = "") -> InputError:
    return InputError(f"{url} does not answer as Label Studio does{status}. Give the address of its home page.")


def _address(workspace: Workspace, url: str) -> tuple[str, str]:
    if not url:
        if access := stored_access(workspace):
            return access.url, access.token
        raise InputError(
            "This workspace has no Label Studio yet. Start one with `geoexam review serve`, "
            "or name an existing one with `url` under [review] in geoexam.toml."
        )
    if not re.fullmatch(r"https?://[^\s@]+", url):
        raise InputError("The address of Label Studio has to be like https://review.example.org, with no password.")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"Set {TOKEN_VARIABLE} to your token for {url}. It is under Account & Settings there.")
    return url, token


def probes(workspace: Workspace) -> dict[str, Callable[[], str]]:
    def probe() -> str:
        with connect(workspace) as studio:
            return f"{studio.url} takes the token, and has {len(studio.projects())} projects of this workspace"

    return {"label-studio": probe} if workspace.settings.review.url or stored_access(workspace) else {}
