"""What a task needs of a city, judged from its list of inputs without reading a pixel."""

from collections.abc import Callable
from dataclasses import dataclass

from geoexam.geo import bands, ground
from geoexam.io import dates
from geoexam.records import CityInputs, Theme


@dataclass(frozen=True)
class Need:
    what: str
    fix: str
    is_met: Callable[[CityInputs], bool]


_ADD_IMAGERY = "add it with `geoexam sources add-imagery`"

IMAGERY = Need(
    "true-colour or panchromatic imagery",
    _ADD_IMAGERY,
    lambda inputs: any(bands.natural(scene.bands) for scene in inputs.scenes),
)
MODALITIES = Need(
    "imagery with near infrared or radar, beside true colour",
    _ADD_IMAGERY,
    lambda inputs: any({"nir", *bands.RADAR, bands.NIGHT} & set(scene.bands) for scene in inputs.scenes),
)
OBJECTS = Need(
    "object labels",
    "add them with `geoexam sources add-labels`",
    lambda inputs: any(layer.theme == "objects" for layer in inputs.layers),
)
COMPLETE_OBJECTS = Need(
    "complete object labels",
    "add them with `geoexam sources add-labels --complete`",
    lambda inputs: any(layer.theme == "objects" and layer.complete for layer in inputs.layers),
)
COMPLETE_GROUND = Need(
    COMPLETE_OBJECTS.what,
    COMPLETE_OBJECTS.fix,
    lambda inputs: any(layer.theme in ("objects", "map") and layer.complete for layer in inputs.layers),
)
"""Roads will do, where only presence is asked."""
FALSE_COLOUR = Need(
    "imagery with near infrared, red and green",
    _ADD_IMAGERY,
    lambda inputs: any(set(bands.FALSE_COLOUR) <= set(scene.bands) for scene in inputs.scenes),
)
NEAR_INFRARED = Need(
    "imagery with near infrared beside true colour",
    _ADD_IMAGERY,
    lambda inputs: any({"nir", *bands.TRUE_COLOUR} <= set(scene.bands) for scene in inputs.scenes),
)
FOUR_SEASONS = Need(
    "imagery of all four seasons, outside the tropics",
    _ADD_IMAGERY,
    lambda inputs: len({dates.season(scene.datetime, _latitude(inputs)) for scene in inputs.scenes} - {None}) == 4,
)


def _dates(count: int, in_words: str) -> Need:
    return Need(
        f"imagery of {in_words} dates",
        _ADD_IMAGERY,
        lambda inputs: len({scene.datetime[:10] for scene in inputs.scenes if scene.datetime}) >= count,
    )


TWO_DATES, THREE_DATES, FOUR_DATES = _dates(2, "two"), _dates(3, "three"), _dates(4, "four")
TWO_LAND_COVERS = Need(
    "land cover of two years",
    "add them with `geoexam sources add-labels --class land_cover --date YEAR`",
    lambda inputs: len({layer.date for layer in inputs.layers if layer.theme == "land_cover"} - {None}) > 1,
)


def labels_of(theme: Theme, example: str | None = None) -> Need:
    return Need(
        f"{theme.replace('_', ' ')} labels",
        f"add them with `geoexam sources add-labels --class {example or theme}`",
        lambda inputs: any(layer.theme == theme for layer in inputs.layers),
    )


def either(*needs: Need) -> Need:
    what = " or ".join(need.what for need in needs)
    return Need(what, needs[0].fix, lambda inputs: any(need.is_met(inputs) for need in needs))


def _latitude(inputs: CityInputs) -> float:
    return float(ground.area_of(inputs.city.area).centroid.y)


CITY_VIEW = Need(
    "imagery of the whole city",
    _ADD_IMAGERY,
    lambda inputs: any(
        bands.natural(scene.bands) and not scene.dataset and ground.area_km2(ground.area_of(scene.footprint)) > 36
        for scene in inputs.scenes
    ),
)
