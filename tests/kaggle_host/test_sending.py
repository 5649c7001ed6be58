"""Submitting exactly once and within the limit, whatever goes wrong. The fixture checks both after every test."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox import until
from standins.kaggle_server import Refusal

from autokg.base.workspace import home
from autokg.board import leaderboard, requesting
from autokg.contest.hosts import NeedsUser, Unreachable
from autokg.contest.hosts.kaggle import client
from autokg.views import results

STEPS = ["GetSubmissionLimits", "StartSubmissionUpload", "upload", "ListSubmissions", "CreateSubmission"]
MOMENTS = [*((step, False) for step in STEPS), ("upload", True), ("CreateSubmission", True), ("GetSubmission", False)]

pytestmark = pytest.mark.usefixtures("clock")


def recover(desk, clock):
    for _ in range(4):
        desk.advance()
        clock.skip(60)


def test_the_score_is_matched_by_id_among_a_teammates(desk, kaggle):
    kaggle.pending_looks = 3
    desk.ask(1)
    kaggle.pending_looks = 0
    kaggle.accept(b"a teammate's")
    desk.advance()
    assert desk.statuses() == ["pending"] and desk.last()["board"] is None
    desk.advance(), desk.advance()
    row, received = desk.last(), kaggle.submissions[0]
    assert (row["status"], row["ref"], row["board"]) == ("scored", received["ref"], received["score"])
    assert row["gap"] == pytest.approx(received["score"] - 0.5)
    assert received["content"] == (desk.workspace.root / row["file"]).read_bytes() == desk.workspace.best.read_bytes()


def test_an_errored_submission_has_its_reason_costs_no_slot_and_is_not_repeated(desk, kaggle):
    kaggle.scoring_error = "Evaluation Exception: 99 rows expected"
    desk.send(1)
    assert desk.statuses() == ["error"] and "99 rows expected" in results.submission_line(desk.last())
    assert desk.slots() == 5
    desk.send(1)
    assert not desk.is_new and len(kaggle.submissions) == 1


@pytest.mark.parametrize(("step", "after"), MOMENTS)
def test_a_dropped_connection_at_any_step_ends_in_one_submission(desk, kaggle, clock, step, after):
    kaggle.fail(step, "drop", after=after)
    assert isinstance(desk.ask(1).trouble or desk.advance().trouble, Unreachable)
    recover(desk, clock)
    assert desk.statuses() == ["scored"] and len(kaggle.submissions) == 1 and desk.slots() == 4


@pytest.mark.thorough(after=3)
@pytest.mark.parametrize(("step", "after"), MOMENTS)
def test_kill_9_at_any_step_ends_in_one_submission(box, desk, kaggle, clock, step, after):
    clock.offset = 0
    desk.enter(1)
    kaggle.fail(step, lambda: until(lambda: box.started)[0].kill(), after=after)
    box.run("submit", code=-9)
    desk.ask(1, "hand")
    recover(desk, clock)
    assert desk.statuses() == ["scored"] and len(kaggle.submissions) == 1


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    "fault",
    [Refusal(500, "Oops"), Refusal(429, "Slow down"), {"code": 503, "message": "Flat"}, "html", "hang"],
    ids=["500", "429", "flat", "html", "hang"],
)
def test_an_unusable_answer_to_the_submission_is_looked_into(desk, kaggle, clock, monkeypatch, fault, after):
    kaggle.fail("CreateSubmission", fault, after=after)
    with monkeypatch.context() as patch:
        send = client._TimeoutAdapter.send

        def impatient(adapter, request, **options):
            patch.setattr(client, "MAX_TIMEOUT", 0.3 if fault == "hang" and "CreateSub" in request.url else 30)
            return send(adapter, request, **options)

        patch.setattr(client._TimeoutAdapter, "send", impatient)
        assert isinstance(desk.ask(1).trouble, Unreachable) and desk.statuses() == ["sending"]
    until(lambda: "CreateSubmission" in kaggle.calls)
    recover(desk, clock)
    assert desk.statuses() == ["scored"] and len(kaggle.submissions) == 1


def test_one_that_arrives_late_is_waited_for_and_holds_back_the_next(desk, kaggle, clock):
    os.environ["AUTOKG_BACK_OFF_MS"] = "30000"
    kaggle.fail("CreateSubmission", Refusal(504, "Gateway timeout"))
    desk.ask(1)
    late = desk.last()
    clock.skip(120)
    desk.ask(2)
    assert desk.statuses() == ["sending", "waiting"] and kaggle.calls.count("CreateSubmission") == 1
    kaggle.accept((desk.workspace.root / late["file"]).read_bytes(), f"[autokg {late['key'][:16]}]")
    recover(desk, clock)
    assert desk.statuses() == ["scored", "scored"] and len(kaggle.submissions) == 2


def test_a_lost_answer_is_found_on_a_later_page(desk, kaggle):
    kaggle.page_size, kaggle.competition["maxDailySubmissions"] = 2, 50
    kaggle.fail("CreateSubmission", "drop", after=True)
    desk.ask(1)
    for number in range(5):
        kaggle.accept(b"teammate %d" % number)
    desk.advance()
    assert desk.last()["ref"] == 9000 and kaggle.calls.count("CreateSubmission") == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Refusal(400, "Submission not allowed: Submissions have been disabled"), "have been disabled"),
        (Refusal(404, "Not found"), "may have closed"),
        ({"code": 400, "message": "A flat refusal"}, "A flat refusal"),
        ({"ref": 0, "message": "Could not submit to competition"}, "Could not submit"),
    ],
)
def test_a_refusal_has_kaggles_reason_and_is_not_tried_again_unasked(desk, kaggle, fault, said):
    kaggle.fail("CreateSubmission", fault)
    desk.send(1)
    assert desk.statuses() == ["refused"] and said in desk.last()["detail"]
    assert kaggle.submissions == [] and desk.slots() == 5
    desk.send(1)
    assert desk.statuses() == ["refused", "scored"]


@pytest.mark.parametrize(("code", "remedy"), [(401, "KAGGLE_API_TOKEN"), (403, "/rules")])
@pytest.mark.parametrize("step", ["GetSubmissionLimits", "CreateSubmission"])
def test_what_only_the_user_can_mend_keeps_the_request(desk, kaggle, step, code, remedy):
    kaggle.fail(step, Refusal(code, "No"))
    trouble = desk.ask(1).trouble
    assert isinstance(trouble, NeedsUser) and remedy in trouble.remedy and desk.statuses() == ["waiting"]
    desk.advance()
    assert len(kaggle.submissions) == 1


def test_a_failed_upload_submits_nothing_and_shows_no_signed_address(desk, kaggle):
    kaggle.fail("upload", Refusal(403, "Expired"), "drop")
    for progress in (desk.ask(1), desk.advance()):
        assert "upload" in progress.trouble.cause and "signature" not in str(progress.trouble)
    assert "CreateSubmission" not in kaggle.calls and desk.statuses() == ["waiting"]


def test_a_score_that_is_not_shown_yet_stays_pending(desk, kaggle):
    desk.ask(1)
    kaggle.fail("GetSubmission", Refusal(404, "No"), {"status": "NEW_STATE"}, Refusal(429, "", {"Retry-After": "7"}))
    assert desk.advance().trouble is None and "understood" in desk.advance().trouble.cause
    assert desk.advance().trouble.pause == 7 and desk.statuses() == ["pending"]
    desk.advance()
    assert desk.statuses() == ["scored"]


def test_the_same_file_is_not_sent_again_from_anywhere(desk, other_desk, kaggle):
    desk.send(1), desk.send(1)
    assert not desk.is_new and desk.statuses() == ["scored"]
    other_desk.send(1)
    assert other_desk.last()["board"] == desk.last()["board"] and len(kaggle.submissions) == 1
    assert "Not sent again" in results.submission_line(other_desk.last())


def test_a_file_in_doubt_in_one_workspace_is_not_sent_by_another(desk, other_desk, kaggle):
    os.environ["AUTOKG_BACK_OFF_MS"] = "30000"
    kaggle.fail("CreateSubmission", Refusal(504, "Gateway timeout"))
    desk.ask(1), other_desk.ask(1)
    assert other_desk.statuses() == ["waiting"] and kaggle.calls.count("CreateSubmission") == 1


@pytest.mark.parametrize(("configured", "kaggles"), [(3, 5), (10, 3)])
def test_the_lower_limit_holds_for_the_team_and_a_request_waits_for_midnight(desk, kaggle, clock, configured, kaggles):
    os.environ["AUTOKG_BACK_OFF_MS"] = "30000"
    desk.settings.daily_submission_limit, kaggle.competition["maxDailySubmissions"] = configured, kaggles
    kaggle.accept(b"a teammate's"), kaggle.accept(b"by hand")
    desk.send(1), desk.send(2), desk.send(3)
    assert desk.statuses() == ["scored", "waiting"] and "used up" in desk.last()["detail"] and desk.slots() == 0
    assert sorted(path.name for path in desk.workspace.submissions.glob("0*"))[1:] == ["003-0003-guess.csv"]
    asked = len(kaggle.calls)
    desk.advance()
    assert len(kaggle.calls) == asked
    clock.skip_to_midnight(-60)
    desk.advance()
    assert len(kaggle.submissions) == 3
    clock.skip_to_midnight(1)
    desk.advance(), desk.advance()
    assert desk.statuses() == ["scored", "scored"] and desk.last()["id"] == "0003-guess" and desk.slots() == 2


def test_a_teammate_who_takes_the_last_slot_during_the_upload_is_noticed(desk, kaggle, monkeypatch):
    kaggle.competition["maxDailySubmissions"] = 1
    start = kaggle.StartSubmissionUpload
    monkeypatch.setattr(kaggle, "StartSubmissionUpload", lambda body: kaggle.accept(b"quick") and start(body))
    desk.ask(1)
    assert desk.statuses() == ["waiting"] and "CreateSubmission" not in kaggle.calls


def test_kaggles_own_refusal_for_the_day_is_believed(desk, kaggle, clock):
    os.environ["AUTOKG_BACK_OFF_MS"] = "30000"
    kaggle.fail("CreateSubmission", Refusal(400, "Submission not allowed: used its daily Submission allowance (5)"))
    desk.send(1)
    assert desk.statuses() == ["waiting"] and desk.slots() == 0 and kaggle.calls.count("CreateSubmission") == 1
    clock.skip_to_midnight(1)
    desk.advance()
    assert len(kaggle.submissions) == 1


def test_a_submission_in_doubt_over_midnight_is_not_repeated(desk, kaggle, clock):
    clock.skip_to_midnight(-30)
    kaggle.fail("CreateSubmission", "drop", after=True)
    desk.ask(1)
    clock.skip(60)
    recover(desk, clock)
    assert desk.statuses() == ["scored"] and len(kaggle.submissions) == 1 and desk.slots() == 5


def test_workspaces_that_send_at_once_share_the_last_slot(desk, other_desk, kaggle):
    kaggle.competition["maxDailySubmissions"] = 2
    kaggle.accept(b"a teammate's")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda one, number: one.send(number), (desk, other_desk), (1, 2)))
    assert sorted(desk.statuses() + other_desk.statuses()) == ["scored", "waiting"]


def test_reserved_slots_are_for_the_user_and_the_deadline(desk, kaggle):
    desk.settings.daily_submission_limit, desk.settings.reserved_submissions = 3, 2
    desk.send(1), desk.send(2)
    assert desk.statuses() == ["scored", "waiting"] and "reserved" in desk.last()["detail"]
    desk.send(2, "hand"), desk.send(3, "deadline")
    assert desk.statuses() == ["scored"] * 3


def test_on_the_last_day_a_slot_is_kept_for_the_last_entry(desk, kaggle):
    desk.competition.host["deadline"] = leaderboard.now()[:10] + "T23:59:00+00:00"
    desk.competition.save(desk.workspace)
    desk.settings.daily_submission_limit = 1
    desk.send(1)
    assert kaggle.submissions == []
    desk.send(2, "deadline")
    assert desk.statuses() == ["scored"] and desk.last()["id"] == "0002-guess"


@pytest.mark.parametrize("mode", ["never", "ask"])
def test_a_change_of_mode_holds_back_a_waiting_request_but_not_the_users(desk, kaggle, mode):
    desk.enter(1)
    requesting.request(desk.workspace, "best", "", "reviewer")
    desk.settings.submit = mode
    desk.advance()
    assert kaggle.calls == []
    desk.send(2, "hand")
    assert [one["description"].split()[2] for one in kaggle.submissions] == ["0002-guess,"]


def test_a_damaged_quota_file_lets_nothing_through(desk, kaggle):
    desk.settings.daily_submission_limit = 1
    desk.send(1)
    (path,) = (home() / "quota").glob("*.json")
    path.write_text("{")
    desk.send(2)
    assert desk.statuses() == ["scored", "waiting"]


@pytest.mark.parametrize("seed", range(4))
def test_no_run_of_faults_brings_a_duplicate_or_loses_a_submission(desk, other_desk, kaggle, clock, seed):
    chance = random.Random(seed)
    kaggle.competition["maxDailySubmissions"] = 3
    for step in range(14):
        fault = chance.choice(["drop", "html", Refusal(500, "Oops"), None])
        kaggle.fail(chance.choice([*STEPS, *STEPS[-1:] * 3, "GetSubmission"]), fault, after=chance.random() < 0.5)
        if chance.random() < 0.2 and kaggle.used_today() < 3:
            kaggle.accept(b"teammate %d" % step)
        chance.choice([desk, other_desk]).ask(chance.randrange(7), chance.choice(["reviewer", "hand"]))
        clock.skip(chance.choice([0, 60, 60, 40_000]))
    kaggle.faults.clear()
    recover(desk, clock), recover(other_desk, clock)
    known = {
        row["ref"] for one in (desk, other_desk) for row in leaderboard.scored(leaderboard.everything(one.workspace))
    }
    assert known == {one["ref"] for one in kaggle.submissions if "autokg" in one["description"]} != set()


def test_the_command_keeps_a_request_through_an_outage(box, desk, kaggle, clock):
    clock.offset = 0
    desk.enter(1)
    kaggle.is_down = True
    assert "request is kept" in box.run("submit", code=1).stderr
    kaggle.is_down, kaggle.pending_looks = False, 3
    sent = box.json("submit")
    assert sent["sent"] and sent["board"] == kaggle.submissions[0]["score"]
