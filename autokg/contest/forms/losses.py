"""Smooth surrogates of the metrics. Blends and stacks minimise them, and audits compare replays by them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy import ndarray


@dataclass
class Loss(ABC):
    """A loss on fixed rows. `reduce` makes predictions into cells that mix linearly, so a blend's loss is convex."""

    # What each cell should be, as (rows, cells per row), and the weight of each cell or row.
    target: ndarray
    weights: ndarray

    def on(self, rows: ndarray) -> Self:
        """The loss of a subset, for cells that `reduce` has made of those rows."""
        return replace(self, target=self.target[rows], weights=self.weights[rows])

    def row_losses(self, oof: ndarray) -> ndarray:
        return self.with_grad(self.reduce(oof, np.arange(len(self.target))))[0].mean(axis=(0, 2))

    def with_grad(self, cells: ndarray) -> tuple[ndarray, ndarray]:
        """Each cell's weighted loss, and its gradient."""
        losses, grad = self._unweighted(cells)
        return losses * self.weights, grad * self.weights

    def residuals(self, cells: ndarray) -> ndarray:
        return cells - self.target

    @abstractmethod
    def reduce(self, oof: ndarray, rows: ndarray) -> ndarray:
        """The cells of these rows, as (repeats, rows, cells per row)."""

    @abstractmethod
    def curvature(self, cells: ndarray) -> ndarray:
        """Each cell's second derivative."""

    @abstractmethod
    def of_logits(self, logits: ndarray) -> tuple[float, ndarray]:
        """The total loss of a stack's output, and its gradient."""

    @abstractmethod
    def _unweighted(self, cells: ndarray) -> tuple[ndarray, ndarray]: ...


@dataclass
class SquaredError(Loss):
    # From predictions to the scale of `target`.
    project: Callable[[ndarray], ndarray]
    # What has been taken from `target`. Beside a large common level, a solver could not see the errors.
    level: ndarray | float = field(default=0.0, kw_only=True)

    @classmethod
    def standardised(cls, target: ndarray, project: Callable[[ndarray], ndarray]) -> "SquaredError":
        """Each target is weighted by 1 / its standard deviation, as in a mean of root mean squared errors."""
        return cls(target, np.ones_like(target) / np.maximum(target.std(axis=0), 1e-12), project)

    def reduce(self, oof: ndarray, rows: ndarray) -> ndarray:
        return self.project(oof.take(rows, axis=1)) - self.level

    def curvature(self, cells: ndarray) -> ndarray:
        return np.broadcast_to(2.0 * self.weights, cells.shape)

    def of_logits(self, logits: ndarray) -> tuple[float, ndarray]:
        losses, grad = self.with_grad(logits - self.level)
        return float(losses.sum()), grad

    def _unweighted(self, cells: ndarray) -> tuple[ndarray, ndarray]:
        residuals = self.residuals(cells)
        return residuals**2, 2 * residuals


@dataclass
class PseudoHuber(SquaredError):
    """The absolute error, made smooth within `delta` of 0."""

    delta: float

    def curvature(self, cells: ndarray) -> ndarray:
        """The true curvature is 0 almost everywhere, so the residuals' scale stands in for it."""
        scale = np.abs(self.residuals(cells)).mean(axis=(0, 1)) + 1e-12
        return np.broadcast_to(1 / scale * self.weights, cells.shape)

    def _unweighted(self, cells: ndarray) -> tuple[ndarray, ndarray]:
        residuals = self.residuals(cells)
        losses = np.sqrt(residuals**2 + self.delta**2)
        return losses, residuals / losses


@dataclass
class LogLoss(Loss):
    """A cell is the probability given to the true label. `target` holds the labels."""

    from_logits: Callable[[ndarray], ndarray]

    def residuals(self, cells: ndarray) -> ndarray:
        return cells - 1

    def curvature(self, cells: ndarray) -> ndarray:
        return self.weights / (cells + 1e-6) ** 2

    def _unweighted(self, cells: ndarray) -> tuple[ndarray, ndarray]:
        return -np.log(cells + 1e-6), -1 / (cells + 1e-6)

    def _total(self, of_truth: ndarray, grad: ndarray) -> tuple[float, ndarray]:
        return float(-(np.log(of_truth + 1e-12) * self.weights).sum()), grad * self.weights


class CrossEntropy(LogLoss):
    """For one class index per row."""

    def reduce(self, oof: ndarray, rows: ndarray) -> ndarray:
        positions = rows * oof.shape[2] + self.target[rows, 0]
        return oof.reshape(len(oof), -1).take(positions, axis=1)[..., None].astype(float)

    def of_logits(self, logits: ndarray) -> tuple[float, ndarray]:
        probabilities, truth = self.from_logits(logits), self.target[:, 0]
        of_truth = probabilities[:, np.arange(len(truth)), truth, None]
        return self._total(of_truth, probabilities - np.eye(logits.shape[-1])[truth])


class BinaryCrossEntropy(LogLoss):
    """For a 0 or 1 in each cell."""

    def reduce(self, oof: ndarray, rows: ndarray) -> ndarray:
        oof = oof.take(rows, axis=1)
        return np.where(self.target[rows] == 1, oof, 1.0 - oof.astype(float))

    def of_logits(self, logits: ndarray) -> tuple[float, ndarray]:
        probabilities = self.from_logits(logits)
        return self._total(np.abs(1 - self.target - probabilities), probabilities - self.target)
