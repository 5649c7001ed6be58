"""Describes files of any kind: a tree with counts, and the head of each file that stands for a group."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow.parquet
from PIL import Image

from autokg.base.text import counted, one_line, printable, size
from autokg.contest.reading.media import IMAGES

# More folders in a folder, or files of a suffix, than these are shown as one line.
_MAX_FOLDERS, _MAX_TABLES, _MAX_OTHERS = 6, 50, 3
_MAX_GROUPS, _MAX_COUNTED_BYTES = 60, 500 << 20
_HEAD_ROWS, _HEAD_WIDTH = 3, 300
_RECORD = re.compile(r'(?:"[^"]*"|[^\r\n])+')
_TABLES = (".csv", ".tsv", ".parquet", ".pq", ".feather", ".jsonl", ".xlsx")


def tree(folder: Path, paths: Iterable[str], most: int = _MAX_GROUPS) -> str:
    groups = list(_grouped(paths).items())
    lines = [_line(folder, name, members) for name, members in groups[:most]]
    rest = sum(len(members) for _, members in groups[most:])
    return "\n".join([*lines, *([f"and {rest:,} more"] if rest else [])])


def page(folder: Path, paths: list[str], sample: str | None = None) -> str:
    """Markdown. The sample submission's head comes first, and is longer. Prose such as the overview has none."""
    shown = [members[0] for members in _grouped(paths).values()][:_MAX_GROUPS]
    parts = [_indented(tree(folder, paths))]
    for name in dict.fromkeys(filter(None, [sample, *shown])):
        if not name.lower().endswith(".md") and (text := _head(folder / name, _HEAD_ROWS * (1 + (name == sample)))):
            parts += [f"{one_line(name)}{', the sample submission' * (name == sample)}:", _indented(text)]
    return "\n\n".join(parts) + "\n"


def _grouped(paths: Iterable[str]) -> dict[str, list[str]]:
    """The files by a pattern such as train/*/*.png. A file that has few of its kind beside it is its own pattern."""
    patterns = {path: path.split("/") for path in paths}
    for depth in range(max(map(len, patterns.values()), default=0) - 1):
        folders = defaultdict(set)
        deep = [parts for parts in patterns.values() if len(parts) > depth + 1]
        for parts in deep:
            folders[*parts[:depth]].add(parts[depth])
        for parts in deep:
            parts[depth] = "*" if len(folders[*parts[:depth]]) > _MAX_FOLDERS else parts[depth]
    groups = defaultdict(list)
    for path, parts in patterns.items():
        groups["/".join([*parts[:-1], "*" + PurePosixPath(path).suffix])].append(path)
    found: dict[str, list[str]] = {}
    for pattern, members in sorted(groups.items(), key=lambda group: (group[0].count("/"), group[0])):
        # Tables mostly differ from each other, unless only numbers tell their names apart.
        differ = pattern.lower().endswith(_TABLES) and len({re.sub(r"\d+", "", one) for one in members}) > 2
        is_few = len(members) <= (_MAX_TABLES if differ and "*/" not in pattern else _MAX_OTHERS)
        found |= {one: [one] for one in members} if is_few else {pattern: members}
    return found


def _line(folder: Path, name: str, members: list[str]) -> str:
    # A sample stands for the size of a million.
    measured = [(folder / one).stat().st_size for one in members[:: len(members) // 1000 + 1]]
    weight = size(round(sum(measured) / len(measured) * len(members)))
    if len(members) == 1:
        return one_line(f"{name} ({weight})")
    folders = {one.rpartition("/")[0] for one in members}
    spread = f" in {counted(len(folders), 'folder')}" * (len(folders) > 1)
    return one_line(f"{name}: {len(members):,} files{spread} ({weight}), such as {members[0]}")


def _head(path: Path, rows: int) -> str:
    """Empty for a file that cannot be read, or that is of no known kind. A damaged one can raise almost anything."""
    with suppress(Exception):
        suffix = path.suffix.lower()
        if suffix in IMAGES:
            with Image.open(path) as image:
                return f"{image.width} wide and {image.height} high, in mode {image.mode}"
        if suffix == ".npy":
            array = np.load(path, mmap_mode="r")
            return f"an array of {array.dtype}, of shape {array.shape}"
        if suffix in (".parquet", ".pq"):
            table = pyarrow.parquet.ParquetFile(path)
            lines = [", ".join(f"{field.name} ({field.type})" for field in table.schema_arrow)]
            lines += [str(list(row.values())) for row in next(table.iter_batches(rows)).to_pylist()]
            return _cut(lines, counted(table.metadata.num_rows, "row"))
        with path.open("rb") as file:
            if b"\0" not in (start := file.read(1 << 20)) and start:
                file.seek(0)
                chunks = iter(partial(file.read, 1 << 20), b"")
                is_small = path.stat().st_size <= _MAX_COUNTED_BYTES
                total = counted(max(1, sum(chunk.count(b"\n") for chunk in chunks)), "line") if is_small else ""
                text = start.decode(errors="replace")
                # A quoted cell may hold line breaks.
                lines = _RECORD.findall(text) if suffix == ".csv" else text.splitlines()
                return _cut([re.sub(r"\r?\n", r"\\n", line) for line in lines[: rows + 1]], total)
    return ""


def _cut(lines: list[str], total: str) -> str:
    """The header gets more room than the rows."""
    widths = [3 * _HEAD_WIDTH, *[_HEAD_WIDTH] * len(lines)]
    kept = [line if len(line) <= width else line[:width] + "…" for line, width in zip(lines, widths, strict=False)]
    return "\n".join([*kept, *([f"({total})"] if total else [])])


def _indented(text: str) -> str:
    """A code block that no text inside it can end."""
    return "\n".join(f"    {line}" for line in printable(text).splitlines())
