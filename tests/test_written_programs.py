"""A scripted writer proposes scenarios with programs, on a drawn landscape whose every pixel is known."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rasterio.transform import from_origin

import geoexam as api
from geoexam import InputError
from geoexam.builders.gpt_collaboration.asking import Cast
from geoexam.builders.gpt_collaboration.scenarios.commissions import Commissioner
from geoexam.builders.gpt_collaboration.scenarios.composing import Composer
from geoexam.builders.gpt_collaboration.scenarios.notation import as_text, read_program, reference
from geoexam.models import client
from geoexam.programs.interpreter import OPERATIONS, marks_in, operation
from geoexam.programs.masks import Mask
from geoexam.programs.stage import oriented
from geoexam.review.verdicts.entries import Withdrawal
from geoexam.review.verdicts.ledger import append
from geoexam.settings.models import ModelSettings
from geoexam.settings.writing import WritingSettings
from tests.support import landscape, town
from tests.support.models import ModelServer, refusal
from tests.support.releases import forge, manifest_of, questions_of
from tests.support.writers import name_models, site_of

TASK, ON_TIME = "planning_reasoning", "evolution_reasoning"
RULES = "A hive must (R1) stand on vegetation and (R2) be more than 0.2 km from broad water."
ENDS = {
    "single_choice": ("which_one", "Which of {marks} will do?"),
    "multi_choice": ("which", "Which of {marks} will do?"),
    "true_false": ("which_one", "Of {marks}, only {answer} will do."),
    "fill_blank": ("which", "Of {marks}, {answer} will do, and no other."),
}


def hives(format="single_choice", count=4):
    last, ending = ENDS[format]
    program = [
        f"hives = dots({count})",
        "away = distance(wide(surface('water'), metres=80), hives)",
        f"{last}(meets(on(surface('vegetation'), hives), over(away, 200)))",
    ]
    return {"plan": "Fields lie by lakes.", "usable": True, "program": program, "stem": f"{RULES} {ending}"}


def as_ordered(chat):
    if chat.schema == "Agreement":
        return {"reasoning": "Alike.", "flaw": "none"}
    said = {"several marks": "multi_choice", "will be put there": "true_false", "be the blank": "fill_blank"}
    format = next((format for words, format in said.items() if words in chat.text), "single_choice")
    return hives(format, {"1": 4, "5": 6, "40": 40}[re.search(r"examinee (\d+) to", chat.text)[1]])


@pytest.fixture(scope="module")
def server():
    with ModelServer(as_ordered) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "connect", cache(client.connect))  # Each new client loads every certificate.
        yield server


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lakes")
    workspace = town.empty_workspace(folder / "workspace", "[build]\nsets_per_task = 1\n")
    landscape.add_landscape(workspace, folder)
    site, batches = site_of(workspace, "lakes")
    commissioner = Commissioner(site, WritingSettings())
    recipes = {task.name: batches.recipe(task) for task in batches.catalogue.pick([TASK, ON_TIME])}
    return site, batches, {name: commissioner.commissions(one, Counter())[0] for name, one in recipes.items()}


@pytest.fixture
def compose(lakes, server, tmp_path):
    """The writer gives `replies` in turn, and then the last again."""
    site, batches, commissions = lakes

    def compose(*replies, format="single_choice", task=TASK, verdict=None):
        waiting, server.chats = list(replies), []

        def respond(chat):
            if chat.schema == "Agreement":
                return verdict or as_ordered(chat)
            return waiting.pop(0) if len(waiting) > 1 else waiting[0]

        server.respond = respond
        models = ModelSettings(writer=server.endpoint("writer"), checkers=(server.endpoint("checker"),))
        settings = batches.workspace.settings.model_copy(update={"models": models})
        workspace, dropped = replace(batches.workspace, root=tmp_path, settings=settings), Counter()
        cast = Cast(workspace, "lakes", replays=False)
        composer = Composer(site, batches.workspace.store, cast, batches.writing.prompts, {task: dropped})
        sets = composer.write([replace(commissions[task], level="easy", format=format)])
        return [one for siblings in sets for one in siblings], dict(dropped)

    return compose


def suitable(question):
    """The rings that meet the rules, from the drawn landscape and with none of the interpreter."""
    chip, evidence = question.provenance.chips[0], question.provenance.evidence
    left, top = round((chip.bounds[0] - landscape.ORIGIN[0]) / 10), round((landscape.ORIGIN[1] - chip.bounds[3]) / 10)
    kinds = landscape.classes(int(chip.datetime >= "2023"))[top : top + chip.side_px, left : left + chip.side_px]
    view, marks = oriented(kinds, evidence.views[0].orientation), marks_in(evidence.program.steps)[-1]
    water = np.argwhere(view == landscape.WATER)
    return [
        name
        for name, (x, y) in zip(marks.names, marks.points, strict=True)
        if view[y, x] == landscape.VEGETATION and np.hypot(*(water - (y, x)).T).min(initial=99) > 20
    ]


@pytest.mark.parametrize("format", ENDS)
def test_a_scenario_becomes_siblings_whose_keys_are_computed(compose, server, format):
    questions, dropped = compose(hives(format), format=format)
    assert len(questions) > 1 and not dropped
    (stem,) = {one.question for one in questions}
    assert RULES in stem and "the 4 yellow rings" in stem and "Broad water is any that is at least 80 m" in stem
    assert "The rules are" not in stem and "The rules are" in server.chats[-1].text
    for one in questions:
        assert (one.method, one.provenance.evidence.key_source) == ("gpt_collaboration", "computed")
        assert "R1 is broken by" in " ".join(one.explanation)
        if format == "true_false":
            assert one.answer == (f"only {', '.join(suitable(one))} will do" in stem)
        elif format == "fill_blank":
            assert one.answer == (", ".join(suitable(one)),)
        else:
            assert [one.options["ABCD".index(letter)] for letter in one.answer] == suitable(one)


@pytest.mark.parametrize("format", ["single_choice", "true_false"])
def test_the_writers_words_stand_where_the_interpreter_has_a_turn_of_its_own(compose, format):
    program = ["d = dots(4)", "which_one(overrun(surface('water'), surface('land'), d, 200))"]
    stem = f"A hive floods if it is on land and all water spreads by 200 m. {ENDS[format][1]}"
    questions, _ = compose(hives() | {"program": program, "stem": stem}, format=format)
    assert questions and all("A hive floods" in one.question and "Suppose" not in one.question for one in questions)


def changed(old, new, **more):
    good = hives()
    return good | {"program": [line.replace(old, new) for line in good["program"]]} | more


@pytest.mark.parametrize(
    ("reply", "reason", "advice"),
    [
        (changed("meets", "meet"), "program_is_not_valid", "meets"),
        (changed("which_one", "whether"), "program_is_not_valid", "about one mark"),
        (changed("'water')", "'water', 5)"), "program_is_not_valid", "6 dates"),
        (changed("meets(", "breaks(1.5, "), "program_is_not_valid", "takes int"),
        (changed("dots(4)", "dots(9)"), "breaks_format", "9 marks"),
        (changed("200", "300"), "wording_has_other_numbers", "200 m, 300 m"),
        (changed("'vegetation'", "'water'"), "no_clear_answer", "commoner surfaces"),
        (hives() | {"stem": f"{RULES} Is it {{answer}}?"}, "breaks_format", "a question does not"),
        (hives() | {"stem": f"{RULES} Which of {{rings}}?"}, "program_is_not_valid", "{rings}"),
        (hives() | {"stem": f"{RULES} Which, by the mask?"}, "mentions_priors", "only of the ground"),
    ],
)
def test_a_program_that_fails_is_sent_back_once_with_the_reason(compose, server, reply, reason, advice):
    assert compose(reply) == ([], {reason: 1})
    _, second = server.chats
    assert advice in second.text.partition("# Why it failed")[2]


def test_a_mended_program_keeps_both_tries_as_evidence(compose):
    questions, _ = compose(changed("meets", "meet"), hives())
    calls = questions[0].provenance.model_calls
    assert [call["role"] for call in calls] == ["writer", "writer", "checker"]
    assert questions[0].provenance.evidence.scenario.reply == calls[1]["file"]


@pytest.mark.parametrize(
    ("reply", "verdict", "reason"),
    [
        (hives() | {"usable": False}, None, "writer_declined"),
        (hives(), {"reasoning": "It says less.", "flaw": "differs"}, "wording_differs"),
        (hives(), refusal(), "checker_reply_refused"),
    ],
)
def test_only_a_wording_that_the_checker_upholds_is_kept(compose, reply, verdict, reason):
    assert compose(reply, verdict=verdict) == ([], {reason: 1})


@pytest.mark.parametrize(
    ("condition", "dropped"),
    [("fits(timeline('water', d, 2), '01')", {}), ("on(surface('water', 1), d)", {"one_date_would_do": 1})],
)
def test_a_program_on_time_has_to_compare_dates(compose, condition, dropped):
    reply = hives() | {"program": ["d = dots(4)", f"which_one({condition})"], "stem": "Which of {marks} was flooded?"}
    questions, found = compose(reply, task=ON_TIME)
    assert all(one.question.endswith("Which of the 4 yellow rings was flooded?") for one in questions)
    assert found == dropped and {len(one.images) for one in questions} == (set() if dropped else {2})


@pytest.mark.parametrize(
    "line",
    [
        "import os",
        "__import__('os')",
        "dots(4).model_dump()",
        "which(on(surface('water'), [dots(4)]))",
        "which(on(surface('water'), dots(2 + 2)))",
        "which(on(surface('water'), **dots(4)))",
        "which(on(surface('water'), missing))",
        "which(on(dots(4), surface('water')))",
        "which(on(wide(surface('water'), 1e6), dots(4)))",
        "which(on(wide(surface('water'), 1e999), dots(4)))",
        "which(on(surface('water'), dots(4, 'red')))",
        "which(on(surface('water'), dots('four')))",
        "which(joined(surface('water'), dots(1), dots(4)))",
        "which(over(share(surface('water'), squares(4, 40)), 10))",
        "which(over(share(surface('water'), squares(4, 0.001)), 10))",
        "which(over(share(surface('water'), grid(0)), 10))",
        "which(both(on(surface('water'), dots(4)), on(surface('bare'), dots(4))))",
        "on(surface('water'), dots(4))",
        "which(" * 500,
        "a = on(surface('water'), dots(4))\n" + "a = both(a, a)\n" * 20 + "which(a)",
        "",
    ],
)
def test_what_is_no_program_is_refused_and_nothing_is_run(lakes, line):
    with pytest.raises(InputError):
        read_program(line.split("\n"), lakes[2][TASK].setting())


def test_a_step_that_is_added_is_offered_to_the_writer_and_read(lakes, monkeypatch):
    monkeypatch.setitem(OPERATIONS, "shallows", None)  # So that it is taken out again.

    @operation()
    def shallows(stage, surface: Mask, depth: int = 2) -> Mask:
        """Water that can be waded."""

    offered = reference({"shallows": ["shallow {surface}"]})
    assert 'shallows(surface: Mask, depth: int = 2) -> Mask  Water that can be waded. "shallow {surface}"' in offered
    lines = ["a = dots(1)", "b = dots(1)", "wet = shallows(surface('water'))", "which(broken(on(wet, a), on(wet, b)))"]
    assert re.findall("<.*?>", as_text(read_program(lines, lakes[2][TASK].setting()))) == [
        "<yellow dot Y>",
        "<yellow dot Z>",
    ]


@pytest.fixture(scope="module")
def released(geoexam, lakes, server, tmp_path_factory):
    root = shutil.copytree(lakes[1].workspace.root, tmp_path_factory.mktemp("scenarios") / "workspace")
    name_models(root, server, '[writing]\ncandidates_per_task = 1\nformats = ["multi_choice"]\n')
    server.respond = as_ordered
    geoexam("build", "-C", root, "--task", TASK)
    geoexam("release", "0.1.0", "--draft", "-C", root)
    return root


def by_the_writer(release):
    return [one for one in questions_of(release) if one["method"] == "gpt_collaboration"]


def test_a_released_scenario_verifies_as_computed_and_is_traced_to_its_calls(geoexam, released):
    release = released / "releases" / "0.1.0"
    found, first = geoexam("verify", release, "--json").json, by_the_writer(release)[0]
    assert found["recomputed"] == found["questions"] == manifest_of(release)["counts"]["keys"]["computed"]
    assert all((release / name).is_file() for name in first["provenance"]["evidence"]["scenario"]["files"])
    assert (release / "evidence" / f"{first['id']}.overlay.png").is_file()
    traced = geoexam("trace", first["id"], "--release", release).out
    assert "Program by:  writer" in traced and "gives its images and its key" in traced


@pytest.mark.parametrize(
    ("forgery", "fault"),
    [("key", "but its evidence gives"), ("limit", "means this program"), ("checkers", "no checker has compared")],
)
def test_verify_fails_on_a_changed_key_program_or_check(geoexam, released, tmp_path, forgery, fault):
    release = shutil.copytree(released / "releases" / "0.1.0", tmp_path / "release")
    questions = questions_of(release)
    one = next(one for one in questions if one["method"] == "gpt_collaboration")
    program = one["provenance"]["evidence"]["program"]
    if forgery == "key":
        one["answer"] = ["B" if one["answer"] == ["A"] else "A"]
    elif forgery == "limit":
        program["steps"] = json.loads(json.dumps(program["steps"]).replace("}, 200]", "}, 201]"))
    else:
        del one["provenance"]["model_calls"][1:]
    forge(release, questions)
    problems = geoexam("verify", release, "--json", expect=1).json["problems"]
    assert any(problem["question"] == one["id"] and fault in problem["message"] for problem in problems)


@pytest.mark.heavy
def test_a_paid_scenario_outlives_the_cache_and_a_change_of_request(geoexam, released, server, tmp_path):
    root = shutil.copytree(released, tmp_path / "workspace")
    for folder in ("data/cache", "releases"):
        shutil.rmtree(root / folder)
    settings = root / "geoexam.toml"
    settings.write_text(settings.read_text().replace("multi_choice", "true_false"))
    server.respond = lambda chat: refusal()
    geoexam("build", "-C", root, "--task", TASK)
    geoexam("release", "0.1.0", "--draft", "-C", root)
    geoexam("verify", "0.1.0", "-C", root)
    assert by_the_writer(root / "releases" / "0.1.0") == by_the_writer(released / "releases" / "0.1.0")


@pytest.mark.heavy
@pytest.mark.parametrize("corner_is", ["withdrawn", "retouched"])
def test_the_writers_pictures_go_when_ground_in_them_does(geoexam, released, server, tmp_path, corner_is):
    root = shutil.copytree(released, tmp_path / "workspace")
    workspace, before = api.open_workspace(root), api.open_release("0.1.0", root)
    paid = [one for one in before.questions if one.provenance.evidence.scenario]
    pictures = {name for name in paid[0].provenance.evidence.scenario.files if name.endswith(".png")}
    whole = paid[0].provenance.chips[0]
    if corner_is == "withdrawn":
        left, bottom, *_ = whole.part_of
        chip = whole.model_copy(update={"bounds": (left, bottom, left + whole.gsd_m, bottom + whole.gsd_m)})
        append(workspace, [Withdrawal(image="images/a-corner.png", chips=(chip,), at="2030", reason="private")])
    else:
        day = whole.datetime[:10]
        pixels = landscape.pixels(landscape.classes(int(day >= "2023")))
        pixels[:, -1, 0] //= 2
        placed = town.CRS, from_origin(*landscape.ORIGIN, landscape.GSD, landscape.GSD)
        options = api.ImageryOptions(landscape.BANDS, day, "CC0-1.0", sensor="sentinel-2", scale=1e-4)
        api.add_imagery(
            workspace, "lakes", [town.write_raster(tmp_path / f"lakes_{day}.tif", pixels, *placed)], options
        )
        server.respond = lambda chat: refusal()
        geoexam("build", "-C", root, "--task", TASK)
    after = api.cut_release(workspace, "0.2.0", draft=True)
    assert api.verify(after).problems == () and {one.id for one in paid} <= {one.id for one in after.questions}
    assert pictures and pictures.isdisjoint(after.manifest.files)


@pytest.mark.heavy
def test_a_rebuild_export_gives_the_same_scenarios_with_no_call(geoexam, released, server, tmp_path):
    server.chats, other = [], tmp_path / "other"
    geoexam("export", "0.1.0", "-C", released, "--format", "rebuild", "--out", tmp_path / "export")
    geoexam("init", other, "--from", tmp_path / "export")
    geoexam("build", "-C", other, "--locked", "--task", TASK)
    geoexam("release", "0.1.0", "--draft", "-C", other)
    assert by_the_writer(other / "releases" / "0.1.0") == by_the_writer(released / "releases" / "0.1.0")
    assert not server.chats
