"""The whole Bash loop against the stand-in."""

import base64
import io
import json
import time

import pandas as pd
import pytest
from agents_script import PLANNER
from sandbox import until
from standins.kaggle_server import KEY, PENDING, TOKEN, USER, Refusal, stamp

DEVELOPER = """cat > src/line.py <<PYTHON
"A line through height and weight."
from sklearn.linear_model import LogisticRegression

def fit(train, task):
    return LogisticRegression(C=$AUTOKG_ROUND).fit(train[["height", "weight"]], train.y)

def predict(model, test, task):
    return model.predict_proba(test[["height", "weight"]])
PYTHON
autokg experiment run src/line.py && echo Ran. > $here/dev_log.md"""
REVIEWER = """echo '{"submit": "line", "reason": "new"}' > .autokg/status.json; echo Fine. > $here/review.md"""
DECLINER = REVIEWER.replace('"line"', "false")


@pytest.fixture
def play(box, kaggle, after_round_0):
    box.copy(after_round_0)
    events = box.base / "events"
    box.program("tell", f'echo "$AUTOKG_EVENT $1" >> "{events}"')
    box.told = lambda start: until(lambda: events.exists() and start in events.read_text())

    def script(planner=PLANNER, developer=DEVELOPER, reviewer=REVIEWER, **host):
        cases = f"planner) {planner};;\ndeveloper) {developer};;\nreviewer) {reviewer};;"
        box.program("scripted", f'here=rounds/round_$AUTOKG_ROUND\ncase "$AUTOKG_ROLE" in\n{cases}\nesac')
        box.configure(agent={"cli_tool": "command", "command": ["scripted"]}, notify={"command": ["tell"]})
        competition = box.read("competition.json")
        box.write("competition.json", json.dumps(competition | {"host": competition["host"] | host}))

    return script


def statuses(box):
    stored = box.read("leaderboard.json")
    return [row["status"] for row in stored["submissions"] + stored.get("waiting", [])]


def test_research_a_round_and_a_submission_leave_no_credential_behind(box, kaggle, play):
    (box.home / ".kaggle").mkdir()
    (box.home / ".kaggle/kaggle.json").write_text(json.dumps({"username": USER, "key": KEY}))
    play(planner=f"env > $here/env; cat ~/.kaggle/kaggle.json; {PLANNER}")
    kaggle.pending_looks = 2
    ran = box.run("run", "--max-rounds", "1", code=21, env={"VERBOSE": "1", "AUTOKG_BACK_OFF_MS": "10000"})

    heard = f"{kaggle.submissions[0]['score']:.5f} on the public board, rank"
    assert heard in ran.stdout and not list(box.workspace.glob("rounds/*/reviewer_2.*"))
    assert "research/notebooks/writer1--trees-1.md" in box.read("rounds/round_1/planner_1.prompt.md")
    assert "KAGGLE" not in box.read("rounds/round_1/env") and "autokg finals" in ran.stdout
    assert "[Kaggle login]" in box.read("rounds/round_1/planner_1.transcript.md")
    box.told("board ")
    written = b"".join(
        path.read_bytes()
        for path in box.base.rglob("*")
        if path.is_file() and path.parent.name not in ("bin", ".kaggle")
    )
    secrets = (TOKEN.encode(), KEY.encode(), base64.b64encode(f"{USER}:{KEY}".encode()), b"made-up-signature")
    assert not [secret for secret in secrets if secret in written + (ran.stdout + ran.stderr).encode()]


@pytest.mark.thorough
def test_rounds_go_on_through_an_outage_a_lost_login_and_a_spent_day(box, kaggle, play):
    play()
    kaggle.is_down = True
    said = box.run("run", "--max-rounds", "1", code=21).stdout
    assert "Service unavailable" in said and "waits to be sent" in said and statuses(box) == ["waiting"]

    kaggle.is_down = False
    box.run("run", "--max-rounds", "1", code=21, env={"KAGGLE_API_TOKEN": "stale"})
    box.told("needs_you [towns] Kaggle refused the token")

    box.configure(kaggle={"daily_submission_limit": 0})
    assert "used up" in box.run("run", "--max-rounds", "2", code=21).stdout and kaggle.submissions == []
    box.configure(kaggle={"daily_submission_limit": 5})
    box.run("run", "--max-rounds", "2", code=21)
    assert statuses(box) == ["scored"] and "0003-line" in kaggle.submissions[0]["description"]


