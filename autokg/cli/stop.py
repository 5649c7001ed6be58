"""Usage: autokg --kill [--now]

Stops this workspace's run once the current agent call has ended or, with --now, at once.
Finished experiments are kept and blended either way, and `autokg run` goes on from there.

Examples:
  autokg --kill
  autokg --kill --now && autokg run --agent codex      --now returns once the run has ended
"""

import time

from autokg.base.workspace import Workspace
from autokg.cli.grammar import Arguments

_TIMEOUT_SECONDS = 60


def main(given: Arguments) -> None:
    workspace, deadline = Workspace.find(), time.monotonic() + _TIMEOUT_SECONDS
    workspace.state.mkdir(exist_ok=True)
    # Appending keeps an earlier --now in force.
    with workspace.kill.open("a") as request:
        request.write("--now\n" if given.options else "")
    if not workspace.is_running():
        return print("No run is going in this workspace.")
    if not given.options:
        return print("The run will stop after the current agent call. To stop it at once: autokg --kill --now")
    while workspace.is_running():
        if time.monotonic() > deadline:
            return print("The run is stopping, and is still bringing the entry up to date. See autokg status.")
        time.sleep(0.05)
    return print("The run has stopped. To go on: autokg run")
