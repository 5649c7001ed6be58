"""The one module that ends processes. It ends only those that autokg started, with all that they started in turn."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.0


def tree(pid: int) -> list[psutil.Process]:
    """The process, followed by its descendants."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def send(processes: Iterable[psutil.Process], number: int = signal.SIGKILL) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill(child: subprocess.Popen[Any]) -> None:
    """Kill a child that is still running, its descendants, and its process group if it leads one. Then reap it."""
    if child.poll() is None:
        send(tree(child.pid))
        kill_group(child.pid)
        child.wait()


def adopt_orphans(adopts: bool = True) -> bool:
    """Make this process the parent of any descendant that loses its own. False where the system cannot."""
    import ctypes

    return sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0) == 0


class Descendants:
    """Tracks everything below this process, even what moves to a session of its own.

    On Linux this process adopts orphans, so none is lost. Elsewhere they are known only if `note` saw them.
    """

    def __init__(self, spared: Callable[[], Collection[int]] = tuple) -> None:
        self._spared = spared
        self._seen: set[psutil.Process] = set()
        self._adopts = adopt_orphans()

    def note(self) -> list[int]:
        self._seen = self._alive()
        return [process.pid for process in self._seen]

    def end(self) -> None:
        """SIGTERM, then SIGKILL. Each attempt looks again, since a process may fork as it dies."""
        if self._adopts and not _has_children():
            return
        for attempt in range(5):
            if not (alive := self._alive()):
                return
            send(alive, signal.SIGKILL if attempt else signal.SIGTERM)
            psutil.wait_procs(alive, timeout=_GRACE_SECONDS)

    def _alive(self) -> set[psutil.Process]:
        found = {process for process in self._seen if process.is_running()} | set(tree(os.getpid())[1:])
        spared = self._spared()
        return found.difference(*(tree(process.pid) for process in found if process.pid in spared))


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
