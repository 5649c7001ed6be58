"""Warns of what gives the target away, and of shift between train and test. It looks at a sample of the rows."""

from dataclasses import dataclass

import numpy as np

from autokg.base.text import listing, one_line
from autokg.contest.dataset import Dataset
from autokg.contest.evaluation_api import server_files
from autokg.contest.exploring import leaks, shifts
from autokg.contest.exploring.figures import Sample

_ROWS = 5000
# A wide table gets fewer rows.
_FEWEST_ROWS = 1000
_CELLS = 1_000_000
_MOST_COLUMNS = 2000
_MOST_LINES = 30

_WORDING = {
    "column": "The target can be read from {names} ({detail}). Unless that is known before the outcome, it is a leak: "
    "see --drop.",
    "gaps": "The gaps in {names} give the target away ({detail}). Check that it is not filled in after the outcome.",
    "neighbour": "Another row's target is in {names} ({detail}). A model that reads across rows can copy the answers.",
    "path": "The file paths in {names} give the target away ({detail}). Use only what is in the files.",
    "id": "The id {names} gives the target away ({detail}). A score that uses it may not hold on the test rows.",
    "order": "The train rows are in the order of the target ({detail}). Do not use a row's place{or_id} as an input.",
}


@dataclass
class Suspicions:
    leaks: list[leaks.Leak]
    # The largest first.
    shifts: list[shifts.Shift]


def find(data: Dataset) -> list[str]:
    """A sentence or two for each kind of finding."""
    found, warnings = examine(data), []
    for kind in _WORDING:
        if alike := [leak for leak in found.leaks if leak.kind == kind]:
            warnings.append(_worded(alike))
    if found.shifts:
        names, first = listing(one_line(shift.name, 60) for shift in found.shifts), found.shifts[0]
        which = f"{one_line(first.name, 60)}: " if len(found.shifts) > 1 else ""
        flags = [shift.flag for shift in found.shifts if shift.flag and not data.competition.validation.column]
        advice = f"Folds by {flags[0]} would mirror that" if flags else "To leave a column out: --drop COLUMN"
        warnings.append(
            f"The test rows differ from the train rows in {names} ({which}{first.detail}). "
            f"CV may then overrate a model that leans on that. {advice}."
        )
    return warnings


def details(data: Dataset) -> list[str]:
    """Each finding as an item of a Markdown list."""
    found = examine(data)
    lines = [f"- {_worded([leak])}" for leak in found.leaks]
    lines += [f"- {one_line(one.name, 60)} has a shift of {one.size:.2f}: {one.detail}." for one in found.shifts]
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"- And {len(lines) - _MOST_LINES} more."]


def examine(data: Dataset) -> Suspicions:
    names = list(data.competition.columns)[:_MOST_COLUMNS]
    sample = Sample(data, int(np.clip(_CELLS // max(1, len(names)), _FEWEST_ROWS, _ROWS)))
    for_leaks, for_shifts, found = leaks.Search(data, sample), shifts.Search(data, sample), Suspicions([], [])
    is_mock_up = bool(server_files(data.raw))
    with np.errstate(all="ignore"):
        for name in names:
            values, levels = sample.values(name)
            if leak := for_leaks.in_column(name, values[: sample.rows]):
                found.leaks.append(leak)
            if not is_mock_up and (shift := for_shifts.in_column(name, values, levels)):
                found.shifts.append(shift)
        # A table that was made from a folder for each class is in their order, which is nothing more to tell.
        if all(leak.kind != "path" for leak in found.leaks):
            found.leaks += for_leaks.in_layout()
    found.shifts.sort(key=lambda shift: -shift.size)
    return found


def _worded(alike: list[leaks.Leak]) -> str:
    first, names = alike[0], [one_line(leak.name, 60) for leak in alike]
    detail = one_line(f"{names[0]}: {first.detail}" if len(alike) > 1 else first.detail)
    or_id = f", or its {names[0]}," if first.name else ""
    return _WORDING[first.kind].format(names=listing(names), detail=detail, or_id=or_id)
