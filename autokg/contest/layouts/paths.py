"""The files that a table's cells name, and the other files that a task file shares."""

import os
from collections.abc import Iterable
from pathlib import PurePosixPath

import pandas as pd

from autokg.contest.inference import overview
from autokg.contest.items import folder
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill
from autokg.contest.reading import columns, tables
from autokg.contest.reading.media import FileIndex, normalised

_MOST_SHARED = 30
_RESERVED = (folder.TRAIN, folder.TEST, folder.INPUTS)


def resolved(index: FileIndex, names: pd.Series, side: str) -> pd.Series:
    """The path of each name's file. Of several, that of the `side`, which is train or test."""
    other = "train" if side == "test" else "test"

    def choose(name: str) -> str | None:
        found = index.find(name)
        return min(found, key=lambda path: (side not in path.lower(), other in path.lower()), default=None)

    return tables.as_text(names).map(choose)


def lookup(index: FileIndex, names: pd.Series, side: str) -> Code:
    """The source of a dictionary from such names to their Paths."""
    names = tables.as_text(names).drop_duplicates()
    found = resolved(index, names, side).dropna()
    name, path = names[found.index[0]], PurePosixPath(found.iloc[0])
    suffixes = {PurePosixPath(one).suffix for one in found}
    pattern = "*" + (suffix if len(suffixes) == 1 and (suffix := suffixes.pop())[1:].isalnum() else ".*")
    if name in (path.stem, path.name):
        top = os.path.commonpath([*{os.path.dirname(one) for one in found}])
        key = Code("path.stem" if name == path.stem else "path.name")
    else:
        top = str(path).removesuffix(normalised(name)).rstrip("/")
        key = fill("path.relative_to($top).as_posix()", top=under_raw(top, bare=True))
        key = fill('$key.replace("/", $gap)', key=key, gap="\\") if "\\" in name else key
        key = fill("$dot + $key", dot=name[:2], key=key) if name[:2] in ("./", ".\\") else key
    return fill("{$key: path for path in sorted($top.rglob($pattern))}", key=key, top=under_raw(top), pattern=pattern)


def under_raw(name: str, *, bare: bool = False) -> Code:
    return fill("raw / $name" if bare else "(raw / $name)", name=name) if name not in ("", ".") else Code("raw")


def file_columns(index: FileIndex, table: pd.DataFrame) -> list[str]:
    plain = (name for name in table.columns if table[name].dtype != object and table[name].dtype.kind != "f")
    samples = {name: columns.filled_text(columns.sampled(table[name])) for name in plain}
    return [name for name, text in samples.items() if columns.names_files(name, table[name], text, index)]


def shared(download: Download, labels: list[str], taken: Iterable[str | None] = ()) -> list[str]:
    """The files and folders beside the train table, less the task's own in any format, and tables with a label."""
    files, index = download.files, download.index
    own = [PurePosixPath(name) for name in (files.train, files.test, files.sample, files.labels, *taken) if name]
    top, pages = own[0].parent, overview.find(index)
    is_taken = {part for path in own for part in (path.with_suffix(""), *path.parents)}.__contains__
    beside = [PurePosixPath(path) for path in index.paths if path not in pages]
    entries = dict.fromkeys(top / path.relative_to(top).parts[0] for path in beside if path.is_relative_to(top))
    found = []
    for entry in entries if len(entries) <= _MOST_SHARED else ():
        if is_taken(entry) or is_taken(entry.with_suffix("")) or entry.parts[0] in _RESERVED:
            continue
        header = download.columns(str(entry)) if entry.suffix.lower() in tables.SUFFIXES else []
        if not any(tables.match(label, header) for label in labels):
            found.append(str(entry))
    return found


def sharing(names: list[str]) -> tuple[Code, Code]:
    """The constant that lists them, and the argument of `Items`."""
    if not names:
        return Code(), Code()
    return fill("SHARED = $names", names=names), Code(", shared=[raw / name for name in SHARED]")
