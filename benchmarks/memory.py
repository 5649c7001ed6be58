"""Measures what memory saves autopilot on the tables, leaving each competition out of its own memory.

    .venv/bin/python benchmarks/memory.py FOLDER COLD [--seconds 120 | --rounds N] [--only NAME ...] [--json FILE]
        [--sources own starter]

FOLDER is as for competitions.py. COLD holds the cold runs' workspaces, as `competitions.py --keep` leaves them with the
same --seconds on the same machine. Those that are missing are run first. Each table is then run warm: with the cases of
all the other cold runs, and the starter cases of all the other competitions. Those that are set aside are measured,
but are in no one's memory. --rounds is for cold runs that ended by `--max-rounds`; compare their core seconds.
"""

import argparse
import json
import math
import shutil
import statistics
import tempfile
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import standings
from runner import AUTOKG_HOME, argument_parser, autokg, judged
from starter_cases import SET_ASIDE, cold_workspaces, is_cold, names_in, remember

import cbr
from autokg.base import statefile
from autokg.base.errors import UserError, reported
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.referee import entry

_COLUMNS = "competition", "cold CV", "warm CV", "seconds to the cold CV", "ratio", "core seconds", "test error ÷ cold's"


@dataclass
class Point:
    """The entry at the end of a round."""

    # Since the first experiment was queued, and what all experiments had used by then.
    seconds: float
    core_seconds: float
    # Signed so that higher is better.
    cv: float


@dataclass
class Run:
    error: float
    points: list[Point]

    @classmethod
    def of(cls, competition: Path, workspace: Workspace) -> "Run":
        task, ended = Competition.load(workspace), [row for row in ledger.rows(workspace) if row.finished]
        began = _moment(ledger.record(workspace, ended[0].id).queued)
        history = [(_moment(one["finished"]), one["best_cv"]) for one in workspace.progress()["history"]]
        # A run that ends at its time limit blends once more, in a round that has no history.
        last = max([*(moment for moment, _ in history), *(_moment(row.finished) for row in ended)])
        points = [
            Point(
                max(1.0, moment - began),
                sum(row.core_seconds or 0 for row in ended if _moment(row.finished) <= moment),
                task.scoring.sign * cv,
            )
            for moment, cv in [*history, (last, (entry.read(workspace, task) or {}).get("cv"))]
            if cv is not None
        ]
        return cls(judged(competition, workspace.root)["error"], points)

    def reach(self, cv: float) -> Point:
        """The first entry that was as good, which is infinitely late if there was none."""
        return next((point for point in self.points if point.cv >= cv - 1e-12), Point(math.inf, math.inf, cv))


@dataclass
class Pair:
    name: str
    cold: Run
    warm: Run

    @property
    def reached(self) -> tuple[Point, Point]:
        """When each run first had the cold run's final CV."""
        final = self.cold.points[-1].cv
        return self.cold.reach(final), self.warm.reach(final)

    def ratio(self, measure: str = "seconds") -> float:
        cold, warm = (getattr(point, measure) for point in self.reached)
        return warm / max(cold, 1e-3)

    @property
    def error_ratio(self) -> float:
        return max(self.warm.error, 1e-6) / max(self.cold.error, 1e-6)


def row(pair: Pair) -> str:
    cold, warm = pair.reached
    cells = [pair.name, *(f"{abs(run.points[-1].cv):.5g}" for run in (pair.cold, pair.warm))]
    cells += [f"{cold.seconds:.0f} → {warm.seconds:.0f}", f"{pair.ratio():.2f}"]
    cells += [f"{cold.core_seconds:.0f} → {warm.core_seconds:.0f}", f"{pair.error_ratio:.3f}"]
    return "| " + " | ".join([cells[0], *(cell.replace("inf", "never") for cell in cells[1:])]) + " |"


