"""Each filter has a bad reply that it alone catches: the same reply, mended in one field, passes them all."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest

from geoexam.builders.candidates import CandidateStore
from geoexam.builders.gpt_collaboration.asking import Cast
from geoexam.builders.gpt_collaboration.material import Gatherer
from geoexam.builders.gpt_collaboration.reasoning import Reasoning, orders_for
from geoexam.builders.gpt_collaboration.siblings import Siblings
from geoexam.builders.gpt_collaboration.text_checks import mentions_priors
from geoexam.builders.site import Site
from geoexam.cities import find_city
from geoexam.flows.stages import fetch_city
from geoexam.models import Rejected, client
from geoexam.settings.models import ModelSettings
from geoexam.settings.writing import WritingSettings
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.mosaic.windows import Mosaic
from tests.support.models import ModelServer, failure, refusal, truncated
from tests.support.writers import Honest, forest_workspace

TASK = "causal_reasoning"
WRONG = ["A storm threw the trees", "A fire ran up the slope", "A slide took the soil", "A beetle killed the stand"]
GOOD = {"stem": "Why is the patch at the left pale?", "right": ["A crew felled the timber"], "wrong": WRONG}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A workspace, and four places of real forest for each of two tasks."""
    workspace = forest_workspace(tmp_path_factory.mktemp("filters"), "[rules]\nmin_chip_px = 48\n")
    inputs = fetch_city(workspace, find_city(workspace, "romania"))
    batches = CandidateStore(workspace, inputs)
    mosaics = [Mosaic(workspace.store, plan) for plan in plan_mosaics(inputs, 1)]
    site = Site(workspace.root, inputs, mosaics, batches.vocabulary, workspace.settings.rules)
    gatherer = Gatherer(site, WritingSettings(window_px=48), workspace.store)
    tasks = batches.catalogue.pick([TASK, "image_caption"])
    return batches, {task.name: gatherer.gather(batches.recipe(task), Counter()) for task in tasks}


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "connect", cache(client.connect))  # Each new client loads every certificate.
        yield server


@pytest.fixture
def run(place, server, tmp_path):
    """`changes` give, by model or schema, fields to put in the good reply, or a function from it to another."""
    batches, materials = place

    def run(task=TASK, format="single_choice", count=1, **changes):
        honest = Honest()

        def respond(chat):
            reply, change = honest(chat), changes.get(chat.model, changes.get(chat.schema, {}))
            reply |= GOOD if chat.schema == "Choice" and format == "single_choice" else {}
            return honest.overheard(change(reply) if callable(change) else reply | change)

        server.respond = respond
        checkers = (server.endpoint("first"), server.endpoint("second"))
        models = ModelSettings(writer=server.endpoint("writer"), checkers=checkers, text_only=server.endpoint("blind"))
        writing = WritingSettings(formats=(format,))
        settings = batches.workspace.settings.model_copy(update={"models": models, "writing": writing})
        workspace = replace(batches.workspace, root=tmp_path, settings=settings)
        cast, dropped = Cast(workspace, "romania", replays=False), {task: Counter()}
        if task == TASK:
            sets = Reasoning(cast, batches.writing.prompts, writing, dropped).write({task: materials[task][:count]})
        else:
            sets = Siblings(workspace, cast, batches.writing.prompts, dropped).write(materials[task])
        return [one for siblings in sets for one in siblings], dict(dropped[task])

    return run


def test_the_good_reply_passes(run):
    claims = [{"fact": "green_1", "at_least": 50, "at_most": 100}]
    (question,), dropped = run(Choice={"claims": claims})
    assert not dropped
    assert question.options["ABCDE".index(question.answer)] == GOOD["right"][0]
    assert question.question == f"The image is about 480 m wide, with north at the top. {GOOD['stem']}"
    assert "green_1 is from 50 to 100" in question.provenance.evidence.written.rests_on


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("reply_refused", lambda reply: refusal()),
        ("reply_truncated", lambda reply: truncated()),
        ("reply_malformed", {"right": "not a list"}),
        ("writer_declined", {"usable": False}),
        ("no_reasoning", {"observations": []}),
        ("cites_unknown_fact", {"claims": [{"fact": "lava_1", "at_least": 0, "at_most": 100}]}),
        ("contradicts_facts", {"claims": [{"fact": "green_1", "at_least": 0, "at_most": 10}]}),
        ("breaks_format", {"wrong": WRONG[:3]}),
        ("breaks_format", {"wrong": [*WRONG[:3], "a crew felled the timber."]}),
        ("mentions_priors", {"stem": "Why is the patch at the left pale in the NIR view?"}),
        ("mentions_priors", {"stem": "Why is the patch at the left pale in the later view?"}),
        ("mentions_priors", {"stem": "Why is the patch at the left pale in image 2?"}),
        ("gives_answer_away", {"stem": "Why is the patch pale where a crew felled timber?"}),
        ("key_position", {"wrong": [*WRONG[:3], "None of the above holds"]}),
        ("key_length", {"right": ["A crew felled the timber and then dragged it down to the road"]}),
        ("key_position", {"wrong": [*WRONG[:3], "Neither of these applies"]}),
        ("key_length", {"right": ["Felling"]}),
        ("copies_example", {"stem": "What best explains the shape of the dark patch at the centre?"}),
    ],
)
def test_a_bad_choice_is_dropped(run, reason, change):
    assert run(Choice=change) == ([], {reason: 1})


