"""Adds an external table to the training rows, and removes one."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, listing
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.experiments import seal
from autokg.experiments.folder import ExperimentFolder, ids

if TYPE_CHECKING:
    import pandas as pd

_NAME = re.compile(r"\w[\w-]{0,59}")


def tables(workspace: Workspace) -> list[Json]:
    """Each added table, with whether new experiments train on it and how many have."""
    listed = added_tables.listed(workspace)
    fitting, users = (
        {table["name"] for table in added_tables.fitting(workspace, listed)},
        _experiments_by_table(workspace) if listed else {},
    )
    return [
        {**table, "in_use": table["name"] in fitting, "experiments": users.get(_file(workspace, table), [])}
        for table in listed
    ]


def add(workspace: Workspace, file: Path, name: str | None, columns: list[str], labels: list[str]) -> Json:
    """Adding a file again, as with other flags, replaces it."""
    # Listing the tables should not wait for pandas.
    from autokg.contest.dataset import Dataset
    from autokg.contest.external import matching
    from autokg.contest.reading.tables import read_packed

    if not file.is_file():
        raise UserError(f"{file} is no file.", "Give a table with the inputs and the target, such as a CSV file.")
    name = name or re.sub(r"[^\w-]+", "_", file.name.partition(".")[0]).strip("-_")[:60] or "table"
    if not _NAME.fullmatch(name):
        raise UserError(f"--name {name} cannot be a file's name.", "Use up to 60 letters, digits, _ and -.")
    competition = Competition.load(workspace)
    if competition.is_known and competition.traits.form == "opaque":
        raise UserError(
            "rows can be added only where the labels are numbers or classes.",
            "Put the file in data/external/, where experiments can read it with task.table or task.path.",
        )
    matched = matching.match(Dataset.load(workspace, competition), read_packed(file), file.name, columns, labels)
    content = _packed(matched.cells)
    table = {
        "name": name, "digest": added_tables.digest(content), "rows": len(matched.cells),
        "purpose": added_tables.purpose(competition), "file": file.name, "file_digest": (seal.of_file(file) or "")[:12],
        **{fact: value for fact, value in vars(matched).items() if fact != "cells"},
    }  # fmt: skip
    table["warnings"] += _warnings(workspace, competition, file, table)
    with statefile.locked(workspace.lock("added")):
        listed = added_tables.listed(workspace)
        _require_unique(table, [other for other in listed if other["purpose"] == table["purpose"]])
        if not (path := _file(workspace, table)).is_file() or path.read_bytes() != content:
            with statefile.replacing(path) as draft:
                draft.write_bytes(content)
        _save(workspace, [*(other for other in listed if other["name"] != name), table])
    return table


def remove(workspace: Workspace, name: str) -> Json:
    with statefile.locked(workspace.lock("added")):
        listed = tables(workspace)
        table = next((one for key in ("name", "file") for one in listed if one[key] == name), None)
        if table is None:
            names = listing([one["name"] for one in listed], 12)
            raise UserError(f"no table called {name} has been added.", f"They are: {names}." if names else "")
        _save(workspace, [other for other in added_tables.listed(workspace) if other["name"] != table["name"]])
    return {**table, "in_use": False}


def _packed(cells: "pd.DataFrame") -> bytes:
    """Parquet of plain strings without pandas metadata, so that an export's older libraries read it alike."""
    import pyarrow as pa
    import pyarrow.parquet

    arrow = pa.table({name: pa.array(column, pa.large_string()) for name, column in cells.items()})
    pyarrow.parquet.write_table(arrow, packed := io.BytesIO())
    return packed.getvalue()


def _warnings(workspace: Workspace, competition: Competition, file: Path, table: Json) -> list[str]:
    found, validation = [], competition.validation
    if validation.scheme == "grouped" and validation.column in table["missing"]:
        found.append(f"it has no {validation.column}, so rows of a validated group cannot be told and left out.")
    if table["duplicates"] and file.resolve().is_relative_to(workspace.raw.parent.resolve()):
        found.append(
            f"{file.name} itself still has the labels of {counted(table['duplicates'], 'train row')}. "
            "An experiment that reads it gets a false score."
        )
    return found


def _require_unique(table: Json, others: list[Json]) -> None:
    for other in others:
        is_same = any(other[key] == table[key] for key in ("digest", "file_digest"))
        if is_same and other["name"] != table["name"]:
            raise UserError(
                f"these rows have been added already, as {other['name']}.",
                f"To add them anew, give --name {other['name']}.",
            )
        if not is_same and other["name"].casefold() == table["name"].casefold():
            raise UserError(
                f"another table has been added as {other['name']}.",
                f"Give this one a --name, or first `autokg data remove {other['name']}`.",
            )


def _save(workspace: Workspace, listed: list[Json]) -> None:
    """A removed table's file stays while any experiment lists it, for that experiment's audit and export."""
    before = added_tables.listed(workspace)
    added_tables.save(workspace, listed)
    if dropped := {_file(workspace, table) for table in before} - {_file(workspace, table) for table in listed}:
        for path in dropped - _experiments_by_table(workspace).keys():
            path.unlink(missing_ok=True)


def _experiments_by_table(workspace: Workspace) -> dict[Path, list[str]]:
    users: dict[Path, list[str]] = {}
    for identity in ids(workspace.models):
        with suppress(UserError):
            for table in ExperimentFolder.of(workspace, identity).record().added_tables:
                users.setdefault(_file(workspace, table), []).append(identity)
    return users


def _file(workspace: Workspace, table: Json) -> Path:
    return added_tables.path(workspace.external, table)
