"""A seasonal decomposition of many series at once, in which a short or noisy series borrows its group's seasons."""

import numpy as np
from numpy import ndarray
from scipy import sparse

from autokg.toolkit.panel import Panel, Windows, mean, ratio

# A cycle's weight halves with every so many later ones.
_HALF_LIFE, _SHORT_HALF_LIFE, _SHORT = 5, 26, 200
# How far a profile is believed where no two cycles overlap, and as how many steps the other series' evidence counts.
_UNTESTED_TRUST, _PRIOR_STEPS = 0.8, 24


class Seasonality:
    """The seasons of a panel, in each series' `unit`."""

    def __init__(self, panel: Panel) -> None:
        self._panel, values = panel, panel.values
        self.unit = _unit(panel)
        self._profiles: dict[float, ndarray] = {}
        # The values less their seasons. Each step's season comes from other cycles, as a forecast's will.
        self.adjusted = values
        for cycle in panel.cycles:
            phases = panel.phases(np.arange(panel.steps), cycle)
            swings = (self.adjusted - centred_mean(self.adjusted, cycle, whole=True)) / self.unit
            profile, season = np.zeros((len(values), max(phases.max() + 1, round(cycle)))), np.zeros(values.shape)
            sizes = self.unit if panel.is_multiplicative else np.ones((len(values), 1))
            for part, rows in panel.pooled(swings.clip(-30, 30), sizes):
                # The slow part of a long cycle repeats more surely than its single steps do.
                slow = [centred_mean(part, 2 * round(cycle / 40) + 1)] if cycle > 30 else []
                for band in (*slow, part - sum(slow)):
                    own_profile, own_season = _shrunk_profile(band, phases, profile.shape[1], cycle)
                    profile += own_profile[rows]
                    season += own_season[rows]
            self._profiles[cycle], self.adjusted = profile, self.adjusted - season * self.unit

    def restored(self, adjusted: ndarray, series: ndarray, steps: ndarray) -> ndarray:
        """Puts the seasons back into adjusted values."""
        panel, (distinct, places) = self._panel, np.unique(steps, return_inverse=True)
        unit = self.unit[series, steps.clip(max=panel.steps - 1)]
        if panel.is_multiplicative:
            unit = np.where(steps >= panel.steps, adjusted.clip(0.5 * unit, 2 * unit), unit)
        for cycle, profile in self._profiles.items():
            adjusted = adjusted + unit * profile[series, panel.phases(distinct, cycle)[places] % profile.shape[1]]
        return adjusted


def centred_mean(values: ndarray, length: float, *, whole: bool = False) -> ndarray:
    """A moving average. With `whole`, the windows stay full at the edges, so that no season gets into it there."""
    windows, steps, length = Windows(values), np.arange(values.shape[1]), min(round(length), values.shape[1])
    halves = []
    for ahead in {length // 2, (length - 1) // 2}:
        ends = (steps + ahead).clip(length - 1, steps[-1]) if whole else steps + ahead
        halves.append(windows.mean(slice(None), ends, length))
        if whole and (lag := min(length, len(steps) - length)) > 0.2 * length:
            # Beyond the outer windows' centres, the trend goes on as from cycle to cycle.
            first, last = (
                windows.mean(slice(None), np.array([end]), length)
                - windows.mean(slice(None), np.array([end - lag]), length)
                for end in (length - 1 + lag, steps[-1])
            )
            beyond = steps + ahead - ends
            halves[-1] += np.nan_to_num(np.where(beyond < 0, first, last) / lag * beyond)
    return np.mean(halves, axis=0)


def _unit(panel: Panel) -> ndarray:
    """The size of each series' swings at each step."""
    values = panel.values
    if panel.is_log:
        return np.ones(values.shape)
    if not panel.is_multiplicative:
        return np.broadcast_to(np.sqrt(mean((values - mean(values)[:, None]) ** 2))[:, None] + 1e-12, values.shape)
    overall, longest = mean(np.abs(values))[:, None], max([12, *panel.cycles])
    local = centred_mean(np.abs(values), longest if longest > 30 or longest % 4 == 0 else 8 * longest, whole=True)
    return np.fmax(np.where(np.isnan(local), overall, local), 0.05 * overall) + 1e-12


def _shrunk_profile(values: ndarray, phases: ndarray, width: int, cycle: float) -> tuple[ndarray, ndarray]:
    """Each row's mean by phase, and the same for each step without that step. Both are shrunk by the factor with
    which the other cycles best predict a step.
    """
    steps, is_seen = np.arange(len(phases)), ~np.isnan(values)
    half_life = cycle * (_SHORT_HALF_LIFE if cycle < _SHORT and len(phases) > 30 * cycle else _HALF_LIFE)
    weights = is_seen * 0.5 ** np.minimum((steps[-1] - steps) / half_life, 20)
    values, by_phase = (
        np.nan_to_num(values),
        sparse.csr_array((np.ones(len(steps)), (steps, phases)), (len(steps), width)),
    )
    sums, totals = (weights * values) @ by_phase, weights @ by_phase
    rest = totals[:, phases] - weights
    others = ratio(sums[:, phases] - weights * values, np.where(rest > 1e-9 * totals[:, phases], rest, 0))
    is_tested = is_seen & ~np.isnan(others)
    agreement, energy = (np.nansum(weights * others * one, axis=1) for one in (values, others))
    tests = (weights * is_tested).sum(axis=1)
    own = np.nan_to_num(ratio(agreement, energy)).clip(-1, 2)
    usual = (own @ tests + _UNTESTED_TRUST * _PRIOR_STEPS / 4) / (tests.sum() + _PRIOR_STEPS / 4)
    trust = ((own * tests + usual * _PRIOR_STEPS) / (tests + _PRIOR_STEPS)).clip(0, 1)[:, None]
    profile = trust * np.nan_to_num(ratio(sums, totals))
    return profile, np.where(np.isnan(others), profile[:, phases], trust * others)
