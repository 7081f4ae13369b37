"""Whether, and for which tasks, the model assists in a city. Nothing here reads a pixel or imports torch."""

from geoexam.builders import needs
from geoexam.builders.model_assisted import backends
from geoexam.builders.registry import Task
from geoexam.geo import bands
from geoexam.records import CityInputs
from geoexam.settings.sam import SamSettings
from geoexam.sources.mosaic.planning import ground_steps

ASSISTED_TASKS = frozenset(
    {
        "attribute_comparison",
        "attribute_recognition",
        "hallucination_detection",
        "object_counting",
        "object_localization",
        "object_presence",
        "referring_expression_segmentation",
        "spatial_relationship",
        "visual_grounding",
    }
)
"""Those of the retired object tasks. Every task of programs about objects is assisted."""
_COMPLETE = (needs.COMPLETE_OBJECTS, needs.COMPLETE_GROUND)
COARSEST_PROPOSED_M = 1.02
"""Imagery of 1 m, with room for a projection's scale error."""


def fallback_reason(settings: SamSettings) -> str | None:
    """Why the assisted tasks have only their label-driven form, or None if the model can be used."""
    if not settings.assist:
        return "Segment Anything is switched off by `assist` under [sam]"
    if not backends.is_installed(settings.backend):
        return f"Segment Anything needs the extra `{backends.EXTRAS[settings.backend]}`, which is not installed"
    return None


def has_assisted_form(task: Task) -> bool:
    return task.about_objects or (task.name in ASSISTED_TASKS and task.version == 1)


def needs_a_class(task: Task) -> bool:
    """What has no name cannot be counted, or be said to be absent."""
    return any(need in task.needs for need in _COMPLETE)


def assists(settings: SamSettings, task: Task, inputs: CityInputs) -> bool:
    if not has_assisted_form(task) or fallback_reason(settings):
        return False
    unmet = [need for need in task.needs if not need.is_met(inputs)]
    if unmet == [needs.OBJECTS]:
        return settings.propose_objects and _has_fine_photographs(inputs)
    if not task.about_objects:
        return not unmet
    has_labels = needs.OBJECTS.is_met(inputs)
    return has_labels and all(need in _COMPLETE for need in unmet) and _has_fine_photographs(inputs)


def _has_fine_photographs(inputs: CityInputs) -> bool:
    photographs = (scene for scene in inputs.scenes if bands.natural(scene.bands))
    return any(max(ground_steps(scene)[:2]) <= COARSEST_PROPOSED_M for scene in photographs)
