"""A task file's code, loaded from the text that is frozen in competition.json."""

import inspect
from contextlib import AbstractContextManager
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.contest import user_code
from autokg.contest.competition import Competition
from autokg.items import Item, Items

_MAX_SETTINGS = 64


class TaskCode:
    def __init__(self, name: str, source: str) -> None:
        self.name = name
        self.module = user_code.load(name, source, Items=Items)

    def has(self, function: str) -> bool:
        return callable(self.get(function))

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self.module, name, default)

    def running(self) -> AbstractContextManager[None]:
        """Whatever is raised inside becomes a `CodeFailed` that names the line."""
        return user_code.contained(self.name, "")

    def call(self, function: str, folders: dict[str, Path], /, *arguments: Any, **knobs: Any) -> Any:
        with self.running():
            return self.get(function)(*arguments, **self._wanted(function, folders), **knobs)

    def for_each(self, function: str, folders: dict[str, Path], table: pd.DataFrame) -> list[Any]:
        """Calls `blank` or `perfect` on each row."""
        wanted, each = self._wanted(function, folders), self.get(function)
        rows = table.to_dict("records") if table.shape[1] else [{}] * len(table)
        with self.running():
            return [each(Item(copied(row)), **wanted) for row in rows]

    @property
    def settings(self) -> list[Json]:
        """Every combination of the KNOBS. The one of their middle values comes first, and is the default."""
        knobs = self.get("KNOBS", {})
        try:
            options = {name: [getattr(one, "item", lambda one=one: one)() for one in knobs[name]] for name in knobs}
            middle = {name: values[(len(values) - 1) // 2] for name, values in options.items()}
        except (TypeError, LookupError):
            raise UserError("KNOBS must give a list of values for each name.", 'Such as {"cut": [0.4, 0.5]}.') from None
        if not all(isinstance(one, str | int | float | None) for values in options.values() for one in values):
            raise UserError("the values of KNOBS must be numbers or text.", "Let `render` make the rest from those.")
        grid = [dict(zip(options, values, strict=True)) for values in product(*options.values())]
        if len(grid) > _MAX_SETTINGS:
            raise UserError(f"KNOBS has {len(grid)} combinations.", f"Keep to {_MAX_SETTINGS}: each one is scored.")
        return sorted(grid, key=lambda setting: setting != middle)

    def _wanted(self, function: str, folders: dict[str, Path]) -> dict[str, Path]:
        """A function gets the folders `raw` and `out` if it has parameters of those names."""
        parameters = inspect.signature(self.get(function)).parameters
        return {name: folder for name, folder in folders.items() if name in parameters}


def of(competition: Competition) -> TaskCode:
    frozen = competition.task_file
    assert frozen
    if user_code.digest(frozen.source) != frozen.digest:
        raise UserError(
            f"the copy of {frozen.name} in competition.json has been changed since it was frozen.",
            f"Give the file again: autokg task --task {frozen.name}",
        )
    return _loaded(frozen.name, frozen.source)


def copied(value: Any) -> Any:
    """A task file may change what it is given. This is far quicker than `deepcopy`."""
    if isinstance(value, list):
        return [*map(copied, value)]
    if isinstance(value, dict):
        return {key: copied(one) for key, one in value.items()}
    return value.copy() if isinstance(value, ndarray) else value


_loaded = cache(TaskCode)
