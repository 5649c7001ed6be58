"""Work that one fold does for all. The others wait for its lock, and then read its result from disk."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from autokg.base import statefile

T = TypeVar("T")


@dataclass
class SharedWork:
    # The folder that an experiment's folds share.
    folder: Path
    fold: int

    @property
    def idle_mark(self) -> Path:
        """While this file exists, the fold is waiting, and the worker lends its core to another experiment."""
        return self.folder / f"{self.fold}.idle"

    def agree(self, name: str, find: Callable[[], str]) -> str:
        return self.stored(self.folder / hashlib.sha256(name.encode()).hexdigest()[:24], find)

    def stored(self, path: Path, work: Callable[[], T]) -> T:
        with self.locked(path):
            if not path.exists():
                with statefile.replacing(path) as draft, draft.open("wb") as file:
                    pickle.dump(work(), file, pickle.HIGHEST_PROTOCOL)
        with path.open("rb") as file:
            return pickle.load(file)

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        if statefile.is_locked(lock := path.with_suffix(".lock")):
            self.folder.mkdir(parents=True, exist_ok=True)
            self.idle_mark.touch()
        with statefile.locked(lock):
            self.idle_mark.unlink(missing_ok=True)
            yield
