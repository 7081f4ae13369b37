"""The tasks that a model writes: VLRS-Bench's 14, and a second form of three of CHOICE's."""

from typing import Literal

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.needs import IMAGERY, TWO_DATES, Need
from geoexam.builders.registry import TASKS, Task
from geoexam.facts import Drop, Facts, Truth

Shows = Literal["one_date", "pair", "series", "past"]
"""A `pair` is two dates side by side. The `past` is a series whose last date is withheld."""

ACCOUNT_TASKS: dict[str, Shows] = {
    "image_caption": "one_date",
    "change_detection": "pair",
    "situation_inference": "one_date",
}
SHOWS: dict[str, Shows] = ACCOUNT_TASKS | {
    name: "past" if task.dimension == "prediction" else "series" if task.subgroup == "spatiotemporal" else "one_date"
    for name, task in REASONING_TASKS.items()
}

PROGRAM_TASKS = (
    *("planning_reasoning", "evaluation_reasoning", "counterfactual_reasoning"),
    *("evolution_reasoning", "consistency_reasoning", "causal_chain"),
)
"""Those for which the model writes programs, where a city's imagery shows surfaces."""

_THREE_DATES = Need(
    "imagery of three dates",
    TWO_DATES.fix,
    lambda inputs: len({scene.datetime[:10] for scene in inputs.scenes if scene.datetime}) > 2,
)
NEEDS: dict[Shows, tuple[Need, ...]] = {
    "one_date": (IMAGERY,),
    "pair": (IMAGERY, TWO_DATES),
    "series": (IMAGERY, TWO_DATES),
    "past": (IMAGERY, _THREE_DATES),
}

_ASKS = {
    "causal_reasoning": "The hidden cause of a visible pattern.",
    "counterfactual_reasoning": "What a hypothetical change to the place would do.",
    "mechanistic_interaction": "How elements act on one another physically.",
    "semantic_integration": "What local cues say of the region as a whole.",
    "causal_chain": "The chain of events across dates.",
    "temporal_counterfactual": "How the sequence would have gone otherwise.",
    "evolution_reasoning": "How the place's function changed.",
    "consistency_reasoning": "Whether a sequence or an account of it is coherent.",
    "planning_reasoning": "A feasible plan under constraints.",
    "evaluation_reasoning": "Whether a proposed plan holds up.",
    "state_prediction": "An entity's next class or state.",
    "shape_prediction": "How a footprint will grow or shrink.",
    "scenario_prediction": "Which futures are plausible.",
    "sequence_prediction": "The next stage of the scene.",
}
_QUESTIONS = 2000


def _not_computed(facts: Facts) -> Truth:
    raise Drop("not_written_by_a_model")


for _number, (_name, _task) in enumerate(REASONING_TASKS.items()):
    TASKS[_name] = Task(
        name=_name,
        compute=_not_computed,
        propose=lambda site: (),
        group=_task.group,
        size=len(range(_number, _QUESTIONS, len(REASONING_TASKS))),
        needs=NEEDS[SHOWS[_name]],
        format="written",
        version=1,
        stems=(),
        across_cities=False,
        description=_ASKS[_name],
    )
