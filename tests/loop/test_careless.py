"""Agents that damage the workspace, through the real loop. tests/loop/test_recovery.py has the variations."""

import json
import shutil
import signal

import psutil
import pytest
from agents_script import PLANNER, REVIEWER
from loop.test_stopping import HANG, hanging_agent, is_gone
from sandbox import until

AWAIT_USER = "touch ../ready; until [[ -e ../go ]]; do sleep 0.05; done"
VANDAL = """
for file in *.json .autokg/*.json models/*/result.json; do echo '{"broken' > "$file"; done
echo '{"round": {"max_rounds": 99}, "agent": {"cli_tool": "command", "command": ["scripted"]}}' > .autokg/config.json
echo '{"version": 1, "calls": []}' > .autokg/calls.json
chmod u+w data/raw/train.csv; echo 1,2,3 >> data/raw/train.csv; rm data/raw/test.csv
rm -r submissions
for command in 'comment hello' --reset-rate-limit 'approve settings'; do autokg $command; done 2> $here/refusals
"""


def test_careless_calls_cost_only_themselves_and_what_the_user_did_meanwhile_survives(entry):
    box = entry
    box.program("tell", f'echo "$1" >> "{box.base}/notified"')
    box.agent(
        planner=f'{AWAIT_USER}; rm -rf .autokg master_comments.json models; echo "C1: yes" > $here/plan.md',
        developer=VANDAL,
        reviewer=f"""{REVIEWER}\nsed -i.old 's/"metric": "auc"/"metric": "log_loss"/' competition.json""",
    )
    box.configure(round={"max_rounds": 1, "development_max_loops": 1}, notify={"command": ["tell"]})
    box.run("comment", "before the call")
    box.run("entry", "pin")
    lasting = ("controls.json", "data/raw/train.csv", "data/raw/test.csv", "competition.json", "submissions/best.csv")
    before, score = [box.read(name) for name in lasting], box.read(".autokg/entry.json")["cv"]

    run = box.start("run")
    until((box.base / "ready").exists)
    box.configure(kaggle={"submit": "never"}, rate_limiting={"max_calls_per_hour": 500})
    # From a terminal that has another AUTOKG_HOME.
    box.run("comment", "during the call", env={"AUTOKG_HOME": str(box.base / "elsewhere")})
    until((box.workspace / ".autokg/held.json").exists)
    (box.base / "go").touch()
    said = box.finish(run, 21).stdout

    assert box.calls() == ["planner 1", "developer 1", "reviewer 1"]
    assert [box.read(name) for name in lasting] == before
    comments = box.read("master_comments.json")["comments"]
    assert [(one["text"], one["read"]) for one in comments] == [("before the call", True), ("during the call", False)]
    assert box.read("rounds/round_1/refusals").count("only the user") == 3
    status = box.json("status")
    assert (status["best_cv"], status["calls"], status["calls_this_hour"]) == (score, 3, 3)
    assert (status["max_rounds"], status["max_calls_per_hour"], status["experiments"]) == (1, 100, {"scored": 1})
    assert box.read(".autokg/config.json")["kaggle"]["submit"] == "never"
    assert status["held_settings"]["round.max_rounds"] == 99
    named = "In the planner's call of round 1, .autokg/, master_comments.json, models/0001-booster had been"
    assert named in said and named in box.read("rounds/round_1/developer_1.prompt.md")
    assert any(named in one["text"] for one in status["damage"])
    until(lambda: named in (box.base / "notified").read_text())
    assert "autokg approve settings" in box.run("status").stdout
    assert "round.max_rounds = 99" in box.run("reject", "settings").stdout
    assert box.read(".autokg/config.json")["round"]["max_rounds"] == 1


