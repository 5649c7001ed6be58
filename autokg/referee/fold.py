"""Runs one fold of one experiment, in a process of its own."""

import os
import resource
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from types import ModuleType

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.contest.dataset import Dataset
from autokg.contest.task import Task
from autokg.referee import calling, failures, ledger, packages, predictions, saved
from autokg.referee.calling import frames
from autokg.referee.folds import Folds
from autokg.referee.order import Order


def run(order: Order, data: Dataset, folds: Folds, pools: ThreadpoolController) -> None:
    log = os.open(order.folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    calling.limit_threads(pools, order.threads)

    source, loaded = order.folder / ledger.SOURCE, False
    new_task = partial(
        Task, data, fold=order.fold, threads=order.threads, seconds=order.seconds, folder=order.folder,
        shared=order.shared, lasting=order.lasting,
    )  # fmt: skip
    # What an export needs, beside the task's own choices, to run this fold again.
    conditions: Json = {"threads": order.threads, "seconds": order.seconds}
    try:
        train, test = frames(data, folds, order.fold)
        task = new_task(real_test=calling.real_rows(data, test), earlier=order.earlier)
        calling.seed(task)
        packages.provide(source.read_text(encoding="utf-8-sig", errors="replace"))
        module = calling.load(source, data.files.folder.parent.parent / "src")
        loaded = True
        if calling.is_split(module):
            held_out = test[~task.real_test].copy()
            values, noted = _apart(module, order, train, task, held_out, data.test.copy(), new_task)
            conditions |= noted
        else:
            values = predictions.checked(module.fit_predict(train, test, task), task)
    except BaseException as error:
        statefile.write(order.report, failures.described(error, source, loaded=loaded))
        return
    choices = {**asdict(task.choices), "conditions": {**conditions, "memory": _peak_bytes()}}
    statefile.write(order.report, {"core_seconds": sum(os.times()[:4]), "choices": choices})
    with statefile.replacing(order.output) as draft:
        np.save(draft, calling.as_stored(values, task.kind))


def _apart(
    module: ModuleType,
    order: Order,
    train: pd.DataFrame,
    task: Task,
    held_out: pd.DataFrame,
    real: pd.DataFrame,
    new_task: Callable[..., Task],
) -> tuple[np.ndarray, Json]:
    """The real test rows are predicted first and by themselves, which is all that an export will do."""
    model = module.fit(train, task)
    if unsaved := saved.keep(model, order.folder, order.fold):
        print(f"autokg: fold {order.fold} is not saved, so an export will train it again: {unsaved}.", flush=True)
    predicting = new_task(real_test=np.ones(len(real), bool), seconds=task.seconds_left)
    noted = {"unsaved": unsaved, "predict_seconds": task.seconds_left}
    values = calling.predicted(module, model, real, predicting)
    if len(held_out):
        validating = new_task(real_test=np.zeros(len(held_out), bool), seconds=task.seconds_left)
        values = np.vstack([calling.predicted(module, model, held_out, validating), values])
    return values, {**noted, "predict": asdict(predicting.choices)}


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
