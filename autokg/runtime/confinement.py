"""Keeps a fold of a task file to its inputs, its own train items' label files and the shared files.

This stops mistakes in every run. It sees only what Python opens; a replay runs where the other files do not exist.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from numpy import ndarray

from autokg.contest.dataset import Dataset
from autokg.contest.items import cutting
from autokg.contest.items import folder as layout

_EVENTS = {"open", "os.listdir", "os.scandir"}


class Confinement:
    def __init__(self, data: Dataset, fitted: ndarray, validated: ndarray) -> None:
        frozen, folder = data.competition.task_file, data.files.folder.absolute()
        self._validation, self._time = data.train.iloc[validated], frozen.time if frozen else None
        self.cuts = {str(folder / one.name): one for one in (frozen.cut if frozen else ())}
        self.own_items = data.numbers(data.train)[fitted] if frozen else fitted
        self._own = {str(folder / name) for name in label_files(data, fitted)}
        self._reasons: dict[str, str] = {}
        self._is_lifted = False
        if frozen and data.competition.traits.is_validated:
            given = "Use the `train` and `test` that the fold is given, and task.path for the files that they name"
            closed = (folder.with_name("raw"), folder / layout.TRAIN, folder / layout.REFEREE, folder / layout.LABELS)
            self._reasons = dict.fromkeys(map(str, closed), f"it may hold the validation items' labels. {given}")
            self._reasons |= dict.fromkeys(self.cuts, "it is cut for each fold. Read it with task.table")

    def begin(self) -> None:
        """For the rest of this process."""
        if self._reasons:
            sys.addaudithook(self._on_audit_event)

    def require(self, path: str | Path) -> None:
        name = os.path.abspath(path)
        for closed, reason in () if self._is_lifted else self._reasons.items():
            if f"{name}/".startswith(f"{closed}/") and self._own.isdisjoint(map(str, (name, *Path(name).parents))):
                raise PermissionError(f"a fold may not read {os.path.relpath(name)}: {reason}")

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """For the runtime's own reading."""
        before, self._is_lifted = self._is_lifted, True
        try:
            yield
        finally:
            self._is_lifted = before

    def is_cut(self, path: Path) -> bool:
        return os.path.abspath(path) in self.cuts

    def cut(self, path: Path, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a shared table that this fold may see."""
        return table[self.visible(path, table)].reset_index(drop=True)

    def visible(self, path: Path, table: pd.DataFrame) -> ndarray:
        return cutting.visible(self.cuts[os.path.abspath(path)], table, self._validation, self._time)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and isinstance(arguments[0], str | bytes | os.PathLike):
            self.require(os.fsdecode(arguments[0]))


def label_files(data: Dataset, rows: ndarray) -> list[str]:
    """What these train rows name beyond their inputs, as paths in the items folder."""
    frozen = data.competition.task_file
    names = [name for name in (frozen.file_columns if frozen else ()) if name in data.train and name not in data.test]
    return layout.files_in(data.train[names].iloc[rows])
