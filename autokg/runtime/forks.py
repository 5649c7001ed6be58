"""A forked process. It starts with the data loaded, cannot harm its parent, and never outlives it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from autokg.base import processes
from autokg.base.disk import NO_SPACE

# The exit code of a fork that had no disk space for its output.
DISK_FULL = os.EX_IOERR
# A fork's own thread kills it when its parent has gone, unless a library holds the GIL. This watchdog then does.
_WATCHDOG = ["/bin/sh", "-c", "read line; sleep 1; kill -s KILL 0"]

# Moves a fork into a sandbox, and is told which descriptors it still needs there.
Enter = Callable[[list[int]], None]


class Fork:
    # Descriptors that no fork may keep, such as the worker's lock.
    private: tuple[int, ...] = ()
    has_begun = True
    # Whether this process is one. Some libraries, such as Apple's Metal, crash there.
    is_inside = False

    def __init__(self, work: Callable[[], None], enter: Enter | None = None) -> None:
        self.is_closed = False
        self._inherited = psutil.Process().memory_info().rss
        lifeline = _lifeline(os.getpid())
        self._process = multiprocessing.get_context("fork").Process(target=self._run, args=(work, enter, *lifeline))
        self._process.start()
        assert self._process.pid
        self._pid = self._process.pid
        self.sentinel = self._process.sentinel
        self._watchdog = None
        with suppress(OSError):
            os.setpgid(self._pid, self._pid)
            actions = [(os.POSIX_SPAWN_DUP2, lifeline[0], 0), *((os.POSIX_SPAWN_CLOSE, one) for one in self.private)]
            self._watchdog = os.posix_spawn(_WATCHDOG[0], _WATCHDOG, {}, file_actions=actions, setpgroup=self._pid)

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def memory(self) -> int:
        """The bytes that it and its children hold beyond what it inherited."""
        total = 0
        for process in processes.tree(self._pid):
            with suppress(psutil.Error):
                total += max(0, process.memory_info().rss - self._inherited)
        return total

    def core_seconds(self) -> float:
        """The CPU time that it has used, while it is still running."""
        total = 0.0
        for process in processes.tree(self._pid) if self.exit_code is None else []:
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    def deprioritise(self) -> None:
        """Renice rather than suspend, since it may hold a lock that the more urgent fold needs."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self._pid, 19)

    def terminate(self) -> None:
        """Ask it to end, so that it can clean up."""
        processes.send(processes.tree(self._pid), signal.SIGTERM)

    def end(self) -> None:
        if self.is_closed:
            return
        processes.send(processes.tree(self._pid) if self.exit_code is None else [])
        processes.kill_group(self._pid)
        self._process.join()
        self._process.close()
        self.is_closed = True
        if self._watchdog:
            with suppress(ChildProcessError):
                os.waitpid(self._watchdog, 0)

    def _run(self, work: Callable[[], None], enter: Enter | None, lifeline: int, write_end: int) -> None:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in (*self.private, write_end):
            os.close(descriptor)
        Fork.private, Fork.is_inside = (), True
        # If the system must end a process for want of memory, let it not be the worker or the loop.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("800")
        if enter:
            enter([lifeline])
        threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
        code = 0
        try:
            work()
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            code = DISK_FULL
        # Threads and children that an experiment left running must not keep its fold open.
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            processes.send(processes.tree(os.getpid())[1:])
        os._exit(code)


@cache
def _lifeline(_owner: int) -> tuple[int, int]:
    """A pipe that nobody writes to. A read of it ends when its owner does, however that ends."""
    return os.pipe()


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    processes.send(processes.tree(os.getpid())[1:])
    processes.kill_group(0)
