import re

from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.explaining import explain
from geoexam.builders.stored_questions import open_facts

# The key of these rests on the picture as a whole.
NO_OVERLAY = {"image_modality", "image_quality", "map_recognition", "geospatial_determination"}
# Nothing is there to be drawn on an empty or unchanged view.
NOTHING_FOUND = r"hold none|^Each kind of change|: 0\.\d% of the view|cover 0%|in the square: false"


def explanation_of(release, question):
    return explain(question, open_facts(question, release.path), load_catalogue(None))


def assert_explained(release):
    """One question of each kind shows a measured value, and where it was measured."""
    for question in {(one.task, one.provenance.evidence.variant): one for one in release.questions}.values():
        explanation = explanation_of(release, question)
        said = " ".join(explanation.steps)
        assert re.search(r"\d|hold none", said) or explanation.steps == question.explanation, (question.task, said)
        is_drawn = explanation.overlays[0] and explanation.legend
        assert is_drawn or question.task in NO_OVERLAY or re.search(NOTHING_FOUND, said), (question.task, said)
