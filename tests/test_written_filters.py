"""Each filter has a bad reply that it alone catches: the same reply, mended in one field, passes them all."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import pytest

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.gpt_collaboration.asking import Cast
from geoexam.builders.gpt_collaboration.material import Gatherer
from geoexam.builders.gpt_collaboration.reasoning import Reasoning, orders_for
from geoexam.builders.gpt_collaboration.siblings import Siblings
from geoexam.builders.gpt_collaboration.text_checks import mentions_priors
from geoexam.models import Rejected, client
from geoexam.settings.models import ModelSettings
from geoexam.settings.writing import WritingSettings
from tests.support.models import ModelServer, failure, refusal, truncated
from tests.support.writers import Honest, forest_workspace, site_of

TASK, PREDICTION = "causal_reasoning", "state_prediction"
WRONG = ["A storm threw the trees", "A fire ran up the slope", "A slide took the soil", "A beetle killed the stand"]
GOOD = {"stem": "Why is the patch at the left pale?", "right": ["A crew felled the timber"], "wrong": WRONG}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A workspace, and four places of real forest for each of three tasks."""
    workspace = forest_workspace(tmp_path_factory.mktemp("filters"), "[rules]\nmin_chip_px = 48\n")
    site, batches = site_of(workspace, "romania")
    gatherer = Gatherer(site, WritingSettings(window_px=48, min_changed_share=0), workspace.store, [TASK, PREDICTION])
    tasks = batches.catalogue.pick([TASK, PREDICTION, "image_caption"])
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
            reply, change = honest(chat), changes.get(f"{chat.model}_{chat.schema}")
            change = change or changes.get(chat.model, changes.get(chat.schema, {}))
            change = partial(change, chat=chat) if chat.schema in ("Guess", "Synonyms") and callable(change) else change
            reply |= GOOD if chat.schema == "Choice" and format == "single_choice" else {}
            return honest.overheard(change(reply) if callable(change) else reply | change)

        server.respond = respond
        checkers = (server.endpoint("first"), server.endpoint("second"))
        models = ModelSettings(writer=server.endpoint("writer"), checkers=checkers, text_only=server.endpoint("blind"))
        writing = WritingSettings(formats=(format,))
        settings = batches.workspace.settings.model_copy(update={"models": models, "writing": writing})
        workspace = replace(batches.workspace, root=tmp_path, settings=settings)
        cast, dropped = Cast(workspace, "romania", replays=False), {task: Counter()}
        if task in (TASK, PREDICTION):
            sets = Reasoning(cast, batches.writing.prompts, writing, dropped).write({task: materials[task][:count]})
        else:
            sets = Siblings(workspace, cast, batches.writing.prompts, dropped).write(materials[task])
        return [one for siblings in sets for one in siblings], dict(dropped[task])

    return run


def test_the_good_reply_passes(run):
    claims = [{"fact": "vegetation_1", "at_least": 50, "at_most": 100}]
    (question,), dropped = run(Choice={"claims": claims})
    assert not dropped and not question.provenance.evidence.needs_review
    assert question.options["ABCDE".index(question.answer)] == GOOD["right"][0]
    assert question.question == f"The image is about 480 m wide, with north at the top. {GOOD['stem']}"
    assert "vegetation_1 is from 50 to 100" in question.provenance.evidence.written.rests_on


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("reply_refused", lambda reply: refusal()),
        ("reply_truncated", lambda reply: truncated()),
        ("reply_malformed", {"right": "not a list"}),
        ("writer_declined", {"usable": False}),
        ("no_reasoning", {"observations": []}),
        ("cites_unknown_fact", {"claims": [{"fact": "lava_1", "at_least": 0, "at_most": 100}]}),
        ("contradicts_facts", {"claims": [{"fact": "vegetation_1", "at_least": 0, "at_most": 10}]}),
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


def guessing(*answers):
    """Gives each answer in turn. A text is looked up among the options, wherever they stand in that request."""
    waiting = list(answers)

    def guess(reply, chat):
        letters = {text: letter for letter, text in re.findall(r"^([A-H])\. (.*)", chat.text, re.MULTILINE)}
        return reply | {"answer": [letters.get(text, text) for text in waiting.pop()]}

    return guess


