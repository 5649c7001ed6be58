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

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, duration, one_line
from autokg.contest.choices import Choices
from autokg.contest.dataset import Dataset
from autokg.contest.task import Task
from autokg.referee import calling, predictions, saved
from autokg.referee.folds import Folds

_UNRECORDED_SECONDS = 600
_MEMORY_SHARE = 0.6


@dataclass
class _Fold:
    member: str
    number: int
    recorded: Json
    is_saved: bool

    @property
    def conditions(self) -> Json:
        return self.recorded.get("conditions", {})


class Replay:
    def __init__(self, work: Path, data: Dataset, folds: Folds, shipment: Path | None) -> None:
        self._work = work
        self._data = data
        self._folds = folds
        self._shipment = shipment
        self._cores = joblib.cpu_count()
        self._pools = ThreadpoolController()

    def predictions(self, members: Json) -> dict[str, np.ndarray]:
        """Each member's predictions for the test rows: the mean of its folds', as the referee takes it."""
        found = {}
        for member, facts in members.items():
            began = time.monotonic()
            folds = [
                _Fold(member, int(number), recorded or {}, int(number) in facts["saved"] and bool(self._shipment))
                for number, recorded in facts["choices"].items()
            ]
            self._run_all(folds)
            mean = sum(np.load(self._output(fold)).astype(float) / len(folds) for fold in folds)
            found[member] = calling.as_stored(np.asarray(mean), self._data.competition.kind)
            print(f"{member}: {counted(len(folds), 'fold')} in {duration(time.monotonic() - began)}")
        return found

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
        return self._work / "models" / fold.member / f"{fold.number}.npy"

    def _in_fork(self, fold: _Fold) -> None:
        code = 0
        try:
            calling.limit_threads(self._pools, self._threads(fold))
            np.save(self._output(fold), calling.as_stored(self._predict(fold), self._data.competition.kind))
        except BaseException:
            traceback.print_exc()
            code = 1
        sys.stdout.flush()
        sys.stderr.flush()
        # Threads that an experiment left running must not keep its fold open.
        os._exit(code)

    def _predict(self, fold: _Fold) -> np.ndarray:
        data, folder, conditions = self._data, self._output(fold).parent, fold.conditions
        seconds: float = conditions.get("seconds", _UNRECORDED_SECONDS)
        new_task = partial(
            Task, data, fold=fold.number, threads=self._threads(fold), folder=folder, shared=folder / "shared",
            lasting=self._work / "cache",
        )  # fmt: skip

        def for_predicting() -> Task:
            left, earlier = conditions.get("predict_seconds", seconds), _choices(conditions.get("predict"))
            return new_task(real_test=np.ones(len(data.test), bool), seconds=left, earlier=earlier)

        # Forward folds that were made anew may be fewer, and the one that predicts is always the last.
        train, test = calling.frames(data, self._folds, self._folds.count - 1 if self._folds.forward else fold.number)
        real = calling.real_rows(data, test)
        task = new_task(real_test=real.copy(), seconds=seconds, earlier=_choices(fold.recorded))
        calling.seed(task)
        module = calling.load(folder / "experiment.py", self._work / "src")
        if not calling.is_split(module):
            return predictions.checked(module.fit_predict(train, test, task), task)[real]
        if fold.is_saved and self._shipment:
            try:
                predicting = for_predicting()
                with (
                    zipfile.ZipFile(self._shipment) as shipped,
                    shipped.open(f"saved/{fold.member}/{fold.number}.pkl") as file,
                ):
                    model = saved.restore(file, predicting, self._work)
                return calling.predicted(module, model, data.test.copy(), predicting)
            except Exception as error:
                # Most often, it was saved by another version of its library.
                reason = one_line(f"{type(error).__name__}: {error}")
                print(f"note: fold {fold.number} of {fold.member} is trained again: its saved model gave {reason}")
        return calling.predicted(module, module.fit(train, task), data.test.copy(), for_predicting())


def _choices(recorded: Json | None) -> Choices | None:
    return Choices.of(recorded)
