"""Starts autokg.sh from Python. `main` is the wheel's console script."""

import os
import signal
import sys
from typing import NoReturn

from autokg.base.workspace import autokg_command


def main() -> None:
    os.environ["AUTOKG_PYTHON"] = sys.executable
    exec_bash(autokg_command(*sys.argv[1:]))


def exec_bash(command: list[str]) -> NoReturn:
    # Python ignores these, and Bash cannot trap a signal that was ignored when it started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except FileNotFoundError:
        sys.exit("autokg: Bash was not found. Install Bash 4 or newer.")
