"""Many rounds with a quick agent: a round's time, the memory and the prompt's size stay flat, and nothing is lost.

.venv/bin/python benchmarks/soak.py [--rounds 500] [--keep DIR]      (on Linux)

Each round plans, runs one experiment, has it audited and blended, and asks for a submission. CPU time is that of the
run and all that it starts. It exits 1 if something was lost, or if the last fifth is well above the second.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import invariants
import psutil
import scripted
from runner import AUTOKG_HOME, argument_parser

from autokg.base.processes import Descendants

_PARTS = 5
_ROUNDS_A_COMMENT = 25
# With fewer rounds than this, prompts and blends are still filling up, and flatness is not judged.
_ENOUGH_ROUNDS = 200
_MOST_GROWTH = {"CPU seconds": 1.25, "loop MB": 1.25, "clerk MB": 1.25, "worker MB": 1.25, "prompt kB": 1.1}


def sample(run: subprocess.Popen[bytes]) -> dict[str, float]:
    found = {"seconds": time.monotonic(), "CPU seconds": sum(os.times()[2:4])}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found["CPU seconds"] += sum(process.cpu_times()[:4])
            words = " ".join(process.cmdline())
            name = "loop" if process.pid == run.pid else "clerk" if "autokg.loop.clerk" in words else "worker"
            if name != "worker" or ("referee.worker" in words and os.getsid(process.pid) == process.pid):
                found.setdefault(f"{name} MB", process.memory_info().rss / 2**20)
    return found


def soak(folder: Path, expected: invariants.Expected) -> list[dict[str, float]]:
    """Each round's figures, taken when the next round's folder appears."""
    samples = []
    with (folder / ".home/log").open("wb") as log:
        run = scripted.start(folder, log, "run", "--max-rounds", expected.rounds)
    for number in range(1, expected.rounds + 1):
        while not (folder / f"rounds/round_{number}").exists():
            if run.poll() is not None:
                sys.exit(f"The run ended before round {number}:\n{(folder / '.home/log').read_text()[-2000:]}")
            time.sleep(0.02)
        samples.append(sample(run))
        if number % _ROUNDS_A_COMMENT == 1:
            expected.comments.append(f"An idea from round {number}")
            scripted.start(folder, subprocess.DEVNULL, "comment", expected.comments[-1]).wait()
    run.wait()
    rounds = []
    for number, (before, after) in enumerate(pairwise(samples), 1):
        prompt = max(path.stat().st_size for path in folder.glob(f"rounds/round_{number}/*.prompt.md")) / 1000
        rounds.append(
            after | {name: after[name] - before[name] for name in ("seconds", "CPU seconds")} | {"prompt kB": prompt}
        )
    return rounds


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="a folder to copy the workspace to")
    options, descendants = parser.parse_args(), Descendants()
    expected = invariants.Expected(max(options.rounds, _PARTS + 1))
    with tempfile.TemporaryDirectory() as scratch:
        scripted.prepare(folder := Path(scratch).resolve())
        try:
            rounds = soak(folder, expected)
        finally:
            descendants.end()
        expected.note_scores(folder)
        faults = invariants.violations(folder, expected)
        safe = sum(path.stat().st_size for path in (folder / AUTOKG_HOME / "safe").rglob("*") if path.is_file())
        if options.keep:
            shutil.copytree(folder, options.keep, symlinks=True, dirs_exist_ok=True)
    edges = list(pairwise(len(rounds) * part // _PARTS for part in range(_PARTS + 1)))
    print("| median of rounds |", " | ".join(f"{start + 1}-{end}" for start, end in edges), "| last ÷ second |")
    print("|---" * (_PARTS + 2) + "|")
    for name in ("seconds", *_MOST_GROWTH):
        medians = [statistics.median(one.get(name, 0) for one in rounds[start:end]) for start, end in edges]
        growth = medians[-1] / medians[1]
        print(f"| {name} |", " | ".join(f"{median:.2f}" for median in medians), f"| {growth:.2f} |")
        if expected.rounds >= _ENOUGH_ROUNDS and growth > _MOST_GROWTH.get(name, growth):
            faults.append(f"growth: {name} grew by a factor of {growth:.2f}")
    print(f"\nThe safe copy holds {safe / 2**20:.1f} MB.", *faults or ["Nothing was lost."], sep="\n")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
