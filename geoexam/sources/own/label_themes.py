"""Which kind of layer a user means by a class name."""

import math
from collections.abc import Sequence
from dataclasses import replace

from geoexam.errors import InputError
from geoexam.io import dates
from geoexam.io.tables import parse_number
from geoexam.prompts import Vocabulary
from geoexam.records import Theme
from geoexam.sources.snapshots import Feature

UNITS: dict[Theme, str] = {
    "population": "people per cell",
    "co2": "tonnes of CO2 per cell per year",
    "night_lights": "nW/cm2/sr",
    "height": "m",
    "elevation": "m",
}
"""The themes whose rasters hold measurements."""

_DISASTERS = {
    **dict.fromkeys(("flood", "floods", "flooded", "flooding"), "flood"),
    **dict.fromkeys(("fire", "fires", "wildfire", "bushfire", "burn_scar"), "fire"),
    **dict.fromkeys(("earthquake", "earthquakes"), "earthquake"),
    **dict.fromkeys(("landslide", "landslides"), "landslide"),
}
_NAMES: dict[Theme, tuple[str, ...]] = {
    "land_cover": ("land_cover", "landcover", "lulc"),
    "land_use": ("land_use", "landuse"),
    "population": ("population",),
    "co2": ("co2",),
    "night_lights": ("night_lights", "night_light", "nightlights"),
    "height": ("height", "height_above_ground", "hag"),
    "elevation": ("elevation", "dem"),
    "landmarks": ("landmark", "landmarks"),
    "disasters": ("disaster", "disasters", *_DISASTERS),
    "map": ("map", "road", "roads", "major_road", "waterway", "coastline"),
}


def theme_named(name: str) -> Theme | None:
    return next((theme for theme, names in _NAMES.items() if name in names), None)


def theme_of(features: Sequence[Feature], named: str, vocabulary: Vocabulary) -> Theme:
    """The theme of a vector file: the one that --class names, or else the one that all its classes belong to."""
    classes = {feature.label_class for feature in features}
    themes = {theme_named(name) or ("land_use" if vocabulary[name].cover else "objects") for name in classes}
    theme = theme_named(named) or (themes.pop() if len(themes) == 1 else "objects")
    if theme in UNITS and theme != "population":
        raise InputError(f"Labels of {theme} are a raster, in {UNITS[theme]}. Rasterise them, or name another --class.")
    return "land_use" if theme == "land_cover" else theme


def completed(feature: Feature, theme: Theme, date: str | None, where: str) -> Feature:
    """A feature with the tags that its theme needs, in the form that tasks read."""
    tags = dict(feature.tags)
    if theme == "population":
        people = parse_number(_required(tags, "population", where), where)
        if not 0 <= people < math.inf:
            raise InputError(f"{where} has a population of {people:g}. Give a number of people, 0 or more.")
        tags["population"] = f"{people:.10g}"
    elif theme == "landmarks":
        _required(tags, "name", where)
    elif theme == "disasters":
        if feature.label_class not in _DISASTERS:
            raise InputError(f"{where} is a {feature.label_class!r}. Name it flood, fire, landslide or earthquake.")
        feature = replace(feature, label_class=_DISASTERS[feature.label_class])
        given = tags.get("date") or date or _required(tags, "date", where)
        try:
            day = dates.parse(given)[:10]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if len(day) < 10:
            raise InputError(f"{where} is dated {day}. A disaster needs its day, as YYYY-MM-DD.")
        tags |= {"date": day, "extent": "mapped"}
    if theme in ("population", "landmarks", "disasters", "land_use") and feature.geometry.area == 0:
        raise InputError(f"{where} is a {feature.geometry.geom_type}. Labels of {theme} are polygons.")
    is_road = theme == "map" and feature.label_class == "roads"
    return replace(feature, tags=tags, label_class="road" if is_road else feature.label_class)


def _required(tags: dict[str, str], name: str, where: str) -> str:
    if name not in tags:
        otherwise = ", or name the column that is with --population-column" * (name == "population")
        raise InputError(
            f"{where} has no {name}. Give the file a column called {name}, filled in for every feature{otherwise}."
        )
    return tags[name]
