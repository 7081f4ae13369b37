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
from geoexam.programs.measures import among, area, at_most, both, distance, either, on, over, share
from geoexam.programs.topology import crossings, joined, parts, surfaces_along
from geoexam.records import Marks, Step

__all__ = [
    *("Marks", "Step", "surface", "gained", "lost", "burnt", "other_than", "overlap", "union", "wide", "within"),
    *("share", "area", "distance", "crossings", "parts", "on", "joined", "over", "at_most", "both", "either", "among"),
    *("greatest", "smallest", "falling", "rising", "which", "which_one", "count", "whether", "how_many", "how_much"),
    *("how_much_at_greatest", "surfaces_along", "patch_cell"),
]
