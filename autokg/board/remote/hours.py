"""The GPU hours that autokg has used on Kaggle, over all workspaces.

A notebook is booked for its longest possible run before it is pushed, and for its real one once it has ended. So the
booking is also the record that a push may have arrived.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from autokg.base import statefile
from autokg.base.workspace import home

WEEK = 7 * 86_400

# A notebook may wait this long in Kaggle's queue before its time starts.
_LONGEST_QUEUE = 6 * 3600


@dataclass
class Booking:
    at: float
    seconds: float
    status: Literal["asked", "pushed", "ended"] = "asked"

    @property
    def is_open(self) -> bool:
        """Whether it may yet give hours back."""
        return self.status != "ended" and time.time() < self.at + self.seconds + _LONGEST_QUEUE


def read() -> dict[str, Booking]:
    """By the notebook's name."""
    return {name: Booking(**one) for name, one in statefile.read(_path(), {}).get("notebooks", {}).items()}


@contextmanager
def changing() -> Iterator[dict[str, Booking]]:
    with statefile.locked(_path().with_suffix(".lock")):
        yield (bookings := read())
        recent = {name: asdict(one) for name, one in bookings.items() if one.at > time.time() - 4 * WEEK}
        statefile.write(_path(), {"notebooks": recent})


def used(bookings: dict[str, Booking], since: float) -> float:
    return sum(one.seconds for one in bookings.values() if one.at + one.seconds > since or one.is_open)


def settle(name: str, seconds: float | None) -> None:
    """For a notebook that has ended. Where its log gives no time, all the time since its push counts."""
    with changing() as bookings:
        if (booking := bookings.get(name)) and booking.status != "ended":
            real = max(0, time.time() - booking.at) if seconds is None else seconds
            bookings[name] = Booking(booking.at, min(real, booking.seconds), "ended")


def _path() -> Path:
    return home() / "quota" / "kaggle-gpu.json"
