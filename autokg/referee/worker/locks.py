"""The worker's lock on its workspace, which it keeps even if .autokg/ is deleted under it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.referee import queue

# So that whoever is deleting the folder has finished.
_SETTLING_SECONDS = 0.5


class WorkerLock:
    def __init__(self, workspace: Workspace, lock: int, models: int) -> None:
        """`lock` and `models` are the descriptors that `queue.start_worker` has locked."""
        self._workspace = workspace
        self._lock = lock
        self._models = models
        self._missing_since: float | None = None

    def holds(self, *, is_needed: bool) -> bool:
        if not _is_at(self._models, self._workspace.models):
            return False
        if _is_at(self._lock, self._workspace.lock("worker")):
            self._missing_since = None
            return True
        self._missing_since = self._missing_since or time.monotonic()
        if is_needed and time.monotonic() - self._missing_since > _SETTLING_SECONDS:
            with suppress(OSError):
                self._renew()
        return is_needed

    def requeue(self) -> None:
        """Rebuilds the queue from models/."""
        for row in ledger.rows(self._workspace):
            if row.status == "queued":
                with suppress(OSError):
                    ledger.mark_queued(self._workspace, row.id)

    def _renew(self) -> None:
        if (lock := queue.take_lock(self._workspace)) is None:
            return
        queue.write_pid(lock, os.getpid())
        os.dup2(lock, self._lock, inheritable=False)
        os.close(lock)
        log = queue.open_log(self._workspace)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        self.requeue()


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError:
        return False
