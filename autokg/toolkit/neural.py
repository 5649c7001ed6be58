"""A multilayer perceptron in numpy, so that the default install needs no deep-learning framework."""

import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse, special

from autokg.contest import metrics
from autokg.toolkit.parts import Model, rows_of

_MOST_EPOCHS = 300
_SEARCH_SHARE = 0.5
_PREDICTED_AT_ONCE = 4096
# The Huber loss's delta, in standard deviations of the target.
_HUBER_DELTA = 0.02


class NeuralNet(Model):
    """An MLP on a Scaled matrix, with hidden `layers`, AdamW (learning `rate`, weight `decay`), weight averaging and a
    loss that matches the metric. Unless `epochs` is given, early stopping on one fold sets it for all. It fits several
    targets jointly.
    """

    takes_all_targets = True
    layers: tuple[int, ...] = (256,)
    decay: float = 0.5
    rate: float = 0.002
    dropout: float = 0.1
    epochs: int | None = None

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        x, self.flat_ = _float32(x), y.ndim == 1
        if self.classifies_:
            target = np.eye(len(self.classes_))[y] if self.flat_ else y
        else:
            self.centre_, self.spread_ = y.mean(axis=0), np.maximum(y.std(axis=0), 1e-12)
            target = ((y - self.centre_) / self.spread_).reshape(len(y), -1)
        target = target.astype("float32")
        weights = np.ones((len(y), 1), "float32") if weights is None else weights.astype("float32")[:, None]
        epochs = self.epochs or self._once(lambda: self._search(x, y, target, weights))
        began = time.monotonic()
        for done, net in enumerate(self._epochs(x, target, weights), 1):
            self.net_ = net
            if done >= epochs or not self._has_time((time.monotonic() - began) / done):
                break

    def _search(self, x: Any, y: ndarray, target: ndarray, weights: ndarray) -> int:
        keep = (1 - _SEARCH_SHARE) * self._seconds_left()
        best: list[int] = []
        for holdout in self._holdouts(y):
            losses: list[float] = []
            held = rows_of(x, holdout)
            for net in self._epochs(rows_of(x, ~holdout), target[~holdout], weights[~holdout]):
                cells = self._losses(net.outputs(held), target[holdout]) * weights[holdout]
                losses.append(float(cells.sum(axis=1).mean()))
                # A gain in the fourth digit is not worth more epochs.
                good_enough = min(losses) * 1.0003 + (3e-4 if self.classifies_ else 3e-5)
                top = int(np.argmax(np.array(losses) <= good_enough)) + 1
                if len(losses) >= min(top + 3 + top // 4, _MOST_EPOCHS):
                    break
                if not self._has_time(keep):
                    return round(np.mean(best)) if best else 2 * top
            best.append(top)
        return round(np.mean(best)) if best else 30

    def _epochs(self, x: Any, target: ndarray, weights: ndarray) -> Iterator["_Net"]:
        """Trains, and after each epoch yields an exponential moving average of the weights."""
        rows, rng = len(target), np.random.default_rng(self.task.seed)
        batch = int(np.clip(2 * rows**0.5, 16, 512))
        sizes = (x.shape[1], *self.layers, target.shape[1])
        net, mean = _Net(sizes), _Net(sizes)
        for matrix in net.weights:
            matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix))
        if self.classifies_:
            shares = target.mean(axis=0).clip(1e-4, 1 - 1e-4)
            net.biases[-1][:] = np.log(shares) if self.flat_ else special.logit(shares)
        step = _adam(net, self.rate, self.decay)
        # Drawing new masks at each step would take longer than the step.
        masks = (rng.random((8 * batch, max(self.layers))) >= self.dropout) / np.float32(1 - self.dropout)
        steps, memory = 0, 2.5 * rows / batch
        while True:
            for chosen in np.array_split(rng.permutation(rows), max(1, rows // batch)):
                starts = rng.integers(len(masks) - len(chosen), size=len(self.layers))
                kept = [masks[at : at + len(chosen), :width] for at, width in zip(starts, self.layers, strict=True)]
                layers = net.forward(x[chosen], kept)
                grad = self._loss_gradient(layers[-1], target[chosen]) * (weights[chosen] / len(chosen))
                step(net.gradient(layers, grad, 1 / (1 - self.dropout)))
                steps += 1
                if steps % 4 == 0:
                    mean.values += np.float32(min(1, 4 / min(memory, steps / 3))) * (net.values - mean.values)
            yield mean if steps >= 4 else net

    def _loss_gradient(self, outputs: ndarray, target: ndarray) -> ndarray:
        if self.classifies_:
            return self._probabilities(outputs) - target
        miss = outputs - target
        return (miss / _HUBER_DELTA).clip(-1, 1) if metrics.traits(self.task.metric).absolute else miss

    def _losses(self, outputs: ndarray, target: ndarray) -> ndarray:
        if not self.classifies_:
            return np.abs(outputs - target) ** (1 if metrics.traits(self.task.metric).absolute else 2)
        if self.flat_:
            return -target * special.log_softmax(outputs, axis=1)
        return np.logaddexp(0, outputs) - target * outputs

    def _probabilities(self, outputs: ndarray) -> ndarray:
        return special.softmax(outputs, axis=1) if self.flat_ else special.expit(outputs)

    def _predict(self, x: Any) -> ndarray:
        outputs = self.net_.outputs(_float32(x)).astype(float)
        if self.classifies_:
            return self._probabilities(outputs)
        return (outputs[:, 0] if self.flat_ else outputs) * self.spread_ + self.centre_


class _Net:
    """All weights lie in one array, so that the optimiser takes one pass."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self.sizes = sizes
        self.values = np.zeros(sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)), "float32")
        self.weights, self.biases = self._views(self.values)

    def __reduce__(self) -> Any:
        """Plain pickling would detach the views from their array."""
        return _Net, (self.sizes,), self.values

    def __setstate__(self, values: ndarray) -> None:
        self.values[:] = values

    def forward(self, x: Any, masks: list[ndarray] | None = None) -> list[Any]:
        layers = [x]
        for depth, (matrix, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = layers[-1] @ matrix
            values += bias
            if depth < len(self.weights) - 1:
                np.maximum(values, 0, out=values)
                if masks:
                    values *= masks[depth]
            layers.append(values)
        return layers

    def outputs(self, x: Any) -> ndarray:
        starts = range(0, x.shape[0], _PREDICTED_AT_ONCE)
        return np.vstack([self.forward(x[at : at + _PREDICTED_AT_ONCE])[-1] for at in starts])

    def gradient(self, layers: list[Any], grad: ndarray, boost: float) -> ndarray:
        gradient = np.empty_like(self.values)
        weights, biases = self._views(gradient)
        for depth in reversed(range(len(weights))):
            weights[depth][:] = layers[depth].T @ grad
            biases[depth][:] = grad.sum(axis=0)
            if depth:
                grad = (grad * np.float32(boost)) @ self.weights[depth].T
                grad *= layers[depth] > 0
        return gradient

    def _views(self, values: ndarray) -> tuple[list[ndarray], list[ndarray]]:
        weights, biases, at = [], [], 0
        for inputs, outputs in pairwise(self.sizes):
            weights.append(values[at : at + inputs * outputs].reshape(inputs, outputs))
            at += (inputs + 1) * outputs
            biases.append(values[at - outputs : at])
        return weights, biases


def _adam(net: _Net, rate: float, decay: float) -> Callable[[ndarray], None]:
    m, v, steps = np.zeros_like(net.values), np.zeros_like(net.values), 0

    def step(gradient: ndarray) -> None:
        nonlocal m, v, steps
        steps += 1
        # A dead unit's numbers would shrink until they are denormal, and arithmetic on those is many times slower.
        gradient += 1e-12
        m *= 0.9
        m += gradient
        v *= 0.99
        v += np.square(gradient, out=gradient)
        np.sqrt(v, out=gradient)
        gradient += 1e-6
        np.divide(m, gradient, out=gradient)
        gradient *= rate * (1 - 0.99**steps) ** 0.5 / (1 - 0.9**steps)
        net.values *= 1 - rate * decay
        net.values -= gradient

    return step


def _float32(x: Any) -> Any:
    return x.tocsr().astype("float32") if sparse.issparse(x) else np.ascontiguousarray(x, "float32")
