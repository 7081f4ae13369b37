"""How many sets a task makes in one city. Neither quotas nor other cities have a say, so candidates outlast both."""

import math

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.registry import TASKS
from geoexam.records import CityInputs
from geoexam.settings.general import BuildSettings
from geoexam.sources.own.imagery import PROVIDER as OWN

_PLENTIFUL = {
    *REASONING_TASKS,
    *("change_detection", "image_caption", "image_modality", "image_quality", "scene_classification"),
    "time_property",
}
"""Their quotas are small, and satellite imagery gives many times as much. Other tasks need all that a city has."""
_QUESTIONS_IN_A_SET = 2.5


def most_sets(task: str, city_id: str, build: BuildSettings, inputs: CityInputs | None) -> tuple[int, str]:
    """With the setting that says so."""
    sets = build.of_city(city_id).of_task(task).sets_per_task
    if task in build.sets_in_task:
        return sets, "sets_in_task"
    if city_id in build.sets_in_city:
        return sets, "sets_in_city"
    is_fetched = inputs and not any(scene.provider == OWN or scene.dataset for scene in inputs.scenes)
    if is_fetched and task in _PLENTIFUL and build.cities_for_a_quota > 1:
        share = math.ceil(TASKS[task].size / build.cities_for_a_quota / _QUESTIONS_IN_A_SET)
        if share < sets:
            return share, f"cities_for_a_quota = {build.cities_for_a_quota}"
    return sets, f"sets_per_task = {sets}"
