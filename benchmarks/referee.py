"""What the referee adds to a 5-fold LightGBM experiment, against a plain script that trains the same models.

.venv/bin/python benchmarks/referee.py [--rows 50000 500000] [--repeats 3] [--cores N]

plain   a script: imports, reading the tables, five folds one after another on all cores, the AUC, saved predictions
folds   only the loop over the folds in that script
cold    `autokg experiment run` with no worker: its start, imports and reading, the folds side by side, the score with
        its standard error, and the sealed result
warm    the same command with the worker running, as for all experiments but the first
blend   `autokg blend` after the first experiment: its audit, which replays a fold, and the submission

With `--cores 1` neither side gains from the way that it uses several cores.
"""

import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from runner import argument_parser, autokg, timed

from autokg.base.workspace import Workspace
from autokg.referee import queue

_NUMBERS, _CATEGORIES = 24, 4

_MODEL = """
import lightgbm

def predicted(train, test, threads):
    inputs = [name for name in test.columns if name != "id"]
    kinds = {name: pd.CategoricalDtype(list("abcdefgh")) for name in inputs if name.startswith("kind")}
    model = lightgbm.LGBMClassifier(n_estimators=300, learning_rate=0.05, n_jobs=threads, verbose=-1)
    return model.fit(train[inputs].astype(kinds), train["y"]).predict_proba(test[inputs].astype(kinds))[:, 1]
"""
_EXPERIMENT = f"""import pandas as pd
{_MODEL}
def fit_predict(train, test, task):
    return predicted(train, test, task.threads)
"""
_PLAIN = f"""import json, sys, time
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
{_MODEL}
train, test = pd.read_csv("download/train.csv"), pd.read_csv("download/test.csv")
oof, mean, began = np.zeros(len(train)), np.zeros(len(test)), time.perf_counter()
for fitted, held in StratifiedKFold(5, shuffle=True, random_state=0).split(train, train["y"]):
    values = predicted(train.iloc[fitted], pd.concat([train.iloc[held][test.columns], test]), int(sys.argv[1]))
    oof[held], mean = values[: len(held)], mean + values[len(held) :] / 5
folds = time.perf_counter() - began
np.save("oof.npy", oof), np.save("test.npy", mean)
print(json.dumps({{"cv": roc_auc_score(train["y"], oof), "folds": folds}}))
"""


def write_tables(folder: Path, rows: int) -> None:
    """Write a train table, and a test table with a quarter as many rows."""
    rng, total = np.random.RandomState(0), rows + rows // 4
    numbers, kinds = rng.normal(size=(total, _NUMBERS)).round(4), rng.randint(8, size=(total, _CATEGORIES))
    signal = numbers[:, :8].sum(axis=1) / 2 + numbers[:, 8] * numbers[:, 9] + kinds[:, 0] % 2
    table = (
        pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(np.array(list("abcdefgh"))[kinds]).add_prefix("kind"))
    )
    table.insert(0, "id", np.arange(total))
    folder.mkdir()
    table[:rows].assign(y=(signal + rng.logistic(size=total) > 0)[:rows] * 1).to_csv(folder / "train.csv", index=False)
    table[rows:].to_csv(folder / "test.csv", index=False)


def measure(folder: Path, rows: int, repeats: int, cores: int) -> dict[str, float]:
    """Median seconds of each variant. Runs are interleaved, so that machine load affects all alike."""
    workspace, timings = Workspace(folder / "workspace"), defaultdict(list)
    write_tables(folder / "download", rows)
    workspace.root.mkdir()
    autokg(workspace.root, "init", "bench", "--data", folder / "download", "--metric", "auc", "--folds", 5)
    workspace.config.write_text(json.dumps({"experiment": {"cores": cores}}))
    (workspace.src / "trees.py").write_text(_EXPERIMENT)
    (folder / "plain.py").write_text(_PLAIN)
    try:
        for repeat in range(repeats):
            plain = timed([sys.executable, "plain.py", str(cores)], folder)
            baseline = json.loads(plain.output.splitlines()[-1])
            timings["plain"].append(plain.seconds)
            timings["folds"].append(baseline["folds"])
            for state in ("cold", "warm"):
                ran = autokg(workspace.root, "experiment", "run", "src/trees.py", "--json")
                result = json.loads(ran.output[ran.output.index("{") :])
                if len(result["fold_scores"]) != 5 or abs(result["cv"] - baseline["cv"]) > 3 * result["se"]:
                    raise RuntimeError(f"the two sides did different work: {baseline} and {result}")
                timings[state].append(ran.seconds)
                if not repeat and state == "cold":
                    timings["blend"].append(autokg(workspace.root, "blend").seconds)
            queue.stop_worker(workspace)
    finally:
        queue.stop_worker(workspace)
    return {name: statistics.median(seconds) for name, seconds in timings.items()}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    print(
        "| rows | plain, s | its folds, s | cold, s | warm, s | cold ÷ plain | warm ÷ plain | warm ÷ folds | blend, s |"
    )
    print("|---" * 9 + "|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            took = measure(Path(scratch), rows, options.repeats, options.cores)
        seconds = [f"{took[name]:.1f}" for name in ("plain", "folds", "cold", "warm")]
        ratios = [f"{took[a] / took[b]:.2f}" for a, b in (("cold", "plain"), ("warm", "plain"), ("warm", "folds"))]
        print(f"| {rows:,} | {' | '.join(seconds + ratios)} | {took['blend']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
