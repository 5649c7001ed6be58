"""Forked copies of the worker. They start warm, and whatever happens to one leaves the others alone."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


class Fork:
    # Descriptors that no fork may keep, such as the worker's lock.
    private: tuple[int, ...] = ()

    def __init__(self, work: Callable[[], None]) -> None:
        self._inherited = psutil.Process().memory_info().rss
        self._process = multiprocessing.get_context("fork").Process(target=self._run, args=(work, os.getpid()))
        self._process.start()
        assert self._process.pid
        self._pid = self._process.pid
        self.sentinel = self._process.sentinel

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def memory(self) -> int:
        """The bytes that it and its children hold beyond what it inherited."""
        total = 0
        for process in self._family():
            with suppress(psutil.Error):
                total += max(0, process.memory_info().rss - self._inherited)
        return total

    def core_seconds(self) -> float:
        """The CPU time that it has used, while it is still running."""
        with suppress(psutil.Error):
            return sum(psutil.Process(self._pid).cpu_times()[:4]) if self.exit_code is None else 0
        return 0

    def end(self) -> None:
        for process in self._family() if self.exit_code is None else []:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._process.join()
        self._process.close()

    def _family(self) -> list[psutil.Process]:
        try:
            process = psutil.Process(self._pid)
            return [process, *process.children(recursive=True)]
        except psutil.Error:
            return []

    def _run(self, work: Callable[[], None], worker: int) -> None:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in self.private:
            os.close(descriptor)
        threading.Thread(target=_die_with, args=(worker,), daemon=True).start()
        work()
        # Threads and children that an experiment left running must not keep its fold open.
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(0)


def _die_with(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
