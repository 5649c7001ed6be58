"""The process through which the Bash loop has its steps done. `lib/clerk.sh` is the other end.

A request is a step's name and its NAME=VALUE arguments; a reply is NAME=VALUE facts. Each field
ends with a NUL, and an empty field ends the message. Descriptor 3 is the run's stdout.
"""

import io
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from autokg.base import clocks
from autokg.base.errors import describe
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.loop.steps import Steps

# How long it may take to finish a step once its loop has been killed. It holds the run's lock meanwhile.
_LAST_SECONDS = 3


class _Terminal(io.FileIO):
    """A run goes on when whoever was reading its output has gone."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or 0
        return len(data)


def _requests() -> Iterator[list[str]]:
    unread = b""
    while chunk := os.read(0, 1 << 16):
        *whole, unread = (unread + chunk).split(b"\0\0")
        yield from (request.decode(errors="replace").split("\0") for request in whole)


def _mind(loop: int, kill_file: Path) -> None:
    """Passes on `--kill --now`: the loop is blocked while a step is under way, and only a signal reaches it then."""
    seen = _request_to_stop(kill_file)
    while os.getppid() == loop:
        if _request_to_stop(kill_file) not in (None, seen):
            seen = _request_to_stop(kill_file)
            os.kill(loop, signal.SIGTERM)
        time.sleep(0.2)
    while True:
        time.sleep(_LAST_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)


def _request_to_stop(kill_file: Path) -> int | None:
    with suppress(OSError):
        return kill_file.stat().st_mtime_ns if b"--now" in kill_file.read_bytes() else None
    return None


def main() -> None:
    replies = os.dup(1)
    os.dup2(3, 1)
    sys.stdout = io.TextIOWrapper(_Terminal(1, "w"), encoding="utf-8", errors="replace", write_through=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    workspace, loop = Workspace(Path.cwd()), int(sys.argv[3])
    threading.Thread(target=_mind, args=(loop, workspace.kill), daemon=True).start()
    steps = Steps(workspace, agent=sys.argv[1], model=sys.argv[2])
    for name, *arguments in _requests():
        if os.getppid() != loop:
            return
        try:
            facts = attrgetter(name)(steps)(**dict(argument.split("=", 1) for argument in arguments)) or {}
        except Exception as error:
            if os.environ.get("AUTOKG_DEBUG") == "1":
                sys.excepthook(type(error), error, error.__traceback__)
            facts = {"error": describe(error)}
        facts["clock"] = round(clocks.offset() * 1000)
        fields = "".join(f"{key}={printable(str(value))}\0" for key, value in facts.items())
        with suppress(BrokenPipeError), open(replies, "wb", closefd=False) as pipe:
            pipe.write(f"{fields}\0".encode())


with suppress(SystemExit):
    main()
    # The loop closes the pipe and signals at once, and a signal that met Python's shutdown would print a traceback.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
