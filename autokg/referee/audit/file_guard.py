"""The portable guard: an audit hook that logs the files a replay accesses, and denies the forbidden ones.

The hook sees what Python and pyarrow open, and the paths in the commands that Python starts. Other native code
escapes it, which is why bubblewrap is stronger.
"""

import functools
import importlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_NATIVE_READERS = {
    "pyarrow": ("memory_map", "input_stream", "OSFile"),
    "pyarrow.csv": ("read_csv", "open_csv"),
    "pyarrow.dataset": ("dataset",),
    "pyarrow.feather": ("read_table", "read_feather"),
    "pyarrow.json": ("read_json",),
    "pyarrow.parquet": ("read_table", "read_pandas", "ParquetFile", "ParquetDataset"),
}
_LIBRARIES = tuple(f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix))
_UNLOGGED_SUFFIXES = (".py", ".pyc", ".lock", ".jpg", ".jpeg", ".png")


@dataclass
class FileGuard:
    access_log: Path
    # Resolved files and folders. What is allowed may lie inside what is forbidden.
    forbidden: list[str]
    allowed: list[str]
    # Whether to guard pyarrow's readers, which takes time to import.
    native_readers: bool
    # The mirror, whose files are hard links to the workspace's.
    root: Path

    def install(self) -> None:
        self._log = os.open(self.access_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self._seen: set[str] = set()
        for module, names in _NATIVE_READERS.items() if self.native_readers else ():
            for name in names:
                self._patch(importlib.import_module(module), name)
        sys.addaudithook(self._on_audit_event)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR):
                self._unshare(arguments[0])
            if not (arguments[2] or 0) & os.O_WRONLY:
                self._check(arguments[0])
        elif event in ("subprocess.Popen", "os.posix_spawn", "os.exec", "os.system"):
            words = arguments[0 if event == "os.system" else 1]
            words = [words] if isinstance(words, str | bytes | os.PathLike) else words
            for word in map(os.fsdecode, words):
                for path in self.forbidden:
                    if path in word and os.path.isfile(path):
                        self._check(path)
                for part in word.split() if len(word) < 1000 else ():
                    if "/" in part:
                        self._check(part.strip("'\""))

    def _check(self, file: Any) -> None:
        if not isinstance(file, str | bytes | os.PathLike) or os.fsdecode(file).startswith(_LIBRARIES):
            return
        path = str(self.note(Path(os.path.realpath(os.fsdecode(file)))))
        if _is_within(path, self.forbidden) and not _is_within(path, self.allowed):
            raise PermissionError(f"{path} is out of reach during an audit")

    def _unshare(self, file: Any) -> None:
        """Copy on write, so that what a replay writes never reaches the real file."""
        if isinstance(file, str | bytes | os.PathLike):
            path = Path(os.path.abspath(os.fsdecode(file)))
            if path.is_relative_to(self.root) and path.is_file() and (path.is_symlink() or path.stat().st_nlink > 1):
                os.replace(shutil.copyfile(path, f"{path}.{os.getpid()}"), path)

    def note(self, path: Path) -> Path:
        if (name := str(path)) not in self._seen and not name.endswith(_UNLOGGED_SUFFIXES):
            self._seen.add(name)
            os.write(self._log, f"{json.dumps(name)}\n".encode())
        return path

    def _patch(self, module: Any, name: str) -> None:
        original = getattr(module, name)
        if not isinstance(original, type):
            setattr(module, name, self._checking(original, 0))
        # A compiled class cannot be changed, but the module's name for it can stand for a subclass.
        elif name == "OSFile":
            setattr(module, name, type(name, (original,), {"__init__": self._checking(lambda *_, **__: None, 1)}))
        else:
            original.__init__ = self._checking(original.__init__, 1)  # type: ignore[misc]

    def _checking(self, function: Callable[..., Any], position: int) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*arguments: Any, **named: Any) -> Any:
            source = arguments[position] if len(arguments) > position else next(iter(named.values()), None)
            for file in source if isinstance(source, list | tuple) else [source]:
                self._check(file)
            return function(*arguments, **named)

        return checked


def _is_within(path: str, places: list[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)
