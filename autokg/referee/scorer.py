"""Scores out-of-fold predictions."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest import decisions, formulas
from autokg.contest.dataset import Dataset
from autokg.referee import noise
from autokg.referee.folds import Folds

_PARTS = 5


class Scorer:
    """Out-of-fold predictions have the shape (repeats, validated rows, columns)."""

    def __init__(self, data: Dataset, folds: Folds) -> None:
        self.data = data
        self.folds = folds
        self.competition = data.competition
        self.metric = data.competition.scoring
        self.truth = data.truth[folds.validated]
        self.blocks = np.unique(folds.blocks[folds.validated], return_inverse=True)[1]

    def parts(self) -> Iterator[ndarray]:
        """Masks that divide the rows. Whatever is fitted to predictions is judged on a part that it never saw."""
        part = self.blocks * _PARTS // (self.blocks.max() + 1)
        return (part == number for number in np.unique(part))

    def score(self, oof: ndarray) -> Json:
        answers = self._answers(oof)

        def on(rows: ndarray | slice) -> float:
            return float(np.mean([formulas.score(self.metric, self.truth[rows], repeat[rows]) for repeat in answers]))

        left_out = self.jackknife(on)
        places = self.folds.assignment[:, self.folds.validated]
        fold_scores = [
            _finite(formulas.score(self.metric, self.truth[place == fold], repeat[place == fold]))
            for repeat, place in zip(answers, places, strict=True)
            for fold in np.unique(place)
        ]
        cv, error = _finite(on(slice(None))), noise.standard_error(left_out)
        return {"cv": cv, "se": error, "fold_scores": fold_scores, "left_out": left_out}

    def jackknife(self, statistic: Callable[[ndarray], float]) -> list[float | None]:
        blocks = np.unique(self.blocks)
        return [_finite(statistic(self.blocks != block)) for block in blocks] if len(blocks) > 1 else []

    def test_answers(self, oof: ndarray, test: ndarray) -> ndarray:
        return decisions.apply(self.competition, self.rule(oof), test.astype(float))

    def rule(self, oof: ndarray, rows: ndarray | slice = slice(None)) -> decisions.Rule:
        truth = np.concatenate([self.truth[rows]] * len(oof))
        return decisions.fit(self.competition, truth, np.concatenate(oof[:, rows]).astype(float))

    def _answers(self, oof: ndarray) -> ndarray:
        def under(rule: decisions.Rule) -> ndarray:
            return np.array([decisions.apply(self.competition, rule, repeat.astype(float)) for repeat in oof])

        if not decisions.is_learnt(self.competition) or not self.blocks.any():
            return under(self.rule(oof))
        answers = under(decisions.Rule())
        for part in self.parts():
            answers[:, part] = under(self.rule(oof, ~part))[:, part]
        return answers


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
