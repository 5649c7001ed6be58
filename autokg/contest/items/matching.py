"""Lines a table from elsewhere up with the items: answers, a submission, a teammate's predictions or folds.

Such a table names the items by some of their own columns, or by the ids that `render` writes.
"""

import ast
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.contest.items.prepared import Prepared
from autokg.contest.reading import tables
from autokg.contest.user_code import CodeFailed


@dataclass
class Match:
    table: pd.DataFrame
    # The columns that name the items.
    keys: list[str]
    # For each row, its item's place among those matched against, or -1; and its place in a rendered submission.
    places: ndarray
    order: ndarray

    def rows_of(self, places: ndarray) -> pd.DataFrame:
        rows = np.flatnonzero(np.isin(self.places, places))
        return self.table.iloc[rows[np.argsort(self.order[rows], kind="stable")]].reset_index(drop=True)

    def numbered(self, name: str, numbers: ndarray) -> pd.DataFrame:
        """The rows that name an item, with its number in a column of this name in place of the keys."""
        is_found = self.places >= 0
        return self.table[is_found].drop(columns=self.keys).assign(**{name: numbers[self.places[is_found]]})

    def by_item(self, examples: dict[str, Any], values: list[str]) -> pd.DataFrame:
        """A row for each item that has any, and a column for each example that the table can give, in its form.

        A column is found by its name or else by its place among `values`. Several rows of an item make a list.
        """
        rows = np.lexsort((self.order, self.places))[(self.places < 0).sum() :]
        found, starts, counts = np.unique(self.places[rows], return_index=True, return_counts=True)
        table, others = self.table.iloc[rows], [name for name in self.table if name not in self.keys]
        values = [name for name in values if name in others]

        def grouped(cells: list[Any], example: Any) -> list[Any]:
            if counts.max(initial=1) == 1 and not isinstance(cells[0], tuple):
                return cells
            if not isinstance(example, list | tuple | ndarray):
                raise UserError(f"an item has {counts.max()} rows, where one is expected.", "Give each item one row.")
            return [cells[start : start + count] for start, count in zip(starts, counts, strict=True)]

        sources = {name: column for name in examples if (column := tables.match(name, others))}
        if not sources and len(values) == len(examples):
            sources = dict(zip(examples, values, strict=True))
        cells = {name: grouped(table[column].tolist(), examples[name]) for name, column in sources.items()}
        if not sources and len(examples) == 1 < len(values):
            ((name, example),) = examples.items()
            cells = {name: grouped(list(table[values].itertuples(index=False, name=None)), example)}
        elif not sources and len(values) == 1 and (counts == len(examples)).all():
            cells = {name: table[values[0]].iloc[starts + at].tolist() for at, name in enumerate(examples)}
        made = {name: _all_shaped(own, examples[name], name) for name, own in cells.items()}
        return pd.DataFrame({name: pd.Series(own, found) for name, own in made.items()}, found)


class Matcher:
    """For the items with these numbers, which are all train items or all test items."""

    def __init__(self, items: Prepared, numbers: ndarray) -> None:
        self._items, self._numbers, self._inputs = items, numbers, items.inputs(numbers)
        self.header = items.competition.submission.order

    def match(self, table: pd.DataFrame) -> Match | None:
        """None where no columns name the items."""
        if any(tables.match(name, table.columns) for name in self.header) and (found := self._by_render(table)):
            return found
        number, names = self._items.competition.id_column, self._items.names
        inputs = self._inputs if number in self.header else self._inputs.assign(**{number: self._numbers})
        shared = [name for name in inputs if tables.match(name, table.columns)]
        for keys in (names, [number], *([name] for name in shared), shared):
            if keys and set(keys) <= set(shared) and (own := _keys(inputs, keys)).is_unique:
                places = own.get_indexer(_keys(table, keys))
                if (places >= 0).sum() > min(len(table), len(own)) / 2:
                    return Match(table, _spelled(keys, table), places, np.arange(len(table)))
        return None

    def _by_render(self, table: pd.DataFrame) -> Match | None:
        if self._template is None:
            return None
        template, keys = self._template
        if not keys:
            # Rows have only their order.
            rows = np.arange(len(table)) if len(table) == len(template) else np.full(len(table), -1)
        elif len(_spelled(keys, table)) == len(keys):
            rows = _keys(template, keys).get_indexer(_keys(table, keys))
        else:
            return None
        if (rows < 0).all() or self._owners is None:
            return None
        return Match(table, _spelled(keys, table), np.where(rows < 0, -1, self._owners[rows]), rows)

    @cached_property
    def _blank(self) -> ndarray:
        return self._items.any_answers(self._numbers)

    @cached_property
    def _template(self) -> tuple[pd.DataFrame, list[str]] | None:
        """The blank submission, and its columns that tell the rows apart. None where its rows are not fixed."""
        with suppress(CodeFailed):
            template = self._items.render(self._numbers, self._blank)
            if isinstance(template, pd.DataFrame) and len(template) and not self._items.code.get("FREE_ROWS"):
                names = list(template.columns)
                choices = [names[:1], *([name] for name in names if tables.is_named_like_an_id(name))]
                choices += [[name for name in names if name in self._inputs], names[:2], names[:-1]]
                apart = (keys for keys in choices if 0 < len(keys) < len(names) and _keys(template, keys).is_unique)
                return template, next(apart, [])
        return None

    @cached_property
    def _owners(self) -> ndarray | None:
        """The place of the item that each row of the blank submission is about."""
        assert self._template
        (template, keys), count = self._template, len(self._numbers)
        if count == 1:
            return np.zeros(len(template), int)
        if keys and set(keys) <= set(self._inputs) and (own := _keys(self._inputs, keys)).is_unique:
            if (places := own.get_indexer(_keys(template, keys))).min() >= 0:
                return places
        places, wanted = np.arange(count), _keys(template, keys) if keys else pd.Index([])

        def rows_of(chosen: ndarray) -> ndarray:
            part = self._items.render(self._numbers[chosen], self._blank[chosen])
            return np.isin(np.arange(len(template)), wanted.get_indexer(_keys(part, keys)))

        with suppress(CodeFailed):
            half = np.random.RandomState(0).rand(count) < 0.5
            if keys and not (len(template) == count and half.any() and (rows_of(half) == half).all()):
                # The rows of the items whose place has a given bit show that bit of each row's item.
                found = sum(rows_of((places >> bit & 1) > 0) * (1 << bit) for bit in range((count - 1).bit_length()))
                if np.min(found) < np.max(found) < count:
                    return np.asarray(found)
        return places if len(template) == count else None


