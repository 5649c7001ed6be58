"""The invariants that a `scripted.py` workspace must satisfy after any run. They are checked without autokg's code."""

import csv
import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from runner import AUTOKG_HOME

_CASES = "memory/cases/*.py"


@dataclass
class Expected:
    rounds: int
    # What autokg has acknowledged or shown: comments, and scores by experiment.
    comments: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)

    def note_scores(self, folder: Path) -> None:
        for path in (*folder.glob("models/[0-9]*/result.json"), *folder.glob(".notes/seen.*.json")):
            if (result := _read(path))["status"] == "scored":
                self.scores.setdefault(result["id"], result["cv"])


def violations(folder: Path, expected: Expected) -> list[str]:
    """The violations. Each begins with the name of its check."""
    return [f"{name}: {fault}" for name, check in _CHECKS.items() for fault in check(folder, expected)]


def unproven(folder: Path, expected: Expected) -> list[str]:
    """Mutation test: corrupt copies of a valid workspace, and name each check that misses its corruption."""
    missed = []
    for number, (name, corrupt) in enumerate(_CORRUPTIONS):
        copy = Path(shutil.copytree(folder, folder.with_name(f"{folder.name}-corrupt-{number}"), symlinks=True))
        corrupt(copy)
        if not any(fault.startswith(name) for fault in violations(copy, expected)):
            missed.append(f"the check of {name} missed corruption {number}")
        shutil.rmtree(copy)
    return missed


def _experiments(folder: Path, expected: Expected) -> Iterator[str]:
    results = {path.parent.name: _read(path) for path in folder.glob("models/[0-9]*/result.json")}
    for identity, cv in expected.scores.items():
        if results.get(identity, {}).get("cv") != cv or results[identity]["status"] != "scored":
            yield f"{identity} had scored {cv}, and is now {results.get(identity, {}).get('error', 'gone')}"
    if unfinished := {path.name for path in folder.glob("models/[0-9]*")} - results.keys():
        yield f"{sorted(unfinished)} never ended"
    scored_in = {result["round"] for result in results.values() if result["status"] == "scored"}
    if bare := set(range(expected.rounds + 1)) - scored_in:
        yield f"the rounds {sorted(bare)} have no score"


def _comments(folder: Path, expected: Expected) -> Iterator[str]:
    comments = _read(folder / "master_comments.json")["comments"]
    yield from (f"{text!r} is lost" for text in set(expected.comments) - {one["text"] for one in comments})
    yield from _duplicates(one[name] for one in comments for name in ("id", "text"))


def _cases(folder: Path, expected: Expected) -> Iterator[str]:
    sources = [path.read_text() for path in (folder / AUTOKG_HOME).glob(_CASES)]
    yield from _duplicates(sources) if sources else ["there are none"]
    if missed := expected.scores.keys() - _read(folder / ".autokg/retained.json")["keys"].keys():
        yield f"{sorted(missed)} never reached the gates"


def _submissions(folder: Path, expected: Expected) -> Iterator[str]:
    rows = _read(folder / "leaderboard.json")["submissions"]
    yield from _duplicates(row[name] for row in rows for name in ("number", "key")) if rows else ["there are none"]
    for row in rows:
        if row["status"] != "scored" or _digest(folder / row["file"]) != row["sha256"]:
            yield f"number {row['number']} is {row['status']}, or its file has changed"
    claims = {key for path in (folder / AUTOKG_HOME).glob("quota/*.json") for key in _read(path)["claims"]}
    if wasted := claims - {row["key"] for row in rows}:
        yield f"{len(wasted)} of the day's slots went on nothing"


def _entry(folder: Path, expected: Expected) -> Iterator[str]:
    entry, truth = _read(folder / ".autokg/entry.json"), _column(folder / "data/raw/train.csv")

    def blended(name: str) -> Any:
        shares = entry["weights"].items()
        mixed = sum(weight * np.load(folder / "models" / one / name).astype(float) for one, weight in shares)
        return np.clip(mixed, *entry.get("calibration", {}).get("range", (-np.inf, np.inf)))

    if not all((folder / "models" / one).exists() for one in entry["weights"]):
        yield "a member is gone"
        return
    if not np.allclose(_column(folder / "submissions/best.csv"), blended("test.npy").ravel(), atol=1e-4):
        yield "best.csv is not the blend that is recorded"
    errors = blended("oof.npy").reshape(-1, len(truth)) - truth
    recomputed = np.sqrt((errors**2).mean(axis=1)).mean()
    # A blend's recorded score is cross-fitted, so it differs a little from the score of its final weights.
    if abs(recomputed / entry["cv"] - 1) > (0.03 if len(entry["weights"]) > 1 else 1e-4):
        yield f"its score is recorded as {entry['cv']}, and works out as {recomputed}"
    # On few rows a blend is preferred to an experiment that leads within noise.
    if entry["cv"] > min(expected.scores.values()) * 1.0001 + entry["se"] * (len(entry["weights"]) > 1):
        yield f"its score, {entry['cv']}, is behind an experiment's"


def _rounds(folder: Path, expected: Expected) -> Iterator[str]:
    numbers = [line["round"] for line in _read(folder / ".autokg/round_state.json")["history"]]
    if numbers[-1000:] != list(range(expected.rounds + 1))[-1000:]:
        yield f"the history has the rounds {numbers}"


def _duplicates(things: Iterable[object]) -> list[str]:
    return [f"{thing!r:.60} is there {times} times" for thing, times in Counter(things).items() if times > 1]


def _column(path: Path) -> np.ndarray:
    with path.open() as file:
        return np.array([float(row["y"]) for row in csv.DictReader(file)])


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _edit(name: str, key: str, change: Callable[[Any], object]) -> Callable[[Path], object]:
    return lambda folder: (folder / name).write_text(
        json.dumps((old := _read(folder / name)) | {key: change(old[key])})
    )


_CHECKS = {"experiments": _experiments, "comments": _comments, "cases": _cases, "submissions": _submissions,
           "entry": _entry, "rounds": _rounds}  # fmt: skip
_CORRUPTIONS: list[tuple[str, Callable[[Path], object]]] = [
    ("experiments", lambda folder: shutil.rmtree(max(folder.glob("models/0*")))),
    ("comments", _edit("master_comments.json", "comments", lambda comments: comments[1:])),
    ("cases", lambda folder: shutil.copy(case := min((folder / AUTOKG_HOME).glob(_CASES)), case.with_stem("twin"))),
    ("submissions", _edit("leaderboard.json", "submissions", lambda rows: rows * 2)),
    ("entry", _edit(".autokg/entry.json", "cv", lambda cv: cv * 0.9)),
    ("entry", lambda folder: (best := folder / "submissions/best.csv").write_text(best.read_text().replace(",-", ","))),
    ("rounds", _edit(".autokg/round_state.json", "history", lambda lines: lines + lines[-1:])),
]
