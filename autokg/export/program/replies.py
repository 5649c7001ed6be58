"""Answers the gateway's calls: makes test rows of its arguments, asks the members' folds, and shapes the reply."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base import machine
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.contest import batches
from autokg.contest.dataset import Dataset
from autokg.contest.forms.form import Rule
from autokg.contest.items import folder as items_layout
from autokg.contest.reading import tables
from autokg.experiments.folder import ExperimentFolder
from autokg.export.program.members import Members
from autokg.export.program.server import Helper
from autokg.runtime import assembly, fold_pool, mixing, postprocessing
from autokg.runtime.serving import Request, ServedFold
from autokg.runtime.spec import FoldSpec

# Where batches go forward in time, an experiment without `update` also gets this many of the rows before.
_HISTORY_ROWS = 5000


class ServedMembers(Members):
    def start(self) -> None:
        """Base experiments first make their out-of-fold predictions again, on which the others train."""
        self.predictions(bases_only=True)
        self._helpers: dict[str, list[Helper]] = {}
        self._bases: dict[str, ndarray] = {}
        for member, plan in self._members.items():
            wanted = assembly.test_fits(self._folds, plan["test_predictions"])
            specs = [spec for spec in self._specs(ExperimentFolder.of(self._work, member)) if spec.fold in wanted]
            helpers = self._helpers[member] = []
            for spec in specs:
                # All helpers use the first GPU.
                most = fold_pool.concurrency(spec.resources, machine.cores(), machine.memory(), len(machine.gpus()[:1]))
                for earlier in helpers[: len(helpers) + 1 - most]:
                    earlier.wait_until_ready()
                helpers.append(Helper(f"fold {spec.scored_as} of {member}", partial(self._started, spec)))
            for helper in helpers:
                helper.wait_until_ready()

    def answer(self, rows: pd.DataFrame, count: int, revealed: pd.DataFrame | None) -> dict[str, ndarray]:
        """Each member's predictions for the last `count` rows."""
        found = {}
        for member, helpers in self._helpers.items():
            for helper in helpers:
                helper.ask(Request(rows, count, revealed, self._bases))
            each, plan = [helper.answer() for helper in helpers], self._members[member]
            found[member] = assembly.combined(self._data.form, each, plan["test_predictions"])
            if plan["is_base"]:
                self._bases[member] = np.vstack([self._bases.get(member, found[member][:0]), found[member]])[
                    -len(rows) :
                ]
        return found

    def _started(self, spec: FoldSpec) -> Callable[[Request], ndarray]:
        fold = ServedFold(replace(spec, validates=False), self._data, self._folds, self._hooks(spec))
        fold.start()
        return lambda request: self._data.form.stored(fold.answer(request))


class Replies:
    def __init__(self, data: Dataset, members: ServedMembers, entry: Json) -> None:
        assert data.competition.evaluation_api
        self._data, self._members, self._entry, self._api = data, members, entry, data.competition.evaluation_api
        self._labels, self._history, self._served = batches.LaggedLabels(data), data.test[:0], 0
        members.start()

    def __call__(self, arguments: list[Any]) -> Any:
        data, entry = self._data, self._entry
        frames = [one for one in arguments if isinstance(one, pd.DataFrame)]
        makes_items = data.competition.task_file and data.items.code.has("batch")
        given = self._items(arguments) if makes_items else self._test_rows(arguments, frames)
        rows = self._typed(given)
        window = pd.concat([self._history, rows], ignore_index=True) if len(self._history) else rows
        predictions = self._members.answer(window, len(rows), self._labels.arrive(rows, frames))
        self._history, self._served = window.tail(_HISTORY_ROWS * bool(self._api.batch_by)), self._served + len(rows)
        mixed = postprocessing.applied(
            data.form, entry.get("postprocess"), mixing.combine(data.form, entry, predictions), rows
        )
        rule = Rule(**entry["rule"])
        answers = data.form.answers(mixed, rule)
        if not data.competition.task_file:
            return self._shaped(self._submission(given, rows, answers), data.competition.submission.headers)
        # From here on the task file's test items are this batch's.
        data.items.test = given[list(data.items.test)].set_axis(data.numbers(rows))
        table = data.items.render(data.numbers(rows), answers, rule.knobs)
        if data.items.code.has("reply"):
            return data.items.code.call("reply", data.items.folders, table)
        return self._shaped(table, list(table.columns[1:] if table.shape[1] > 1 else table.columns))

    def _items(self, arguments: list[Any]) -> pd.DataFrame:
        items = self._data.items
        made = items.code.call("batch", items.folders, *arguments)
        if not isinstance(made, pd.DataFrame):
            raise UserError(f"`batch` returned a {type(made).__name__}, and not a DataFrame of test items.")
        if lacking := [name for name in items.test.columns if name not in made]:
            raise UserError(f"the items that `batch` returned lack {listing(lacking)}.")
        return made[list(items.test.columns)].reset_index(drop=True)

    def _test_rows(self, arguments: list[Any], frames: list[pd.DataFrame]) -> pd.DataFrame:
        """The argument that has the test table's columns. Some gateways send each column as an argument."""
        series = [one for one in arguments if isinstance(one, pd.Series)]
        data, fewest = self._data, None
        wanted = list(data.items.test if data.competition.task_file else data.competition.columns)
        for table in frames + ([pd.concat(series, axis=1)] if series else []):
            named = table.rename(
                columns={tables.match(name, table.columns) or name: name for name in (*data.test, *wanted)}
            )
            if not (lacking := [name for name in wanted if name not in named]):
                return named.reset_index(drop=True)
            fewest = min(fewest or lacking, lacking, key=len)
        raise UserError(
            f"the gateway's batch lacks {listing(fewest or wanted)}. A task file's `batch` could make them."
        )

    def _typed(self, given: pd.DataFrame) -> pd.DataFrame:
        data, frozen, made = self._data, self._data.competition.task_file, {}
        for name in data.test.columns:
            if name not in given:
                # Rows that have no id are numbered, as the published ones are.
                first = len(data.items.train) if frozen else data.competition.submission.first_id
                made[name] = batches.typed(data, name, pd.Series(first + self._served + np.arange(len(given))))
            elif frozen and name in frozen.file_columns:
                made[name] = items_layout.map_files(given[name], lambda cell: str(Path(data.raw, cell)))
            else:
                made[name] = (
                    given[name]
                    if frozen and data.test[name].dtype == object
                    else batches.typed(data, name, given[name])
                )
        return pd.DataFrame(made)

    def _submission(self, given: pd.DataFrame, rows: pd.DataFrame, answers: ndarray) -> pd.DataFrame:
        competition = self._data.competition
        layout, identity = competition.submission, competition.id_column
        table = pd.DataFrame(dict(zip(layout.headers, self._data.form.to_cells(answers, typed=True), strict=True)))
        table = table.assign(**{header: given[name] for header, name in layout.copied.items()})
        if layout.id_header:
            table[layout.id_header] = (given if identity in given else rows)[identity]
        return table[layout.order]

    def _shaped(self, submission: pd.DataFrame, values: list[str]) -> Any:
        """What this gateway expects of the batch's rows of the submission."""
        if self._api.wants_ids:
            return submission
        if not self._api.value_column or len(values) > 1:
            return submission[values]
        column = submission[values[0]]
        return column.tolist()[0] if len(column) == 1 else column.to_frame(self._api.value_column)
