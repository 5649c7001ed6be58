"""A train table with a row for each series and a column for each period, and a sample that asks for later periods."""

import os
from dataclasses import dataclass

import pandas as pd

from autokg.contest.layouts import compound_ids, paths
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill, lines, task_file, warning
from autokg.contest.reading import columns, dates, tables

_FEWEST_PERIODS = 8
_MOST_ITEMS = 5_000_000

_TEMPLATE = '''
"""The tables have a column for each period. An item is one period of one series."""

import pandas as pd

from autokg.items import Items

LAYOUT = "series_in_rows"
KIND = "regression"
ID, KEY, TIME = $id, $key, $time
HEADERS = $headers
$constants


def wanted(raw):
    return $sample[ID]


def prepare(raw, out):
    $steps
    periods = pd.Series($periods, name=TIME)
    test = wide.loc[wide[KEY].isin(wanted(raw)), $keys].merge(periods, how="cross")
    return Items(train, test, labels=["value"], time=TIME$shared)


def render(items, predictions, raw):
    table = items.join(predictions).pivot(index=KEY, columns=TIME, values="value").set_axis(HEADERS, axis=1)
    return table.reindex(wanted(raw), fill_value=0).reset_index()
'''


@dataclass
class _Periods:
    """The headers that are dates in the format `read`, or else a prefix and a number."""

    headers: list[str]
    moments: pd.Series
    read: str = ""
    prefix: str = ""

    @property
    def column(self) -> str:
        return "date" if self.read else "step"


def recognise(download: Download) -> str | None:
    sample = None if download.plain or download.files.test else download.sample
    if sample is None or sample.shape[1] < 2 or not (name := _train_name(download)):
        return None
    past, wide = _periods(download.columns(name)), download.table(name)
    if past is None or wide is None or len(past.headers) < _FEWEST_PERIODS:
        return None
    keys, asked = [column for column in wide.columns if column not in past.headers], list(sample.columns[1:])
    if not keys or past.column in keys or any(column in wide.columns for column in asked):
        return None
    if columns.as_numbers(wide[past.headers[-1]]) is None:
        return None
    if len(asked) == 1:
        spelled = [key for key in keys if columns.natural(tables.as_text(wide[key])).dtype.kind != "i"]
        last = dict(zip(past.headers[-3:], past.moments[-3:], strict=True))
        long = wide.melt(keys, list(last), past.column, asked[0])
        long[past.column] = long[past.column].map(last)
        steps = _melting(download.reader(name, spelled), keys, past, asked[0], len(wide))
        return compound_ids.written(download, compound_ids.Train(long, name, steps, (past.headers[0],)))
    ids, future = tables.as_text(sample.iloc[:, 0]), _periods(asked)
    shares = {key: ids.isin(cells).mean() for key in keys if (cells := tables.as_text(wide[key])).is_unique}
    if future is None or future.headers != asked or max(shares.values(), default=0) < 0.4:
        return None
    key = max(shares, key=shares.__getitem__)
    listed, shared = paths.sharing(paths.shared(download, past.headers[:1], [name]))
    doubt = f"{1 - shares[key]:.0%} of the sample's rows name no series of {name}. They are submitted as 0."
    return task_file(
        _TEMPLATE, id=sample.columns[0], key=key, time=past.column, headers=asked, keys=keys, shared=shared,
        constants=lines(listed, warning(doubt) if shares[key] < 1 else ""),
        sample=download.reader(download.files.sample, sample.columns[:1]), periods=_future(past, future),
        steps=_melting(download.reader(name, [key]), keys, past, "value", len(wide)),
    )  # fmt: skip


def _train_name(download: Download) -> str | None:
    if (download.raw / download.files.train).is_file():
        return download.files.train
    found = [name for name in download.table_names if len(download.columns(name)) > _FEWEST_PERIODS]
    return found[0] if len(found) == 1 else None


def _periods(headers: list[str]) -> _Periods | None:
    names = pd.Series(headers, dtype="str")
    if len(dated := names[names.str.fullmatch(dates.LOOKS_LIKE)]) > 1:
        for reading in dates.readings(dated):
            moments = dates.parse(dated, reading.format)
            if reading.unread.empty and "|" not in reading.format and moments.is_monotonic_increasing:
                return _Periods(dated.tolist(), moments, read=reading.format)
        return None
    prefix = os.path.commonprefix(headers[-2:]).rstrip("0123456789")
    numbered = names[names.str.startswith(prefix) & names.str.removeprefix(prefix).str.isdecimal()]
    steps = numbered.str.removeprefix(prefix).astype(int)
    return (
        _Periods(numbered.tolist(), steps, prefix=prefix)
        if len(steps) > 1 and steps.diff().iloc[1:].eq(1).all()
        else None
    )


def _melting(read: Code, keys: list[str], past: _Periods, label: str, series: int) -> Code:
    kept = max(_FEWEST_PERIODS, _MOST_ITEMS // series)
    latest = f"# Only the latest periods, to save memory.\nperiods = periods[-{kept}:]" * (len(past.headers) > kept)
    if past.read:
        parse = fill("pd.to_datetime(periods, format=$read)", read=past.read)
    else:
        parse = fill("periods.str.removeprefix($prefix).astype(int)", prefix=past.prefix)
    steps = """
        wide = $read
        periods = wide.columns.drop($keys)
        $latest
        train = wide.melt($keys, list(periods), $time, $label).dropna(subset=$label)
        train[$time] = train[$time].map(dict(zip(periods, $parse)))
    """
    return fill(steps, read=read, keys=keys, latest=Code(latest), time=past.column, label=label, parse=parse)


def _future(past: _Periods, future: _Periods) -> Code:
    """The sample's own periods or, where it only counts them, those that follow the train table's."""
    if past.read and future.read:
        return fill("pd.to_datetime(HEADERS, format=$read)", read=future.read)
    if past.read:
        step = pd.DatetimeIndex(past.moments, freq="infer").freqstr or f"{past.moments.diff().median().days or 1}D"
        return fill("pd.date_range(train[TIME].max(), periods=len(HEADERS) + 1, freq=$step)[1:]", step=step)
    is_counted_on = future.prefix == past.prefix and not future.read and future.moments.iloc[0] > past.moments.iloc[-1]
    first = int(future.moments.iloc[0] if is_counted_on else past.moments.iloc[-1] + 1)
    return Code(f"range({first}, {first} + len(HEADERS))")
