"""Moves that use side tables. Their join keys are detected once, and kept in .autokg/links.json."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from autokg.agents.autopilot.moves import BASELINE
from autokg.agents.autopilot.recipe import Move, TaskProfile
from autokg.base import statefile
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.text import listing, one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables

NAME = "side_tables"

# The first is preferred, where a table comes in several forms.
_SUFFIXES = (".parquet", ".pq", ".feather", ".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".xlsx")
# A folder with more has a file for each row, and is no place for side tables.
_MOST_ENTRIES = 100
_MOST_TABLES = 30
_DEEPEST = 3


def trial(
    workspace: Workspace, competition: Competition, saved: dict[str, Move], *, external: bool = True
) -> Move | None:
    """The baseline plus every table that joins, so that its gain measures the tables alone."""
    profile = TaskProfile(competition)
    links = _links(workspace, competition, external) if BASELINE.suits(profile) and not profile.many_classes else []
    if not links:
        return None
    features = (*map(_step, links), *BASELINE.features)
    is_first = NAME not in saved or saved[NAME].features == features
    name = NAME if is_first else f"{NAME}_{zlib.crc32(repr(features).encode()):08x}"
    hypothesis = "The other tables know more about each row's keys than train does."
    return replace(BASELINE, name=name, hypothesis=hypothesis, features=features, parent=BASELINE.name, gain=50, cost=2)


def with_tables(move: Move, tables: Move) -> Move:
    """Prepends the Aggregates steps of `tables` to a move that starts with TableFeatures."""
    if not move.features[0].startswith("TableFeatures("):
        return move
    return replace(move, features=(*tables.features[: -len(BASELINE.features)], *move.features))


def _step(link: Json) -> str:
    def spelled(value: object) -> str:
        return json.dumps(value[0] if isinstance(value, list) and len(value) == 1 else value, ensure_ascii=False)

    on = list(link["on"]) if all(ours == theirs for ours, theirs in link["on"].items()) else link["on"]
    via = ", via=({}, {})".format(*map(spelled, link["via"])) if "via" in link else ""
    return f"Aggregates(task, {spelled(link['table'])}, on={spelled(on)}{via})"


def _links(workspace: Workspace, competition: Competition, external: bool) -> list[Json]:
    paths = _candidates(workspace, competition, external)
    if not paths:
        return []
    files = [[name, path.stat().st_size, path.stat().st_mtime_ns] for name, path in paths.items()]
    basis = [competition.data_hash, competition.id_column, competition.targets, competition.columns, files]
    kept = workspace.state / "links.json"
    with suppress(UserError, KeyError, TypeError, AttributeError, IndexError):
        if (known := statefile.read(kept))["basis"] == basis and all(map(_step, known["links"])):
            return known["links"]
    # Most competitions have no other tables, and autopilot then starts without pandas.
    from autokg.agents.autopilot import links
    from autokg.contest.dataset import Dataset

    found = []
    try:
        found = links.find(Dataset.load(workspace, competition), paths)
    except Exception as error:  # Whatever is in those files, the other moves must still be made.
        print(f"Leaving out {listing(paths)}: {one_line(describe(error))}")
    statefile.write(kept, {"basis": basis, "links": found})
    return found


def _candidates(workspace: Workspace, competition: Competition, external: bool) -> dict[str, Path]:
    """Table files by the name that `task.table` takes, without train, test and copies in other formats."""
    files = competition.files
    own = (files.train, files.test, files.sample, files.labels, *competition.lag_files)
    taken = {Path(name).with_suffix("") for name in own if name}
    found = {}
    for root in (competition.data_folder(workspace.raw), *[workspace.external] * external):
        for path in sorted(_tables(root, _DEEPEST), key=lambda path: (_SUFFIXES.index(path.suffix.lower()), path)):
            name = path.relative_to(root)
            if competition.task_file and name.parts[0] == "inputs":
                # Each of those is one item's own file.
                continue
            if name.with_suffix("") not in taken and path.parent != workspace.external / added_tables.FOLDER:
                taken.add(name.with_suffix(""))
                found[name.as_posix()] = path
    return dict(sorted(found.items())[:_MOST_TABLES])


def _tables(folder: Path, depth: int) -> Iterator[Path]:
    entries = []
    with suppress(OSError), os.scandir(folder) as listed:
        entries = list(islice(listed, _MOST_ENTRIES + 1))
    for entry in entries if len(entries) <= _MOST_ENTRIES else []:
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and depth > 1:
            yield from _tables(Path(entry), depth - 1)
        elif entry.is_file() and Path(entry).suffix.lower() in _SUFFIXES:
            yield Path(entry)
