"""Two classes. Both probabilities are stored, though experiments and submissions may give only the second's."""

from typing import Any

import numpy as np
from numpy import ndarray

from autokg.contest.forms import classification
from autokg.contest.forms.form import Rule, RuleScore
from autokg.contest.forms.multiclass import Multiclass
from autokg.contest.forms.validation import Cells
from autokg.contest.metrics import formulas


class Binary(Multiclass):
    _takes_one_column = True

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        return [truth.astype(float)]

    @property
    def stacked_outputs(self) -> list[Any]:
        return self.classes[1:]

    def _conform(self, values: ndarray) -> ndarray:
        return _both(classification.as_probabilities(values)) if values.shape[1] == 1 else super()._conform(values)

    def from_import(self, headers: list[str], values: ndarray) -> ndarray:
        # Pandas names a lone column 0, which then says nothing of its class.
        return 1 - values if headers == self.competition.classes[:1] != ["0"] else values

    def fit_rule(self, truth: ndarray, predictions: ndarray, score: RuleScore) -> Rule:
        """A threshold, searched around the one that predicts as many positives as there are."""
        if self.metric.balanced:
            return super().fit_rule(truth, predictions, score)
        cuts = np.quantile(predictions[:, 1], 1 - np.clip(truth.mean() * np.geomspace(0.3, 4, 41), 0, 1))
        rules = [Rule(cuts=[float(cut)]) for cut in cuts]
        if self.metric.is_custom or self.competition.weight:
            return classification.best_rule(rules, [*map(score, rules)])
        return classification.best_rule(rules, self._cut_scores(truth, predictions[:, 1], cuts))

    def to_cells(self, answers: ndarray, *, typed: bool = False) -> list[ndarray]:
        return [answers[:, 1]] if self._submits_one_probability else super().to_cells(answers, typed=typed)

    def from_cells(self, cells: Cells) -> ndarray:
        answers = super().from_cells(cells)
        return _both(answers) if self._submits_one_probability else answers

    @property
    def _submits_one_probability(self) -> bool:
        return self.metric.needs == "probabilities" and not self.competition.submission.per_class

    def _cut_scores(self, truth: ndarray, positive: ndarray, cuts: ndarray) -> list[float]:
        """Each threshold's score from its confusion matrix, all of which take one sort."""
        sides = [np.sort(positive[truth == side]) for side in (0, 1)]
        below = [np.searchsorted(side, cuts, "right") for side in sides]
        counts = np.column_stack([below[0], len(sides[0]) - below[0], below[1], len(sides[1]) - below[1]])
        return [self.metric.sign * formulas.score(self.metric, *np.divmod(np.arange(4), 2), row) for row in counts]


def _both(positive: ndarray) -> ndarray:
    return np.hstack([1 - positive, positive])


FORM = Binary
