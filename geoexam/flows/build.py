"""`build`: finds the cities that have work missing, runs it, and sums up."""

import logging
from collections.abc import Callable, Sequence

from geoexam.builders.candidates import CandidateCounts, built_city, mark_built
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.city import notes_on_labels
from geoexam.builders.model_assisted.assisting import fallback_reason, has_assisted_form
from geoexam.builders.registry import Task
from geoexam.builders.retired import OBJECT_TASKS
from geoexam.cities import find_city, list_cities
from geoexam.cities.listing import fix_splits
from geoexam.cities.new_city import check_position
from geoexam.errors import InputError
from geoexam.flows.dry_run import Plan, make_plan
from geoexam.flows.engine import is_recorded, prepare_for_prefect, uses_prefect
from geoexam.flows.jobs import describe
from geoexam.flows.locked import drift, read_lock, restore
from geoexam.flows.outage_costs import with_outages
from geoexam.flows.outcomes import BuildResult, CityOutcome, CityRun, TaskOutcome
from geoexam.flows.stages import fetch_city, generate_city, last_built
from geoexam.geo import ground
from geoexam.io import progress
from geoexam.io.locks import in_use
from geoexam.io.text import file_called
from geoexam.prompts import load_wording
from geoexam.prompts.instructions import Instructions
from geoexam.records import City, CityInputs
from geoexam.release.finding import Keeping
from geoexam.release.review_costs import review_costs
from geoexam.review.verdicts.ledger import read_ledger
from geoexam.sources.inputs import asks_providers, gather_again, gathered, outages, own_inputs, pin, unpinned
from geoexam.sources.own.conflicts import doubts_in
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)
FEW_CITIES = 3
"""More than this are fetched only when they are named or agreed to."""


def build(
    workspace: Workspace,
    cities: Sequence[str] = (),
    tasks: Sequence[str] = (),
    *,
    locked: bool = False,
    refresh: bool = False,
    yes: bool = False,
    ask: Callable[[str], bool] | None = None,
) -> BuildResult:
    """Builds the named cities and tasks, or all. A city or a source that fails is reported, and the rest is built.

    To fetch more than `FEW_CITIES` that were not named takes `yes`, or a true answer from `ask`.
    """
    chosen = _tasks(workspace, tasks)
    places = _places(workspace, cities, locked, refresh)
    for unknown in sorted(workspace.settings.build.sets_in_city.keys() - {city.id for city in list_cities(workspace)}):
        log.warning("sets_in_city under [build] names %s, which is not an id in `geoexam cities list`.", unknown)
    for unknown in sorted(workspace.settings.build.sets_in_task.keys() - load_catalogue(workspace.root).tasks.keys()):
        log.warning("sets_in_task under [build] names %s, which is not a task in `geoexam tasks`.", unknown)
    left_out = (
        [] if cities or yes or locked else _not_agreed(workspace, [city for city, _ in places], chosen, refresh, ask)
    )
    with in_use(workspace.root, "build"):
        workspace.raise_format()
        fix_splits(workspace)
        Keeping(workspace, read_ledger(workspace)).save()
        result = _build(workspace, [place for place in places if place[0].id not in left_out], chosen, refresh)
        costs = review_costs(workspace)
    return result.model_copy(update={"not_fetched": tuple(left_out), "reviews": costs})


def _build(
    workspace: Workspace, places: list[tuple[City, CityInputs | None]], chosen: list[Task], refresh: bool
) -> BuildResult:
    outcomes, notes, has_asked = {}, [], False
    for city, locked_inputs in places:
        try:
            if locked_inputs:
                notes += drift(workspace, locked_inputs)
                restore(workspace, locked_inputs)
            elif refresh or outages(workspace, city):
                has_asked = True
                gather_again(workspace, city, refresh, last_built(workspace, city))
        except InputError:
            raise
        except Exception as error:  # One city's failure leaves the others built.
            outcomes[city.id] = CityOutcome(city=city.id, error=describe(error))
            continue
        pin(workspace, city, locked_inputs)
        notes += [] if locked_inputs else doubts_in(workspace, own_inputs(workspace, city))
        if outcome := _outcome(workspace, CityRun(inputs=gathered(workspace, city)), chosen):
            outcomes[city.id] = outcome
    pending = [city for city, _ in places if city.id not in outcomes]
    for city in (city for city, locked_inputs in places if city in pending and not locked_inputs):
        check_position(city)
    is_asked_for = pending and any(map(has_assisted_form, chosen))
    if is_asked_for and (reason := fallback_reason(workspace.settings.sam)):
        log.info("Object tasks use labels alone. %s.", reason)

    def sum_up(runs: dict[str, CityRun]) -> BuildResult:
        for city_id, run in runs.items():
            failure = run.error or "its settings or sources changed during the build"
            outcomes[city_id] = _outcome(workspace, run, chosen) or CityOutcome(city=city_id, error=failure)
        built = (built_city(workspace, city.id) for city, _ in places if not outcomes[city.id].error)
        on_labels = [note for one in built if one for note in notes_on_labels(workspace, one.inputs)]
        cities = (
            outcomes[city.id] if lock else with_outages(workspace, city, outcomes[city.id]) for city, lock in places
        )
        return BuildResult(cities=tuple(cities), notes=(*notes, *on_labels))

    task_names = [task.name for task in chosen]
    has_news = has_asked or any(one.error for one in outcomes.values())
    if uses_prefect(workspace) and (pending or (has_news and is_recorded(workspace))):
        prepare_for_prefect()
        from geoexam.flows.orchestration import run_build

        return run_build(workspace, [city.id for city in pending], task_names, sum_up)
    return sum_up({city.id: _run_inline(workspace, city, task_names) for city in progress.each("Cities", pending)})


