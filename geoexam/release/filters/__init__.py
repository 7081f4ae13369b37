"""The filters that every release passes, in the order in which they are asked."""

from geoexam.release.filters.base import Cut, Filter
from geoexam.release.filters.blind_audit import BlindAudit
from geoexam.release.filters.disputes import Disputes
from geoexam.release.filters.leakage import Leakage
from geoexam.release.filters.levels import Levels
from geoexam.release.filters.licences import Licences
from geoexam.release.filters.outages import Outages
from geoexam.release.filters.patch import Patch
from geoexam.release.filters.rebuilt import Rebuilt
from geoexam.release.filters.replaced import Replaced
from geoexam.release.filters.review import Review
from geoexam.release.filters.withheld import Withheld

FILTERS: tuple[type[Filter], ...] = (
    Levels,
    Rebuilt,
    Replaced,
    Licences,
    Outages,
    Patch,
    Review,
    Disputes,
    Withheld,
    Leakage,
    BlindAudit,
)

__all__ = ["FILTERS", "Cut", "Filter"]
