"""Matches an outside table with the train table: its columns, its labels and its spellings."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest import alignment
from autokg.contest.dataset import Dataset
from autokg.contest.external import added_rows
from autokg.contest.forms.classification import class_numbers
from autokg.contest.reading import columns, tables
from autokg.contest.reading.tables import as_text


@dataclass
class Matched:
    # Text, under the train table's names.
    cells: pd.DataFrame
    # Rows that are left out: they have the inputs of a train row, or no label.
    duplicates: int
    unlabelled: int
    # Their names and labels, where ours are others.
    renamed: dict[str, str]
    relabelled: dict[str, str]
    # Inputs that the table lacks, and columns of its own.
    missing: list[str]
    unused: list[str]
    warnings: list[str] = field(default_factory=list)


def match(data: Dataset, table: pd.DataFrame, file: str, names: list[str], labels: list[str]) -> Matched:
    """`names` and `labels` are the THEIRS=OURS of --column and --label. An empty OURS leaves it out."""
    competition = data.competition
    ours = _names(data, table, file, names)
    theirs = {name: other for other, name in ours.items()}
    targets, relabelled = _labels(data, table[[theirs[name] for name in competition.targets]], file, labels)
    cells = dict(zip(competition.targets, targets, strict=True))
    for name, other in theirs.items():
        if name in competition.targets:
            continue
        try:
            cells[name] = _cells(data, name, table[other])
        except UserError as error:
            # Ids of another form are replaced.
            if name != competition.id_column or name in competition.columns:
                remedy = f"Mend them, or leave the column out with --column '{other}='."
                raise UserError(f"{file}: {other} {error.cause}", remedy) from None
    labelled = pd.DataFrame(cells)[np.logical_and.reduce([target != "" for target in targets])].reset_index(drop=True)
    if labelled.empty:
        raise UserError(f"no row of {file} has a label.", "Only labelled rows can train.")
    rows = added_rows.typed(data, labelled)
    inputs = [name for name in competition.columns if name in cells]
    repeated = _are_in_train(data, rows, inputs)
    if repeated.all():
        raise UserError(
            f"each row of {file} has the same {listing(inputs)} as some train row, and would give its label away.",
            "There is nothing to add.",
        )
    # Settled now, so that an export's other test rows cannot change it. Groups may be read from ids that are taken.
    identity = competition.id_column
    if identity not in (*inputs, competition.validation.column):
        if not added_rows.are_free(data, rows[identity][~repeated]):
            labelled = labelled.drop(columns=identity, errors="ignore")
    matched = Matched(
        labelled[~repeated].reset_index(drop=True), int(repeated.sum()), len(table) - len(labelled),
        {other: name for other, name in ours.items() if other != name}, relabelled,
        [name for name in competition.columns if name not in cells], [name for name in table if name not in ours],
    )  # fmt: skip
    numbers = competition.targets if data.form.is_continuous else []
    matched.warnings = [doubt for name in (*inputs, *numbers) if (doubt := _doubt(data, name, rows[name]))]
    return matched


def _names(data: Dataset, table: pd.DataFrame, file: str, pairs: list[str]) -> dict[str, str]:
    """Our name for each of their columns that has one."""
    competition, told = data.competition, {}
    for pair in pairs:
        other, name = _split(pair, "--column", table.columns, f"column of {file}")
        told[other] = name and tables.required(name, data.train, f"--column {pair}")
    ours = {other: name for other, name in told.items() if name}
    if len(set(ours.values())) < len(ours):
        raise UserError("--column gives two columns the same name.", "Choose one of them.")
    for name in data.train.columns.difference(list(ours.values())):
        free = [other for other in table.columns if other not in told and other not in ours]
        # A column that bears another train column's very name is that one.
        if found := tables.match(name, (other for other in free if other == name or other not in data.train.columns)):
            ours[found] = name
    spare = f"Its other columns are: {listing([other for other in table if other not in ours], 20) or 'none'}."
    validation = competition.validation
    for name in (*competition.targets, *([str(validation.column)] if validation.scheme == "time" else [])):
        if name not in ours.values():
            role = "the target" if name in competition.targets else "the time by which the folds go"
            raise UserError(f"{file} has no column {name}, {role}.", f"Name it with --column 'THEIRS={name}'. {spare}")
    if not set(ours.values()) & set(competition.columns):
        raise UserError(
            f"{file} has none of the inputs ({listing(competition.columns)}).",
            f"Name them with --column THEIRS=OURS. {spare}",
        )
    return ours


def _split(pair: str, flag: str, among: Collection[str], what: str) -> tuple[str, str]:
    """Either side may hold an equals sign itself, as <=50K does."""
    sides = [(pair[:at].strip(), pair[at + 1 :].strip()) for at, letter in enumerate(pair) if letter == "="]
    for theirs, ours in sides:
        if found := (tables.match(theirs, among) if flag == "--column" else theirs in among and theirs):
            return found, ours
    cause = f"{flag} {pair} names no {what}." if sides else f"{flag} {pair} is not of the form THEIRS=OURS."
    raise UserError(cause, f"THEIRS is one of: {listing(among, 20)}.")


def _labels(data: Dataset, table: pd.DataFrame, file: str, pairs: list[str]) -> tuple[list[pd.Series], dict[str, str]]:
    competition, found = data.competition, []
    changed: dict[str, str] = {}
    texts = {other: as_text(table[other]) for other in table.columns}
    spellings = sorted({label for text in texts.values() for label in text.unique()} - {""}) if pairs else []
    told = dict(_split(pair, "--label", spellings, f"label of {file}") for pair in pairs)
    classes = pd.Series(competition.classes, dtype="str")
    for other, given in texts.items():
        text = given.where(~given.isin(told), given.map(told)) if told else given
        if not competition.classes:
            numbers = columns.as_numbers(text)
            if numbers is None:
                raise UserError(f"{file}: {other} {_strays(text, 'number')}", "Mend them, or empty them.")
            found.append(numbers.where(np.isfinite(numbers)).astype("str").fillna(""))
            continue
        # NA is a missing label, unless a class is called so.
        text = text.where(text.isin(classes), columns.convert(other, text, "text").fillna(""))
        text = alignment.as_answers(alignment.loosely(text, classes), classes)
        places = class_numbers(competition.classes, text)
        if len(strays := text[(places < 0) & (text != "")].unique()):
            raise UserError(
                f"{file}: {other} has labels that are no class of the competition: {listing(map(repr, strays))}.",
                f"The classes are {listing(classes, 12)}. Map each, as in --label '{strays[0]}={classes[0]}', "
                f"or leave those rows out with --label '{strays[0]}='.",
            )
        found.append(pd.Series(np.where(places < 0, "", classes.to_numpy()[places]), dtype="str"))
        spelled = pd.DataFrame({"theirs": given, "ours": found[-1]}).drop_duplicates()
        changed |= {theirs: ours for theirs, ours in spelled.to_numpy() if ours and theirs != ours}
    return found, changed


def _cells(data: Dataset, name: str, column: pd.Series) -> pd.Series:
    """A column in the one spelling that `added_rows.typed` reads."""
    competition, model = data.competition, data.train[name]
    declared = {**competition.columns, **competition.train_only}.get(name)
    kind = alignment.kind_of(model, declared)
    if kind == "list":
        lists = columns.convert(name, column, "list")
        return lists.map(lambda cell: json.dumps(cell, default=_plain) if isinstance(cell, list) else "").astype("str")
    formats = columns.infer("date", column, data.files)[1] if kind == "date" else []
    if kind != "date" and (kind != "number" or columns.as_numbers(column) is None):
        column = columns.convert(name, column, "text")
        if declared in ("category", "number"):
            known = as_text(_known(data, name).dropna().drop_duplicates())
            column = alignment.as_answers(column if kind == "number" else alignment.loosely(column, known), known)
    try:
        converted = columns.convert(name, column, kind, alignment.date_format(formats, competition, name))
    except UserError:
        raise UserError(_strays(as_text(column), kind)) from None
    if kind == "category" and converted.notna().any() and not alignment.is_boolean(converted):
        raise UserError(f"holds {listing(map(repr, converted.dropna().unique()), 4)}, and not True and False.")
    return converted.astype("str").fillna("")


def _plain(item: object) -> object:
    return item.tolist() if isinstance(item, np.generic | np.ndarray) else str(item)


def _strays(text: pd.Series, kind: str) -> str:
    distinct = text[text != ""].drop_duplicates()
    odd = distinct[pd.to_numeric(distinct, errors="coerce").isna()] if kind == "number" else distinct
    return f"has cells that are no {kind}, among {listing(map(repr, odd), 4)}."


def _known(data: Dataset, name: str) -> pd.Series:
    return pd.concat([side[name] for side in (data.train, data.test) if name in side.columns])


def _are_in_train(data: Dataset, rows: pd.DataFrame, inputs: list[str]) -> np.ndarray:
    both = pd.concat([rows[inputs], data.train[inputs]], ignore_index=True)
    for name, column in both.items():
        if column.dtype == object:
            both[name] = column.astype("str")
        elif column.dtype.kind == "f":
            # A copy may have gone through single precision. Adding 0 makes one of 0.0 and -0.0.
            both[name] = (column.astype("float32") if (column.dropna() % 1).any() else column) + 0
    digests = pd.util.hash_pandas_object(both, index=False)
    return digests[: len(rows)].isin(digests[len(rows) :]).to_numpy()


def _doubt(data: Dataset, name: str, column: pd.Series) -> str | None:
    """A sign that a column only bears the name of ours."""
    present, kind = column.dropna(), data.competition.columns.get(name, "number")
    if kind == "number":
        low, high = _known(data, name).agg(["min", "max"])
        if len(present) and present.between(low, high).mean() < 0.5:
            return f"most of its {name} lies outside the competition's {low:g} to {high:g}. Is it in other units?"
    elif kind == "category" and name != data.competition.validation.column:
        unknown = present[~present.isin(_known(data, name).unique())]
        if len(unknown) > 0.2 * len(present):
            return f"its {name} has values that the competition lacks: {listing(map(repr, unknown.unique()), 4)}."
    return None
