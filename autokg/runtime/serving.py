"""One fold of an experiment that stays in memory, and predicts the evaluation API's batches as they come."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.text import one_line
from autokg.runtime import feeding, loading
from autokg.runtime.fold import FoldRun, seed
from autokg.runtime.kept_fits import KeptFits, NotRepeatable
from autokg.runtime.task import Task


@dataclass
class Request:
    # The latest rows that have been served, of which the last `count` are the batch.
    rows: pd.DataFrame
    count: int
    # The earlier rows whose labels have just arrived.
    revealed: pd.DataFrame | None
    # The predictions for `rows` of the experiments that others are stacked on, by id.
    bases: dict[str, ndarray]


class ServedFold(FoldRun):
    """Its spec must not validate."""

    def start(self) -> None:
        """Loads or fits the model. A `fit_predict` runs as it was scored, on the published test rows."""
        self._kept: KeptFits | None = None
        if loading.is_split(self._module):
            self._fit_and_predict()
            return
        test, self._kept = self._inputs.test, KeptFits()
        scored = self._fit_predict(test, self._task, self._kept)
        try:
            if not self._kept:
                raise NotRepeatable("it does not fit through tk.fit_and_predict")
            self._kept.rewind()
            if not self._form.is_close(self._fit_predict(test, self._new_task(), self._kept), scored):
                raise NotRepeatable("its fitted model predicts otherwise when it is asked again")
        except Exception as error:
            self._stop_keeping(error)

    def answer(self, request: Request) -> ndarray:
        if not loading.is_split(self._module):
            return self._answer_by_fit_predict(request)[-request.count :]
        if self._feed:
            batch = request.rows[-request.count :].reset_index(drop=True)
            return self._feed.predict(batch, request.revealed, self._for(request, self._task, len(batch)))
        task = self._for(request, self._task, len(request.rows))
        seed(task)
        return self._checked(request.rows, lambda test: self._module.predict(self._model, test, task))[-request.count :]

    def _predict_all(self, model: Any, task: Task) -> ndarray:
        """Keeps the model. Predicting the published rows shows that a saved one works, but would change a fed one."""
        self._model, self._task, self._feed = model, task, None
        if not feeding.is_fed(self._module, self._data.competition):
            return super()._predict_all(model, task)
        self._feed = feeding.Feed(self._module, model, self._checked)
        seed(task)
        return np.zeros(0)

    def _answer_by_fit_predict(self, request: Request) -> ndarray:
        rows = request.rows
        if self._kept:
            try:
                self._kept.rewind()
                return self._fit_predict(rows, self._for(request, self._new_task(), len(rows)), self._kept)
            except Exception as error:
                self._stop_keeping(error)
        return self._fit_predict(rows, self._for(request, self._new_task(), len(rows)), None)

    def _fit_predict(self, rows: pd.DataFrame, task: Task, kept: KeptFits | None) -> ndarray:
        # The experiment may change its tables in place.
        train, task.kept_fits = self._inputs.train.copy(deep=False), kept
        seed(task)
        return self._checked(rows.copy(deep=False), lambda test: self._module.fit_predict(train, test, task))

    def _stop_keeping(self, error: Exception) -> None:
        self._kept = None
        reason = str(error) if isinstance(error, NotRepeatable) else one_line(f"{type(error).__name__}: {error}")
        print(f"note: {self._spec.folder.name} is trained again for each batch: {reason}.", flush=True)

    def _new_task(self) -> Task:
        return self._inputs.task(self._spec.seconds)

    def _for(self, request: Request, task: Task, count: int) -> Task:
        identities = self._inputs.choices.stacked
        return task.for_batch(np.ones(count, bool), lambda ref, _: request.bases[identities[ref]][-count:])
