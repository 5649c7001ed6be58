"""Global forecasters: one model of all series, on lags and rolling windows that respect the horizon."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.toolkit.panel import KEY, NUMBER, STEP, Forecaster, Panel, Windows, clock_of, last_seen, mean
from autokg.toolkit.parts import as_matrix, categories_of
from autokg.toolkit.seasonality import Seasonality

_MAX_DRAWS, _MAX_MEASUREMENTS = 12, 8
# Changes of more than this many units are clipped, so that one odd step cannot steer a fit.
_LIMIT = 8
_ROUNDS_A_CHECK, _MIN_ROWS_A_KEY = 20, 200


class _History:
    """What was known of each series at an origin, relative to its level there and in its own unit."""

    def __init__(self, panel: Panel, seasons: Seasonality | None, measurements: list[ndarray]) -> None:
        self._panel, values = panel, seasons.adjusted if seasons else panel.values
        self._filled = last_seen(values)
        # An adjusted step holds the other cycles' values, the later ones among them.
        self._cycles = [] if seasons else panel.cycles
        self._short = short = (
            round(panel.cycles[0]) if panel.cycles and panel.cycles[0] < 30 and panel.steps > 8 * panel.cycles[0] else 1
        )
        self._recent, self._long = max(4, 4 * short if short != 12 else 12), max([24, 13 * short, *panel.cycles])
        self._own, self._sizes = Windows(values), Windows(np.abs(panel.values))
        self._changes, self._zeros = (
            Windows(np.abs(np.diff(self._filled, axis=1, prepend=np.nan))),
            Windows(np.where(panel.is_seen, panel.values == 0, np.nan)),
        )
        self._measurements = [Windows(one) for one in measurements]
        self._first = panel.is_seen.argmax(axis=1)
        usual = mean(values)[:, None]
        self._spread = np.sqrt(mean((values - usual) ** 2)) + 1e-12
        scale = (
            1
            if panel.is_log
            else mean(np.abs(values))[:, None] + 1e-12
            if panel.is_multiplicative
            else self._spread[:, None]
        )
        shared = panel.pooled(
            (values - usual) / scale, np.ones((len(values), 1)) * (scale if panel.is_multiplicative else 1)
        )[:-1]
        # Each series as its groups moved, which is far less noisy than its own past.
        self._pooled = [Windows(usual + scale * sum(part[rows] for part, rows in shared))] if shared else []

    def scaling(self, series: ndarray, origins: ndarray) -> tuple[ndarray, ndarray]:
        """The level and the unit."""
        panel, level = self._panel, self._own.mean(series, origins, self._recent)
        level = np.where(np.isnan(level), self._filled[series, origins], level)
        if not panel.is_multiplicative:
            return level, np.ones(len(series)) if panel.is_log else self._spread[series]
        long, whole = (self._sizes.mean(series, origins, length) for length in (self._long, panel.steps))
        return level, np.fmax(np.fmax(long, 0.5 * level), 0.05 * whole) + 0.01 * np.median(self._spread)

    def features(
        self, series: ndarray, origins: ndarray, steps: ndarray, measured: list[ndarray]
    ) -> tuple[ndarray, ndarray]:
        """Changes that may carry over to the target step in proportion, and facts that only trees can use."""
        panel, own, (level, unit) = self._panel, self._own, self.scaling(series, origins)
        lengths = sorted({2, 3, self._short, 2 * self._short, 3 * self._recent, round(self._long), panel.steps} - {1})
        changes = [self._filled[series, origins] - level, *(own.mean(series, origins, one) - level for one in lengths)]
        for windows in (own, *self._pooled):
            now = windows.mean(series, origins, self._recent)
            if windows is not own:
                changes += [windows.mean(series, origins, one) - now for one in (self._short, self._long)]
            for cycle in self._cycles:
                changes += self._seasonal(windows, cycle, series, origins, steps, now)
        relative = [(change / unit).clip(-_LIMIT, _LIMIT) for change in changes]
        for windows, values in zip(self._measurements, measured, strict=True):
            relative.append(values - windows.mean(series, origins, self._recent))
        facts = [
            steps - origins, np.log(unit), level / unit, (origins - self._first[series]).clip(max=self._long / 2),
            self._changes.mean(series, origins, self._long) / unit, self._zeros.mean(series, origins, self._recent),
            self._zeros.mean(series, origins, self._long),
        ]  # fmt: skip
        return np.column_stack(relative).astype("float32"), np.column_stack(facts).astype("float32")

    def _seasonal(
        self, windows: Windows, cycle: float, series: ndarray, origins: ndarray, steps: ndarray, level: ndarray
    ) -> list[ndarray]:
        """How the target's place in earlier cycles differed from the level then, and from the level now."""
        is_yearly = cycle > 30 and cycle != 168 and self._short > 1
        length = self._panel.in_whole_weeks(cycle) if is_yearly else cycle
        back = np.ceil((steps - origins) / length)
        lags = [np.round((back + more) * length).astype(int) for more in range(3 if cycle > 30 else 8)]
        if cycle <= 30:
            swings = np.array(
                [
                    windows.mean(series, steps - lag, 1) - windows.mean(series, origins - lag + lags[0], cycle)
                    for lag in lags
                ]
            )
            return [swings[0], mean(swings[:3], axis=0), mean(swings, axis=0)]
        width = self._short if self._short > 1 else 3
        before = np.array([windows.mean(series, origins - lag, self._recent) for lag in lags])
        around = np.array([windows.mean(series, steps - lag + width // 2, width) for lag in lags])
        exact = np.array([windows.mean(series, steps - lag, 1) for lag in lags])
        made = [
            around[0] - level,
            around[0] - before[0],
            mean(around - before, axis=0),
            exact[0] - around[0],
            mean(exact - around, axis=0),
        ]
        if is_yearly:
            # The same date, beside the same weekday.
            dated = [steps - np.round((back + more) * cycle).astype(int) for more in range(3)]
            made.append(
                mean(
                    np.array(
                        [windows.mean(series, at, 1) - windows.mean(series, at + width // 2, width) for at in dated]
                    ),
                    axis=0,
                )
            )
        return made


class LagModel(Forecaster):
    """A direct multi-step forecast of all series by one model. Each train row is predicted from origins up to a horizon
    before it, by lags, rolling means and earlier seasons, relative to the series' level. A linear autoregression comes
    first, and `rounds` of LightGBM, which also see the row's own columns, fit what it leaves. With `adjusted`, the
    seasons are taken out first, as in Smoothing.
    """

    rounds: int = 160
    learning_rate: float = 0.08
    # How many pairs of a row and an origin it learns from, and after how many horizons a row's weight has halved.
    samples: int = 60_000
    memory: float = 20
    adjusted: bool = False
    params: dict[str, Any] | None = None

    def _fit(self, x: pd.DataFrame, y: ndarray, weights: ndarray | None) -> None:
        super()._fit(x, y, weights)
        panel, rng, clock = self.panel_, np.random.RandomState(self.task.seed), clock_of(self.task, x)
        # Trees cannot extrapolate a time index.
        self.columns_ = [
            name
            for name in x
            if name not in (clock, NUMBER, STEP)
            and not name.startswith(KEY)
            and not name.endswith((": days", ": year"))
        ]
        # Nor should they learn short series by name.
        named = [
            name.removeprefix(KEY) for name, codes in panel.keys.items() if len(x) < _MIN_ROWS_A_KEY * len(set(codes))
        ]
        self.columns_ = [name for name in self.columns_ if name not in named]
        self.measured_ = self._measurements(x, y)
        series, steps = self._places(x)
        self.seasons_ = Seasonality(panel) if self.adjusted else None
        self.history_ = _History(panel, self.seasons_, [self._matrix(x, values) for values in self._measured(x)])
        if self.seasons_:
            y = y - (panel.values - self.seasons_.adjusted)[series, steps]
        recency = 0.5 ** ((steps.max() - steps) / max(self.memory * self.horizon_, 2 * max(panel.cycles, default=0)))
        draws = min(self.samples, len(x) * min(self.horizon_, _MAX_DRAWS)) * recency / recency.sum()
        rows = np.repeat(np.arange(len(x)), (draws + rng.rand(len(x))).astype(int))
        room = steps[rows] - panel.is_seen.argmax(axis=1)[series[rows]]
        rows, room = rows[room > 0], room[room > 0]
        self.coefficients_: ndarray | None = None
        self.trees_: Any = None
        if len(rows) < 20:
            return
        origins = steps[rows] - rng.randint(1, (room - np.minimum(room // 2, 8)).clip(1, self.horizon_) + 1)
        level, unit = self.history_.scaling(series[rows], origins)
        target = ((y[rows] - level) / unit).clip(-_LIMIT, _LIMIT)
        weight = (unit / unit.mean()) ** (1 if self.is_absolute_ else 1.5) * (1 if weights is None else weights[rows])
        changes, facts = self.history_.features(
            series[rows], origins, steps[rows], [one[rows] for one in self._measured(x)]
        )
        design = self._design(changes, facts)
        self.coefficients_ = _ridge(design, target, weight, self.is_absolute_)
        if self.rounds:
            first = design @ self.coefficients_
            self._boost(
                x,
                self._inputs(x.iloc[rows], changes, facts, first),
                target - first,
                weight / weight.mean(),
                len(rows) / len(x),
            )

    def _forecast(self, x: pd.DataFrame, series: ndarray, steps: ndarray) -> ndarray:
        origins = (steps - 1).clip(0, self.panel_.steps - 1)
        level, unit = self.history_.scaling(series, origins)
        if self.coefficients_ is None:
            return self.panel_.filled[series, origins]
        changes, facts = self.history_.features(series, origins, steps, self._measured(x))
        change = self._design(changes, facts) @ self.coefficients_
        if self.trees_:
            change = change + self.trees_.predict(
                self._inputs(x, changes, facts, change), num_threads=self.task.threads
            )
        return self.seasons_.restored(level + unit * change, series, steps) if self.seasons_ else level + unit * change

    def _measurements(self, x: pd.DataFrame, y: ndarray) -> dict[str, float]:
        """The numbers that move most with the target within a series, each with the size of its moves."""
        names = [
            name
            for name in self.columns_
            if x[name].dtype.kind == "f" and not name.startswith(f"{self.task.validation.column}: ")
        ]
        recent = x[STEP].to_numpy() >= np.sort(x[STEP].to_numpy())[-200_000:][0]
        table = x.loc[recent, [*names, NUMBER]].assign(**{STEP: y[recent]})
        moves = table.drop(columns=NUMBER) - table.groupby(NUMBER).transform("mean")
        varying = [name for name in names if moves[name].std() > 1e-6 * table[name].std() > 0]
        strengths = moves[varying].corrwith(moves[STEP]).abs() if moves[STEP].std() > 0 else pd.Series(dtype=float)
        return {name: moves[name].std() for name in strengths[strengths > 0.05].nlargest(_MAX_MEASUREMENTS).index}

    def _measured(self, x: pd.DataFrame) -> list[ndarray]:
        return [x[name].to_numpy(float) / size for name, size in self.measured_.items()]

    def _design(self, changes: ndarray, facts: ndarray) -> ndarray:
        """Each change has one coefficient for the next step and one for the horizon's end."""
        far = (np.log(facts[:, :1].clip(1, self.horizon_)) / np.log(self.horizon_ + 1)).astype("float32")
        known = np.nan_to_num(changes).clip(-_LIMIT, _LIMIT)
        return np.hstack([known, known * far, facts[:, :1].clip(1, self.horizon_) / self.horizon_ / 30])

    def _inputs(self, x: pd.DataFrame, changes: ndarray, facts: ndarray, first: ndarray) -> ndarray:
        return np.column_stack([as_matrix(x[self.columns_], "float32"), changes, facts, first.astype("float32")])

    def _boost(self, x: pd.DataFrame, inputs: ndarray, target: ndarray, weights: ndarray, draws: float) -> None:
        import lightgbm

        settings = {
            "objective": "l1" if self.is_absolute_ else "l2", "learning_rate": self.learning_rate, "num_leaves": 31,
            "min_data_in_leaf": round(20 * max(1, draws)), "feature_fraction": 0.4, "lambda_l2": 10, "max_bin": 127,
            "cat_smooth": 50, "num_threads": self.task.threads, "seed": self.task.seed, "verbose": -1,
            "deterministic": True, "force_col_wise": True, **(self.params or {}),
        }  # fmt: skip
        categories = [self.columns_.index(name) for name in categories_of(x[self.columns_])]
        data = lightgbm.Dataset(inputs, target, weight=weights, categorical_feature=categories, params=settings)
        self.trees_ = lightgbm.Booster(settings, data)
        for done in range(self.rounds):
            self.trees_.update()
            if done and not done % _ROUNDS_A_CHECK and not self._has_time():
                break


def _ridge(design: ndarray, target: ndarray, weights: ndarray, is_absolute: bool) -> ndarray:
    """For absolute errors, by iteratively reweighted least squares."""
    design, robust = design.astype(float), np.ones(len(target))
    for _ in range(5 if is_absolute else 1):
        weighted = design.T * (weights * robust)
        gram = weighted @ design
        penalty = (2e-3 + 10 / len(target)) * np.median(np.diag(gram)[np.diag(gram) > 0]) + 1e-12
        coefficients = np.linalg.solve(gram + penalty * np.eye(len(gram)), weighted @ target)
        errors = np.abs(target - design @ coefficients)
        robust = 1 / np.maximum(errors, 0.2 * np.median(errors) + 1e-9)
    return coefficients
