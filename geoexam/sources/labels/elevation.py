"""The Copernicus DEM at 30 m: a model of the surface, buildings and trees included."""

from collections.abc import Sequence

from geoexam.geo import ground
from geoexam.records import City, Scene
from geoexam.sources.labels.fetching import LabelJob, placeholder
from geoexam.sources.labels.registry import label_source
from geoexam.sources.labels.stac_products import StacProduct
from geoexam.sources.labels.wanted import sides
from geoexam.workspace import Workspace

_FIELDS = {
    "unit": "m",
    "date": "2013",  # The middle of its radar survey. Items carry the day of publication.
    "license": "LicenseRef-Copernicus-DEM",
    "credit": "© DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018 provided under COPERNICUS by the "
    "European Union and ESA; all rights reserved",
}
_PRODUCT = StacProduct("elevation", "cop-dem-glo-30", "data", bytes_per_km2=20_000)
probe = _PRODUCT.probe


@label_source
def jobs(workspace: Workspace, city: City, scenes: Sequence[Scene]) -> list[LabelJob]:
    return [
        _PRODUCT.job(workspace, placeholder("Copernicus DEM GLO-30", "elevation", side, **_FIELDS), side)
        for side in sides(ground.area_of(city.area))
    ]
