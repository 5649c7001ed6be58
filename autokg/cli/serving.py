"""Serves the `autokg` commands of an agent in the sandbox. `sandbox/client.py` is the other end.

Each request is checked, and then runs in a sandbox of its own, where the workspace is writable and the same secrets are
hidden. The role comes from this process's environment, and so cannot be forged. It ends when its stdin is closed.
"""

import json
import os
import runpy
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from autokg.base.errors import UserError, reported
from autokg.base.text import listing
from autokg.base.workspace import Workspace, shipped

# The commands that agents may use, each with the words that it may not have: those that destroy something, start a
# program, or write to a file of the agent's choice. What only a user may do is also refused by the commands themselves.
ALLOWED: dict[str, tuple[str, ...]] = {
    "blend": (),
    "cases": ("forget", "import", "export", "--home", "--file"),
    "comments": (),
    "data": ("restore",),
    "entry": (),
    "experiment": (),
    "export": ("--output", "--check"),
    "finals": (),
    "knowledge": ("--home", "--file"),
    "lab": (),
    "scores": (),
    "status": (),
    "task": (),
    "validate": (),
    "validation": ("export",),
}
# Allowed in just this form, which names no file.
_EXACTLY = (["validation", "export"],)
_MAX_REQUEST_BYTES = 1 << 20
# How long a command whose client has gone may take to end by itself, and then again after SIGTERM.
_GRACE_SECONDS = 1


def checked(words: list[str]) -> list[str]:
    """The arguments for `autokg.cli`. Raises UserError unless an agent may give them."""
    name, *rest = [*words[1:], "--help"] if words[0] == "help" else words
    if name not in ALLOWED:
        raise UserError(
            f"`autokg {name}` is not among the commands that an agent may use.",
            f"Those are: {listing(sorted(ALLOWED), 50)}. Put the command before its options.",
        )
    for word in [] if words in _EXACTLY else rest:
        flag = word.partition("=")[0]
        # argparse takes any unambiguous start of an option.
        if any(word == one or (flag.startswith("--") and flag[2:] and one.startswith(flag)) for one in ALLOWED[name]):
            raise UserError(f"an agent may not use `{word}` with `autokg {name}`.", "For a file, redirect the output.")
    return [name, *rest]


def _serve(connection: socket.socket, workspace: Workspace) -> None:
    """In a fork for this request, whose output is the client's."""
    for number, descriptor in zip((1, 2), socket.recv_fds(connection, 1, 2)[1], strict=True):
        os.dup2(descriptor, number)
    request, code = json.loads(connection.makefile("rb").readline(_MAX_REQUEST_BYTES)), 1
    words = [str(word) for word in request["words"]]
    with suppress(SystemExit), reported():
        if words in ([], ["help"], ["--help"], ["-h"]):
            print(shipped("lib/help.txt").read_text(), f"An agent may use: {listing(sorted(ALLOWED), 50)}.", sep="\n")
            code = 0
        elif words in (["--version"], ["-V"]):
            print("autokg", shipped("VERSION").read_text().strip())
            code = 0
        else:
            code = _supervise(checked(words), Path(request["folder"]), workspace, connection)
    sys.stdout.flush()
    connection.send(bytes([code if code >= 0 else 128 - code]))


def _supervise(words: list[str], folder: Path, workspace: Workspace, client: socket.socket) -> int:
    """Runs the command until it ends or the client does, and meanwhile does outside what it asks."""
    from multiprocessing.connection import Pipe, wait

    from autokg.base import config
    from autokg.runtime.forks import Fork
    from autokg.sandbox import entering, outside
    from autokg.sandbox.policy import Policy

    view, (ours, theirs) = Policy(workspace, config.load(workspace).sandbox).for_command(), Pipe()

    def enter(keep: list[int]) -> None:
        with reported():
            entering.enter(view, [*keep, theirs.fileno()])
        outside.channel = theirs

    fork = Fork(partial(_run, words, folder, workspace), enter)
    # At the end of a call the command is told too, and must not lose its parent while it cleans up.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        while wait([ours, client, fork.sentinel]) == [ours]:
            outside.answer(ours)
        if not wait([fork.sentinel], _GRACE_SECONDS):
            fork.terminate()
        # A sentinel is readable a moment before there is an exit code.
        while wait([fork.sentinel], _GRACE_SECONDS) and fork.exit_code is None:
            time.sleep(0.001)
        return 1 if fork.exit_code is None else fork.exit_code
    finally:
        fork.end()


def _run(words: list[str], folder: Path, workspace: Workspace) -> None:
    Workspace.pinned, sys.argv = workspace.root, ["autokg", *words]
    with suppress(OSError):
        os.chdir(folder)
    runpy.run_module("autokg.cli", run_name="__main__")


def main() -> None:
    listener, workspace = socket.socket(fileno=int(sys.argv[1])), Workspace(Path.cwd())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        with listener.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                with suppress(BaseException):
                    _serve(connection, workspace)
                os._exit(0)


if __name__ == "__main__":
    main()
