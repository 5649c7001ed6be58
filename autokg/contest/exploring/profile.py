"""A first look at the data, as a Markdown page for people and planners."""

from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base.text import counted, listing, one_line
from autokg.contest import splits
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import inventory, suspicions, words
from autokg.contest.items import folder as layout
from autokg.contest.reading.media import FileIndex

_MOST_ROWS = 50_000
_MOST_COLUMNS, _MOST_MEASURED = 120, 2000
_MOST_CLASSES = 50
_BINS = 16
# A numeric target is called discrete where each of its values comes this often on average.
_REPEATS = 10


def page(data: Dataset) -> str:
    parts = [_of_table(data) if data.form.is_numeric else _of_items(data)]
    if data.competition.task_file and (shared := layout.shared(data.files.paths)):
        parts.append(
            "The shared files, for `task.table` and `task.path`:\n\n" + inventory.page(data.files.folder, shared)
        )
    return "\n".join(parts)


def of_files(competition: Competition, raw: Path) -> str:
    """The page of a task that is not known yet."""
    paths = FileIndex(raw).paths
    return f"data/raw holds {counted(len(paths), 'file')}:\n\n{inventory.page(raw, paths, competition.files.sample)}"


def _of_items(data: Dataset) -> str:
    """Where labels are opaque or absent, no column has a signal to measure."""
    competition = data.competition
    train, test = (side.iloc[:: len(side) // _MOST_ROWS + 1] for side in (data.train, data.test))
    lines = [f"{len(data.train):,} train items, {counted(len(data.test), 'test item')}.", ""]
    for name in competition.targets if len(train) else ():
        lines += [f"Label {name}, as in: {'; '.join(one_line(repr(cell), 120) for cell in train[name].head(3))}.", ""]
    if competition.columns:
        lines += ["| column | type | missing | distinct | unseen | values |", "|---|---|---|---|---|---|"]
    for name, kind in list(competition.columns.items())[:_MOST_COLUMNS]:
        cells = (train if len(train) else test)[name]
        lines.append(_row([name, kind, f"{cells.isna().mean():.0%}", *_spread(cells, test[name], kind)]))
    return "\n".join(lines).rstrip() + "\n"


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(one_line(cell, 90).replace("|", "\\|") for cell in cells) + " |"


def _of_table(data: Dataset) -> str:
    competition = data.competition
    rows = np.sort(np.random.RandomState(0).permutation(len(data.train))[:_MOST_ROWS])
    train, test, truth = data.train.iloc[rows], data.test.iloc[:: len(data.test) // _MOST_ROWS + 1], data.truth[rows]
    target = data.form.stored(data.form.perfect(truth))
    if data.form.has_classes and competition.width > _MOST_CLASSES:
        target = target[:, np.argsort(-np.bincount(truth), kind="stable")[:_MOST_CLASSES]]
    measured = list(competition.columns.items())[:_MOST_MEASURED]
    signals = {name: _signal(train[name], kind, target) for name, kind in measured}
    spelled = {name: "-" if kind == "file" else f"{signals[name]:.3f}" for name, kind in measured}
    lines = [
        f"{len(data.train):,} train rows, {len(data.test):,} test rows, {counted(len(competition.columns), 'input')}.",
        "",
        *_targets(data),
        "",
        *_suspicions(data),
        "",
        "Signal is the share of the target's variance that a column explains alone, on held-out rows. That of a text "
        "or a list is from its words or items, and that of a file is not measured.",
        "Unseen is the share of test values that train lacks, or that lie outside its range.",
        "",
        "| column | type | signal | missing | distinct | unseen | values |",
        "|---|---|---|---|---|---|---|",
    ]
    ranked = sorted(signals, key=lambda name: -signals[name])
    for name in ranked[:_MOST_COLUMNS]:
        cells = [name, competition.columns[name], spelled[name], f"{train[name].isna().mean():.0%}"]
        cells += _spread(train[name], test[name], competition.columns[name])
        lines.append(_row(cells))
    if len(ranked) > _MOST_COLUMNS:
        lines += ["", f"{len(ranked) - _MOST_COLUMNS} columns with less signal are left out."]
    if len(competition.columns) > _MOST_MEASURED:
        lines += [f"Only the first {_MOST_MEASURED:,} columns were measured."]
    return "\n".join(lines) + "\n"


def _targets(data: Dataset) -> list[str]:
    competition = data.competition
    if data.form.has_classes:
        shares = np.bincount(data.truth, minlength=competition.width) / len(data.truth)
        classes = (f"{name} {share:.1%}" for name, share in zip(competition.classes, shares, strict=True))
        return [f"Target {competition.targets[0]}: {listing(classes, 20)}."]
    return [
        f"Target {name}: mean {column.mean():.4g}, median {column.median():.4g}, from {column.min():.4g} to "
        f"{column.max():.4g}, skew {column.skew():.1f}.{_repeated_values(column) if data.form.is_continuous else ''}"
        for name, column in data.train[competition.targets[:20]].items()
    ]


def _repeated_values(target: pd.Series) -> str:
    shares = target.value_counts(normalize=True)
    commonest = ", ".join(f"{value:.6g} ({share:.1%})" for value, share in shares.head(5).items())
    if len(shares) * _REPEATS <= len(target):
        return (
            f" It has only {counted(len(shares), 'distinct value')}, most often {commonest}. Classifying among them, "
            "or snapping predictions to them, may beat plain regression."
        )
    is_spiked = shares.iloc[0] > 0.05 and shares.iloc[0] * len(target) >= _REPEATS
    return f" It has {len(shares):,} distinct values" + (f", most often {commonest}." if is_spiked else ".")


def _suspicions(data: Dataset) -> list[str]:
    if not (found := suspicions.details(data)):
        return ["In a sample of the rows, nothing gives the target away, and no column shifts more than is expected."]
    meaning = (
        "A shift is the share of the test rows that would have to change for a column to look as it does in train."
    )
    return ["Suspicious, in a sample of the rows:", "", *found, *(["", meaning] if "has a shift" in found[-1] else [])]


def _signal(column: pd.Series, kind: str, target: np.ndarray) -> float:
    of_words = words.signal(column, target) if words.has_words(column, kind) else 0.0
    # A text that is repeated whole may tell more as a category.
    return of_words if kind in ("list", "file") else max(of_words, _of_levels(column, kind, target))


def _of_levels(column: pd.Series, kind: str, target: np.ndarray) -> float:
    if kind in ("number", "date") and column.nunique() > _BINS:
        column = pd.Series(splits.clock(column)).rank(pct=True).mul(_BINS).round()
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    centred = target - target.mean(axis=0)
    sums = np.zeros((codes.max() + 1, target.shape[1]))
    np.add.at(sums, codes[::2], centred[::2])
    means = sums / (np.bincount(codes[::2], minlength=len(sums))[:, None] + 1)
    left = ((centred[1::2] - means[codes[1::2]]) ** 2).sum()
    return max(0.0, float(1 - left / max((centred[1::2] ** 2).sum(), 1e-12)))


def _spread(train: pd.Series, test: pd.Series, kind: str) -> list[str]:
    train, test = train.dropna(), test.dropna()
    if train.empty:
        return ["0", "-", "-"]
    if kind == "list":
        return ["-", "-", str(train.iloc[0])]
    if kind in ("number", "date"):
        unseen = (test < train.min()) | (test > train.max())
        low, high = (f"{end:.6g}" if kind == "number" else str(end) for end in (train.min(), train.max()))
        values = f"{low} to {high}"
    else:
        unseen = ~test.astype(object).isin(set(train))
        values = listing(train.value_counts().index[:4])
    return [f"{train.nunique():,}", f"{unseen.mean():.0%}" if len(test) else "-", values]
