"""Kills the loop, the clerk, the agent and the worker with kill -9, runs again, and checks that nothing was lost.

.venv/bin/python benchmarks/faults.py [--trials 200] [--seed 0] [--jobs 2] [--keep DIR] [--prove] [--sandbox]    (Linux)

A seed fixes a trial's plan: whom to kill, after how many changes of the workspace, and how long after the last of them.
So `--seed N --trials 1` kills at the same places again, to within the machine's timing.
"""

import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import invariants
import psutil
import scripted
from runner import argument_parser

from autokg.base.processes import Descendants, send
from autokg.base.statefile import stamp

# The watchdog kills the agent of a killed clerk. With it killed too, that is left to the next run.
_VICTIMS = ("loop", "clerk", "agent", "worker", "loop clerk", "loop clerk watchdog", "loop worker", "everything")
_MARKS = {"watchdog": "autokg.agents.orphans", "clerk": "autokg.loop.clerk", "agent": ".home/agent.sh",
          "worker": "autokg.referee.worker.server"}  # fmt: skip
_WATCHED = (".autokg/round_state.json", ".autokg/ledger.json", ".autokg/entry.json", ".autokg/retained.json",
            ".autokg/queue", ".autokg/usage.json", "leaderboard.json", "submissions", ".notes/diary")  # fmt: skip
_KILLS = 4
_MOST_CHANGES = 14
_TIMEOUT_SECONDS = 240


@dataclass
class TrialResult:
    seed: int
    faults: list[str] = field(default_factory=list)
    # The victims and the phase of each kill.
    kills: list[tuple[str, str]] = field(default_factory=list)
    cpu_seconds: float = 0


