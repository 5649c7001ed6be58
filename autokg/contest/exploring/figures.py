"""The figures behind the report's pictures of the data. They come from a sample, and cost a few milliseconds each."""

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.contest import splits
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import words
from autokg.contest.forms import Form

_COMPARED_ROWS = 300_000
_ROWS = 5000
_MOST_TARGETS = 4
_MOST_CLASSES = 12
_PICTURED = 8
_BINS = 12
_BARS = 24
_LEVELS = 5


class Sample:
    """Some rows of both tables. Whatever is worked out of a column has the train rows first."""

    def __init__(self, data: Dataset, rows: int) -> None:
        random = np.random.RandomState(0)
        self._data = data
        # Left in random order, so that any slice of the train rows can be held out.
        self.places, self.test_places = (random.permutation(len(table))[:rows] for table in (data.train, data.test))
        self.rows, self.test_rows = len(self.places), len(self.test_places)
        self.targets = _centred(data.form, data.truth[self.places])

    def signal_of_words(self, name: str) -> float:
        column, kind = self._data.train[name], self._data.competition.columns[name]
        return words.signal(column.take(self.places), self.targets) if words.has_words(column, kind) else 0.0

    def values(self, name: str) -> tuple[ndarray, list[str] | None]:
        """A column as numbers, with NaN for a missing cell. Levels are numbered from the commonest, and named."""
        kind = self._data.competition.columns[name]
        sides = (self._data.train[name], self.places), (self._data.test[name], self.test_places)
        if kind in ("number", "date"):
            # Taking from the array is much the quicker, which counts in a wide table.
            parts = [
                cells.to_numpy()[rows] if kind == "number" else splits.clock(cells.take(rows)) for cells, rows in sides
            ]
            numbers = np.concatenate(parts).astype(float)
            return np.where(np.isfinite(numbers), numbers, np.nan), None
        both = pd.concat([cells.take(rows) for cells, rows in sides], ignore_index=True)
        if kind in ("text", "list"):
            return np.array([len(cell) if isinstance(cell, str | list) else np.nan for cell in both.tolist()]), None
        codes, levels = pd.factorize(both)
        order = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(levels)), kind="stable")
        return np.append(np.argsort(order), np.nan)[codes], [str(level) for level in levels[order[:_LEVELS]]]


