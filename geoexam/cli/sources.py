"""`geoexam sources`."""

from pathlib import Path
from typing import Annotated

import typer

from geoexam.cli.common import HERE, AsJson, Folder, command, new_app, next_step, show, table

app = new_app("Add, list and remove your own imagery, labels and labelled data sets.")

CityName = Annotated[str, typer.Option("--city", help="A city of the workspace.")]
Date = Annotated[str | None, typer.Option(help="YYYY-MM-DD, YYYY-MM or YYYY.")]
License = Annotated[str, typer.Option("--license", "--licence", help="Such as CC-BY-4.0.")]
Credit = Annotated[str, typer.Option(help="Whom the licence asks you to name.")]


@app.command("add-imagery")
@command
def add_imagery(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Rasters or Sentinel-2 and Landsat products: files, folders or archives."
        ),
    ],
    city: CityName,
    bands: Annotated[str | None, typer.Option(help="Each band's role, in order: red,green,blue,nir,scl.")] = None,
    date: Date = None,
    license: License = "unknown",
    credit: Credit = "",
    sensor: Annotated[str, typer.Option(help="What took the images.")] = "unknown",
    scale: Annotated[float | None, typer.Option(help="Reflectance is the stored number times this...")] = None,
    offset: Annotated[float | None, typer.Option(help="...plus this.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Copy imagery into the workspace. A product as downloaded needs no option but --city."""
    from geoexam.io.text import counted
    from geoexam.sources.own import imagery
    from geoexam.workspace import open_workspace

    roles = bands.split(",") if bands else None
    options = imagery.ImageryOptions(roles, date, license, credit, sensor, scale, offset)
    scenes = imagery.add_imagery(open_workspace(folder), city, paths, options)
    days = sorted({scene.datetime or "unrecorded" for scene in scenes})
    when = days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"
    origin = "" if date else " (give --date)" if days == ["unrecorded"] else " (from the files)"
    added = f"Added {counted(len(scenes), 'scene')} to {city}: bands {','.join(scenes[0].bands)}; date {when}{origin}."
    read = dict.fromkeys(
        f"Sensor {scene.sensor}: scale {band.scale:.6g}, offset {band.offset:.6g}."
        for scene in scenes
        for band in list(scene.bands.values())[:1]
        if band.scale
    )
    show({"scenes": scenes}, as_json, added, *read, next_step("tasks", folder))


@app.command("add-labels")
@command
def add_labels(
    file: Annotated[Path, typer.Argument(help="A vector file, or a one-band raster.")],
    city: CityName,
    label_class: Annotated[str | None, typer.Option("--class", help="What the labels mark, such as building.")] = None,
    class_column: Annotated[str | None, typer.Option(help="The column that holds each feature's class.")] = None,
    population_column: Annotated[str | None, typer.Option(help="For a census: the column of people.")] = None,
    legend: Annotated[str | None, typer.Option(help="A raster's classes: 1=forest,2=water, or a file.")] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="No object is missing within the labels' extent.")
    ] = False,
    area: Annotated[Path | None, typer.Option(help="With --complete: the polygons where that holds.")] = None,
    size: Annotated[float | None, typer.Option(help="For points: the objects' diameter in metres.")] = None,
    date: Date = None,
    license: License = "unknown",
    credit: Credit = "",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Take a snapshot of a label file."""
    from geoexam.builders.city import notes_on_new_labels
    from geoexam.cities import find_city
    from geoexam.geo import ground
    from geoexam.sources.own import labels
    from geoexam.workspace import open_workspace

    options = labels.LabelOptions(
        label_class,
        class_column,
        legend,
        complete,
        area,
        date=date,
        license=license,
        credit=credit,
        point_size_m=size,
        population_column=population_column,
    )
    workspace = open_workspace(folder)
    layer = labels.add_labels(workspace, city, file, options)
    lines = [
        f"Added {layer.name} to {city}: {', '.join(layer.classes) or layer.theme}; date {layer.date or 'unrecorded'}."
    ]
    if layer.complete:
        lines.append(f"Taken as complete over {ground.area_km2(ground.area_of(layer.complete)):.3g} km².")
    elif layer.theme == "objects":
        lines.append("Not declared complete, so nothing is counted or called absent. See --complete.")
    notes = notes_on_new_labels(workspace, find_city(workspace, city), layer)
    lines += [f"Note: {note}" for note in notes]
    show({"layer": layer, "notes": notes}, as_json, *lines, next_step("build", folder))


@app.command("add-dataset")
@command
def add_dataset(
    path: Annotated[Path, typer.Argument(metavar="FOLDER", help="The unpacked data set.")],
    layout: Annotated[
        str,
        typer.Option(
            help="masks, voc, coco or yolo; or a public set's: dota, dior, fair1m, loveda, potsdam, vaihingen, gid15, "
            "xview2, second, miniucd, spacenet7."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="It is listed as a city of this name.")] = None,
    palette: Annotated[str | None, typer.Option(help="1=building,2=water; #ff0000=building; or a file.")] = None,
    bands: Annotated[str | None, typer.Option(help="Each band's role, in order: red,green,blue,nir.")] = None,
    gsd: Annotated[float | None, typer.Option(help="Metres a pixel, for images without a position.")] = None,
    date: Annotated[str | None, typer.Option(help="Where the files give none. For pairs, two: 2015,2019.")] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Every object is labelled, each on its own.")] = False,
    public: Annotated[
        bool | None, typer.Option("--public/--private", help="Whether models may have been trained on it.")
    ] = None,
    limit: Annotated[int, typer.Option(help="About how many images to take.")] = 200,
    follow_links: Annotated[bool, typer.Option("--follow-links", help="Also those that leave FOLDER.")] = False,
    license: License = "unknown",
    credit: Credit = "",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Copy a labelled data set, georeferenced or not, into the workspace."""
    from geoexam.io.text import counted, slug
    from geoexam.sources.datasets import adding
    from geoexam.sources.datasets.options import DatasetOptions
    from geoexam.workspace import open_workspace

    roles, days = bands.split(",") if bands else None, date.split(",") if date else ()
    options = DatasetOptions(
        layout, name, palette, roles, gsd, days, complete, public, license, credit, limit, follow_links
    )
    dataset = adding.add_dataset(open_workspace(folder), path, options)
    scenes, city = dataset.scenes, slug(dataset.name)
    unplaced, unscaled = (sum(part in scene.nominal for scene in scenes) for part in ("position", "scale"))
    lines = [f"Added {counted(len(scenes), 'image')} of {dataset.name}: {', '.join(dataset.classes) or 'no objects'}."]
    lines += [f"Left out {number:,} {reason}." for reason, number in dataset.left_out.items()]
    notes = {
        f"{unplaced:,} have no position, and lie on a nominal grid.": unplaced,
        f"{unscaled:,} have no known resolution, so no size is asked of them. See --gsd.": unscaled,
        "Not declared complete, so nothing is counted or called absent. See --complete.": not complete,
        "Its questions are marked as exposed to training.": scenes[0].exposed_to,
    }
    result = {"city": city, "images": len(scenes), "classes": dataset.classes, "left_out": dataset.left_out}
    result |= {"without_position": unplaced, "without_scale": unscaled, "exposed_to": scenes[0].exposed_to}
    show(result, as_json, *lines, *filter(notes.get, notes), next_step(f"build --city {city}", folder))


@app.command("list")
@command
def list_sources(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """List the imagery and labels that were added."""
    from geoexam.cities import list_cities
    from geoexam.sources.datasets.added import dataset_of
    from geoexam.sources.own.imagery import own_scenes
    from geoexam.sources.own.labels import own_layers
    from geoexam.workspace import open_workspace

    workspace = open_workspace(folder)
    rows: list[tuple[str, str, str, str | None, str]] = []
    for city in list_cities(workspace):
        if dataset := dataset_of(workspace, city.id):
            holds = f"{len(dataset.scenes):,} images: {','.join(dataset.classes)}"
            rows.append((city.id, dataset.name, holds, None, dataset.scenes[0].license))
        rows += [
            (city.id, one.id, ",".join(one.bands), one.datetime, one.license) for one in own_scenes(workspace, city.id)
        ]
        rows += [
            (city.id, one.name, ",".join(one.classes) or one.theme, one.date, one.license)
            for one in own_layers(workspace, city.id)
        ]
    header = ("city", "name", "holds", "date", "license")
    listing = table(header, [[cell or "-" for cell in row] for row in rows]) if rows else "Nothing has been added."
    show({"sources": [dict(zip(header, row, strict=True)) for row in rows]}, as_json, listing)


@app.command()
@command
def remove(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="As in `sources list`, or FILE@DATE."),
    ],
    city: CityName,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Stop using imagery or labels that were added."""
    from geoexam.sources.own.removal import remove_sources
    from geoexam.workspace import open_workspace

    remove_sources(open_workspace(folder), city, names)
    show({"removed": names}, as_json, f"Removed {', '.join(names)} from {city}.", next_step("build", folder))
