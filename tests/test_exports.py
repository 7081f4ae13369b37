"""Each export, read as its consumer reads it. `datasets` and lmms-eval are in test_harnesses.py."""

import ast
import base64
import json
import shutil
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pystac
import pytest
import shapely
from PIL import Image

from geoexam.scoring.readers import read_benchmark
from tests.support import town as drawn
from tests.support.exports import SECRET, key_as_reply, mixed_release
from tests.support.releases import contents, forge, questions_of

FORMATS = ("choice", "vlrs", "vlmevalkit", "lmms-eval", "inspect", "hf", "stac")


@pytest.fixture(scope="module")
def release(town, tmp_path_factory):
    return mixed_release(town, tmp_path_factory.mktemp("mixed") / "release")


@pytest.fixture
def questions(release):
    return {one["id"]: one for one in questions_of(release)}


@pytest.fixture
def export(geoexam, release, tmp_path):
    def run(format, *options, source=release, name="out é"):
        result = geoexam("export", source, "--format", format, "--out", tmp_path / name, "--json", *options).json
        return tmp_path / name, result

    return run


def pictures(release, question):
    return [(release / name).read_bytes() for name in question["images"]]


def test_vlrs_holds_its_four_formats_and_says_what_it_left_out(export, release, questions):
    out, result = export("vlrs")
    assert result["left_out"] == {"box questions": 2, "mask questions": 2}
    rows = json.loads((out / "vlrs.json").read_text(encoding="utf-8"))
    assert len(rows) == result["questions"] == len(questions) - 4
    assert {row["job"] for row in rows} == {"CR", "ST-CCR", "PR", "ER", "ST-CS-PR", "object_counting"}
    for row, item in zip(rows, read_benchmark(out).items, strict=True):
        question = questions[row["id"]]
        human, gpt = (turn["value"] for turn in row["conversations"])
        assert [(out / name).read_bytes() for name in row["image"]] == pictures(release, question)
        assert human.startswith("<image>\n") and human.count("<image>") == len(row["image"])
        assert (gpt, row["times"]) == (key_as_reply(question), ["2024_06"] * len(row["image"]))
        assert (item.task, item.format) == (question["task"], question["format"])
        assert [text.split() for text in item.options] == [text.split() for text in question["options"]]


def test_choice_says_what_it_cannot_hold(export):
    out, result = export("choice")
    lacks = ("multi_choice questions", "true_false questions", "fill_blank questions", "several images a question")
    assert result["left_out"] == dict.fromkeys(lacks, 2)
    assert len(read_benchmark(out).items) == result["questions"]
    assert "choice cannot hold several images" in (out / "README.md").read_text(encoding="utf-8")


def test_vlmevalkit_survives_the_calls_that_the_harness_makes(export, release, questions):
    def listed(cell):
        return ast.literal_eval(cell) if cell[0] == "[" and cell[-1] == "]" else [cell]

    out, _ = export("vlmevalkit")
    indexes = []
    for file in out.glob("*.tsv"):
        table = pd.read_csv(file, sep="\t")
        assert ("A" in table and "B" in table) == file.stem.endswith("single_choice")
        for _, line in table.iterrows():
            question = questions.pop(line["id"].strip())
            indexes.append(line["index"])
            assert list(map(base64.b64decode, listed(line["image"]))) == pictures(release, question)
            assert len(set(listed(line["image_path"]))) == len(question["images"])
            assert f"{line['answer']}" == key_as_reply(question)
            assert question["question"] in line["question"] and not line["question"].startswith("=")
            options = [f"{line[letter]}" for letter in ascii_uppercase if letter in line and not pd.isna(line[letter])]
            if question["format"] == "single_choice":
                assert [text.strip() for text in options] == question["options"]
                assert not any(text.startswith("=") for text in options)
            else:
                assert all(f". {text}\n" in line["question"] for text in question["options"])
            if question["format"] == "mask":
                assert (out / line["answer"]).read_bytes() == (release / question["answer"]).read_bytes()
    assert not questions and sorted(indexes) == list(range(len(indexes)))


def test_mlcroissant_reads_every_option_and_image(export, release, questions):
    import mlcroissant

    out, _ = export("hf")
    dataset = mlcroissant.Dataset(out / "croissant.json")
    for split in ("dev", "test"):
        for record in dataset.records(split):
            question = questions.pop(record[f"{split}/id"].decode())
            assert [text.decode() for text in record[f"{split}/options"]] == question["options"]
            assert record[f"{split}/answer"].decode() == key_as_reply(question)
            assert (record[f"{split}/mask"] is not None) == (question["format"] == "mask")
            for image, name in zip(record[f"{split}/images"], question["images"], strict=True):
                assert np.array_equal(image, Image.open(release / name))
    assert not questions


