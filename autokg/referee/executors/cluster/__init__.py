"""Runs folds on a Ray cluster. Ray's threads would not survive the worker's forks, so it lives in the `relay`."""

import math
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from autokg.base import processes
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.referee import blockers
from autokg.referee.executors import RETURNED, Capacity
from autokg.referee.scorer import Scorer
from autokg.runtime.spec import FoldSpec

_RETRY_SECONDS = 3
_SILENT_SECONDS = 90
_REMEDY = "Mend the cluster, or remove experiment.ray_address from .autokg/config.json to run on this machine."


class Remote:
    """A fold on the cluster, as the relay last reported it."""

    def __init__(self, listen: Callable[[], None], on_end: Callable[[], None]) -> None:
        self.code: int | None = None
        self.has_begun = False
        self.usage = 0, 0.0
        self._listen = listen
        self.end = on_end

    @property
    def exit_code(self) -> int | None:
        self._listen()
        return self.code

    def memory(self) -> int:
        return self.usage[0]

    def core_seconds(self) -> float:
        return self.usage[1]

    def deprioritise(self) -> None:
        """Does nothing: Ray allocates the cores."""


class Cluster:
    can_preempt = False

    def __init__(self, workspace: Workspace, address: str) -> None:
        self.address = address
        self._workspace = workspace
        self._relay: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._capacity: Capacity | None = None
        self._runs: dict[int, Remote] = {}
        self._numbers = count()
        self._started = self._blocked_at = -math.inf

    def capacity(self) -> Capacity | None:
        self._listen()
        if time.monotonic() - self._blocked_at < _RETRY_SECONDS:
            return None
        if not self._relay:
            ours, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-P", "-m", f"{__package__}.relay", self.address, str(theirs.fileno())]
                process = subprocess.Popen(command, cwd=self._workspace.root, pass_fds=[theirs.fileno()])
            self._relay, self._started = (process, Connection(ours.detach())), time.monotonic()
        elif not self._capacity and time.monotonic() - self._started > _SILENT_SECONDS:
            self._fail(f"the Ray cluster at {self.address} does not answer.")
        return self._capacity

    def free_memory(self) -> float:
        """Ray is told what each fold needs, and places it where that is free."""
        return math.inf

    def start(self, spec: FoldSpec, scorer: Scorer) -> Remote:
        number = next(self._numbers)

        def end() -> None:
            self._runs.pop(number, None)
            self._send("end", number)

        run = self._runs[number] = Remote(self._listen, end)
        self._send("start", number, spec, scorer.competition)
        return run

    def sentinels(self) -> list[int]:
        return [self._relay[1].fileno()] if self._relay else []

    def close(self) -> None:
        """Ray ends the folds of a driver that has gone."""
        if self._relay:
            process, connection = self._relay
            processes.kill(process)
            connection.close()
        self._relay = self._capacity = None
        for run in self._runs.values():
            run.code = RETURNED if run.code is None else run.code
        blockers.note(self._workspace, None)

    def _send(self, *message: Any) -> None:
        # `_listen` finds out if it has gone.
        with suppress(OSError):
            if self._relay:
                self._relay[1].send(message)

    def _listen(self) -> None:
        try:
            while self._relay and self._relay[1].poll():
                self._handle(*self._relay[1].recv())
        except (EOFError, OSError):
            self._fail(f"the connection to the Ray cluster at {self.address} was lost.")

    def _handle(self, kind: str, *payload: Any) -> None:
        if kind == "capacity":
            self._capacity = payload[0]
        elif kind == "failed":
            self._fail(*payload)
        elif kind == "trouble":
            self._note(*payload)
        elif run := self._runs.get(payload[0]):
            if kind == "ended":
                run.code = payload[1]
                return
            if not run.has_begun:
                blockers.note(self._workspace, None)
            run.has_begun, run.usage = True, payload[1:]

    def _fail(self, cause: str, remedy: str = "") -> None:
        self.close()
        self._note(cause, remedy)

    def _note(self, cause: str, remedy: str = "") -> None:
        self._blocked_at = time.monotonic()
        blockers.note(self._workspace, UserError(cause, remedy or _REMEDY))
