"""What lib/monitor.sh runs in each pane: `python -m autokg.cli.monitor PART WORKSPACE [TMUX]`."""

import os
import shutil
import sys
from pathlib import Path

from autokg.base.errors import reported
from autokg.base.workspace import Workspace
from autokg.views.monitor.dashboard import Dashboard
from autokg.views.monitor.window import Window


def main(part: str, root: str, tmux: str = "") -> None:
    dashboard = Dashboard(Workspace(Path(root)), part, Window(tmux) if tmux else None)
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        frame = dashboard.frame(*shutil.get_terminal_size((100, 36)))
        print("\n".join(text.plain.rstrip() for text in frame).rstrip())
    else:
        dashboard.show()


if __name__ == "__main__":
    with reported():
        main(*sys.argv[1:])
