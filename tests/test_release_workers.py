"""How a release's work is shared out, and which of it is never done twice."""

import hashlib
import io
import json
import logging
import multiprocessing
import pickle
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import pytest
from PIL import Image
from pydantic import TypeAdapter

from geoexam import open_release
from geoexam.builders.catalogue import Catalogue, load_catalogue
from geoexam.builders.explaining import explain
from geoexam.builders.stored_overlays import stored_explanation
from geoexam.builders.stored_questions import open_facts
from geoexam.errors import GeoexamError
from geoexam.flows import cluster, releasing
from geoexam.io.packing import Packed
from geoexam.release import sharing
from geoexam.release.pages.entries import tints_of
from geoexam.release.sharing import Workers
from geoexam.workspace import init_workspace, open_workspace


def doubled(question, note, catalogue, locate):
    if note is None:
        raise GeoexamError("This question is at fault.")
    return 2 * note


def dead(call):
    raise BrokenExecutor("It ran out of memory.")


@pytest.fixture(scope="module")
def question(town):
    return open_release("0.1.0", town).questions[0]


@pytest.mark.parametrize("count", [0, 1, 200])
def test_results_come_in_order_though_a_worker_dies(question, monkeypatch, count):
    monkeypatch.setattr(sharing, "_PIECES_IN_A_ROUND", 3)
    with ThreadPoolExecutor(1) as pool:
        workers = Workers(load_catalogue(None), str, 2, [dead, pool.submit])
        found = workers.map("Work", doubled, [(question, one) for one in range(count)])
        assert list(found) == list(range(0, 2 * count, 2))


def test_a_worker_with_other_tasks_is_left_out_and_a_fault_is_raised_as_it_is(question, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("geoexam"), "propagate", True)
    with ThreadPoolExecutor(1) as pool, caplog.at_level(logging.INFO, "geoexam"):
        workers = Workers(Catalogue({}, ()), str, 0, [pool.submit])
        assert list(workers.map("Work", doubled, [(question, 4)])) == [8]
        with pytest.raises(GeoexamError, match="at fault"):
            list(workers.map("Work", doubled, [(question, None)]))
    assert "other code or tasks" in caplog.text


def test_a_release_does_not_need_the_cluster(tmp_path, monkeypatch):
    (tmp_path / "geoexam.toml").write_text('[run]\nworkers = 1\ndask_scheduler = "127.0.0.1:9"\n')
    monkeypatch.setenv("GEOEXAM_ENGINE", "prefect")
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with releasing._workers_elsewhere(open_workspace(tmp_path)) as elsewhere:
        assert elsewhere == []


def test_a_worker_of_the_users_own_pool_starts_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(releasing, "uses_prefect", lambda workspace: True)
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    with releasing._workers_elsewhere(init_workspace(tmp_path)) as elsewhere:
        assert elsewhere == []


def test_packed_records_take_an_adapter_or_their_type():
    assert Packed(adapter=TypeAdapter(tuple[int, ...]), records=(1, 2)) == pickle.loads(
        pickle.dumps(Packed(int, (1, 2)))
    )


def test_stored_overlays_are_those_of_the_evidence_and_of_no_other(town):
    release, store, catalogue = open_release("0.1.0", town), open_workspace(town).store, load_catalogue(None)
    for question in {one.task: one for one in release.questions if one.provenance.evidence.program}.values():
        task, evidence = catalogue.tasks[question.task], question.provenance.evidence
        stored = stored_explanation(store, task, question)
        drawn = explain(question, open_facts(question, release.path), catalogue)
        assert (stored.steps, stored.legend) == (drawn.steps, drawn.legend)
        assert tints_of(question, stored) == tints_of(question, drawn)
        edited = question.provenance.model_copy(update={"evidence": evidence.model_copy(update={"variant": "other"})})
        assert stored_explanation(store, task, question.model_copy(update={"provenance": edited})) is None


def test_a_picture_keeps_the_bytes_of_the_earlier_release_unless_they_are_damaged(geoexam, town_copy):
    earlier = town_copy / "releases" / "0.1.0"
    manifest = json.loads((earlier / "manifest.json").read_text())
    repacked, damaged = [name for name in manifest["files"] if name.startswith("images/")][:2]
    Image.open(earlier / repacked).save(by_another_encoder := io.BytesIO(), "PNG", compress_level=0)
    expected = {repacked: by_another_encoder.getvalue(), damaged: (earlier / damaged).read_bytes()}
    (earlier / repacked).write_bytes(expected[repacked])
    (earlier / damaged).write_bytes(expected[damaged][:-20])
    manifest["files"][repacked] = hashlib.sha256(expected[repacked]).hexdigest()
    (earlier / "manifest.json").write_text(json.dumps(manifest))
    geoexam("release", "0.2.0", "--draft", "-C", town_copy)
    assert {name: (town_copy / "releases" / "0.2.0" / name).read_bytes() for name in expected} == expected
