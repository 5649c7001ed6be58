"""The one probe of the machine: cores, memory, GPUs and disk. A container's limits count where they are lower."""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([usable, *_cpu_quotas()])


def memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _memory_limits())])


def gpus() -> list[str]:
    """The usable NVIDIA devices, as CUDA_VISIBLE_DEVICES spells them. Asking CUDA itself would break later forks."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(_installed_gpus())
    # CUDA reads the list only as far as its first entry that is no device.
    names = takewhile(lambda name: name and not name.startswith("-"), map(str.strip, chosen.split(",")))
    return list(dict.fromkeys(name for name in names if name.isdecimal() or name.startswith(("GPU-", "MIG-"))))


def describe_gpu(device: str) -> str:
    return _installed_gpus().get(device) or device


def free_disk(folder: Path) -> float:
    with suppress(OSError):
        return shutil.disk_usage(folder).free
    return math.inf


@cache
def _installed_gpus() -> dict[str, str]:
    """Each one's model and memory, by its index."""
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=index,name,memory.total", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        rows = (line.partition(",") for line in listed.splitlines())
        return {index: rest.strip() for index, _, rest in rows if index.isdecimal()}
    return {}


def _cpu_quotas() -> Iterator[int]:
    for folder, is_v1 in _control_groups("cpu"):
        # A group that is not mounted here has no files, and one with no limit says "max" or -1.
        with suppress(OSError, ValueError):
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_v1 else ("cpu.max",)
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each group's limit, and its use less the page cache."""
    for folder, is_v1 in _control_groups("memory"):
        limit, use, prefix = ("limit_in_bytes", "usage_in_bytes", "total_") if is_v1 else ("max", "current", "")
        with suppress(OSError, ValueError):
            most, used = (int((folder / f"memory.{name}").read_text()) for name in (limit, use))
            counts = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
            yield most, used - sum(int(counts.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))


def _control_groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """The folder of each cgroup that this process is in or below, and whether that is of version 1."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                place = Path(path.lstrip("/"))
                yield from ((_GROUPS / controllers / above, bool(controllers)) for above in (place, *place.parents))
