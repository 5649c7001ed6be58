"""Runs one fold of one experiment, in a process of its own."""

import importlib.util
import os
import random
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from autokg.base import statefile
from autokg.contest.dataset import Dataset
from autokg.contest.task import Task
from autokg.referee import failures, ledger, packages, predictions
from autokg.referee.folds import Folds


@dataclass
class Order:
    """What the worker wants done. It leaves either `output`, or an account of the failure beside it."""

    folder: Path
    fold: int
    threads: int
    seconds: float
    output: Path
    # Where the toolkit keeps what every experiment can use.
    lasting: Path

    @property
    def shared(self) -> Path:
        return self.output.with_name(self.output.name.rpartition("-")[0])

    @property
    def report(self) -> Path:
        return self.output.with_suffix(".json")


def frames(data: Dataset, folds: Folds, fold: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `train` and `test` of a fold. Validation rows come first in `test`, with only the real test's columns."""
    fitted, validated = folds.rows(fold)
    held_out = data.train[list(data.test.columns)].iloc[validated]
    return data.train.iloc[fitted].reset_index(drop=True), pd.concat([held_out, data.test], ignore_index=True)


def run(order: Order, data: Dataset, folds: Folds, pools: ThreadpoolController) -> None:
    log = os.open(order.folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    pools.limit(limits=order.threads)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
        os.environ[name] = str(order.threads)

    source, loaded = order.folder / ledger.SOURCE, False
    try:
        train, test = frames(data, folds, order.fold)
        task = Task(
            data, fold=order.fold, real_test=np.arange(len(test)) >= len(test) - len(data.test), threads=order.threads,
            seconds=order.seconds, folder=order.folder, shared=order.shared, lasting=order.lasting,
        )  # fmt: skip
        random.seed(task.seed)
        np.random.seed(task.seed)
        fit_predict = _load(source, data.files.folder.parent.parent / "src")
        loaded = True
        values = predictions.checked(fit_predict(train, test, task), task)
    except BaseException as error:
        statefile.write(order.report, failures.described(error, source, loaded=loaded))
        return
    statefile.write(order.report, {"core_seconds": sum(os.times()[:4]), "choices": asdict(task.choices)})
    with statefile.replacing(order.output) as draft:
        np.save(draft, values if task.kind == "regression" else values.astype("float32"))


def _load(source: Path, neighbours: Path) -> Any:
    packages.provide(source.read_text(encoding="utf-8-sig", errors="replace"))
    sys.path += [str(source.parent), str(neighbours)]
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(source.stem, source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, "fit_predict", None)):
        raise AttributeError("the file defines no function fit_predict(train, test, task)")
    return module.fit_predict
