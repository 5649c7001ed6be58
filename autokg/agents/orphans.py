"""Ends an agent whose supervisor was killed, so that nothing goes on spending.

During a call, a roster lists the agent's processes, and a warden waits on a pipe from the supervisor. If the pipe
breaks, the warden runs this module. If the warden was killed too, the next run finds the roster. A process is known by
its id and the moment of its birth, so one that has only inherited an id is left alone.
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
_PATIENCE_SECONDS = 5
# The roster notes this often that the call is going. No id comes round again within the longer time after that.
_PULSE_SECONDS, _SURE_SECONDS = 5, 30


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
        """For the agent's own process, before it becomes the agent: so there is no moment at which it is unlisted."""
        self.add([os.getpid()])

    def add(self, pids: Iterable[int]) -> None:
        if time.monotonic() - self._pulse > _PULSE_SECONDS:
            self._pulse = time.monotonic()
            with suppress(OSError):
                self._file.write(f"pulse {_moment(clocks.steady() if _IS_LINUX else time.time())}\n".encode())
        for pid in pids:
            with suppress(OSError):
                # A listed process's whole session is ended, and the supervisor's holds the user's shell.
                if os.getsid(pid) != self._session and (line := f"{pid} {start_time(pid)}\n") not in self._lines:
                    self._lines.add(line)
                    self._file.write(line.encode())

    def close(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)
        self.watchdog.communicate(b"\n")


def start_time(pid: int) -> str:
    """Empty where there is no such process. Linux's own count is used, since no clock change moves it."""
    with suppress(OSError, psutil.Error):
        if not _IS_LINUX:
            return _moment(psutil.Process(pid).create_time())
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return _moment(int(ticks) / os.sysconf("SC_CLK_TCK"))
    return ""


def end_all(folder: Path) -> int:
    """End what killed runs have left. Returns how many processes that was."""
    return sum(end(path) for path in sorted(folder.glob("*")))


def end(roster: Path) -> int:
    lines = []
    with suppress(OSError):
        lines = re.findall(r"(?m)^(\d+|pulse) ([\w-]*/\d+\.\d+)$", roster.read_text(errors="replace"))
    listed = [(int(pid), born) for pid, born in lines if pid != "pulse"]
    sessions = {_session(pid) for pid, born in listed if start_time(pid) == born}
    if listed and not start_time(agent := listed[0][0]):
        # The agent has ended. Its session is still its own if someone in it was born while the call was going.
        boot, began = _parts(listed[0][1])
        last = max(_parts(moment)[1] for _, moment in lines) + _SURE_SECONDS
        births = (_parts(start_time(pid)) for pid in psutil.pids() if _session(pid) == agent)
        if any(other == boot and began <= born <= last for other, born in births):
            sessions.add(agent)
    ended: set[psutil.Process] = set()
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while (alive := _family(sessions)) and time.monotonic() < give_up:
        sessions |= {_session(process.pid) for process in alive}
        processes.send(alive)
        ended |= alive
        time.sleep(0.02)
    roster.unlink(missing_ok=True)
    return len(ended)


def _moment(seconds: float) -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip() if _IS_LINUX else ""
    return f"{boot}/{seconds:.6f}"


def _parts(moment: str) -> tuple[str, float]:
    boot, _, seconds = moment.partition("/")
    return boot, float(seconds or 0)


def _family(sessions: set[int]) -> set[psutil.Process]:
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
