"""Time and peak memory of `init` and of the baseline on large tables, against the tables' size in memory.

    .venv/bin/python benchmarks/large.py [--rows 500000 5000000] [--steps init load first baseline]

The train table has that many rows and the test table a quarter as many: an id, 24 real and 10 whole numbers, five
categories, a date and a yes-or-no target. Their size is what pandas reports for both after a plain read_csv. Memory is
the sum of PSS over all of autokg's processes, so that pages which forks share count once. `load` is what the worker
does before it forks. `first` ends a run once a model is the entry, and is no default, since `baseline` would go on from
it. Each step is also run on 2,000 rows, which shows what the interpreter and its libraries take.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from runner import AUTOKG, argument_parser, timed, with_peak

from autokg.base.workspace import Workspace
from autokg.referee import queue

_FEW_ROWS = 2000
_ROWS_AT_ONCE = 100_000
_LOAD = """from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
Dataset.load(Workspace.find())"""
_UNTIL_AN_ENTRY = """import subprocess, sys, time
from autokg.base.workspace import Workspace
from autokg.referee import entry
run = subprocess.Popen(sys.argv[1:])
while run.poll() is None and not entry.last(Workspace.find()).get("weights"):
    time.sleep(0.2)
run.terminate()
sys.exit(not entry.last(Workspace.find()).get("weights"))"""
_STEPS = {
    "init": [str(AUTOKG), "init", "large", "--data", "../download", "--metric", "auc", "--agent", "autopilot"],
    "load": [sys.executable, "-c", _LOAD],
    "first": [sys.executable, "-c", _UNTIL_AN_ENTRY, str(AUTOKG), "run", "--max-rounds", "0"],
    "baseline": [str(AUTOKG), "run", "--max-rounds", "0"],
}


def synthetic(first: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(first)
    reals = {f"real_{at}": rng.normal(size=rows).round(2 + at % 3 * 3) for at in range(24)}
    integers = {f"count_{at}": rng.poisson(3**at % 500, rows) for at in range(10)}
    kinds = {
        f"kind_{at}": np.array([f"sort {number}" for number in range(3 ** (at + 1))])[
            rng.integers(3 ** (at + 1), size=rows)
        ]
        for at in range(5)
    }
    days = np.datetime_as_string(np.datetime64("2020-01-01") + rng.integers(1000, size=rows))
    table = pd.DataFrame({"id": np.arange(first, first + rows), **reals, **integers, **kinds, "seen": days})
    score = table.real_0 + table.real_1 * table.real_2 + (table.kind_0 == "sort 1") + rng.normal(size=rows)
    return table.assign(real_3=table.real_3.mask(rng.random(rows) < 0.1), y=(score > 0.5).astype(int))


def write(folder: Path, rows: int) -> int:
    """Write the tables, and return their size in memory."""
    folder.mkdir(parents=True)
    size, plain = 0, {"quoting_style": "none", "quoting_header": "none"}
    for name, first, end in (("train", 0, rows), ("test", rows, rows + rows // 4)):
        path = folder / f"{name}.csv"
        with path.open("wb") as file:
            for start in range(first, end, _ROWS_AT_ONCE):
                part = synthetic(start, min(_ROWS_AT_ONCE, end - start)).drop(columns=["y"] * (name == "test"))
                options = pyarrow.csv.WriteOptions(include_header=start == first, **plain)
                pyarrow.csv.write_csv(pa.Table.from_pandas(part), file, options)
        with pd.read_csv(path, chunksize=_ROWS_AT_ONCE) as parts:
            size += sum(int(part.memory_usage(deep=True, index=False).sum()) for part in parts)
    return size


def memory_in(workspace: Path) -> int:
    """The total PSS of the processes whose working directory is in the workspace, since the worker is detached."""
    total = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(workspace):
                facts = process.memory_full_info()
                # Only Linux has PSS.
                total += getattr(facts, "pss", facts.rss)
    return total


def measure(command: list[str], workspace: Path) -> tuple[float, int]:
    """Seconds, and the peak in bytes."""
    ran, peak = with_peak(lambda: timed(command, workspace), lambda: memory_in(workspace))
    if ran.code not in (0, 21):
        raise RuntimeError(f"it exited with {ran.code}:\n{ran.output}")
    return ran.seconds, peak


def trial(rows: int, steps: list[str]) -> tuple[int, dict[str, tuple[float, int]]]:
    with tempfile.TemporaryDirectory() as scratch:
        size, workspace = write(Path(scratch, "download"), rows), Path(scratch, "workspace").resolve()
        workspace.mkdir()
        try:
            figures = {step: measure(_STEPS[step], workspace) for step in _STEPS if step in ("init", *steps)}
        finally:
            queue.stop_worker(Workspace(workspace))
        if "baseline" in steps and not any(workspace.glob("models/*/oof.npy")):
            raise RuntimeError(f"no baseline was scored on {rows:,} rows")
    return size, figures


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--steps", nargs="+", default=["load", "baseline"], choices=_STEPS)
    options = parser.parse_args()
    _, idle = trial(_FEW_ROWS, options.steps)
    print(f"| rows | tables, MB | step | seconds | peak, MB | peak ÷ tables | less the peak at {_FEW_ROWS:,} rows |")
    print("|---|---|---|---|---|---|---|")
    for rows in options.rows:
        size, figures = trial(rows, options.steps)
        for step, (seconds, peak) in figures.items():
            ratios = f"{peak / size:.2f} | {(peak - idle[step][1]) / size:.2f}"
            cells = f"{rows:,} | {size / 2**20:,.0f} | {step} | {seconds:.1f} | {peak / 2**20:,.0f} | {ratios}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
