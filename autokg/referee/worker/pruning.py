"""Pruning: tells from an experiment's first folds that it cannot help the entry."""

from contextlib import suppress

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

# The weight that it is tried with. A weak model of a new kind helps at this weight, and so is not pruned.
_WEIGHT = 0.1
_STANDARD_ERRORS = 1.5
_MIN_ROWS = 200


def would_harm_entry(workspace: Workspace, scorer: Scorer, outputs: dict[int, ndarray]) -> bool:
    """Whether a small weight on these folds' predictions makes the entry worse, beyond noise."""
    if (current := _entry_oof(workspace, scorer)) is None:
        return False
    folds, tried, seen = scorer.folds, current.copy(), np.zeros(len(scorer.truth), bool)
    for fold, values in outputs.items():
        rows = np.searchsorted(folds.validated, folds.rows(fold)[1])
        tried[folds.repeat_of(fold), rows], seen[rows] = values[: len(rows)], True
    mixed = scorer.form.average([current, tried], [1 - _WEIGHT, _WEIGHT])
    harm = (scorer.loss.row_losses(mixed) - scorer.loss.row_losses(current))[seen]
    return len(harm) >= _MIN_ROWS and bool(harm.mean() > _STANDARD_ERRORS * harm.std() / np.sqrt(len(harm)))


def _entry_oof(workspace: Workspace, scorer: Scorer) -> ndarray | None:
    """The entry's out-of-fold predictions. A stack is treated as a weighted mean of its members."""
    with suppress(UserError):
        if weights := (entry.read(workspace, scorer.competition) or {}).get("weights"):
            members = {name: ExperimentFolder.of(workspace, name).oof() for name in weights}
            return mixing.combine(scorer.form, {"weights": weights}, members)
    return None
