"""What a build made, reused and skipped."""

from collections import defaultdict

from pydantic import computed_field

from geoexam.records import CityInputs, Funnel, Record
from geoexam.review.verdicts.figures import ReviewCosts


class CityRun(Record):
    """What running the stages of one city came to."""

    inputs: CityInputs | None = None
    made: tuple[str, ...] = ()
    error: str | None = None


class TaskOutcome(Record):
    sets: int = 0
    funnel: Funnel = Funnel()
    reused: bool = False
    skipped: str | None = None


class FailedSource(Record):
    source: str
    error: str
    cost: str
    skipped: tuple[str, ...] = ()
    """The tasks that wait for it."""


class CityOutcome(Record):
    city: str
    tasks: dict[str, TaskOutcome] = {}
    error: str | None = None
    failed_sources: tuple[FailedSource, ...] = ()
    """The city is built without them, and the next build asks them again."""

    @property
    def trouble(self) -> str | None:
        return self.error or "; ".join(f"{one.source}: {one.error}" for one in self.failed_sources) or None


class BuildResult(Record):
    cities: tuple[CityOutcome, ...]
    not_fetched: tuple[str, ...] = ()
    """Cities left for a build that asks for them."""
    notes: tuple[str, ...] = ()
    """In a locked build, what has changed or gone at the providers."""
    reviews: ReviewCosts | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def questions(self) -> int:
        return sum(outcome.funnel.kept for city in self.cities for outcome in city.tasks.values())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> list[str]:
        return [city.city for city in self.cities if city.error]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def incomplete(self) -> list[str]:
        """The cities that are built, though a source failed."""
        return [city.city for city in self.cities if city.failed_sources]

    def by_task(self) -> dict[str, list[TaskOutcome]]:
        outcomes = defaultdict(list)
        for city in self.cities:
            for name, outcome in city.tasks.items():
                outcomes[name].append(outcome)
        return dict(outcomes)

    def funnels(self) -> dict[str, Funnel]:
        """Of each task, over all the cities."""
        return {name: sum((one.funnel for one in outcomes), Funnel()) for name, outcomes in self.by_task().items()}

    def failures(self) -> str:
        """Each failed or incomplete city with its cause, or an empty text."""
        return "; ".join(f"{city.city}: {city.trouble}" for city in self.cities if city.trouble)
