"""A table that holds the test rows too, with no value in their target."""

import re
from pathlib import Path

import pandas as pd

from autokg.contest.reading import tables
from autokg.contest.reading.numerals import NO_NUMBER


def target(path: Path, sample: Path | None, told: list[str], overview: str) -> str | None:
    """The column that marks the table's test rows, if it has any."""
    names, listed = tables.head(path).columns, tables.read(sample) if sample else None
    asked = [part for name in told for part in (name, *name.split(","))] or ([] if listed is None else [*listed][::-1])
    if not asked:
        requests = " ".join(re.findall(r"(?i)\b(?:predict|target)[^.\n]*", overview))
        asked = [name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", requests)]
    candidates = [found for name in asked if (found := tables.match(name, names))]
    if not candidates or len(names) < 2:
        return None
    table = tables.read(path)
    marking = [name for name in candidates if 0 < test_rows(table, name, listed).sum() < len(table)]
    return marking[0] if len(marking) == 1 or (marking and (told or sample)) else None


def test_rows(table: pd.DataFrame, name: str, sample: pd.DataFrame | None) -> pd.Series:
    """Those that the sample lists, if they all hold one mark that no train row has. Else those with an empty target."""
    labels = tables.as_text(table[name])
    is_empty = labels.isin(NO_NUMBER)
    if sample is None:
        return is_empty
    key = tables.match(sample.columns[0], table.columns.drop(name))
    if key is None or not (ids := tables.as_text(table[key])).is_unique:
        return is_empty & (is_empty.sum() == len(sample))
    is_listed = ids.isin(tables.as_text(sample.iloc[:, 0]))
    marks = labels[is_listed].unique()
    if is_empty[is_listed].all() and 0 < is_listed.sum() == len(sample):
        # A short sample only shows the format.
        return is_empty if len(sample) <= min(20, is_empty.sum() / 2) else is_listed
    return is_listed & (is_listed.sum() == len(sample) and len(marks) == 1 and marks[0] not in set(labels[~is_listed]))
