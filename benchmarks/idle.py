"""How well autopilot fills the cores beside an agent that only sleeps, and how soon it gives way.

    .venv/bin/python benchmarks/idle.py COMPETITION --seconds 120

COMPETITION holds the download in public/, and the folder above it judge.py. Run it on a quiet machine.
"""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from runner import argument_parser, autokg, judged

from autokg.base import machine, processes
from autokg.base.workspace import Workspace
from autokg.referee import queue

_PROBES = 5
# Notes when its first fold began, and fails, so that it adds nothing to the entry.
_PROBE = """import time

def fit_predict(train, test, task):
    with open(task.artifacts / "began", "a") as file:
        print(time.time(), file=file)
    raise RuntimeError("only a probe")
"""
# One call, which lasts until the run's time is up.
_SLEEPER = """touch research/began
for probe in $(seq {probes}); do
  sleep {pause}
  touch research/asked-$probe
  autokg experiment run src/probe.py > /dev/null 2>&1
done
sleep 86400"""


def cpu_seconds(workspace: Workspace) -> float:
    """Of the worker and its forks, living or ended. The loop and the filler's own process are not counted."""
    total = 0.0
    for process in (one for pid in queue.worker_pids(workspace) for one in processes.tree(pid)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def prepared(competition: Path, folder: Path) -> Path:
    folder.mkdir()
    autokg(folder, "init", competition.name, "--data", competition / "public", "--agent", "autopilot")
    return folder


def beside_a_sleeper(folder: Path, seconds: int) -> tuple[float, float, list[float]]:
    """The cores' busy share and the worker's, from the start of the call to the end of work, and each probe's delay."""
    workspace, script = Workspace(folder), _SLEEPER.format(probes=_PROBES, pause=seconds // (_PROBES + 3))
    (workspace.src / "probe.py").write_text(_PROBE)
    # The rest stays as `init` wrote it, the sandbox included.
    agent = {"cli_tool": "command", "command": ["sh", "-c", script]}
    workspace.config.write_text(json.dumps(json.loads(workspace.config.read_text()) | {"agent": agent}))
    samples = []
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(autokg, folder, "run", "--time-limit", f"{seconds}s", codes=(22,))
        while not run.done():
            if (folder / "research/began").exists() and (used := cpu_seconds(workspace)):
                samples.append((time.monotonic(), used, psutil.cpu_times().idle))
            time.sleep(0.25)
    run.result()
    first, last = samples[0], max(samples, key=lambda sample: sample[1])
    wall, worked, idled = (after - before for before, after in zip(first, last, strict=True))
    asked = [path.stat().st_mtime for path in sorted(folder.glob("research/asked-*"))]
    started = [min(map(float, path.read_text().split())) for path in sorted(folder.glob("models/*/artifacts/began"))]
    delays = [start - ask for ask, start in zip(asked, started, strict=False)]
    return 1 - idled / wall / len(psutil.cpu_times(percpu=True)), worked / wall / machine.cores(), delays


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("competition", type=lambda path: Path(path).resolve())
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--no-baseline", action="store_true", help="skip the run of autopilot alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sleeper = prepared(options.competition, Path(scratch, "sleeper"))
        folders = {"beside a sleeping agent": sleeper}
        busy, worked, delays = beside_a_sleeper(sleeper, options.seconds)
        print(
            f"The {machine.cores()} cores were {busy:.0%} busy, and the worker and its folds had {worked:.0%} of them."
        )
        if delays:
            spread = f"{statistics.median(delays):.2f} s (median) and {max(delays):.2f} s (most)"
            print(f"The agent's {len(delays)} experiments started after {spread}.")
        if not options.no_baseline:
            alone = folders["alone"] = prepared(options.competition, Path(scratch, "alone"))
            autokg(alone, "run", "--agent", "autopilot", "--time-limit", f"{options.seconds}s", codes=(0, 21, 22))
        for name, folder in folders.items():
            scored = json.loads(autokg(folder, "status", "--json").output)["experiments"].get("scored", 0)
            print(f"Autopilot {name}: {scored} experiments scored; {json.dumps(judged(options.competition, folder))}")


if __name__ == "__main__":
    main()
