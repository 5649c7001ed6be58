"""Infers the id, the targets and the submission's header, from the tables and an example of a submission."""

import os
from dataclasses import dataclass

import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.dataset import require_intact
from autokg.contest.inference import overview
from autokg.contest.reading import columns
from autokg.contest.reading.sources import Sources, filled, has_values
from autokg.contest.reading.tables import as_text, folded, is_named_like_an_id, key, match, names_in, required

_MOST_CLASSES = 5000
BY_ORDER = "only in the sample submission, whose rows go by the test table's order"


@dataclass
class Identity:
    column: str
    # Its header in a submission. None where the example has no id.
    header: str | None
    evidence: str


@dataclass
class Targets:
    columns: list[str]
    evidence: str
    # The example's header for each target, or for each class. Both are empty where there is no example.
    headers: list[str]
    class_headers: dict[str, str]


@dataclass
class Example:
    """A sample submission, or an example in the overview. The header is empty where there is neither."""

    header: list[str]
    source: str
    # The first cell below the overview's header.
    first: str = ""


def example(sources: Sources, text: str) -> Example:
    test = sources.test
    if sources.sample is not None:
        names = list(sources.sample.columns)
        index_was_saved = len(names) > 2 and names[0].startswith("Unnamed: ") and match(names[1], test.columns)
        return Example(names[1:] if index_was_saved else names, "the sample submission")
    inputs = _inputs(sources)
    found = [(row, below) for row, below in overview.examples(text) if not any(match(one, inputs) for one in row[1:])]
    for row, _ in found:
        if (column := match(row[0], test.columns)) and _identifies(test[column]):
            return Example(row, "the overview's example")
    for row, below in found:
        if is_named_like_an_id(row[0]) and len(below) == len(row) and not match(row[0], test.columns):
            if below[0] in ("0", "1", as_text(test.iloc[:1, 0])[0]):
                return Example(row, "the overview's example", below[0])
    return Example([], "")


def infer_id(sources: Sources, shown: Example, told: str | None) -> Identity:
    test, sample, header, source = sources.test, sources.sample, shown.header, shown.source
    if told:
        column = required(told, test, "--id")
        if not match(column, header) and sample is not None and _has_no_id(sources, header):
            return Identity(column, None, "--id")
        return Identity(column, match(column, header) or (header[0] if len(header) > 1 else column), "--id")
    shared = {name: found for name in header if (found := match(name, test.columns)) and has_values(test[found])}
    for name, found in shared.items() if len(header) > 1 else ():
        # Where it is the only one, ids that repeat are a fault to be named.
        is_only = name == header[0] and (len(shared) == 1 or len(header) == 2)
        if is_only or _could_be_ids(test[found]):
            return Identity(found, name, f"in {source} and in the test table")
    if shown.first:
        ids = test.iloc[:, 0]
        if _could_be_ids(ids) and as_text(ids)[0] == shown.first:
            return Identity(str(ids.name), header[0], f"it begins as {header[0]} does in {source}")
        return Identity(header[0], header[0], f"only in {source}, so the rows count from {shown.first}")
    if sample is not None:
        if len(header) == 1 or header[0] in shared or _has_no_id(sources, header):
            column = _likely_id(test) or _unused_name(sources)
            return Identity(column, None, "the sample submission has no id, so rows go by their order")
        ids = set(as_text(sample[header[0]]))
        for column in test.columns:
            if _identifies(test[column]) and ids == set(as_text(test[column])):
                return Identity(column, header[0], f"it holds the same values as the sample's {header[0]}")
        if len(sample) != len(test):
            raise UserError(
                f"the sample's {header[0]} is no column of the test table, and they have {len(sample):,} and "
                f"{len(test):,} rows.",
                "autokg predicts one submission row for each test row. Name the id with --id COLUMN.",
            )
        return Identity(header[0], header[0], BY_ORDER)
    if found := _likely_id(test):
        return Identity(found, found, "a guess: its name, and a different value in each test row")
    return Identity(_unused_name(sources), _unused_name(sources), "a guess: no column is one, so rows count from 0")


def copied(sources: Sources, identity: Identity, header: list[str], told: list[str]) -> dict[str, str]:
    """The headers that repeat an input, each with its column. The test table may hold a placeholder of the target."""
    others, test = [name for name in header if name != identity.header], sources.test
    found = {name: column for name in others if (column := match(name, test.columns)) and has_values(test[column])}
    found = {name: column for name, column in found.items() if not match(name, names_in(told, test))}
    if len(found) == len(others):
        found = {name: column for name, column in found.items() if as_text(test[column]).nunique() > 1}
    return found if len(found) < len(others) else {}


