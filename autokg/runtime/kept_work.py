"""Keeps an experiment's own slow `task.cache` calls for later experiments, until a file that they read changes.

Scored folds and replays keep theirs apart. So a replay is never given what a process with its labels has computed.
"""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from autokg.base import statefile

T = TypeVar("T")

# Quicker work is not worth the disk.
LEAST_SECONDS = 2.0
_MOST_BYTES = 2 << 30
_SUFFIX = ".kept"
_CODE = (".py", ".pyc", ".so")
# For each call that is under way, the files that it has read.
_watchers: list[set[str]] = []


class KeptWork:
    def __init__(self, cache_dir: Path, scope: str, folder: Path, on_path: Callable[[Path], object] | None) -> None:
        """Only equal scopes share work. `folder` is the experiment's, and `on_path` hears what a reused call read."""
        self._cache_dir, self._scope, self._on_path = cache_dir, scope, on_path
        self._root, self._folder = folder.parent.parent, folder
        # What the reused calls took when they were computed.
        self.seconds_saved = 0.0

    def path(self, key: str) -> Path:
        return self._cache_dir / (hashlib.sha256(f"{self._scope} {key}".encode()).hexdigest()[:24] + _SUFFIX)

    def get(self, key: str, work: Callable[[], T]) -> T:
        path = self.path(key)
        # Unpickling raises anything, as when this experiment lacks one of the result's classes.
        with suppress(Exception), path.open("rb") as file:
            seconds, stamps = pickle.load(file)
            if all(_stamp(self._root / name) == stamp for name, stamp in stamps.items()):
                value = pickle.load(file)
                self._note_reuse(path, seconds, list(stamps))
                return value
        began = time.monotonic()
        with _watching() as read:
            value = work()
        if (seconds := time.monotonic() - began) >= LEAST_SECONDS:
            self._keep(path, seconds, read, value)
        return value

    def _note_reuse(self, path: Path, seconds: float, names: list[str]) -> None:
        for name in names if self._on_path else ():
            assert self._on_path
            self._on_path((self._root / name).resolve())
        self.seconds_saved += seconds
        with suppress(OSError):
            path.touch()

    def _keep(self, path: Path, seconds: float, read: set[str], value: Any) -> None:
        skipped = ("/proc", "/sys", "/dev", sys.prefix, sys.base_prefix, self._cache_dir, self._folder)
        prefixes = tuple(f"{folder}/" for folder in skipped)
        files = (name for name in read if not f"{name}/".startswith(prefixes) and not name.endswith(_CODE))
        # Relative to the workspace, since a replay's copy of it lies elsewhere each time.
        stamps = {name.removeprefix(f"{self._root}/"): _stamp(Path(name)) for name in files}
        with suppress(OSError):
            with statefile.replacing(path) as draft, draft.open("wb") as file:
                pickle.dump((seconds, stamps), file)
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
            total = 0
            for kept in sorted(self._cache_dir.glob(f"[!.]*{_SUFFIX}"), key=lambda one: -one.stat().st_mtime):
                total += kept.stat().st_size
                if total > _MOST_BYTES and kept != path:
                    kept.unlink()


def note_read(path: str | bytes | os.PathLike[str]) -> None:
    for read in _watchers:
        read.add(os.path.abspath(os.fsdecode(path)))


@contextmanager
def _watching() -> Iterator[set[str]]:
    _install_hook()
    _watchers.append(set())
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


@cache
def _install_hook() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if _watchers and event in ("open", "os.listdir", "os.scandir"):
            is_written = event == "open" and (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR)
            if not is_written and isinstance(arguments[0], str | bytes | os.PathLike):
                note_read(arguments[0])

    sys.addaudithook(on_event)


def _stamp(path: Path) -> tuple[int, int] | None:
    return found[1:] if (found := statefile.stamp(path)) else None
