"""Fixed experiments for each form of prediction, and fingerprints of what the referee makes of them.

    PYTHONPATH=tests .venv/bin/python tests/formats/golden.py

That writes golden.json again. Do so only for a deliberate change of the scores or the blend; the hashes never change.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import samples
from sandbox import Sandbox

FILE = Path(__file__).with_name("golden.json")
# The sample's kind of target, and the flags of `init`.
CASES = {
    "binary": ("binary", "--metric", "f1"),
    "multiclass": ("multiclass", "--metric", "accuracy"),
    "multilabel": ("multilabel", "--metric", "mean_log_loss"),
    "regression": ("two_values", "--metric", "rmsle"),
    "metric file": ("regression", "--metric", "metric.py"),
}
METRIC = "def score(solution, submission, row_id):\n    return ((solution.y - submission.y).abs() ** 1.5).mean()\n"
LINEAR = """import numpy as np

def inputs(rows):
    return np.column_stack([np.ones(len(rows)), rows.town == "Bern", rows[COLUMNS]]).astype(float)

def fit(train, task):
    truth = train[task.targets].to_numpy()
    return np.linalg.lstsq(inputs(train), (truth == np.array(task.classes) if task.classes else truth).astype(float))[0]

def predict(model, test, task):
    return (inputs(test) @ model).clip(0.01, None if task.kind == "regression" else 0.99)
"""
EXPERIMENTS = {
    "height": LINEAR.replace("COLUMNS", '["height"]'),
    "weight": LINEAR.replace("COLUMNS", '["weight"]'),
    "stacked": """def fit_predict(train, test, task):
    return 0.9 * task.oof("height")[1].to_numpy() + 0.1 * task.oof("weight")[1].to_numpy()
""",
}


def observe(box, kind, *flags):
    box.write("metric.py", METRIC)
    samples.init(box, "--folds", "3", *flags, kind=kind, overview="", rows=1600)
    seen = {}
    for name, source in EXPERIMENTS.items():
        # The release let a mere mix of two experiments into the entry.
        if name == "stacked":
            entry, best = box.json("blend"), pd.read_csv(box.workspace / "submissions/best.csv")
        record = box.json("experiment", "run", box.write(f"src/{name}.py", source))
        arrays = [np.load(box.workspace / "models" / record["id"] / file) for file in ("oof.npy", "test.npy")]
        seen[name] = [record["hash"], record["cv"], record["se"], record["loss"], *map(fingerprint, arrays)]
    seen["entry"] = [entry["id"], entry["cv"], *best.columns, *(fingerprint(best[name].to_numpy()) for name in best)]
    return seen


def fingerprint(values):
    """One number that moves with any value or its place, and not with the last digits, which differ between CPUs."""
    numbers = [zlib.crc32(text.encode()) for text in values] if values.dtype == object else values.ravel()
    return float(np.random.RandomState(0).rand(len(numbers)) @ numbers)


if __name__ == "__main__":
    found = {}
    for case, arguments in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            found[case] = observe(box := Sandbox(Path(scratch).resolve()), *arguments)
            box.close()
    FILE.write_text(
        "{\n" + ",\n".join(f" {json.dumps(case)}: {json.dumps(one)}" for case, one in found.items()) + "\n}\n"
    )