def dry_run(
    workspace: Workspace,
    cities: Sequence[str] = (),
    tasks: Sequence[str] = (),
    *,
    locked: bool = False,
    refresh: bool = False,
) -> Plan:
    """What `build` would do. Catalogues are searched for named cities, or for a few; the rest are estimated."""
    chosen = _tasks(workspace, tasks)
    places = [
        (city, inputs or _settled(workspace, city, refresh))
        for city, inputs in _places(workspace, cities, locked, refresh)
    ]
    search = bool(cities) or sum(inputs is None for _, inputs in places) <= FEW_CITIES
    return make_plan(workspace, places, chosen, search)


def _tasks(workspace: Workspace, names: Sequence[str]) -> list[Task]:
    catalogue = load_catalogue(workspace.root)
    catalogue.pick(workspace.settings.quotas)
    tasks = catalogue.pick(names)
    for task in tasks:  # A broken file of wording is named before any work starts.
        load_wording(workspace.root, task.wording, task.stems)
        is_reworded = task.name in OBJECT_TASKS and task.wording != task.name
        if is_reworded and (unused := file_called(workspace.root / "prompts", f"{task.name}.toml")):
            log.warning(
                "%s words no new question: %s is now made of programs, which prompts/%s.toml words. Give your "
                "phrasings there, or keep the old task with object_edition = 1 under [build].",
                *(unused, task.name, task.wording),
            )
    Instructions(workspace.root).check()
    return tasks


def _places(
    workspace: Workspace, names: Sequence[str], locked: bool, refresh: bool
) -> list[tuple[City, CityInputs | None]]:
    """The cities to build, each with its locked inputs if the build is locked."""
    if locked and refresh:
        raise InputError("--locked keeps the scenes of the lock and --refresh chooses anew. Give one of them.")
    cities = {city.id: city for city in [find_city(workspace, name) for name in names] or list_cities(workspace)}
    if not locked:
        return [(city, None) for city in cities.values()]
    in_lock = {inputs.city.id: inputs for inputs in read_lock(workspace).cities}
    for city_id in cities if names else in_lock:
        if city_id not in in_lock:
            raise InputError(f"The lock has no city {city_id}, only {', '.join(in_lock)}. Build it without --locked.")
        if city_id not in cities:
            west, south, east, north = ground.area_of(in_lock[city_id].city.area).bounds
            box = ",".join(f"{side:.5f}" for side in (west, south, east - 360 * (east > 180), north))
            raise InputError(
                f"The lock has the city {city_id}, which this workspace lacks. "
                f"Add it with `geoexam cities add {city_id} --bbox={box}`, or name the others with --city."
            )
    return [(city, in_lock[city.id]) for city in cities.values() if city.id in in_lock]


def _settled(workspace: Workspace, city: City, refresh: bool) -> CityInputs | None:
    """What an unlocked build would use, or None if it would ask providers."""
    own = own_inputs(workspace, city)
    return None if refresh and asks_providers(workspace, own) else unpinned(workspace, own)


def _not_agreed(
    workspace: Workspace, cities: list[City], tasks: list[Task], refresh: bool, ask: Callable[[str], bool] | None
) -> list[str]:
    """The cities to leave for later, so that nobody starts a long run unawares."""
    waiting = [city for city in cities if _settled(workspace, city, refresh) is None]
    if len(waiting) <= FEW_CITIES:
        return []
    with_own = {city.id for city in cities if own_inputs(workspace, city).scenes}
    if with_own and not refresh:
        return [city.id for city in waiting if city.id not in with_own]
    plan = make_plan(workspace, [(city, None) for city in waiting], tasks)
    estimate = f"This would fetch {plan.in_words()}."
    if ask and ask(estimate):
        return []
    raise InputError(
        f"{'Nothing was fetched.' if ask else estimate} Start with one, as in `--city {waiting[0].id}`, "
        "see the details with `--dry-run`, or fetch them all with `--yes`."
    )


def _run_inline(workspace: Workspace, city: City, task_names: list[str]) -> CityRun:
    try:
        inputs = fetch_city(workspace, city)
        return CityRun(inputs=inputs, made=tuple(generate_city(workspace, inputs, task_names)))
    except InputError:
        raise
    except Exception as error:  # One city's failure leaves the others built.
        return CityRun(error=describe(error))


def _outcome(workspace: Workspace, run: CityRun, tasks: list[Task]) -> CityOutcome | None:
    """If the store holds all of a city's batches, marks it as built and describes them."""
    if run.inputs is None:
        return None
    batches = CandidateCounts(workspace, run.inputs)
    outcomes = {}
    for task in tasks:
        if (batch := batches.get(task)) is None:
            return None
        reused = task.name not in run.made and not batch.skipped
        outcomes[task.name] = TaskOutcome(
            sets=len(batch.sets), funnel=batch.funnel, reused=reused, skipped=batch.skipped
        )
    if run.inputs.scenes:
        mark_built(workspace, run.inputs, tasks)
    return CityOutcome(city=run.inputs.city.id, tasks=outcomes)
