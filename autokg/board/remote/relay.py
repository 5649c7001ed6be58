"""The process that takes a workspace's experiments to Kaggle and back. It may be killed at any moment."""

import fcntl
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from autokg.base import config, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import remote
from autokg.board.remote.training import Training
from autokg.contest.competition import Competition
from autokg.contest.hosts import back_off
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.remote import Handover

_IDLE_SECONDS = 120
# How often it looks whether it is still wanted, and how many looks in a row must say no.
_WATCH_SECONDS, _LOOKS = 0.25, 4


def serve(workspace: Workspace) -> None:
    trainings: dict[tuple[str, str], Training] = {}
    busy = time.monotonic()
    while workspace.is_running() or time.monotonic() - busy < _IDLE_SECONDS:
        # Damaged settings, or a damaged task, are for the loop to mend.
        with suppress(UserError, OSError):
            for identity in remote.queued(workspace):
                busy, competition = time.monotonic(), Competition.load(workspace)
                if (key := (identity, competition.hash)) not in trainings:
                    handover = Handover(ExperimentFolder.of(workspace, identity), competition.hash)
                    trainings[key] = Training(workspace, competition, handover)
                trainings[key].advance(config.load(workspace).kaggle)
        time.sleep(min(1, max(0.1, back_off() / 30)))


def _end_with_the_work(workspace: Workspace) -> None:
    """Also in the middle of an upload. Whoever starts the worker again starts another relay."""
    misses = 0
    while misses < _LOOKS:
        time.sleep(_WATCH_SECONDS)
        misses = 0 if workspace.is_running() or statefile.is_locked(workspace.models) else misses + 1
    os._exit(0)


def main() -> None:
    workspace = Workspace(Path.cwd())
    (path := remote.relay_lock(workspace)).parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        # Whoever only looks holds it for an instant.
        for _ in range(5):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.write_text(str(os.getpid()))
                threading.Thread(target=_end_with_the_work, args=(workspace,), daemon=True).start()
                return serve(workspace)
            time.sleep(0.01)
    return None


if __name__ == "__main__":
    main()
