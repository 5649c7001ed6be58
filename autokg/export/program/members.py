"""Runs the members' folds as the referee did: each in a process of its own, with the choices that it made then."""

import multiprocessing
import os
import sys
import time
import traceback
import zipfile
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, duration, one_line
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.runtime import loading, predictions, saved_models
from autokg.runtime.base_predictions import Lineage
from autokg.runtime.choices import Choices
from autokg.runtime.fold_inputs import Setting
from autokg.runtime.task import Task

_UNRECORDED_SECONDS = 600
_MEMORY_SHARE = 0.6


@dataclass
class _Fold:
    member: str
    # As it was scored, and among today's folds. Forward folds that were made anew may be fewer.
    number: int
    place: int
    recorded: Json
    is_saved: bool

    @property
    def conditions(self) -> Json:
        return self.recorded.get("conditions", {})


class Replay:
    def __init__(self, work: Path, data: Dataset, folds: Folds, shipment: Path | None, members: Json) -> None:
        self._members = members
        self._work = work
        self._data = data
        self._folds = folds
        self._shipment = shipment
        self._cores = joblib.cpu_count()
        self._pools = ThreadpoolController()

    def predictions(self) -> dict[str, np.ndarray]:
        """Each member's predictions for the test rows: the mean of its folds' or the last fit's, as the referee's."""
        found, rows = {}, len(self._data.test)
        for member, facts in self._members.items():
            began, folds = time.monotonic(), self._folds_of(member)
            self._run_all(folds)
            predicting = folds[-1:] if self._folds.forward else folds
            mean = sum(np.load(self._output(fold))[-rows:].astype(float) / len(predicting) for fold in predicting)
            found[member] = loading.as_stored(np.asarray(mean), self._data.competition.kind)
            if facts["is_parent"]:
                self._store(folds, found[member])
            print(f"{member}: {counted(len(folds), 'fold')} in {duration(time.monotonic() - began)}")
        return found

    def _folds_of(self, member: str) -> list[_Fold]:
        facts, last = self._members[member], self._folds.count - 1
        numbers = sorted(map(int, facts["choices"]))
        pairs = [(number, number) for number in numbers]
        if self._folds.forward:
            pairs = [*((place, place) for place in range(last if facts["is_parent"] else 0)), (numbers[-1], last)]
        return [
            _Fold(member, number, place, facts["choices"].get(str(number)) or {}, number in facts["saved"])
            for number, place in pairs
        ]

    def _store(self, folds: list[_Fold], test: np.ndarray) -> None:
        """Where `task.oof` looks for them."""
        oof = np.zeros((*self._folds.assignment.shape, test.shape[1]), test.dtype)
        for fold in folds:
            validated = self._folds.rows(fold.place)[1]
            oof[self._folds.repeat_of(fold.place), validated] = np.load(self._output(fold))[: len(validated)]
        np.save(self._output(folds[0]).with_name("oof.npy"), oof[:, self._folds.validated])
        np.save(self._output(folds[0]).with_name("test.npy"), test)

    def _run_all(self, folds: list[_Fold]) -> None:
        at_once, waiting = self._at_once(folds), list(folds)
        running: dict[BaseProcess, _Fold] = {}
        while waiting or running:
            while waiting and len(running) < at_once:
                started = multiprocessing.get_context("fork").Process(target=self._in_fork, args=(waiting[0],))
                started.start()
                running[started] = waiting.pop(0)
            # A fold's own children may hold its sentinel open.
            wait([process.sentinel for process in running], 0.5)
            for process in [process for process in running if process.exitcode is not None]:
                fold = running.pop(process)
                if not process.exitcode and self._output(fold).exists():
                    continue
                if at_once == 1:
                    how = "failed, as shown above" if process.exitcode == 1 else f"died (exit code {process.exitcode})"
                    raise UserError(f"fold {fold.number} of {fold.member} {how}.")
                # Side by side they may have run out of memory, or of the GPU's.
                print(f"note: fold {fold.number} of {fold.member} failed, and is tried again by itself.")
                for other in running:
                    other.kill()
                    other.join()
                at_once, waiting, running = 1, [fold, *running.values(), *waiting], {}
                break

    def _at_once(self, folds: list[_Fold]) -> int:
        data, scored = self._data, self._data.competition
        growth = max(1.0, (len(data.train) + len(data.test)) / (scored.train_rows + scored.test_rows))
        memory = growth * max(fold.conditions.get("memory", 1) for fold in folds)
        room = _MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return max(1, min(len(folds), self._cores // max(map(self._threads, folds)), int(room // memory)))

    def _threads(self, fold: _Fold) -> int:
        return min(fold.conditions.get("threads", 1), self._cores)

    def _output(self, fold: _Fold) -> Path:
        return self._work / "models" / fold.member / f"{fold.place}.npy"

    def _in_fork(self, fold: _Fold) -> None:
        code = 0
        try:
            loading.limit_threads(self._pools, self._threads(fold))
            np.save(self._output(fold), loading.as_stored(self._predict(fold), self._data.competition.kind))
        except BaseException:
            traceback.print_exc()
            code = 1
        sys.stdout.flush()
        sys.stderr.flush()
        # Threads that an experiment left running must not keep its fold open.
        os._exit(code)

    def _predict(self, fold: _Fold) -> np.ndarray:
        """For the test rows and, if another member is stacked on this one, for the validation rows before them."""
        facts, folder = self._members[fold.member], self._output(fold).parent
        seconds: float = fold.conditions.get("seconds", _UNRECORDED_SECONDS)
        new_task = partial(
            Task, self._data, fold=fold.number, threads=self._threads(fold), folder=folder, shared=folder / "shared",
            lasting=self._work / "cache",
        )  # fmt: skip
        lineage = Lineage(self._data, self._folds, fold.place, folder.parent, partial(_parent, facts))
        setting = Setting(
            self._data, self._folds, fold.place, added=facts["added"], lineage=lineage, new_task=new_task,
            earlier=Choices.of(fold.recorded),
        )  # fmt: skip
        task = setting.task(seconds)
        loading.seed(task)
        module = loading.load(folder / "experiment.py", self._work / "src")
        if not loading.is_split(module):
            return predictions.checked(module.fit_predict(setting.train, setting.test, task), task)
        new_real = partial(setting.task, fold.conditions.get("predict_seconds", seconds), "real")
        if fold.is_saved and self._shipment:
            try:
                predicting = new_real()
                with (
                    zipfile.ZipFile(self._shipment) as shipped,
                    shipped.open(f"saved/{fold.member}/{fold.number}.pkl") as file,
                ):
                    model = saved_models.restore(file, predicting, self._work)
                return _predicted(module, model, setting, predicting, facts["is_parent"])
            except Exception as error:
                # Most often, it was saved by another version of its library.
                reason = one_line(f"{type(error).__name__}: {error}")
                print(f"note: fold {fold.number} of {fold.member} is trained again: its saved model gave {reason}")
        return _predicted(module, module.fit(setting.train, task), setting, new_real(), facts["is_parent"])


def _predicted(module: ModuleType, model: Any, setting: Setting, task: Task, is_parent: bool) -> np.ndarray:
    if is_parent:
        return setting.predicted(module, model, task)
    return loading.predicted(module, model, setting.rows("real"), task)


def _parent(facts: Json, spoken: str) -> str:
    """A fold that took its result from `task.cache` asked for none, and it may be the one to ask now."""
    for recorded in facts["choices"].values():
        if identity := (recorded or {}).get("stacked", {}).get(spoken):
            return identity
    raise UserError(f"task.oof: {spoken} was not asked for when this experiment was scored, and is not in the export.")
