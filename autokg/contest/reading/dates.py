"""Reads dates in the spellings that people use, and tells when the order of day and month is open."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

ISO = "ISO8601"
# Days since the end of 1899, which is how a spreadsheet saves a date that has lost its format.
SERIAL = "serial"
# The microseconds in each unit of time since 1970.
UNITS = {"days": 864e8, "seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
COUNT = r"\d{5,19}(?:\.\d+)?"
LOOKS_LIKE = (
    r"(?:\d{4}-\d\d|(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}).*)"
)
# What --type calls each order, and how its formats begin.
ORDERS = {"mdy": ("%m/", "%m-"), "dmy": ("%d/", "%d-%m")}

# A column with several spellings has their formats joined by this.
_OR = " | "
_DAYS = ["%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m-%d-%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y",
         "%m-%d-%y", "%d-%m-%y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y",
         "%b %d %Y", "%B %d %Y"]  # fmt: skip
_HOURS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S.%f"]
_MOST_SPELLINGS = 8
_EXAMPLES = 20
# Where each kind of count lies from about 1980 to 2050, so that no two overlap.
_RANGES = {
    SERIAL: (3e4, 5.5e4), "%Y%m%d": (19e6, 21e6), "seconds": (3e8, 2.6e9), "milliseconds": (3e11, 2.6e12),
    "microseconds": (3e14, 2.6e15), "nanoseconds": (3e17, 2.6e18),
}  # fmt: skip
# What databases write for no date: the years 0, 1 and 9999, or their last day as a count.
_NO_DATE = r"^(?:9999|000[01])[-/.]|[-/. ](?:9999|000[01])(?: |$)|^(?:2958465|99991231|253402\d{6}(?:\d{3})*)(?:\.0)?$"
# Begins the part of a format that names a day which stands for no date in that column.
_NONE = "none on "
_FAR_DAYS = 20 * 365


@dataclass
class Reading:
    format: str
    # The distinct cells that it does not fit.
    unread: pd.Series


def parse(text: pd.Series, formats: str) -> pd.Series:
    """A cell that fits none of the formats becomes missing."""
    codes, distinct = pd.factorize(text)
    waiting, parts = pd.Series(distinct).str.removesuffix(" UTC"), []
    for one in formats.split(_OR):
        if one.startswith(_NONE):
            continue
        if one in UNITS:
            micros = pd.to_numeric(waiting, errors="coerce").astype(float) * UNITS[one]
            moments = pd.to_datetime(micros.where(micros.abs() < 1e17).round().astype("Int64"), unit="us")
            moments = moments.dt.as_unit("us")
        elif one == SERIAL:
            days = pd.to_numeric(waiting, errors="coerce")
            moments = pd.to_datetime(days.where(days.between(0, 100_000)), unit="D", origin="1899-12-30")
            moments = moments.dt.round("s").dt.as_unit("us")
        else:
            moments = pd.to_datetime(waiting, format=one, utc=True, errors="coerce").dt.tz_localize(None)
        parts.append(moments.dropna())
        waiting = waiting[moments.isna()]
    known = pd.concat([part for part in parts if len(part)] or parts[:1])
    return known.reindex(codes).set_axis(text.index).rename(text.name)


def readings(text: pd.Series) -> list[Reading]:
    """The best way to read these cells. There are two, month first and day first, where neither is the better."""
    distinct = real(text.dropna().drop_duplicates()).dropna()
    is_count = distinct.str.fullmatch(COUNT)
    # One table, or some rows, may have lost their format.
    if 0 < is_count.sum() < len(distinct) and (units := counted_in(distinct[is_count].astype(float).to_numpy())):
        return [Reading(units + _OR + one.format, one.unread) for one in readings(distinct[~is_count])]
    if distinct.str.match(r"\d{4}-").all() and parse(distinct, ISO).notna().all():
        return [Reading(ISO, distinct[:0])]
    formats = _candidates(distinct)
    found: list[Reading] = []
    for other in reversed(ORDERS.values()):
        joined = _OR.join(one for one in formats if not one.startswith(other))
        if joined and all(joined != reading.format for reading in found):
            found.append(Reading(joined, distinct[parse(distinct, joined).isna()]))
    if len(found) < 2:
        return found
    first, second = (set(reading.unread.index) for reading in found)
    return found[:1] if first < second else found[1:] if second < first else found


def real(text: pd.Series) -> pd.Series:
    """With a gap for each spelling of no date."""
    is_none = text.str.contains(_NO_DATE, na=False)
    return text.mask(is_none) if is_none.any() else text


def counted_in(numbers: np.ndarray) -> str | None:
    """The format in which all these numbers are dates of our time. 0 and less may stand for none."""
    known = numbers[(numbers > 0) & ~np.isin(numbers, (2958465, 99991231, 253402214400, 253402300799))]
    within = {unit: (low <= known) & (known < high) for unit, (low, high) in _RANGES.items()}
    is_covered = len(known) and np.any(list(within.values()), axis=0).all()
    return _OR.join(unit for unit, fits in within.items() if fits.any()) if is_covered else None


def placeholders(moments: pd.Series) -> list[str]:
    """Days such as 1900-01-01 and 2099-12-31, which lie at a turn of the year and decades from all the others."""
    days = pd.Series(moments.dropna().dt.floor("D").unique())
    at_a_turn = (days.dt.day_of_year == 1) | ((days.dt.month == 12) & (days.dt.day >= 30))
    if at_a_turn.mean() > 0.3:
        return []
    far, usual = pd.Timedelta(days=_FAR_DAYS).as_unit("s"), days[~at_a_turn]
    return sorted(str(day.date()) for day in days[(days < usual.min() - far) | (days > usual.max() + far)])


def spelling(formats: str) -> str:
    """The first of a column's formats in which a date can be written."""
    return next(one for one in formats.split(_OR) if "%" in one)


