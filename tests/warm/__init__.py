"""Spares the tests' autokg processes their imports, which would otherwise take most of the suite's time.

A fork server imports the libraries once. In a sandbox, a new Python that is to run a command, the worker or a replay
hands its arguments, environment and descriptors to that server, and stays behind as a proxy for the fork that does the
work: it passes signals on, and ends as the fork ends. `sitecustomize.py` is the proxy, and says what starts cold.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from autokg.referee.queue import FOR_FOLDS

_HERE = Path(__file__).parent
# A fork writes its own command line over the server's, and so needs the room.
_PADDING = " " * 8000


@contextmanager
def serving(env):
    """Yields the variables that give a process with the environment `env` a warm start. Linux only."""
    with tempfile.TemporaryDirectory(prefix="warm", dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        os.symlink(_HERE / "sitecustomize.py", f"{folder}/sitecustomize.py")
        listener.bind(f"{folder}/socket")
        listener.listen(64)
        variables = {"PYTHONPATH": folder}
        with subprocess.Popen(
            [sys.executable, "-P", _HERE / "server.py", str(listener.fileno()), _PADDING],
            env={**FOR_FOLDS, **env, **variables, "HOME": folder, "PYTHONUTF8": "1"},
            cwd=folder, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], start_new_session=True,
        ):  # fmt: skip
            # Should the server die, a proxy is refused and starts cold.
            listener.close()
            yield variables
