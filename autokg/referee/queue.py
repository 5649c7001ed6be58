"""The folder of requests that the worker serves, and the worker's starting and stopping.

Only files pass between the two, so a job outlives whoever queued it, and an agent with no sockets can ask.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.secrets import environment_without_secrets
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

_MODULE = "autokg.referee.worker"
_MOST_STARTS = 4


def worker_pids(workspace: Workspace) -> list[int]:
    """The worker's process id if one is running: it writes the id into the lock that it holds."""
    lock = workspace.lock("worker")
    pid = lock.read_text().strip() if statefile.is_locked(lock) else ""
    return [int(pid)] if pid.isdigit() else []


def start_worker(workspace: Workspace) -> bool:
    """Start the worker unless it is running. It is handed its lock, so two can never start."""
    import fcntl
    import subprocess

    workspace.lock("worker").parent.mkdir(parents=True, exist_ok=True)
    with workspace.lock("worker").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        env = environment_without_secrets()
        for name in ("AUTOKG_DEADLINE", "AUTOKG_ROLE", "AUTOKG_ROUND", "AUTOKG_PHASE"):
            env.pop(name, None)
        # macOS refuses a fork after its frameworks have loaded, unless told that it is safe.
        env["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
        # Threads that spin while they wait make a fit many times slower as soon as the machine has other work.
        env.setdefault("OMP_WAIT_POLICY", "passive")
        lock.truncate(0)
        with (workspace.state / "worker.log").open("w") as log:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE, str(lock.fileno())],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                cwd=workspace.root, env=env, pass_fds=[lock.fileno()], start_new_session=True,
            )  # fmt: skip
        lock.write(str(worker.pid))
    return True


def stop_worker(workspace: Workspace) -> None:
    """Unfinished jobs stay queued, and keep their finished folds."""
    import psutil

    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in worker_pids(workspace):
            # A worker that was started in an agent's sandbox recorded an id that means another process out here.
            with suppress(psutil.Error):
                if _MODULE in (process := psutil.Process(pid)).cmdline():
                    process.send_signal(number)
        give_up = time.monotonic() + 3
        while statefile.is_locked(workspace.lock("worker")) and time.monotonic() < give_up:
            time.sleep(0.01)


def waiting(workspace: Workspace) -> Iterator[None]:
    """Pace a loop that waits for the worker, restarting it if it has gone."""
    began = beat = time.monotonic()
    starts = 0
    while True:
        yield
        now = time.monotonic()
        starts += start_worker(workspace)
        if starts > _MOST_STARTS:
            last = (workspace.state / "worker.log").read_text(errors="replace").strip().splitlines()[-6:]
            raise UserError("\n".join(["the worker keeps stopping.", *last]), "See .autokg/worker.log.")
        if now - beat > 1:
            beat = now
            workspace.heartbeat.touch()
        time.sleep(min(0.1, 0.01 + (now - began) / 200))


def ask(workspace: Workspace, chore: str, **arguments: Any) -> Json:
    """Have the worker do one of its chores, which spares this process the imports and the parsing."""
    request = workspace.queue / f"{os.getpid()}-{time.time_ns()}.chore"
    reply = request.with_suffix(".reply")
    statefile.write(request, {"chore": chore, "arguments": arguments})
    try:
        for _ in waiting(workspace):
            if reply.exists():
                break
        answer = statefile.read(reply)
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if "error" in answer:
        raise UserError(answer["error"])
    return answer["value"]
