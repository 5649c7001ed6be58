"""A task's targets as a network's labels, and the network's outputs as the task's predictions."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest import metrics
from autokg.contest.forms.multiclass import between_classes
from autokg.runtime.task import Task
from autokg.toolkit.fitting import class_numbers, log_shift

_MOST_TAGS, _PREDICTED_TAGS = 5000, 50


class Targets:
    """`kind` names the loss: classes, tags, squared or absolute. Values and ordered classes are standardised."""

    def __init__(self, train: pd.DataFrame, task: Task) -> None:
        traits = metrics.traits(task.metric)
        self._classes = len(task.classes or ())
        self._tags: list[Any] = []
        self._shift: float | None = None
        self.kind = "absolute" if traits.absolute else "squared"
        if task.kind == "opaque":
            if not isinstance(task.blank(train.head(1))[0], dict):
                raise ValueError("this part predicts classes, values or a dictionary of tags, and the task is for none")
            counts = Counter(tag for tags in task.perfect(train) for tag in tags)
            self.kind, self._tags = "tags", [tag for tag, _ in counts.most_common(_MOST_TAGS)]
        elif task.kind == "multilabel":
            self.kind = "tags"
        elif self._classes and not traits.ordinal:
            self.kind = "classes"
        elif not self._classes:
            self._shift = log_shift(train[task.targets].to_numpy(float), task)
        values = self._raw(train, task)
        self._level, self._unit = values.mean(axis=0), values.std(axis=0) + 1e-12 * (1 + np.abs(values).max())
        self._range = values.min(axis=0) - 1, values.max(axis=0) + 1
        # The output of a network that knows only the prior.
        self.bias = np.zeros(np.size(self._level)).tolist()
        if self.kind == "classes":
            self.bias = np.log((np.bincount(values, minlength=self._classes) + 0.5) / len(values)).tolist()
        elif self.kind == "tags":
            self.bias = np.log((values.sum(axis=0) + 0.5) / ((1 - values).sum(axis=0) + 0.5)).tolist()

    def labels(self, train: pd.DataFrame, task: Task) -> ndarray:
        values = self._raw(train, task)
        if self.kind == "classes":
            return values.astype("int64")
        return (values if self.kind == "tags" else (values - self._level) / self._unit).astype("float32")

    def predictions(self, outputs: ndarray) -> Any:
        if self._tags:
            likeliest = np.argsort(-outputs, axis=1)[:, :_PREDICTED_TAGS]
            rows = zip(outputs.astype(float).round(5), likeliest, strict=True)
            return [{self._tags[at]: float(row[at]) for at in places} for row, places in rows]
        if self.kind in ("classes", "tags"):
            return outputs
        values = outputs * self._unit + self._level
        if self._classes:
            return between_classes(values[:, 0], self._classes)
        return values if self._shift is None else (np.exp(values.clip(*self._range)) - self._shift).clip(0)

    def _raw(self, train: pd.DataFrame, task: Task) -> ndarray:
        if self._tags:
            places, values = (
                {tag: at for at, tag in enumerate(self._tags)},
                np.zeros((len(train), len(self._tags)), "f4"),
            )
            for row, tags in zip(values, task.perfect(train), strict=True):
                row[[places[tag] for tag in tags if tag in places]] = 1
            return values
        if self._classes and task.kind != "multilabel":
            numbers = class_numbers(train[task.targets[0]], task)
            return numbers if self.kind == "classes" else numbers[:, None].astype(float)
        values = train[task.targets].to_numpy(float)
        return values if self._shift is None else np.log(values + self._shift)
