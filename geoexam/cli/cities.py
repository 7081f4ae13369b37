"""`geoexam cities`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoexam.cli.common import HERE, AsJson, Folder, command, new_app, next_step, show, table

if TYPE_CHECKING:
    from geoexam.cities import Addition
    from geoexam.records import City

app = new_app("List, add and import cities.")


@app.command("list")
@command
def list_(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """List the workspace's cities."""
    from geoexam.cities import list_cities
    from geoexam.workspace import open_workspace

    cities = [_described(city) for city in list_cities(open_workspace(folder))]
    rows = [
        (one["id"], one["name"], one["country"] or "-", one["split"] or "both", round(one["area_km2"]))
        for one in cities
    ]
    listing = table(("id", "name", "country", "split", "km2"), rows) if rows else next_step("cities add NAME", folder)
    show({"cities": cities}, as_json, listing)


@app.command()
@command
def add(
    name: Annotated[str, typer.Argument(help='Such as München, "Hyderabad, Pakistan" or "Portland, Maine".')],
    bbox: Annotated[
        str | None, typer.Option(metavar="W,S,E,N", help="The area in degrees, instead of a look-up.")
    ] = None,
    country: Annotated[str, typer.Option(help="An English name or an ISO code.")] = "",
    split: Annotated[
        str | None,
        typer.Option(help="dev or test. By default that of a city it overlaps, or else by a hash of where it lies."),
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Add a city by its name, or any place by its box."""
    from geoexam.cities import add_place
    from geoexam.cities.areas import parse_bbox
    from geoexam.workspace import open_workspace

    addition = add_place(open_workspace(folder), name, None if bbox is None else parse_bbox(bbox), country, split)
    build = next_step(f"build --city {shlex.quote(addition.city.id)}", folder)
    show(_result(addition), as_json, _told(addition), build)


@app.command("import")
@command
def import_(
    file: Annotated[Path, typer.Argument(help="CSV, GeoJSON, GeoPackage or a shapefile, with a `name` for each city.")],
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Add every city of a file, or none if one is at fault."""
    from geoexam.cities import import_cities
    from geoexam.workspace import open_workspace

    additions = import_cities(open_workspace(folder), file)
    result = {"cities": [_result(addition) for addition in additions]}
    show(result, as_json, *map(_told, additions), next_step("build --dry-run", folder))


def _described(city: "City") -> dict[str, Any]:
    from geoexam.cities.areas import bounds_of
    from geoexam.geo import ground

    size = round(ground.area_km2(ground.area_of(city.area)), 2)
    return {**city.model_dump(), "split": city.split, "bbox": bounds_of(city), "area_km2": size}


def _result(addition: "Addition") -> dict[str, Any]:
    return {**_described(addition.city), "action": addition.action, "namesakes": addition.namesakes}


def _told(addition: "Addition") -> str:
    from geoexam.cities.listing import default_cities

    city, described = addition.city, _described(addition.city)
    place = ", ".join(filter(None, (city.name, city.country)))
    area = f"{described['area_km2']:,g} km2 in {','.join(f'{side:.7g}' for side in described['bbox'])}"
    what = "split" if any((one.id, one.area) == (city.id, city.area) for one in default_cities()) else "area"
    split = f" It is in the {city.split} split." if city.split else ""
    told = {
        "added": f"Added {place} as {city.id}: {area}.",
        "replaced": f"Replaced the {what} of {city.id}, a default city with no data yet: now {area}.",
        "unchanged": f"{place} is listed already, as {city.id}.",
    }[addition.action] + split
    others = " or ".join(f'"{name}"' for name in addition.namesakes[:3])
    return f"{told} For a smaller place of that name, add {others}." if others else told
