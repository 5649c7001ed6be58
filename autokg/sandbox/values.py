"""Carries results out of a sandbox. A pickle may name any function, so these can name only the builders below."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import date, datetime, timedelta
from numbers import Number
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from autokg.items import Items

# What becomes of Python's other types, and of their subclasses.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    str: str.__str__, int: int, Number: float, Mapping: dict, tuple: tuple, Set: set, Sequence: list, Iterator: list,
}  # fmt: skip


def dumps(value: Any, *, keeps_paths: bool) -> bytes:
    """Without `keeps_paths`, a Path becomes that file's bytes, or a dictionary of that folder's files."""
    _Pickler(file := io.BytesIO(), keeps_paths).dump(value)
    return file.getvalue()


def loads(content: bytes, *, keeps_paths: bool) -> Any:
    """A path could name a file that the sandbox hides, so only a caller that checks them may ask for them."""
    return _Unpickler(io.BytesIO(content), keeps_paths).load()


def _numbers(content: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _objects(cells: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(cells, object, len(cells)).reshape(shape)


def _scalar(array: np.ndarray) -> Any:
    return array[()]


def _extension(cells: list[Any], dtype: str) -> Any:
    return pd.array(cells, dtype=dtype)


def _categorical(codes: np.ndarray, categories: pd.Index, ordered: bool) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, categories, ordered)


def _index(levels: list[Any], names: list[Any]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype, name=names[0], tupleize_cols=False)


def _range_index(start: int, stop: int, step: int, name: Any) -> pd.Index:
    return pd.RangeIndex(start, stop, step, name=name)


def _series(cells: Any, index: pd.Index, name: Any) -> pd.Series:
    return pd.Series(cells, index, cells.dtype, name)


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    series = {at: pd.Series(cells, dtype=cells.dtype) for at, cells in enumerate(columns)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(names, axis=1)


def _missing(is_time: bool) -> Any:
    return pd.NaT if is_time else pd.NA


def _same(value: Any) -> Any:
    return value


def _timestamp(text: str, unit: str) -> pd.Timestamp:
    return pd.Timestamp(text).as_unit(unit)


def _timedelta(nanoseconds: int) -> pd.Timedelta:
    return pd.Timedelta(nanoseconds)


def _date(text: str) -> date:
    return date.fromisoformat(text)


def _items(fields: dict[str, Any]) -> Items:
    return Items(**fields)


def _path(text: str) -> Path:
    return Path(text)


_BUILDERS: dict[str, Callable[..., Any]] = {
    builder.__name__: builder
    for builder in (_numbers, _objects, _scalar, _extension, _categorical, _index, _range_index, _series, _frame,
                    _missing, _same, _timestamp, _timedelta, _date, _items, _path)
}  # fmt: skip


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, keeps_paths: bool) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._keeps_paths = keeps_paths

    def reducer_override(self, value: Any) -> Any:
        """Called for all but Python's plain numbers, text and containers."""
        if any(value is builder for builder in _BUILDERS.values()) if callable(value) else False:
            return NotImplemented
        if isinstance(value, PurePath):
            return (_path, (str(value),)) if self._keeps_paths else (_same, (_content(Path(value)),))
        if isinstance(value, Items):
            return _items, (vars(value),)
        return self._of_pandas(value) or _of_numpy(value) or _of_python(value)

    def _of_pandas(self, value: Any) -> Any:
        match value:
            case pd.DataFrame():
                return _frame, ([self._cells(cells) for _, cells in value.items()], value.index, value.columns)
            case pd.Series():
                return _series, (self._cells(value), value.index, value.name)
            case pd.RangeIndex():
                return _range_index, (value.start, value.stop, value.step, value.name)
            case pd.Index():
                levels = [self._cells(value.get_level_values(at)) for at in range(value.nlevels)]
                return _index, (levels, list(value.names))
            case pd.Categorical():
                return _categorical, (value.codes, value.categories, value.ordered)
            case pd.api.extensions.ExtensionArray():
                return _extension, (value.to_numpy(object).tolist(), str(value.dtype))
        return (_missing, (value is pd.NaT,)) if value is pd.NA or value is pd.NaT else None

    def _cells(self, column: pd.Series | pd.Index) -> Any:
        """In a table, a Path is only a name."""
        if column.dtype == object and not self._keeps_paths:
            return _objects([str(one) if isinstance(one, PurePath) else one for one in column], (len(column),))
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, keeps_paths: bool) -> None:
        super().__init__(file)
        self._keeps_paths = keeps_paths

    def find_class(self, module: str, name: str) -> Any:
        if module != __name__ or name not in _BUILDERS or (name == _path.__name__ and not self._keeps_paths):
            raise pickle.UnpicklingError(f"{module}.{name} may not come from a sandbox")
        return _BUILDERS[name]


def _of_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return (_same, (value.item(),)) if isinstance(value, str | bytes) else (_scalar, (np.asarray(value),))
    if not hasattr(value, "__array__") or isinstance(value, type):
        return None
    if (array := np.asarray(value)).dtype.kind in "biufcmM":
        return _numbers, (array.tobytes(), array.dtype.str, array.shape)
    return _objects, (array.ravel().tolist(), array.shape)


def _of_python(value: Any) -> Any:
    if isinstance(value, datetime):
        return _timestamp, (value.isoformat(), pd.Timestamp(value).unit)
    if isinstance(value, date):
        return _date, (value.isoformat(),)
    if isinstance(value, timedelta):
        return _timedelta, (pd.Timedelta(value).value,)
    for kind, convert in _PLAIN.items():
        if isinstance(value, kind):
            return _same, (convert(value),)
    raise TypeError(f"a {type(value).__name__} is no number, text, list, dictionary, array or table")


def _content(path: Path) -> bytes | dict[str, bytes]:
    if not path.is_dir():
        return path.read_bytes()
    return {one.relative_to(path).as_posix(): one.read_bytes() for one in sorted(path.rglob("*")) if one.is_file()}
