"""Experiments' out-of-fold predictions, read when they are needed, so that memory does not grow with their number."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy import ndarray

from autokg.base.workspace import Workspace
from autokg.referee.scorer import Scorer

_MOST_CELLS = 30_000_000


class Shelf:
    def __init__(self, workspace: Workspace, scorer: Scorer) -> None:
        width = scorer.competition.width
        self._models = workspace.models
        self._shapes = (len(scorer.folds.assignment), len(scorer.truth), width), (len(scorer.data.test), width)
        self._whole: dict[str, bool] = {}
        self.oof = lru_cache(_MOST_CELLS // math.prod(self._shapes[0]))(self._oof)

    def has(self, identity: str) -> bool:
        """Whether its predictions are still there, and whole."""
        if identity not in self._whole:
            self._whole[identity] = False
            with suppress(OSError, ValueError, EOFError):
                self._whole[identity] = (self.oof(identity).shape, self.test(identity).shape) == self._shapes
        return self._whole[identity]

    def test(self, identity: str) -> ndarray:
        return np.load(self._models / identity / "test.npy")

    def _oof(self, identity: str) -> ndarray:
        return np.load(self._models / identity / "oof.npy")
