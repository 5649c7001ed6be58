"""A sample whose ids are several columns joined, such as 1_7_2024-01-31. An id may also name a target or a class."""

from dataclasses import dataclass

import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.inference import targets
from autokg.contest.layouts import answers, id_patterns, paths
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.id_patterns import Field, Pattern
from autokg.contest.layouts.source import Code, fill, lines, task_file, warning
from autokg.contest.reading import columns, tables
from autokg.contest.reading.sources import SHORT_SAMPLE, has_values

# The column, in `render`, of the target or the class that an id names.
_ASKED = "asked"
_MOST_CLASSES = 1000

_TEMPLATE = '''
"""$summary"""

import pandas as pd

from autokg.items import Items

LAYOUT = "compound_ids"
ID = $id
$constants


def ids(rows):
    return $ids


def prepare(raw, out):
    $steps
    return Items(train, test, labels=LABELS$more)


def render(items, predictions):
    $render
'''
_A_ROW_EACH = """
    submission = $columns
    submission.insert(0, ID, ids(items))
    return submission
"""
_A_ROW_FOR_EACH_TARGET = """
    rows = items[$keys].merge(pd.Series($columns.columns, name="asked"), how="cross")
    return pd.DataFrame({ID: ids(rows), $header: predictions.to_numpy().ravel()})
"""


@dataclass
class Train:
    table: pd.DataFrame
    # Its file. `steps` make `train` of it, where it is not read as it is.
    name: str
    steps: Code | None = None
    # Headers under which its file has labels, where `steps` give those another name.
    label_headers: tuple[str, ...] = ()


def recognise(download: Download) -> str | None:
    plain = download.plain
    if (
        (plain and plain.competition.evidence["id"] != targets.BY_ORDER)
        or download.files.split_by
        or download.sample is None
    ):
        return None
    train = _train(download)
    return written(download, train) if train else None


def written(download: Download, train: Train) -> str | None:
    sample, test = download.sample, download.test
    assert sample is not None
    ids, headers = tables.as_text(sample.iloc[:, 0]), list(sample.columns[1:])
    if not headers or not ids.is_unique or ids.str.isdecimal().all():
        return None
    unlabelled = train.table.drop(columns=[*filter(None, (tables.match(one, train.table.columns) for one in headers))])
    inputs = [] if test is None else [name for name in test if name in unlabelled and has_values(test[name])]
    fields = id_patterns.fields_of(unlabelled, are_open=True) if test is None else id_patterns.fields_of(test[inputs])
    patterns = id_patterns.find(ids, [*_asked(train.table, inputs, headers), *fields])
    fits = {one: fit for one in patterns if (fit := _fit(one, ids, train.table, test))}
    if not fits or any(one.is_one_column for one in fits):
        return None
    said = f"{sample.columns[0]} {download.overview}"
    pattern = max(fits, key=lambda one: (one.is_named_in(said), fits[one]))
    keys, named = _keys(pattern), _named_by(pattern, ids)
    # Plain inference has matched the rows by their order, which is right where the ids say so too.
    if download.plain and test is not None and not named and pattern.ids(test).equals(ids):
        return None
    inputs = inputs or keys + _attributes(unlabelled, pattern)
    wanted = answers.find(train.table, inputs, named or headers, download.overrides.targets)

    files = paths.file_columns(download.index, train.table[inputs])
    taken = [path for name in files for path in paths.resolved(download.index, train.table[name], "train").dropna()[:1]]
    others = paths.shared(download, [*wanted.labels, *train.label_headers], [train.name, *taken])
    listed, shared = paths.sharing(others)
    # A row's own key means nothing to a model, unless other tables are joined on it.
    is_own = len(keys) == 1 and len(inputs) > 1 and not others and train.table[keys[0]].is_unique
    hidden = [name for name in keys if name in files or (is_own and not pattern.field(name).is_time)]
    rows = pattern.parsed(ids) if test is None else test
    steps = [_file_step(download, name, train.table, rows, keys) for name in files]
    render = fill(
        _A_ROW_FOR_EACH_TARGET if named else _A_ROW_EACH, keys=keys, columns=wanted.columns, header=headers[0]
    )
    return task_file(
        _TEMPLATE, id=sample.columns[0], ids=pattern.code, render=render,
        summary=Code(f"Each id of a submission joins {'a key and what is asked for' if named else 'several columns'}."),
        constants=lines(wanted.constants, listed, "" if pattern.is_named_in(said) else _doubt(pattern, fits)),
        steps=lines(_reading(download, train, pattern, inputs, wanted), *steps),
        more=Code(fill(", ids=$hidden", hidden=hidden) * bool(hidden) + shared),
    )  # fmt: skip


def _doubt(pattern: Pattern, fits: dict[Pattern, float]) -> Code:
    """In a full grid of shops and items, 3_7 may be either's."""
    keys = _keys(pattern)
    for other in fits:
        if fits[other] == fits[pattern] and _keys(other) != keys and sorted(_keys(other)) == sorted(keys):
            doubt = (
                f"The ids are read as {listing(keys)}, and {listing(_keys(other))} fits as well. Check the overview."
            )
            return warning(doubt)
    return Code()


def _train(download: Download) -> Train | None:
    """The train table or, where none is named so, the only one with the sample's target."""
    if download.train is not None:
        return Train(download.train, download.files.train)
    target = download.columns(download.files.sample)[-1]
    found = [name for name in download.table_names if tables.match(target, download.columns(name))]
    return Train(table, found[0]) if len(found) == 1 and (table := download.table(found[0])) is not None else None


