"""A competition as the peers are given it, with the hints that a person would give, and their submission.

It runs under the peers' Python, and so imports nothing of autokg.
"""

import json
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pandas as pd

_ON_VALUES = {"rmse", "rmsle", "mae", "median_ae", "r2", "smape", "mape", "pearson"}
_ON_LABELS = {"accuracy", "f1", "f1_micro", "qwk"}
_RELATIVE = {"rmsle", "smape", "mape"}


@dataclass
class PeerTask:
    metric: str
    # The inputs: no id, and no column that the test set lacks.
    train: pd.DataFrame
    test: pd.DataFrame
    # Each target as the peer learns it: values, their logs, or indices into `classes`.
    targets: dict[str, np.ndarray]
    classes: dict[str, np.ndarray]
    ids: pd.Series
    header: list[str]

    @classmethod
    def read(cls, competition: Path) -> "PeerTask":
        truth, public = json.loads((competition / "truth.json").read_text()), competition / "public"
        metric, identity = truth["metric"], truth["id"]
        train, test = (
            pd.read_csv(public / f"{side}.csv", dtype=dict.fromkeys([identity, *truth["targets"]], str))
            for side in ("train", "test")
        )
        targets, classes = {}, {}
        for name in truth["targets"]:
            if metric in _ON_VALUES:
                values = train[name].to_numpy(float)
                targets[name] = np.log1p(values) if metric in _RELATIVE else values
            else:
                labels = train[name].unique()
                # Kappa needs the classes in the order of their values.
                classes[name] = np.array(sorted(labels, key=float if metric == "qwk" else str))
                targets[name] = pd.Index(classes[name]).get_indexer(train[name])
        shared = [name for name in test.columns if name in train.columns and name not in targets]
        inputs = _hinted(pd.concat([train[shared], test[shared]], ignore_index=True), identity)
        header = list(pd.read_csv(competition / "answers.csv", nrows=0).columns.drop("Usage"))
        return cls(metric, inputs[: len(train)], inputs[len(train) :], targets, classes, test[identity], header)

    def series(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """For a forecast, each side's `series` and `time`. The keys are the first columns that suffice."""
        table = pd.concat([self.train, self.test])
        dates = [
            name for name in table if table[name].dtype.kind == "M" and self.test[name].min() > self.train[name].max()
        ]
        if not dates or self.classes:
            return None
        others = [name for name in table if name != dates[0]]
        keys = next(
            (
                others[:count]
                for count in range(len(others) + 1)
                if not table.duplicated([dates[0], *others[:count]]).any()
            ),
            None,
        )
        if keys is None:
            return None
        both = pd.DataFrame({"series": table.groupby(keys).ngroup() if keys else 0, "time": table[dates[0]]})
        return both[: len(self.train)], both[len(self.train) :]

    def submission(self, predictions: dict[str, np.ndarray]) -> pd.DataFrame:
        """From each target's values, or its probabilities with a column for each class."""
        id_header, *headers = self.header
        if len(headers) > len(self.targets):
            ((name, probabilities),) = predictions.items()
            # A header is a class, or ends in one after a prefix that all share.
            shared = commonprefix(headers).rpartition("_")
            labels = [one if one in self.classes[name] else one.removeprefix(shared[0] + shared[1]) for one in headers]
            indices = {label: at for at, label in enumerate(self.classes[name])}
            columns = {head: probabilities[:, indices[label]] for head, label in zip(headers, labels, strict=True)}
        else:
            names = headers if set(headers) == set(self.targets) else list(self.targets)
            columns = {head: self._answers(name, predictions[name]) for head, name in zip(headers, names, strict=True)}
        return pd.DataFrame({id_header: self.ids.to_numpy(), **columns})

    def _answers(self, name: str, predicted: np.ndarray) -> np.ndarray:
        if self.metric in _ON_VALUES:
            return np.expm1(predicted).clip(0) if self.metric in _RELATIVE else predicted
        if self.metric in _ON_LABELS:
            return self.classes[name][predicted.argmax(axis=1)]
        if self.metric.startswith("map@"):
            ranked = np.argsort(-predicted, axis=1)[:, : int(self.metric.removeprefix("map@"))]
            return np.array([" ".join(row) for row in self.classes[name][ranked]])
        return predicted[:, -1]


def suits(peer: str, competition: Path) -> bool:
    """The peers take no images, and some only forecasts."""
    has_tables = all((competition / "public" / f"{side}.csv").exists() for side in ("train", "test"))
    only_forecasts = peer.startswith("naive-") or peer.endswith("-series")
    return has_tables and (not only_forecasts or PeerTask.read(competition).series() is not None)


def _hinted(inputs: pd.DataFrame, identity: str) -> pd.DataFrame:
    for name in list(inputs.columns):
        cells = inputs[name].dropna().astype(str)
        if len(cells) and cells.str.match(r"\d{4}-\d\d-\d\d").all():
            inputs[name] = pd.to_datetime(inputs[name], format="ISO8601")
            if inputs[name].dt.hour.nunique() > 1:
                inputs[f"{name} hour"] = inputs[name].dt.hour
        elif name == identity:
            del inputs[name]
    # A table of only large, repeating integers holds category codes, not amounts.
    if all(
        pd.api.types.is_integer_dtype(column) and column.median() >= 1000 and column.nunique() < len(column) / 2
        for _, column in inputs.items()
    ):
        inputs = inputs.astype("category")
    # LightGBM refuses some characters in a column's name.
    return inputs.set_axis([f"x{at}" for at in range(inputs.shape[1])], axis=1)
