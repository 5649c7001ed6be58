"""Scores submissions for a task file against a table of answers, by turning that into the test items' labels."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import figure, listing
from autokg.contest import submission, weights
from autokg.contest.custom_metric import CustomMetric
from autokg.contest.dataset import Dataset
from autokg.contest.forms.validation import Cells
from autokg.contest.items import rendered
from autokg.contest.items.matching import Match, Matcher, example_of
from autokg.contest.metrics import formulas
from autokg.contest.reading import tables
from autokg.contest.user_code import CodeFailed

_REMEDY = "Give answers with the items' ids and labels, or define `read_answers` in the task file."
# The answers, as a submission, must get this far from the blank score to the perfect one.
_NEARLY_PERFECT = 0.75


class ItemAnswers:
    def __init__(self, data: Dataset, answers: pd.DataFrame, usage: pd.Series, out: Path) -> None:
        """`usage` is that of each row. `out` is a folder outside the workspace, for the files of `read_answers`."""
        self._data, self._numbers = data, data.numbers(data.test)
        self._matcher = Matcher(data.items, self._numbers)
        is_scored = (usage != "ignored").to_numpy()
        self._answers, usage = answers[is_scored].reset_index(drop=True), usage[is_scored].reset_index(drop=True)
        match, inputs = self._matcher.match(self._answers), data.items.inputs(self._numbers)
        has_reader = data.items.code.has("read_answers")
        # Both are indexed by the items' places in the test table.
        self._items = self._by_task_file(inputs, self._answers, out) if has_reader else self._by_form(inputs, match)
        self._usage = pd.Series("public", self._items.index)
        if match and (usage != "public").any():
            self._usage = usage.groupby(match.places).first().reindex(self._items.index)
        elif (usage != "public").any():
            private = self._by_task_file(inputs, self._answers[usage == "private"], out)
            self._usage[private.index] = "private"

    def score(self, path: Path, usage: str) -> float:
        submission.check(self._data, path)
        places = self._items.index[self._usage == usage].to_numpy()
        return self._score(self._data.items.read(path.read_bytes()), places) if len(places) else math.nan

    def verify(self) -> None:
        """Raises unless the labels that were read make the answers a perfect submission."""
        data, places, sign = self._data, self._items.index.to_numpy(), self._data.competition.scoring.sign
        name, blank = data.competition.submission_name, data.baseline(data.test)

        def score(content: Any) -> float:
            return self._score(data.items.read(rendered.as_bytes(content, name)), places)

        def render(predictions: ndarray) -> Any:
            return data.items.render(self._numbers, data.form.answers(predictions))

        perfect = blank.copy()
        perfect[places] = self._perfect()
        if data.competition.is_scored_by_task_file:
            best, worst, given = score(ideal := render(perfect)), score(render(blank)), math.inf * sign
            # Answers may have the submission's header, and yet not its form.
            with suppress(CodeFailed):
                if isinstance(ideal, pd.DataFrame) and set(ideal.columns) <= set(self._answers.columns):
                    given = score(self._answers[list(ideal.columns)])
        else:
            best, worst = (self._by_metric(data.form.answers(one)[places], places) for one in (perfect, blank))
            given = score(render(perfect))
        if (
            math.isnan(best)
            or math.isnan(given)
            or best == worst
            or sign * (given - worst) < _NEARLY_PERFECT * sign * (best - worst)
        ):
            raise UserError(
                f"the answers are not in the form of the labels {listing(data.competition.targets)}: as a submission "
                f"they score {figure(given)}, where {figure(best)} is perfect.",
                _REMEDY
                if data.competition.is_scored_by_task_file
                else "Give the task file its own `score`, and `read_answers`.",
            )

    def _score(self, given: Any, places: ndarray) -> float:
        match = self._matcher.match(given) if isinstance(given, pd.DataFrame) else None
        if self._data.competition.is_scored_by_task_file:
            items = self._items.loc[places].reset_index(drop=True)
            return self._data.items.score_submission(items, match.rows_of(places) if match else given)
        headers, problems = self._data.competition.submission.headers, list[str]()
        cells = match.by_item(dict.fromkeys(headers, ""), list(given.columns)) if match else pd.DataFrame()
        if list(cells.columns) != headers:
            raise UserError(
                f"{listing(headers)} cannot be told from the columns of a submission.", "Give the task file a `score`."
            )
        answers = self._data.form.from_cells(Cells(cells.reindex(places, fill_value=""), problems))
        if problems:
            raise UserError(f"the submission cannot be scored: {'; '.join(problems)}.", "Check `render`.")
        return self._by_metric(answers, places)

    def _by_metric(self, answers: ndarray, places: ndarray) -> float:
        form, labels = self._data.form, self._items.loc[places, self._data.competition.targets]
        truth = form.host_truth(form.encode(labels), np.ones(len(places), bool))
        if metric_file := self._data.competition.metric_file:
            if lacking := [name for name in metric_file.columns if name not in self._items]:
                raise UserError(f"the answers lack {listing(lacking)}, which the metric file needs.", "Add that.")
            judge = CustomMetric(self._data.competition, truth, pd.Series(places), self._items.loc[places])
            return judge.score(np.arange(len(places)), answers)
        weighting, own = self._data.competition.weight, None
        if weighting:
            if weighting.column not in self._items:
                raise UserError(f"the answers lack {weighting.column}, by which the metric is weighted.", "Add it.")
            own = weights.of(weighting, self._items.loc[places, weighting.column])
        return formulas.score(self._data.competition.scoring, truth, form.host_answers(truth, answers), own)

    def _perfect(self) -> ndarray:
        data = self._data
        if not data.form.is_numeric:
            return data.items.predicted("perfect", self._items.reset_index(drop=True))
        truth = data.form.encode(self._items[data.competition.targets])
        if (is_known := data.form.is_labelled(truth)).mean() < 0.5:
            raise UserError(f"most of the answers are no values of {listing(data.competition.targets)}.", _REMEDY)
        return data.form.perfect(truth[np.where(is_known, np.arange(len(truth)), is_known.argmax())])

    def _by_task_file(self, inputs: pd.DataFrame, answers: pd.DataFrame, out: Path) -> pd.DataFrame:
        items, text = self._data.items, answers.astype("str").fillna("").reset_index(drop=True)
        out.mkdir(parents=True, exist_ok=True)
        made = items.code.read_answers({**items.folders, "out": out}, inputs.copy(), text)
        labels = self._data.competition.targets
        if not (isinstance(made, pd.DataFrame) and set(labels) <= set(made) and made.index.isin(inputs.index).all()):
            raise CodeFailed(f"`read_answers` must return rows of `items`, with their index and {listing(labels)}.")
        return made

    def _by_form(self, inputs: pd.DataFrame, match: Match | None) -> pd.DataFrame:
        data, train = self._data, self._data.items.train
        if match is None:
            raise UserError(f"the answers' columns {listing(self._answers.columns)} do not name the items.", _REMEDY)
        if (match.places < 0).any():
            unknown = self._answers.loc[match.places < 0, match.keys[0]]
            raise UserError(f"the answers' ids are not the test set's: see {listing(unknown, 3)}.", "Check --answers.")
        targets, classes = data.competition.targets, data.competition.classes
        examples = {name: example_of(train[name].dropna()) for name in train.columns.difference(inputs.columns)}
        try:
            if len(targets) == 1 and len(classes) > 1 and set(classes) <= set(self._answers.columns):
                chances = self._answers[classes].apply(pd.to_numeric, errors="coerce").fillna(0)
                match.table = self._answers.assign(**{targets[0]: chances.idxmax(axis=1)})
            values = [name for name in self._answers if tables.match(name, self._matcher.header)]
            labels = match.by_item({name: examples.pop(name) for name in targets}, values)
            labels = labels.join(match.by_item(examples, [])) if examples else labels
        except UserError as error:
            raise UserError(f"in the answers, {error.cause}", _REMEDY) from None
        if lacking := [name for name in targets if name not in labels]:
            raise UserError(f"the answers have no column for {listing(lacking)}.", _REMEDY)
        if data.items.code.get("FREE_ROWS") and all(isinstance(cell, list) for cell in labels[targets].iloc[0]):
            # Nothing is to be found in an item that has no row.
            labels = labels.reindex(inputs.index)
            labels[targets] = labels[targets].map(lambda cell: cell if isinstance(cell, list) else [])
        for name in labels:
            if train[name].dtype == "str" and train[name].hasnans and not (train[name] == "").any():
                labels[name] = labels[name].mask(labels[name] == "")
        return inputs.join(labels, how="inner")
