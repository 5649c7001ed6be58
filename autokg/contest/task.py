"""The `task` that an experiment is given."""

import hashlib
import inspect
import json
import pickle
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from autokg.base import statefile
from autokg.contest import columns, tables
from autokg.contest.choices import Choices, Recorder
from autokg.contest.dataset import Dataset, class_values
from autokg.contest.media import FileIndex

T = TypeVar("T")
IDLE = ".idle"
_LONGEST_SETTING = 1000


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
        lasting: Path | None = None,
        earlier: Choices | None = None,
    ) -> None:
        """`shared` is a folder for this experiment's folds, and `lasting` one for the toolkit's work in all
        experiments. With `earlier`, the fold repeats the choices of an earlier run.
        """
        competition = data.competition
        self.kind = competition.kind
        self.id_column = competition.id_column
        self.targets = list(competition.targets)
        self.classes = class_values(competition).tolist() if data.truth.ndim == 1 else []
        self.metric = competition.metric
        self.higher_is_better = competition.scoring.higher_is_better
        # Each input's type: number, category, code, date, text, list or file.
        self.columns = dict(competition.columns)
        self.validation = competition.validation
        self.fold = fold
        self.seed = competition.validation.seed + fold
        self.threads = threads
        # For each row of `test`, whether it is one of the competition's rather than a validation row.
        self.real_test = real_test
        # How many models have still to share `seconds_left`, for code that fits one for each target.
        self.fits_left = 1
        # Where the folds keep groups whole, a number for each train row's group. `fit_and_predict` sets it.
        self.groups: np.ndarray | None = None
        self._ends = time.monotonic() + seconds
        self._files = data.files
        self._labelled = {competition.files.train, competition.files.labels}
        self._folder = folder
        self._shared = shared
        self._lasting = lasting or shared
        self._recorder = Recorder(earlier)
        self._asked: Counter[str] = Counter()

    @property
    def choices(self) -> Choices:
        return self._recorder.choices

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
        stored = self._shared / hashlib.sha256(name.encode()).hexdigest()[:24]

        def as_text() -> str:
            text = json.dumps(find(), default=lambda number: number.item())
            if len(text) > _LONGEST_SETTING:
                raise ValueError(f"task.once shares a setting, and {name!r} is over {_LONGEST_SETTING} characters long")
            return text

        return self._recorder.value(name, lambda: json.loads(self._stored(stored, as_text)))

    @property
    def artifacts(self) -> Path:
        """A folder that is kept with the result. All folds share it, so put `task.fold` in file names."""
        (self._folder / "artifacts").mkdir(exist_ok=True)
        return self._folder / "artifacts"

    def path(self, name: str) -> Path:
        """A file or folder of data/raw or data/external, by its path, its name, or its name without the suffix."""
        raw, name = self._files.folder, str(name)
        external = raw.with_name("external")
        if found := self._files.find(name):
            return raw / (name if name in found else found[0])
        for folder in (raw, external):
            if (folder / name).exists():
                return folder / name
        if external.is_dir() and (found := FileIndex(external).find(name)):
            return external / found[0]
        raise FileNotFoundError(f"no file called {name!r} in data/raw or data/external")

    def table(self, name: str) -> pd.DataFrame:
        """Another of the competition's tables, with its numbers and dates parsed."""
        path = self.path(name)
        if path.resolve() in {(self._files.folder / labelled).resolve() for labelled in self._labelled if labelled}:
            raise ValueError(f"{name} holds the validation rows' labels. Use the `train` that fit_predict is given.")

        def read(file: str, _changed: int) -> pd.DataFrame:
            table = tables.read(Path(file))
            for column in table.columns:
                kind, formats = columns.infer(column, table[column], self._files)
                table[column] = columns.convert(column, table[column], kind, *formats[:1])
            return table

        return self.cache(read, str(path), path.stat().st_mtime_ns)

    def cache(self, work: Callable[..., T], *arguments: Any, keep: bool = True) -> T:
        """`work(*arguments)`, computed once for all folds of this experiment. It must not use any labels.

        The toolkit's own work is kept for later experiments too, unless `keep` is off.
        """
        identity = getattr(work, "__qualname__", type(work).__name__), _source(work), arguments
        folder = self._lasting if keep and getattr(work, "__module__", "").startswith("autokg.") else self._shared
        return self._stored(folder / hashlib.sha256(pickle.dumps(identity)).hexdigest()[:24], lambda: work(*arguments))

    def _stored(self, stored: Path, work: Callable[[], T]) -> T:
        # While this file exists, the worker lends the core to another experiment.
        idle = self._shared / f"{self.fold}{IDLE}"
        if statefile.is_locked(stored.with_suffix(".lock")):
            self._shared.mkdir(parents=True, exist_ok=True)
            idle.touch()
        with statefile.locked(stored.with_suffix(".lock")):
            idle.unlink(missing_ok=True)
            if not stored.exists():
                with statefile.replacing(stored) as draft, draft.open("wb") as file:
                    pickle.dump(work(), file, pickle.HIGHEST_PROTOCOL)
        with stored.open("rb") as cached:
            return pickle.load(cached)

    def __deepcopy__(self, _memo: object) -> "Task":
        """scikit-learn copies an estimator's parameters when it clones it."""
        return self

    def __repr__(self) -> str:
        return f"Task({self.kind}, {self.metric}, fold {self.fold})"


def _source(work: Callable[..., Any]) -> object:
    """Tells functions of one name apart, as two lambdas on one line are."""
    code = getattr(inspect.unwrap(work), "__code__", None)
    if code is None:
        return pickle.dumps(work)
    return code.co_filename, code.co_firstlineno, list(code.co_positions())
