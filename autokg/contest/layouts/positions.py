"""A row for each sequence in the tables, and a row for each position of each sequence in the sample."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.contest.layouts import answers, paths
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill, lines, literal, task_file
from autokg.contest.reading import columns, tables

POSITION = "position"
_CHECKED_ROWS = 300

_TEMPLATE = '''
"""An item is one position of a sequence. The shared positions.parquet has the inputs at every position."""

$imports

from autokg.items import Items

LAYOUT = "positions"
KEY = $key
# How the cells of each column become a value for each position.
INPUTS = $inputs
$measured
# The columns with one value for a whole sequence.
WHOLE = $whole
$constants
HEADER = $header


def positions(sequences, columns):
    rows = sequences[[KEY]].assign(**{name: sequences[name].map(split) for name, split in columns.items()})
    rows = rows.explode(list(columns)).infer_objects()
    rows.insert(1, "position", rows.groupby(level=0).cumcount()$first)
    return rows


def listed(rows):
    """A table in the submission's form, with the sequence and the position in columns of their own."""
    $parse


def prepare(raw, out):
    train = $train
    test = $test
    labelled = $labelled
    wanted = listed($sample)[[KEY, "position"]]
    $apart
    inputs = positions(pd.concat([train, test], ignore_index=True), INPUTS)
    inputs.to_parquet(out / "positions.parquet", index=False)

    train = labelled.merge(inputs, on=[KEY, "position"]).merge(train.filter([KEY, *WHOLE]), on=KEY)
    test = wanted.merge(inputs, on=[KEY, "position"], how="left").merge(test.filter([KEY, *WHOLE]), on=KEY)
    return Items(train, test, labels=LABELS, group=KEY, shared=$shared)


def render(items, predictions):
    submission = $columns.reindex(columns=HEADER, fill_value=0)
    $name_rows
    return submission
