"""The key under which `task.cache` stores a call: a digest of all that the result can depend on."""

import dis
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from autokg.runtime.spec import MODULES

# What a task gives that differs from fold to fold.
_BY_FOLD = {"fold", "seed", "real_test", "added", "groups", "oof", "once", "perfect"}
# What a task gives that differs from run to run, and the ways to reach code that no name in the source leads to.
_BY_RUN = {"artifacts", "best", "cache", "has_time", "seconds_left"}
_DYNAMIC = {"__import__", "import_module", "globals", "exec"}


class Key(NamedTuple):
    # Among the calls of one experiment.
    digest: str
    # Among all experiments, wherever in their files the code stands. None where the result is of this run or fold.
    content: str | None
    holds_task: bool


def of(work: Callable[..., Any], arguments: Any, task: Any, folder: Path, *, tables_are_cut: bool) -> Key | None:
    """None where some input does not pickle, so that two calls cannot be told apart. `folder` is the experiment's."""
    digest = hashlib.sha256()
    pickler = _Pickler(digest.update, task, folder)
    try:
        pickler.dump((work, arguments))
    except Exception:
        return None
    # Code that is handed the task, as a toolkit part is, may use any of it.
    is_by_fold = pickler.hands_task_on or pickler.names & (_BY_FOLD | ({"table"} if tables_are_cut else set()))
    is_of_this_run = pickler.names & _DYNAMIC or (pickler.holds_task and (is_by_fold or pickler.names & _BY_RUN))
    content = None if is_of_this_run else digest.hexdigest()
    digest.update("".join(pickler.places).encode())
    if pickler.holds_task and is_by_fold:
        digest.update(repr((task.fold, len(task.real_test), task.real_test.all())).encode())
    return Key(digest.hexdigest()[:24], content, pickler.holds_task)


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
        # Where its functions stand, which tells two calls of equal code apart.
        self.places: list[str] = []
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
            if self._is_own(value.__module__):
                self.places.append(repr(place))
                return list, ([_content(code)],), self._inputs(value)
            # As state, which is pickled after the function is memoised, since it may refer to itself.
            return list, (place,), None if is_ours(value) else self._inputs(value)
        if isinstance(value, type) and self._is_own(value.__module__):
            members = {name: one for name, one in vars(value).items() if name[:2] != "__" or callable(one)}
            return list, ([value.__qualname__],), [value.__bases__, members]
        if isinstance(value, staticmethod | classmethod | property):
            return tuple, ((value.fget if isinstance(value, property) else value.__func__,),)
        if isinstance(wrapped := getattr(value, "__dict__", {}).get("__wrapped__"), FunctionType):
            # As from functools.cache, which would be pickled as its name alone.
            if self._is_own(wrapped.__module__):
                return tuple, ((wrapped,),)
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
            names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
            self.names.update(names)
            used = {name: function.__globals__[name] for name in names if name in function.__globals__}
            self.hands_task_on |= any(self._is_toolkit(one) for one in (*used.values(), *found))
            # What it takes from the experiment's other modules, as in `helpers.features`.
            modules = [one for one in used.values() if isinstance(one, ModuleType) and self._is_own(one.__name__)]
            found += [used, *({name: vars(one).get(name) for name in names} for one in modules)]
            inner = (vars(one).get(name) for one in modules for name in names)
            is_nested = any(isinstance(one, ModuleType) and self._is_own(one.__name__) for one in inner)
            found += self._sources(function.__code__, is_nested)
        return found

    def _sources(self, code: CodeType, is_nested: bool) -> list[bytes]:
        """All of the experiment's modules, where a function reaches into them further than its globals show."""
        modules = Path(self._folder, MODULES)
        imported = (one.argval.partition(".")[0] for inner in _codes(code) for one in dis.get_instructions(inner)
                    if one.opname == "IMPORT_NAME")  # fmt: skip
        if is_nested or any((modules / name).is_dir() or (modules / f"{name}.py").exists() for name in imported):
            return [path.read_bytes() for path in sorted(modules.rglob("*.py"))]
        return []

    def _is_own(self, module: str | None) -> bool:
        return str(getattr(sys.modules.get(module or ""), "__file__", "")).startswith(self._folder)

    @staticmethod
    def _is_toolkit(value: Any) -> bool:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        return str(name).startswith("autokg.toolkit")


def _content(code: CodeType) -> str:
    """What a function does, whatever its file, its lines and its comments."""

    def spelled(constant: Any) -> object:
        is_set = isinstance(constant, frozenset)
        return sorted(map(repr, constant)) if is_set else "code" if isinstance(constant, CodeType) else constant

    return repr([
        (one.co_code, one.co_exceptiontable, one.co_names, one.co_varnames, one.co_freevars, one.co_argcount,
         one.co_flags, [*map(spelled, one.co_consts)])
        for one in _codes(code)
    ])  # fmt: skip


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)
