"""Scores through a task file's own `render` and `score`.

`score` may be slow and need have no loss for a row, so every statistic comes from its values on the blocks: one pass
over the items for each setting of the knobs, one for the whole, and one for the folds.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms.form import Rule
from autokg.contest.user_code import CodeFailed
from autokg.experiments.record import Record, Score
from autokg.referee.scorer import Scorer

# For comparing a replay with its recorded fold.
_CHUNKS = 40


def scorer_for(data: Dataset, folds: Folds) -> Scorer:
    competition = data.competition
    if not competition.traits.is_validated:
        return SolutionScorer(data, folds)
    return (ItemScorer if competition.is_scored_by_task_file else Scorer)(data, folds)


class ItemScorer(Scorer):
    def score(self, oof: ndarray, errors: list[str] | None = None) -> Score:
        """The knobs are chosen by nested CV: each part is scored with the setting that is best on the others."""
        return self.of_choice(oof, self.rule(oof).knobs, self.by_setting(oof), errors)

    def of_choice(self, oof: ndarray, knobs: Json, rivals: ndarray, errors: list[str] | None = None) -> Score:
        """The best rival's score, less what choosing it gained by luck. Each rival is a row of block scores."""
        answers = [self.form.answers(self.form.widened(repeat)) for repeat in oof]
        whole = float(np.mean([self._score(slice(None), one, knobs, errors) for one in answers]))
        if not math.isfinite(whole):
            return Score(cv=None, se=None, fold_scores=[], left_out=[])
        fold_scores = [
            self._score(folds == fold, one, knobs)
            for one, folds in zip(answers, self._fold_numbers, strict=True)
            for fold in range(folds.max() + 1)
        ]
        sizes, chosen = self._sizes, rivals[self.best_of(rivals)]
        nested = chosen.copy()
        for part in self.parts() if len(sizes) > 1 else ():
            inside = np.bincount(self.blocks[part], minlength=len(sizes)) > 0
            nested[inside] = rivals[self.best_of(rivals, ~inside), inside]
        # A metric that sums over the items, as a total cost does, is brought to the scale of the whole.
        if abs(np.nansum(chosen) - whole) < abs(self._mean(chosen) - whole):
            chosen, nested = (scores * sizes.sum() / sizes for scores in (chosen, nested))
        cv = whole + float(np.nan_to_num(self._mean(nested - chosen)))
        # The jackknife, to first order. It is exact for a mean over the items.
        left_out = cv - (nested - self._mean(nested)) * sizes / np.maximum(sizes.sum() - sizes, 1)
        defined, by_fold = _defined(left_out) if len(sizes) > 1 else [], _defined(fold_scores)
        return Score(cv=cv, se=self.error(defined, by_fold), fold_scores=by_fold, left_out=defined)

    def scored(self, record: Record, oof: ndarray, errors: list[str] | None = None) -> Record:
        if self.form.is_numeric:
            return super().scored(record, oof, errors)
        return replace(record, status="scored", **self.score(oof, errors))

    def rule(self, oof: ndarray, rows: ndarray | slice = slice(None)) -> Rule:
        settings = self.data.items.code.settings
        return Rule(knobs=settings[self.best_of(self.by_setting(oof)) if len(settings) > 1 else 0])

    def block_scores(self, oof: ndarray, knobs: Json) -> ndarray:
        """NaN where the metric is undefined."""
        repeats = [self.form.answers(self.form.widened(repeat)) for repeat in oof]
        blocks = range(len(self._sizes))
        return np.mean([[self._score(self.blocks == block, one, knobs) for block in blocks] for one in repeats], axis=0)

    def by_setting(self, oof: ndarray) -> ndarray:
        """Block scores for each setting of the knobs. They are kept while `oof` lives, for `score` and `rule`."""
        if id(oof) not in (kept := self._by_array):
            kept[id(oof)] = np.array([self.block_scores(oof, knobs) for knobs in self.data.items.code.settings])
            weakref.finalize(oof, kept.pop, id(oof))
        return kept[id(oof)]

    def best_of(self, rivals: ndarray, blocks: ndarray | bool = True) -> int:
        """The row of block scores that is best on these blocks. The first wins a tie."""
        is_defined = np.isfinite(rivals)
        is_whole = is_defined.sum(axis=1) == is_defined.sum(axis=1).max()
        merits = self.metric.sign * np.nan_to_num(rivals) @ (self._sizes * blocks * is_defined[is_whole].all(axis=0))
        return int(np.where(is_whole, merits, -np.inf).argmax())

    def losses(self, oof: ndarray, rows: ndarray) -> ndarray:
        """Opaque predictions have a loss only for a chunk of rows: its distance from the perfect score."""
        if self.form.is_numeric:
            return super().losses(oof, rows)
        items, losses = self.data.items, []
        for chunk in np.array_split(rows[np.argsort(self.blocks[rows], kind="stable")], min(_CHUNKS, len(rows))):
            numbers, perfect = self._numbers[chunk], oof.copy()
            perfect[chunk] = items.perfect(numbers)
            losses.append(self.metric.sign * (self._score(chunk, perfect, {}) - self._score(chunk, oof, {})))
        return np.nan_to_num(losses)

    @cached_property
    def _by_array(self) -> dict[int, ndarray]:
        return {}

    @cached_property
    def _numbers(self) -> ndarray:
        return self.data.numbers(self.data.train)[self._rows]

    @cached_property
    def _sizes(self) -> ndarray:
        return np.bincount(self.blocks)

    def _mean(self, scores: ndarray) -> float:
        is_defined = np.isfinite(scores)
        return float(np.average(scores[is_defined], weights=self._sizes[is_defined])) if is_defined.any() else math.nan

    def _score(self, rows: ndarray | slice, answers: ndarray, knobs: Json, errors: list[str] | None = None) -> float:
        try:
            return self.data.items.score(self._numbers[rows], answers[rows], knobs)
        except CodeFailed as error:
            if errors is not None:
                errors.append(error.cause)
            return math.nan


class SolutionScorer(Scorer):
    """For a task with no validation. The test items' predictions stand in for the out-of-fold ones."""

    @property
    def oof_shape(self) -> tuple[int, int, int]:
        return 1, len(self.data.test), 1

    def score(self, oof: ndarray, errors: list[str] | None = None) -> Score:
        """A puzzle's score is exact, so its standard error is 0."""
        if self.competition.traits.is_scored:
            try:
                if math.isfinite(value := self.data.items.score(self.data.numbers(self.data.test), oof[0])):
                    return Score(cv=value, se=0.0, fold_scores=[value], left_out=[value, value])
            except CodeFailed as error:
                if errors is not None:
                    errors.append(error.cause)
        return Score(cv=None, se=None, fold_scores=[], left_out=[])

    def scored(self, record: Record, oof: ndarray, errors: list[str] | None = None) -> Record:
        return replace(
            record, status="scored" if self.competition.traits.is_scored else "unscored", **self.score(oof, errors)
        )

    def baseline(self) -> ndarray:
        return self.data.baseline(self.data.test)[None]


def _defined(scores: Sequence[float] | ndarray) -> list[float | None]:
    return [float(score) if math.isfinite(score) else None for score in scores]
