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
import sys
from pathlib import Path

from autokg.base.errors import reported
from autokg.base.workspace import Workspace
from autokg.cli import grammar


def main(_: grammar.Arguments) -> None:
    """Find the workspace for lib/monitor.sh, which opens the dashboard."""
    grammar.to_bash(WORKSPACE=Workspace.find().root)


def _show(part: str, root: str, tmux: str = "") -> None:
    """Draw one pane, or all: `python -m autokg.cli.monitor PART WORKSPACE [TMUX]`."""
    from autokg.views.monitor.dashboard import Dashboard
    from autokg.views.monitor.window import Window

    dashboard = Dashboard(Workspace(Path(root)), part, Window(tmux) if tmux else None)
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        frame = dashboard.frame(*shutil.get_terminal_size((100, 36)))
        print("\n".join(text.plain.rstrip() for text in frame).rstrip())
    else:
        dashboard.show()


if __name__ == "__main__":
    with reported():
        _show(*sys.argv[1:])
