"""Public holidays."""

from typing import Any

import numpy as np
import pandas as pd
from dateutil.easter import easter
from numpy import ndarray

from autokg.contest.reading.tables import key, words
from autokg.toolkit.parts import Transformer, categories_of, with_columns

_NEAR, _NEAR_EASTER = 10, 60


class Holidays(Transformer):
    """After TableFeatures: the days from Easter, the day of the month and, for `country` or a column that names
    countries, the last public holiday and the days since it and until the next. Label-free.
    """

    country: str | None = None

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        # Of several dates, such as a shop's opening and the day of its sales, the latest is the row's own.
        dates = (name for name in x.columns if name.endswith(": days"))
        self.clocks_ = sorted(dates, key=lambda name: -x[name].mean())[:1]
        self.column_: str | None = None
        self.calendars_: dict[Any, Any] = {}
        for clock in self.clocks_:
            first, last = pd.to_datetime([x[clock].min(), x[clock].max()], unit="D").year
            self.years_ = range(first - 1, last + 2)
            if self.country:
                self.calendars_ = {None: _calendar(self.country, self.years_, may_be_code=True)}
                if self.calendars_[None] is None:
                    raise ValueError(f"Holidays knows no country {self.country!r}. Give its name or its ISO code")
            for name in () if self.country else categories_of(x):
                values, may_be_code = x[name].cat.categories[:250], bool(words(name) & {"country", "nation"})
                found = {
                    one: days for one in values if (days := _calendar(str(one), self.years_, may_be_code)) is not None
                }
                if len(found) > max(len(values) / 2, len(self.calendars_)):
                    self.column_, self.calendars_ = name, found
        return self.transform(x)

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        added: dict[str, Any] = {}
        for clock in self.clocks_:
            days, prefix = np.floor(x[clock].to_numpy(float)), clock.removesuffix("days")
            easters = _days([easter(year) for year in self.years_])
            from_easter = days - easters[np.searchsorted(easters + 182, days).clip(max=len(easters) - 1)]
            added[f"{prefix}from Easter"] = from_easter.clip(-_NEAR_EASTER, _NEAR_EASTER)
            added[f"{prefix}day of month"] = pd.to_datetime(days, unit="D").day.to_numpy(float)
            if self.calendars_:
                added |= {prefix + name: column for name, column in self._holidays(x, days).items()}
        return with_columns(x, added)

    def _holidays(self, x: pd.DataFrame, days: ndarray) -> dict[str, Any]:
        names = pd.Index(sorted({name for calendar in self.calendars_.values() for name in calendar}))
        since, until, latest = np.full((3, len(x)), np.nan)
        for country, calendar in self.calendars_.items():
            rows = np.flatnonzero(x[self.column_] == country) if self.column_ else np.arange(len(x))
            at = (np.searchsorted(calendar.index, days[rows], side="right") - 1).clip(0, len(calendar) - 2)
            since[rows], until[rows] = days[rows] - calendar.index[at], calendar.index[at + 1] - days[rows]
            latest[rows] = names.get_indexer(calendar)[at]
        holiday = pd.Categorical.from_codes(np.where(since < _NEAR, latest, -1).astype(int), names)
        return {"since holiday": since.clip(max=_NEAR), "until holiday": until.clip(max=_NEAR), "holiday": holiday}


def _calendar(country: str, years: range, may_be_code: bool) -> pd.Series | None:
    """The holidays' names by day. Short codes are also those of states and of much else."""
    import holidays

    for name, code, long_code, *_ in holidays.registry.COUNTRIES.values():
        if key(country) == key(name) or (country.upper() in (code, long_code) and (may_be_code or country == "USA")):
            found = dict(sorted(holidays.country_holidays(code, years=years, language="en_US").items()))
            # Some calendars list every Sunday.
            named = pd.Series(list(found.values()), _days(list(found)))
            named = named[named.map(named.value_counts()) < 20 * len(years)]
            return named if len(named) > 1 else None
    return None


def _days(dates: list[Any]) -> ndarray:
    return np.array(dates, "datetime64[D]").astype(float)