def test_pystac_reads_a_moved_catalogue(export, release, questions, tmp_path):
    out = export("stac")[0].rename(tmp_path / "moved")
    catalogue = pystac.Catalog.from_file(out / "catalog.json")
    for item in catalogue.get_items(recursive=True):
        question = questions.pop(item.id)
        item.validate()  # pystac carries the schemas of items.
        assert item.collection_id == question["split"]
        assert all(item.properties[f"geoexam:{name}"] == question[name] for name in ("question", "options", "answer"))
        shown = [asset.get_absolute_href() for asset in item.get_assets(role="visual").values()]
        assert [(out / href).read_bytes() for href in shown] == pictures(release, question)
        assert drawn.lonlat(drawn.extent().buffer(1)).contains(shapely.geometry.shape(item.geometry))
        assert item.properties["start_datetime"].startswith("2024-06-01")
    assert not questions
    assert not [name for name, content in contents(out).items() if b".partial" in content or b"/tmp" in content]


@pytest.mark.parametrize("format", FORMATS)
def test_a_held_back_export_is_the_same_whatever_the_secrets_are(export, release, questions, tmp_path, format):
    """So no file, name or order in it can depend on them."""
    other = shutil.copytree(release, tmp_path / "other")
    changed = {"single_choice": "A", "multi_choice": ["B", "D"], "true_false": True, "fill_blank": ["x", "y"]}
    changed |= {"box": [0, 0, 0.5, 0.5], "mask": "masks/absent.png"}
    elsewhere = next(one["provenance"] for one in questions.values() if one["format"] == "box")
    elsewhere = elsewhere | {"chips": [chip | {"datetime": "2001", "license": "x"} for chip in elsewhere["chips"]]}
    secrets = {"city": "elsewhere", "siblings": "another", "provenance": elsewhere}
    forge(
        other,
        [
            one | secrets | {"answer": changed[one["format"]]} if one["split"] == "test" else one
            for one in reversed(questions.values())
        ],
    )
    out, result = export(format, "--hold-back")
    assert contents(out) == contents(export(format, "--hold-back", source=other, name="second")[0])
    assert (
        result["held_back"] * 2 == result["questions"]
        and "put back into their sets" in result["notes"][-1 - (format == "hf")]
    )
    assert contents(out) != contents(export(format, name="open")[0])


def test_holding_back_leaves_the_dev_keys(export, questions):
    out, _ = export("hf", "--hold-back")
    dev, test = (pq.read_table(out / "data" / f"{split}.parquet").to_pylist() for split in ("dev", "test"))
    assert all(row["answer"] == key_as_reply(questions[row["id"]]) for row in dev)
    assert {row[name] for row in test for name in ("answer", "mask", "city", "siblings")} == {None}
    assert SECRET not in repr(test) and all("canary GUID" in row["canary"] for row in test)


def test_a_held_back_row_has_its_sensor_only_where_its_siblings_share_it(export, release, questions, tmp_path):
    def counting(source, *options):
        out = export("hf", *options, source=source, name=f"{source.name}{len(options)}")[0]
        rows = pq.read_table(out / "tasks/object_counting/test.parquet").to_pylist()
        return {(row["sensor"], row["resolution"], row["date"]) for row in rows}

    first = next(one for one in questions.values() if (one["task"], one["split"]) == ("object_counting", "test"))
    (chip,) = first["provenance"]["chips"]
    assert counting(release) == {(chip["sensor"], chip["gsd_m"], chip["datetime"][:10])}
    assert counting(release, "--hold-back") == {(chip["sensor"], chip["gsd_m"], None)}
    chip["sensor"] = "radar"
    forge(shutil.copytree(release, tmp_path / "radar"), list(questions.values()))
    assert counting(tmp_path / "radar", "--hold-back") == {(None, chip["gsd_m"], None)}


@pytest.mark.parametrize("format", FORMATS)
def test_a_release_cannot_make_an_export_read_or_write_elsewhere(geoexam, release, questions, tmp_path, format):
    copy = shutil.copytree(release, tmp_path / "copy")
    (tmp_path / "private.png").write_bytes(b"private")
    first = next(iter(questions.values()))
    for fault in ({"images": ["../private.png"]}, {"id": "../up"}, {"task": "a/b"}):
        forge(copy, [first | fault])
        geoexam("export", copy, "--format", format, "--out", tmp_path / "out", expect=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "private.png"]


def test_bad_requests_are_explained(geoexam, release, questions, tmp_path):
    def refusal(source, format, out, *options):
        return geoexam("export", source, "--format", format, "--out", out, *options, expect=2).err

    assert "Did you mean 'lmms-eval'" in refusal(release, "lmms_eval", tmp_path / "out")
    assert "inside the release" in refusal(release, "hf", release / "out")
    assert "cannot hold any back" in refusal(release, "rebuild", tmp_path / "out", "--hold-back")
    boxes = shutil.copytree(release, tmp_path / "boxes")
    forge(boxes, [one for one in questions.values() if one["format"] == "box"])
    assert "cannot hold box questions" in refusal(boxes, "vlrs", tmp_path / "out")
    assert not (tmp_path / "out").exists()
