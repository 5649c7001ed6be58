"""Ends the processes that autokg started, with everything that they started in turn."""

import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.0


class Descendants:
    """Keeps track of everything below this process, even what moves to a session of its own.

    On Linux orphans are handed to this process, so none is lost. Elsewhere they are known only if `note` saw them.
    """

    def __init__(self, spared: Callable[[], Collection[int]] = tuple) -> None:
        self._spared = spared
        self._seen: set[Any] = set()
        self._adopts = False
        if sys.platform == "linux":
            import ctypes

            self._adopts = ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0

    def note(self) -> list[int]:
        self._seen = self._alive()
        return [process.pid for process in self._seen]

    def end(self) -> None:
        """Ask them to stop, then insist. It looks again each time, since a process may fork as it dies."""
        if self._adopts and not _has_children():
            return
        import psutil

        for attempt in range(5):
            alive = self._alive()
            if not alive:
                return
            for process in alive:
                with suppress(psutil.Error):
                    process.kill() if attempt else process.terminate()
            psutil.wait_procs(alive, timeout=_GRACE_SECONDS)

    def _alive(self) -> set[Any]:
        import psutil

        found = {process for process in self._seen if process.is_running()}
        found.update(psutil.Process().children(recursive=True))
        spared = self._spared()
        for process in [process for process in found if process.pid in spared]:
            with suppress(psutil.Error):
                found -= {process, *process.children(recursive=True)}
        return found


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
