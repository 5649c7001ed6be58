"""Scores out-of-fold predictions."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy import ndarray

from autokg.contest import custom_metric, submission
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms.form import Rule
from autokg.contest.forms.losses import Loss
from autokg.contest.metrics import formulas, jackknife
from autokg.contest.user_code import CodeFailed
from autokg.experiments import noise
from autokg.experiments.record import Record, Score

_PARTS = 5
# For fitting a decision rule. A metric file is called for each rule that is tried, and may be slow.
_MOST_ROWS, _MOST_CUSTOM_ROWS = 200_000, 30_000


class Scorer:
    """Out-of-fold predictions have the shape (repeats, validated rows, columns)."""

    def __init__(self, data: Dataset, folds: Folds) -> None:
        self.data = data
        self.folds = folds
        self.competition = data.competition
        self.form = data.form
        self.metric = data.competition.scoring
        self.truth = data.truth[folds.validated]
        self.weights = None if data.weights is None else data.weights[folds.validated]
        self.blocks = np.unique(folds.blocks[folds.validated], return_inverse=True)[1]
        self._rows = folds.validated
        # Here, so that a metric file that cannot be used is named before any fold is trained.
        self._custom_metric = custom_metric.CustomMetric.of(data) if self.competition.overrides.metric_source else None

    def parts(self) -> Iterator[ndarray]:
        """Masks for nested CV: whatever is fitted to out-of-fold predictions is scored on a part that it never saw."""
        part = self.blocks * _PARTS // (self.blocks.max() + 1)
        return (part == number for number in np.unique(part))

    def score(self, oof: ndarray, errors: list[str] | None = None) -> Score:
        """What a metric file raises is added to `errors`, and leaves the score undefined."""
        errors = [] if errors is None else errors
        each = [self._scores(*repeat, errors) for repeat in zip(self._answers(oof), self._fold_numbers, strict=True)]
        wholes, without, by_fold = zip(*each, strict=True)
        cv, left_out = _finite(np.mean(wholes)), [*map(_finite, np.mean(without, axis=0))]
        fold_scores = [*map(_finite, np.concatenate(by_fold))]
        return Score(cv=cv, se=self.error(left_out, fold_scores), fold_scores=fold_scores, left_out=left_out)

    def error(self, left_out: noise.LeftOut, fold_scores: list[float | None]) -> float | None:
        """A forecast's test rows are one more window, so its standard error includes the spread between windows."""
        error, windows = noise.standard_error(left_out), [score for score in fold_scores if score is not None]
        if error is None or not self.folds.forward or len(windows) < 2:
            return error
        return math.hypot(error, np.std(windows, ddof=1))

    def scored(self, record: Record, oof: ndarray, errors: list[str] | None = None) -> Record:
        """The record, with the score and the surrogate loss of these predictions."""
        loss = float(self.loss.row_losses(oof).mean())
        return replace(record, status="scored", loss=loss, **self.score(oof, errors))

    @cached_property
    def loss(self) -> Loss:
        loss = self.form.loss(self.truth)
        if self.weights is not None:
            loss.weights = loss.weights * (self.weights / self.weights.mean())[:, None]
        return loss

    @property
    def oof_shape(self) -> tuple[int, int, int]:
        return len(self.folds.assignment), len(self.truth), self.form.width

    def leave_blocks_out(self, statistic: Callable[[ndarray], float]) -> list[float | None]:
        blocks = range(self.blocks.max() + 1)
        return [_finite(statistic(self.blocks != block)) for block in blocks] if len(blocks) > 1 else []

    def losses(self, oof: ndarray, rows: ndarray) -> ndarray:
        """The surrogate loss of each of these rows, in one repeat's predictions."""
        return self.loss.row_losses(oof[None])[rows]

    def baseline(self) -> ndarray:
        """Out-of-fold predictions that need no model."""
        return np.stack([self.data.baseline(self.data.train.iloc[self._rows])] * len(self.folds.assignment))

    @cached_property
    def of_constant(self) -> Score:
        return self.score(self.baseline())

    def test_answers(self, oof: ndarray, test: ndarray) -> tuple[ndarray, Rule]:
        rule = self.rule(oof)
        return self.form.answers(self.form.widened(test), rule), rule

    def try_writing(self, oof: ndarray, test: ndarray) -> None:
        """Raises if a task file cannot render these test predictions, which would otherwise show only once they led."""
        if self.competition.task_file:
            answers, rule = self.test_answers(oof, test)
            with tempfile.TemporaryDirectory() as folder:
                submission.write(self.data, answers, Path(folder) / "submission", rule.knobs)

    def rule(self, oof: ndarray, rows: ndarray | slice = slice(None)) -> Rule:
        """The decision rule that is best on these rows, or on a sample if they are many."""
        if not self.form.learns_rule:
            return Rule()
        truth, places = (np.concatenate([values[rows]] * len(oof)) for values in (self.truth, self._rows))
        step = len(truth) // (_MOST_CUSTOM_ROWS if self._custom_metric else _MOST_ROWS) + 1
        truth, places, predictions = truth[::step], places[::step], np.concatenate(oof[:, rows])[::step].astype(float)

        weights = None if self.data.weights is None else self.data.weights[places]

        def merit(rule: Rule) -> float:
            answers = self.form.answers(predictions, rule)
            if not self._custom_metric:
                return self.metric.sign * formulas.score(self.metric, truth, answers, weights)
            # One repeat at a time, since a metric file may count on each id coming once.
            starts = np.flatnonzero(np.diff(places) <= 0) + 1
            repeats = zip(np.split(places, starts), np.split(answers, starts), strict=True)
            return self.metric.sign * float(np.mean([self._custom(*repeat, []) for repeat in repeats]))

        return self.form.fit_rule(truth, predictions, merit)

    @cached_property
    def _fold_numbers(self) -> list[ndarray]:
        return [np.unique(repeat[self._rows], return_inverse=True)[1] for repeat in self.folds.assignment]

    def _scores(self, answers: ndarray, places: ndarray, errors: list[str]) -> jackknife.Scores:
        if self._custom_metric is None:
            return jackknife.scores(self.metric, self.truth, answers, self.blocks, places, self.weights)
        return jackknife.plainly(
            lambda rows: self._custom(self._rows[rows], answers[rows], errors), self.blocks, places
        )

    def _custom(self, rows: ndarray, answers: ndarray, errors: list[str]) -> float:
        assert self._custom_metric
        try:
            if (answers == answers[0]).all():
                return self._custom_metric.score_leniently(rows, answers)
            return self._custom_metric.score(rows, answers)
        except CodeFailed as error:
            errors.append(error.cause)
            return math.nan

    def _answers(self, oof: ndarray) -> ndarray:
        """A fitted decision rule is cross-fitted: each part gets the rule of the other parts."""

        def under(rule: Rule, rows: ndarray | slice = slice(None)) -> ndarray:
            return np.array([self.form.answers(repeat[rows].astype(float), rule) for repeat in oof])

        if not self.form.learns_rule or not self.blocks.any():
            return under(self.rule(oof))
        answers = under(Rule())
        for part in self.parts():
            answers[:, part] = under(self.rule(oof, ~part), part)
        return answers


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
