"""Terminals for the tests. Each is a session of a tmux server that stands in for the person's terminal program.

The dashboard's own tmux is a second server. Both have their sockets in a folder of the test's own.
"""

import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress

import psutil
import pytest
from agents_script import BY_ROLE
from sandbox import REPOSITORY, until

AUTOKG = shlex.quote(str(REPOSITORY / "autokg.sh"))


class Desk:
    def __init__(self, box):
        self.box = box
        # A socket's path must be short, which pytest's folders are not.
        self.sockets = tempfile.mkdtemp(prefix="kg", dir="/tmp")
        box.env["TMUX_TMPDIR"] = self.sockets
        self.program = shutil.which("tmux")
        self.workspaces = [box.workspace]
        self._opened = 0

    def tmux(self, *words, server="default", check=True):
        command = [self.program, "-u", "-L", server, *map(str, words)]
        done = subprocess.run(command, env=self.box.env, cwd=self.box.base, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def panes(self, form="#{pane_id}"):
        return self.tmux("list-panes", "-a", "-F", form, check=False).splitlines()

    def open(self, folder=None, size=(80, 24)):
        """A terminal with a shell in it."""
        self._opened += 1
        name = f"terminal{self._opened}"
        shell = 'cd "$0" && unset TMUX TMUX_PANE && PS1="ready> " exec bash --norc'
        self.tmux("-f", "/dev/null", "new-session", "-d", "-s", name, "-x", size[0], "-y", size[1],
                  "bash", "-c", shell, f"{folder or self.box.workspace}/", ";", "set", "-g", "status", "off",
                  server="outer")  # fmt: skip
        screen = Screen(self, name)
        screen.shows("ready>")
        return screen

    def close(self):
        from autokg.base.workspace import Workspace
        from autokg.referee import queue

        for server in ("outer", "default"):
            self.tmux("kill-server", server=server, check=False)
        for workspace in map(Workspace, self.workspaces):
            if workspace.is_running():
                with suppress(psutil.Error):
                    psutil.Process(workspace.progress()["pid"]).terminate()
                until(lambda workspace=workspace: not workspace.is_running())
            queue.stop_worker(workspace)
        shutil.rmtree(self.sockets)


class Screen:
    def __init__(self, desk, name):
        self._desk = desk
        self._name = name

    def tmux(self, command, *words):
        return self._desk.tmux(command, "-t", f"={self._name}:", *words, server="outer")

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.press("-l", "--", f"{text}\r")

    def autokg(self, arguments, before=""):
        self.enter(f'clear; {before} {AUTOKG} {arguments}; echo "exit code $?"')

    def shows(self, *texts):
        """Waits until all of these are on the screen together, and returns the screen."""

        def complete():
            now = self.text()
            return all(text in now for text in texts) and now

        try:
            return until(complete)
        except AssertionError:
            raise AssertionError(f"the screen never showed {texts}:\n{self.text()}") from None

    def close(self):
        self.tmux("kill-session")


@pytest.fixture
def entry(box, after_round_0):
    """A workspace after round 0, where `entry.agent(...)` scripts the roles. A role that is not given does its job."""
    box.copy(after_round_0)

    def agent(**scripts):
        cases = "".join(f"{role})\n{script}\n;;\n" for role, script in {**BY_ROLE, **scripts}.items())
        box.program("scripted", f'case "$AUTOKG_ROLE" in\n{cases}esac')
        box.configure(agent={"cli_tool": "command", "command": ["scripted"]})

    box.agent = agent
    return box


@pytest.fixture
def desk(entry):
    """Terminals around `entry`. autokg itself finds no tmux until `entry.allow("tmux")`."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    if not (entry.bin / "stty").exists():
        entry.allow("stty")
    entry.program("clear", r"printf '\033[H\033[2J'")
    desk = Desk(entry)
    yield desk
    desk.close()
