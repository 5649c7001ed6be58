"""The items as the task file's own functions get them: with their ids, labels and original paths."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.contest import forms, task_code
from autokg.contest.competition import Competition
from autokg.contest.forms.validation import InvalidPredictions
from autokg.contest.items import folder as layout
from autokg.contest.items import preparing, rendered
from autokg.contest.user_code import CodeFailed

_EXAMPLES = 200


class Prepared:
    """Items are given by their numbers, which are all of train items or all of test items."""

    def __init__(self, competition: Competition, raw: Path, folder: Path) -> None:
        assert competition.task_file
        self.competition, self._frozen, self._folder = competition, competition.task_file, folder
        self.code = task_code.of(competition)
        self.folders = {"raw": raw.absolute(), "out": folder.absolute() / layout.OUT}

    @cached_property
    def train(self) -> pd.DataFrame:
        return self._read(layout.TRAIN)

    @cached_property
    def test(self) -> pd.DataFrame:
        return self._read(layout.TEST)

    @cached_property
    def names(self) -> list[str]:
        """The `ids`, which experiments never see."""
        shown = pq.read_schema(self._folder / layout.TRAIN).names
        return [name for name in self.train if name not in shown]

    def labelled(self, numbers: ndarray) -> pd.DataFrame:
        table = self.train if numbers[0] < len(self.train) else self.test
        return table.loc[numbers].reset_index(drop=True)

    def inputs(self, numbers: ndarray) -> pd.DataFrame:
        """These may be train and test items together."""
        sides = (self.train[list(self.test.columns)], self.test)
        parts = [side.loc[own] for side in sides if len(own := numbers[np.isin(numbers, side.index)])]
        return (parts[0] if len(parts) == 1 else pd.concat(parts).loc[numbers]).reset_index(drop=True)

    def blank(self, numbers: ndarray) -> ndarray:
        return self.predicted("blank", self.inputs(numbers))

    def perfect(self, numbers: ndarray) -> ndarray:
        return self.predicted("perfect", self.labelled(numbers))

    def render(self, numbers: ndarray, answers: ndarray, knobs: Json | None = None) -> Any:
        """Numbers and classes are handed over as the columns that a plain submission would have."""
        form = forms.of(self.competition)
        given: pd.DataFrame | list[Any]
        if form.is_numeric:
            headers = self.competition.submission.headers
            given = pd.DataFrame(dict(zip(headers, form.to_cells(answers, typed=True), strict=True)), copy=True)
        else:
            given = [*map(task_code.copied, answers.flat)]
        return self.code.call("render", self.folders, self.inputs(numbers), given, **knobs or self.code.settings[0])

    def score(self, numbers: ndarray, answers: ndarray, knobs: Json | None = None) -> float:
        return self.score_submission(self.labelled(numbers), self.render(numbers, answers, knobs))

    def any_answers(self, numbers: ndarray) -> ndarray:
        """Answers that `render` takes, made without labels."""
        form = forms.of(self.competition)
        return form.answers(
            np.full((len(numbers), form.width), 1 / form.width) if form.is_numeric else self.blank(numbers)
        )

    def read(self, content: bytes) -> Any:
        """A submission's file, as `render` would have returned it."""
        like = self._rendered_example
        with self.code.running():
            return rendered.from_bytes(content, self._frozen.submission, like)

    def score_file(self, path: Path) -> float:
        """A puzzle's score."""
        return self.score_submission(self.test.reset_index(drop=True), self.read(path.read_bytes()))

    def score_submission(self, items: pd.DataFrame, submission: Any) -> float:
        value = self.code.call("score", self.folders, items, submission)
        try:
            return float(value) if math.isfinite(value) else math.nan
        except TypeError:
            cause = f"`score` returned {one_line(repr(value), 60)}, not a number."
            raise CodeFailed(cause, "Have it return one float.") from None

    def predicted(self, function: str, table: pd.DataFrame) -> ndarray:
        try:
            return forms.of(self.competition).check(self.code.for_each(function, self.folders, table), len(table))
        except InvalidPredictions as error:
            raise CodeFailed(f"`{function}` gives what cannot be stored: {error}.") from None

    @cached_property
    def _rendered_example(self) -> Any:
        numbers = self.test.index.to_numpy()
        blank = self.render(numbers, self.any_answers(numbers))
        if isinstance(blank, pd.DataFrame) and blank.empty and self.competition.kind == "opaque":
            # A table with no rows does not show its columns' types.
            numbers = self.train.index.to_numpy()[:_EXAMPLES]
            return self.render(numbers, self.perfect(numbers))
        return blank

    def _read(self, side: str) -> pd.DataFrame:
        table = layout.read_table(self._folder / layout.REFEREE / side).set_index(self.competition.id_column)
        for name in np.intersect1d(self._frozen.file_columns, table.columns):
            table[name] = layout.map_files(table[name], self._original)
        return table

    def _original(self, name: str) -> Path:
        root, _, rest = name.partition("/")
        return self.folders[root] / rest


def ensure(competition: Competition, raw: Path) -> Path:
    """The task's items folder. One that is missing or damaged is prepared again."""
    assert competition.task_file
    folder = competition.data_folder(raw)
    if not preparing.manifest(folder):
        name = task_code.of(competition).name
        if preparing.prepare(name, competition.task_file.source, raw)[0] != folder:
            raise UserError(
                f"data/{folder.name} has been changed or removed, and {name} now prepares other items from data/raw.",
                "Put the original data back, or take on the new items with `autokg task --refresh`.",
            )
    return folder
