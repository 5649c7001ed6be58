"""How much memory there is: the machine's, or the container's where that is less."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which version 2 leaves empty: the limit, the use, and the part of it that is only cache.
_NAMES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def total() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _containers())])


def available() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _containers())])


def _containers() -> Iterator[tuple[int, int]]:
    """The limit and the use of each control group that this process is in, or below."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _NAMES:
                continue
            limit, use, cache = _NAMES[controller]
            place = Path(path.lstrip("/"))
            for folder in (_GROUPS / controller / above for above in (place, *place.parents)):
                # A group that is not mounted here has no files, and one with no limit says "max".
                with suppress(OSError, ValueError):
                    most = int((folder / limit).read_text())
                    counts = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                    cached = int(counts.get(cache, 0)) + int(counts.get(cache.replace("inactive", "active"), 0))
                    yield most, int((folder / use).read_text()) - cached
