"""A leave-one-competition-out ablation of autopilot's memory.

    .venv/bin/python benchmarks/competitions.py FOLDER --keep EXPERIENCE
    .venv/bin/python benchmarks/memory.py FOLDER EXPERIENCE [--seconds 20] [--seeds 3]

The first command builds a workspace and a case base for each competition. For each seed, the second runs each
competition cold, and then warm with the cases of all the others.
"""

import contextlib
import io
import shutil
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from runner import AUTOKG_HOME, argument_parser, autokg, judged

from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from cbr import cli


@dataclass
class Run:
    error: float
    # Each scored experiment's CV, signed so that higher is better, and the cumulative seconds.
    steps: list[tuple[float, float]]
    failed: int

    def reach(self, score: float) -> tuple[int, float] | None:
        """The experiments and seconds that it needed for this score."""
        return next(((n, seconds) for n, (cv, seconds) in enumerate(self.steps, 1) if cv >= score - 1e-12), None)


def cases(home: Path, *arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*map(str, arguments), "--home", str(home)]):
            raise RuntimeError(f"cbr {arguments[0]} failed")


def play(competition: Path, prepared: Path, workspace: Path, seconds: int, archives: list[Path]) -> Run:
    shutil.copytree(prepared, workspace)
    for archive in archives:
        cases(workspace / AUTOKG_HOME, "import", archive)
    autokg(workspace, "run", "--time-limit", f"{seconds}s", codes=(0, 21, 22))
    sign, rows = Competition.load(Workspace(workspace)).scoring.sign, ledger.rows(Workspace(workspace))
    scored = [row for row in rows if row.status == "scored"]
    steps = [(sign * row.score, sum(one.seconds or 0 for one in scored[:n])) for n, row in enumerate(scored, 1)]
    run = Run(judged(competition, workspace)["error"], steps, sum(row.status == "failed" for row in rows))
    shutil.rmtree(workspace)
    return run


def report(name: str, pairs: list[tuple[Run, Run]]) -> None:
    """Experiments and seconds are summed over the pairs in which the warm run reached the cold run's best."""
    bests = [max(cv for cv, _ in cold.steps) for cold, _ in pairs]
    needs = [(cold.reach(best), warm.reach(best)) for (cold, warm), best in zip(pairs, bests, strict=True)]
    reached = [(cold, warm) for cold, warm in needs if cold and warm]
    counts, seconds = ([sum(pair[side][what] for pair in reached) for side in (0, 1)] for what in (0, 1))
    error = statistics.geometric_mean(warm.error / cold.error for cold, warm in pairs)
    failed = [
        f"{sum(run.failed for run in runs)} of {sum(run.failed + len(run.steps) for run in runs)}"
        for runs in zip(*pairs, strict=True)
    ]
    print(
        f"| {name} | {error:.3f} | {len(reached)} of {len(pairs)} | {counts[0]} → {counts[1]} "
        f"| {seconds[0]:.0f} → {seconds[1]:.0f} | {' → '.join(failed)} |",
        flush=True,
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("experience", type=Path)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    competitions = sorted(path.parent for path in options.folder.resolve().glob("*/truth.json"))
    print("| competition | test error, warm ÷ cold | reached cold's best | experiments to it | seconds | failed |")
    print("|---|---|---|---|---|---|")
    everything = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for competition in competitions:
            cases(options.experience / competition.name / AUTOKG_HOME, "export", scratch / f"{competition.name}.zip")
        for competition in competitions:
            others = [scratch / f"{other.name}.zip" for other in competitions if other != competition]
            pairs = []
            for seed in range(1, options.seeds + 1):
                prepared = scratch / "prepared"
                prepared.mkdir()
                data = competition / "public"
                autokg(prepared, "init", competition.name, "--data", data, "--agent", "autopilot", "--seed", seed)
                cold, warm = (
                    play(competition, prepared, scratch / "run", options.seconds, known) for known in ([], others)
                )
                pairs += [(cold, warm)] if cold.steps else []
                shutil.rmtree(prepared)
            if pairs:
                report(competition.name, pairs)
            everything += pairs
    report("**all**", everything)


if __name__ == "__main__":
    main()
