"""The outside tables whose rows train, kept in data/external/added/. Importing this needs no pandas.

A table's file is named by its content and never changes, so an experiment that lists it always gets the same rows.
"""

import hashlib
import json
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

FOLDER = "added"


def path(external: Path, table: Json) -> Path:
    return external / FOLDER / f"{table['name']}-{table['digest']}.parquet"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def content(external: Path, table: Json) -> bytes:
    file = path(external, table)
    if not file.is_file() or digest(found := file.read_bytes()) != table["digest"]:
        raise UserError(
            f"the added table {table['name']} is missing or has changed (data/external/{FOLDER}/{file.name}).",
            "Restore that file, or add the table again with `autokg data add`.",
        )
    return found


def listed(workspace: Workspace) -> list[Json]:
    return statefile.read(_index(workspace), {}).get("tables", [])


def purpose(competition: Competition) -> str:
    """Stands for what a table was matched with. After a change of that, its labels or its duplicates may be others."""
    task = [competition.data_hash, competition.kind, competition.targets, competition.classes]
    return digest(json.dumps(task).encode())


def fitting(workspace: Workspace, tables: list[Json]) -> list[Json]:
    """Those that were added for today's data and targets, as a request lists them."""
    wanted = purpose(Competition.load(workspace)) if tables else None
    fields = ("name", "digest", "rows", "purpose")
    return [{name: table[name] for name in fields} for table in tables if table["purpose"] == wanted]


def save(workspace: Workspace, tables: list[Json]) -> None:
    """The caller holds the lock called `added`."""
    statefile.write(_index(workspace), {"tables": tables})


def _index(workspace: Workspace) -> Path:
    return workspace.external / FOLDER / "tables.json"
