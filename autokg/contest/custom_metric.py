"""Scores with a metric file in Kaggle's form: `score(solution, submission, row_id_column_name)`."""

import contextlib
import inspect
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import listing, one_line
from autokg.contest import forms, user_code
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.metrics import kaggle_utilities
from autokg.contest.user_code import CodeFailed

_SIGNATURE = "score(solution, submission, row_id_column_name)"


class CustomMetric:
    """Calls a metric file with a solution and a submission, each as pandas would read it from a CSV file."""

    def __init__(self, competition: Competition, truth: ndarray, ids: pd.Series, table: pd.DataFrame) -> None:
        """`table` has the further columns that the solution needs, for the rows of `truth` and `ids`."""
        source, frozen = competition.overrides.metric_source or "", competition.metric_file
        if frozen is None or user_code.digest(source) != frozen.digest:
            raise UserError(
                f"the copy of {competition.metric} in competition.json has been changed since it was frozen.",
                f"Give the file again: autokg task --metric {competition.metric}",
            )
        self._competition = competition
        self._source = source
        check(competition.metric, source)
        self._id = competition.submission.id_header or competition.id_column
        self._form = forms.of(competition)
        labels = {name: cells.to_numpy() for name, cells in self._form.target_columns(truth).items()}
        further = {name: labels[name] if name in labels else table[name].to_numpy() for name in frozen.columns}
        answers = labels if frozen.has_train_names else self._named(self._form.solution(truth))
        self._solution = pd.DataFrame({self._id: ids.to_numpy(), **answers, **further})

    @classmethod
    def of(cls, data: Dataset) -> "CustomMetric":
        """The metric on the train rows."""
        return cls(data.competition, data.truth, data.train[data.competition.id_column], data.train)

    def score(self, rows: ndarray, answers: ndarray) -> float:
        """`answers` are those of the `rows`. The frames are new each time, since Kaggle's metrics change theirs."""
        solution = self._solution.take(rows).reset_index(drop=True)
        cells = self._named(self._form.to_cells(answers, typed=True))
        submission = pd.DataFrame({self._id: solution[self._id], **cells}, copy=True)
        name, source = self._competition.metric, self._source
        work = partial(_score, name, source, solution, submission, self._id)
        return float(user_code.sandboxed(name, work, warm_up=partial(_require_valid, name, source)))

    def score_leniently(self, rows: ndarray, answers: ndarray) -> float:
        """Adds small noise where the metric is undefined, as a correlation is for constant predictions."""
        with contextlib.suppress(CodeFailed):
            if math.isfinite(score := self.score(rows, answers)):
                return score
        return self.score(rows, self._form.jitter(answers))

    def _named(self, cells: list[ndarray]) -> dict[str, ndarray]:
        return dict(zip(self._competition.submission.headers, cells, strict=True))


def check(name: str, source: str) -> None:
    """Raises unless the file loads, and has a `score` in Kaggle's form."""
    work = partial(_require_valid, name, source)
    user_code.sandboxed(name, work, warm_up=work)


def _require_valid(name: str, source: str) -> None:
    _load(name, source)


def _score(name: str, source: str, solution: pd.DataFrame, submission: pd.DataFrame, id_column: str) -> float:
    function, columns = _load(name, source), listing(solution.columns, 12)
    remedy = f"Its solution had the columns {columns}. It also gets any train column that the file names."
    with user_code.contained(name, remedy):
        value = function(solution, submission, id_column)
    try:
        return float(value)
    except (TypeError, ValueError):
        cause = f"{name} returned {one_line(repr(value), 60)}, not a number."
        raise CodeFailed(cause, "Have `score` return one float.") from None


@cache
def _load(name: str, source: str) -> Callable[..., Any]:
    sys.modules["kaggle_metric_utilities"] = kaggle_utilities
    module = user_code.load(name, source)
    if not callable(function := getattr(module, "score", None)):
        raise UserError(f"{name} defines no function `score`.", f"Write it in Kaggle's form: {_SIGNATURE}.")
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError as error:
        remedy = "Give each further argument the competition's value as its default."
        raise UserError(f"{name} cannot be called as {_SIGNATURE}: {error}.", remedy) from None
    return function