def summary(pairs: list[Pair]) -> str:
    def median(values: list[float]) -> str:
        return f"{statistics.median(values):.2f}".replace("inf", "never")

    logs = [math.log(pair.error_ratio) for pair in pairs]
    noise = f" ± {statistics.stdev(logs) / math.sqrt(len(logs)):.3f}" if len(logs) > 1 else ""
    reached = sum(pair.ratio() < math.inf for pair in pairs)
    of_whole_run = [pair.reached[1].seconds / pair.cold.points[-1].seconds for pair in pairs]
    return (
        f"Warm runs reached the cold run's final CV on {reached} of {len(pairs)}.\n"
        f"Median time to it, over the cold run's time to it: {median([pair.ratio() for pair in pairs])}. "
        f"In core seconds: {median([pair.ratio('core_seconds') for pair in pairs])}. "
        f"Over the whole cold run: {median(of_whole_run)}.\n"
        f"Test error, warm ÷ cold, as a geometric mean: {math.exp(statistics.fmean(logs)):.3f}{noise}."
    )


def run_warm(competition: Path, cold: Workspace, others: list[Workspace], options: argparse.Namespace) -> Run:
    """With the cold run's folds and settings."""
    with tempfile.TemporaryDirectory() as scratch:
        warm, told = Workspace(Path(scratch)), Competition.load(cold).overrides
        flags = [f"--{name}={value}" for name in ("folds", "seed") if (value := getattr(told, name)) is not None]
        autokg(warm.root, "init", competition.name, "--data", competition / "public", *flags)
        shutil.copy(cold.config, warm.config)
        if Competition.load(warm).hash != Competition.load(cold).hash:
            raise UserError(f"{cold.root} has another task or other folds than init gives now.", "Run it again.")
        for other in others if "own" in options.sources else ():
            remember(cbr.Memory(warm.root / AUTOKG_HOME), other)
        limit = ("--max-rounds", options.rounds) if options.rounds else ("--time-limit", f"{options.seconds}s")
        # A competition is never given its own starter cases.
        autokg(warm.root, "run", *limit, codes=(0, 21, 22), starter="starter" in options.sources)
        if is_cold(warm):
            print(f"{competition.name} had no use for any case.")
        return Run.of(competition, warm)


def _moment(text: str | None) -> float:
    return datetime.fromisoformat(text or "").timestamp()


def _cold_run(competition: Path, workspace: Workspace, options: argparse.Namespace) -> Run:
    run = Run.of(competition, workspace)
    if not is_cold(workspace):
        raise UserError(f"{workspace.root} used remembered cases.", "Run competitions.py without --starter.")
    if not options.rounds and (seconds := run.points[-1].seconds) > 1.1 * options.seconds + 5:
        raise UserError(f"{workspace.root} ran for {seconds:.0f} s.", "Give --seconds as the cold runs had it.")
    return run


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cold", type=Path)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--rounds", type=int, help="end the warm runs by rounds, and run no cold ones")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="parts of the names to run warm")
    parser.add_argument("--sources", nargs="+", choices=("own", "starter"), default=["own", "starter"])
    parser.add_argument("--json", type=Path, help="a file in which to save the runs as they come")
    options = parser.parse_args()
    folder = options.folder.resolve()
    with reported():
        source = None if options.rounds else folder
        workspaces = cold_workspaces(source, options.cold, names_in(source, options.cold), options.seconds)
        tables = [
            name for name, one in workspaces.items() if standings.kind_of(statefile.read(one.competition)) == "table"
        ]
        wanted = [name for name in tables if standings.is_named(name, options.only)]
        if not (colds := {name: _cold_run(folder / name, workspaces[name], options) for name in wanted}):
            raise UserError(f"found no cold run of a table in {options.cold}.", "Check the paths, and --only.")
        print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|", flush=True)
        pairs = []
        for name, cold in colds.items():
            others = [one for other, one in workspaces.items() if other not in (name, *SET_ASIDE)]
            pairs.append(Pair(name, cold, run_warm(folder / name, workspaces[name], others, options)))
            print(row(pairs[-1]), flush=True)
            if options.json:
                options.json.write_text(json.dumps([asdict(pair) for pair in pairs]))
        print(f"\n{summary(pairs)}")


if __name__ == "__main__":
    main()
