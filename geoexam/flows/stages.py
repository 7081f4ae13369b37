"""The stages of building one city. Each finds what is in the store and makes only the rest."""

from geoexam.builders.candidates import built_city
from geoexam.builders.city import generate_city as generate_city
from geoexam.builders.city import read_missing
from geoexam.records import City, CityInputs
from geoexam.sources.inputs import gather
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.workspace import Workspace


def last_built(workspace: Workspace, city: City) -> CityInputs | None:
    built = built_city(workspace, city.id)
    return built.inputs if built else None


def fetch_city(workspace: Workspace, city: City) -> CityInputs:
    """Settles a city's scenes and labels, and reads its mosaics into the store."""
    inputs = gather(workspace, city, built=last_built(workspace, city))
    read_missing(workspace, city, plan_mosaics(inputs, workspace.settings.build.max_sheets))
    return inputs
