"""The folder of requests that the worker serves, and the worker's starting and stopping.

Only files pass between the two, so a job outlives whoever queued it, and an agent with no sockets can ask.
"""

import fcntl
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.secrets import environment_for_experiments
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.sandbox import outside

LOG = "worker.log"
FOR_FOLDS = {
    # macOS refuses a fork after its frameworks have loaded, unless told that it is safe.
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    # Threads that spin while they wait make a fit many times slower as soon as the machine has other work.
    "OMP_WAIT_POLICY": "passive",
    # With no spinning at all, though, waking them can cost more than they save.
    "GOMP_SPINCOUNT": "2000",
}

_MODULE = "autokg.referee.worker.server"
_MAX_STARTS = 4
_LIFE_SECONDS = 600


def worker_pids(workspace: Workspace) -> list[int]:
    """The worker's process id if one is running: it writes the id into the lock that it holds."""
    lock = workspace.lock("worker")
    with suppress(FileNotFoundError):
        if statefile.is_locked(lock) and (pid := lock.read_text().strip()).isdigit():
            return [int(pid)]
    return _find_by_cmdline(workspace) if statefile.is_locked(workspace.models) else []


def start_worker(workspace: Workspace) -> bool:
    """Start the worker unless it is running. It is handed its locks, so two can never start.

    The lock on models/ holds even while .autokg/ is deleted, so that a long fold goes on through that.
    """
    return outside.call(partial(_start_worker, workspace))


def _start_worker(workspace: Workspace) -> bool:
    for folder in (workspace.models, workspace.lock("worker").parent):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        models = os.open(workspace.models, os.O_RDONLY)
        stack.callback(os.close, models)
        try:
            fcntl.flock(models, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if (lock := take_lock(workspace)) is None:
            return False
        stack.callback(os.close, lock)
        stack.callback(os.close, log := open_log(workspace))
        import subprocess

        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", _MODULE, str(lock), str(models)],
            stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            cwd=workspace.root, env=FOR_FOLDS | environment_for_experiments(workspace), pass_fds=[lock, models],
            start_new_session=True,
        )  # fmt: skip
        write_pid(lock, worker.pid)
    return True


def take_lock(workspace: Workspace) -> int | None:
    workspace.lock("worker").parent.mkdir(parents=True, exist_ok=True)
    lock = os.open(workspace.lock("worker"), os.O_WRONLY | os.O_CREAT, 0o666)
    # Whoever only looks holds it for an instant.
    for _ in range(5):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(lock, 0)
            return lock
        time.sleep(0.002)
    os.close(lock)
    return None


def write_pid(lock: int, pid: int) -> None:
    # On a full disk the worker is searched for instead.
    with suppress(OSError):
        os.write(lock, str(pid).encode())


def open_log(workspace: Workspace) -> int:
    return os.open(workspace.state / LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)


def stop_worker(workspace: Workspace) -> None:
    """Unfinished jobs stay queued, and keep their finished folds."""
    import psutil

    from autokg.base import processes

    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in worker_pids(workspace):
            # A worker that was started in an agent's sandbox recorded an id that means another process out here.
            with suppress(psutil.Error):
                if _MODULE in (process := psutil.Process(pid)).cmdline():
                    processes.send([process], number)
        deadline = time.monotonic() + 3
        locks = workspace.lock("worker"), workspace.models
        while any(map(statefile.is_locked, locks)) and time.monotonic() < deadline:
            time.sleep(0.01)


def waiting(workspace: Workspace) -> Iterator[None]:
    """Pace a loop that waits for the worker, restarting it if it has gone."""
    began = beat = started = time.monotonic()
    starts, folder = 0, workspace.root.stat()
    while True:
        if not workspace.root.exists() or not os.path.samestat(folder, workspace.root.stat()):
            raise UserError(f"{workspace.root} has been moved or replaced.", "Run this again where the workspace is.")
        yield
        now = time.monotonic()
        if start_worker(workspace):
            # A job of many days may see several workers come and go.
            starts, started = 1 + starts * (now - started < _LIFE_SECONDS), now
        if starts > _MAX_STARTS:
            last = (workspace.state / LOG).read_text(errors="replace").strip().splitlines()[-6:]
            raise UserError("\n".join(["the worker keeps stopping.", *last]), "See .autokg/worker.log.")
        if now - beat > 1:
            beat = now
            with suppress(OSError):
                workspace.heartbeat.touch()
        time.sleep(min(0.1, 0.01 + (now - began) / 200))


def ask(workspace: Workspace, command: str, *, patience: float = math.inf, **arguments: Any) -> Json:
    """Have the worker run one of its `commands`, which spares this process the imports and the loading of the data."""
    request = workspace.queue / f"{os.getpid()}-{time.time_ns()}.command"
    reply, gives_up = request.with_suffix(".reply"), time.monotonic() + patience
    try:
        for _ in waiting(workspace):
            # In this order, since the reply is written before the request is removed. Both go if .autokg/ does.
            is_asked = request.exists()
            if reply.exists():
                break
            if time.monotonic() > gives_up:
                raise UserError("the worker has not answered in time.", "Try again later.")
            if not is_asked:
                statefile.write(request, {"command": command, "arguments": arguments})
        answer = statefile.read(reply)
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if "error" in answer:
        raise UserError(answer["error"])
    return answer["value"]


def _find_by_cmdline(workspace: Workspace) -> list[int]:
    import psutil

    found = []
    for process in psutil.process_iter():
        # Its forks have its command line too, but lead no session.
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == process.pid and _MODULE in process.cmdline():
                found += [process.pid] if workspace.root.samefile(process.cwd()) else []
    return found
