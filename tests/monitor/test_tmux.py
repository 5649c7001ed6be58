"""The dashboard in real tmux, seen and typed at through a real terminal."""

import shutil

import psutil
import pytest
from agents_script import PLANNER
from sandbox import until

# Prints what it has seen of its environment, and some text that a careless view would obey.
TALKER = r"""echo "key of ${#MADE_UP_KEY} letters, mood ${MOOD:-none}, stale ${STALE:-none}"
printf '[bold red]loud[/] \033]0;title\007 \033[2J #[fg=red]\n'
until [[ -e go ]]; do sleep 0.1; done; echo 'second thought'; sleep 600"""


def test_a_run_is_started_watched_steered_left_and_found_again(entry, desk):
    entry.allow("tmux")
    entry.agent(planner=TALKER)
    entry.configure(agent={"pass_env": ["MADE_UP_KEY"]})
    (entry.home / ".tmux.conf").write_text(
        "set -g base-index 1\nset -g pane-base-index 7\nset -g remain-on-exit on\nset -g pane-border-status top\n"
    )
    desk.tmux("new-session", "-d", "-s", "older", "sleep", "600", ";", "set-environment", "-g", "STALE", "yes")
    screen = desk.open()
    screen.autokg("--monitor run --time-limit 1h --max-rounds 7", before="MADE_UP_KEY=made-up-0123456789 MOOD=calm")
    screen.shows("RUNNING", "1 of 7 · planning", "left", "0001-booster", "best CV", "0 unread", "1 of 100 calls")
    screen.shows("key of 18 letters, mood calm, stale none", r"[bold red]loud[/] \x1b]0;title\x07 \x1b[2J #[fg=red]")
    sizes = desk.panes("#{window_name} #{pane_index} #{pane_width}x#{pane_height}")
    assert [size.split()[1:] for size in sizes if "autokg" in size] == [["7", "39x12"], ["8", "40x12"], ["9", "80x10"]]

    run = psutil.Process(entry.json("status")["pid"])
    assert "made-up-0123" not in desk.tmux("show-environment", "-g") + "".join(desk.panes("#{pane_start_command}"))
    assert "made-up-0123" not in " ".join(run.cmdline())
    assert not [path for path in entry.base.rglob("*") if path.is_file() and not path.is_symlink()
                and b"made-up-0123" in path.read_bytes()]  # fmt: skip

    (entry.workspace / "go").touch()
    screen.shows("second thought")
    said = '--help $(touch owned) "it\'s" [red]größer'
    screen.enter(said)
    screen.shows("Noted as C1", "1 unread")
    assert entry.read("master_comments.json")["comments"][0]["text"] == said

    panes = desk.panes()
    screen.press("C-b", "d")
    screen.shows("The run goes on", "exit code 0")
    screen.close()

    wide = desk.open(size=(180, 50))
    wide.autokg("--monitor")
    wide.shows("RUNNING", "second thought", f"C1 {said}", "Rounds", "blend  round")
    assert desk.panes() == panes and run.is_running()
    wide.tmux("resize-window", "-x", 80, "-y", 24)
    until(lambda: "39x12" in desk.panes("#{pane_width}x#{pane_height}"))

    wide.press("C-c")
    wide.shows("ENDED", "stopped on request", "autokg scores", "Type a comment for the next run")
    wide.press("C-d")
    wide.shows("exit code 0")
    assert desk.panes("#{session_name}") == ["older"]


@pytest.mark.thorough
def test_inside_tmux_it_is_a_window_and_answers_an_approval(entry, desk):
    entry.allow("tmux")
    entry.agent(planner=f'{PLANNER}; echo "C1: done" >> rounds/round_1/plan.md', developer="echo coding; sleep 600")
    entry.configure(approval={"plan": True})
    screen = desk.open()
    screen.enter("clear; tmux new-session -s mine \"PS1='inner> ' bash --norc\"")
    screen.shows("inner>")
    screen.autokg("run --monitor")
    screen.shows("NEEDS YOU", "approval of the plan", "type /approve")
    assert desk.panes("#{session_name}") == ["mine"] * 4

    screen.enter("/aprove")
    screen.shows("/aprove is no command", "› /aprove")
    screen.press("C-u")
    screen.enter("/reject too timid")
    screen.shows("Rejected:")
    until(lambda: entry.read("master_comments.json")["comments"][-1:] and entry.json("status")["waiting"])
    assert entry.read("master_comments.json")["comments"][0]["text"] == "too timid"
    screen.enter("/approve")
    screen.shows("RUNNING", "development", "coding")

    screen.enter("/quit")
    screen.shows("inner>")
    assert desk.panes("#{session_name}") == ["mine"] and entry.json("status")["running"]


def test_typing_in_the_status_pane_borrows_its_last_row(entry, desk):
    entry.allow("tmux")
    screen = desk.open()
    screen.autokg("--monitor")
    screen.shows("ENDED", "Type a comment")
    status = desk.panes()[0]
    desk.tmux("resize-pane", "-t", status, "-y", 3)

    def last_row():
        return desk.tmux("capture-pane", "-p", "-t", status).splitlines()[-1]

    def has_cursor():
        return desk.panes("#{cursor_flag}")[0] == "1"

    desk.tmux("send-keys", "-t", status, "a b")
    until(lambda: last_row() == "› a b" and has_cursor())
    desk.tmux("send-keys", "-t", status, "C-u")
    until(lambda: len(last_row()) > 10 and not has_cursor())
    desk.tmux("send-keys", "-t", status, "c")
    until(lambda: last_row() == "› c")


@pytest.mark.thorough
def test_two_workspaces_with_awkward_paths_keep_their_own_dashboards(entry, desk):
    entry.allow("tmux")
    (entry.home / ".tmux.conf").write_text("set -g destroy-unattached on\n")
    screens = {}
    for parent in ("one", "two"):
        folder = entry.base / parent / "a.b:c #{d} #(touch owned) e;"
        shutil.copytree(entry.workspace, folder)
        entry.run("comment", f"this is {parent}", cwd=folder)
        screens[parent] = desk.open(folder, size=(120, 44))
        screens[parent].autokg("--monitor", before="MADE_UP_KEY=made-up-0123456789 MOOD=calm")
    for parent, screen in screens.items():
        screen.shows("ENDED", f"C1 this is {parent}", "0001-booster")
    assert len(set(desk.panes("#{session_name}"))) == 2 and len(desk.panes()) == 6
    assert not list(entry.base.rglob("owned"))
    kept = desk.tmux("show-environment", "-g")
    assert "MOOD=calm" in kept and "made-up" not in kept

    # A dashboard that has lost a pane is made anew.
    desk.tmux("kill-pane", "-t", desk.panes()[1])
    for screen in screens.values():
        screen.press("C-b", "d")
        screen.shows("exit code 0")
        screen.autokg("--monitor")
        screen.shows("ENDED", "0001-booster", "Type a comment")
    assert len(desk.panes()) == 6
