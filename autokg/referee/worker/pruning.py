"""Tells from an experiment's first folds whether it could help the entry."""

from contextlib import suppress

import numpy as np
from numpy import ndarray

from autokg.base.workspace import Workspace
from autokg.referee import entry
from autokg.referee.blending.blend import Blender
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

# The share of the blend that it is tried with. A weak model of a new kind helps at this size, and so is let through.
_SHARE = 0.1
_STANDARD_ERRORS = 1.5
_FEWEST_ROWS = 200


class Prospects:
    def __init__(self, workspace: Workspace, scorer: Scorer) -> None:
        self._workspace = workspace
        self._scorer = scorer

    def are_hopeless(self, predictions: dict[int, ndarray]) -> bool:
        """Whether a small share of these folds' predictions makes the entry worse, beyond what chance would."""
        if (current := self._entry()) is None:
            return False
        folds, blender = self._scorer.folds, Blender(self._scorer)
        tried, seen = current.copy(), np.zeros(len(self._scorer.truth), bool)
        for fold, values in predictions.items():
            rows = np.searchsorted(folds.validated, folds.rows(fold)[1])
            tried[folds.repeat_of(fold), rows], seen[rows] = values[: len(rows)], True
        mixed = blender.mix([current, tried], np.array([1 - _SHARE, _SHARE]))
        harm = (blender.row_losses(mixed) - blender.row_losses(current))[seen]
        return len(harm) >= _FEWEST_ROWS and bool(harm.mean() > _STANDARD_ERRORS * harm.std() / np.sqrt(len(harm)))

    def _entry(self) -> ndarray | None:
        """Its out-of-fold predictions. A stack's members count as a blend, since it is a blend that is tried."""
        weights = (entry.read(self._workspace, self._scorer.competition) or {}).get("weights")
        with suppress(OSError, ValueError, EOFError):
            if weights:
                members = {name: np.load(self._workspace.models / name / "oof.npy") for name in weights}
                return mixing.combine(self._scorer.competition, {"weights": weights}, members)
        return None
