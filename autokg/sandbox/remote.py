"""Calls a function in a sandbox and returns its result. Task files, metric files and others' pickles are run so.

A server starts on demand, and ends with the process that started it. It forks for each process that connects, so the
worker's forks share its start-up. `server.py` is the other end.
"""

import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from autokg.base.errors import UserError
from autokg.base.secrets import environment_for_experiments
from autokg.sandbox import outside, policy
from autokg.sandbox.policy import Policy

T = TypeVar("T")


class Failed(UserError):
    """The function's process died, or its result could not be brought out."""


class Raised(UserError):
    """The function raised a UserError, of the class that `kind` names."""

    def __init__(self, kind: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.kind = kind


class _Server:
    def __init__(self, sandbox: Policy, writable: tuple[Path, ...]) -> None:
        self._start = partial(_start, sandbox, writable)
        self._control: socket.socket | None = None
        # By process, since a fork must not speak on its parent's.
        self._connections: dict[int, Connection] = {}

    def call(self, work: Callable[[], T], warm_up: Callable[[], object] | None, keeps_paths: bool) -> T:
        from autokg.sandbox import values

        connection = self._connections.pop(os.getpid(), None)
        try:
            # An idle connection is readable only once the server has gone.
            if connection is None or connection.poll():
                connection = self._connect(warm_up)
            connection.send((work, keeps_paths))
            value, error = values.loads(connection.recv_bytes(), keeps_paths=keeps_paths)
        except (EOFError, ConnectionError):
            raise Failed("its process in the sandbox died.", "It may have run out of memory.") from None
        except pickle.UnpicklingError as refusal:
            raise Failed(f"its result was refused: {refusal}.") from None
        self._connections[os.getpid()] = connection
        if error:
            kind, cause, remedy = map(str, error)
            raise Raised(kind, cause, remedy) if kind else Failed(cause, remedy)
        return value

    def _connect(self, warm_up: Callable[[], object] | None) -> Connection:
        if self._control is None or select.select([self._control], [], [], 0)[0]:
            self._control, theirs = socket.socketpair()
            with theirs:
                outside.call(self._start, theirs.fileno())
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        connection = Connection(ours.detach())
        connection.send(warm_up)
        return connection


_servers: dict[tuple[Path, str, tuple[Path, ...]], _Server] = {}
_kept_folders: dict[Path, None] = {}
_processes: list["subprocess.Popen[bytes]"] = []
_turns: dict[int, threading.Lock] = {}


def call(
    work: Callable[[], T],
    *,
    warm_up: Callable[[], object] | None = None,
    writes: Path | None = None,
    is_apart: bool = False,
) -> T:
    """With no sandbox, this is `work()`. Both functions must pickle; `warm_up` imports what later forks should find.

    The call may write in the folder `writes`, which this process's later calls see too, unless it `is_apart` in an
    interpreter of its own. Only such a call may return Paths, and its caller must check them before it follows one.
    """
    if not (sandbox := policy.current()):
        return work()
    folders = [writes] if writes else []
    if is_apart:
        return _Server(sandbox, tuple(folders)).call(work, None, bool(writes))
    _kept_folders.update(dict.fromkeys(folders))
    key = sandbox.workspace.root, repr(sandbox.settings), tuple(_kept_folders)
    with _turns.setdefault(os.getpid(), threading.Lock()):
        return _servers.setdefault(key, _Server(sandbox, key[2])).call(work, warm_up, bool(writes))


def _start(sandbox: Policy, writable: tuple[Path, ...], control: int) -> None:
    _processes[:] = [process for process in _processes if process.poll() is None]
    env = environment_for_experiments(sandbox.workspace) | {"PYTHONHASHSEED": "random"}
    _processes.append(
        sandbox.for_experiment(None, *writable).start(
            [sys.executable, "-P", "-m", "autokg.sandbox.server", str(control)], pass_fds=[control],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env,
            start_new_session=True,
        )
    )  # fmt: skip
