"""The screens that every release passes, in the order in which they are asked."""

from geoexam.release.screens.base import Cut, Screen
from geoexam.release.screens.blind_audit import BlindAudit
from geoexam.release.screens.leakage import Leakage
from geoexam.release.screens.levels import Levels
from geoexam.release.screens.licences import Licences
from geoexam.release.screens.patch import Patch
from geoexam.release.screens.rebuilt import Rebuilt
from geoexam.release.screens.review import Review
from geoexam.release.screens.superseded import Superseded
from geoexam.release.screens.withheld import Withheld

SCREENS: tuple[type[Screen], ...] = (
    Levels,
    Superseded,
    Rebuilt,
    Licences,
    Patch,
    Review,
    Withheld,
    Leakage,
    BlindAudit,
)

__all__ = ["SCREENS", "Cut", "Screen"]
