import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from geoexam.answers.items import Benchmark, Item
from geoexam.answers.predictions import Predictions
from geoexam.scoring.leaderboard.ranking import leaderboard
from geoexam.scoring.statistics import Clusters
from tests.support.examinees import World, simulate
from tests.support.exams import box_at, perfect_sets, right_reply, write_release, write_replies
from tests.support.leaderboards import AWKWARD, small_contest
from tests.support.releases import questions_of


@pytest.fixture(scope="module")
def contest(geoexam, tmp_path_factory):
    return small_contest(geoexam, tmp_path_factory.mktemp("contest"))


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def ranked(items, replies, folder=None, **options):
    """`replies` has a function for each model, from an item to its reply or None."""
    models = {
        name: Predictions({item.id: text for item in items if (text := reply(item)) is not None}, {}, folder)
        for name, reply in replies.items()
    }
    return leaderboard(Benchmark("release", folder, tuple(items)), models, **options)


def test_models_are_ranked_as_score_would_score_them(geoexam, contest):
    models = {model["name"]: model for model in contest.board["models"]}
    assert [(name, model["rank"]) for name, model in models.items()] == [
        ("best", 1), ("next", 1), ("third", 1), (AWKWARD, 4), ("half-done", 4),
    ]  # fmt: skip
    alone = geoexam("score", contest.release, contest.folder / "half-done.jsonl", "--json").json
    for name in ("overall", "interval", "macro", "macro_interval", "set_accuracy"):
        assert models["half-done"][name] == pytest.approx(alone[name])
    assert (alone["missing"], alone["overall"], alone["chance"]) == (90, 0.25, 0.25)
    assert "half-done has no reply to 90 questions" in contest.board["notes"][0]
    assert list(alone["resolutions"]) == ["under 1 m", "5 to 20 m"]
    leads = {(lead["model"], lead["other"]): lead for lead in contest.board["differences"]}
    assert len(leads) == 10 and leads["third", AWKWARD]["is_real"] and not leads["best", "next"]["is_real"]
    assert all(lead["p_corrected"] >= lead["p_value"] for lead in leads.values())


def test_people_are_scored_on_what_they_were_asked(contest):
    humans = contest.board["humans"]
    assert (humans["questions"], humans["overall"], humans["unparsed"], humans["missing"]) == (8, 0.75, 2, 0)
    assert humans["set_accuracy"] is None and sum(task["questions"] for task in humans["tasks"].values()) == 8


