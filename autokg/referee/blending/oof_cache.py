"""Experiments' predictions, read on demand through a bounded cache, so that memory does not grow with their number."""

import math
from contextlib import suppress
from functools import lru_cache

from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.scorer import Scorer

_MOST_CELLS = 30_000_000


class OofCache:
    def __init__(self, workspace: Workspace, scorer: Scorer) -> None:
        self._workspace = workspace
        self._shapes = scorer.oof_shape, (len(scorer.data.test), scorer.form.width)
        self._is_whole: dict[str, bool] = {}
        self.oof = lru_cache(_MOST_CELLS // math.prod(scorer.oof_shape))(self._oof)

    def has(self, identity: str) -> bool:
        """Whether its predictions are still there, and whole."""
        if identity not in self._is_whole:
            self._is_whole[identity] = False
            with suppress(UserError):
                self._is_whole[identity] = (self.oof(identity).shape, self.test(identity).shape) == self._shapes
        return self._is_whole[identity]

    def test(self, identity: str) -> ndarray:
        return ExperimentFolder.of(self._workspace, identity).test()

    def _oof(self, identity: str) -> ndarray:
        return ExperimentFolder.of(self._workspace, identity).oof()
