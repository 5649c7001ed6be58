"""Puts the predictions of an experiment's folds together. `outputs` has each fold's file, by its number."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage


def out_of_fold(data: Dataset, folds: Folds, outputs: Mapping[int, Path]) -> np.ndarray:
    """As (repeats, validated rows, columns). Where nothing is validated, the test rows' predictions stand in."""
    if not data.competition.traits.is_validated:
        return test(data, folds, outputs)[None]
    oof = data.form.stored(np.zeros((*folds.assignment.shape, data.competition.width)))
    for fold, path in outputs.items():
        validated = folds.rows(fold)[1]
        oof[folds.repeat_of(fold), validated] = storage.load(path)[: len(validated)]
    return oof[:, folds.validated]


def test(data: Dataset, folds: Folds, outputs: Mapping[int, Path]) -> np.ndarray:
    """The mean over the folds or, for forward folds, the last one's, which is fitted on all rows."""
    paths = [outputs[folds.count - 1]] if folds.forward else list(outputs.values())
    return data.form.stored(data.form.mean([storage.load(path)[-len(data.test) :] for path in paths]))