def infer_targets(sources: Sources, identity: Identity, header: list[str], source: str, told: list[str]) -> Targets:
    """`header` is without the columns that are copied."""
    train = sources.train
    wanted = [name for name in header if name != identity.header]
    known = {identity.column, *_inputs(sources)}
    unseen = [name for name in train.columns if name not in known and not name.startswith("Unnamed: ")]
    candidates = [required(name, train, "--target") for name in names_in(told, train)] or unseen

    by_name = [found for name in wanted if (found := match(name, candidates if told else train.columns))]
    if wanted and len(by_name) == len(wanted):
        return Targets(by_name, "--target" if told else f"named by {source}", wanted, {})
    if len(wanted) > 1:
        fits = {name: fit for name in candidates if (fit := _class_headers(train[name], wanted))}
        if len(fits) == 1:
            ((name, class_headers),) = fits.items()
            return Targets([name], f"{source} has a column for each of its classes", [], class_headers)
    if told or len(candidates) == 1:
        if wanted and len(wanted) != len(candidates):
            raise UserError(
                f"{source} asks for {listing(wanted)}, which fits neither {listing(candidates)} nor its classes.",
                "Name the right columns with --target, or the right sample with --sample FILE.",
            )
        return Targets(
            candidates, "--target" if told else "the only train column that the test table lacks", wanted, {}
        )
    if not candidates:
        raise UserError("the test table has every column of the train table.", "Name the target with --target COLUMN.")
    raise UserError(
        f"the target is ambiguous: it could be {listing(candidates, 12)}.",
        "Name it with --target COLUMN (repeat the flag for several).",
    )


def class_names(column: pd.Series) -> list[str]:
    """The distinct labels as they are spelled, in the order of their values."""
    names = pd.Series(as_text(column).unique())
    names = names[names != ""]
    numbers = columns.as_numbers(names)
    if numbers is not None and numbers.nunique() > 1:
        # Among numbers, NA is a missing label, and 1 and 1.0 are one class.
        return list(names[numbers.dropna().drop_duplicates().sort_values().index])
    if len(names) <= 6 and names.str.lower().isin(columns.BOOLEANS).all():
        # A spreadsheet respells the ones that it has touched.
        names = names[~names.map(folded).duplicated()]
    return sorted(names, key=lambda name: (name.casefold(), name))


def _inputs(sources: Sources) -> list[str]:
    """The test table's columns, less any that are there only to be filled in."""
    return filled(sources.test)


def _identifies(column: pd.Series) -> bool:
    return as_text(column.head(1000)).is_unique and as_text(column).is_unique


def _could_be_ids(column: pd.Series) -> bool:
    """Measurements and sentences differ from row to row too."""
    few = as_text(column.head(200))
    is_input = few.str.fullmatch(r"-?\d*\.\d+(?:[eE][-+]?\d+)?|.*\s.*\s.*\s.*").mean() > 0.5
    return (is_named_like_an_id(str(column.name)) or not is_input) and _identifies(column)


def _has_no_id(sources: Sources, header: list[str]) -> bool:
    """Whether the sample begins with a target."""
    assert sources.sample is not None
    return bool(match(header[0], sources.train.columns)) and not _could_be_ids(sources.sample[header[0]])


def _likely_id(test: pd.DataFrame) -> str | None:
    named = [name for name in test.columns if is_named_like_an_id(name)]
    first = test.iloc[:, 0]
    # Rounded ids repeat, and would be passed over for the rows' numbers.
    if test.columns[0] in named:
        require_intact(as_text(first), f"the test table's {test.columns[0]}")
    if test.shape[1] == 1 or (columns.as_numbers(first) is None and not as_text(first).str.contains(r"\s\D").any()):
        named.append(test.columns[0])
    named.sort(key=lambda name: name.startswith("Unnamed: "))
    return next((name for name in named if _identifies(test[name])), None)


def _unused_name(sources: Sources) -> str:
    return "row_id" if match("id", sources.test.columns) else "id"


def _class_headers(column: pd.Series, headers: list[str]) -> dict[str, str]:
    """Each class's header, where the headers are the classes with some common prefix or suffix. Else nothing."""
    if as_text(column.head(20_000)).nunique() > min(len(headers) + 1, _MOST_CLASSES):
        return {}
    classes = class_names(column)
    prefix = os.path.commonprefix(headers)
    suffix = os.path.commonprefix([header[::-1] for header in headers])
    for start in range(len(prefix) + 1):
        for end in range(len(suffix) + 1):
            cores = {header[start : len(header) - end]: header for header in headers}
            found = {name: match(name, cores) or match(name.removesuffix(".0"), cores) for name in classes}
            if len(classes) > 1 and all(found.values()) and len(set(found.values())) == len(classes):
                # The sample may know a class that the train table happens to lack.
                absent = {core: header for core, header in cores.items() if core not in found.values() and key(core)}
                return {**{name: cores[core] for name, core in found.items() if core}, **absent}
    return {}
