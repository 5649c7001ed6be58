"""Times the memory's commands, start-up included, over a large synthetic case base.

python benchmarks/retrieval.py [--cases 10000] [--repeats 5]
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner import argument_parser, environment

from cbr import Experiment, Memory, Problem, files, gates

CASES_A_COMPETITION = 25
MODELS = ("Booster", "Forest", "Linear", "NeuralNet", "Kernel")
STEPS = ("Counts", "Pairs", "Ratios", "Scaled", "Seasons", "TargetEncoding", "RowTotals")
ADVISE = """
import json, sys
from cbr import Memory, Problem, default_home
assert Memory(default_home()).advise(Problem.of(json.load(open(sys.argv[1]))))
"""


def task(number: int) -> dict[str, Any]:
    rng = random.Random(number)
    types = rng.choices(["number", "category", "date", "text"], [20, 10, 1, 1], k=rng.randrange(1, 80))
    return {
        "name": f"competition-{number}",
        "data_hash": str(number),
        "kind": rng.choice(["binary", "multiclass", "regression"]),
        "columns": {f"c{at}": kind for at, kind in enumerate(types)},
        "train_rows": int(10 ** rng.uniform(2.5, 6.5)),
        "metric": "loss",
        "direction": "minimize",
        "validation": {"scheme": "stratified"},
    }


def experiment(number: int) -> Experiment:
    """Each has a description of its own, so that no two share a vector."""
    rng = random.Random(number)
    model, steps = rng.choice(MODELS), ", ".join(f"tk.{step}()" for step in rng.sample(STEPS, 3))
    source = f'"""Idea {number} should help."""\nmodel = make_pipeline({steps}, tk.{model}(task, seed={number}))\n'
    score, gain = rng.random(), rng.gauss(0.002, 0.003)
    return Experiment(str(number), f"{number:04d}-x", model, source, score=score, gain=gain, gain_se=0.001)


def fill(memory: Memory, count: int) -> None:
    """Write the case files directly, since an fsync after each would take minutes."""
    folder = memory.root / "cases"
    folder.mkdir(parents=True)
    problems = [Problem.of(task(number)) for number in range(count // CASES_A_COMPETITION + 1)]
    for number in range(count):
        one = experiment(number)
        _, case = gates.judge(problems[number // CASES_A_COMPETITION], one, "", [], 1)
        assert case
        (folder / f"{case.id}.py").write_text(one.source)
        (folder / f"{case.id}.json").write_bytes(files.encode(asdict(case)))


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 3)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        env = environment(Path(home)) | {"AUTOKG_HOME": home}

        def python(*words: str) -> str:
            return subprocess.check_output([sys.executable, *words], env=env, text=True)

        memory, file = Memory(Path(home)), Path(home, "competition.json")
        fill(memory, options.cases)
        file.write_text(json.dumps(task(0)))
        retrieve = ("-m", "cbr", "retrieve", "target encoding for boosted trees", "--task", str(file), "--json")
        figures = {"cases": options.cases, "rebuild_seconds": seconds(memory.repair)}
        assert len(json.loads(python(*retrieve))["matches"]) == memory.settings.cases
        more = map(experiment, range(options.cases, options.cases + options.repeats))
        works: dict[str, Callable[[], object]] = {
            "retrieve": lambda: python(*retrieve),
            "import_pandas": lambda: python("-c", "import pandas"),
            "advise": lambda: python("-c", ADVISE, str(file)),
            "retain": lambda: memory.retain(Problem.of(task(0)), next(more)),
        }
        figures |= {f"{name}_seconds": seconds(work, options.repeats) for name, work in works.items()}
    figures["retrieve_over_import_pandas"] = round(figures["retrieve_seconds"] / figures["import_pandas_seconds"], 2)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
