"""What autokg itself costs: its quick commands against importing pandas, and a round with agents that take no time.

.venv/bin/python benchmarks/overhead.py
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runner import Ran, autokg, timed

_REPEATS = 11
_ROUNDS = 10

# Does each role's job with a real experiment, which predicts the mean.
_DILIGENT = """here=rounds/round_$AUTOKG_ROUND
echo 'def fit_predict(train, test, task): return [train[task.targets[0]].mean()] * len(test)' > src/mean.py
case $AUTOKG_ROLE in
  planner) echo 'Predict the mean.' > $here/plan.md ;;
  developer) autokg experiment run src/mean.py > $here/dev_log.md ;;
  reviewer) echo '{"submit": false}' > .autokg/status.json; echo 'No gain.' > $here/review.md ;;
esac"""


def median(run: Callable[[], Ran]) -> float:
    return statistics.median(run().seconds for _ in range(_REPEATS))


def seconds_a_round(folder: Path, command: list[str]) -> float:
    """The run's start-up is included, shared over its rounds."""
    settings = {
        "agent": {"cli_tool": "command", "command": command},
        "rate_limiting": {"max_calls_per_hour": 10_000},
        "experiment": {"fill_idle_cores": False},
    }
    (folder / ".autokg/config.json").write_text(json.dumps(settings))
    last = json.loads(autokg(folder, "status", "--json").output)["round"] + _ROUNDS
    return autokg(folder, "run", "--max-rounds", last, codes=(21,)).seconds / _ROUNDS


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        autokg(folder, "demo", ".", "--max-rounds", 0)
        figures = {
            "a round whose agents do nothing (18 calls)": seconds_a_round(folder, ["true"]),
            "a round with one real experiment (15 folds)": seconds_a_round(folder, ["sh", "-c", _DILIGENT]),
        }
        for arguments in (["--version"], ["--kill"], ["comment", "hello"], ["status"], ["scores"]):
            figures[f"`{arguments[0]}`"] = median(partial(autokg, folder, *arguments))
        pandas = median(lambda: timed([sys.executable, "-c", "import pandas"], folder))
    print("| what | seconds | ÷ `import pandas` |\n|---|---|---|")
    for name, seconds in {"`import pandas`": pandas, **figures}.items():
        print(f"| {name} | {seconds:.3f} | {seconds / pandas:.2f} |")


if __name__ == "__main__":
    main()
