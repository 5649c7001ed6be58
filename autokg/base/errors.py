"""The one kind of error that reaches a person without a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from autokg.base.disk import NO_SPACE
from autokg.base.text import printable


class UserError(Exception):
    """Something the user can mend. `cause` says what is wrong, and `remedy` what to do next."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}\n{remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class DamagedFile(UserError):
    """One of the competition's files cannot be what its host wrote, so no task file would help."""


class NewerFormat(UserError):
    """A file that a later release wrote. It is no damage, so it must be neither skipped nor written over."""

    def __init__(self, path: object, version: object, known: int) -> None:
        super().__init__(f"{path} has format version {version}, and this autokg knows {known}.", "Upgrade autokg.")


@contextmanager
def reported() -> Iterator[None]:
    """Turn any failure of a command into a message on stderr and exit code 1."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("AUTOKG_DEBUG") == "1":
            raise
        print(f"autokg: {printable(describe(error))}", file=sys.stderr)
        sys.exit(1)


def is_disk_full(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is a lack of disk space."""
    while error and not (isinstance(error, OSError) and error.errno in NO_SPACE):
        error = error.__context__
    return error is not None


def describe(error: Exception) -> str:
    if hasattr(error, "remedy"):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}\nRun it again with AUTOKG_DEBUG=1 to see the traceback."
