"""Runs one agent process under its watchdogs, and leaves nothing of it behind."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.agents.contract import Adapter, LogEntry, Outcome
from autokg.agents.orphans import PidFile
from autokg.base import clocks
from autokg.base.processes import Descendants
from autokg.base.text import duration

INTERRUPTED = "the run was interrupted"

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_TICK_SECONDS = 0.1
_LINGER_SECONDS = 10
_LONGEST_LINE = 16 << 20
_NOTE_SECONDS = 0.5
# Far more than a day's work prints. A program that is stuck in a loop of printing is never silent.
_FLOOD_BYTES, _FLOOD_LINES = 1 << 30, 2_000_000


@dataclass
class Watch:
    # These two count only while the machine is awake, and no clock change moves them.
    timeout: float
    inactivity: float
    # The end of the whole run, in seconds since the epoch. From the call's start it is kept by the steady clock.
    deadline: float | None = None
    # Touched by a command that waits for an experiment: such a wait is silent, but no stall.
    heartbeat: Path | None = None
    linger: float = _LINGER_SECONDS
    # When work must stop for the competition's deadline, which goes by the calendar.
    closes: float | None = None
    # Where the agent's processes are listed, in case this one is killed.
    rosters: Path | None = None
    on_tick: Callable[[], None] | None = None


class _Stream:
    """Cuts what comes through a pipe into lines for a reader."""

    def __init__(self, reader: Callable[[str], Iterable[LogEntry]]) -> None:
        self._reader = reader
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[LogEntry]:
        """An empty chunk is the end of the stream."""
        self._rest += chunk
        lines: list[bytearray] = []
        # Splitting at every chunk would go over a long line again and again.
        if b"\n" in chunk:
            *lines, self._rest = self._rest.split(b"\n")
        if self._rest and (not chunk or len(self._rest) > _LONGEST_LINE):
            lines, self._rest = [*lines, self._rest], bytearray()
        return [entry for line in lines for entry in self._reader(line.decode(errors="replace").rstrip("\r"))]


class Supervisor:
    """Takes over this process's signals and children for the length of a call."""

    def __init__(
        self, adapter: Adapter, watch: Watch, show: Callable[[LogEntry], None], spared: Callable[[], Collection[int]]
    ) -> None:
        self._adapter = adapter
        self._watch = watch
        self._show = show
        self._roster = PidFile(watch.rosters or adapter.request.scratch / "rosters")
        self._descendants = Descendants(lambda: [*spared(), self._roster.watchdog.pid])
        self._pipes = selectors.DefaultSelector()
        self._parent = os.getppid()
        self._told_to_stop = self._is_interrupted = False
        self._started = self._heard = self._noted = self._worked = time.monotonic()
        self._beat = self._last_beat()
        self._ends = watch.deadline and watch.deadline - clocks.offset()
        self._bytes = self._lines = 0

    def run(self, argv: list[str], env: dict[str, str], prompt: Path) -> Outcome:
        before = {number: signal.signal(number, self._on_signal) for number in _STOP_SIGNALS}
        try:
            return self._run(argv, env, prompt)
        finally:
            self._pipes.close()
            self._roster.close()
            for number, handler in before.items():
                signal.signal(number, handler)

    def _run(self, argv: list[str], env: dict[str, str], prompt: Path) -> Outcome:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(self._adapter.escape(prompt.read_bytes()))
            stdin.seek(0)
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                cwd=self._adapter.request.workspace.root, env=env, start_new_session=True, preexec_fn=self._roster.add_self,
            )  # fmt: skip
        assert process.stdout and process.stderr
        self._pipes.register(process.stdout, selectors.EVENT_READ, _Stream(self._adapter.read))
        self._pipes.register(process.stderr, selectors.EVENT_READ, _Stream(self._adapter.read_error))
        verdict = None
        try:
            while verdict is None and not _has_ended(process):
                if self._pipes.get_map():
                    self._pump(_TICK_SECONDS)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_TICK_SECONDS)
                verdict = self._verdict()
        finally:
            self._descendants.end()
        # The worker is spared and could hold a pipe open, so this reads what is there without waiting for the end.
        give_up = time.monotonic() + 2
        while self._pump(0) and time.monotonic() < give_up:
            pass
        return verdict or self._adapter.outcome(process.returncode)

    def _on_signal(self, number: int, _: object) -> None:
        self._told_to_stop = True
        self._is_interrupted |= number == signal.SIGINT

    def _pump(self, seconds: float) -> bool:
        ready = self._pipes.select(seconds)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                self._pipes.unregister(key.fileobj)
            self._bytes, self._lines = self._bytes + len(chunk), self._lines + chunk.count(b"\n")
            entries = key.data.feed(chunk)
            if entries or not self._adapter.idling:
                self._heard = time.monotonic()
            for entry in entries:
                self._show(entry)
        return bool(ready)

    def _verdict(self) -> Outcome | None:
        """The reason to end the call now, if there is one."""
        now, watch = time.monotonic(), self._watch
        if now - self._noted > _NOTE_SECONDS:
            self._noted = now
            self._roster.add(self._descendants.note())
        if watch.on_tick:
            watch.on_tick()
        if (beat := self._last_beat()) != self._beat:
            self._beat, self._heard = beat, now
        if self._told_to_stop or os.getppid() != self._parent:
            return Outcome("stopped", INTERRUPTED if self._is_interrupted else "the run was stopped")
        if (self._ends and clocks.steady() > self._ends) or (watch.closes and time.time() > watch.closes):
            return Outcome("stopped", "the run's time is up")
        if self._adapter.hopeless:
            return self._adapter.hopeless
        if self._bytes > _FLOOD_BYTES or self._lines > _FLOOD_LINES:
            return Outcome("crashed", f"it flooded its output with {self._lines:,} lines ({self._bytes >> 20:,} MB)")
        # Not counted from the last output: a program may go on complaining for ever after its final event.
        if not self._adapter.finished:
            self._worked = now
        elif now - self._worked > min(watch.linger, watch.inactivity):
            return self._adapter.outcome(0)
        if now - self._started > watch.timeout:
            return Outcome("timed_out", f"it ran past agent.timeout_minutes ({duration(watch.timeout)})")
        if now - self._heard > watch.inactivity:
            return Outcome("stalled", f"it was silent for agent.inactivity_minutes ({duration(watch.inactivity)})")
        return None

    def _last_beat(self) -> int:
        try:
            return self._watch.heartbeat.stat().st_mtime_ns if self._watch.heartbeat else 0
        except OSError:
            return 0


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Also reaps adopted orphans, which would pile up as zombies during a long call."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == process.pid:
                process.returncode = os.waitstatus_to_exitcode(ended[1])
    return process.returncode is not None
