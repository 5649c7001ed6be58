"""The clerk: the process that runs the Bash loop's steps. `lib/clerk.sh` is the other end.

Requests come on stdin and replies go to stdout, in the format of `protocol.py`. Descriptor 3 is the run's stdout.
"""

import io
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from autokg.base import approvals, clocks, hourly_calls
from autokg.base.errors import describe, is_disk_full
from autokg.base.workspace import Workspace
from autokg.loop import protocol, round_steps, task_steps
from autokg.loop.anchor import Anchor
from autokg.loop.steps import Steps
from autokg.referee import queue
from autokg.views import report

# How long the clerk may take to finish a step after its loop is killed. It holds the run's lock meanwhile.
_GRACE_SECONDS = 3


class _Terminal(io.FileIO):
    """Stdout that ignores write errors, so that a closed pipe or terminal does not end the run."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or 0
        return len(data)


def _table(workspace: Workspace, steps: Steps) -> dict[str, protocol.Step]:
    """Every step that Bash can ask for, by name."""
    return {
        "lock": steps.lock,
        "begin": steps.begin,
        "settings": steps.settings,
        "explore": steps.explore,
        "data": steps.data.require_loadable,
        "experiments": steps.experiments,
        "pending": steps.pending,
        "settle": steps.settle,
        "retain": steps.retain,
        "conclude": steps.conclude,
        "notify": steps.notify,
        "refresh_report": partial(report.refresh, workspace),
        "stop_worker": partial(queue.stop_worker, workspace),
        # Every reply has the clock's offset.
        "clock": lambda: None,
        "round.plan": partial(round_steps.read_plan, workspace),
        "round.news": partial(round_steps.news, workspace),
        "limits.disk": steps.disk,
        "limits.usage": steps.usage_limits,
        "limits.shift": partial(hourly_calls.update, workspace),
        "comments.mark_answered": steps.mark_answered,
        "approval.pending": partial(approvals.pending, workspace),
        "approval.ask": partial(approvals.ask, workspace),
        "approval.reject_plan": steps.reject_plan,
        "agent.call": steps.agent.call,
        "agent.recover": steps.agent.recover,
        "agent.missing_data": steps.agent.missing_data,
        "board.research": steps.board.research,
        "board.preview": steps.board.preview,
        "board.request": steps.board.request,
        "board.entry": steps.board.entry,
        "board.poll": steps.board.poll,
        "board.outcome": steps.board.outcome,
        "task.propose": partial(task_steps.propose, workspace),
        "task.apply": partial(task_steps.apply, workspace),
    }


def _watch_loop(loop: int, kill_file: Path, anchor: Anchor) -> None:
    """Signal `--kill --now` or the workspace's loss, since the loop is blocked during a step. Exit once it has died."""
    seen = _request_to_stop(kill_file)
    while os.getppid() == loop:
        if anchor.is_lost():
            os.kill(loop, signal.SIGUSR1)
        elif _request_to_stop(kill_file) not in (None, seen):
            seen = _request_to_stop(kill_file)
            os.kill(loop, signal.SIGTERM)
        time.sleep(0.2)
    while True:
        time.sleep(_GRACE_SECONDS)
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
    clerk = Steps(workspace, agent=sys.argv[1], model=sys.argv[2])
    steps, anchor = _table(workspace, clerk), clerk.anchor
    anchor.guard_writes()
    threading.Thread(target=_watch_loop, args=(loop, workspace.kill, anchor), daemon=True).start()
    for name, *arguments in protocol.requests(0):
        if os.getppid() != loop:
            return
        try:
            anchor.require()
            facts = protocol.call(steps[name], arguments)
        except Exception as error:
            if os.environ.get("AUTOKG_DEBUG") == "1":
                sys.excepthook(type(error), error, error.__traceback__)
            facts = {"error": describe(error), "is_disk_full": is_disk_full(error)}
        facts["is_lost"] = anchor.is_lost()
        facts["clock"] = protocol.milliseconds(clocks.offset())
        with suppress(BrokenPipeError), open(replies, "wb", closefd=False) as pipe:
            pipe.write(protocol.reply(facts))


with suppress(SystemExit):
    main()
    # The loop closes the pipe and signals at once, and a signal that met Python's shutdown would print a traceback.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