def _asked(train: pd.DataFrame, inputs: list[str], headers: list[str]) -> list[Field]:
    """What an id may name, where the sample has one column for all answers: a train column, or a class."""
    if len(headers) > 1:
        return []
    unseen = [name for name in train.columns if name not in inputs and train[name].dtype != object]
    few = [name for name in unseen[:20] if train[name].head(20_000).nunique() <= min(_MOST_CLASSES, len(train) / 2)]
    lists = (
        [] if tables.match(headers[0], train.columns) else [unseen, *(targets.class_names(train[one]) for one in few)]
    )
    return [id_patterns.listed(_ASKED, names) for names in lists if len(names) > 1]


def _named_by(pattern: Pattern, ids: pd.Series) -> list[str]:
    """The targets or classes that the ids name, in their order."""
    return pattern.parsed(ids)[_ASKED].dropna().unique().tolist() if _keys(pattern) != pattern.columns else []


def _keys(pattern: Pattern) -> list[str]:
    return [name for name in pattern.columns if name != _ASKED]


def _fit(pattern: Pattern, ids: pd.Series, train: pd.DataFrame, test: pd.DataFrame | None) -> float:
    """How well the pattern makes the sample's ids from the rows. 0 where it does not."""
    keys, named = _keys(pattern), _named_by(pattern, ids)
    if not keys or (keys != pattern.columns and len(named) < 2):
        return 0
    if test is not None:
        made = pattern.ids(test[keys].merge(pd.Series(named, name=_ASKED), how="cross") if named else test)
        is_whole = not named or len(made) == len(ids) or len(ids) <= SHORT_SAMPLE
        return (1 + made.equals(ids)) if is_whole and made.is_unique and ids.isin(made).all() else 0
    rows = pattern.parsed(ids)
    if rows.isna().any(axis=None) or (named and len(ids) != len(named) * len(rows.drop_duplicates(keys))):
        return 0
    if not (known := [name for name in keys if not pattern.field(name).is_open]):
        return 0.5 * bool(named or any(field.is_time for field in pattern.fields))
    theirs = pd.MultiIndex.from_arrays([pattern.field(name).spelled(train) for name in known])
    share = pd.MultiIndex.from_frame(rows[known]).isin(theirs).mean()
    # Without a time, the ids would only name train rows again.
    return share if share > 0.5 and len(known) < len(keys) else 0


def _attributes(train: pd.DataFrame, pattern: Pattern) -> list[str]:
    """The train columns that each series keeps throughout, and that its test rows therefore have too."""
    series = [field.column for field in pattern.fields if not field.is_open and field.column != _ASKED]
    others = [name for name in train.columns if name not in _keys(pattern) and train[name].dtype != object]
    if not series or not others or not train.duplicated(series).any():
        return []
    counts = train.groupby(series)[others].nunique(dropna=False).max()
    return counts.index[counts == 1].tolist()


def _reading(download: Download, train: Train, pattern: Pattern, inputs: list[str], wanted: answers.Answers) -> Code:
    """The steps that make `train` and `test`."""
    files, test, sample = download.files, download.test, download.sample
    assert sample is not None
    fields, keys = [field for field in pattern.fields if field.column != _ASKED], _keys(pattern)
    numbers = [field.column for field in fields if columns.natural(pd.Series(field.cells)).dtype.kind == "i"]
    spelled = [field.column for field in fields if field.column not in numbers and not field.written]
    classes = [name for name in wanted.labels if wanted.classes or columns.as_numbers(train.table[name]) is None]
    steps: list[str] = [train.steps or fill("train = $read", read=download.reader(train.name, spelled + classes))]
    listed = fill("$read[ID]", read=download.reader(files.sample, sample.columns[:1]))
    if test is None:
        names = pattern.columns
        step = "wanted = $listed\ntest = wanted.str.extract($regex).set_axis($names, axis=1)"
        steps.append(fill(step, listed=listed, regex=pattern.regex, names=names))
        steps.append(fill("test = test[$keys].drop_duplicates()", keys=keys) if names != keys else "")
        steps += [fill("test[$name] = test[$name].astype(int)", name=name) for name in numbers]
    else:
        kept = fill("[$inputs]", inputs=inputs) if inputs != list(test.columns) else ""
        steps.append(fill("test = $read$kept", read=download.reader(files.test, spelled), kept=Code(kept)))
    for field in (field for field in fields if field.written):
        for side, form in (("train", field.read), ("test", field.written if test is None else field.read)):
            step = f"{side}[$name] = pd.to_datetime({side}[$name], format=$form)"
            steps.append(fill(step, name=field.column, form=form))
    if test is None and len(inputs) > len(keys):
        series = [field.column for field in fields if not field.is_open]
        step = 'test = test.merge(train[$columns].drop_duplicates($series), how="left")'
        steps.append(fill(step, columns=series + inputs[len(keys) :], series=series))
    if test is not None and len(keys) == len(pattern.fields) and len(sample) > min(SHORT_SAMPLE, len(test) - 1):
        steps.append(fill("wanted = $listed\ntest = test.set_axis(ids(test)).loc[wanted]", listed=listed))
    return lines(*steps)


def _file_step(download: Download, name: str, train: pd.DataFrame, test: pd.DataFrame, keys: list[str]) -> Code:
    """A key that names a file stays as it is, for the ids, and the file gets a column of its own."""
    if name in test.columns and not download.index.holds(tables.as_text(test[name]).head(200)):
        raise UserError(f"{name} names files for the train rows, and none for the test rows.", "Add the test files.")
    column = f"{name}_file" if name in keys else name
    return lines(*(
        fill(f"{side}[$column] = {side}[$name].astype(str).map($files)", column=column, name=name,
             files=paths.lookup(download.index, table[name], side))
        for side, table in (("train", train), ("test", test if name in test.columns else train))
    ))  # fmt: skip
