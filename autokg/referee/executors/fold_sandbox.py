"""Puts a fold in the sandbox. It can write its outputs, its log and the toolkit's cache, and not its record."""

import errno
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

from autokg.base import disk, statefile
from autokg.base.errors import describe
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.executors.fold_process import Report
from autokg.runtime.failures import Failure
from autokg.runtime.forks import DISK_FULL
from autokg.runtime.spec import FoldSpec
from autokg.sandbox import entering
from autokg.sandbox.policy import Policy


def outputs(folder: ExperimentFolder) -> list[Path]:
    """They are created, since only what exists can be mounted."""
    for path in (folder.folds, folder.artifacts):
        path.mkdir(exist_ok=True)
    folder.log.open("a").close()
    return [folder.folds, folder.artifacts, folder.log]


def enter(sandbox: Policy, spec: FoldSpec, keep: list[int]) -> None:
    """Its temporary files are kept among its outputs, so that they take no memory and go when those do."""
    folder = ExperimentFolder(spec.folder)
    try:
        writable = outputs(folder)
        spec.cache_dir.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".scratch-", dir=folder.folds))
        entering.enter(sandbox.for_experiment(scratch, *writable, spec.cache_dir), keep)
    except OSError as error:
        if error.errno in disk.NO_SPACE or os.strerror(errno.ENOSPC) in str(error):
            os._exit(DISK_FULL)
        failure = Failure("set-up", f"its sandbox could not be made: {describe(error) if error.errno else error}")
        statefile.write(spec.report, asdict(Report(failure=failure)))
        os._exit(1)
