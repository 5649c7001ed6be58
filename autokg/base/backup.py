"""A workspace's backup: a folder under $AUTOKG_HOME/safe/ with a copy of each state file, out of the agents' way.

Every write of a state file by autokg updates its copy too. So a file that differs from its copy was changed by someone
else, and `loop/recovery/` can restore it without undoing what the user's commands did meanwhile.

    workspace    the path of the workspace that it belongs to
    open         exists during an agent call, and names its prompt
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
_AT_THE_TOP = ("competition.json", "leaderboard.json", "master_comments.json", "controls.json")
_FOLDERS = ("tasks", "folds")
# The agent writes the first, and the second is an index that can be rebuilt.
_NOT_KEPT = ("status.json", "ledger.json")
# For a terminal whose AUTOKG_HOME is not the run's, and for a workspace that has been moved.
_POINTER = f"{_STATE}/safe"


class Backup:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / "state"
        self.open = folder / "open"

    @property
    def owner(self) -> Path | None:
        return _path_in(self.folder / "workspace")

    @classmethod
    def of(cls, root: Path) -> "Backup | None":
        if (pointed := _path_in(root / _POINTER)) and cls(pointed).owner == root:
            return cls(pointed)
        # An agent may have deleted the pointer. The prompt tells this workspace from a new one in the same place.
        usual = cls(_usual_place(root))
        prompt = _path_in(usual.open)
        is_same = prompt and ((root / prompt).exists() or not (root / "rounds").exists())
        return usual if is_same and usual.owner == root else None

    @classmethod
    def claim(cls, root: Path) -> "Backup":
        """Find or create the backup. A moved workspace keeps its backup, and a copied one gets a new one."""
        store = cls.of(root)
        if store is None:
            store, pointed = cls(_usual_place(root)), _path_in(root / _POINTER)
            shutil.rmtree(store.folder, ignore_errors=True)
            store.folder.parent.mkdir(parents=True, exist_ok=True)
            if pointed and pointed.parent == store.folder.parent and cls(pointed).is_abandoned():
                pointed.rename(store.folder)
        store.bind(root)
        return store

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
    """The names of the state files in a workspace, or in a backup's `state`."""
    names = {name for name in _AT_THE_TOP if os.path.lexists(root / name)}
    names |= {path.relative_to(root).as_posix() for path in root.glob("clones/*/*.json") if path.name in _AT_THE_TOP}
    for folder in (_STATE, *(f"{_STATE}/{name}" for name in _FOLDERS)):
        with suppress(OSError):
            names |= {f"{folder}/{name}" for name in os.listdir(root / folder) if _root_of(root / folder / name)}
    return names


def trusted_copy(path: Path) -> Path | None:
    """A state file's backup copy during an agent call, when the file itself may be damaged. Otherwise None."""
    store, copy = _copy_of(path) or (None, None)
    return copy if store and copy and store.open.exists() and copy.exists() else None


def replace(draft: Path, path: Path) -> None:
    """Atomically replace a file with a draft. A state file's backup copy is replaced too."""
    found = _copy_of(path)
    if found is None:
        draft.replace(path)
        return
    store, kept = found
    with store.locked():
        try:
            copy(draft, kept)
        except OSError:
            # Between calls, the next call syncs the copy. During one, the change would be blamed on the agent.
            if store.open.exists():
                raise
        draft.replace(path)


def copy(source: Path, target: Path, *, durably: bool = True) -> None:
    """Copy atomically and keep the mtime, so that an unchanged pair can be recognised without reading it."""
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


def _copy_of(path: Path) -> tuple[Backup, Path] | None:
    root = _root_of(path)
    store = root and Backup.of(root)
    return (store, store.state / path.relative_to(root)) if root and store else None


def _root_of(path: Path) -> Path | None:
    """The workspace of which this is a state file, if it is one."""
    folder = path.parent
    if path.name.startswith("."):
        return None
    if folder.name == _STATE:
        return folder.parent if path.suffix == ".json" and path.name not in _NOT_KEPT else None
    if folder.name in _FOLDERS and folder.parent.name == _STATE:
        return folder.parent.parent
    if path.name not in _AT_THE_TOP:
        return None
    is_of_a_clone = folder.parent.name == "clones" and (folder.parent.parent / _STATE).is_dir()
    return folder.parent.parent if is_of_a_clone else folder


def _usual_place(root: Path) -> Path:
    return home() / "safe" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def _path_in(note: Path) -> Path | None:
    with suppress(OSError):
        text = note.read_bytes()
        return Path(os.fsdecode(text)) if 0 < len(text) < 4096 and b"\0" not in text else None
    return None
