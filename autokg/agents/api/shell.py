"""Runs one command for the model, with bounds on its time and on its output."""

import os
import re
import select
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from autokg.agents.api.events import KEEP_ALIVE_SECONDS
from autokg.base import processes
from autokg.base.statefile import stamp
from autokg.base.text import duration
from autokg.base.workspace import Workspace

_TICK_SECONDS = 0.05
_CHUNK = 1 << 16
_COLOUR_OR_OVERWRITTEN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


class _HeadAndTail:
    """Keeps the head and the tail of a stream of any length."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._kept = b""
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (extra := len(self._kept) - 2 * self._half) > 0:
            self._kept = self._kept[: self._half] + self._kept[-self._half :]
            self._dropped += extra

    def text(self) -> str:
        gap = f"\n[… {self._dropped:,} bytes cut …]\n".encode() if self._dropped else b""
        text = (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")
        return _COLOUR_OR_OVERWRITTEN.sub("", text).rstrip()


class Shell:
    def __init__(self, workspace: Workspace, env: dict[str, str], alive: Callable[[], None], patience: float) -> None:
        self._workspace = workspace
        self._env = env
        self._alive = alive
        self._keep_alive_seconds = min(KEEP_ALIVE_SECONDS, patience / 4)

    def run(self, command: str, seconds: float, limit: int) -> str:
        process = subprocess.Popen(
            [os.environ.get("AUTOKG_BASH", "bash"), "-c", command],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            cwd=self._workspace.root, env=self._env, start_new_session=True,
        )  # fmt: skip
        assert process.stdout
        output = _HeadAndTail(limit)
        try:
            in_time = self._wait(process, process.stdout, output, seconds)
        finally:
            processes.kill(process)
        # A background child may hold the pipe for ever. Read what is there, and discard the rest.
        for _ in range(16):
            if not _read(process.stdout, output, 0):
                break
        threading.Thread(target=_discard, args=(process.stdout,), daemon=True).start()
        ending = f"[exit code {process.returncode}]" if process.returncode else ""
        if not in_time:
            ending = f"[ended at its time limit of {duration(seconds)}]"
        return "\n".join(filter(None, (output.text(), ending))) or "[no output]"

    def _wait(self, process: subprocess.Popen[bytes], pipe: IO[bytes], output: _HeadAndTail, seconds: float) -> bool:
        """Returns whether it exited in time. The timer restarts while a command waits for an experiment."""
        started = reported = time.monotonic()
        beat, is_open = stamp(self._workspace.heartbeat), True
        while process.poll() is None:
            if is_open:
                is_open = _read(pipe, output, _TICK_SECONDS) != b""
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
            now = time.monotonic()
            if (latest := stamp(self._workspace.heartbeat)) != beat:
                beat, started = latest, now
            if now - started > seconds:
                return False
            if now - reported > self._keep_alive_seconds:
                reported = now
                self._alive()
        return True


def _read(pipe: IO[bytes], output: _HeadAndTail, seconds: float) -> bytes | None:
    """Read a chunk. Returns None on timeout, and no bytes at the end of the stream."""
    if not select.select([pipe], [], [], seconds)[0]:
        return None
    chunk = os.read(pipe.fileno(), _CHUNK)
    output.add(chunk)
    return chunk


def _discard(pipe: IO[bytes]) -> None:
    with pipe:
        while os.read(pipe.fileno(), _CHUNK):
            pass
