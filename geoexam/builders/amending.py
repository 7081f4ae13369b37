"""Replays reviewers' corrections on a computed truth."""

from dataclasses import replace

import numpy as np
import shapely

from geoexam.facts import Drop, Facts, Truth


def amended(facts: Facts, truth: Truth) -> Truth:
    """`truth` is what the labels give. Each correction has to start from what stood before it."""
    if facts.evidence.written:  # Its key is replayed from the writer's reply.
        return truth
    for correction in (one for one in facts.evidence.corrections if one.of == "key"):
        was, now = correction.was, correction.now
        if truth.key is not None and was == truth.key:
            truth = replace(truth, key=now)
        elif truth.key is None and isinstance(now, str) and was == truth.label:
            truth = replace(truth, label=now)
        elif truth.outline and np.shape(was) == np.shape(now) == (4,) and _is_box(was, truth.outline, facts.side):
            truth = replace(truth, outline=shapely.box(*np.multiply(now, facts.side)))
        else:
            raise Drop("correction_of_another_key")
    return truth


def _is_box(key: object, outline: shapely.Geometry, side: int) -> bool:
    return np.allclose(np.asarray(key), np.divide(outline.bounds, side), 0, 1.5e-4)
