"""User-facing errors and warnings."""

import sys
from collections.abc import Callable

from cbr.text import printable

Warn = Callable[[str], None]


class CbrError(Exception):
    """An error that the user can fix. `cause` says what is wrong, and `remedy` what to do next."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause = cause
        self.remedy = remedy


def to_stderr(message: str) -> None:
    print(f"memory: {printable(message)}", file=sys.stderr)