class Trial:
    """One trial. It needs its own process, which adopts the orphans that the kills leave."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._rng = folder, random.Random(seed)
        self._descendants = Descendants()
        self._log = (folder / ".home/log").open("ab", buffering=0)
        self._commenting: dict[str, subprocess.Popen[bytes]] = {}
        self.result, self.expected = TrialResult(seed), invariants.Expected(rounds=1 + (seed % 4 == 3))
        self._run = self._start()

    def play(self) -> None:
        rng = self._rng
        plan = [(rng.choice(_VICTIMS), rng.randint(1, _MOST_CHANGES), 0.001 * 300 ** rng.random())
                for _ in range(_KILLS * self.expected.rounds)]  # fmt: skip
        self._comment().wait()
        if self.result.seed % 5 == 0 and self._await_changes(1):
            self._try_a_second_run()
        for victims, changes, delay in plan:
            if not self._await_changes(changes):
                break
            if rng.random() < 0.3:
                self._comment()
            time.sleep(delay)
            self._kill(victims)
        self._finish()

    def clean_up(self) -> None:
        self._descendants.end()

    def _start(self) -> subprocess.Popen[bytes]:
        return scripted.start(self._folder, self._log, "run", "--max-rounds", self.expected.rounds)

    def _comment(self) -> subprocess.Popen[bytes]:
        text = f"Idea number {len(self._commenting)}"
        self._commenting[text] = scripted.start(self._folder, subprocess.DEVNULL, "comment", text)
        return self._commenting[text]

    def _await_changes(self, wanted: int) -> bool:
        """Wait for this many changes of the watched files. Returns False if the run ends first."""
        seen, deadline = self._stamps(), time.monotonic() + _TIMEOUT_SECONDS
        while wanted > 0 and self._run.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
            before, seen = seen, self._stamps()
            wanted -= sum(old != new for old, new in zip(before, seen, strict=True))
        return wanted <= 0

    def _stamps(self) -> list[object]:
        return [stamp(self._folder / name) for name in _WATCHED]

    def _try_a_second_run(self) -> None:
        """Check that a second run is refused. The first is suspended, so that it cannot end meanwhile."""
        self._run.send_signal(signal.SIGSTOP)
        second = scripted.start(self._folder, subprocess.PIPE, "run", "--max-rounds", 0)
        output = second.communicate()[0].decode()
        self._run.send_signal(signal.SIGCONT)
        if second.returncode != 1 or f"(process {self._run.pid})" not in output:
            self.result.faults.append(f"second run: it exited with {second.returncode}, saying {output!r}")

    def _kill(self, victims: str) -> None:
        hit = [process for kind, process in self._alive() if victims == "everything" or kind in victims.split()]
        # All are stopped first, so that none sees another die.
        send(hit, signal.SIGSTOP)
        send(hit, signal.SIGKILL)
        if hit:
            phase = json.loads((self._folder / ".autokg/round_state.json").read_text())["phase"]
            self.result.kills.append((victims, phase))
            self._log.write(f"*** killed {victims} in {phase}\n".encode())
        self.expected.note_scores(self._folder)
        if any(process.pid == self._run.pid for process in hit):
            self._run.wait()
            self._run = self._start()

    def _alive(self) -> list[tuple[str, psutil.Process]]:
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if words := process.cmdline():
                    kind = next((kind for kind, mark in _MARKS.items() if mark in words), " ".join(words))
                    found.append(("loop" if process.pid == self._run.pid else kind, process))
        return found

    def _finish(self) -> None:
        faults = self.result.faults
        with suppress(subprocess.TimeoutExpired):
            self._run.wait(_TIMEOUT_SECONDS)
        if self._run.returncode != 21:
            faults.append(f"run: it ended with {self._run.returncode}, and not at its round limit")
            return
        self.expected.comments = [text for text, process in self._commenting.items() if process.wait() == 0]
        self.expected.note_scores(self._folder)
        faults += invariants.violations(self._folder, self.expected) + self.orphans(seconds=10)
        if b"Traceback" in (self._folder / ".home/log").read_bytes():
            faults.append("run: it printed a traceback")
        if (self._folder / ".autokg/damage.json").exists():
            output = [one["text"] for one in json.loads((self._folder / ".autokg/damage.json").read_text())["found"]]
            faults += [f"blame: {text}" for text in output if "outlived" not in text]

    def orphans(self, seconds: float) -> list[str]:
        deadline = time.monotonic() + seconds
        while (alive := self._alive()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return [f"orphans: {kind} is still going" for kind, _ in alive]


def attempt(prepared: Path, keep: Path | None, prove: bool, seed: int) -> TrialResult:
    folder = Path(shutil.copytree(prepared, prepared.with_name(f"seed-{seed}"), symlinks=True))
    (folder / ".notes/leave-a-child").touch()
    trial = Trial(folder, seed)
    try:
        trial.play()
        if prove and not trial.result.faults:
            trial.result.faults += invariants.unproven(folder, trial.expected)
            subprocess.run(["sh", "-c", "sleep 60 &"], check=True)
            trial.result.faults += [] if trial.orphans(seconds=0) else ["the check of orphans missed one"]
    except Exception as error:
        trial.result.faults.append(f"harness: {error!r}")
    finally:
        trial.clean_up()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    trial.result.cpu_seconds = sum(os.times()[:4])
    if keep and trial.result.faults:
        shutil.copytree(folder, keep / folder.name, symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(folder)
    return trial.result


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first trial's; the others count up from it")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, help="a folder for failed trials' workspaces, whose output is in .home/log"
    )
    parser.add_argument("--prove", action="store_true", help="after each trial, show that every check can fail")
    parser.add_argument("--sandbox", action="store_true", help="with the agent and its experiments in the sandbox")
    options, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        scripted.prepare(prepared := Path(scratch).resolve() / "prepared", sandbox=options.sandbox)
        with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
            seeds = range(options.seed, options.seed + options.trials)
            for result in pool.imap_unordered(partial(attempt, prepared, options.keep, options.prove), seeds):
                results.append(result)
                for fault in result.faults:
                    print(f"seed {result.seed}: {fault} (after {result.kills})", flush=True)
    kills = [kill for result in results for kill in result.kills]
    for title, counts in (("killed", Counter(who for who, _ in kills)), ("in", Counter(when for _, when in kills))):
        print(f"{title}: " + ", ".join(f"{name.replace(' ', '+')} {times}" for name, times in counts.most_common()))
    failed, cpu = sum(bool(result.faults) for result in results), sum(result.cpu_seconds for result in results)
    print(f"{len(results)} trials, {len(kills)} kills, {failed} failed; {cpu / len(results):.1f} CPU-seconds a trial")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
