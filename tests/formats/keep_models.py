"""Saves the toolkit's models for tables, text and forecasts, with their predictions, for later releases to restore.

    PYTHONPATH=tests .venv/bin/python tests/formats/keep_models.py NAME

NAME is a key of ARCHIVES, and NAME.zip is written beside this file. A released archive is never rewritten.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import samples
from PIL import Image
from sandbox import REPOSITORY, Sandbox

SOURCE = """\
import numpy as np
from sklearn.pipeline import make_pipeline as chain

from autokg import toolkit as tk


def fit(train, task):
    x, table, trees = train.drop(columns="y"), tk.TableFeatures(task, parts=True), tk.Booster(task, 0.3, rounds=5)
    return chain({}).fit({})


def predict(model, test, task):
    values = model.{}
    if task.fold == FOLD and task.real_test.all():
        np.save(task.artifacts / "predicted.npy", values)
    return np.clip(values, 0, 1)
"""
OF_CLASSES, OF_VALUES = ("x, train.y", "predict_proba(test)[:, 1]"), ("x, train.y * 1.0", "predict(test)")
PLAIN = "tk.Selected(0.1), tk.Scaled()"
CLASSIFIERS = {
    "cleaned": "table, tk.Numbers(), tk.Pruned(), tk.Clipped(0.1), tk.Imputed(), tk.Scaled(knots=2), tk.Linear(task)",
    "encoded": "table, tk.Codes(rows=2), tk.Pairs(3), tk.Counts(2), tk.GroupStatistics(), tk.TargetEncoding(), "
    "tk.RowTotals(), tk.Ratios(3), tk.Components(2), tk.Scaled(), tk.Linear(task, 1.0)",
    "side_table": 'tk.Aggregates(task, "orders.csv", on="town"), table, tk.Scaled(), tk.Linear(task, 1.0)',
    "booster": "table, trees",
    "catboost": "table, tk.CatBoost(task, 0.3, rounds=5)",
    "xgboost": "table, tk.XGBoost(task, 0.3, rounds=5)",
    "forest": "table, tk.Forest(task, trees=4)",
    "kernel": f"table, {PLAIN}, tk.Weighed(), tk.Kernel(task, landmarks=10)",
    "neighbours": f"table, {PLAIN}, tk.Neighbours(task, 5)",
    "net": "table, tk.Selected(0.1), tk.Scaled(ramps=2), tk.NeuralNet(task, (8, 4))",
    "wrapped": "table, tk.Calibrated(task, tk.Seeds(task, tk.Balanced(task, trees), 2))",
    "tuned": f'table, {PLAIN}, tk.Tuned(task, tk.Linear(task), {{"penalty": [1.0, 9.0]}}, 2)',
    "pseudo_labels": f"table, {PLAIN}, tk.PseudoLabels(task, tk.Linear(task, 1.0))",
    "words": "tk.Tfidf(task), tk.Telling(), tk.Linear(task, 1.0)",
    "characters": 'tk.Tfidf(task, "characters"), tk.NaiveBayes(task)',
    "topics": "tk.Joined([table, tk.Topics(task, 2)]), tk.Scaled(), tk.Linear(task, 1.0)",
}
REGRESSORS = {
    "residuals": "table, tk.Seasons(1), tk.Residuals(chain(tk.Trend(0.5), tk.Scaled(), tk.Linear(task)), trees)",
    "shares": "table, tk.Shares(task, trees, 60)",
    "net_values": f"table, {PLAIN}, tk.NeuralNet(task, (8,))",
    "kernel_values": f"table, {PLAIN}, tk.Kernel(task)",
}
SOURCES = {
    **{name: SOURCE.format(steps, *OF_CLASSES) for name, steps in CLASSIFIERS.items()},
    **{name: SOURCE.format(steps, *OF_VALUES) for name, steps in REGRESSORS.items()},
    "pictures": SOURCE.format(
        "tk.ImageFeatures(task), tk.Scaled(), tk.Linear(task)", 'x[["picture"]], train.y * 1.0',
        'predict(test[["picture"]])',
    ),
}  # fmt: skip

MORE = {
    name: SOURCE.format(steps, *OF_CLASSES)
    for name, steps in {
        "searched": "table, tk.Repeats(), tk.FeatureSearch(task, 3, 2), trees",
        "centroids": f"table, {PLAIN}, tk.Centroids(task)",
        "shifted": f"table, {PLAIN}, tk.ShiftWeighted(task, tk.Linear(task, 1.0))",
        "style": "tk.Joined([table, tk.Style(task)]), tk.Scaled(), tk.Linear(task, 1.0)",
    }.items()
}
FORECASTS = {
    name: SOURCE.format(f"table, tk.Series(task), {steps}", *OF_VALUES)
    for name, steps in {
        "naive": 'tk.NaiveForecast(task, "median")',
        "smoothing": "tk.Smoothing(task)",
        "lags": 'tk.Holidays("DE"), tk.LagModel(task, rounds=5)',
        "distribution": "tk.Distribution(task, trees=4)",
    }.items()
}


def download(folder, rows=120):
    rng, table = np.random.RandomState(0), samples.labelled(rows=rows)[0]
    (folder / "images").mkdir(parents=True)
    for number in range(4):
        Image.fromarray(rng.randint(255, size=(4, 4, 3)).astype("uint8")).save(folder / f"images/{number}.png")
    table = table.assign(
        weight=table.weight.where(table.id % 9 > 0),
        size=rng.randint(10, size=rows) / 2,
        price=[f"${n}0/{'AB'[n % 2]}" for n in rng.randint(30, size=rows)],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * rng.randint(25, size=rows), "D"),
        said=[" ".join(rng.choice(["sea", "fox", "the", ["ship", "wood"][y]], 9)) for y in table.y],
        tags=[str(["a", "b", "c"][:n]) for n in rng.randint(4, size=rows)],
        picture=[f"{n}.png" for n in rng.randint(4, size=rows)],
    )
    samples.write(folder, table, overview="AUC")
    orders = pd.DataFrame({"town": rng.choice(table.town, 20), "amount": rng.rand(20).round(2)})
    orders.to_csv(folder / "orders.csv", index=False)
    return folder


def daily(folder, days=120):
    rng, at = np.random.RandomState(0), np.arange(2 * days) // 2
    table = pd.DataFrame({"id": range(2 * days), "date": pd.Timestamp("2021-03-01") + pd.to_timedelta(at, "D")})
    table["shop"] = ["north", "south"] * days
    table["y"] = (0.2 + 0.2 * (table.shop == "north") + at % 7 / 20 + rng.rand(2 * days) / 20).round(3)
    return samples.write(folder, table, overview="RMSE", held_out=at >= days - 14)


# The download, the experiments, and the fold whose model is kept. Of forward folds, only the last predicts the test.
ARCHIVES = {
    "models-1": (download, SOURCES, 0),
    "more-models-1": (download, MORE, 0),
    "forecast-models-1": (daily, FORECASTS, 2),
}


def work(box, make, sources, fold):
    """The archive's files, by name."""
    box.run("init", "sample", "--data", make(box.base / "download"), "--folds", "2")
    files = [box.workspace / "competition.json", *(box.workspace / "data/raw").rglob("*.*")]
    for name, source in sources.items():
        path = box.write(f"src/{name}.py", source.replace("FOLD", str(fold)))
        folder = box.workspace / "models" / box.json("experiment", "run", path)["id"]
        files += [
            folder / one for one in ("experiment.py", "artifacts/predicted.npy", f"artifacts/saved/fold-{fold}.pkl")
        ]
    return {path.relative_to(box.workspace).as_posix(): path.read_bytes() for path in files}


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        box = Sandbox(Path(scratch).resolve())
        try:
            files = work(box, *ARCHIVES[name])
        finally:
            box.close()
    for place in (box.base, REPOSITORY, sys.prefix):
        assert not any(str(place).encode() in content for content in files.values()), f"a file names {place}"
    with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip"), "x", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)


if __name__ == "__main__":
    main(sys.argv[1])