def test_the_files_hold_the_same_figures_and_names_stay_text(contest):
    out, best = contest.out, contest.board["models"][0]
    assert json.loads((out / "leaderboard.json").read_text()) == contest.board
    tasks = {(row["model"], row["task"]): row for row in rows_of(out / "tables/task.csv")}
    assert float(tasks["best", "first_task"]["score"]) == pytest.approx(best["tasks"]["first_task"]["score"], abs=1e-5)
    assert (f"'{AWKWARD}", "first_task") in tasks and tasks["Humans", "first_task"]["rank"] == ""
    scores = [float(row["score"]) for row in rows_of(out / "scores.csv") if row["model"] == "best"]
    assert (len(scores), np.mean(scores)) == (120, pytest.approx(best["overall"]))
    questions = {row["id"]: row for row in rows_of(out / "questions.csv")}
    assert contest.board["suspects"] == [id for id, row in questions.items() if row["suspect"]] == [contest.wrong_key]
    assert float(questions[contest.wrong_key]["difficulty"]) == 1
    assert sum(row["by"] == "city" for row in rows_of(out / "differences.csv")) == 3 * 10
    latex = (out / "tables/task.tex").read_text()
    assert r"=\textless{}b\textgreater{}a\_b\&\$x\$\%" in latex and r"$^\dagger$" in latex and "Chance & 25.0" in latex
    for name in ("overall", "tasks", "levels"):
        assert (out / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert round(Image.open(out / f"figures/{name}.png").info["dpi"][0]) == 300


def test_a_second_run_replaces_only_its_own_files(geoexam, contest, tmp_path):
    def run(release, out, *options, expect=0):
        return geoexam("leaderboard", release, contest.folder / "best.jsonl", "--out", out, *options, expect=expect)

    out = shutil.copytree(contest.out, tmp_path / "out")
    (out / "figures/mine.txt").write_text("kept")
    plain = write_release(tmp_path / "plain", perfect_sets(15, task="first_task"))
    assert "No keys were checked" in run(plain, out).out
    assert (out / "figures/mine.txt").exists() and not (out / "figures/levels.pdf").exists()
    assert "not an empty folder" in run(plain, tmp_path, expect=2).err
    assert "inside the release" in run(plain, plain / "board", expect=2).err
    assert "Did you mean 'best'" in run(plain, out, "--box-scale", "bets=pixels", expect=2).err
    (tmp_path / "empty.jsonl").touch()
    assert "no prediction in empty" in run(plain, out, tmp_path / "empty.jsonl", expect=2).err


def test_files_of_one_name_are_told_apart_and_each_may_have_its_convention(geoexam, tmp_path):
    box = Item("", "visual_grounding", "box", "Where?")
    items = [replace(box, id=f"q{n}", corners=box_at(n / 10, 0.05)) for n in range(8)]
    release, files = write_release(tmp_path / "release", items), []
    for name, scale in (("a", 1), ("b", 100)):
        (tmp_path / name).mkdir()
        replies = {item.id: [scale * edge for edge in json.loads(right_reply(item))] for item in items}
        files.append(write_replies(tmp_path / name / "replies.jsonl", replies))
    command = ("score", release, files[0], "--against", files[1])
    assert geoexam(*command).out.endswith("pass --box-scale b/replies=100\n")
    result = geoexam(*command, "--box-scale", "b/replies=100", "--json").json
    assert (result["overall"], result["comparison"]["other_overall"]) == (1, 1)


def test_common_keeps_to_the_questions_that_all_answered(tmp_path):
    items = perfect_sets(5)
    replies = {"all": lambda item: "A", "some": lambda item: right_reply(item) if item in items[:6] else None}
    assert [(one.name, one.questions, one.missing) for one in ranked(items, replies, tmp_path, common=True).models] == [
        ("some", 6, 0), ("all", 6, 0),
    ]  # fmt: skip


def test_planted_keys_are_found_and_hard_questions_are_not():
    sitting = simulate(World(sets=240, shared_noise=0.1, planted=0.04), 0)
    board = leaderboard(sitting.benchmark, sitting.predictions)
    named = np.isin([item.id for item in sitting.items], board.suspects)
    assert named[sitting.is_planted & ~sitting.is_hard].mean() >= 0.8 <= sitting.is_planted[named].mean()
    assert named[sitting.is_hard & ~sitting.is_planted].mean() < 0.05
    chances = [one.probability for one in board.suspicions]
    assert chances == sorted(chances, reverse=True)
    assert [step.drop > 0 for step in board.level_steps] == [True, True] and board.level_steps[1].verdict == "holds"


def test_open_answers_agree_by_their_own_rule_and_a_loose_box_is_no_rival(tmp_path):
    box = Item("", "visual_grounding", "box", "Where?")
    items = [replace(box, id=f"q{n}", corners=box_at(n / 100, 0)) for n in range(40)]

    def model(shift):
        elsewhere, loose = [0.7 + shift, 0.7, 0.9, 0.9], [0, 0, 0.35, 0.35]
        return lambda item: str({"q0": elsewhere, "q1": loose}.get(item.id) or right_reply(item))

    assert ranked(items, {f"m{n}": model(n / 200) for n in range(5)}, tmp_path).suspects == ("q0",)


def test_weak_models_that_agree_accuse_no_key_and_no_level(tmp_path):
    replies = {f"blind{n}": lambda item: "A" for n in range(6)} | {f"able{n}": right_reply for n in range(3)}
    assert ranked(perfect_sets(20), replies, tmp_path).suspects == ()
    items = [replace(item, level="hard" if item.key == ("A",) else "easy") for item in perfect_sets(20)]
    assert ranked(items, {"blind": replies["blind0"]}, tmp_path).level_steps == ()


def test_levels_are_compared_within_tasks(tmp_path):
    """The easy questions score better overall only because most of them are in the easier task."""
    items = [replace(item, level="easy" if n < 150 else "hard") for n, item in enumerate(perfect_sets(50, 0, "plain"))]
    items += [replace(item, level="easy" if n < 50 else "hard") for n, item in enumerate(perfect_sets(50, 1, "tricky"))]
    share = {("plain", "easy"): 0.75, ("plain", "hard"): 1, ("tricky", "easy"): 0, ("tricky", "hard"): 0.25}
    replies = {"m": lambda item: right_reply(item) if int(item.id[-1], 16) < 16 * share[item.task, item.level] else "?"}
    board = ranked(items, replies, tmp_path)
    assert board.models[0].levels["easy"].score > board.models[0].levels["hard"].score
    assert [(step.verdict, step.drop) for step in board.level_steps] == [("reversed", pytest.approx(-0.25, abs=0.05))]


def test_intervals_cover_the_truth_when_cities_differ():
    rng, cities, sets = np.random.default_rng(0), np.arange(800) // 40, np.arange(800) // 4
    chances = 0.6 + rng.uniform(-0.2, 0.2, (20, 2000))[cities] + rng.uniform(-0.2, 0.2, (200, 2000))[sets]
    scores = (rng.random(chances.shape) < chances).astype(float)

    def coverage(clusters):
        (lows, highs), gaps = clusters.score_intervals(scores).T, clusters.differences(np.diff(scores))
        return np.mean((lows <= 0.6) & (highs >= 0.6)), np.mean((gaps.lows <= 0) & (gaps.highs >= 0))

    assert coverage(Clusters(sets.astype(str), cities.astype(str).tolist())) == pytest.approx((0.95, 0.95), abs=0.02)
    assert max(coverage(Clusters(sets.astype(str)))) < 0.85


def test_suspects_go_to_review_once(geoexam, town_copy, tmp_path):
    from geoexam.review.verdicts.ledger import read_ledger
    from geoexam.workspace import open_workspace

    id = questions_of(town_copy / "releases/0.1.0")[0]["id"]
    (tmp_path / "leaderboard.json").write_text(json.dumps({"suspects": [id]}))
    for reopened in ([id], []):
        assert geoexam("review", "suspects", tmp_path, "-C", town_copy, "--json").json["reopened"] == reopened
    assert read_ledger(open_workspace(town_copy)).rounds[id] == 1
    (tmp_path / "leaderboard.json").write_text("[]")
    assert "no list of suspects" in geoexam("review", "suspects", tmp_path, "-C", town_copy, expect=2).err
