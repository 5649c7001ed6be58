"""notify.command, and the waits that need a person."""

import json

import psutil
import pytest
from sandbox import until

from autokg.base import notify, statefile
from autokg.base.config import Notify
from autokg.base.workspace import Workspace

SMALL_DISK = """import os, shutil
real = shutil.disk_usage
shutil.disk_usage = lambda path: real(path)._replace(free=9 << 30 if os.path.exists({room!r}) else 1 << 20)
"""


@pytest.fixture
def workspace(box, monkeypatch):
    monkeypatch.setattr("os.environ", {**box.env})
    return Workspace(box.workspace)


def test_the_command_gets_the_message_as_text_and_no_secrets(box, workspace, monkeypatch):
    secrets = {"KAGGLE_USERNAME": "someone", "ANTHROPIC_API_KEY": "made-up-key", "CHAT_TOKEN": "made-up-token"}
    monkeypatch.setattr("os.environ", {**box.env, **secrets, "AUTOKG_ROLE": "planner"})
    body = (
        "import json, os, sys\njson.dump([sys.argv[1:], dict(os.environ)], open('new', 'w'))\nos.rename('new', 'got')"
    )
    box.program("tell", body, "python")
    settings = Notify(["tell", "-t", "a b"], pass_env=["CHAT_TOKEN", "KAGGLE_USERNAME"])
    notify.send(workspace, settings, "best", "--x $(touch pwned)\n\x1b[2J made-up-key")
    until((box.workspace / "got").exists)
    arguments, env = json.loads(box.read("got"))
    assert arguments == ["-t", "a b", "[wörk space] --x $(touch pwned) \\x1b[2J [ANTHROPIC_API_KEY]"]
    assert (env["AUTOKG_EVENT"], env["AUTOKG_WORKSPACE"]) == ("best", str(box.workspace))
    assert env.keys() & {*secrets, "AUTOKG_ROLE"} == {"CHAT_TOKEN"}


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (["nowhere"], "`nowhere` was not found"),
        (["true", "\0"], "NUL"),
        (["sh", "-c", "echo first; echo no route >&2; exit 7"], "exited with 7 (no route)"),
    ],
)
def test_a_failure_is_reported_once_in_each_run(workspace, capsys, command, problem):
    def sent():
        notify.send(workspace, Notify(command), "end", "x")
        return capsys.readouterr().err

    for run in (1, 2):
        statefile.write(workspace.round_state, {"pid": run})
        assert until(sent).count(problem) == 1
        assert sent() == ""


def test_a_command_that_hangs_is_ended_with_its_children(box, workspace):
    notify.deliver(workspace, ["sh", "-c", f"sleep 600 & echo $! > '{box.base}/child'; wait"], patience=0.5)
    assert "ended after 0.5s" in box.read(".autokg/notify.json")["problem"]
    until(lambda: all(is_gone(int(pid.read_text() or 0)) for pid in box.base.glob("child")))


def is_gone(pid):
    try:
        return not pid or psutil.Process(pid).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


@pytest.mark.thorough
def test_low_disk_and_a_missing_agent_are_told_once_and_a_slow_command_holds_nothing_up(steered):
    box = steered
    # It gets its message out only after the run is over, and so must outlive each agent call and the run.
    wait = (
        f'until [[ -e "{box.base}/go" || ! -d "{box.bin}" ]] || ((SECONDS > 120)); do sleep 0.2; done; exec tell "$1"'
    )
    box.program("slow", wait)
    box.write("../site/sitecustomize.py", SMALL_DISK.format(room=str(box.base / "room")))
    box.agent(planner=f'mv "{box.bin}/scripted" "{box.bin}/away"; echo plan > $here/plan.md', developer="autokg --kill")
    box.configure(notify={"command": ["slow"]})
    run = box.start("run", env={"AUTOKG_BACK_OFF_MS": "100", "PYTHONPATH": str(box.base / "site")})
    box.waiting(run, "low disk")
    assert box.calls() == []
    (box.base / "room").touch()
    until((box.workspace / "rounds/round_1/developer_3.transcript.md").exists)
    (box.bin / "away").rename(box.bin / "scripted")
    box.finish(run)
    assert box.notified() == []
    (box.base / "go").touch()
    until(lambda: len(box.notified()) >= 3)
    end, disk, agent = sorted(box.notified(), key=lambda line: (line[0], "disk" not in line))
    assert end == "end: [sample] The run has ended: stopped on request"
    assert disk.startswith("needs_you: [sample] Waiting: low disk") and "`scripted` was not found" in agent
