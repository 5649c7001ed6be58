"""Usage: autokg --monitor [run [OPTIONS]]

Opens the dashboard: the runner with the agent's live transcript, the status, and the scores. It is three tmux panes
or, without tmux or with AUTOKG_TMUX=0, one terminal. With `run`, it starts a run first.

Type there to leave a comment, or /help for the rest. Ctrl-D, or detaching from tmux, leaves the run going.

Examples:
  autokg --monitor run --time-limit 8h    start a run, and watch it
  autokg --monitor                        come back to it, or watch a run that was started elsewhere
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from autokg.base.errors import reported
from autokg.base.workspace import Workspace, autokg_command
from autokg.cli import grammar, tmux


def main(_: grammar.Arguments) -> None:
    workspace = Workspace.find()
    open_dashboard(workspace) if has_terminal() else _show("all", str(workspace.root))


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"


def open_dashboard(workspace: Workspace) -> None:
    """Show the dashboard until the user leaves it, and then the status."""
    if not (tmux.is_available() and (window := tmux.window(workspace)) and tmux.enter(workspace, window)):
        if tmux.is_available():
            print("autokg: tmux could not show the dashboard, so it opens in this terminal.", file=sys.stderr)
        if code := subprocess.call([sys.executable, "-P", "-m", "autokg.cli.monitor", "all", workspace.root]):
            sys.exit(code)
    elif os.environ.get("TMUX"):
        print("The dashboard is open in another window of this tmux session.")
        return
    subprocess.call(autokg_command("status"))
    if workspace.is_running():
        print("\nThe run goes on. `autokg --monitor` shows it again, and `autokg --kill` stops it.")


def _show(part: str, root: str, tmux_program: str = "") -> None:
    """Draw one pane, or all: `python -m autokg.cli.monitor PART WORKSPACE [TMUX]`."""
    from autokg.views.monitor.dashboard import Dashboard
    from autokg.views.monitor.window import Window

    dashboard = Dashboard(Workspace(Path(root)), part, Window(tmux_program) if tmux_program else None)
    if not has_terminal():
        frame = dashboard.frame(*shutil.get_terminal_size((100, 36)))
        print("\n".join(text.plain.rstrip() for text in frame).rstrip())
    else:
        dashboard.show()


if __name__ == "__main__":
    with reported():
        _show(*sys.argv[1:])
