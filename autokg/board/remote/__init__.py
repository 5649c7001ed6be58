"""Trains experiments on Kaggle's GPUs, in the `relay`: a process with the user's login that runs no agent's code."""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from autokg.base import processes, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace, home
from autokg.experiments import ledger
from autokg.referee import client


def queued(workspace: Workspace) -> list[str]:
    """The experiments that are on Kaggle, or on their way there or back."""
    found = []
    for identity in client.pending(workspace):
        with suppress(UserError):
            record = ledger.record(workspace, identity)
            found += [identity] * (record.on_kaggle and record.status == "queued")
    return found


def start_relay(workspace: Workspace) -> None:
    """For the loop, and for the user's own commands. It ends by itself, once the run and the worker have."""
    if statefile.is_locked(relay_lock(workspace)):
        return
    # An agent's call has this process adopt orphans, and kill them at its end.
    processes.adopt_orphans(False)
    with (workspace.state / "kaggle.log").open("w") as log:
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", f"{__name__}.relay"],
            stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=workspace.root, start_new_session=True, check=False,
        )  # fmt: skip


def relay_lock(workspace: Workspace) -> Path:
    """It holds the relay's process id, and lies outside the workspace, where no careless agent deletes it."""
    return home() / "quota" / f"relay-{hashlib.sha256(os.fsencode(workspace.root.resolve())).hexdigest()[:16]}.lock"
