"""The views' speed with 2,000 experiments against 10, and an idle dashboard's CPU use.

    .venv/bin/python benchmarks/scale.py

The experiments are copies of one real result, each with its own score, parent and source. There are five to a round,
and each round has its notes, its usage and a submission.
"""

import json
import os
import pty
import random
import select
import shutil
import statistics
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import psutil
from runner import AUTOKG, autokg, environment

from autokg.base import statefile, usage
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.referee import queue

_FEW, _MANY = 10, 2000
_PER_ROUND = 5
_REPEATS = {"status": 11, "status --json": 11, "scores": 11, "scores --json": 11, "report": 3}
# Long enough to hold one of the dashboard's full re-readings.
_IDLE_SECONDS = 30


def grow(folder: Path, count: int) -> None:
    rng, first = random.Random(0), next((folder / "models").glob("0001-*"))
    result, source = statefile.read(first / "result.json"), (first / "experiment.py").read_text()
    identities = [first.name]
    for number in range(2, count + 1):
        copy = folder / "models" / f"{number:04d}-variant_{number}"
        shutil.copytree(first, copy, copy_function=os.link, ignore=shutil.ignore_patterns("*.json", "*.py"))
        gain = result["se"] * rng.gauss(0, 1)
        changes = {"id": copy.name, "name": f"variant_{number}", "round": 1 + (number - 1) // _PER_ROUND}
        changes |= {"parent": rng.choice(identities[-20:]), "cv": result["cv"] + gain, "gain": gain}
        (copy / "result.json").write_text(json.dumps({**result, **changes, "gain_se": result["se"]}))
        (copy / "experiment.py").write_text(f"{source}\nVARIANT = {number}\n")
        identities.append(copy.name)
    add_rounds(folder, count // _PER_ROUND, result)


def add_rounds(folder: Path, rounds: int, result: Json) -> None:
    state, board = statefile.read(folder / ".autokg/round_state.json"), statefile.read(folder / "leaderboard.json")
    spent, sent = [], board["submissions"][0]
    for number in range(1, rounds + 1):
        (folder / f"rounds/round_{number}").mkdir()
        for page in ("plan", "dev_log", "review", "summary"):
            text = "## Insights\n" + f"- A line of the {page} of round {number}, about as long as most are.\n" * 20
            (folder / f"rounds/round_{number}/{page}.md").write_text(text)
        state["history"].append({**state["history"][0], "round": number, "experiments": _PER_ROUND})
        board["submissions"].append({**sent, "number": number + 1, "round": number, "at": result["finished"]})
        used = {"day": "2020-01-01", "round": number, "tool": "api", "model": "m", "calls": 1, "cost": 0.1}
        used |= {"calls_of_unknown_cost": 0, **dict.fromkeys(usage.TOKENS, 1000)}
        spent += [{**used, "phase": phase} for phase in ("planning", "development", "review")]
    statefile.write(folder / ".autokg/round_state.json", {**state, "round": rounds})
    statefile.write(folder / ".autokg/usage.json", {"usage": spent}, compact=True)
    statefile.write(folder / "leaderboard.json", board)


def medians(folders: list[Path], command: str) -> list[float]:
    """Median seconds in each workspace. Runs are interleaved, so that machine load affects both alike."""
    times = [[autokg(folder, *command.split()).seconds for folder in folders] for _ in range(_REPEATS[command])]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def idle_share(folder: Path, in_tmux: bool) -> float:
    """CPU time over wall time for all that the dashboard starts, tmux's server and client included."""
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        env = environment(folder) | {"TERM": "xterm", "TMUX_TMPDIR": sockets, "AUTOKG_TMUX": str(int(in_tmux))}
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (50, 180))
        viewer = psutil.Popen(
            [AUTOKG, "--monitor"], cwd=folder, env=env, stdin=terminal, stdout=terminal, start_new_session=True
        )
        try:
            shown = b""
            while not all(word in shown for word in (b"RUNNING", b"blend", b"/help")):
                if viewer.poll() is not None:
                    raise RuntimeError(f"the dashboard did not open:\n{shown.decode(errors='replace')}")
                shown += watch(screen, 1)
            watch(screen, 2)
            roots = [viewer]
            if in_tmux:
                roots.append(psutil.Process(int(subprocess.check_output(["tmux", "display", "-p", "#{pid}"], env=env))))
            processes = [process for root in roots for process in (root, *root.children(recursive=True))]
            before, began = cpu_seconds(processes), time.monotonic()
            watch(screen, _IDLE_SECONDS)
            return (cpu_seconds(processes) - before) / (time.monotonic() - began)
        finally:
            os.write(screen, b"\x04")
            while viewer.poll() is None:
                watch(screen, 0.2)
            os.close(screen)
            os.close(terminal)


def watch(screen: int, seconds: float) -> bytes:
    shown, end = b"", time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([screen], [], [], left)[0]:
            shown += os.read(screen, 1 << 16)
    return shown


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = Path(scratch, "few"), Path(scratch, "many")
        few.mkdir()
        autokg(few, "demo", ".", "--max-rounds", 0)
        autokg(few, "submit")
        shutil.copytree(few, many)
        grow(few, _FEW)
        grow(many, _MANY)
        print(f"| command | {_FEW} experiments, s | {_MANY:,} experiments, s | ratio |\n|---|---|---|---|")
        for command in _REPEATS:
            small, large = medians([few, many], command)
            print(f"| `{command}` | {small:.3f} | {large:.3f} | {large / small:.2f} |", flush=True)

        silent = {"cli_tool": "command", "command": ["sleep", "600"]}
        statefile.write(Workspace(many).config, {"agent": silent, "experiment": {"fill_idle_cores": False}})
        autokg(many, "run", "--detach", "--max-rounds", _MANY)
        run = psutil.Process(json.loads(autokg(many, "status", "--json").output)["pid"])
        try:
            print(f"\n| idle dashboard: 180×50, {_MANY:,} experiments, a silent agent | share of a core |\n|---|---|")
            for name, in_tmux in {"three tmux panes": True, "one terminal": False}.items():
                if not in_tmux or shutil.which("tmux"):
                    print(f"| {name} | {idle_share(many, in_tmux):.2%} |", flush=True)
        finally:
            # Asked to stop, it would first put all these copies through the memory's gates.
            run.kill()
            while statefile.is_locked(many):
                time.sleep(0.1)
            queue.stop_worker(Workspace(many))


if __name__ == "__main__":
    main()