def by_meaning(reply, chat):
    pairs = re.findall(r'^(\d+)\. .*: "(.*)" and "(.*)"', chat.text, re.MULTILINE)
    return reply | {"same": [int(number) for number, *words in pairs if set(words) == {"wetlands", "marsh"}]}


BLANKS = {"blanks": ["wetlands", "north shore"]}


@pytest.mark.parametrize(
    ("guesses", "kept"),
    [
        ([["marsh", "road"]] * 3, 0),
        ([["Wetlands.", "road"], ["marsh", "farm"], ["town", "farm"]], 0),
        ([["town", "the north shore"], ["town", "north shores"], ["town"]], 0),
        ([["marsh", "road"], ["town", "north shore"], ["town", "road"]], 1),
        ([["north shore", "wetlands"]] * 3, 1),
    ],
)
def test_a_blank_whose_meaning_is_mostly_guessed_needs_no_image(run, guesses, kept):
    questions, dropped = run(format="fill_blank", writer=BLANKS, Guess=guessing(*guesses), Synonyms=by_meaning)
    assert (len(questions), dropped) == (kept, {} if kept else {"answered_without_image": 1})


@pytest.mark.parametrize(("answer", "key_source"), [("marsh", "model_written"), ("a car park", "disputed")])
def test_a_checkers_other_word_for_a_blank_is_no_dispute_and_another_thing_is(run, answer, key_source):
    verdict = {"answer": [answer, "north shore"]}
    (question,), _ = run(format="fill_blank", writer=BLANKS, Verdict=verdict, Synonyms=by_meaning)
    assert question.provenance.evidence.key_source == key_source


def test_a_guess_whose_meaning_is_not_known_drops(run):
    found = run(format="fill_blank", Synonyms=lambda reply, chat: refusal())
    assert found == ([], {"synonyms_reply_refused": 1})


def test_a_near_duplicate_is_dropped(run):
    questions, dropped = run(count=2)
    assert (len(questions), dropped) == (1, {"near_duplicate": 1})


@pytest.mark.parametrize(("right", "kept"), [(3, 0), (2, 0), (1, 1), (0, 1)])
def test_a_choice_goes_by_how_often_it_is_guessed(run, right, kept):
    questions, dropped = run(Guess=guessing(*[GOOD["right"]] * right, *[WRONG[:1]] * (3 - right)))
    assert (len(questions), dropped) == (kept, {} if kept else {"answered_without_image": 1})


def test_a_liking_for_the_keys_letter_is_not_knowing_the_answer(run):
    (order,) = orders_for(TASK, "romania", 1, WritingSettings(formats=("single_choice",)))
    (question,), _ = run(Guess={"answer": [f"{'ABCDE'[order.turn % 5]}. So it is"]})
    assert question.answer == "ABCDE"[order.turn % 5]


@pytest.mark.parametrize(("right", "kept"), [(3, 0), (2, 1)])
def test_true_or_false_has_to_be_guessed_more_often(run, right, kept):
    (order,) = orders_for(TASK, "romania", 1, WritingSettings(formats=("true_false",)))
    answers = [[str(order.is_true == (turn < right))] for turn in range(3)]
    assert len(run(format="true_false", Guess=guessing(*answers))[0]) == kept


@pytest.mark.parametrize(
    ("format", "answer", "kept"),
    [
        ("single_choice", GOOD["right"], 0),
        ("single_choice", WRONG[:1], 1),
        ("fill_blank", ["marsh", "north shore"], 0),
        ("fill_blank", ["forest", "north shore"], 1),
    ],
)
def test_a_prediction_that_the_last_image_answers_drops(run, server, format, answer, kept):
    server.chats = []
    questions, dropped = run(PREDICTION, format, FillBlank=BLANKS, first_Guess=guessing(answer), Synonyms=by_meaning)
    assert (len(questions), dropped) == (kept, {} if kept else {"repeats_the_last_image": 1})
    (asked,) = (chat for chat in server.chats if (chat.model, chat.schema) == ("first", "Guess"))
    assert len(asked.images) == 1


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
    examples = [prompts.get(name).example for name in REASONING_TASKS]
    assert not mentions_priors(re.search(r"Asked:.*Rivals", text, re.DOTALL)[0] for text in examples)
