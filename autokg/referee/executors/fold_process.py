"""Runs one fold of one experiment, in a process of its own."""

import os
import resource
import sys
from dataclasses import asdict
from functools import partial
from types import ModuleType

import numpy as np
from threadpoolctl import ThreadpoolController

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_tables
from autokg.contest.folds import Folds
from autokg.experiments import ledger, stacking
from autokg.runtime import failures, loading, packages, predictions, saved_models
from autokg.runtime.base_predictions import Lineage
from autokg.runtime.fold_inputs import Setting
from autokg.runtime.loading import frames as frames
from autokg.runtime.spec import Order
from autokg.runtime.task import Task


def run(order: Order, data: Dataset, folds: Folds, pools: ThreadpoolController) -> None:
    log = os.open(order.folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    loading.limit_threads(pools, order.threads)

    source, loaded = order.folder / ledger.SOURCE, False
    src = data.files.folder.parent.parent / "src"
    find = partial(stacking.find, order.folder, data.competition.hash)
    lineage = Lineage(data, folds, order.fold, order.folder.parent, find)
    new_task = partial(
        Task, data, fold=order.fold, threads=order.threads, folder=order.folder, shared=order.shared,
        lasting=order.lasting,
    )  # fmt: skip
    # What an export needs, beside the task's own choices, to run this fold again.
    conditions: Json = {"threads": order.threads, "seconds": order.seconds}
    try:
        tables = added_tables.trained_on(order.folder)
        setting = Setting(
            data, folds, order.fold, added=tables, lineage=lineage, new_task=new_task, earlier=order.earlier
        )
        task = setting.task(order.seconds)
        loading.seed(task)
        packages.provide(source.read_text(encoding="utf-8-sig", errors="replace"))
        module = loading.load(source, src)
        loaded = True
        if loading.is_split(module):
            values, noted = _apart(module, order, setting, task)
            conditions |= noted
        else:
            values = predictions.checked(module.fit_predict(setting.train, setting.test, task), task)
    except BaseException as error:
        statefile.write(order.report, failures.described(error, source, loaded=loaded, src=src))
        return
    choices = {**asdict(setting.choices), "conditions": {**conditions, "memory": _peak_bytes()}}
    report = {"core_seconds": sum(os.times()[:4]), "choices": choices, "stacked_on": sorted(lineage.read)}
    statefile.write(order.report, report)
    with statefile.replacing(order.output) as draft:
        np.save(draft, loading.as_stored(values, task.kind))


def _apart(module: ModuleType, order: Order, setting: Setting, task: Task) -> tuple[np.ndarray, Json]:
    model = module.fit(setting.train, task)
    if unsaved := saved_models.keep(model, order.folder, order.fold):
        print(f"autokg: fold {order.fold} is not saved, so an export will train it again: {unsaved}.", flush=True)
    noted = {"unsaved": unsaved, "predict_seconds": task.seconds_left}
    return setting.predicted(module, model, setting.task(task.seconds_left, "real")), noted


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
