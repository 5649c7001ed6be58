"""Stopping, being killed, and going on afterwards."""

import os
import signal

import psutil
import pytest
import samples
from agents_script import DEVELOPER, PLANNER
from sandbox import until

HANG = "echo $$ > $here/pid.new; mv $here/pid.new $here/pid; sleep 600"


def hanging_agent(entry):
    path = entry.workspace / "rounds/round_1/pid"
    until(path.exists)
    return psutil.Process(int(path.read_text()))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def test_kill_lets_the_call_finish_and_its_signal_does_not_end_the_next_run(entry):
    entry.agent(developer=f"autokg --kill\n{DEVELOPER}")
    assert "stopped on request" in entry.run("run").stdout
    assert entry.calls() == ["planner 1", "developer 1"]
    assert "No run is going" in entry.run("--kill").stdout
    entry.run("run", "--max-rounds", "1", code=21)
    assert entry.calls()[2:] == ["reviewer 1"]


@pytest.mark.parametrize(
    "how",
    [
        "--now",
        pytest.param("ctrl-c", marks=pytest.mark.thorough),
        pytest.param("terminate", marks=pytest.mark.thorough),
    ],
)
def test_stopping_at_once_ends_the_agent_and_keeps_its_finished_work(entry, how):
    entry.agent(developer=f"{DEVELOPER}\n{HANG}")
    run = entry.start("run")
    agent = hanging_agent(entry)
    status = entry.json("status")
    assert (status["running"], status["phase"], status["pid"]) == (True, "development", run.pid)
    if how == "--now":
        assert f"(process {run.pid})" in entry.run("run", code=1).stderr
        entry.run("--kill", "--now")
    else:
        os.killpg(run.pid, signal.SIGINT) if how == "ctrl-c" else run.terminate()
    ended = entry.finish(run)
    assert "2 experiments scored" in ended.stdout and ended.stderr == ""
    assert is_gone(agent) and not entry.json("status")["running"]


@pytest.mark.thorough
def test_after_kill_9_the_agent_ends_and_the_next_run_repeats_nothing_that_was_done(entry):
    entry.agent(developer=f"{DEVELOPER}\n{HANG}")
    run = entry.start("run")
    agent = hanging_agent(entry)
    run.kill()
    until(lambda: is_gone(agent))
    assert "Resuming round 1 at development" in entry.run("run", "--max-rounds", "1", code=21).stdout
    assert entry.calls() == ["planner 1", "developer 1", "reviewer 1"]


def test_the_time_limit_ends_a_call_and_uses_up_no_loop(entry):
    entry.agent(planner=HANG)
    # On a busy machine, a short run is over before its first call.
    for limit in ("3s", "12s", "60s"):
        assert "time limit" in entry.run("run", "--time-limit", limit, code=22).stdout
        if (entry.workspace / "rounds/round_1/pid").exists():
            break
    status = entry.json("status")
    assert (status["round"], status["phase"], status["loop"]) == (1, "planning", 1)
    assert not psutil.pid_exists(int(entry.read("rounds/round_1/pid")))


def test_even_the_shortest_run_leaves_a_valid_entry(box):
    samples.init(box)
    assert "a constant" in box.run("run", "--time-limit", "0.01s", code=22).stdout
    box.run("validate", "submissions/best.csv")


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [("timeout_minutes", "timed out"), pytest.param("inactivity_minutes", "stalled", marks=pytest.mark.thorough)],
)
def test_work_finished_before_a_watchdog_bites_counts(entry, setting, outcome):
    entry.agent(planner=f"{PLANNER}; {HANG}", developer="autokg --kill")
    entry.configure(agent={setting: 0.03})
    entry.run("run")
    assert entry.calls() == ["planner 1", "developer 1"]
    assert outcome in entry.read("rounds/round_1/planner_1.transcript.md")


@pytest.mark.thorough
def test_waiting_for_an_experiment_is_no_stall(entry):
    body = "time.sleep(5 * (c.fold == 0)); return b.height.rank(pct=True)"
    entry.write("src/a.py", f"import time\ndef fit_predict(a, b, c): {body}")
    entry.agent(developer="autokg experiment run src/a.py &> $here/dev_log.md")
    entry.configure(agent={"inactivity_minutes": 0.06})
    entry.run("run", "--max-rounds", "1", code=21)
    assert "stalled" not in entry.read("rounds/round_1/developer_1.transcript.md")


@pytest.mark.thorough
def test_a_damaged_entry_is_written_again(entry):
    before = entry.read("submissions/best.csv")
    entry.write("submissions/best.csv", "scribble")
    entry.run("run", "--max-rounds", "0", code=21)
    assert entry.read("submissions/best.csv") == before


@pytest.mark.thorough
def test_ctrl_c_cuts_the_last_audits_short(entry):
    mark = entry.base / "replaying"
    source = f"""import pathlib, time
def fit_predict(train, test, task):
    if "replay" in str(task._shared):
        pathlib.Path({str(mark)!r}).touch()
        time.sleep(600)
    time.sleep(1)
    return (2 * test.height - test.weight).rank(pct=True)
"""
    entry.agent()
    entry.run("experiment", "run", entry.write("src/stalls.py", source))
    run = entry.start("run", "--max-rounds", "0")
    until(mark.exists)
    os.killpg(run.pid, signal.SIGINT)
    entry.finish(run, 21)
    assert entry.json("experiment", "show", "2")["audit"] is None
