"""The filler's process, which `lib/filler.sh` starts with the loop's process id and the end of work in milliseconds."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from autokg.agents.autopilot.filling import Filler
from autokg.base.errors import describe
from autokg.base.text import one_line, printable
from autokg.base.workspace import Workspace
from autokg.loop.anchor import Anchor
from autokg.referee import client

_POLL_SECONDS = 0.1
# An error is most often an agent's damage, which the loop mends after the call.
_SECONDS_AFTER_AN_ERROR = 15


class _Unobtrusive(Workspace):
    """The workspace for a process that runs beside an agent."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        # The real heartbeat would keep a hung agent's call alive.
        self.heartbeat = self.state / ".filler-heartbeat"

    @property
    def new_src(self) -> Path:
        """src/ is the agent's."""
        return self.state / "filler"


def _end_with(loop: int) -> None:
    while os.getppid() == loop:
        time.sleep(2 * _POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


def _say(text: str) -> None:
    print(f"    {printable(text)}")


def main() -> None:
    loop, work_ends = map(int, sys.argv[1:])
    os.environ.update(AUTOKG_ROLE=client.FILLER, AUTOKG_DEADLINE=str(work_ends / 1000 or ""))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    threading.Thread(target=_end_with, args=(loop,), daemon=True).start()
    workspace = _Unobtrusive(Path.cwd())
    (anchor := Anchor(workspace)).guard_writes()
    filler, last_error = Filler(workspace, _say), ""
    while not anchor.is_lost():
        try:
            filler.step()
            time.sleep(_POLL_SECONDS)
        except Exception as error:
            if last_error != (last_error := one_line(describe(error), 300)):
                _say(f"! Autopilot leaves the idle cores alone for now: {last_error}")
            time.sleep(_SECONDS_AFTER_AN_ERROR)


if __name__ == "__main__":
    main()
