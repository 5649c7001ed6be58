"""The dashboard without tmux, and runs in the background."""

import re

import psutil
import pytest
from sandbox import until

COLOUR = re.compile(r"\x1b\[(\d+;)*[349][0-8](;\d+)*m")


def test_without_tmux_it_watches_a_run_that_was_started_elsewhere(entry, desk):
    entry.agent(planner='for ((n = 1; n <= 60; n++)); do echo "thought $n."; done; sleep 600')
    run = entry.start("run")
    screen = desk.open()
    screen.autokg("--monitor")
    screen.shows("RUNNING", "planning", "0001-booster", "best CV", "thought 60.", "leaves the run going")
    assert COLOUR.search(screen.text("-e")) and not desk.panes()
    screen.press("PageUp")
    assert "thought 60." not in screen.shows("thought 45.", "more · PgDn")
    screen.press("Escape")
    screen.shows("thought 60.")

    desk.tmux("set-buffer", "two\nlines", server="outer")
    screen.tmux("paste-buffer", "-p")
    screen.shows("› two␤lines")
    screen.press("Home", "C-f", "DC", "o", "Enter")
    screen.shows("Noted as C1")
    assert [comment["text"] for comment in entry.read("master_comments.json")["comments"]] == ["too\nlines"]

    screen.press("C-c")
    screen.shows("The run goes on", "exit code 0")
    assert run.poll() is None

    screen.autokg("--monitor", before="NO_COLOR=1")
    screen.shows("RUNNING", "thought 60.", "best CV")
    assert not COLOUR.search(screen.text("-e"))
    run.kill()
    screen.shows("CUT OFF", "the run was killed")


def test_the_line_is_edited_and_cleared_and_a_paste_presses_no_key(entry, desk):
    screen = desk.open()
    screen.autokg("--monitor")
    screen.shows("› Type a comment")
    for key in ("Escape", "C-c", "C-u"):
        screen.press("-l", "a draft")
        screen.shows("› a draft")
        screen.press(key)
        screen.shows("› Type a comment")
    screen.press("-l", "漢字 wrong")
    screen.press("C-w", "C-z", "Home", "é", "End", "x", "BSpace")
    (entry.base / "pasted").write_bytes(b"a\x03\x1b[2J\x00b")
    desk.tmux("load-buffer", entry.base / "pasted", server="outer")
    screen.tmux("paste-buffer", "-p")
    screen.shows("0001-booster", "› é漢字 a^C^[[2J^@b")
    screen.press("Enter")
    screen.shows("Noted as C1")
    assert entry.read("master_comments.json")["comments"][0]["text"] == "é漢字 a\x03\x1b[2Jb"


def test_a_signal_restores_the_terminal_and_a_closed_terminal_ends_it(entry, desk):
    screen = desk.open()
    shell = psutil.Process(int(screen.tmux("display-message", "-p", "#{pane_pid}")))

    def opened():
        screen.autokg("--monitor")
        screen.shows("› Type a comment")
        return next(one for one in shell.children(recursive=True) if "autokg.cli.monitor" in one.cmdline())

    opened().terminate()
    screen.shows("exit code 0")
    assert screen.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}").split() == ["0", "1"]
    dashboard = opened()
    screen.close()
    until(lambda: not dashboard.is_running() or dashboard.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.thorough
def test_a_detached_run_outlives_its_terminal_and_keeps_its_log(entry, desk):
    entry.agent(planner="echo first; until [[ -e go ]]; do sleep 0.1; done; echo later; sleep 600")
    screen = desk.open(size=(200, 24))
    shell = psutil.Process(int(screen.tmux("display-message", "-p", "#{pane_pid}")))
    screen.autokg("run --detach")
    screen.shows("in the background", f"{entry.workspace}/.autokg/run.log", "exit code 0")
    screen.close()
    psutil.wait_procs([shell], timeout=5)
    (entry.workspace / "go").touch()
    until(lambda: "later" in entry.read(".autokg/run.log"))

    assert "already going" in entry.run("run", "--detach", code=1).stderr
    assert "first" in entry.read(".autokg/run.log")
    piped = entry.run("--monitor").stdout
    assert "RUNNING" in piped and "later" in piped and "\x1b" not in piped

    psutil.Process(entry.json("status")["pid"]).send_signal(2)
    until(lambda: not entry.json("status")["running"])
    assert "stopped on request" in entry.read(".autokg/run.log")


def test_a_run_that_cannot_start_says_why_and_opens_nothing(entry, desk):
    entry.allow("tmux")
    assert "no length of time" in entry.run("run", "--detach", "--time-limit", "soon", code=1).stderr
    assert "--monitor run" in entry.run("--monitor", "--time-limit", "1h", code=1).stderr
    failed = entry.run("run", "--detach", "--agent", "claude", code=1)
    assert "`claude` was not found" in failed.stderr and failed.stdout == ""
    screen = desk.open()
    screen.autokg("--monitor run --agent claude")
    screen.shows("`claude` was not found", "exit code 1")
    assert not desk.panes() and not list(entry.workspace.glob(".autokg/run.log*"))
