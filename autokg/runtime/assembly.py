"""Puts the predictions of an experiment's folds together. `outputs` has each fold's file, by its number."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds


def out_of_fold(data: Dataset, folds: Folds, outputs: Mapping[int, Path]) -> np.ndarray:
    """As (repeats, validated rows, columns)."""
    oof = data.form.stored(np.zeros((*folds.assignment.shape, data.competition.width)))
    for fold, path in outputs.items():
        validated = folds.rows(fold)[1]
        oof[folds.repeat_of(fold), validated] = np.load(path)[: len(validated)]
    return oof[:, folds.validated]


def test(data: Dataset, folds: Folds, outputs: Mapping[int, Path]) -> np.ndarray:
    """The mean over the folds or, for forward folds, the last one's, which is fitted on all rows."""
    paths = [outputs[folds.count - 1]] if folds.forward else list(outputs.values())
    mean = sum(np.load(path)[-len(data.test) :].astype(float) / len(paths) for path in paths)
    return data.form.stored(np.asarray(mean))