def with_placeholders(formats: str, days: list[str]) -> str:
    return _OR.join([formats, *(_NONE + day for day in days)])


def without_placeholders(moments: pd.Series, formats: str) -> pd.Series:
    days = [pd.Timestamp(one.removeprefix(_NONE)) for one in formats.split(_OR) if one.startswith(_NONE)]
    is_none = (moments.dt.year < 2) | (moments.dt.year == 9999)
    is_none |= moments.dt.floor("D").isin(days) if days else False
    return moments.mask(is_none) if is_none.any() else moments


def order_of(formats: str) -> str | None:
    spellings = formats.split(_OR)
    return next((order for order, starts in ORDERS.items() if any(one.startswith(starts) for one in spellings)), None)


def _candidates(distinct: pd.Series) -> list[str]:
    """The formats that fit some cells of each of the commonest shapes, such as 9/9/yyyy."""
    likely = distinct[distinct.str.fullmatch(LOOKS_LIKE)]
    shapes = likely.str.replace(r"[A-Za-z]+", "a", regex=True).str.replace(r"\d{4,}", "y", regex=True)
    shapes = shapes.str.replace(r"\d+", "9", regex=True)
    formats = []
    for shape in shapes.value_counts().index[:_MOST_SPELLINGS]:
        cells = likely[shapes == shape]
        examples = cells.iloc[:: len(cells) // _EXAMPLES + 1].str.removesuffix(" UTC")
        hours = _HOURS[1:] if ":" in shape else _HOURS[:1]
        for one in [ISO] if shape.startswith("y-") else [day + hour for hour in hours for day in _DAYS]:
            if pd.to_datetime(examples, format=one, utc=True, errors="coerce").notna().any():
                # The examples may all have missed the one cell that shows the other order.
                twin = one[3:6] + one[:3] + one[6:] if order_of(one) else one
                formats += [one, twin]
    return list(dict.fromkeys(formats))
