"""Tells which of a download's files are the train table, the test table and the sample, and reads them."""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa

from autokg.base.errors import DamagedFile, UserError
from autokg.base.text import listing
from autokg.contest.competition import Files, Overrides
from autokg.contest.reading import media, naming, numerals, one_table, samples, tables
from autokg.contest.reading.media import FileIndex

# A sample submission with no more rows than this may only show the form.
SHORT_SAMPLE = 20

_TRAIN = {"train", "training", "trainset", "traindata"}
_TEST = {"test", "testing", "testset", "testdata"}
_LABELS = {"label", "labels", "target", "targets", "y", "solutions", "outcomes"}
_SAMPLE = {"submission", "submissions", "submit", "samplesubmission", "sub", "benchmark", "template"}
_EXAMPLE = {"example", "examples", "format", "dummy", "baseline", "random", "zeros", "entry"}
_ANSWERS = {"answer", "answers", "solution", "truth", "key"}
_BLANKS = ["", "?", "NA", "NaN", "nan"]
_MOST_CANDIDATES = 20
_UNREADABLE = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".rar", ".zst")


@dataclass
class Sources:
    """The tables as they were read, except that columns of `test` take the spelling that `train` gives them."""

    train: pd.DataFrame
    test: pd.DataFrame
    sample: pd.DataFrame | None
    # What was left out or assumed in reading them.
    notes: list[str] = field(default_factory=list)
    sample_has_header: bool = True


def locate(index: FileIndex, told: Overrides, overview: str = "") -> Files:
    found = [path for path in index.paths if path.lower().endswith(tables.SUFFIXES)]
    found = [path for path in found if not path.lower().endswith(".txt") or _words(path) <= _TRAIN | _TEST | _LABELS]
    named = sorted(filter(_is_named_like_a_sample, found), key=_sample_rank)
    labels = [path for path in found if _words(path) & _LABELS and not _words(path) & _TEST and path not in named]
    trains = [path for path in found if _on_side(path, _TRAIN, found) and path not in named + labels]
    tests = [path for path in found if _on_side(path, _TEST, found) and path not in named + trains]
    tests = [path for path in tests if not _words(path) & _LABELS]

    sample = _named(index, told.sample, "--sample") or next(iter(named), None)
    train = _named(index, told.train, "--train") or _main_table(index, trains or labels, sample, "--train")
    twins = [path for path in tests if train and _words(path) - _TEST == _words(train) - _TRAIN]
    test = _named(index, told.test, "--test") or _main_table(index, twins or tests, None, "--test")
    if not told.sample and not (sample and "submi" in sample.lower()):
        others = [path for path in found if path not in (train, test, *trains, *named)]
        sample = _sample_by_content(index, named, others, train, test)
    if test is None:
        for table in [train] if train else [path for path in found if path != sample][:_MOST_CANDIDATES]:
            listed = index.folder / sample if sample else None
            if table in found and (target := one_table.target(index.folder / table, listed, told.targets, overview)):
                return Files(table, None, sample, split_by=target)
    train = train or index.image_folder("train")
    if train is None:
        if closed := [path for path in index.paths if path.lower().endswith(_UNREADABLE)]:
            raise UserError(
                f"no train table, and {listing(closed)} cannot be opened.",
                "Save a workbook as xlsx or CSV. Unpack such an archive, and give that folder.",
            )
        raise UserError(
            f"no train table among {listing(index.paths) or 'no files at all'}.",
            "Name it with --train FILE or, if one labelled table is all you have, use --from-table FILE --target T.",
        )
    if test is None and sample is None:
        test = index.image_folder("test")
        if test is None:
            raise UserError(
                f"no test table and no sample submission among {listing(index.paths)}.",
                "Name it with --test FILE, or cut a practice competition with --from-table FILE --target T.",
            )
    apart = [path for path in labels if path not in (train, sample)]
    if len(apart) > 1 and sample:
        asked = tables.head(index.folder / sample).columns[1:]
        apart = [path for path in apart if _has_any(index.folder / path, asked)] or apart
    return Files(train, test, sample, min(apart, key=_plainness, default=None))


