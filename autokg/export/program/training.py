"""Trains an experiment's folds on Kaggle, and packs their predictions and saved models into one file for autokg.

A fold's failure is no failure of the notebook, since Kaggle may keep nothing of a notebook that fails.
"""

import json
import math
import os
import time
import zipfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NoReturn

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration
from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime import failures, fold_pool, row_digest
from autokg.runtime.failures import Failure
from autokg.runtime.fold import FoldRun, thread_pools
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import FoldSpec, Resources

# The archive, and the file in it that says how the training ended.
RESULT, OUTCOME = "autokg-result.bin", "outcome.json"

# The rest of the time is for folds that take a little longer than they are given.
_GIVEN_SHARE = 0.9


def run(work: Path, data: Dataset, folds: Folds, job: Json, destination: Path) -> None:
    """`job` is an `experiments.remote.Request`, with the experiment's `id` and its `added` tables."""
    if row_digest.of(data, folds) != job["rows"]:
        raise UserError(
            "Kaggle's data gives other rows, labels or folds than the workspace's. The host may have changed it."
        )
    folder, began, failure = ExperimentFolder.of(Workspace(work), job["id"]), time.monotonic(), None
    specs = _specs(folder, job)
    thread_pools()
    try:
        fold_pool.run(specs, partial(_train, data, folds), job["limit"])
    except fold_pool.FoldFailed as failed:
        failure = _failure(failed, job["limit"], work)
    paths = [path for spec in specs for path in (spec.report, spec.output)] + sorted(folder.artifacts.rglob("*"))
    with zipfile.ZipFile(destination / RESULT, "w", strict_timestamps=False) as archive:
        for path in filter(Path.is_file, [] if failure else paths):
            archive.write(path, path.relative_to(folder.path))
        archive.writestr(
            OUTCOME, json.dumps({"seconds": time.monotonic() - began, "failure": failure and asdict(failure)})
        )


def _specs(folder: ExperimentFolder, job: Json) -> list[FoldSpec]:
    count, cards = len(job["outputs"]), len(machine.gpus())
    at_once = min(count, cards or machine.cores())
    resources = Resources(max(1, machine.cores() // at_once), gpu=bool(cards))
    seconds = min(job["budget"], _GIVEN_SHARE * job["limit"]) / math.ceil(count / at_once)
    cache = Workspace(folder.path.parent.parent).cache
    return [
        FoldSpec(folder.path, fold, resources, seconds, folder.folds / name, cache, job["added"], scored_as=fold)
        for fold, name in enumerate(job["outputs"])
    ]


def _train(data: Dataset, folds: Folds, spec: FoldSpec) -> None:
    """Leaves the files that a fold of the worker does."""
    fold = None
    spec.report.unlink(missing_ok=True)
    try:
        fold = FoldRun(spec, data, folds, Hooks(_no_base, _no_base))
        result = fold.run()
    except BaseException as error:
        failure = failures.described(error, ExperimentFolder(spec.folder).source, spec.root / "src", loaded=bool(fold))
        statefile.write(spec.report, {"failure": asdict(failure)})
        return
    statefile.write(spec.report, {"core_seconds": sum(os.times()[:4]), "choices": asdict(result.choices)})
    with statefile.replacing(spec.output) as draft:
        storage.save(draft, result.predictions)


def _no_base(ref: str) -> NoReturn:
    raise UserError(f"task.oof: the predictions of {ref} are not sent to Kaggle.", "Run it with --no-kaggle.")


def _failure(failed: fold_pool.FoldFailed, limit: float, work: Path) -> Failure:
    if failed.code is None:
        return Failure("model", f"it ran past its time limit of {duration(limit)} on Kaggle")
    if not (reported := statefile.read(failed.spec.report, {}).get("failure")):
        cause = f"its process on Kaggle died (exit code {failed.code}), perhaps for want of memory"
        return Failure("model", cause, fold=failed.spec.fold)
    traceback = (reported["traceback"] or "").replace(f"{work}/", "")
    return Failure(reported["stage"], reported["error"], traceback, failed.spec.fold)
