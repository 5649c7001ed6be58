"""Kills an agent whose supervisor was killed, so that it stops spending.

During a call, a pid file lists the agent's processes, and a watchdog waits on a pipe from the supervisor. If the pipe
breaks, the watchdog runs this module. If the watchdog was killed too, the next run finds the pid file. A process is
identified by its pid and its start time, so one that has only reused a pid is left alone.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from autokg.base import clocks, processes
from autokg.base.secrets import environment_without_secrets

_IS_LINUX = sys.platform == "linux"
_TIMEOUT_SECONDS = 5
# The pid file gets a timestamp at the first interval. A pid is assumed not to be reused within the second.
_PULSE_SECONDS, _NO_REUSE_SECONDS = 5, 30


class PidFile:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{os.getpid()}-{time.time_ns()}"
        self._file = self._path.open("ab", buffering=0)
        self._session = os.getsid(0)
        self._lines: set[str] = set()
        self._pulse = time.monotonic()
        # A shell, since starting Python for each call would cost more than a quick call does.
        self.watchdog = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r word || exec "$@"', "sh", sys.executable, "-P", "-m", __name__, self._path],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env=environment_without_secrets(), start_new_session=True,
        )  # fmt: skip

    def add_self(self) -> None:
        """Called in the agent's process before exec, so that it is never unlisted."""
        self.add([os.getpid()])

    def add(self, pids: Iterable[int]) -> None:
        if time.monotonic() - self._pulse > _PULSE_SECONDS:
            self._pulse = time.monotonic()
            with suppress(OSError):
                self._file.write(f"pulse {_timestamp(clocks.steady() if _IS_LINUX else time.time())}\n".encode())
        for pid in pids:
            with suppress(OSError):
                # A listed process's whole session is killed, and the supervisor's session holds the user's shell.
                if os.getsid(pid) != self._session and (line := f"{pid} {start_time(pid)}\n") not in self._lines:
                    self._lines.add(line)
                    self._file.write(line.encode())

    def close(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)
        self.watchdog.communicate(b"\n")


def start_time(pid: int) -> str:
    """The boot id and the process's start time, or "" if it is gone. On Linux no clock change moves it."""
    with suppress(OSError, psutil.Error):
        if not _IS_LINUX:
            return _timestamp(psutil.Process(pid).create_time())
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return _timestamp(int(ticks) / os.sysconf("SC_CLK_TCK"))
    return ""


def end_all(folder: Path) -> int:
    """Kill what killed runs have left behind. Returns the number of processes."""
    return sum(end(path) for path in sorted(folder.glob("*")))


def end(pid_file: Path) -> int:
    lines = []
    with suppress(OSError):
        lines = re.findall(r"(?m)^(\d+|pulse) ([\w-]*/\d+\.\d+)$", pid_file.read_text(errors="replace"))
    listed = [(int(pid), started) for pid, started in lines if pid != "pulse"]
    sessions = {_session(pid) for pid, started in listed if start_time(pid) == started}
    if listed and not start_time(agent := listed[0][0]):
        # The agent has exited. The session id is still its own if a member started during the call.
        boot, began = _parse(listed[0][1])
        last = max(_parse(timestamp)[1] for _, timestamp in lines) + _NO_REUSE_SECONDS
        starts = (_parse(start_time(pid)) for pid in psutil.pids() if _session(pid) == agent)
        if any(other == boot and began <= started <= last for other, started in starts):
            sessions.add(agent)
    ended: set[psutil.Process] = set()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (alive := _session_trees(sessions)) and time.monotonic() < deadline:
        sessions |= {_session(process.pid) for process in alive}
        processes.send(alive)
        ended |= alive
        time.sleep(0.02)
    pid_file.unlink(missing_ok=True)
    return len(ended)


def _timestamp(seconds: float) -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip() if _IS_LINUX else ""
    return f"{boot}/{seconds:.6f}"


def _parse(timestamp: str) -> tuple[str, float]:
    boot, _, seconds = timestamp.partition("/")
    return boot, float(seconds or 0)


def _session_trees(sessions: set[int]) -> set[psutil.Process]:
    sessions = sessions - {0, os.getsid(0)}
    members = [pid for pid in psutil.pids() if _session(pid) in sessions] if sessions else []
    return {process for pid in members for process in processes.tree(pid) if _is_alive(process)}


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _session(pid: int) -> int:
    with suppress(OSError, OverflowError):
        return os.getsid(pid)
    return 0


if __name__ == "__main__":
    end(Path(sys.argv[1]))
