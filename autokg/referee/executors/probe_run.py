"""What a probe's process runs in place of an experiment's fold. See `experiments/probes.py`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import clip
from autokg.contest import splits
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms import storage
from autokg.contest.forms.validation import InvalidPredictions
from autokg.experiments import probes
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime import loading, row_order
from autokg.runtime.choices import FoldChoices
from autokg.runtime.fold import FoldResult, FoldRun, limit_threads
from autokg.runtime.hooks import Hooks
from autokg.runtime.spec import SOURCE, FoldSpec

_LONGEST_VALUE = 20_000
_MOST_CANDIDATES = 2000
# Candidates are kept for this many validated rows over all folds, and for this many real test rows.
_SCREENED_ROWS, _TEST_ROWS = 100_000, 3000
_NOTHING = FoldResult(np.zeros(0), FoldChoices(), [])


def of(spec: FoldSpec, data: Dataset, folds: Folds, hooks: Hooks) -> "Script | ProbeRun":
    call = probes.Order.read(ExperimentFolder(spec.folder)).call
    return Script(spec) if call == "script" else ProbeRun(spec, data, folds, hooks, call)


def screened(folds: Folds, fold: int) -> ndarray:
    """The places, among a fold's validation rows, of those for which candidates are kept."""
    return _spread(len(folds.rows(fold)[1]), _SCREENED_ROWS // folds.per_repeat)


class Script:
    def __init__(self, spec: FoldSpec) -> None:
        self._spec = spec

    def run(self) -> FoldResult:
        limit_threads(self._spec.resources.threads)
        try:
            loading.imported(self._spec.folder / SOURCE, self._spec.root / "src", "__main__")
        except SystemExit as stop:
            if stop.code:
                raise
        return _NOTHING


class ProbeRun(FoldRun):
    def __init__(self, spec: FoldSpec, data: Dataset, folds: Folds, hooks: Hooks, call: probes.Call) -> None:
        self._call, self._folds, self._notes = call, folds, probes.notes_of(spec)
        super().__init__(spec, data, folds, hooks)

    def run(self) -> FoldResult:
        work = {"probe": self._value, "fit_predict": self._variants, "features": self._candidates}[self._call]
        self._notes.parent.mkdir(exist_ok=True)
        statefile.write(self._notes, work(), compact=True)
        return _NOTHING

    def _load(self, source: Path, src: Path) -> ModuleType:
        return (loading.load if self._call == "fit_predict" else loading.imported)(source, src)

    def _called(self) -> Any:
        return getattr(self._module, self._call)(self._inputs.train, self._inputs.test, self._task)

    def _value(self) -> Json:
        value = self._called()
        if isinstance(value, pd.DataFrame | pd.Series):
            return {"value": clip(value.to_string(max_rows=200), _LONGEST_VALUE)}
        try:
            text = json.dumps(value, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one))
        except (TypeError, ValueError):
            text = json.dumps(repr(value))
        is_short = len(text) <= _LONGEST_VALUE
        return {"value": json.loads(text, parse_constant=lambda _: None) if is_short else clip(text, _LONGEST_VALUE)}

    def _variants(self) -> Json:
        """A dictionary from `fit_predict` holds the predictions of several variants, by name."""
        rows = len(self._inputs.test)
        if loading.is_split(self._module):
            variants = {"": self._fit_and_predict()}
        else:
            order = row_order.RowOrder(self._inputs.test, self._task.id_column, self._spec.folder)
            named = returned if isinstance(returned := self._called(), Mapping) and returned else {"": returned}
            variants = {str(name): self._form.check(order.aligned(one), rows) for name, one in named.items()}
        for at, values in enumerate(variants.values()):
            storage.save(self._notes.with_suffix(f".{at}.npy"), self._form.stored(values))
        return {"variants": list(variants)}

    def _candidates(self) -> Json:
        """Each candidate is one row of float64 in the file .values: screened validation rows, and then test rows."""
        inputs, kinds = self._inputs, dict[str, bool]()
        sizes, validated = (len(inputs.train), len(inputs.test)), int((~inputs.real_test).sum())
        real = validated + _spread(sizes[1] - validated, _TEST_ROWS)
        kept = np.r_[screened(self._folds, self._spec.fold), real]
        with self._notes.with_suffix(".values").open("wb") as file:
            for name, values in _named(self._called()):
                if name in kinds:
                    raise InvalidPredictions(f"two candidates are called {name!r}. Give each a name of its own")
                if len(kinds) == _MOST_CANDIDATES:
                    raise InvalidPredictions(f"`features` gives over {_MOST_CANDIDATES:,} candidates. Split them up")
                numbers, kinds[name] = _encoded(_of_test(name, values, *sizes).iloc[kept])
                file.write(numbers.tobytes())
        if not kinds:
            raise InvalidPredictions("`features` gave no candidate")
        return {"is_category": kinds, "rows": len(kept)}


def _spread(rows: int, most: int) -> ndarray:
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


def _named(returned: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(returned, tuple) and len(returned) == 2 and all(isinstance(one, pd.DataFrame) for one in returned):
        returned = returned[1]
    if isinstance(returned, pd.Series):
        returned = returned.to_frame()
    pairs = returned.items() if isinstance(returned, pd.DataFrame | Mapping) else returned
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise InvalidPredictions("`features` must return a DataFrame or a dictionary, or yield (name, values)")
        yield str(pair[0]), pair[1]


def _of_test(name: str, values: Any, train_rows: int, test_rows: int) -> pd.Series:
    if np.ndim(values) != 1 or len(values) not in (test_rows, train_rows + test_rows):
        raise InvalidPredictions(
            f"the candidate {name!r} has the shape {np.shape(values)}. Give one value for each row of `test` "
            f"({test_rows:,}), or of `train` and then `test` ({train_rows + test_rows:,})"
        )
    column = pd.Series(values)
    # As after sort_values or groupby, which keep each row's index.
    if column.index.dtype.kind in "iu" and not column.index.is_monotonic_increasing:
        if column.index.is_unique and np.ptp(column.index) == len(column) - 1:
            column = column.sort_index()
        elif not np.array_equal(column.index, np.r_[:train_rows, :test_rows]):
            raise InvalidPredictions(
                f"the candidate {name!r} has an index that is not in the rows' order. Join the tables with "
                "ignore_index=True and keep that index, or give `.to_numpy()` if the order is right"
            )
    return column.iloc[len(column) - test_rows :]


def _encoded(column: pd.Series) -> tuple[ndarray, bool]:
    """Floats, and whether they stand for categories. Those are hashed, so that all folds number them alike."""
    column = column.infer_objects()
    if pd.api.types.is_datetime64_any_dtype(column):
        return splits.clock(column.dt.tz_localize(None)), False
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan), False
    hashes = pd.util.hash_array(np.array([*map(str, column)], object)) >> np.uint64(12)
    return np.where(column.isna(), np.nan, hashes), True
