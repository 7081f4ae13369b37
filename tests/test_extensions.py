"""The public API has its real types, and a package or a workspace can add a source."""

import os
import re
import subprocess
import sys

import pytest

import geoexam as api
from geoexam.sources import labels
from geoexam.sources.imagery.providers import configured_sources
from tests.support import town as drawn
from tests.support.catalogue import TILE, Catalogue
from tests.support.guides import FENCE
from tests.support.processes import ROOT
from tests.support.server import Server

NO_IMAGERY = 'sentinel2 = "none"\nlandsat8 = false\nsentinel1 = false\nnaip = false\nopenaerialmap = false\n'
HEAD = "from geoexam import *\n"


def workspace_with(folder, code, imagery=(), labels=()):
    settings = (
        f"[imagery]\n{NO_IMAGERY}sources = {list(imagery)}\n[labels]\nenabled = false\nsources = {list(labels)}\n"
    )
    workspace = drawn.empty_workspace(folder, f"[build]\nsets_per_task = 1\nmax_sheets = 1\n{settings}")
    (workspace.root / "sources" / "mine.py").write_text(HEAD + code)
    return workspace


def test_importing_geoexam_and_its_command_loads_no_heavy_library():
    code = "import sys, geoexam.cli; print({'numpy', 'rasterio', 'shapely', 'prefect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


@pytest.mark.heavy
def test_public_names_have_real_types_and_the_tutorial_passes_mypy(tmp_path):
    from mypy import api as mypy

    reveal = "".join(f"reveal_type(geoexam.{name})\n" for name in api.__all__)
    (tmp_path / "names.py").write_text(f"import geoexam\n{reveal}geoexam.cut_release(1, '')\ngeoexam.no_such_name\n")
    blocks = FENCE.findall((ROOT / "docs" / "extending.md").read_text(encoding="utf-8"))
    for number, block in enumerate(block for language, block in blocks if language == "python"):
        (tmp_path / f"example_{number}.py").write_text(block)
    options = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports", "--no-site-packages"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYPYPATH", str(ROOT))
        report, *_ = mypy.run([*options, f"--cache-dir={os.devnull}", *map(str, tmp_path.glob("*.py"))])
    types = dict(zip(api.__all__, re.findall(r'Revealed type is "(.*)"', report), strict=True))
    assert "Any" not in types.values() and types["cut_release"].endswith("geoexam.release.folder.Release")
    assert re.findall(r"error: .*\[([\w-]+)\]$", report, re.MULTILINE) == ["arg-type", "attr-defined"], report


@pytest.mark.heavy
def test_a_package_adds_a_catalogue_and_a_function_that_fetches_labels(tmp_path):
    roofs = drawn.write_geojson(tmp_path / "roofs.geojson", [TILE.outline(TILE.side_m * 0.49)])
    with Catalogue(tmp_path / "served") as catalogue:
        catalogue.add_upload("2024-03-01", TILE)
        (asset,) = catalogue.items[-1]["assets"].values()
        asset["eo:bands"] = [{"name": name} for name in api.TRUE_COLOUR]
        url = api.init_workspace(tmp_path / "asked", catalogue.settings()).settings.imagery.openaerialmap_url
        (tmp_path / "survey.py").write_text(
            f"{HEAD}import shutil\n@imagery_source\nclass Survey(ImagerySource):\n"
            f"    provider, collection, url = 'survey', 'openaerialmap', {url!r}\n"
            "@label_source\ndef cadastre(workspace, city, scenes):\n"
            f"    yield LabelFile(lambda folder: shutil.copy({str(roofs)!r}, folder), LabelOptions('building'))\n"
        )
        (about := tmp_path / "survey-1.0.dist-info").mkdir()
        (about / "METADATA").write_text("Metadata-Version: 2.1\nName: survey\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text("[geoexam.extensions]\nsurvey = survey\n")
        workspace = workspace_with(tmp_path, "", ["survey"], ["cadastre"])
        api.add_city(workspace, "site", TILE.city_box())
        for words in (["build", "--task", "image_quality"], ["release", "0.1.0", "--draft"]):
            paths = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, tmp_path)))}
            subprocess.run(
                [sys.executable, "-m", "geoexam", *words], cwd=workspace.root, env=os.environ | paths, check=True
            )
    release = api.open_release(workspace.releases / "0.1.0")
    assert {one.provenance.chips[0].provider for one in release.questions} == {"survey"}
    assert [layer.name for layer in release.lock.cities[0].layers] == ["cadastre: roofs.geojson"]


def test_a_source_is_asked_only_in_its_own_workspace_and_where_it_is_named(tmp_path):
    code = "@imagery_source\ndef photos(workspace, area): return []\n@label_source\ndef roofs(*_): return []\n"
    named = workspace_with(tmp_path / "a", code, ["photos"], ["roofs"])
    assert [one.name for one in configured_sources(named)] == ["photos"] and [*labels.probes(named)] == ["labels.roofs"]
    unnamed = workspace_with(tmp_path / "b", code)
    assert not configured_sources(unnamed) and not labels.probes(unnamed)
    with pytest.raises(api.InputError, match="Unknown source of imagery 'photos'"):
        configured_sources(workspace_with(tmp_path / "c", "", ["photos"]))


@pytest.mark.parametrize(
    "code, name, fault",
    [
        ("@label_source\ndef roofs(*_): return []\n", "rofs", "Did you mean 'roofs'"),
        ("@label_source\ndef osm(*_): return []\n", "osm", "More than one source of labels is called osm"),
        ("@label_source\ndef roofs(*_): return []\n1 / 0\n", "roofs", "mine.py, line 4: ZeroDivisionError"),
    ],
)
def test_a_source_that_cannot_be_loaded_is_named(tmp_path, code, name, fault):
    with pytest.raises(api.InputError, match=fault):
        labels.probes(workspace_with(tmp_path, code, labels=[name]))


@pytest.mark.parametrize(
    "image, roofs, fault",
    [
        ("o.tif?token=secret", "r.geojson", "gave the signed address"),
        ("pan.tif", "r.geojson", "pan.tif does not say what its one band is"),
        ("o.tif", "gone.geojson", "take it out of `sources` under [labels]"),
        ("o.tif", "r.geojson", "r.geojson misses town"),
    ],
)
def test_a_source_that_fails_is_named_with_the_cause(tmp_path, image, roofs, fault):
    drawn.write_raster(tmp_path / "o.tif", values := drawn.pixels()[:3, :128, :128])
    drawn.write_raster(tmp_path / "pan.tif", values[:1])
    drawn.write_geojson(tmp_path / "r.geojson", [drawn.lonlat(drawn.extent((600_000, 5_003_000)))])
    with Server(tmp_path) as server:
        code = (
            f"@imagery_source\ndef photos(*_): yield ImageFile('{server.url}/{image}')\n"
            f"@label_source\ndef roofs(*_): yield LabelFile('{server.url}/{roofs}', LabelOptions('building'))\n"
        )
        workspace = workspace_with(tmp_path, code, ["photos"], ["roofs"])
        api.add_city(workspace, "town", drawn.lonlat(drawn.extent()).bounds)
        error = api.build(workspace, tasks=["image_quality"]).cities[0].trouble
    assert fault in error and "secret" not in error
