"""Scores out-of-fold predictions."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest import custom_metric, decisions
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.metrics import jackknife
from autokg.experiments import noise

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
        self._rows = folds.validated
        # Here, so that a metric file that cannot be used is named before any fold is trained.
        self._judge = custom_metric.Judge.of(data) if self.metric.is_custom else None

    def parts(self) -> Iterator[ndarray]:
        """Masks that divide the rows. Whatever is fitted to predictions is judged on a part that it never saw."""
        part = self.blocks * _PARTS // (self.blocks.max() + 1)
        return (part == number for number in np.unique(part))

    def score(self, oof: ndarray) -> Json:
        """`cv` is None where the metric is undefined, and `undefined` then holds what a metric file had to say."""
        refusals: list[str] = []
        each = [self._scores(*repeat, refusals) for repeat in zip(self._answers(oof), self._places, strict=True)]
        wholes, without, by_fold = zip(*each, strict=True)
        cv, left_out = _finite(np.mean(wholes)), [*map(_finite, np.mean(without, axis=0))]
        fold_scores = [*map(_finite, np.concatenate(by_fold))]
        found = {
            "cv": cv,
            "se": noise.standard_error(left_out),
            "fold_scores": fold_scores,
            "left_out": left_out,
        }
        return found | {"undefined": refusals[-1]} if cv is None and refusals else found

    def leave_blocks_out(self, statistic: Callable[[ndarray], float]) -> list[float | None]:
        blocks = range(self.blocks.max() + 1)
        return [_finite(statistic(self.blocks != block)) for block in blocks] if len(blocks) > 1 else []

    def test_answers(self, oof: ndarray, test: ndarray) -> ndarray:
        return decisions.apply(self.competition, self.rule(oof), test.astype(float))

    def rule(self, oof: ndarray, rows: ndarray | slice = slice(None)) -> decisions.Rule:
        if not decisions.is_learnt(self.competition):
            return decisions.Rule()
        truth, places = (np.concatenate([values[rows]] * len(oof)) for values in (self.truth, self._rows))

        def judged(some: slice, answers: ndarray) -> float:
            # One repeat at a time, since a file may count on each id coming once.
            starts = np.flatnonzero(np.diff(places[some]) <= 0) + 1
            repeats = zip(np.split(places[some], starts), np.split(answers, starts), strict=True)
            return float(np.mean([self._custom(*repeat, []) for repeat in repeats]))

        predictions = np.concatenate(oof[:, rows]).astype(float)
        return decisions.fit(self.competition, truth, predictions, judged if self._judge else None)

    @cached_property
    def _places(self) -> list[ndarray]:
        return [np.unique(repeat[self._rows], return_inverse=True)[1] for repeat in self.folds.assignment]

    def _scores(self, answers: ndarray, places: ndarray, refusals: list[str]) -> jackknife.Scores:
        if self._judge is None:
            return jackknife.scores(self.metric, self.truth, answers, self.blocks, places)
        return jackknife.plainly(
            lambda rows: self._custom(self._rows[rows], answers[rows], refusals), self.blocks, places
        )

    def _custom(self, rows: ndarray, answers: ndarray, refusals: list[str]) -> float:
        assert self._judge
        try:
            is_constant = (answers == answers[0]).all()
            return self._judge.lenient(rows, answers) if is_constant else self._judge.score(rows, answers)
        except custom_metric.MetricFailed as error:
            refusals.append(error.cause)
            return math.nan

    def _answers(self, oof: ndarray) -> ndarray:
        def under(rule: decisions.Rule, rows: ndarray | slice = slice(None)) -> ndarray:
            return np.array([decisions.apply(self.competition, rule, repeat[rows].astype(float)) for repeat in oof])

        if not decisions.is_learnt(self.competition) or not self.blocks.any():
            return under(self.rule(oof))
        answers = under(decisions.Rule())
        for part in self.parts():
            answers[:, part] = under(self.rule(oof, ~part), part)
        return answers


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
