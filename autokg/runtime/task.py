"""The `task` that an experiment is given."""

import copy
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from autokg.contest import side_tables, task_code, weights
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_tables
from autokg.runtime import cache_keys, data_files, kept_work
from autokg.runtime.choices import Choices, Recorder
from autokg.runtime.confinement import Confinement
from autokg.runtime.kept_fits import KeptFits
from autokg.runtime.shared_work import SharedWork
from autokg.runtime.spec import ARTIFACTS, STATUS

T = TypeVar("T")
# Gives all folds the text that the first of them finds under a name.
Agree = Callable[[str, Callable[[], str]], str]
# Asks `stacked` for the best experiment so far.
BEST = "(best)"
_LONGEST_SETTING = 1000


class NothingYet(LookupError):
    """No experiment has finished that `task.best` could give."""


class Task:
    def __init__(
        self,
        data: Dataset,
        *,
        fold: int,
        real_test: np.ndarray,
        threads: int,
        seconds: float,
        folder: Path,
        shared: Path,
        cache_dir: Path | None = None,
        earlier: Choices | None = None,
        added: np.ndarray | None = None,
        window_start: float | None = None,
        stacked: Callable[[str, Agree], tuple[np.ndarray, np.ndarray]] | None = None,
        agree: Agree | None = None,
        on_path: Callable[[Path], object] | None = None,
        confinement: Confinement | None = None,
        kept: kept_work.KeptWork | None = None,
    ) -> None:
        """`shared` is a folder for this experiment's folds, and `cache_dir` one for the toolkit's work in all
        experiments. With `earlier`, the fold repeats the choices of an earlier run. `window_start` is where a forward
        fold's validation begins, and `stacked` gives an experiment's predictions for `train` and for `test`.
        `agree` serves folds that share no disk, and `on_path` is told each file that `path` finds. `kept` has
        the slow work of other experiments.
        """
        competition = data.competition
        self.kind = competition.kind
        self.id_column = competition.id_column
        self.targets = list(competition.targets)
        self.classes = data.form.classes
        # For a metric file, the known metric that ranks models as it does, if there is one.
        self.metric = competition.scoring.like or competition.metric
        self.higher_is_better = competition.scoring.higher_is_better
        # Each input's type: number, category, code, date, text, list or file.
        self.columns = dict(competition.columns)
        # The file columns that name no images: audio or array.
        self.media = dict(competition.media)
        self.validation = competition.validation
        self.evaluation_api = competition.evaluation_api
        self.fold = fold
        self.seed = competition.validation.seed + fold
        self.threads = threads
        # For each row of `test`, whether it is one of the competition's rather than a validation row.
        self.real_test = real_test
        # For each row of `train`, whether it comes from a table of `autokg data add`.
        self.added = np.zeros(0, bool) if added is None else added
        # How many models have still to share `seconds_left`, for code that fits one for each target.
        self.fits_left = 1
        # Where the folds keep groups whole, a number for each train row's group. `fit_and_predict` sets it.
        self.groups: np.ndarray | None = None
        # Likewise, `weights` of the rows that are being fitted.
        self.row_weights: np.ndarray | None = None
        # Likewise, whether the target that is being fitted holds logarithms.
        self.has_log_target = False
        # Set where an inference server calls `fit_predict` for each batch.
        self.kept_fits: KeptFits | None = None
        self._ends = time.monotonic() + seconds
        self._data = data
        self._files = data.files
        self._window_start = window_start
        self._stacked = stacked
        self._work = SharedWork(shared, fold)
        self._agree = agree or self._work.agree
        self._on_path = on_path
        self._confinement = confinement or Confinement(data, np.arange(len(data.train)), np.arange(0))
        self._labelled = {competition.files.train, competition.files.labels, *competition.lag_files}
        self._folder = folder
        self._shared = shared
        self._cache_dir = cache_dir or shared
        self._kept = kept
        self._recorder = Recorder(earlier)
        self._asked: Counter[str] = Counter()

    @property
    def choices(self) -> Choices:
        return self._recorder.choices

    @property
    def tables_differ_by_fold(self) -> bool:
        """Whether `table` may give another fold other rows, so that work on them cannot be shared."""
        return self.validation.scheme == "time" or bool(self._confinement.cuts)

    @property
    def seconds_left(self) -> float:
        """What remains of this fold's share of the experiment's time."""
        return max(0.0, self._ends - time.monotonic())

    def has_time(self, seconds: float = 0) -> bool:
        """Whether more than this many seconds are left. The answers are recorded, and an export repeats them."""
        return self._recorder.answer(self.seconds_left > seconds)

    def once(self, name: str, find: Callable[[], T], *, each: bool = False) -> T:
        """A setting, such as a number of rounds, that the first fold to ask finds for all. It may use that fold's
        labels, so it must be no more than a few JSON values. With `each`, a fold's second call is another setting.
        """
        if self._recorder.is_finding:
            return find()
        if each:
            self._asked[name] += 1
            name += f" #{self._asked[name]}"
        # Forward folds differ in size, and a later one has seen an earlier one's future.
        if self.validation.scheme == "time":
            name += f" in fold {self.fold}"

        def as_text() -> str:
            text = json.dumps(find(), default=lambda number: number.item())
            if len(text) > _LONGEST_SETTING:
                raise ValueError(f"task.once shares a setting, and {name!r} is over {_LONGEST_SETTING} characters long")
            return text

        return self._recorder.value(name, lambda: json.loads(self._agree(name, as_text)))

    @property
    def artifacts(self) -> Path:
        """A folder that is kept with the result. All folds share it, so put `task.fold` in file names."""
        (self._folder / ARTIFACTS).mkdir(exist_ok=True)
        return self._folder / ARTIFACTS

    @property
    def checkpoints(self) -> Path:
        """This fold's own folder. It outlives a kill, and is removed when the experiment ends."""
        (folder := self._shared / f"checkpoints-{self.fold}").mkdir(parents=True, exist_ok=True)
        return folder

    def report(self, progress: str) -> None:
        """Shows a few words, such as the epoch and the loss, in `autokg status` while this fold runs."""
        with suppress(OSError):
            self._shared.mkdir(parents=True, exist_ok=True)
            (self._shared / f"{self.fold}{STATUS}").write_text(f"fold {self.fold}: {progress}", encoding="utf-8")

    def path(self, name: str) -> Path:
        """A file or folder of data/raw or data/external, by its path, its name, or its name without the suffix."""
        path = data_files.find(self._files, str(name))
        self._confinement.require(path)
        kept_work.note_read(path)
        if self._on_path:
            self._on_path(path)
        return path

    def table(self, name: str) -> pd.DataFrame:
        """Another table, with its numbers and dates parsed. A column of `train` is typed and spelled as there.

        In a forward fold, a table that stops where the train rows stop ends before the validation rows begin.
        """
        with self._confinement.lifted():
            path, data = self._table_path(name), self._data
        if not self._confinement.is_cut(path):
            self._confinement.require(path)
        if path.resolve() in {(self._files.folder / labelled).resolve() for labelled in self._labelled if labelled}:
            raise ValueError(f"{name} holds the validation rows' labels. Use the `train` that fit_predict is given.")
        if path.parent == self._files.folder.with_name("external") / added_tables.FOLDER:
            raise ValueError(f"{name} was added to the train rows. Use train[task.added].")
        competition, facts = data.competition, path.stat()
        typing = competition.data_hash, competition.date_formats, repr(list(data.train.dtypes.items())), len(data.train)
        with self._confinement.lifted():
            table = self.cache(
                lambda *_: side_tables.read(path, data), str(path), facts.st_mtime_ns, facts.st_size, typing
            )
        if self._confinement.is_cut(path):
            return self._confinement.cut(path, table)
        visible = side_tables.visible(data, table, self._window_start)
        return table if visible is None else visible

    def stamp(self, name: str) -> tuple[str, int, int]:
        """A table's path, size and mtime, for the key of cached work. Unlike `path`, it takes a cut table too."""
        with self._confinement.lifted():
            path = self._table_path(name)
        return str(path), path.stat().st_size, path.stat().st_mtime_ns

    def weights(self, rows: pd.DataFrame) -> np.ndarray | None:
        """For some rows of `train`, their weights in the metric, with a mean of 1. None where it has no weights."""
        weighting = self._data.competition.weight
        if weighting is None:
            return None
        if weighting.column not in rows.columns:
            raise ValueError(f"the metric's weights come from {weighting.column}, which these rows lack. Leave it in.")
        values = weights.of(weighting, rows[weighting.column])
        # Added rows may have none.
        return np.nan_to_num(values / np.nanmean(values), nan=1.0)

    def perfect(self, rows: pd.DataFrame) -> list[Any]:
        """For each of some rows of `train`, the task file's prediction that its labels imply, such as a mask."""
        if (
            self._data.competition.task_file
            and not np.isin(self._data.numbers(rows), self._confinement.own_items).all()
        ):
            raise ValueError("task.perfect takes only rows of `train`: the others' labels are withheld.")
        return self._from_task_file("perfect", rows)

    def blank(self, rows: pd.DataFrame) -> list[Any]:
        """For each of some rows of `train` or `test`, the task file's prediction that needs no model."""
        return self._from_task_file("blank", rows)

    def best(self) -> list[Any]:
        """For a puzzle, the best solution so far, to start from; for an unscored task, the latest predictions."""
        if self._data.competition.traits.is_validated or self._stacked is None:
            raise ValueError("task.best is for puzzles and unscored tasks. Build on other experiments with task.oof.")
        try:
            return [*map(task_code.copied, self._stacked(BEST, self._agree)[1].flat)]
        except NothingYet:
            return self.blank(self._data.test)

    def oof(self, ids: str | int | Iterable[str | int]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Other experiments' predictions, as one table for `train` and one for `test`. Each one, given by its id,
        number or name, has a column of that name or, with several classes or targets, one for each: `trees_low`.

        They are out of fold, except for the real test rows. A row that is never validated has NaN.
        """
        asked = list(dict.fromkeys(map(str, ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])))
        if not asked or self._stacked is None:
            raise ValueError('task.oof needs scored experiments, as in task.oof(["0003-trees", "0005-linear"])')
        labels = self._data.form.stacked_outputs
        names = asked if len(labels) == 1 else [f"{ref}_{label}" for ref in asked for label in labels]
        train, test = (
            pd.DataFrame(np.hstack([values[:, -len(labels) :] for values in side]), columns=names)
            for side in zip(*(self._stacked(ref, self._agree) for ref in asked), strict=True)
        )
        return train, test

    def cache(self, work: Callable[..., T], *arguments: Any, keep: bool = True) -> T:
        """`work(*arguments)`, computed once for all folds of this experiment in which it has the same inputs: its
        arguments, its object, and the variables that it uses.

        The toolkit's work, and any that takes seconds, is kept for later experiments too, unless `keep` is off.
        """
        is_cut = self._window_start is not None or bool(self._confinement.cuts)
        if not (key := cache_keys.of(work, arguments, self, self._folder, tables_are_cut=is_cut)):
            return work(*arguments)
        if keep and cache_keys.is_ours(work):
            return self._work.stored(self._cache_dir / key.digest, lambda: work(*arguments))
        return self._work.stored(self._shared / key.digest, lambda: self._kept_or_computed(key, keep, work, arguments))

    def _kept_or_computed(self, key: cache_keys.Key, keep: bool, work: Callable[..., T], arguments: Any) -> T:
        if not (keep and key.content and self._kept):
            return work(*arguments)
        name = key.content + (repr((self._data.competition.hash, self.columns)) if key.holds_task else "")
        with self._work.locked(self._kept.path(name)):
            return self._kept.get(name, lambda: work(*arguments))

    def for_batch(self, real_test: np.ndarray, stacked: Callable[[str, np.ndarray], np.ndarray]) -> "Task":
        """This task, for other test rows. `stacked` gives their part of an experiment's test predictions."""
        task, whole = copy.copy(self), self._stacked

        def of_batch(ref: str, agree: Agree) -> tuple[np.ndarray, np.ndarray]:
            assert whole
            for_train, for_test = whole(ref, agree)
            return for_train, stacked(ref, for_test)

        task.real_test, task._stacked = real_test, whole and of_batch
        return task

    def _from_task_file(self, function: str, rows: pd.DataFrame) -> list[Any]:
        data = self._data
        if data.form.is_numeric:
            raise ValueError(f"task.{function} is for a task file that defines it. Here the labels are in `train`.")
        # So that a replay is given what it cannot compute.
        self._recorder.value(f"task.{function}", lambda: True)
        if function in data.precomputed:
            return [task_code.copied(data.precomputed[function][number]) for number in data.numbers(rows)]
        with self._confinement.lifted():
            return list(getattr(data.items, function)(data.numbers(rows)).flat) if len(rows) else []

    def _table_path(self, name: str) -> Path:
        """A folder or a picture may bear the table's name too."""
        path = self.path(name)
        return path if data_files.is_table(path) else data_files.find_table(self._files, str(name)) or path

    def __deepcopy__(self, _memo: object) -> "Task":
        """scikit-learn copies an estimator's parameters when it clones it."""
        return self

    def __repr__(self) -> str:
        return f"Task({self.kind}, {self.metric}, fold {self.fold})"
