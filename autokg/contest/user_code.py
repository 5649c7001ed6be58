"""Runs the Python of a metric file or a task file, and reports its failures by line."""

import contextlib
import hashlib
import io
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar

from autokg.base.errors import UserError
from autokg.base.text import one_line

try:
    from autokg.sandbox import policy, remote
except ImportError:
    # An export does not carry the sandbox.
    policy = remote = None  # type: ignore[assignment]

T = TypeVar("T")


class CodeFailed(UserError):
    """The file raised, or returned something of the wrong type."""


def digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def is_sandboxed() -> bool:
    return policy is not None and policy.current() is not None


def sandboxed(name: str, work: Callable[[], T], **options: Any) -> T:
    """`work()`, in the workspace's sandbox if it has one. The options are those of `remote.call`."""
    if remote is None:
        return work()
    try:
        return remote.call(work, **options)
    except remote.Failed as failure:
        raise CodeFailed(f"{name} failed: {failure.cause}", failure.remedy) from None
    except remote.Raised as error:
        raise (CodeFailed if error.kind == CodeFailed.__name__ else UserError)(error.cause, error.remedy) from None


def load(name: str, source: str, **given: Any) -> ModuleType:
    """A new module, in which the `given` names are defined already."""
    module = ModuleType(f"autokg_{digest(source)}")
    sys.modules[module.__name__] = module
    vars(module).update(given)
    with contained(name, "Mend it. It is frozen by itself, so it can import only installed packages."):
        exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    return module


@contextlib.contextmanager
def contained(name: str, remedy: str) -> Iterator[None]:
    """Its output is dropped, since it would end up in someone's JSON, and it sees no command-line arguments."""
    arguments, sys.argv = sys.argv, [name]
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
        where = f" at line {lines[-1]}" if lines else ""
        raise CodeFailed(f"{name} failed{where}: {type(error).__name__}: {one_line(str(error))}", remedy) from None
    finally:
        sys.argv = arguments
