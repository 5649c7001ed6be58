"""The clock by which a run's lengths of time are measured. Nobody can set it, and it goes on while a laptop sleeps."""

import time

# Linux's monotonic clock stands still during sleep, and macOS's does not.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady() -> float:
    return time.clock_gettime(_STEADY)


def offset() -> float:
    """How far the calendar's clock is ahead of the steady one. It changes only when that clock is set."""
    return time.time() - steady()
