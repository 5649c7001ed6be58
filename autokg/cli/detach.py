"""Starts a run in the background. .autokg/detached.json says which run's output .autokg/run.log holds."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from subprocess import DEVNULL, Popen

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import printable
from autokg.base.workspace import Workspace

# How long --detach waits for the run to get through its set-up.
_SETUP_SECONDS = 5


def start(workspace: Workspace, command: list[str], *, in_dashboard: bool) -> Popen:
    """Return once the run holds the workspace. If it cannot start, exit as it did, and leave the earlier log alone."""
    draft, started = workspace.state / f"run.log.{os.getpid()}.new", int(time.time())
    try:
        workspace.state.mkdir(exist_ok=True)
        log = draft.open("ab")
    except OSError:
        remedy = "Check the folder's permissions, and the free space."
        raise UserError(f"the run's log cannot be written in {workspace.state}.", remedy) from None
    # A handler is reset in the child. An ignored signal, as under nohup, would stay ignored and could not be trapped.
    handlers = {signal.SIGHUP: lambda *_: None, signal.SIGINT: lambda *_: sys.exit(130)}
    handlers[signal.SIGTERM] = handlers[signal.SIGINT]
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    env = {**os.environ, "AUTOKG_DETACHED": "1", "AUTOKG_STARTED": str(int(time.time() * 1000))}
    with log:
        run = Popen(command, env=env, stdin=DEVNULL, stdout=log, stderr=log, start_new_session=True)
    # Reaps the run as soon as it ends, so that the dashboard never sees a zombie.
    threading.Thread(target=run.wait, daemon=True).start()
    try:
        while True:
            has_ended, progress = run.returncode is not None, _progress(workspace)
            # Containers reuse process ids, so the state must be fresh too.
            if progress.get("pid") == run.pid and progress["started"] >= started:
                break
            if has_ended:
                hint = "To see that run in the dashboard: autokg --monitor\n" if workspace.is_running() else ""
                print(draft.read_text(errors="replace") + hint, end="", file=sys.stderr)
                sys.exit(run.returncode)
            time.sleep(0.05)
    except BaseException:
        run.terminate()
        run.wait()
        draft.unlink(missing_ok=True)
        raise
    with suppress(FileNotFoundError):
        workspace.log.replace(workspace.state / "run.previous.log")
    draft.replace(workspace.log)
    with suppress(OSError, UserError):
        statefile.write(workspace.state / "detached.json", {"pid": run.pid, "monitor": in_dashboard})
    for number, handler in before.items():
        signal.signal(number, handler)
    return run


def report(workspace: Workspace, run: Popen) -> None:
    """Say where the run goes on or, if it ends during its set-up, show its log and exit as it did."""
    deadline = time.monotonic() + _SETUP_SECONDS
    while run.returncode is None and time.monotonic() < deadline:
        if (progress := _progress(workspace)).get("agent") or progress.get("waiting"):
            break
        time.sleep(0.1)
    if run.returncode is not None:
        print(workspace.log.read_text(errors="replace"), end="", file=sys.stderr if run.returncode == 1 else sys.stdout)
        sys.exit(run.returncode)
    with suppress(OSError):
        lines = workspace.log.read_text(errors="replace").splitlines(keepends=True)
        print(*(line for line in lines if line.startswith("Note: ")), sep="", end="")
    print(f"The run is going in the background, as process {run.pid}.\n  Its log   {printable(str(workspace.log))}")
    print("  Watch it  autokg --monitor, or autokg status\n  Stop it   autokg --kill")


def _progress(workspace: Workspace) -> statefile.Json:
    with suppress(UserError, OSError):
        return workspace.progress()
    return {}
