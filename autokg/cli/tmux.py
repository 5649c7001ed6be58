"""The dashboard as a tmux window of three panes. They are addressed by their ids, which no base-index changes."""

import os
import re
import shutil
import subprocess
import sys
import zlib
from contextlib import suppress

from autokg.base.secrets import environment_without_secrets
from autokg.base.workspace import Workspace

# A pane inherits the tmux server's environment, which may be old, so these are passed explicitly.
_PANE_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "NO_COLOR", "PYTHONPATH", "AUTOKG_BASH",
                   "AUTOKG_HOME", "AUTOKG_ROLE", "AUTOKG_DEBUG")  # fmt: skip
_SESSION_OPTIONS = {"destroy-unattached": "off", "detach-on-destroy": "on", "status-style": "default,dim",
                    "status-left": "", "status-right": "#{prefix} d detaches, and the run goes on "}  # fmt: skip
_WINDOW_OPTIONS = {"remain-on-exit": "off", "synchronize-panes": "off", "pane-border-status": "off"}


def is_available() -> bool:
    return os.environ.get("AUTOKG_TMUX") != "0" and bool(shutil.which("tmux"))


def window(workspace: Workspace) -> str | None:
    """The id of the workspace's window, which is created if need be. None if tmux fails."""
    with suppress(subprocess.CalledProcessError):
        return _find(workspace) or _create(workspace)
    return None


def enter(workspace: Workspace, window: str) -> bool:
    """Show the window. Inside tmux it joins the user's own session, so that closing it leaves them where they were."""
    with suppress(subprocess.CalledProcessError):
        if not os.environ.get("TMUX"):
            _tmux("select-window", "-t", window)
            # Attaching also fails when the user ends the server, and the dashboard with it.
            return not subprocess.call(["tmux", "-u", "attach-session", "-t", window]) or not _find(workspace)
        session = _tmux("display-message", "-p", "#{session_id}")
        try:
            _tmux("select-window", "-t", f"{session}:{window}")
        except subprocess.CalledProcessError:
            _tmux("link-window", "-s", window, "-t", f"{session}:")
        return True
    return False


def _find(workspace: Workspace) -> str | None:
    """A window that has lost a pane is closed, to be created again."""
    with suppress(subprocess.CalledProcessError):
        for line in _tmux("list-windows", "-a", "-F", "#{window_id} #{window_panes} #{@autokg_workspace}").splitlines():
            window, panes, *mark = line.split()
            if mark == [_mark(workspace)]:
                if int(panes) >= 3:
                    return window
                _tmux("kill-window", "-t", window)
    return None


def _create(workspace: Workspace) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"autokg-{workspace.root.name}")[:24]
    flags, status = ["-d", "-P", "-F", "#{window_id} #{pane_id}", "-n", name], _pane_command(workspace, "status")
    if os.environ.get("TMUX"):
        window, pane = _tmux("new-window", *flags, *status).split()
    else:
        session, (columns, rows) = f"{name}-{_mark(workspace)}", shutil.get_terminal_size()
        # The name may still be taken by windows that the user opened beside an earlier dashboard.
        with suppress(subprocess.CalledProcessError):
            _tmux("has-session", "-t", f"={session}")
            session += f"-{os.getpid()}"
        flags += ["-s", session, "-x", str(columns), "-y", str(max(1, rows - 1))]
        window, pane = _tmux("new-session", *flags, *status, *_then_set(_SESSION_OPTIONS, "-t", f"={session}:")).split()
    try:
        mark = ("set-option", "-w", "-t", pane, "@autokg_workspace", _mark(workspace))
        _tmux(*mark, *_then_set(_WINDOW_OPTIONS, "-w", "-t", pane))
        _tmux("split-window", "-v", "-t", pane, *_pane_command(workspace, "runner"))
        _tmux("split-window", "-d", "-h", "-t", pane, *_pane_command(workspace, "scores"))
    except subprocess.CalledProcessError:
        _tmux("kill-window", "-t", window)
        raise
    return window


def _mark(workspace: Workspace) -> str:
    """A hash of the workspace's path, since tmux gives meaning to . : # and ; in names."""
    return f"{zlib.crc32(os.fsencode(workspace.root)):08x}"


def _pane_command(workspace: Workspace, pane: str) -> list[str]:
    unset = [word for name in _PANE_VARIABLES if not os.environ.get(name) for word in ("-u", name)]
    given = [f"{name}={os.environ[name]}" for name in _PANE_VARIABLES if os.environ.get(name)]
    view = [sys.executable, "-P", "-m", "autokg.cli.monitor", pane, str(workspace.root), shutil.which("tmux") or "tmux"]
    # A word that ends in a semicolon would end tmux's command.
    return [re.sub(r";\Z", r"\\;", word) for word in (shutil.which("env") or "env", *unset, *given, *view)]


def _then_set(options: dict[str, str], *target: str) -> list[str]:
    return [word for option in options.items() for word in (";", "set-option", *target, *option)]


def _tmux(*words: str) -> str:
    # A server that starts here may live for months, and would pass the caller's keys to every later window.
    env = environment_without_secrets()
    return subprocess.check_output(["tmux", "-u", *words], env=env, stderr=subprocess.DEVNULL, text=True).strip()
