"""Runs one agent process under timeouts, and kills all of its descendants afterwards."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.agents.contract import Adapter, LogEntry, Outcome
from autokg.agents.orphans import PidFile
from autokg.base import clocks
from autokg.base.processes import Descendants
from autokg.base.statefile import stamp
from autokg.base.text import duration

INTERRUPTED = "the run was interrupted"

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_TICK_SECONDS = 0.1
_LINGER_SECONDS = 10
_LONGEST_LINE = 16 << 20
_SCAN_SECONDS = 0.5
# Far more than a day's work prints. This catches a printing loop, which the inactivity timer cannot.
_FLOOD_BYTES, _FLOOD_LINES = 1 << 30, 2_000_000


@dataclass
class CallLimits:
    # These two use the monotonic clock: neither system sleep nor a clock change counts.
    timeout: float
    inactivity: float
    # The end of the whole run, in seconds since the epoch. After the call starts, the steady clock tracks it.
    deadline: float | None = None
    # Touched by a command that waits for an experiment: such a wait is silent, but not a stall.
    heartbeat: Path | None = None
    linger: float = _LINGER_SECONDS
    # When work must stop for the competition's deadline, by the wall clock.
    closes: float | None = None
    # The folder of the pid file that lists the agent's processes, in case this process is killed.
    pid_files: Path | None = None
    on_tick: Sequence[Callable[[], None]] = ()


class _Stream:
    """Splits a pipe's bytes into lines for a parser."""

    def __init__(self, reader: Callable[[str], Iterable[LogEntry]]) -> None:
        self._reader = reader
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[LogEntry]:
        """An empty chunk is the end of the stream."""
        self._rest += chunk
        lines: list[bytearray] = []
        # Splitting at every chunk would be quadratic in a long line.
        if b"\n" in chunk:
            *lines, self._rest = self._rest.split(b"\n")
        if self._rest and (not chunk or len(self._rest) > _LONGEST_LINE):
            lines, self._rest = [*lines, self._rest], bytearray()
        return [entry for line in lines for entry in self._reader(line.decode(errors="replace").rstrip("\r"))]


class Supervisor:
    """Takes over this process's signals and children for the length of a call."""

    def __init__(
        self,
        adapter: Adapter,
        limits: CallLimits,
        show: Callable[[LogEntry], None],
        spared: Callable[[], Collection[int]],
    ) -> None:
        self._adapter = adapter
        self._limits = limits
        self._show = show
        self._pid_file = PidFile(limits.pid_files or adapter.request.scratch / "rosters")
        self._descendants = Descendants(lambda: [*spared(), self._pid_file.watchdog.pid])
        self._pipes = selectors.DefaultSelector()
        self._parent = os.getppid()
        self._stop_requested = self._is_interrupted = False
        self._started = self._last_output = self._last_scan = self._last_unfinished = time.monotonic()
        self._beat = limits.heartbeat and stamp(limits.heartbeat)
        self._ends = limits.deadline and limits.deadline - clocks.offset()
        self._bytes = self._lines = 0

    def run(self, argv: list[str], env: dict[str, str], prompt: Path) -> Outcome:
        before = {number: signal.signal(number, self._on_signal) for number in _STOP_SIGNALS}
        try:
            return self._run(argv, env, prompt)
        finally:
            self._pipes.close()
            self._pid_file.close()
            for number, handler in before.items():
                signal.signal(number, handler)

    def _run(self, argv: list[str], env: dict[str, str], prompt: Path) -> Outcome:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(self._adapter.escape(prompt.read_bytes()))
            stdin.seek(0)
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True,
                cwd=self._adapter.request.workspace.root, env=env, preexec_fn=self._pid_file.add_self,
            )  # fmt: skip
        assert process.stdout and process.stderr
        self._pipes.register(process.stdout, selectors.EVENT_READ, _Stream(self._adapter.read))
        self._pipes.register(process.stderr, selectors.EVENT_READ, _Stream(self._adapter.read_error))
        forced = None
        try:
            while forced is None and not _has_ended(process):
                if self._pipes.get_map():
                    self._read_pipes(_TICK_SECONDS)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_TICK_SECONDS)
                forced = self._check_limits()
        finally:
            self._descendants.end()
        # The worker is spared and could hold a pipe open, so this reads what is there without waiting for the end.
        deadline = time.monotonic() + 2
        while self._read_pipes(0) and time.monotonic() < deadline:
            pass
        return forced or self._adapter.outcome(process.returncode)

    def _on_signal(self, number: int, _: object) -> None:
        self._stop_requested = True
        self._is_interrupted |= number == signal.SIGINT

    def _read_pipes(self, seconds: float) -> bool:
        ready = self._pipes.select(seconds)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                self._pipes.unregister(key.fileobj)
            self._bytes, self._lines = self._bytes + len(chunk), self._lines + chunk.count(b"\n")
            entries = key.data.feed(chunk)
            if entries or not self._adapter.idling:
                self._last_output = time.monotonic()
            for entry in entries:
                self._show(entry)
        return bool(ready)

    def _check_limits(self) -> Outcome | None:
        """The reason to end the call now, if there is one."""
        now, limits = time.monotonic(), self._limits
        if now - self._last_scan > _SCAN_SECONDS:
            self._last_scan = now
            self._pid_file.add(self._descendants.note())
        for action in limits.on_tick:
            action()
        if (beat := limits.heartbeat and stamp(limits.heartbeat)) != self._beat:
            self._beat, self._last_output = beat, now
        if self._stop_requested or os.getppid() != self._parent:
            return Outcome("stopped", INTERRUPTED if self._is_interrupted else "the run was stopped")
        if (self._ends and clocks.steady() > self._ends) or (limits.closes and time.time() > limits.closes):
            return Outcome("stopped", "the run's time is up")
        if self._adapter.hopeless:
            return self._adapter.hopeless
        if self._bytes > _FLOOD_BYTES or self._lines > _FLOOD_LINES:
            return Outcome("crashed", f"it flooded its output with {self._lines:,} lines ({self._bytes >> 20:,} MB)")
        # Not counted from the last output: a program may keep printing errors after its final event.
        if not self._adapter.finished:
            self._last_unfinished = now
        elif now - self._last_unfinished > min(limits.linger, limits.inactivity):
            return self._adapter.outcome(0)
        if now - self._started > limits.timeout:
            return Outcome("timed_out", f"it ran past agent.timeout_minutes ({duration(limits.timeout)})")
        if now - self._last_output > limits.inactivity:
            return Outcome("stalled", f"it was silent for agent.inactivity_minutes ({duration(limits.inactivity)})")
        return None


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Whether the process has exited. Also reaps adopted orphans, which would pile up as zombies."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == process.pid:
                process.returncode = os.waitstatus_to_exitcode(ended[1])
    return process.returncode is not None
