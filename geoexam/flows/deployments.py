"""Flows to deploy, or to call from a flow of your own. `folder` is the workspace's, best given as an absolute path."""

from collections import Counter
from itertools import chain

from prefect import flow
from pydantic import SecretStr

from geoexam.builders.candidates import built_city
from geoexam.builders.catalogue import load_catalogue
from geoexam.cities import list_cities
from geoexam.errors import InputError
from geoexam.flows.build import build
from geoexam.flows.outcomes import BuildResult
from geoexam.flows.recording import FlowFailed, failing_without_secrets, publish_counts, publish_funnel
from geoexam.flows.releasing import cut_release
from geoexam.io.locks import in_use
from geoexam.io.text import counted
from geoexam.release.folder import Release, open_release
from geoexam.release.leakage_check import Checked, check_leakage
from geoexam.review.studio.pull import Pulled, pull
from geoexam.review.studio.push import Pushed, push
from geoexam.workspace import open_workspace


@flow(name="geoexam-refresh", persist_result=False)
def refresh_flow(folder: str, cities: list[str] | None = None, tasks: list[str] | None = None) -> BuildResult:
    """Pulls reviews, then asks the providers again and builds: by default, the cities and tasks built so far.

    Corrections come first, while their questions are as reviewed. A pull that fails does not stop the build.
    """
    with failing_without_secrets():
        workspace = open_workspace(folder)
        pulled = pull_flow(folder, return_state=True)
        built = {city.id: one.tasks for city in list_cities(workspace) if (one := built_city(workspace, city.id))}
        if not (cities or built):
            raise InputError("No city has been built yet. Run `geoexam build` first, or name the cities.")
        built_tasks = load_catalogue(workspace.root).tasks.keys() & chain(*built.values())
        result = build(workspace, cities or list(built), tasks or list(built_tasks), refresh=True)
    publish_funnel("geoexam-refresh", result.funnels())
    failures = [*([] if pulled.is_completed() else ["The reviews were not pulled"]), result.failures()]
    if any(failures):
        raise FlowFailed("; ".join(filter(None, failures)), result)
    return result


@flow(name="geoexam-review-push", persist_result=False)
def push_flow(
    folder: str, cities: list[str] | None = None, tasks: list[str] | None = None, url: SecretStr | None = None
) -> Pushed:
    """`geoexam review push`, for these ids of cities and names of tasks. Prefect's server is not told `url`."""
    with failing_without_secrets():
        workspace = open_workspace(folder)
        with in_use(workspace.root, "push"):
            pushed = push(workspace, url.get_secret_value() if url else "", cities or (), tasks or ())
    publish_counts("geoexam-review-push", **pushed.model_dump(exclude={"url", "projects"}))
    return pushed


@flow(name="geoexam-review-pull", persist_result=False)
def pull_flow(folder: str, url: SecretStr | None = None) -> Pulled:
    """`geoexam review pull`. Prefect's server is not told `url`."""
    with failing_without_secrets():
        workspace = open_workspace(folder)
        with in_use(workspace.root, "pull"):
            pulled = pull(workspace, url.get_secret_value() if url else "")
    counts = pulled.model_dump(exclude={"invalid", "settled"})
    publish_counts(
        "geoexam-review-pull", **counts, invalid=len(pulled.invalid), corrected=len(pulled.settled.corrected)
    )
    return pulled


@flow(name="geoexam-leakage-check", persist_result=False)
def leakage_flow(folder: str, release: str | None = None) -> Checked:
    """`geoexam leakage check`. It fails if anything matches."""
    with failing_without_secrets():
        workspace = open_workspace(folder)
        with in_use(workspace.root, "check"):
            checked = check_leakage(workspace, open_release(release, folder) if release else None)
    matches = Counter(f"by {match.by}" for match in checked.matches)
    publish_counts("geoexam-leakage-check", questions=checked.questions, matched=checked.matched, **matches)
    if checked.matches:
        raise FlowFailed(f"{checked.matched:,} of {counted(checked.questions, 'question')} match.", checked)
    return checked


@flow(name="geoexam-release", persist_result=False)
def release_flow(
    folder: str,
    version: str,
    draft: bool = False,
    previous: str | None = None,
    fresh: bool = False,
    level: list[str] | None = None,
) -> Release:
    """`geoexam release`."""
    with failing_without_secrets():
        made = cut_release(open_workspace(folder), version, draft=draft, previous=previous, fresh=fresh, level=level)
    publish_funnel("geoexam-release", made.manifest.funnel)
    return made
