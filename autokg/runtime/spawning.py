"""Continues a fork's work in a new interpreter, for libraries that cannot be used after a fork."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from autokg.base.disk import NO_SPACE
from autokg.runtime.forks import DISK_FULL


def call(work: Callable[[], object]) -> None:
    """Runs a function that pickles, and ends this process in the same way if it fails.

    The new process stays in the fork's group, and so is measured, reniced and ended with it.
    """
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE)
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin as pipe:
        pickle.dump(sys.path, pipe)
        pickle.dump(work, pipe, pickle.HIGHEST_PROTOCOL)
    if (code := process.wait()) < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    if code:
        os._exit(code)


def _main() -> None:
    sys.path[:] = pickle.load(sys.stdin.buffer)
    try:
        pickle.load(sys.stdin.buffer)()
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        os._exit(DISK_FULL)
    # Threads that an experiment left running must not keep it open.
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _main()
