"""File operations for backing up and restoring."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from autokg.base import backup
from autokg.base.workspace import Workspace

_QUARANTINE = ".autokg/damaged"

_LARGEST_COPY = 16 << 20

# A file's size and mtime.
Stamp = tuple[int, int]


def stamp(path: str | Path) -> Stamp | None:
    """A regular file's size and mtime, or None for anything else."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return (found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def are_same(one: Path, other: Path) -> bool:
    first, second = stamp(one), stamp(other)
    if first is None or second is None or first[0] != second[0]:
        return False
    return first == second or one.read_bytes() == other.read_bytes()


def is_newer(path: Path, moment: float | None) -> bool:
    """Whether the file changed after `moment`, the end of an interrupted call. A restored one has only a new ctime."""
    return moment is not None and bool(stamp(path)) and max(path.stat().st_mtime, path.stat().st_ctime) > moment


def link(source: Path, target: Path) -> None:
    """Hard-link a file, which takes no space and survives deletion. Across disks, a small file is copied."""
    if (found := stamp(source)) is None or found == stamp(target):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        if found[0] <= _LARGEST_COPY:
            backup.copy(source, target, durably=False)


def quarantine(workspace: Workspace, path: Path) -> None:
    """Keep a damaged file in .autokg/damaged/, in case it is the user's work. It replaces an earlier one."""
    if not os.path.lexists(path):
        return
    aside = workspace.root / _QUARANTINE / path.relative_to(workspace.root).as_posix().removeprefix(".autokg/")
    remove(aside)
    aside.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and not path.is_symlink():
        # The file stays until its copy takes its place, so that no reader finds it missing.
        link(path, aside)
    else:
        shutil.move(path, aside)


def discard(workspace: Workspace, path: Path) -> None:
    quarantine(workspace, path)
    path.unlink(missing_ok=True)


def restore(workspace: Workspace, copy: Path, path: Path) -> None:
    clear_path(workspace, path)
    quarantine(workspace, path)
    if copy.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(copy.readlink())
    else:
        backup.copy(copy, path)


def clear_path(workspace: Workspace, path: Path) -> None:
    """Rename any file that stands where one of the path's folders should be."""
    for folder in path.relative_to(workspace.root).parents[-2::-1]:
        if os.path.lexists(place := workspace.root / folder) and not place.is_dir():
            place.replace(place.with_name(f"{place.name}.damaged"))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def walk(folder: Path, leave_out: tuple[str, ...] = ()) -> dict[str, Stamp]:
    """The files below a folder, by their paths from it."""
    found = {}
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in leave_out]
        start = place[len(str(folder)) + 1 :]
        for name in names:
            if name not in leave_out and (known := stamp(f"{place}/{name}")):
                found[f"{start}/{name}" if start else name] = known
    return found
