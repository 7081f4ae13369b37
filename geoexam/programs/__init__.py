"""The steps that question programs are written in. Each call returns a `Step`, and they nest."""

from geoexam.programs.decisions import (
    count,
    falling,
    greatest,
    how_many,
    how_much,
    how_much_at_greatest,
    rising,
    smallest,
    whether,
    which,
    which_one,
)
from geoexam.programs.inputs import burnt, gained, lost, other_than, overlap, surface, union, wide, within
from geoexam.programs.matching import patch_cell
from geoexam.programs.measures import among, area, at_least, at_most, both, distance, either, more, on, over, share
from geoexam.programs.topology import crossings, joined, parts, surfaces_along
from geoexam.records import Marks, Step

__all__ = [
    "Marks",
    "Step",
    "among",
    "area",
    "at_least",
    "at_most",
    "both",
    "burnt",
    "count",
    "crossings",
    "distance",
    "either",
    "falling",
    "gained",
    "greatest",
    "how_many",
    "how_much",
    "how_much_at_greatest",
    "joined",
    "lost",
    "more",
    "on",
    "other_than",
    "over",
    "overlap",
    "parts",
    "patch_cell",
    "rising",
    "share",
    "smallest",
    "surface",
    "surfaces_along",
    "union",
    "whether",
    "which",
    "which_one",
    "wide",
    "within",
]