@pytest.mark.parametrize(
    ("reason", "format", "change"),
    [
        ("breaks_format", "multi_choice", lambda reply: reply | {"right": reply["right"][:1]}),
        ("breaks_format", "true_false", {"stem": "Was the patch at the left felled?"}),
        ("true_false_balance", "true_false", lambda reply: reply | {"is_true": not reply["is_true"]}),
        ("breaks_format", "fill_blank", {"blanks": ["felling"]}),
        ("breaks_format", "fill_blank", {"blanks": ["felling", "one two three four five six seven"]}),
        ("breaks_format", "fill_blank", {"blanks": ["felling", "to the top left"]}),
        ("breaks_format", "fill_blank", {"blanks": ["felling", "three"]}),
        ("gives_answer_away", "fill_blank", lambda reply: reply | {"stem": f"{reply['stem']} {reply['blanks'][0]}"}),
    ],
)
def test_a_bad_reply_in_another_format_is_dropped(run, reason, format, change):
    assert run(format=format, writer=change) == ([], {reason: 1})


def test_words_about_the_ground_are_not_taken_for_priors_or_for_other_options(run):
    wrong = [*WRONG[:2], "Its surface layer has slid", "None of these trees took root"]
    assert not run(Choice={"stem": "Why is the patch at the left of image 1 pale?", "wrong": wrong})[1]
    assert not mentions_priors(["The bare lot is a building site in the later view."])


@pytest.mark.parametrize(("guess", "kept"), [(["pool", "the north shore"], 0), (["pool", "north road"], 1)])
def test_a_blank_that_is_guessed_in_fewer_words_needs_no_image(run, guess, kept):
    written, blind = {"blanks": ["swimming pool", "north shore"]}, {"answer": guess, "confidence_percent": 90}
    questions, dropped = run(format="fill_blank", writer=written, blind=blind)
    assert (len(questions), dropped) == (kept, {} if kept else {"answered_without_image": 1})


def test_a_near_duplicate_is_dropped(run):
    questions, dropped = run(count=2)
    assert (len(questions), dropped) == (1, {"near_duplicate": 1})


@pytest.mark.parametrize(("is_right", "confidence", "kept"), [(True, 90, 0), (True, 20, 1), (False, 90, 1)])
def test_a_sure_and_right_answer_without_the_image_drops(run, is_right, confidence, kept):
    (order,) = orders_for(TASK, "romania", 1, WritingSettings(formats=("single_choice",)))
    letter = "ABCDE"[(order.turn + (not is_right)) % 5]
    questions, dropped = run(blind={"answer": [f"{letter}. So it is"], "confidence_percent": confidence})
    assert (len(questions), dropped) == (kept, {} if kept else {"answered_without_image": 1})


@pytest.mark.parametrize(
    ("changes", "disputes"),
    [
        ({"first": {"answer": ["H"]}}, 1),
        ({"Verdict": {"answer": ["H"]}}, 2),
        ({"second": {"flaw": "ambiguous"}}, 1),
        ({"second": lambda reply: refusal()}, 1),
    ],
)
def test_a_hard_or_disputed_question_is_kept_for_review(run, changes, disputes):
    (question,), _ = run(**changes)
    assert question.provenance.evidence.needs_review
    assert len(question.provenance.evidence.written.disputes) == disputes


def test_a_flaw_that_every_checker_names_drops(run):
    assert run(Verdict={"flaw": "false_premise"}) == ([], {"checkers_found_flaw": 1})


def test_an_endpoint_that_rejects_every_request_stops_the_run(run):
    with pytest.raises(Rejected, match="takes no images"):
        run(writer=lambda reply: failure(400, message="It takes no images"))


@pytest.mark.parametrize(
    ("changes", "dropped"),
    [
        ({"Fits": {"true_statements": [1, 2, 3, 4]}}, {"wrong_option_fits": 3, "no_siblings": 1}),
        ({"Fits": lambda reply: refusal()}, {"checkers_gave_no_verdict": 4}),
        ({"Options": lambda reply: {"options": reply["options"][::-1]}}, {"option_is_not_its_account": 4}),
        ({"Options": lambda reply: {"options": reply["options"][1:]}}, {"breaks_format": 4}),
        ({"Account": {"account": "Forest all over"}}, {"near_duplicate": 3, "no_siblings": 1}),
        ({"Account": {"account": "Forest, says the land cover mask"}}, {"mentions_priors": 4}),
    ],
)
def test_bad_accounts_are_dropped(run, changes, dropped):
    assert run("image_caption", **changes) == ([], dropped)


def test_formats_truth_and_the_keys_place_come_in_turn():
    orders = orders_for(TASK, "any city", 40, WritingSettings())
    assert set(Counter(order.format for order in orders).values()) == {10}
    assert sum(order.is_true for order in orders if order.format == "true_false") == 5
    assert set(Counter(order.turn % 5 for order in orders if order.format == "single_choice").values()) == {2}


def test_plain_words_are_not_taken_for_priors(place):
    assert not mentions_priors(["Prior to image 2, trees mask the demolished depot at a higher elevation."])
    prompts = place[0].writing.prompts
    examples = [prompts.get(task.name).example for task in place[0].catalogue.pick(()) if task.format == "written"]
    assert not mentions_priors(re.search(r"Asked:.*Rivals", text, re.DOTALL)[0] for text in examples)