def gather(data: Dataset, most_columns: int) -> Json:
    if not data.competition.traits.is_validated:
        return {"rows": 0, "test_rows": 0, "targets": [], "columns": []}
    sample, kinds = Sample(data, _ROWS), data.competition.columns
    names = [name for name, kind in kinds.items() if kind != "file"][:most_columns]
    columns = [{"name": name, "type": kinds[name], **_measured(sample, name)} for name in names]
    shifted = sorted((one for one in columns if one["shift"] >= 0.05), key=lambda one: -one["shift"])[: _PICTURED // 2]
    telling = sorted((one for one in columns if one not in shifted), key=lambda one: -one["signal"])
    for column in [*shifted, *telling][:_PICTURED]:
        column["picture"] = _picture(sample, column["name"], column["type"])
    sizes = {"rows": sample.rows, "test_rows": sample.test_rows}
    return {**sizes, "targets": _targets(data), "columns": columns, "repeated": _repeated(data, names)}


def _repeated(data: Dataset, names: list[str]) -> float:
    """The share of the test rows whose inputs a train row has too."""
    if not (names := [name for name in names if data.competition.columns[name] != "list"]):
        return 0.0
    train, test = (
        pd.util.hash_pandas_object(side[names].head(_COMPARED_ROWS), index=False) for side in (data.train, data.test)
    )
    return round(float(test.isin(train).mean()), 4) if len(test) else 0.0


def _centred(form: Form, truth: ndarray) -> ndarray:
    """A column for each of the commonest classes, or for each target by rank, so that no outlier decides."""
    if not form.is_numeric:
        return np.zeros((len(truth), 0))
    if form.has_classes:
        commonest = np.argsort(-np.bincount(truth), kind="stable")
        columns = (truth[:, None] == commonest[: 1 if len(commonest) == 2 else _MOST_TARGETS]).astype(float)
    else:
        columns = pd.DataFrame(truth[:, :_MOST_TARGETS]).rank(pct=True).to_numpy()
    return columns - columns.mean(axis=0)


def _measured(sample: Sample, name: str) -> Json:
    bins, rows = binned(*sample.values(name)), sample.rows
    return {
        "missing": round(float((bins[:rows] == 0).mean()), 4),
        "missing_in_test": round(float((bins[rows:] == 0).mean()), 4),
        "signal": round(max(_signal(bins[:rows], sample.targets), sample.signal_of_words(name)), 4),
        "shift": round(shift(bins[:rows], bins[rows:]), 4),
    }


def binned(values: ndarray, levels: list[str] | None) -> ndarray:
    """A bin for each of `Sample.values`: 0 for a missing one, and then one for each level or stretch of numbers."""
    absent = np.isnan(values)
    if levels is None and not absent.all():
        ordered = np.sort(values[~absent])
        cuts = np.unique(ordered[np.arange(_BINS) * len(ordered) // _BINS])
        # A cut has a bin of its own, or a value that fills most of a column would swallow its neighbours.
        values = np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")
    return np.where(absent, -1, values).astype(int) + 1


def _signal(bins: ndarray, targets: ndarray) -> float:
    """The share of the target's variance that the bins' means explain, on rows that they were not taken from."""
    size, left = bins.max() + 1, 0.0
    counts = np.bincount(bins[::2], minlength=size) + 1
    for target in targets.T:
        left += ((target[1::2] - (np.bincount(bins[::2], target[::2], size) / counts)[bins[1::2]]) ** 2).sum()
    total = (targets[1::2] ** 2).sum()
    return max(0.0, float(1 - left / total)) if total else 0.0


def shift(train: ndarray, test: ndarray, deviations: float = 4) -> float:
    """The total variation distance of two sets of bins, less what samples of one distribution would show by chance."""
    train, test = (np.minimum(bins, 2 * _BINS + 1) for bins in (train, test))
    size = max(train.max(), test.max()) + 1
    first, second = np.bincount(train, minlength=size), np.bincount(test, minlength=size)
    share = (first + second) / (len(train) + len(test))
    variances = share * (1 - share) * (1 / len(train) + 1 / len(test))
    chance, spread = np.sqrt(2 / np.pi * variances).sum() / 2, np.sqrt((1 - 2 / np.pi) * variances.sum()) / 2
    distance = np.abs(first / len(train) - second / len(test)).sum() / 2
    # Among a hundred columns of a small table, some are always a few deviations out.
    return float((distance - chance) / (1 - chance)) if distance > chance + deviations * spread else 0.0


def _picture(sample: Sample, name: str, kind: str) -> Json | None:
    values, levels = sample.values(name)
    parts = [part[~np.isnan(part)] for part in np.split(values, [sample.rows])]
    if not any(map(len, parts)):
        return None
    if levels is None:
        (train, test), low, high = _histograms(parts)
        ends = [str(np.datetime64(int(end), "D")) if kind == "date" else _spelled(end) for end in (low, high)]
        return {"train": train, "test": test, "from": ends[0], "to": ends[1]}
    levels += ["(others)"] if np.nanmax(values) >= _LEVELS else []
    train, test = (_shares(np.minimum(part, _LEVELS).astype(int), len(levels)) for part in parts)
    return {"train": train, "test": test, "levels": levels}


def _targets(data: Dataset) -> list[Json]:
    competition, truth = data.competition, data.truth
    if not data.form.is_numeric:
        return []
    if data.form.is_continuous:
        pictures = []
        for name, column in zip(
            competition.targets[:_MOST_TARGETS], truth[:: len(truth) // 50_000 + 1].T, strict=False
        ):
            (shares,), low, high = _histograms([column])
            ends = {"from": _spelled(low), "to": _spelled(high), "median": _spelled(np.median(column))}
            pictures.append({"name": name, "train": shares, **ends})
        return pictures
    if not data.form.has_classes:
        title, names, shares = "Rows that have each label", competition.targets, truth.mean(axis=0).tolist()
    else:
        title, names, shares = competition.targets[0], competition.classes, _shares(truth, competition.width)
    kept = sorted(np.argsort(-np.array(shares), kind="stable")[:_MOST_CLASSES])
    levels = {"levels": [names[at] for at in kept], "train": [shares[at] for at in kept]}
    return [{"name": title, **levels, "left_out": len(names) - len(kept)}]


def _histograms(parts: list[ndarray]) -> tuple[list[list[float]], float, float]:
    """On one scale. The outer hundredths join the bars at the ends, and a few whole numbers get a bar each."""
    both = np.concatenate(parts)
    low, high = np.quantile(both, [0.01, 0.99], method="nearest")
    if low == high:
        low, high = both.min(), both.max()
    bars = int(high - low) + 1 if high - low < 2 * _BARS and not (both % 1).any() else _BARS
    places = [((part.clip(low, high) - low) / (high - low or 1) * bars).astype(int).clip(0, bars - 1) for part in parts]
    return [_shares(place, bars) for place in places], float(low), float(high)


def _shares(codes: ndarray, size: int) -> list[float]:
    return (np.bincount(codes, minlength=size) / max(1, len(codes))).round(5).tolist()


def _spelled(number: float) -> str:
    return f"{number:,.0f}" if 10_000 <= abs(number) < 1e12 else f"{number:.4g}"
