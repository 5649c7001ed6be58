"""One Newton step of boosting on a single feature: what it would gain on held-out rows, and whether that is chance.

The step is a slope on the feature's rank, or a value for each of its bins or levels. Each block of rows is corrected by
a step that was fitted to the other blocks. The p-value is from flipping the signs of whole blocks' gradients, which
holds where the rows of a group or a period err together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy import ndarray

_BINS, _FEW_VALUES, _MOST_LEVELS = 32, 100, 5000
# L2 penalties on a level's value, in rows.
_PENALTIES = (3, 30, 300)
_FLIPS, _FIRST_FLIPS = 1 << 17, 1 << 10


@dataclass
class Step:
    gain: float = 0
    se: float = 0
    shape: str = "constant"
    p: float = 1
    # The held-out correction as (blocks, levels, outputs), and each row's level.
    values: ndarray | None = None
    codes: ndarray | None = None
    # For each pair of blocks, how far they pull the same way.
    agreement: ndarray | None = None

    @property
    def deviations(self) -> float:
        return 0 if self.agreement is None else self.agreement.sum() / (np.linalg.norm(self.agreement) or 1)


class Gradients:
    def __init__(self, grad: ndarray, curvature: ndarray, blocks: ndarray) -> None:
        """The loss's two derivatives, as (rows, outputs)."""
        self._grad, self._curvature = grad, curvature
        self._blocks = np.unique(blocks, return_inverse=True)[1]
        self._count = self._blocks.max() + 1
        self._pairs = np.triu_indices(self._count, 1)
        # What a free parameter gains on the rows that it was fitted to, if those are independent.
        self.chance_gain = float(((grad**2).sum(axis=0) / curvature.sum(axis=0)).sum() / 2)

    def best_step(self, values: ndarray, is_category: bool) -> Step:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        if len(distinct) < 2:
            return Step()
        steps = []
        if is_category or len(distinct) <= _FEW_VALUES:
            steps.append(self._by_level(np.minimum(by_frequency(codes), _MOST_LEVELS), "by value"))
        if not is_category and len(distinct) > 2:
            fine = bins(values, _BINS)
            steps += [self._by_slope(fine), *(self._by_level(one, "curved") for one in (fine, (fine + 5) // 6))]
        best = max(steps, key=lambda step: step.gain)
        if best.gain > 0:
            best.p = min(1, len(steps) * self._p_value(max(steps, key=lambda step: step.deviations)))
        return best

    def take(self, step: Step) -> None:
        assert step.values is not None
        self._grad = self._grad + self._curvature * step.values[self._blocks, step.codes]

    def _sums(self, codes: ndarray) -> tuple[ndarray, ndarray]:
        """Of the gradient and the curvature, as (blocks, levels, outputs)."""
        levels = int(codes.max()) + 1
        cells, shape = self._blocks * levels + codes, (self._count, levels)
        grad, curvature = (
            np.stack([np.bincount(cells, column, self._count * levels).reshape(shape) for column in one.T], axis=2)
            for one in (self._grad, self._curvature)
        )
        return grad, curvature

    def _by_level(self, codes: ndarray, shape: str) -> Step:
        (grad, curvature), unit = self._sums(codes), self._curvature.mean(axis=0)
        pulls, weights = grad.sum(axis=0) - grad, curvature.sum(axis=0) - curvature
        each = (_scored(grad, curvature, -pulls / (weights + rows * unit), codes, shape) for rows in _PENALTIES)
        step = max(each, key=lambda step: step.gain)
        step.agreement = self._agreement(grad / np.sqrt(curvature.sum(axis=0) + _PENALTIES[1] * unit))
        return step

    def _by_slope(self, codes: ndarray) -> Step:
        grad, curvature = self._sums(codes)
        counts = np.bincount(codes) * (np.arange(codes.max() + 1) > 0)
        ranks = np.where(counts > 0, (np.cumsum(counts) - counts / 2) / counts.sum() - 0.5, 0)[:, None]
        pulls, weights = (grad * ranks).sum(axis=1), (curvature * ranks**2).sum(axis=1) + 1e-300
        slopes = -(pulls.sum(axis=0) - pulls) / (weights.sum(axis=0) - weights + 1e-3 * weights.mean(axis=0))
        shape = "monotonic" if slopes.shape[1] > 1 else "rising" if slopes.mean() > 0 else "falling"
        step = _scored(grad, curvature, slopes[:, None] * ranks, codes, shape)
        step.agreement = self._agreement(pulls / np.sqrt(weights.sum(axis=0)))
        return step

    def _agreement(self, pulls: ndarray) -> ndarray:
        flat = pulls.reshape(self._count, -1)
        return (flat @ flat.T)[self._pairs]

    def _p_value(self, step: Step) -> float:
        assert step.agreement is not None
        pairs = np.zeros((self._count, self._count), "float32")
        pairs[self._pairs] = step.agreement / (np.linalg.norm(step.agreement) or 1)
        for signs in (self._signs[:_FIRST_FLIPS], self._signs):
            reached = int((np.einsum("ij,ij->i", signs @ pairs, signs) >= step.deviations - 1e-4).sum())
            if reached > 20:
                break
        return (reached + 0.5) / len(signs)

    @cached_property
    def _signs(self) -> ndarray:
        return np.random.RandomState(0).randint(2, size=(_FLIPS, self._count), dtype="int8").astype("float32") * 2 - 1


def bins(values: ndarray, count: int) -> ndarray:
    """By quantiles, from 1 on. A missing value gets 0."""
    known = values[~np.isnan(values)]
    sample = np.sort(known[:: len(known) // 5000 + 1])
    edges = sample[np.arange(1, count) * len(sample) // count] if len(sample) else sample
    # Between its two ranks, so that a value which fills several bins keeps one to itself.
    places = (np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right") + 1) // 2
    return np.where(np.isnan(values), 0, places + 1)


def by_frequency(codes: ndarray) -> ndarray:
    """Numbered anew, from the commonest."""
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]


def _scored(grad: ndarray, curvature: ndarray, values: ndarray, codes: ndarray, shape: str) -> Step:
    gains = -(grad * values + curvature * values**2 / 2).sum(axis=(1, 2))
    return Step(float(gains.sum()), float(gains.std(ddof=1) * np.sqrt(len(gains))), shape, 1, values, codes)
