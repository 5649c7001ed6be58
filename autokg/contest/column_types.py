"""Gives each column of the train table its type."""

from autokg.contest import columns
from autokg.contest.competition import Competition
from autokg.contest.dataset import joined
from autokg.contest.media import FileIndex
from autokg.contest.sources import Sources
from autokg.contest.tables import required


def assign(competition: Competition, tables: Sources, index: FileIndex) -> None:
    told = {required(name, tables.train, "--type"): kind for name, kind in competition.overrides.types.items()}
    for name in tables.train.columns:
        is_input = name in tables.test.columns
        if name in competition.targets or (name.startswith("Unnamed: ") and name != competition.id_column):
            continue
        kind, formats = columns.infer(name, joined(tables, name) if is_input else tables.train[name], index)
        kind = told.get(name, kind)
        if name == competition.id_column and not (is_input and (kind in ("date", "file") or name in told)):
            continue
        (competition.columns if is_input else competition.train_only)[name] = kind
        if kind == "date" and formats:
            competition.date_formats[name] = formats[0]
            if any(other[:2] != formats[0][:2] for other in formats):
                competition.warnings.append(
                    f"{name} can be read day first or month first, and was read as {formats[0]}. "
                    "If that is wrong, change date_formats in competition.json."
                )