'''


@dataclass
class _Rows:
    """How the sample names a sequence and a position: in two columns, or in one with a separator."""

    key: str
    headers: list[str]
    separator: str
    # The sample's rows as sequences and positions.
    keys: pd.Series
    positions: pd.Series


# For each way to write a sequence in a cell: its source in the task file, and the same as a function.
_SPLITS: dict[str, Callable[[Any], list[Any]]] = {
    "list": list,
    "literal_eval": lambda cell: columns.convert("", pd.Series([cell]), "list")[0] or [],
    "str.split": str.split,
    "lambda cell: [*map(float, cell.split())]": str.split,
}


def recognise(download: Download) -> str | None:
    if download.plain or (sample := download.sample) is None or (test := download.test) is None:
        return None
    if (train := download.train) is None or len(sample) < 2 * len(test) or not (rows := _rows(sample, test)):
        return None
    if rows.key not in train.columns or not (inputs := _inputs(rows, test, train)):
        return None
    asked = [name for name in sample.columns if name not in rows.headers]
    scored = _scored(asked, download)
    lengths = _lengths(train[next(iter(inputs))], next(iter(inputs.values())))
    measured = _measured(train[[name for name in train.columns if name not in test.columns]], scored, lengths)
    apart = None if measured else download.table(download.files.labels)
    if apart is not None and set(rows.headers) <= set(apart.columns):
        known = apart.drop(columns=rows.headers)
        labelled = fill("listed($read)", read=download.reader(download.files.labels, rows.headers[:1]))
    elif measured:
        split = {name: train[name].map(_SPLITS[how], na_action="ignore") for name, how in measured.items()}
        known, labelled = pd.DataFrame(split).head(_CHECKED_ROWS).explode([*split]), Code("positions(train, MEASURED)")
    else:
        return None
    if POSITION in train.columns:
        raise UserError(f"the train table has a column called {POSITION}, as the items do.", "Rename it.")
    wanted = answers.find(known.infer_objects().reset_index(drop=True), [], scored, download.overrides.targets)

    spelled = [rows.key, *(name for name, how in (inputs | measured).items() if train[name].dtype == "str")]
    whole = [name for name in train.columns if name not in (rows.key, *inputs, *measured) and _is_a_fact(train[name])]
    listed = paths.shared(download, wanted.labels)
    is_shared = tables.as_text(test[rows.key]).isin(tables.as_text(train[rows.key])).any()
    steps = ["for rows in (train, test, labelled):\n    rows[KEY] = rows[KEY].astype(str)"] * (
        not download.files.train.endswith((".csv", ".tsv")) and train[rows.key].dtype != "str"
    )
    steps += ['for rows in (train, labelled):\n    rows[KEY] = "train " + rows[KEY]'] * bool(is_shared)
    uses_literals = "literal_eval" in (*inputs.values(), *measured.values())
    doubt = "# The overview or --target leaves out the other columns, which are submitted as 0." * (scored != asked)
    return task_file(
        _TEMPLATE, imports=Code("from ast import literal_eval\n\n" * uses_literals + "import pandas as pd"),
        key=rows.key, inputs=_spelled(inputs),
        measured=Code(f"MEASURED = {_spelled(measured)}" * bool(measured)),
        constants=lines(doubt, wanted.constants, paths.sharing(listed)[0]), labelled=labelled, apart=lines(*steps),
        first=Code(" + 1" * int(rows.positions.min())), parse=_parsing(rows), name_rows=_naming(rows),
        train=download.reader(download.files.train, spelled), columns=wanted.columns, header=list(sample.columns),
        test=download.reader(download.files.test, [name for name in spelled if name in test.columns]),
        sample=download.reader(download.files.sample, rows.headers[:1]), whole=whole,
        shared=Code(f'[out / "positions.parquet"{", *(raw / name for name in SHARED)" * bool(listed)}]'),
    )  # fmt: skip


def _rows(sample: pd.DataFrame, test: pd.DataFrame) -> _Rows | None:
    header, ids = sample.columns[0], tables.as_text(sample.iloc[:, 0])
    head = re.sub(r"\d+$", "", ids.iloc[0])
    for key in (name for name in test.columns if test[name].dtype != object):
        if not (keys := tables.as_text(test[key])).is_unique:
            continue
        if sample.shape[1] > 2 and ids.isin(keys).all():
            found = _Rows(key, list(sample.columns[:2]), "", ids, tables.as_text(sample.iloc[:, 1]))
        elif separator := next((head[at:] for at in range(len(head) - 1, 0, -1) if keys.eq(head[:at]).any()), ""):
            parts = ids.str.rpartition(separator)
            found = _Rows(key, [header], separator, parts[0], parts[2])
        else:
            continue
        if found.keys.isin(keys).all() and found.positions.str.fullmatch(r"0|[1-9]\d*").all():
            found.positions = found.positions.astype(int)
            return found if found.positions.min() <= 1 else None
    return None


def _split(cells: pd.Series) -> str | None:
    """The key in `_SPLITS` that suits a column. None where it holds no sequences."""
    cells = cells.dropna().head(_CHECKED_ROWS)
    if cells.dtype == object and len(cells) and cells.map(lambda cell: isinstance(cell, list | np.ndarray)).all():
        return "list"
    if cells.dtype != "str" or cells.empty:
        return None
    if cells.str.fullmatch(r"(?s)\[.*,.*\]").mean() > 0.9:
        return "literal_eval"
    if cells.str.contains(" ").mean() < 0.5:
        return "list"
    are_numbers = columns.as_numbers(cells.str.split().explode().astype("str")) is not None
    return [*_SPLITS][3 if are_numbers else 2]


def _lengths(cells: pd.Series, how: str) -> pd.Series:
    return cells.head(_CHECKED_ROWS).map(lambda cell: len(_SPLITS[how](cell)), na_action="ignore")


def _inputs(rows: _Rows, test: pd.DataFrame, train: pd.DataFrame) -> dict[str, str]:
    """The columns that are as long as the sequences, which reach at least as far as the sample's positions."""
    reach = rows.positions.groupby(rows.keys).max() + 1 - rows.positions.min()
    needed = tables.as_text(test[rows.key]).head(_CHECKED_ROWS).map(reach).fillna(0)
    splits = {name: how for name in test.columns if name != rows.key and name in train and (how := _split(test[name]))}
    # A sentence may be a sequence of characters.
    options = [
        (name, one) for name, how in splits.items() for one in dict.fromkeys([how, "list" if "split" in how else how])
    ]
    lengths = {(name, how): _lengths(test[name], how) for name, how in options}
    if not (long_enough := [one for one in lengths.values() if (one >= needed).all()]):
        return {}
    closest = min(long_enough, key=pd.Series.sum)
    return {name: how for (name, how), one in lengths.items() if one.equals(closest)}


def _measured(unseen: pd.DataFrame, asked: list[str], lengths: pd.Series) -> dict[str, str]:
    """The train-only sequences that are as long as the labels, which may stop short of the inputs."""
    splits = {name: how for name in unseen.columns if (how := _split(unseen[name]))}
    own = {name: _lengths(unseen[name], how) for name, how in splits.items()}
    named = [name for header in asked if (name := tables.match(header, own))]
    labels = named or [name for name in own if own[name].equals(lengths)]
    if not labels or own[labels[0]].mean() < 2 or not (own[labels[0]] <= lengths).all():
        return {}
    return {name: how for name, how in splits.items() if own[name].equals(own[labels[0]])}


def _scored(asked: list[str], download: Download) -> list[str]:
    """The submission's columns that count, where --target or the overview says that only some do."""
    named = [name for given in download.overrides.targets for name in given.split(",")]
    if told := [name for name in asked if tables.match(name, named)]:
        return told
    for sentence in re.split(r"(?<=[.!?])\s+|\n", download.overview):
        said = re.search(r"(?i)\bonly\b.*", sentence)
        if said and re.search(r"(?i)\b(?:scored|evaluated|counts?)\b", sentence) and not re.search(r"\bnot\b", said[0]):
            found = [name for name in asked if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", said[0].replace("\\", ""))]
            if found:
                return found
    return asked


def _is_a_fact(cells: pd.Series) -> bool:
    """One value for a whole sequence, and no mere row number."""
    return cells.dtype != object and not (tables.is_named_like_an_id(str(cells.name)) and cells.is_unique)


def _spelled(splits: dict[str, str]) -> Code:
    pairs = [f"{literal(name)}: {how}" for name, how in splits.items()]
    one_line = f"{{{', '.join(pairs)}}}"
    return Code(one_line if len(one_line) < 105 else "{\n" + "".join(f"    {pair},\n" for pair in pairs) + "}")


def _parsing(rows: _Rows) -> Code:
    if not rows.separator:
        step = 'return rows.rename(columns={$key: KEY, $position: "position"}).astype({KEY: str})'
        return fill(step, key=rows.headers[0], position=rows.headers[1])
    step = """
        parts = rows.pop($header).str.rpartition($separator)
        return rows.assign(**{KEY: parts[0], "position": parts[2].astype(int)})
    """
    return fill(step, header=rows.headers[0], separator=rows.separator)


def _naming(rows: _Rows) -> Code:
    if not rows.separator:
        return fill('submission[$headers] = items[[KEY, "position"]]', headers=rows.headers)
    step = 'submission[$header] = items[KEY] + $separator + items["position"].astype(str)'
    return fill(step, header=rows.headers[0], separator=rows.separator)
