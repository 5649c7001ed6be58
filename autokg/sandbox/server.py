"""Runs inside a sandbox, and does what `remote.call` asks. It ends when nobody holds its control socket."""

import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.sandbox import values


def _serve(connection: Connection) -> None:
    threading.Thread(target=_exit_with_caller, args=(connection,), daemon=True).start()
    while True:
        work, keeps_paths = connection.recv()
        try:
            reply = values.dumps((work(), None), keeps_paths=keeps_paths)
        except Exception as error:
            reply = values.dumps((None, _described(error)), keeps_paths=False)
        connection.send_bytes(reply)


def _described(error: Exception) -> tuple[str, str, str]:
    if isinstance(error, UserError):
        return type(error).__name__, error.cause, error.remedy
    return "", f"no result could be brought out of the sandbox ({type(error).__name__}: {one_line(str(error))}).", ""


def _exit_with_caller(connection: Connection) -> None:
    """A function that never returns must not outlive whoever gave up on it."""
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)
    hang_up.poll()
    os._exit(0)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            # Whatever fails here fails again in the call, which reports it.
            with suppress(Exception):
                connection.recv()()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                control.close()
                with suppress(BaseException):
                    _serve(connection)
                os._exit(0)
    os._exit(0)


if __name__ == "__main__":
    main()
