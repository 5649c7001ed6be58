"""A workspace's backup: a folder under $AUTOKG_HOME/safe/ with a copy of each state file, out of the agents' way.

Every write of a state file by autokg updates its copy too. So a file that differs from its copy was changed by someone
else, and `loop/recovery/` can restore it without undoing what the user's commands did meanwhile.

    workspace    the path of the workspace that it belongs to
    bound        the mtime that the workspace's pointer to this folder was last given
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
# The supervisor's heartbeat is ten a second. A change made this long after the last one is the user's.
_HEARTBEAT_GRACE_SECONDS = 0.5


class Backup:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / "state"
        self.open = folder / "open"
        self.rosters = folder / "rosters"
        self._bound = folder / "bound"

    @property
    def owner(self) -> Path | None:
        return _path_in(self.folder / "workspace")

    @property
    def call_end(self) -> float:
        """When the open call was last alive, or long ago if there is none."""
        return (_mtime(self.open) or 0) / 1e9 + _HEARTBEAT_GRACE_SECONDS

    @classmethod
    def of(cls, root: Path) -> "Backup | None":
        if (pointed := _path_in(root / _POINTER)) and (cls(pointed).owner == root or cls(pointed).is_abandoned()):
            return None if cls(pointed).is_superseded(root) else cls(pointed)
        # An agent may have deleted the pointer. The prompt tells this workspace from a new one in the same place.
        usual = cls(_usual_place(root))
        prompt = _path_in(usual.open)
        is_same = prompt and ((root / prompt).exists() or not (root / "rounds").exists())
        return usual if is_same and usual.owner == root and not usual.is_superseded(root) else None

    @classmethod
    def claim(cls, root: Path) -> "Backup":
        """Find or create the backup. A moved workspace keeps its backup, and a copied or restored one starts anew."""
        found, store = cls.of(root), cls(_usual_place(root))
        if found and found.owner == root:
            store = found
        elif found and found.folder.parent == store.folder.parent:
            shutil.rmtree(store.folder, ignore_errors=True)
            found.folder.rename(store.folder)
        else:
            # An agent of the workspace that was here before may still have to be ended.
            for path in set(store.folder.glob("*")) - {store.rosters}:
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
        store.bind(root)
        return store

    def bind(self, root: Path) -> None:
        """Each time, the pointer gets a new mtime, which no earlier copy of the workspace has."""
        if self.owner != root:
            write_path(self.folder / "workspace", root)
        self._bound.unlink(missing_ok=True)
        write_path(root / _POINTER, self.folder)
        write_path(self._bound, Path(str(_mtime(root / _POINTER))))

    def is_superseded(self, root: Path) -> bool:
        """Whether `root` now holds another workspace, or an earlier copy of this one."""
        pointer = root / _POINTER
        found, pointed, bound = _mtime(pointer), _path_in(pointer), str(_path_in(self._bound))
        if found is None or pointed is None or not pointed.is_absolute():
            return (root / _STATE / "tasks/current.json").exists() and not any((root / "rounds").glob("*"))
        # While `bind` is at work, the two cannot be compared.
        if not bound.isdecimal() or found != _mtime(pointer):
            return False
        # A pointer that was only rewritten during a call, as by `git reset`, is the agent's doing.
        return pointed != self.folder or found < int(bound) or (found > int(bound) and found / 1e9 > self.call_end)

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


def _mtime(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


def _path_in(note: Path) -> Path | None:
    with suppress(OSError):
        text = note.read_bytes()
        return Path(os.fsdecode(text)) if 0 < len(text) < 4096 and b"\0" not in text else None
    return None
