"""Gives each column of the train table its type, and says what stood in the way."""

import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest.competition import ColumnType, Competition
from autokg.contest.dataset import Dataset, converted
from autokg.contest.reading import columns, dates, wide
from autokg.contest.reading.media import FileIndex
from autokg.contest.reading.numerals import NO_NUMBER
from autokg.contest.reading.sources import Sources, joined
from autokg.contest.reading.tables import SUFFIXES, as_text, names_in, required

# Up to this share of cells that are something else does not keep a column from being numbers or dates.
_STRAY_SHARE = 0.05
# With fewer different values, the odd cell is more likely a category of its own, as "3+" is.
_FEWEST_VALUES = 20
# Of a series, on average.
_FEWEST_STEPS = 5
_MONTHS = "%Y%m"
_FLAGS = {"dropped": "--drop", "kept": "--keep"}
_WITH_UNIT = r"-?\d+(?:[.,]\d+)? ?(?:kg|g|lbs?|km|m|cm|mm|m²|mi|ft|l|ml|h|min|s|°C|°F|kWh?|USD|EUR|GBP)"


def assign(competition: Competition, tables: Sources, index: FileIndex) -> None:
    told = {
        required(name, tables.train, _FLAGS.get(kind, "--type")): kind
        for names, kind in competition.overrides.types.items()
        for name in names_in([names], tables.train)
    }
    readings, inputs = {}, set(tables.test.columns.tolist())
    # Any cell could name a file.
    plain = wide.plain_types(tables.train, tables.test) if len(index.paths) < len(tables.test) else {}
    for name in tables.train.columns.tolist():
        is_input, is_id = name in inputs, name == competition.id_column
        if name in competition.targets or (name.startswith("Unnamed: ") and not is_id):
            continue
        if is_input and not is_id and name not in told and name in plain:
            competition.columns[name] = plain[name]
            continue
        cells = joined(tables, name) if is_input else tables.train[name]
        if is_id and told.get(name) in (None, *_FLAGS):
            kind, formats = columns.infer(name, cells, index)
        else:
            kind, formats = examine(name, cells, told.get(name), index, competition.warnings)
        if is_id and not (is_input and (kind in ("date", "file") or told.get(name) not in (None, "dropped"))):
            continue
        (competition.columns if is_input else competition.train_only)[name] = kind
        if kind == "date" and formats:
            readings[name] = formats
    identity = competition.id_column
    if not competition.columns and identity in tables.train and identity in tables.test:
        if _has_other_tables(competition, index):
            competition.columns[identity] = "category"
            competition.warnings.append(f"{identity} is the only input, so models must learn from the other tables.")
    orders = {dates.order_of(formats[0]) for formats in readings.values() if len(formats) == 1} - {None}
    for name, formats in readings.items():
        if len(orders) == 1:
            formats = [one for one in formats if dates.order_of(one) in orders] or formats
        cells = joined(tables, name) if name in competition.columns else tables.train[name]
        form = date_format(name, cells, formats, competition.warnings)
        competition.date_formats[name] = with_placeholders(name, cells, form, competition.warnings)


def retype_series_names(data: Dataset) -> None:
    """In a forecast, a long name that tells the series apart is a category, however much it reads like text."""
    competition, train = data.competition, data.train
    if competition.kind != "regression" or competition.validation.scheme != "time":
        return
    types, told = competition.columns, names_in([*competition.overrides.types], train)
    for name in [name for name, kind in types.items() if kind == "text" and name not in told]:
        keys = [competition.validation.column, *(one for one, kind in types.items() if kind in ("category", "code"))]
        is_key = train.duplicated(keys).any() and not train.duplicated([*keys, name]).any()
        if is_key and train[name].nunique() * _FEWEST_STEPS <= len(train):
            types[name] = "category"


def with_placeholders(name: str, cells: pd.Series, form: str, warnings: list[str]) -> str:
    """The column's format, told of the days that stand for no date in it."""
    distinct = cells.dropna().drop_duplicates()
    moments = converted(name, distinct, "date", form)
    days, text = dates.placeholders(moments), columns.masked(distinct[moments.isna()]).dropna()
    if marks := [*text[dates.real(text).isna()], *days]:
        warnings.append(f"In {name}, {listing(marks, 3)} is taken to stand for no date, and is read as missing.")
    return dates.with_placeholders(form, days)


def _has_other_tables(competition: Competition, index: FileIndex) -> bool:
    own = vars(competition.files).values()
    return any(
        path not in own and path.lower().endswith(SUFFIXES) and not path.endswith(".txt") for path in index.paths
    )


