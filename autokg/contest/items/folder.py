"""The layout of an items folder, and its tables.

train.parquet, test.parquet   the items as experiments get them: numbered, with neutral file names and without `ids`
inputs/                       the files that input cells name
.labels/                      the files that label cells name. A fold may open those of its own train items
.referee/                     the items as `prepare` returned them, its `out` folder, and a manifest
anything else                 the `shared` files
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.contest.competition import CutTable

TRAIN, TEST, INPUTS, LABELS, REFEREE = "train.parquet", "test.parquet", "inputs", ".labels", ".referee"
MANIFEST, OUT = f"{REFEREE}/manifest.json", f"{REFEREE}/out"


@dataclass
class Manifest:
    # Of the items' values and files, whatever library stored them.
    data_hash: str
    # Of the stored tables' bytes, to notice damage.
    stored: str
    # The column that numbers the items, train first.
    id_column: str
    labels: list[str]
    file_columns: list[str]
    cut: list[CutTable]
    group: str | None = None
    time: str | None = None


def shared(paths: list[str]) -> list[str]:
    """The shared files among the visible ones of an items folder."""
    return [path for path in paths if path.partition("/")[0] not in (TRAIN, TEST, INPUTS)]


def write_table(table: pd.DataFrame, path: Path) -> None:
    columns = {}
    for name, cells in table.items():
        try:
            columns[name] = pa.array(cells.map(listed) if cells.dtype == object else cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise UserError(
                f"the column {name} cannot be stored: {one_line(str(error), 160)}.",
                "Give all its cells one type: numbers, text, dates, Paths, or lists or dictionaries of one of those.",
            ) from None
    pq.write_table(pa.table(columns), path)


def read_table(path: Path) -> pd.DataFrame:
    """Nested cells come back as plain lists and dictionaries."""
    stored = pq.read_table(path)
    return pd.DataFrame(
        {
            name: pd.Series(cells.to_pylist(), dtype=object) if pa.types.is_nested(cells.type) else cells.to_pandas()
            for name, cells in zip(stored.column_names, stored.columns, strict=True)
        }
    )


def map_files(cells: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """A cell of a file column is missing, a file, or a list of files."""

    def each(cell: Any) -> Any:
        if isinstance(cell, list | tuple | np.ndarray):
            return [*map(each, cell)]
        return change(cell) if isinstance(cell, str | Path) and cell else None

    return pd.Series([*map(each, cells)], cells.index, dtype=object)


def files_in(table: pd.DataFrame) -> list[Any]:
    """All that these file columns name."""
    found: list[Any] = []
    for _, cells in table.items():
        map_files(cells, found.append)
    return found


def listed(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return [*map(listed, cell)] if isinstance(cell, list | tuple) else cell
