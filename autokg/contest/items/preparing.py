"""Runs a task file's `prepare`, checks what it returns, and writes the items folder.

Run as a program, it does so in a fresh process, and prints the hash.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autokg.base import schema, statefile
from autokg.base.errors import UserError, reported
from autokg.base.text import listing, one_line
from autokg.contest import task_code, user_code
from autokg.contest.competition import items_folder
from autokg.contest.items import cutting
from autokg.contest.items import folder as layout
from autokg.contest.items.folder import Manifest
from autokg.contest.reading.archives import visible_files
from autokg.items import Items

_TABLES = [f"{place}{name}" for place in ("", f"{layout.REFEREE}/") for name in (layout.TRAIN, layout.TEST)]


def prepare(name: str, source: str, raw: Path) -> tuple[Path, bool]:
    """The items folder, beside `raw`, and whether it is new."""
    with tempfile.TemporaryDirectory(prefix=".items-", dir=raw.parent) as parent:
        draft = Path(parent, "items")
        folder = items_folder(raw, write(name, source, raw, draft).data_hash)
        with statefile.locked(raw.with_name(".items.lock")):
            if is_new := not manifest(folder):
                discard(folder)
                draft.rename(folder)
    return folder, is_new


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def manifest(folder: Path) -> Manifest | None:
    """None where the folder is missing, or one of its tables has been changed."""
    try:
        found: Manifest = schema.convert(Manifest, statefile.read(folder / layout.MANIFEST), "")
        return found if found.stored == _digest_of_files([folder / name for name in _TABLES]) else None
    except (UserError, OSError):
        return None


def write(name: str, source: str, raw: Path, folder: Path) -> Manifest:
    roots = {"raw": raw.absolute(), "out": folder.absolute() / layout.OUT}
    roots["out"].mkdir(parents=True)
    items = task_code.prepare(name, source, *roots.values())
    train, test = _checked(items)
    labels, files = _names(items.labels), _Files(roots, folder)
    file_columns = [name for name in train if files.are_in(train[name]) or (name in test and files.are_in(test[name]))]
    id_column = next(name for at in range(99) if (name := "item" + "_" * at) not in train)
    digest, first = hashlib.sha256(), 0
    for side, table in ((layout.TRAIN, train), (layout.TEST, test)):
        shown = table.drop(columns=_names(items.ids), errors="ignore")
        for column in filter(table.__contains__, file_columns):
            table[column] = layout.map_files(table[column], files.portable)
            if column in shown:
                shown[column] = layout.map_files(table[column], files.linker(is_input=column in test))
        for one, path in ((table, folder / layout.REFEREE / side), (shown, folder / side)):
            one.insert(0, id_column, np.arange(first, first + len(table)))
            layout.write_table(one, path)
        first += len(table)
        digest.update(_values(layout.read_table(folder / layout.REFEREE / side)))
    shared = items.shared if isinstance(items.shared, Mapping) else dict.fromkeys(items.shared)
    named = {files.share(path): column for path, column in shared.items()}
    if both := files.inputs & files.labels:
        raise UserError(f"{min(both)} is both a label's file and an input or shared.", "Show it only as a label.")
    cut = [one for name in sorted(named) if (one := cutting.plan(folder / name, name, named[name], items, train, test))]
    found = Manifest("", "", id_column, labels, file_columns, cut, items.group, items.time)
    digest.update(json.dumps([asdict(found), _names(items.ids), files.digests()]).encode())
    found.data_hash, found.stored = digest.hexdigest()[:16], _digest_of_files([folder / name for name in _TABLES])
    statefile.write(folder / layout.MANIFEST, asdict(found))
    return found


def hash_in_new_process(name: str, source: str, raw: Path, folder: Path) -> str:
    # In a sandbox, `prepare` always has a process of its own.
    if user_code.is_sandboxed():
        return write(name, source, raw, folder).data_hash
    command = [sys.executable, "-P", "-m", __name__, name, str(raw), str(folder)]
    environment = {**os.environ, "PYTHONHASHSEED": "random"}
    again = subprocess.run(command, input=source.encode(), capture_output=True, env=environment, check=False)
    if again.returncode:
        raise UserError(f"`prepare` failed when it was run again: {one_line(again.stderr.decode(errors='replace'))}")
    return again.stdout.split()[-1].decode()


class _Files:
    """Gives the files that items name a second, neutral name: a path may hold the label."""

    def __init__(self, roots: dict[str, Path], folder: Path) -> None:
        self._roots, self._folder = roots, folder
        self.inputs: set[str] = set()
        self.labels: set[str] = set()

    def are_in(self, cells: pd.Series) -> bool:
        """Paths do name files, and so does text that is the path of one."""
        named = layout.files_in(cells.dropna().head(20).to_frame()) if cells.dtype in (object, "str") else []
        is_path = (isinstance(one, Path) or os.path.isfile(self._located(one)) for one in named)
        return bool(named) and all(is_path)

    def portable(self, cell: str | Path) -> str:
        """As raw/... or out/..., which still holds when the workspace has moved."""
        path = self._located(cell)
        if not path.exists():
            raise UserError(f"{path} does not exist.", "Name only files that are there. A cell may be None.")
        for name, root in self._roots.items():
            if path.is_relative_to(root):
                return Path(name, path.relative_to(root)).as_posix()
        raise UserError(f"{path} is in neither `raw` nor `out`.", "Copy it into `out`, and do not resolve links.")

    def linker(self, *, is_input: bool) -> Any:
        def link(name: str) -> str:
            place, suffixes = layout.INPUTS if is_input else layout.LABELS, Path(name).suffixes
            suffix = "".join(suffixes[-2:] if name.endswith(".gz") else suffixes[-1:]) * self._source(name).is_file()
            neutral = f"{place}/{hashlib.sha256(name.encode()).hexdigest()[:16]}{suffix}"
            self._link(name, neutral, self.inputs if is_input else self.labels)
            return neutral

        return link

    def share(self, path: str | Path) -> str:
        name = self.portable(path)
        own = name.partition("/")[2]
        if own.partition("/")[0] in ("", layout.TRAIN, layout.TEST, layout.INPUTS) or (self._folder / own).exists():
            raise UserError(f"{name} cannot be shared under that name.", "Copy it into `out` under another one.")
        self._link(name, own, self.inputs)
        return own

    def digests(self) -> list[object]:
        """What `prepare` wrote counts by its content, and a file of the download, which may be huge, by its size."""
        made = visible_files(self._roots["out"])
        sizes = [(name, self._source(name).stat().st_size) for name in sorted(self.inputs | self.labels)]
        return [_digest_of_files(made), sizes]

    def _located(self, cell: str | Path) -> Path:
        places = [Path(os.path.normpath(root / cell)) for root in self._roots.values()]
        return next(filter(os.path.exists, places), places[0])

    def _source(self, name: str) -> Path:
        root, _, rest = name.partition("/")
        return self._roots[root] / rest

    def _link(self, name: str, neutral: str, noted: set[str]) -> None:
        source = self._source(name)
        for path in visible_files(source) if source.is_dir() else [source]:
            inner = path.relative_to(source)
            noted.add((name / inner).as_posix())
            if not (target := self._folder / neutral / inner).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(path.resolve(), target)
                except OSError:
                    target.symlink_to(path.resolve()) if name.startswith("raw/") else shutil.copyfile(path, target)


def _checked(items: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not isinstance(items, Items):
        raise UserError(f"`prepare` returned a {type(items).__name__}.", "Return Items(train, test, labels=[...]).")
    test = pd.DataFrame(index=[0]) if items.test is None and items.train is None else items.test
    train = test.iloc[:0] if items.train is None and isinstance(test, pd.DataFrame) else items.train
    for side, table in (("train", train), ("test", test)):
        if not isinstance(table, pd.DataFrame):
            raise UserError(f"the {side} items are a {type(table).__name__}.", "Give a pandas DataFrame.")
        if not table.columns.is_unique or not all(isinstance(name, str) for name in table.columns):
            raise UserError(f"the {side} items have the columns {listing(table.columns)}.", "Name each once, in text.")
    assert train is not None and test is not None
    if not len(test):
        raise UserError("there is no test item.", "Give `test` a row for each thing that is to be predicted.")
    train = train if len(train) else test.iloc[:0]
    named = {"labels": _names(items.labels), "ids": _names(items.ids), "group": _names(items.group)}
    for role, names in (named | {"time": _names(items.time), "test": list(test.columns)}).items():
        if lacking := [name for name in names if name not in train.columns]:
            raise UserError(
                f"`{role}` names {listing(lacking)}, and the train items have only {listing(train.columns, 20)}.",
                "Each column of the test items must be in the train items too, since those stand in for them in CV.",
            )
    if leaked := [name for name in named["labels"] if name in test.columns]:
        raise UserError(f"the label {listing(leaked)} is among the test items' inputs.", "Drop it from `test`.")
    if items.group and items.time:
        raise UserError("`group` and `time` exclude each other.", "Give the one that mirrors the test split.")
    if hidden := [name for name in (items.group, items.time, *named["labels"]) if name in named["ids"]]:
        raise UserError(f"{hidden[0]} is among the `ids`, which experiments never see.", "Take it out of `ids`.")
    return train.reset_index(drop=True), test.reset_index(drop=True)


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list([] if given is None else given)


def _values(table: pd.DataFrame) -> bytes:
    plain = {name: cells.map(repr) if cells.dtype == object else cells for name, cells in table.items()}
    return repr(list(plain)).encode() + pd.util.hash_pandas_object(pd.DataFrame(plain)).to_numpy().tobytes()


def _digest_of_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    with reported():
        print(write(sys.argv[1], sys.stdin.buffer.read().decode(), Path(sys.argv[2]), Path(sys.argv[3])).data_hash)
