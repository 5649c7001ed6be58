"""Finds a file of data/raw or data/external by the name that an experiment gives."""

from pathlib import Path

from autokg.contest.reading import tables
from autokg.contest.reading.media import FileIndex


def find(raw: FileIndex, name: str) -> Path:
    """By its path, its name, or its name without the suffix."""
    external = _external(raw)
    if found := raw.find(name):
        return raw.folder / (name if name in found else found[0])
    for folder in (raw.folder, external.folder):
        if (folder / name).exists():
            return folder / name
    if external.folder.is_dir() and (found := external.find(name)):
        return external.folder / found[0]
    raise FileNotFoundError(f"no file called {name!r} in data/raw or data/external")


def find_table(raw: FileIndex, name: str) -> Path | None:
    paths = (one.folder / found for one in (raw, _external(raw)) if one.folder.is_dir() for found in one.find(name))
    return next(filter(is_table, paths), None)


def is_table(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(tables.SUFFIXES)


def _external(raw: FileIndex) -> FileIndex:
    return FileIndex(raw.folder.with_name("external"))
