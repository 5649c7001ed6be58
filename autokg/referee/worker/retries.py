"""Why a fold ended without predictions, and whether to retry it."""

import os
import signal
from dataclasses import replace
from typing import Literal

from autokg.base import disk
from autokg.base.workspace import Workspace
from autokg.referee import blockers
from autokg.referee.executors import LOST, RETURNED
from autokg.referee.executors.fold_process import Report
from autokg.runtime import forks
from autokg.runtime.failures import Failure
from autokg.runtime.spec import FoldSpec

_MAX_LOSSES = 5
# With more than this free, it is some other disk that a fold has filled.
_AMPLE_DISK = 1 << 30


def failure(spec: FoldSpec, code: int) -> Failure:
    return replace(Report.read(spec).failure or Failure("model", _describe_exit(code)), fold=spec.fold)


def reason(
    workspace: Workspace, code: int, failed: Failure, times: int, concurrency: int
) -> Literal["disk", "memory", "cluster"] | None:
    """A reason to run the fold again. `times` is how often it has ended with this exit code."""
    blames_disk = code == forks.DISK_FULL or any(os.strerror(one) in failed.error for one in disk.NO_SPACE)
    if blockers.free_disk(workspace) < (_AMPLE_DISK if blames_disk else blockers.MIN_DISK):
        return "disk"
    # The system kills the largest process when memory runs out, whoever has filled it.
    if code == -signal.SIGKILL and (times == 1 or concurrency > 1):
        return "memory"
    return "cluster" if code == RETURNED or (code == LOST and times < _MAX_LOSSES) else None


def _describe_exit(code: int) -> str:
    if code == LOST:
        return f"a fold of it was lost with its node or its process {_MAX_LOSSES} times, perhaps for want of memory"
    if code == forks.DISK_FULL:
        return "there was no room on the disk for its predictions"
    if code >= 0:
        return f"its process exited with code {code} before it returned predictions"
    hint = ", most likely for want of memory" if -code == signal.SIGKILL else ""
    return f"its process was killed ({signal.strsignal(-code)}){hint}"
