"""Rebuilds the starter cases that come with autokg, from cold runs of autopilot on the practice competitions.

    .venv/bin/python benchmarks/starter_cases.py FOLDER [--workspaces DIR] [--seconds 120] [--only NAME ...]
    .venv/bin/python benchmarks/starter_cases.py --workspaces DIR [--leave-out NAME ...] [--out DIR]

FOLDER is as for competitions.py. DIR holds a workspace for each competition, as `competitions.py --keep` leaves them.
Those are only read. With FOLDER, the ones that are missing are run first. The competitions that are set aside are
never taken. Without --only, the files of all other competitions are removed from the output folder.
"""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from competitions import enter
from runner import argument_parser
from standings import is_named

import cbr
from autokg import memory
from autokg.base.errors import UserError, reported
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from cbr import starter
from cbr.cases import Solution
from cbr.reader import WINNING_SHARE

# They are only reported on, and so nothing that ships may learn from them.
SET_ASIDE = (
    "demand-forecasting-kernels-only", "playground-series-s3e12", "playground-series-s3e2", "playground-series-s3e7",
    "spooky-author-identification", "telstra-recruiting-network",
)  # fmt: skip
# The number of a tuning trial, which means nothing in another run.
_TRIAL = re.compile(r"_\d+(?=_|$)")


def cold_workspaces(folder: Path | None, kept: Path, names: list[str], seconds: int) -> dict[str, Workspace]:
    """The workspaces in `kept` that have results, after a run of each competition of `folder` that had none."""
    found = {}
    for name in names:
        if folder and not (kept / name).exists():
            enter(folder.resolve() / name, kept.resolve() / name, seconds)
        workspace = Workspace(kept.resolve() / name)
        if workspace.competition.exists() and sum(row.status == "scored" for row in ledger.rows(workspace)) > 1:
            found[name] = workspace
        else:
            print(f"{name} is left out: {workspace.root} has fewer than two scored experiments.")
    return found


def names_in(folder: Path | None, kept: Path) -> list[str]:
    paths = folder.glob("*/truth.json") if folder else kept.glob("*/competition.json")
    return sorted(path.parent.name for path in paths)


def is_cold(workspace: Workspace) -> bool:
    return not any(ledger.record(workspace, row.id).case for row in ledger.rows(workspace))


def remember(base: cbr.Memory, workspace: Workspace) -> None:
    competition = Competition.load(workspace)
    base.retain_all(memory.problem(competition), memory.experiments(workspace, competition))


def harvest(workspace: Workspace) -> list[tuple[cbr.Case, str]]:
    """The entry's members, and the rank of each other move, which is evidence too."""
    with tempfile.TemporaryDirectory() as home:
        base = cbr.Memory(Path(home))
        remember(base, workspace)
        cases = [base.find(case.id) for case in base.cases() if case.author == "autopilot"]
    cases.sort(key=lambda one: one[0].experiment)
    kept = [one for one in cases if _has_won(one[0]) or not _TRIAL.search(one[0].solution.name)]
    return [_without_data(case, code) for case, code in kept]


def _has_won(case: cbr.Case) -> bool:
    return (case.figures.share or 0) >= WINNING_SHARE


def _without_data(case: cbr.Case, code: str) -> tuple[cbr.Case, str]:
    """Nothing is kept that names a column or a file."""
    solution, figures = case.solution, case.figures
    rounded = {name: value and float(f"{value:.4g}") for name, value in vars(figures).items()}
    name = _TRIAL.sub("_tuned", solution.name)
    bare = replace(
        case, solution=Solution(name, solution.model, [], []), figures=replace(figures, **rounded), hypothesis="",
        lesson="", adapted_from=None, modules={}, task_file=None, bound_to=None,
    )  # fmt: skip
    if not _has_won(case):
        return bare, ""
    bare.solution.techniques = solution.techniques
    bare.solution.settings = {
        part: one for part, one in solution.settings.items() if part in solution.model.split(" + ")
    }
    bare.lesson = _lesson(case)
    if case.bound_to:
        return bare, ""
    bare.solution.features = solution.features
    return replace(bare, hypothesis=case.hypothesis), code


def _lesson(case: cbr.Case) -> str:
    standing, solution = case.figures.standing or 0, case.solution
    method = (
        f"{solution.model} on {listing(solution.features, 12)}"
        if solution.features and not case.bound_to
        else solution.model
    )
    if standing == 1:
        verdict = "was the best single model"
    elif standing >= 0.5:
        verdict = f"beat {standing:.0%} of the other models"
    else:
        verdict = "was weak alone, but helped the better models"
    return f"{method} {verdict}, and had {case.figures.share:.0%} of the entry."


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--workspaces", type=Path, metavar="DIR", help="where the cold runs are, or are to be kept")
    parser.add_argument("--seconds", type=int, default=120, help="the length of a run that is missing")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="parts of the names to rebuild")
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="NAME", help="whole names")
    parser.add_argument("--out", type=Path, default=memory.STARTER, metavar="DIR")
    options = parser.parse_args()
    if not options.folder and not options.workspaces:
        parser.error("name the FOLDER of competitions, or --workspaces")
    with reported(), tempfile.TemporaryDirectory() as scratch:
        kept, left_out = options.workspaces or Path(scratch), {*SET_ASIDE, *options.leave_out}
        names = [name for name in names_in(options.folder, kept) if name not in left_out]
        names = [name for name in names if is_named(name, options.only or [""])]
        harvested = {}
        for name, workspace in cold_workspaces(options.folder, kept, names, options.seconds).items():
            if not is_cold(workspace):
                cause = f"{workspace.root} used remembered cases, so its own would carry other competitions' too."
                raise UserError(cause, "Run competitions.py without --starter.")
            if Competition.load(workspace).name not in left_out and (cases := harvest(workspace)):
                harvested[name] = cases
        if not harvested:
            raise UserError(f"found nothing to learn from in {options.folder or kept}.", "Check that path, and --only.")
        options.out.mkdir(parents=True, exist_ok=True)
        for path in [] if options.only else starter.Starter(options.out, warn=lambda _: None).paths():
            path.unlink()
        for name, cases in harvested.items():
            starter.write(options.out / f"{name}.json", cases)
            print(f"{name}: {len(cases)} cases, {sum(_has_won(case) for case, _ in cases)} of them in its entry")


if __name__ == "__main__":
    main()
