"""Candidates go stale with their own code, and choices rest on ground and pixels alone."""

import json
import shutil

import pytest

from geoexam import init_workspace, open_workspace
from geoexam.builders import fingerprints
from geoexam.builders.candidates import built_batches
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.retired import first_object_tasks
from geoexam.settings import defaults_of_format_1

FORMS = {
    "object_counting": "labels",
    "image_quality": "labels",
    "route_tracing": "programs",
    "image_caption": "written",
}
NEW_TASK = """
from geoexam import Truth, task
from geoexam.builders.framing import plain_chips

@task(plain_chips, stems=["Is the top brighter?"])
def brightness(facts):
    return Truth("Yes" if facts.rgb[0].mean() > facts.rgb[-1].mean() else "No")
"""


def codes():
    for cached in (fingerprints._fingerprint, fingerprints._common):
        cached.cache_clear()
    catalogue = load_catalogue(None)
    tasks = catalogue.tasks | first_object_tasks()
    return {name: catalogue.code_of(tasks[name], fingerprints.RUNNERS[form]) for name, form in FORMS.items()}


@pytest.mark.parametrize(
    ("module", "stale"),
    [
        ("sources.http", set()),
        ("release.cut", set()),
        ("qc.audit.solvers", set()),
        ("builders.retired.object_tasks.counting", {"object_counting"}),
        ("builders.programs.search", {"route_tracing"}),
        ("builders.gpt_collaboration.siblings", {"image_caption"}),
        ("builders.city", set(FORMS)),
        ("builders.sets", set(FORMS)),
        ("qc.answerable", set(FORMS)),
        ("geo.display", set(FORMS)),
        ("sources.mosaic.windows", set(FORMS)),
    ],
)
def test_an_edit_makes_stale_the_tasks_that_run_it(monkeypatch, module, stale):
    before, source = codes(), fingerprints._source
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "_source", lambda name: source(name) + b"#" * (name == f"geoexam.{module}"))
        after = codes()
    assert codes() == before
    # The writer runs programs too, so it may go stale with them.
    assert stale <= {name for name in FORMS if after[name] != before[name]} <= stale | (stale and {"image_caption"})


def test_a_new_task_leaves_the_others_built_and_a_new_check_does_not(geoexam, town_copy):
    def made():
        tasks = geoexam("build", "-C", town_copy, "--city", "town", "--task", "object_counting,brightness", "--json")
        return {name for name, one in tasks.json["cities"][0]["tasks"].items() if not one["reused"]}

    (town_copy / "builders" / "brightness.py").write_text(NEW_TASK)
    assert made() == {"brightness"}
    (town_copy / "builders" / "brightness.py").write_text(NEW_TASK.replace("[0]", "[1]"))
    assert made() == {"brightness"}
    (town_copy / "qc" / "none.py").write_text("from geoexam import check\ncheck(lambda facts, truth: None)\n")
    assert made() == {"brightness", "object_counting"}


@pytest.mark.parametrize("of_format_1", [False, True])
def test_a_credit_a_licence_and_an_address_move_no_question(geoexam, town_copy, of_format_1):
    def candidates():
        geoexam("build", "-C", town_copy, "--city", "town", "--task", "brightness")
        ((_, batches),) = built_batches(open_workspace(town_copy))
        return [one for batch in batches for siblings in batch.sets for one in siblings]

    (town_copy / "builders" / "brightness.py").write_text(NEW_TASK)
    shutil.rmtree(town_copy / "data" / "built")
    if of_format_1:
        (town_copy / "data" / "split-by-cells").touch()
    before = candidates()
    (path,) = (town_copy / "data" / "sources" / "town" / "imagery").glob("*.json")
    (raster,) = path.parent.glob("*.tif")
    raster.rename(raster.with_name("moved.tif"))
    item = json.loads(path.read_text().replace(raster.name, "moved.tif"))
    item["properties"] |= {"license": "CC-BY-4.0", "providers": [{"name": "Someone else"}]}
    path.write_text(json.dumps(item))
    after = candidates()
    assert [one.id for one in after] == [one.id for one in before] != []
    assert {one.provenance.chips[0].license for one in after} == {"CC-BY-4.0"}


def test_a_workspace_keeps_the_defaults_of_its_format(tmp_path, monkeypatch):
    frozen = defaults_of_format_1()
    older = frozen.model_copy(update={"imagery": frozen.imagery.model_copy(update={"year": 2020, "max_tries": 3})})
    monkeypatch.setattr("geoexam.settings.defaults_of_format_1", lambda: older)
    own = "[imagery]\nmax_tries = 10\n[quotas]\nobject_counting = 7\n"
    old, new = (init_workspace(tmp_path / str(is_new), own, splits_by_city=is_new).settings for is_new in (False, True))
    assert (old.imagery.year, old.imagery.max_tries, new.imagery.year) == (2020, 10, 2023)
    assert (old.quotas["object_counting"], old.quotas["image_quality"], len(old.quotas)) == (7, 800, 37)
    assert new.quotas == {"object_counting": 7}
