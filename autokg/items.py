"""What a task file's `prepare` returns. docs/task-files.md is the manual."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pandas import DataFrame


@dataclass
class Items:
    """A competition as items: the smallest things that can be held out and scored.

    `train` and `test` have a row for each item. A cell is a number, text, date, list, dictionary or a file's Path.
    """

    train: DataFrame | None = None
    test: DataFrame | None = None
    # The train columns that validation items never show, with the files that they name.
    labels: Sequence[str] = ()
    # Other files and folders that experiments may read. A table's key or time column has it cut for each fold.
    shared: Mapping[str | Path, str | None] | Sequence[str | Path] = field(default_factory=dict)
    # The column whose groups the folds keep whole, or by which they go forward in time.
    group: str | None = None
    time: str | None = None
    # The columns that only name an item, for `render` and `score`. Experiments never see them.
    ids: Sequence[str] = ()


class Item(dict[str, Any]):
    """One row, as `blank` and `perfect` get it: `item["text"]` or `item.text`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the item has no column {name!r}, only {', '.join(self)}")
        return self[name]
