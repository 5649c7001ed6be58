"""Enters each competition of a folder with autopilot and no hints, and compares the entries with the peers'.

    .venv/bin/python benchmarks/competitions.py FOLDER [--seconds 60] [--only NAME ...] [--keep DIR] [--starter]
        [--peers NAME ... [--peer-python PATH]] [--set-aside NAME ...] [--json FILE] [--plot FILE.svg]
    .venv/bin/python benchmarks/competitions.py --from FILE [--plot FILE.svg]

FOLDER holds judge.py and, for each competition, public/, answers.csv and truth.json. The peers that --peers names run
after autokg, one at a time, with the same time and cores. The others' scores come from FOLDER/peers.tsv.
--from never runs autokg: it prints saved results again and, with FOLDER and --peers, adds those peers to them.
Runs are cold: they have no case at all. With --starter, each has the starter cases of the other competitions.
"""

import argparse
import csv
import json
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import joblib
import peer_task
import peers
import ratio_plot
import standings
from runner import argument_parser, autokg, judged, timed
from standings import US, Contest, Entry, Results

from autokg.base.errors import UserError, reported
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.contest import metrics
from autokg.contest.competition import Competition
from autokg.referee import entry


def enter(competition: Path, workspace: Path, seconds: int, starter: bool = False) -> Contest:
    truth = json.loads((competition / "truth.json").read_text())
    metric = truth["metric"]
    contest = Contest(competition.name, metric, metrics.named(metric).higher_is_better, "unknown", {})
    workspace.mkdir(parents=True)
    try:
        autokg(workspace, "init", competition.name, "--data", competition / "public", "--agent", "autopilot")
        task = json.loads((workspace / "competition.json").read_text())
        contest.kind = standings.kind_of(task)
        ran = autokg(workspace, "run", "--time-limit", f"{seconds}s", codes=(0, 21, 22), starter=starter)
    except RuntimeError as error:
        (workspace / "run.log").write_text(str(error))
        contest.entries[US] = _crashed(str(error))
        return contest
    (workspace / "run.log").write_text(ran.output)
    status = json.loads(autokg(workspace, "status", "--json").output)
    results = [json.loads(path.read_text()) for path in workspace.glob("models/*/result.json")]
    contest.entries[US] = {
        **judged(competition, workspace),
        **status["experiments"],
        "understood": all({**task, "id": task["id_column"]}[name] == value for name, value in truth.items()),
        "cv": status["best_cv"],
        **standard_errors(workspace),
        "starter": starter,
        "wall": ran.seconds,
        "core_seconds": sum(result.get("core_seconds") or 0 for result in results),
    }
    return contest


def standard_errors(folder: Path) -> Entry:
    """Of the test score, and of its distance from the CV. A backtest's is already that of one more window."""
    task, se = Competition.load(Workspace(folder)), entry.last(Workspace(folder)).get("se")
    if not se:
        return {}
    if task.validation.scheme == "time":
        return {"test_se": se, "gap_se": se}
    test_se = se * math.sqrt(task.train_rows / task.test_rows)
    return {"test_se": test_se, "gap_se": math.hypot(se, test_se)}


def enter_peer(peer: str, python: str, competition: Path, folder: Path, results: Results) -> Entry:
    folder.mkdir(parents=True)
    ran = timed([python, peers.__file__, peer, str(competition), str(results.seconds), str(results.cores)], folder)
    (folder / "run.log").write_text(ran.output)
    verdict = _crashed(ran.output) if ran.code else judged(competition, folder, "submission.csv")
    return {**verdict, "wall": ran.seconds}


def _crashed(output: str) -> Entry:
    return {"valid": False, "why": one_line(output.strip().rpartition("\n")[2], 200) or "it died without a word"}


def _recorded(table: Path, rerun: list[str]) -> dict[str, dict[str, Entry]]:
    """The peers' entries for each competition, less those of the peers that run again."""
    entries: dict[str, dict[str, Entry]] = {}
    for row in csv.DictReader(table.read_text().splitlines() if table.exists() else [], delimiter="\t"):
        scores = {name: float(row[name]) for name in ("score", "error")}
        if row["peer"] not in rerun:
            entries.setdefault(row["competition"], {})[row["peer"]] = {"valid": True, **scores}
    return entries


