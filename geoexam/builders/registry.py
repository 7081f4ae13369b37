"""What a task is, and the list of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from geoexam.builders.needs import Need
from geoexam.builders.proposals import Proposal
from geoexam.builders.site import Site
from geoexam.errors import InputError
from geoexam.facts import Drop, Facts, Truth
from geoexam.programs.phrasing import WORDING
from geoexam.records import CityInputs

if TYPE_CHECKING:
    from geoexam.builders.programs.families import Family

Answer = Callable[[Facts], Truth]
Propose = Callable[[Site], Iterable[Proposal | Drop]]

IMAGE_LEVEL = "perception/image_level_comprehension"
SINGLE_INSTANCE = "perception/single_instance_identification"
CROSS_INSTANCE = "perception/cross_instance_discerment"  # CHOICE's own spelling.
ATTRIBUTE_REASONING = "reasoning/attribute_reasoning"
ASSESSMENT = "reasoning/assessment_reasoning"
COMMON_SENSE = "reasoning/common_sense_reasoning"


@dataclass(frozen=True)
class Task:
    name: str
    compute: Answer
    propose: Propose
    group: str
    size: int
    needs: tuple[Need, ...]
    format: Literal["single_choice", "box", "mask", "written", "program"]
    """`written` is for a task that only a language model writes, in any of four formats. A `program` has two."""
    version: int
    stems: tuple[str, ...]
    across_cities: bool
    description: str = ""
    families: tuple["Family", ...] = ()
    about_objects: bool = False
    """Whether its programs run on labelled objects, and not on surfaces."""
    rest_across_cities: bool = False

    @property
    def wording(self) -> str:
        """The name of its file in `prompts/`. Programs share theirs, since they share their steps."""
        return WORDING if self.format == "program" else self.name

    @property
    def asks(self) -> str:
        return self.description or (self.compute.__doc__ or "").strip().split("\n")[0]

    def answer(self, facts: Facts) -> Truth:
        """The truth that the evidence gives. Nothing is computed of a question that a model wrote."""
        return Truth("") if facts.evidence.written else self.compute(facts)

    def lacks(self, inputs: CityInputs) -> str | None:
        """What would enable this task in a city, or None if nothing is missing."""
        return next((f"needs {need.what}: {need.fix}" for need in self.needs if not need.is_met(inputs)), None)


TASKS: dict[str, Task] = {}


def task(
    propose: Propose,
    *,
    group: str = "perception/custom",
    size: int = 500,
    needs: Sequence[Need] = (),
    format: Literal["single_choice", "box", "mask"] = "single_choice",
    version: int = 1,
    stems: Sequence[str] = (),
    across_cities: bool = False,
    rest_across_cities: bool = False,
) -> Callable[[Answer], Answer]:
    """Makes a task, named after the decorated function, which reads the truth from a question's facts.

    The function must be pure, since `verify` calls it again on a release. It raises `Drop` where the answer is
    not clear. `propose` suggests images; it need not be careful, as the function and the checks have the last word.
    `stems` word the default variant, for a task that has no file in `prompts/`.
    With `across_cities`, sets are formed at release, from every city's images. With `rest_across_cities`, so
    are those of the images that found no siblings in their own city.
    """

    def register(answer: Answer) -> Answer:
        name = answer.__name__
        if name in TASKS:
            raise InputError(f"There is a task called {name} already. Rename the function.")
        made = Task(name, answer, propose, group, size, tuple(needs), format, version, tuple(stems), across_cities)
        TASKS[name] = replace(made, rest_across_cities=rest_across_cities)
        return answer

    return register
