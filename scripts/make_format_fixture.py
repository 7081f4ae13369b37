"""Makes a small reviewed workspace in today's format, for later versions of geoexam to open.

    PYTHONPATH=. .venv/bin/python scripts/make_format_fixture.py tests/fixtures/format-N

Its pixels are drawn, and its verdicts and model replies are scripted: no person or model made any of them.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely

import geoexam
from geoexam.qc.leakage.register import add_training_set
from geoexam.review.settling import settle
from tests.support import town
from tests.support.landscape import add_landscape
from tests.support.models import ModelServer
from tests.support.reviews import accept_all, record
from tests.support.writers import Honest

TASKS = (
    "object_counting",
    "object_presence",
    "visual_grounding",
    "referring_expression_segmentation",
    "causal_reasoning",
    "cover_comparison",
)
KEY_VARIABLE = "GEOEXAM_FIXTURE_KEY"
CLOSED_PORT = "http://127.0.0.1:9"
SETTINGS = """[benchmark]
name = "Format fixture: drawn pixels, scripted reviews"

[build]
sets_per_task = 1
sets_in_city = {lakes = 2}

[sam]
assist = false

[writing]
candidates_per_task = 1
window_px = 128
"""


def add_plain_town(workspace: geoexam.Workspace, files: Path) -> None:
    """The tests' town on plain grass, since its grain would take megabytes."""
    pixels = town.pixels()
    pixels[:, pixels[3] != 110] = np.array([78, 112, 58, 190])[:, None]
    image = town.write_raster(files / "town.tif", pixels, compress="deflate")
    roofs = town.write_geojson(files / "roofs.geojson", [town.lonlat(house.outline) for house in town.houses()])
    described = {"date": "2024-06-01", "license": "CC0-1.0"}
    geoexam.add_city(workspace, "town", town.lonlat(town.extent().buffer(50)).bounds)
    geoexam.add_imagery(workspace, "town", [image], geoexam.ImageryOptions(("red", "green", "blue", "-"), **described))
    geoexam.add_labels(workspace, "town", roofs, geoexam.LabelOptions("building", complete=True, **described))


def make(files: Path) -> Path:
    os.environ |= {"GEOEXAM_ENGINE": "inline", KEY_VARIABLE: "scripted"}
    with ModelServer(Honest()) as server:
        workspace = town.empty_workspace(files, SETTINGS + server.table(api_key_env=KEY_VARIABLE))
        add_plain_town(workspace, files)
        add_landscape(workspace, files)
        assert not geoexam.build(workspace, ["lakes"], TASKS[-1:]).failed
        assert not geoexam.build(workspace, ["town"], TASKS[:-1]).failed
        settings = workspace.root / "geoexam.toml"
        settings.write_text(settings.read_text().replace(server.url, CLOSED_PORT))
    add_training_set(workspace, "Elsewhere", town.write_geojson(files / "seen.geojson", [shapely.box(0, 0, 1, 1)]))
    by_task = {one.task: one for one in accept_all(workspace.root)}
    geoexam.cut_release(workspace, "1.0.0")

    boxed = by_task["visual_grounding"]
    geoexam.reopen(workspace, [boxed.id], "scripted doubt")
    wider = tuple(
        round(float(edge) + step, 4) for edge, step in zip(boxed.answer, (-0.01, -0.01, 0.01, 0.01), strict=True)
    )
    record(workspace.root, [boxed], "correct", key=wider, comment="Scripted.")
    assert settle(workspace).corrected == (boxed.id,)
    geoexam.withdraw(workspace, [by_task["object_presence"].id], "scripted withdrawal")
    accept_all(workspace.root)
    geoexam.cut_release(workspace, "1.0.1")
    return workspace.root


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(make(Path(scratch)), sys.argv[1], ignore=shutil.ignore_patterns("cache", "locks", ".*"))
