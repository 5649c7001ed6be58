"""Enters each competition of a folder with autopilot and no hints, and compares the entries with the peers'.

    .venv/bin/python benchmarks/competitions.py FOLDER [--seconds 60] [--only NAME ...] [--keep DIR]

FOLDER holds judge.py, peers.tsv and, for each competition, public/, answers.csv and truth.json.
"""

import argparse
import csv
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from runner import autokg, judged


def enter(competition: Path, workspace: Path, seconds: int) -> dict[str, Any]:
    workspace.mkdir(parents=True)
    autokg(workspace, "init", competition.name, "--data", competition / "public", "--agent", "autopilot")
    ran = autokg(workspace, "run", "--time-limit", f"{seconds}s", codes=(0, 21, 22))
    (workspace / "run.log").write_text(ran.output)
    verdict = judged(competition, workspace)
    task, truth = (
        json.loads(path.read_text()) for path in (workspace / "competition.json", competition / "truth.json")
    )
    task["id"] = task["id_column"]
    status = json.loads(autokg(workspace, "status", "--json").output)
    understood = all(task[name] == value for name, value in truth.items())
    return {**verdict, "understood": understood, "wall": ran.seconds, "cv": status["best_cv"], **status["experiments"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of the competitions to run")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to keep the workspaces")
    options = parser.parse_args()
    folder = options.folder.resolve()
    peers: dict[str, dict[str, float]] = {}
    with (folder / "peers.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            peers.setdefault(row["competition"], {})[row["peer"]] = float(row["error"])
    names = sorted(path.parent.name for path in folder.glob("*/truth.json"))

    print("| competition | metric | CV | test score | error ÷ LightGBM's | error ÷ best peer's | scored | seconds |")
    print("|---|---|---|---|---|---|---|---|")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in names if any(part in name for part in options.only)):
            result = enter(folder / name, (options.keep or Path(scratch)).resolve() / name, options.seconds)
            results.append(result)
            if not result["valid"]:
                print(f"| {name} | invalid: {result['why']} |")
                continue
            if rivals := peers.get(name):
                result["ratios"] = [result["error"] / rivals["lightgbm"], result["error"] / min(rivals.values())]
            ratios = " | ".join([f"{ratio:.3f}" for ratio in result.get("ratios", [])] or ["", ""])
            scores = f"{result['metric']} | {result['cv']:.5g} | {result['score']:.5g}"
            print(f"| {name} | {scores} | {ratios} | {result.get('scored', 0)} | {result['wall']:.1f} |", flush=True)
    _sum_up(results, options.seconds)


def _sum_up(results: list[dict[str, Any]], seconds: int) -> None:
    valid, understood, failed = (sum(row.get(key, 0) for row in results) for key in ("valid", "understood", "failed"))
    print(f"\nOf {len(results)}: {valid} valid, {understood} inferred as in truth.json. Failed experiments: {failed}.")
    shares = [row["wall"] / seconds for row in results]
    print(f"Runs took from {min(shares):.1%} to {max(shares):.1%} of the time limit.")
    for place, peer in enumerate(("plain LightGBM", "the best peer")):
        if ratios := [row["ratios"][place] for row in results if "ratios" in row]:
            wins, mean = sum(ratio < 1 for ratio in ratios), statistics.geometric_mean(ratios)
            print(f"Against {peer}: {wins} wins of {len(ratios)}, and a geometric mean error ratio of {mean:.3f}.")


if __name__ == "__main__":
    main()