def example_of(cells: Iterable[Any]) -> Any:
    """A cell that shows the others' form, which an empty list does not."""
    return next((cell for cell in cells if not isinstance(cell, list | dict) or cell), "")


def _spelled(names: list[str], table: pd.DataFrame) -> list[str]:
    return [found for name in names if (found := tables.match(name, table.columns))]


def _keys(table: pd.DataFrame, names: list[str]) -> pd.Index:
    first, *rest = (tables.as_text(table[name]) for name in _spelled(names, table))
    return pd.Index(first.str.cat(rest, sep="\x1f") if rest else first)


def _all_shaped(cells: list[Any], example: Any, name: str) -> list[Any]:
    """Plain text and numbers, of which a submission may have millions, go the quick way."""
    if isinstance(example, str | float) and {*map(type, cells)} <= {str, int, float}:
        with suppress(ValueError):
            if isinstance(example, float) or not any(cell != cell for cell in cells):
                return [*map(float if isinstance(example, float) else str, cells)]
    return [_shaped(cell, example, name) for cell in cells]


def _shaped(cell: Any, example: Any, name: str) -> Any:
    """A cell, which is most often text, in the types of the example."""
    try:
        if isinstance(example, Path):
            raise ValueError
        if isinstance(example, list | tuple | ndarray):
            inner = example[0] if len(example) else ""
            parts = _parts(cell, inner) if isinstance(cell, str) else [] if _is_missing(cell) else cell
            made = [_shaped(part, inner, name) for part in parts]
            return np.array(made) if isinstance(example, ndarray) else made
        if isinstance(example, dict):
            given = ast.literal_eval(cell) if isinstance(cell, str) else cell
            pairs = given.items() if isinstance(given, dict) else zip(example, given, strict=True)
            return {key: _shaped(one, example[key], name) if key in example else one for key, one in pairs}
        if isinstance(cell, list | tuple | ndarray):
            (cell,) = cell
        if isinstance(example, str):
            return "" if _is_missing(cell) else str(cell)
        if isinstance(example, bool | np.bool_):
            return str(cell).lower() == "true" or (str(cell).lower() != "false" and bool(float(cell)))
        if isinstance(example, int | float | np.number):
            number = math.nan if cell == "" or _is_missing(cell) else float(cell)
            return int(number) if isinstance(example, int | np.integer) and number.is_integer() else number
        return pd.Timestamp(cell) if isinstance(example, pd.Timestamp) else cell
    except (ValueError, TypeError, SyntaxError):
        given, wanted = (one_line(repr(one), 60) for one in (cell, getattr(example, "name", example)))
        raise UserError(f"{name} is {given}, which cannot be read as something like {wanted}.") from None


def _parts(text: str, inner: Any) -> Any:
    """A list is spelled as in Python or JSON, or as words, of which each few may make an inner list."""
    if text.lstrip().startswith("["):
        return ast.literal_eval(text.strip())
    words, size = text.split(), len(inner) if isinstance(inner, list | tuple | ndarray | dict) else 0
    return [words[at : at + size] for at in range(0, len(words), size)] if size else words


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and math.isnan(cell))
