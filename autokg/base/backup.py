"""A workspace's safe: a folder under $AUTOKG_HOME/safe/ with a copy of its state, where no careless agent looks.

Whatever autokg writes to a state file goes to the copy too. So a file that differs from its copy was changed by hand,
and `agents/guard/` can put it back without undoing what the user's commands did meanwhile.

    workspace    the path of the workspace that it belongs to
    open         there during an agent's call, whose prompt it names
    state/       the copies, laid out as in the workspace
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autokg.base.home import home

_STATE = ".autokg"
_AT_THE_TOP = ("competition.json", "leaderboard.json", "master_comments.json")
_FOLDERS = ("tasks", "folds")
# The agent's own answer, and an index.
_NOT_KEPT = ("status.json", "ledger.json")
# For a terminal whose AUTOKG_HOME is not the run's, and for a workspace that has been moved.
_POINTER = f"{_STATE}/safe"


class Safe:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / "state"
        self.open = folder / "open"

    @property
    def owner(self) -> Path | None:
        return _path_in(self.folder / "workspace")

    @classmethod
    def of(cls, root: Path) -> "Safe | None":
        if (pointed := _path_in(root / _POINTER)) and cls(pointed).owner == root:
            return cls(pointed)
        # An agent may have deleted the pointer. The prompt tells this workspace from a new one in the same place.
        usual = cls(_usual_place(root))
        prompt = _path_in(usual.open)
        is_same = prompt and ((root / prompt).exists() or not (root / "rounds").exists())
        return usual if is_same and usual.owner == root else None

    @classmethod
    def claim(cls, root: Path) -> "Safe":
        """The workspace's safe, made if need be. One that was moved takes its safe along, and a copy gets a new one."""
        safe = cls.of(root)
        if safe is None:
            safe, pointed = cls(_usual_place(root)), _path_in(root / _POINTER)
            shutil.rmtree(safe.folder, ignore_errors=True)
            safe.folder.parent.mkdir(parents=True, exist_ok=True)
            if pointed and pointed.parent == safe.folder.parent and cls(pointed).is_abandoned():
                pointed.rename(safe.folder)
        safe.bind(root)
        return safe

    def bind(self, root: Path) -> None:
        for note, path in ((self.folder / "workspace", root), (root / _POINTER, self.folder)):
            if _path_in(note) != path:
                write_path(note, path)

    def is_abandoned(self) -> bool:
        return self.owner is not None and not self.owner.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this to change a file and its copy, or to compare them. It is not re-entrant."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def kept_names(root: Path) -> set[str]:
    """The state files that are there, in a workspace or in a safe's `state`."""
    names = {name for name in _AT_THE_TOP if os.path.lexists(root / name)}
    for folder in (_STATE, *(f"{_STATE}/{name}" for name in _FOLDERS)):
        with suppress(OSError):
            names |= {f"{folder}/{name}" for name in os.listdir(root / folder) if _root_of(root / folder / name)}
    return names


def stand_in(path: Path) -> Path | None:
    """During a call, the copy of a state file, which unlike the file is as autokg last wrote it."""
    safe, copy = _copy_of(path) or (None, None)
    return copy if safe and copy and safe.open.exists() and copy.exists() else None


def replace(draft: Path, path: Path) -> None:
    """Put a finished draft in the place of a file and, if that is a state file, of its copy."""
    found = _copy_of(path)
    if found is None:
        draft.replace(path)
        return
    safe, kept = found
    with safe.locked():
        try:
            copy(draft, kept)
        except OSError:
            # Outside a call the next one's start catches up. Inside, the change would be taken for the agent's.
            if safe.open.exists():
                raise
        draft.replace(path)


def copy(source: Path, target: Path, *, durably: bool = True) -> None:
    """Whole or not at all, and with the time of the last change, by which an unchanged pair is known unread."""
    with _drafted(target) as draft:
        shutil.copyfile(source, draft)
        changed = source.stat().st_mtime_ns
        os.utime(draft, ns=(changed, changed))
        if durably:
            flush(draft)


def write_path(note: Path, path: Path) -> None:
    with _drafted(note) as draft:
        draft.write_bytes(os.fsencode(path))
        flush(draft)


def flush(path: Path) -> None:
    """Without this, a power cut just after a rename can leave an empty file."""
    with path.open("rb") as written:
        os.fsync(written.fileno())


@contextmanager
def _drafted(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.getpid()}.copy")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_of(path: Path) -> tuple[Safe, Path] | None:
    root = _root_of(path)
    safe = root and Safe.of(root)
    return (safe, safe.state / path.relative_to(root)) if root and safe else None


def _root_of(path: Path) -> Path | None:
    """The workspace of which this is a state file, if it is one."""
    folder = path.parent
    if path.name.startswith("."):
        return None
    if folder.name == _STATE:
        return folder.parent if path.suffix == ".json" and path.name not in _NOT_KEPT else None
    if folder.name in _FOLDERS and folder.parent.name == _STATE:
        return folder.parent.parent
    return folder if path.name in _AT_THE_TOP else None


def _usual_place(root: Path) -> Path:
    return home() / "safe" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def _path_in(note: Path) -> Path | None:
    with suppress(OSError):
        text = note.read_bytes()
        return Path(os.fsdecode(text)) if 0 < len(text) < 4096 and b"\0" not in text else None
    return None
