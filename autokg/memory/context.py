"""What a case keeps of its competition: the traits of the data, the task file, and the names that bind code to it."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import cbr
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import exploration

_MOST_FILES = 500
_TABLES = (".csv", ".tsv", ".parquet", ".feather", ".xlsx")


def of(workspace: Workspace, competition: Competition) -> cbr.Context:
    columns = [competition.id_column, *competition.targets, *competition.columns, *competition.train_only]
    # An experiment may name a file without its suffix, and uses these two words for its own arguments.
    files = {name for path in _files(workspace) for name in (path.name, path.stem)} - {"train", "test"}
    task_file = competition.task_file.source if competition.task_file else None
    return cbr.Context(traits(workspace, competition), task_file, [*columns, *competition.dropped], sorted(files))


def traits(workspace: Workspace, competition: Competition) -> list[str]:
    """What decides which methods work, beyond the kind, the rows and the column types that a case's problem has."""
    main = {Path(name).name for name in vars(competition.files).values() if name}
    found = {
        "few rows for each column": competition.train_rows < 30 * len(competition.columns),
        "several targets": len(competition.targets) > 1 and not competition.is_one_hot,
        "many classes": len(competition.classes) > 10,
        "ordered classes": competition.scoring.ordinal,
        "rows in groups": competition.validation.scheme == "grouped",
        "test rows in the future": competition.validation.scheme == "time",
        "weighted rows": competition.weight is not None,
        "numbers that are codes": "code" in competition.columns.values(),
        "side tables": any(path.suffix in _TABLES and path.name not in main for path in _files(workspace)),
    }
    # Figures that are missing or damaged only leave their traits out.
    with suppress(LookupError, TypeError, ValueError):
        found |= _measured(exploration.read(workspace, competition) or {}, competition)
    return [trait for trait, holds in found.items() if holds]


def _measured(figures: Json, competition: Competition) -> dict[str, bool]:
    columns, shares = figures["columns"], figures["targets"][0]["train"] if figures["targets"] else []
    signals = sorted(column["signal"] for column in columns)
    is_continuous = competition.kind == "regression"
    return {
        "many missing values": any(column["missing"] > 0.15 for column in columns),
        "shift between train and test": any(one["shift"] > 0.1 and one["type"] != "date" for one in columns),
        "a strong single column": signals[-1] > 0.3,
        "only weak columns": signals[-1] < 0.05,
        "mostly uninformative columns": signals[len(signals) * 2 // 3] < 0.002,
        "imbalanced classes": not is_continuous and min(shares, default=1) < 0.2 / max(2, len(shares)),
        "a skewed target": is_continuous and sum(shares[: len(shares) // 3]) > 0.6,
    }


def _files(workspace: Workspace) -> list[Path]:
    return [path for folder in (workspace.raw, workspace.external) for path in islice(folder.glob("*"), _MOST_FILES)]
