"""What the sandbox adds to an agent's call, and to a five-fold experiment.

The two settings take turns, and ± is the standard error of the pairs' differences, in which slow drift cancels.
An experiment that trains nothing shows the fixed cost of five folds.

.venv/bin/python benchmarks/sandboxing.py [--rows 50000] [--repeats 20]      (on Linux, with bubblewrap)
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from runner import argument_parser, autokg

from autokg.base.workspace import Workspace
from autokg.referee import queue

_MODES = ("off", "required")
_COLUMNS = 20
# `init --from-table` keeps this share of the rows for training.
_TRAIN_SHARE = 0.7
# With early stopping, the number of rounds would depend on which of the first folds is quicker to begin.
_TRAINED = """from autokg import toolkit as tk

def fit_predict(train, test, task):
    return tk.fit_and_predict(tk.Booster(task, rounds=500), train, test, task, tk.TableFeatures(task))
"""
_UNTRAINED = "def fit_predict(train, test, task):\n    return 1 / (1 + 2**-test.x3)\n"


def prepare(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(round(rows / _TRAIN_SHARE), _COLUMNS))).add_prefix("x")
    table["y"] = (table.x0 * table.x1 + np.sin(3 * table.x2) + table.x3 + rng.normal(size=len(table)) > 0).astype(int)
    table.to_csv(folder / ".table.csv", index_label="id")
    autokg(folder, "init", "made-up", "--from-table", ".table.csv", "--target", "y", "--metric", "auc", "--folds", 5)


def configure(folder: Path, mode: str) -> None:
    agent, limit = {"cli_tool": "command", "command": ["true"]}, {"max_calls_per_hour": 10_000}
    settings = {"agent": agent, "rate_limiting": limit, "sandbox": {"mode": mode}}
    (folder / ".autokg/config.json").write_text(json.dumps(settings))


def experiment(folder: Path, file: str) -> float:
    """The whole command, with the worker running."""
    return autokg(folder, "experiment", "run", file).seconds


def call(folder: Path) -> float:
    """A round of an agent that does nothing, shared over its calls. It includes the run's start."""
    before, last = len([*folder.glob("rounds/*/*.prompt.md")]), Workspace(folder).progress()["round"] + 1
    seconds = autokg(folder, "run", "--max-rounds", last, codes=(21,)).seconds
    return seconds / (len([*folder.glob("rounds/*/*.prompt.md")]) - before)


def compare(name: str, folder: Path, measure: Callable[[], float], repeats: int) -> None:
    seconds: dict[str, list[float]] = {mode: [] for mode in _MODES}
    for repeat in range(repeats):
        for mode in _MODES[:: -1 if repeat % 2 else 1]:
            configure(folder, mode)
            seconds[mode].append(measure())
    plain, held = (np.array(seconds[mode]) for mode in _MODES)
    added, error = (held - plain).mean(), (held - plain).std(ddof=1) / repeats**0.5
    share = f"{added / plain.mean():+.1%} ± {error / plain.mean():.1%}"
    print(f"| {name} | {plain.mean():.3f} | {held.mean():.3f} | {added:+.3f} ± {error:.3f} | {share} |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="of the train table")
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(folder := Path(scratch).resolve(), options.rows)
        print("| mean seconds | no sandbox | sandbox | added | |\n|---|---|---|---|---|")
        try:
            for name, code in (("trained", _TRAINED), ("untrained", _UNTRAINED)):
                (folder / (file := f"src/{name}.py")).write_text(code)
                # The first of each warms the worker up, and has the results audited.
                experiment(folder, file)
                compare(f"five {name} folds", folder, partial(experiment, folder, file), options.repeats)
            call(folder)
            compare("a call", folder, partial(call, folder), options.repeats)
        finally:
            queue.stop_worker(Workspace(folder))


if __name__ == "__main__":
    main()