def _options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of the competitions to run")
    parser.add_argument("--set-aside", nargs="+", default=[], help="parts of the names of those to report apart too")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to keep the workspaces")
    parser.add_argument("--starter", action="store_true", help="use the starter cases of the other competitions")
    parser.add_argument("--peers", nargs="+", default=[], choices=peers.PEERS, metavar="NAME", help="%(choices)s")
    parser.add_argument("--peer-python", default=sys.executable, help="the Python that has the peers installed")
    parser.add_argument("--json", type=Path, help="a file in which to save the results as they come")
    parser.add_argument("--from", type=Path, dest="saved", help="a file that --json wrote")
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the error ratios in")
    options = parser.parse_args()
    if not options.folder and (options.peers or not options.saved):
        parser.error("name the FOLDER of competitions")
    if options.plot and options.plot.suffix != ".svg":
        parser.error("--plot needs a name that ends in .svg")
    for file in filter(None, (options.json, options.plot)):
        file.parent.mkdir(parents=True, exist_ok=True)
    options.peers = list(dict.fromkeys(options.peers))
    return options


def _peer_python(options: argparse.Namespace, scratch: Path) -> str:
    """A peer that is not installed should stop the benchmark at once, and not lose every competition."""
    if not (found := shutil.which(options.peer_python)):
        raise UserError(f"there is no Python at {options.peer_python}.", "Check --peer-python.")
    # Resolving the link would leave its virtual environment.
    python = os.path.abspath(found)
    for module in sorted({peers.PEERS[peer][0] for peer in options.peers}):
        if timed([python, "-c", f"import pandas, sklearn, {module}"], scratch).code:
            raise UserError(f"{python} cannot import {module}.", "Install it there, or name another --peer-python.")
    return python


def _saved(file: Path) -> Results:
    try:
        return Results.load(file)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{file} holds no results.", "Name a file that --json wrote.") from None


def _compete(options: argparse.Namespace, scratch: Path) -> Results:
    """Prints each competition's row, and saves it, as soon as it is known."""
    folder, kept = (options.folder or scratch).resolve(), (options.keep or scratch).resolve()
    python, recorded = _peer_python(options, scratch), _recorded(folder / "peers.tsv", options.peers)
    if options.saved:
        results = _saved(options.saved)
        names = [one.name for one in results.contests]
        results.recorded = [peer for peer in results.recorded if peer not in options.peers]
    else:
        results = Results(options.seconds, joblib.cpu_count(), [], sorted(set().union(*recorded.values())))
        names = sorted(path.parent.name for path in folder.glob("*/truth.json"))
    results.peers = sorted({*results.peers, *results.recorded, *options.peers})
    if not (names := [name for name in names if standings.is_named(name, options.only)]):
        raise UserError(f"found no competition in {options.saved or folder}.", "Check that path, and --only.")
    if not options.saved and (taken := [name for name in names if (kept / name).exists()]):
        raise UserError(f"{kept / taken[0]} exists.", "Name an empty folder with --keep.")

    print(standings.head(results), flush=True)
    contests, shown = {one.name: one for one in results.contests}, []
    for name in names:
        if not (contest := contests.get(name)):
            contest = enter(folder / name, kept / name, results.seconds, options.starter)
            contest.entries |= recorded.get(name, {})
            results.contests.append(contest)
        for peer in (peer for peer in options.peers if peer_task.suits(peer, folder / name)):
            contest.entries[peer] = enter_peer(peer, python, folder / name, kept / peer / name, results)
        if options.json:
            results.save(options.json)
        print(standings.row(results, contest), flush=True)
        shown.append(contest)
    results.contests = shown
    return results


def main() -> None:
    options = _options()
    with reported(), tempfile.TemporaryDirectory() as scratch:
        results = _compete(options, Path(scratch))
        print(f"\n{standings.summary(results, options.set_aside)}")
        is_warm = any(one.entries[US].get("starter") for one in results.contests)
        print(
            "\nMemory: "
            + ("the starter cases of the other competitions." if is_warm else "none, so each run was cold.")
        )
        if options.plot:
            ratio_plot.save(results, options.plot)


if __name__ == "__main__":
    main()