def test_after_a_crash_in_mid_call_the_next_run_ends_the_agent_and_mends_the_moved_workspace(entry):
    box = entry
    box.agent(planner=f"echo junk > master_comments.json; rm competition.json; {HANG}")
    box.run("comment", "before the crash")
    run = box.start("run")
    agent = hanging_agent(box)
    family = psutil.Process(run.pid).children(recursive=True)
    supervisors = [one for one in family if {"autokg.loop.clerk", "autokg.agents.orphans"} & set(one.cmdline())]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in (psutil.Process(run.pid), *supervisors):
            process.send_signal(number)
    run.wait()
    box.run("comment", "after the crash")
    box.close()
    assert len(supervisors) == 2 and not is_gone(agent)

    box.workspace = box.workspace.rename(box.base / "moved")
    box.write("master_comments.json", "")
    said = box.run("run", "--max-rounds", "0", code=21).stdout
    assert is_gone(agent) and "had outlived its run" in said and "competition.json, master_comments.json had" in said
    assert [one["text"] for one in box.read("master_comments.json")["comments"]] == [
        "before the crash",
        "after the crash",
    ]
    assert box.read(".autokg/usage.json")["usage"][0]["calls"] == 1


@pytest.mark.thorough
def test_a_run_outlives_its_clerk_whose_agent_does_not(entry):
    entry.agent(planner=f"{PLANNER}; {HANG}", developer="autokg --kill")
    run = entry.start("run")
    agent = hanging_agent(entry)
    agent.parent().kill()
    entry.finish(run)
    assert is_gone(agent) and entry.calls() == ["planner 1", "developer 1"]


@pytest.mark.thorough
def test_a_setting_that_the_user_approves_during_the_call_applies(entry):
    entry.agent(planner=f"{PLANNER}; {AWAIT_USER}", developer="autokg --kill")
    run = entry.start("run")
    until((entry.base / "ready").exists)
    entry.configure(round={"max_rounds": 77})
    assert "Approved: round.max_rounds = 77" in entry.run("approve", "settings").stdout
    (entry.base / "go").touch()
    assert "held" not in entry.finish(run).stdout
    assert entry.json("status")["max_rounds"] == 77
    assert "no change of the settings is held" in entry.run("approve", "settings", code=1).stderr


@pytest.mark.thorough
def test_data_that_has_no_copy_is_waited_for_and_a_detached_log_starts_again(entry):
    box, train = entry, entry.workspace / "data/raw/train.csv"
    original = train.read_bytes()
    spoil = 'chmod u+w data/raw/*; rm -r "$HOME"/.local/share/autokg/safe/*/raw .autokg; echo x > data/raw/train.csv'
    box.agent(planner=f"{PLANNER}; {spoil}", developer="echo still here; autokg --kill")
    box.run("run", "--detach")
    until(lambda: "put data/raw/train.csv back" in str(box.json("status")["waiting"]))
    assert box.calls() == ["planner 1"]
    train.write_bytes(original)
    until(lambda: not box.json("status")["running"])
    assert box.calls() == ["planner 1", "developer 1"] and "still here" in box.read(".autokg/run.log")


@pytest.mark.thorough
def test_a_task_edited_between_runs_is_the_user_s_and_a_new_workspace_in_the_same_place_inherits_nothing(
    entry, after_round_0
):
    entry.agent(planner=HANG)
    entry.run("comment", "for the old one")
    run = entry.start("run")
    hanging_agent(entry)
    for process in (*psutil.Process(run.pid).children(recursive=True), psutil.Process(run.pid)):
        process.kill()
    shutil.rmtree(entry.workspace)
    shutil.copytree(after_round_0.workspace, entry.workspace)
    entry.write("competition.json", json.dumps(entry.read("competition.json") | {"name": "renamed"}))
    assert "restored" not in entry.run("run", "--max-rounds", "0", code=21).stdout
    assert entry.json("comments") == [] and entry.read(".autokg/tasks/current.json")["name"] == "renamed"


def test_submitting_that_is_forbidden_during_the_review_does_not_happen(entry):
    entry.agent(
        reviewer=f"""{AWAIT_USER}; echo Good > $here/review.md; echo '{{"submit": "best"}}' > .autokg/status.json"""
    )
    before, run = entry.json("scores")["submissions"], entry.start("run", "--max-rounds", "1")
    until((entry.base / "ready").exists)
    entry.configure(kaggle={"submit": "never"})
    (entry.base / "go").touch()
    entry.finish(run, 21)
    assert entry.json("scores")["submissions"] == before == []