@pytest.mark.thorough
def test_a_run_that_is_killed_as_it_submits_picks_the_score_up(box, kaggle, play):
    play()
    kaggle.fail("CreateSubmission", lambda: box.started[0].kill(), after=True)
    box.run("run", "--max-rounds", "1", code=-9)
    box.run("run", "--max-rounds", "1", code=21)
    assert statuses(box) == ["scored"] and kaggle.calls.count("CreateSubmission") == 1
    assert f"{kaggle.submissions[0]['score']:.5f}" in box.read("rounds/round_1/summary.md")


@pytest.mark.thorough
def test_ask_sends_only_what_is_approved(box, kaggle, play):
    play()
    box.configure(kaggle={"submit": "ask"})
    run = box.start("run", "--max-rounds", "2")
    for number, answer in ((1, ["reject", "too early"]), (2, ["approve"])):
        wanted = f"approval of the submission: {number + 1:04d}-line"
        until(lambda wanted=wanted: wanted in str(box.read(".autokg/round_state.json").get("waiting")))
        assert "CreateSubmission" not in kaggle.calls
        box.run(*answer)
    box.finish(run, 21)
    assert "too early" in box.read("rounds/round_2/reviewer_1.prompt.md")
    assert statuses(box) == ["scored"] and "0003-line" in kaggle.submissions[0]["description"]


@pytest.mark.thorough
def test_the_run_ends_before_the_deadline_with_its_best_entry_sent(box, kaggle, play):
    play(planner="sleep 600")
    began = time.time()

    def move_the_deadline(body):
        """Work stops half way to it, so a slow machine has as long to send as it took to get here, and more."""
        kaggle.deadline = 2 * time.time() - began + 24
        return kaggle.competition | {"deadline": stamp(kaggle.deadline)}

    kaggle.GetCompetition = move_the_deadline
    kaggle.fail("CreateSubmission", "drop", *[Refusal(400, PENDING)] * 2)
    ended = box.run("run", code=22).stdout
    (received,) = kaggle.submissions
    assert (
        received["at"] < kaggle.deadline
        and received["content"] == (box.workspace / "submissions/best.csv").read_bytes()
    )
    assert "deadline is near" in ended and statuses(box) == ["scored"]
    box.told("needs_you [towns] Tick your final")


@pytest.mark.thorough
def test_a_notebook_is_pushed_watched_while_rounds_go_on_and_submitted(box, kaggle, play):
    play(reviewer=f"if ((AUTOKG_ROUND == 1)); then {REVIEWER}; else {DECLINER}; fi", takes="notebooks")
    kaggle.competition["isKernelsSubmissionsOnly"], kaggle.running_looks = True, 10**9
    # The hidden test set has other rows than the one that was downloaded.
    for name in ("test.csv", "sample_submission.csv"):
        table = pd.read_csv(io.BytesIO(kaggle.files[name]))[10:]
        kaggle.hidden_files[name] = table.assign(id=table.id + 1000).to_csv(index=False).encode()
    kaggle.answers["id"] += 1000

    run = box.start("run", "--max-rounds", "2", env={"AUTOKG_BACK_OFF_MS": "1000"})
    until(lambda: (box.workspace / "rounds/round_2/summary.md").exists() and kaggle.kernels)
    assert statuses(box) == ["building"] and run.poll() is None
    (kernel,) = kaggle.kernels.values()
    with kaggle.lock:
        kernel["looks"] = 0
    box.finish(run, 21)
    (received,), (dataset,) = kaggle.submissions, kaggle.datasets.values()
    assert kernel["isPrivate"] and dataset["isPrivate"] and kernel["enableInternet"] is False
    assert received["content"].count(b"\n") == 91 and received["score"] > 0.9
    assert box.read("leaderboard.json")["submissions"][0]["board"] == received["score"]