def find_sample(index: FileIndex, told: str | None) -> str | None:
    """The sample submission, which need not be a table."""
    near = [path for path in index.paths if path.count("/") < 3]
    found = [path for path in near if path.lower().endswith(tables.SUFFIXES)]
    named = [path for path in near if _is_named_like_a_sample(path) and (path in found or _words(path) & _SAMPLE)]
    sample = _named(index, told, "--sample") or min(named, key=_sample_rank, default=None)
    if told or (sample and "submi" in sample.lower()):
        return sample
    others = [path for path in found if not _words(path) & _TRAIN and not _words(path) <= _TEST]
    return _sample_by_content(index, sorted(named, key=_sample_rank), others, None, None)


def read(raw: Path, files: Files, spelled: Iterable[str | None] = ()) -> Sources:
    """The columns in `spelled` keep their spelling, as do those that may turn out to be the id or a target."""
    notes: list[str] = []
    sample = _read_side(raw / files.sample, notes) if files.sample else None
    kept = {tables.key(name) for name in [*spelled, files.split_by, *([] if sample is None else sample)] if name}

    def is_input(name: str) -> bool:
        return tables.key(name) not in kept and not tables.is_named_like_an_id(name)

    if files.split_by:
        whole = _read_side(raw / files.train, notes, is_input)
        is_test = one_table.test_rows(whole, tables.required(files.split_by, whole, "the task"), sample)
        train, test = (whole[rows].reset_index(drop=True) for rows in (~is_test, is_test))
        test = test[[name for name in filled(test) if name != files.split_by]]
    else:
        if files.test:
            test = _read_side(raw / files.test, notes, is_input)
        else:
            assert sample is not None
            test = sample.iloc[:, :1]
        inputs = {tables.key(name) for name in filled(test) if is_input(name)}
        train = _read_side(raw / files.train, notes, lambda name: tables.key(name) in inputs, labelled=True)
        train, test = naming.paired(train, test)
    has_header_row = sample is None or not naming.is_unnamed(sample)
    if sample is not None and not has_header_row:
        sample = naming.sample(sample, test)
    if (raw / files.train).is_dir() or (test.shape[1] == 1 and not tables.match(test.columns[0], train.columns)):
        train, test = _pair_file_columns(train, test)
    spelling = {name: tables.match(name, train.columns) or name for name in test.columns.difference(train.columns)}
    if renamed := {old: new for old, new in spelling.items() if new not in test.columns}:
        test = test.rename(columns=renamed)
    if files.labels and not train.columns.difference(test.columns).size:
        train = _with_labels(train, naming.labels(_read_side(raw / files.labels, notes), train), files.labels)
    elif files.labels and sample is not None:
        lacking = [name for name in sample.columns[1:] if not tables.match(name, train.columns)]
        # Where the train table has columns of its own, a file that is named like labels may be something else.
        with suppress(UserError):
            if lacking and _has_any(raw / files.labels, lacking):
                labels = naming.labels(_read_side(raw / files.labels, notes), train)
                train = _with_labels(train, labels, files.labels) if 2 * len(labels) > len(train) else train
    for name, table in ((files.train, train), (files.test or files.sample or files.train, test)):
        if table.empty:
            raise DamagedFile(f"{name} has no rows.", "Download it again.")
    return Sources(train, test, sample, notes, has_header_row)


def _has_any(table: Path, names: Iterable[str]) -> bool:
    return not {*map(tables.key, names)}.isdisjoint(tables.key(str(one)) for one in tables.head(table).columns)


