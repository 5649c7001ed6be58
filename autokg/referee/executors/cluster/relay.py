"""Ray's driver: a process beside the worker that forwards its requests to the cluster. It starts no Ray itself."""

import logging
import os
import re
import socket
import sys
import threading
import time
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.base.workspace import Workspace

_ADDRESS = re.compile(r"(?:ray://)?\[?([^\s/\[\]]+?)\]?:(\d{1,5})")
_POLL_SECONDS = 1


def main() -> None:
    address, connection, sending = sys.argv[1], Connection(int(sys.argv[2])), threading.Lock()

    def send(*message: Any) -> None:
        with sending:
            connection.send(message)

    # Connecting can take minutes, and must not outlast the worker.
    threading.Thread(target=_die_with, args=(os.getppid(),), daemon=True).start()
    try:
        _connect(address)
    except UserError as error:
        return send("failed", error.cause, error.remedy)
    from autokg.referee.executors.cluster.dispatch import Dispatch

    dispatch, due = Dispatch(Workspace(Path.cwd()), send), 0.0
    while True:
        if time.monotonic() > due:
            due = time.monotonic() + _POLL_SECONDS
            dispatch.survey()
        if connection.poll(_POLL_SECONDS):
            kind, *payload = connection.recv()
            (dispatch.start if kind == "start" else dispatch.end)(*payload)


def _connect(address: str) -> None:
    if not (parts := _ADDRESS.fullmatch(address)):
        raise UserError(
            f"experiment.ray_address should be HOST:PORT, not {address!r}.",
            "Give the address that `ray start --head` prints, in .autokg/config.json.",
        )
    if not find_spec("ray"):
        raise UserError(
            "experiment.ray_address is set, and Ray is not installed.",
            f"Install the extra autokg[ray]: {sys.executable} -m uv pip install ray",
        )
    try:
        # Ray itself would try for minutes before it said so.
        socket.create_connection((parts[1], int(parts[2])), timeout=10).close()
    except (OSError, OverflowError, ValueError) as error:
        raise UserError(f"no Ray cluster answers at {address} ({getattr(error, 'strerror', None) or error}).") from None
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray

        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise UserError(f"Ray could not connect to {address}: {one_line(str(error), 400)}") from None


def _die_with(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(0.5)
    os._exit(0)


if __name__ == "__main__":
    main()