def examine(
    name: str, cells: pd.Series, told: str | None, index: FileIndex, warnings: list[str]
) -> tuple[ColumnType, list[str]]:
    """As `columns.infer`, but heeding --type, and allowing for a few cells that do not fit."""
    if told == dates.SERIAL or told in dates.UNITS:
        return "date", [_in_unit(name, cells, told, warnings)]
    kind, formats = columns.infer(name, cells, index)
    if kind in ("number", "code") and told in (None, "date", *_FLAGS) and columns.are_months(name, cells):
        kind, formats = "date", [_MONTHS]
    if told == "dropped":
        # It is still typed, since the folds may go by it, but no doubt about it is worth stopping for.
        return kind, formats[:1]
    if told == "date" and not formats and (numbers := columns.as_numbers(cells)) is not None:
        formats = [*filter(None, [dates.counted_in(numbers.dropna().to_numpy())])]
    if told == "date" or told in dates.ORDERS:
        formats = formats or _nearly_dates(name, cells, 0.5, warnings)
        fitting = [one for one in formats if told == "date" or dates.order_of(one) in (told, None)]
        if formats and not fitting:
            order = dates.order_of(formats[0])
            raise UserError(f"{name} has dates that can only be {order}.", f"Use --type '{name}={order}'.")
        return "date", fitting
    if told and told != "kept":
        if told in ("number", "code") and kind not in ("number", "code"):
            _note_strays(name, cells, columns.strays(cells, "number"), "number", warnings)
        return told, []  # type: ignore[return-value]
    if formats and formats[0].startswith(dates.SERIAL):
        warnings.append(f"{name} is read as a spreadsheet's days since 1900. If it is not: --type '{name}=number'.")
    if formats == [_MONTHS]:
        warnings.append(f"{name} is read as years and months. If it is not: --type '{name}=number'.")
    if kind not in ("category", "text"):
        return kind, formats
    few = columns.masked(columns.sampled(cells), NO_NUMBER).dropna()
    if len(few) and few.str.fullmatch(dates.LOOKS_LIKE).mean() >= 1 - _STRAY_SHARE:
        if formats := _nearly_dates(name, cells, _STRAY_SHARE, warnings):
            return "date", formats
    elif few.nunique() >= _FEWEST_VALUES and not few.str.fullmatch(r"0\d+").any():
        if columns.strays(few, "number").mean() <= _STRAY_SHARE:
            _note_strays(name, cells, columns.strays(cells, "number"), "number", warnings)
            return "number", []
        if few.str.fullmatch(_WITH_UNIT).all():
            warnings.append(f"{name} has units in its cells, as in {few.iloc[0]!r}, and is read as a {kind}.")
    return kind, []


def _in_unit(name: str, cells: pd.Series, unit: str, warnings: list[str]) -> str:
    form = f"{unit} | {dates.ISO}"
    odd = columns.strays(cells, "date", form)
    if odd.mean() > 0.5 or columns.strays(cells, "date", unit).all():
        example = as_text(cells).iloc[int(odd.argmax())]
        raise UserError(f"{name} holds {example!r}, which is no time in {unit}.", "Check --time-unit.")
    _note_strays(name, cells, odd, "date", warnings)
    return form if columns.strays(cells, "date", unit).sum() > odd.sum() else unit


def date_format(name: str, cells: pd.Series, formats: list[str], warnings: list[str]) -> str:
    """The one format of a column. Day and month are never guessed: folds by time would be in the wrong order."""
    if len(formats) == 1:
        return formats[0]
    text = columns.masked(cells).dropna().drop_duplicates()
    moments = [dates.parse(text, one).dropna() for one in formats]
    differing = moments[0].index[moments[0] != moments[1].reindex(moments[0].index)]
    if differing.empty:
        return formats[0]
    cell = text[differing[0]]
    spelled = [f"{reading[differing[0]]:%d %B %Y}".lstrip("0") for reading in moments]
    for at, reading in enumerate(moments):
        if len(reading) > 12 and (reading.dt.day == 1).all():
            warnings.append(f"{name} is read as the first days of months, with {cell!r} as {spelled[at]}.")
            return formats[at]
    raise UserError(
        f"{cell!r} in {name} could be {spelled[0]} or {spelled[1]}, and no other date tells which.",
        f"Add --type '{name}=mdy' if the month comes first, or --type '{name}=dmy' if the day does.",
    )


def _nearly_dates(name: str, cells: pd.Series, share: float, warnings: list[str]) -> list[str]:
    text = dates.real(columns.masked(cells))
    found = dates.readings(text)
    if len(found) == 2 and not found[0].unread.equals(found[1].unread):
        day_first, month_first = (
            one.unread[~one.unread.isin(other.unread)].iloc[0] for one, other in (found, found[::-1])
        )
        raise UserError(
            f"{name} has the day first in {day_first!r}, and the month first in {month_first!r}.",
            f"Save all its dates in one form, such as 2024-01-31, or use --type '{name}=category'.",
        )
    if not found or (odd := text.isin(found[0].unread)).sum() > share * text.count():
        return []
    _note_strays(name, cells, odd, "date", warnings)
    return [one.format for one in found]


def _note_strays(name: str, cells: pd.Series, odd: pd.Series, kind: str, warnings: list[str]) -> None:
    if odd.any():
        warnings.append(
            f"Read as missing, for being no {kind}: {counted(int(odd.sum()), 'cell')} of {name}, such as "
            f"{as_text(cells[odd]).iloc[0][:60]!r}. To keep them: --type '{name}=category'."
        )