def joined(sources: Sources, name: str) -> pd.Series:
    """A column of the train table, followed by the same of the test table, though they were saved differently."""
    sides = [sources.train[name], sources.test[name]]
    if all(isinstance(side.dtype, np.dtype) and side.dtype.kind in "iuf" for side in sides):
        return pd.Series(np.concatenate([side.to_numpy() for side in sides]), name=name, copy=False)
    if len({_sort_of(side) for side in sides}) > 1:
        numbers = [side if _sort_of(side) == "number" else _plain_numbers(side) for side in sides]
        is_numeric = "number" in map(_sort_of, sides) and all(side is not None for side in numbers)
        sides = numbers if is_numeric else [side if side.dtype == object else tables.as_text(side) for side in sides]
    return pd.concat(sides, ignore_index=True)


def has_values(column: pd.Series) -> bool:
    """A test table may have a column that is there only to be filled in."""
    return any((~tables.as_text(part).isin(_BLANKS)).any() for part in (column.head(100), column))


def filled(table: pd.DataFrame) -> list[str]:
    """The columns that have values, which the first rows show of most."""
    first = table.head(8).to_numpy(object)
    is_filled = ~pd.isna(first) & ~np.isin(np.frompyfunc(lambda cell: str(cell).strip(), 1, 1)(first), _BLANKS)
    pairs = zip(table.columns.tolist(), is_filled.any(axis=0), strict=True)
    return [name for name, is_seen in pairs if is_seen or has_values(table[name])]


