"""A task file's code, loaded from the text that is frozen in competition.json."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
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
_BATCH = 256


class TaskCode:
    """Its functions run in the workspace's sandbox, if there is one, so this holds only its text and constants."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self._source = name, source
        self._values: dict[str, Any] = {}
        self._defined: dict[str, bool] = self._run(_Module.names)

    def has(self, function: str) -> bool:
        return self._defined.get(function, False)

    def get(self, name: str, default: Any = None) -> Any:
        """A constant's value, or True for a function."""
        if name not in self._defined or self.has(name):
            return self.has(name) or default
        if name not in self._values:
            self._values[name] = self._run(_Module.get, name)
        return self._values[name]

    def running(self) -> AbstractContextManager[None]:
        """Whatever is raised inside becomes a `CodeFailed`."""
        return user_code.contained(self.name, "")

    def call(self, function: str, folders: dict[str, Path], /, *arguments: Any, **knobs: Any) -> Any:
        return self._run(_Module.call, function, folders, arguments, knobs)

    def read_answers(self, folders: dict[str, Path], items: pd.DataFrame, answers: pd.DataFrame) -> Any:
        """It may write in the folder `out`."""
        return self._run(_Module.call, "read_answers", folders, (items, answers), {}, writes=folders["out"])

    def for_each(self, function: str, folders: dict[str, Path], table: pd.DataFrame) -> list[Any]:
        """Calls `blank` or `perfect` on each row."""
        return self._run(_Module.for_each, function, folders, table)

    def combine(self, members: Sequence[ndarray], shares: list[float]) -> list[Any]:
        """Calls `combine` on each item's predictions, a batch at a time, since a sandbox gets a copy of them."""
        items = list(zip(*(member.flat for member in members), strict=True))
        batches = (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
        return [one for batch in batches for one in self._run(_Module.combine, batch, shares)]

    @cached_property
    def settings(self) -> list[Json]:
        """Every combination of the KNOBS. The one of their middle values comes first, and is the default."""
        return self._run(_Module.settings)

    def _run(self, method: Callable[..., Any], *arguments: Any, writes: Path | None = None) -> Any:
        module = partial(_module, self.name, self._source)
        return user_code.sandboxed(self.name, partial(_apply, module, method, arguments), warm_up=module, writes=writes)


class _Module:
    """The file as it runs."""

    def __init__(self, name: str, source: str) -> None:
        self._name = name
        self._module = user_code.load(name, source, Items=Items)

    def names(self) -> dict[str, bool]:
        """Each name that it defines, and whether that is a function."""
        return {name: callable(value) for name, value in vars(self._module).items()}

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self._module, name, default)

    def call(self, function: str, folders: dict[str, Path], arguments: tuple[Any, ...], knobs: Json) -> Any:
        with user_code.contained(self._name, ""):
            return self.get(function)(*arguments, **self._wanted(function, folders), **knobs)

    def for_each(self, function: str, folders: dict[str, Path], table: pd.DataFrame) -> list[Any]:
        wanted, each = self._wanted(function, folders), self.get(function)
        rows = table.to_dict("records") if table.shape[1] else [{}] * len(table)
        with user_code.contained(self._name, ""):
            return [each(Item(copied(row)), **wanted) for row in rows]

    def combine(self, items: list[tuple[Any, ...]], shares: list[float]) -> list[Any]:
        with user_code.contained(self._name, ""):
            return [self._module.combine([*map(copied, item)], list(shares)) for item in items]

    def settings(self) -> list[Json]:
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


def prepare(name: str, source: str, raw: Path, out: Path) -> Any:
    """The module is a new one, so that the file's other functions cannot lean on what `prepare` left in a global."""
    work = partial(_apply, partial(_Module, name, source), _Module.call, ("prepare", {}, (raw, out), {}))
    return user_code.sandboxed(name, work, writes=out, is_apart=True)


def copied(value: Any) -> Any:
    """A task file may change what it is given. This is far quicker than `deepcopy`."""
    if isinstance(value, list):
        return [*map(copied, value)]
    if isinstance(value, dict):
        return {key: copied(one) for key, one in value.items()}
    return value.copy() if isinstance(value, ndarray) else value


def _apply(module: Callable[[], _Module], method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return method(module(), *arguments)


@cache
def _module(name: str, source: str) -> _Module:
    return _Module(name, source)


_loaded = cache(TaskCode)
