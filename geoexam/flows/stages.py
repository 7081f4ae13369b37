"""The stages of building one city. Each finds what is in the store and makes only the rest."""

import logging

from geoexam.builders.city import generate_city as generate_city
from geoexam.records import City, CityInputs
from geoexam.sources.inputs import gather, locator
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.stored import is_stored, store_mosaics
from geoexam.workspace import Workspace

log = logging.getLogger(__name__)


def fetch_city(workspace: Workspace, city: City) -> CityInputs:
    """Settles a city's scenes and labels, and reads its mosaics into the store."""
    inputs = gather(workspace, city)
    plans = plan_mosaics(inputs, workspace.settings.build.max_sheets)
    missing = [plan for plan in plans if not is_stored(workspace.store, plan)]
    for done in store_mosaics(workspace.store, missing, locator(workspace)):
        log.info("%s: read mosaic %d of %d", city.name, done, len(missing))
    return inputs