def fingerprint(raw: Path, files: Files) -> str:
    digest = hashlib.sha256()
    for name in filter(None, (files.train, files.labels, files.test or files.sample)):
        if (raw / name).is_dir():
            digest.update("\n".join(FileIndex(raw / name).paths).encode())
        else:
            with (raw / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _sort_of(column: pd.Series) -> str:
    return {"i": "number", "u": "number", "f": "number", "M": "date"}.get(column.dtype.kind, "other")


def _plain_numbers(column: pd.Series) -> pd.Series | None:
    numbers = numerals.plain(pa.array(tables.as_text(column)))
    return None if numbers is None else pd.Series(numbers.to_numpy(zero_copy_only=False), name=column.name)


def _words(path: str) -> set[str]:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", PurePosixPath(path).stem)
    return set(re.findall(r"[^\W\d_]+", stem.lower())) or {stem}


def _is_named_like_a_sample(path: str) -> bool:
    return bool(_words(path) & _SAMPLE) or _words(path) & {"sample", *_TRAIN, *_TEST} == {"sample"}


def _on_side(path: str, side: set[str], found: list[str]) -> bool:
    """By its own name or, as in train/data.csv, by a folder that holds no other table."""
    folder = PurePosixPath(path).parent
    if _words(path) & side:
        return True
    return folder.name.lower() in side and sum(other.startswith(f"{folder}/") for other in found) == 1


def _plainness(path: str) -> tuple[int, int, int]:
    suffix = PurePosixPath(path).suffix.lower()
    return len(_words(path)), path.count("/"), (*tables.SUFFIXES, suffix).index(suffix)


def _sample_rank(path: str) -> tuple[bool, tuple[int, int, int]]:
    return "sample" not in path.lower(), _plainness(path)


def _sample_by_content(
    index: FileIndex, named: list[str], others: list[str], train: str | None, test: str | None
) -> str | None:
    """The `named` files have names that a sample may have, such as sub.csv. The `others` must look like one."""
    others = sorted(others, key=lambda path: (not _words(path) & _EXAMPLE, _plainness(path)))[:_MOST_CANDIDATES]
    if not (named or others):
        return None
    if not (train and test and (index.folder / train).is_file() and (index.folder / test).is_file()):
        placeholders = (path for path in others if samples.is_placeholder(index.folder / path))
        examples = (path for path in others if _words(path) & _EXAMPLE and _words(path) & (_ANSWERS | _LABELS))
        return next(placeholders, None) or next(iter(named), None) or next(examples, None)
    test_head, test_rows = tables.head(index.folder / test), cache(lambda: _read_side(index.folder / test, []))
    inputs = filled(test_head)
    targets = [name for name in tables.head(index.folder / train) if not tables.match(name, inputs)]
    for path in named + others:
        file, is_hinted = index.folder / path, path in named or bool(_words(path) & _EXAMPLE)
        # The test rows' real answers have the form of a sample, and are none.
        asks = samples.asks_for(file, targets, inputs) and (is_hinted or not _words(path) & (_ANSWERS | _LABELS))
        is_alike = asks or samples.is_placeholder(file)
        is_narrow = is_hinted and is_alike and sum(name in inputs for name in tables.head(file)) < 2
        if is_narrow or ((is_alike or path in named) and samples.lists(file, test_rows)):
            return path
    return None


def _named(index: FileIndex, name: str | None, flag: str) -> str | None:
    if name is None:
        return None
    found = [name] if (index.folder / name).exists() and ".." not in name and name[0] != "/" else []
    found = found or index.find(name) or index.find(Path(name).name)
    found = found or [path for path in index.paths if tables.key(Path(path).name) == tables.key(Path(name).name)]
    if not found:
        raise UserError(f"{flag} {name} is not among the data's files.", f"They are: {listing(index.paths, 12)}.")
    return found[0]


def _main_table(index: FileIndex, paths: list[str], sample: str | None, flag: str) -> str | None:
    """The most plainly named table. Among equals, the only one that holds what the sample asks for."""
    if not paths:
        return None
    equals = [path for path in paths if _plainness(path) == min(map(_plainness, paths))]
    if len(equals) > 1 and sample:
        wanted = tables.read(index.folder / sample).columns[-1]
        equals = [path for path in equals if tables.match(wanted, tables.read(index.folder / path).columns)] or equals
    if len(equals) > 1:
        raise UserError(f"{listing(equals)} could each be the {flag[2:]} table.", f"Choose one with {flag} FILE.")
    return equals[0]


def _read_side(
    path: Path, notes: list[str], is_input: Callable[[str], bool] = lambda _: False, *, labelled: bool = False
) -> pd.DataFrame:
    if path.is_symlink() and not path.exists():
        raise UserError(
            f"{path} is a link to {path.readlink()}, which is missing.", "Put that back, or mount its disk."
        )
    if not path.exists():
        raise UserError(f"{path} is missing.", "Put it back, or start a new workspace.")
    if path.is_dir():
        return media.folder_table(path, labelled=labelled)
    try:
        return tables.read(path, notes, is_input)
    except UserError as error:
        # JSON and plain text may be whole, and hold something other than a table.
        if path.suffix.lower().startswith((".json", ".ndjson", ".txt")):
            raise
        raise DamagedFile(error.cause, error.remedy) from None


def _pair_file_columns(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Where the test rows are a bare list of names, the first column of `train` is the same thing."""
    if train.shape[1] == 2 or train.iloc[:, 0].astype("str").str.lower().str.endswith(media.IMAGES).all():
        train = train.rename(columns={train.columns[0]: test.columns[0]})
    return train, test


def _with_labels(train: pd.DataFrame, labels: pd.DataFrame, name: str) -> pd.DataFrame:
    """Join by the key that both tables have, or else by order. A table that fits neither way is something else."""
    shared = [(column, other) for other in labels.columns if (column := tables.match(other, train.columns))]
    added = labels.drop(columns=[other for _, other in shared])
    for column, other in shared:
        keys, wanted = tables.as_text(labels[other]), tables.as_text(train[column])
        if keys.is_unique and wanted.isin(keys).any():
            return train.join(added.set_index(keys).reindex(wanted).reset_index(drop=True))
    if len(labels) == len(train) and not shared:
        return train.join(added)
    if len(labels) == len(train):
        raise UserError(f"{name} has a row for each train row, but no key that matches.", "Mend its first column.")
    return train
