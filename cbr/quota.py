"""The daily submission limit of one competition, shared by all workspaces.

It combines two counts: the slots that were claimed on this machine, and what the host last said, which also covers
teammates and uploads by hand. Either may lag behind the other, so the higher one applies. A day is a UTC day.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cbr import files

DAY = 86_400


@dataclass
class _Report:
    at: float
    used: int
    allowed: int


@dataclass
class _Day:
    number: int
    # When each slot was claimed, by the key of what was sent in it.
    claims: dict[str, float] = field(default_factory=dict)
    report: _Report | None = None


class Quota:
    def __init__(self, home: Path, competition: str) -> None:
        self.path = home / "quota" / f"{re.sub(r'[^a-z0-9-]', '_', competition.lower())}.json"

    def left(self, limit: int, at_least_used: int = 0) -> int:
        """The slots that remain today. It needs neither the lock nor the host."""
        day = self._today()
        used, report = max(len(day.claims), at_least_used), day.report
        if report is None:
            return max(0, limit - used)
        used = max(used, report.used + sum(at >= report.at for at in day.claims.values()))
        return max(0, min(limit - used, report.allowed - (used - report.used)))

    def report_age(self) -> float:
        """Seconds since the host gave today's counts. A whole day if it has not."""
        report = self._today().report
        return time.time() - report.at if report else DAY

    def claim_age(self, key: str) -> float:
        """Seconds since any workspace claimed a slot of today for this key. A whole day if none has."""
        return time.time() - self._today().claims.get(key, time.time() - DAY)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold this from counting the slots until the submission is made, and for every change."""
        with files.locked(self.path.with_suffix(".lock")):
            yield

    def report(self, asked_at: float, used: int, allowed: int) -> None:
        """Note the host's own counts. Those asked for before midnight say nothing of the new day."""
        day = self._today()
        if asked_at // DAY == day.number:
            day.report = _Report(asked_at, used, allowed)
            self._write(day)

    def claim(self, key: str) -> None:
        day = self._today()
        day.claims[key] = time.time()
        self._write(day)

    def release(self, key: str) -> None:
        """Give back a slot whose submission never arrived, or was not counted."""
        day = self._today()
        if day.claims.pop(key, None) is not None:
            self._write(day)

    def _today(self) -> _Day:
        """A damaged file counts as empty, since the host is asked again before anything is sent."""
        today = int(time.time() // DAY)
        with suppress(FileNotFoundError, ValueError):
            day = files.build(_Day, files.parse(self.path.read_bytes(), self.path))
            if day.number == today:
                return day
        return _Day(today)

    def _write(self, day: _Day) -> None:
        files.write(self.path, files.encode(asdict(day)))
