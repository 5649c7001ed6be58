"""The key under which `task.cache` stores a call: a digest of all that the result can depend on."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

# What a task gives that differs from fold to fold.
_BY_FOLD = {"fold", "seed", "real_test", "added", "groups", "oof", "once", "perfect"}


def of(work: Callable[..., Any], arguments: Any, task: Any, folder: Path, *, tables_are_cut: bool) -> str | None:
    """None where some input does not pickle, so that two calls cannot be told apart. `folder` is the experiment's."""
    digest = hashlib.sha256()
    pickler = _Pickler(digest.update, task, folder)
    try:
        pickler.dump((work, arguments))
    except Exception:
        return None
    # Code that is handed the task, as a toolkit part is, may use any of it.
    is_by_fold = pickler.hands_task_on or pickler.names & (_BY_FOLD | ({"table"} if tables_are_cut else set()))
    if pickler.holds_task and is_by_fold:
        digest.update(repr((task.fold, len(task.real_test), task.real_test.all())).encode())
    return digest.hexdigest()[:24]


def is_ours(work: Callable[..., Any]) -> bool:
    """Whether it is a function of autokg, whose arguments name all its inputs."""
    return isinstance(work, FunctionType) and str(work.__module__).startswith("autokg.")


class _Pickler(pickle.Pickler):
    """Pickles a function as its code and the values that it refers to, which plain pickling leaves out."""

    def __init__(self, write: Callable[[bytes], None], task: Any, folder: Path) -> None:
        super().__init__(SimpleNamespace(write=write), protocol=4)
        self._task, self._folder = task, f"{folder}/"
        # The names and attributes in the experiment's own code.
        self.names: set[str] = set()
        self.holds_task = self.hands_task_on = False

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type(self._task)):
            self.holds_task = True
            return str, ("task",)
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if isinstance(value, MethodType):
            return tuple, ((value.__func__, value.__self__),)
        if isinstance(value, FunctionType):
            code = value.__code__
            place = code.co_filename, value.__qualname__, list(code.co_positions())
            # As state, which is pickled after the function is memoised, since it may refer to itself.
            return list, (place,), None if is_ours(value) else self._inputs(value)
        if isinstance(value, type) and self._is_own(value.__module__):
            members = {name: one for name, one in vars(value).items() if name[:2] != "__" or callable(one)}
            return list, ([value.__qualname__],), [value.__bases__, members]
        if isinstance(value, staticmethod | classmethod | property):
            return tuple, ((value.fget if isinstance(value, property) else value.__func__,),)
        if any(one is self._task for one in getattr(value, "__dict__", {}).values()):
            self.hands_task_on |= not self._is_own(type(value).__module__)
        return NotImplemented

    def _inputs(self, function: FunctionType) -> list[Any]:
        found: list[Any] = []
        if (is_own := self._is_own(function.__module__)) or "<locals>" in function.__qualname__:
            found += [function.__defaults__, function.__kwdefaults__]
            for cell in function.__closure__ or ():
                with suppress(ValueError):
                    found.append(cell.cell_contents)
        if is_own:
            names = sorted(set(_names(function.__code__)))
            self.names.update(names)
            used = {name: function.__globals__[name] for name in names if name in function.__globals__}
            self.hands_task_on |= any(self._is_toolkit(one) for one in (*used.values(), *found))
            # What it takes from the experiment's other modules, as in `helpers.features`.
            modules = [one for one in used.values() if isinstance(one, ModuleType) and self._is_own(one.__name__)]
            found += [used, *({name: vars(one).get(name) for name in names} for one in modules)]
        return found

    def _is_own(self, module: str | None) -> bool:
        return str(getattr(sys.modules.get(module or ""), "__file__", "")).startswith(self._folder)

    @staticmethod
    def _is_toolkit(value: Any) -> bool:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        return str(name).startswith("autokg.toolkit")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
