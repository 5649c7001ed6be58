"""Reads dates in the spellings that people use, and tells when the order of day and month is open."""

from dataclasses import dataclass

import pandas as pd

ISO = "ISO8601"
# Days since the end of 1899, which is how a spreadsheet saves a date that has lost its format.
SERIAL = "serial"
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
        if one == SERIAL:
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
    distinct = text.dropna().drop_duplicates()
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
