"""The base class of the forms. Its defaults suit labels that are a column of numbers for each target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.random import RandomState

from autokg.base.errors import UserError
from autokg.contest.competition import Competition
from autokg.contest.forms import validation
from autokg.contest.forms.losses import Loss
from autokg.contest.forms.validation import Cells
from autokg.contest.metrics import Metric


@dataclass
class Rule:
    """A decision rule, fitted to out-of-fold predictions. The empty rule takes the likeliest class, or the value."""

    # Cut points on the expected class index or, for several targets, a threshold for each.
    cuts: list[float] = field(default_factory=list)
    # A multiplier for each class's probability.
    weights: list[float] = field(default_factory=list)
    # The setting of a task file's KNOBS, with which its `render` decides.
    knobs: dict[str, Any] = field(default_factory=dict)


# The metric's score under a rule, signed so that higher is better.
RuleScore = Callable[[Rule], float]


class Form(ABC):
    """One kind of task's arrays, and the conversions between them. Each array has a row for each table row.

    truth        the labels, encoded as the metric's formula takes them
    predictions  soft outputs, with a column for each of `outputs`. These are stored and blended
    answers      what the metric scores: predictions after the decision rule
    cells        answers as the columns of a submission
    """

    # Whether `truth` is one class index per row, and whether it holds real values. Only inference and exploration ask.
    has_classes = False
    is_continuous = False
    # False where only the task file understands a prediction.
    is_numeric = True
    storage_dtype = "float32"
    import_advice = "Give probabilities, not labels."

    def __init__(self, competition: Competition) -> None:
        self.competition = competition
        self.width = competition.width

    @cached_property
    def metric(self) -> Metric:
        """Lazy, since labels are encoded before a metric file has been tried."""
        return self.competition.scoring

    # Labels

    @abstractmethod
    def encode(self, labels: pd.DataFrame) -> ndarray:
        """The truth, from the target columns as they were read."""

    @abstractmethod
    def parse_labels(self, cells: pd.Series) -> ndarray:
        """One column of the truth from cells that may hold anything. This never raises."""

    def is_labelled(self, truth: ndarray) -> ndarray:
        return np.isfinite(truth).all(axis=1)

    def target_columns(self, truth: ndarray) -> dict[str, pd.Series]:
        """The targets as experiments see them in `train`."""
        return {name: pd.Series(column) for name, column in zip(self.competition.targets, truth.T, strict=True)}

    def label_features(self, truth: ndarray, limit: int) -> list[ndarray]:
        """Numeric views of the labels, which a leaked copy or a target encoding would correlate with."""
        return list(truth.T[:limit])

    def strata(self, truth: ndarray) -> ndarray:
        """A sort key for stratified folds. With 0/1 targets, the rarest is the most significant."""
        return truth @ 0.5 ** np.argsort(np.argsort(truth.sum(axis=0))) if _is_binary(truth) else truth[:, 0]

    def rows_of_each_class(self, truth: ndarray, shuffled: ndarray, count: int) -> ndarray:
        """The first `count` of the `shuffled` row numbers for each class, so that a sample has every class."""
        if not _is_binary(truth):
            return shuffled[:0]
        return np.concatenate([shuffled[column[shuffled] == 1][:count] for column in truth.T])

    def encode_solution(self, cells: pd.DataFrame) -> ndarray:
        """The truth, from a solution file that has a submission's columns."""
        return self.encode(cells)

    def host_truth(self, truth: ndarray, scored: ndarray) -> ndarray:
        """The test rows' truth as a local host scores it. `scored` masks the rows that count."""
        if not self.is_labelled(truth)[scored].all():
            raise UserError("some answers are empty.", "Fill them in, or give those rows the Usage Ignored.")
        return truth

    def host_answers(self, truth: ndarray, answers: ndarray) -> ndarray:
        """A submission's answers, made to fit `host_truth`."""
        return answers

    # Predictions

    @property
    def classes(self) -> list[Any]:
        """`task.classes`."""
        return []

    @property
    def outputs(self) -> list[Any]:
        """What each column of a prediction stands for."""
        return self.classes or self.competition.targets

    @property
    def stacked_outputs(self) -> list[Any]:
        """The last columns of a prediction, which are those that `task.oof` gives."""
        return self.outputs

    def check(self, returned: Any, rows: int) -> ndarray:
        """What an experiment returned, as predictions. Raises InvalidPredictions."""
        return self._conform(validation.as_matrix(returned, rows, self.outputs))

    @abstractmethod
    def _conform(self, values: ndarray) -> ndarray:
        """Predictions from a matrix of finite numbers."""

    def stored(self, predictions: ndarray) -> ndarray:
        return predictions.astype(self.storage_dtype, copy=False)

    def widened(self, predictions: ndarray) -> ndarray:
        """Stored predictions at full precision."""
        return predictions.astype(float)

    def is_close(self, first: ndarray, second: ndarray) -> bool:
        """Whether two runs predicted the same, up to rounding."""
        return bool(np.allclose(first, second, rtol=1e-5, atol=1e-5 * second.std()))

    def mean(self, members: Sequence[ndarray]) -> ndarray:
        """One experiment's predictions, from those of its folds."""
        return np.asarray(sum(member.astype(float) / len(members) for member in members))

    def constant(self, truth: ndarray, rows: int) -> ndarray:
        """The constant baseline: the best prediction that uses no feature."""
        return np.tile(truth.mean(axis=0), (rows, 1))

    def perfect(self, truth: ndarray) -> ndarray:
        return truth

    @abstractmethod
    def simulate(self, truth: ndarray) -> ndarray:
        """The predictions of a calibrated model of middling skill, on which a metric file is tried."""

    @abstractmethod
    def simulate_errors(self, truth: ndarray, rng: RandomState, seed: int) -> ndarray:
        """Predictions with a random pattern of errors, so that different metrics rank several of them differently."""

    def import_headers(self) -> list[list[str]]:
        """The sets of column names under which a file may hold predictions, the preferred first."""
        return [self.competition.targets, self.competition.submission.headers]

    def from_import(self, headers: list[str], values: ndarray) -> ndarray:
        """Imported columns as an experiment would have returned them."""
        return values

    # Blending

    @abstractmethod
    def loss(self, truth: ndarray) -> Loss:
        """The smooth surrogate of the metric, to which blends and stacks are fitted."""

    def average(self, members: Sequence[ndarray], weights: Sequence[float]) -> ndarray:
        """A blend. The weights sum to 1."""
        total = sum(weight * self.to_linear(member) for weight, member in zip(weights, members, strict=True))
        return self.from_linear(np.asarray(total))

    def to_linear(self, predictions: ndarray) -> ndarray:
        """The scale on which a blend averages."""
        return predictions.astype(float)

    def from_linear(self, values: ndarray) -> ndarray:
        return values

    def to_logits(self, predictions: ndarray) -> ndarray:
        """The scale on which a stack is linear."""
        return self.to_linear(predictions)

    def from_logits(self, logits: ndarray) -> ndarray:
        return self.from_linear(logits)

    # Answers and submissions

    @property
    def learns_rule(self) -> bool:
        """Whether the decision rule is fitted, so that an unbiased score must fit it on held-out rows."""
        return False

    def fit_rule(self, truth: ndarray, predictions: ndarray, score: RuleScore) -> Rule:
        return Rule()

    @abstractmethod
    def answers(self, predictions: ndarray, rule: Rule | None = None) -> ndarray: ...

    def jitter(self, answers: ndarray) -> ndarray:
        """Real values with a little noise added. Other answers stay as they are."""
        return answers

    def to_cells(self, answers: ndarray, *, typed: bool = False) -> list[ndarray]:
        """A column for each submission header. Labels are spelled as in the data, or `typed` as pandas reads them."""
        return list(answers.T)

    @abstractmethod
    def from_cells(self, cells: Cells) -> ndarray:
        """A submission's answers. Whatever is wrong with it is noted in `cells.problems`."""

    def solution(self, truth: ndarray) -> list[ndarray]:
        """The cells of a perfect submission, which a metric file gets as its solution."""
        return self.to_cells(truth, typed=True)


def _is_binary(truth: ndarray) -> bool:
    return bool(np.isin(truth, (0, 1)).all())
