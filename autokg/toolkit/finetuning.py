"""What the fine-tuning parts share: fitting within the fold's time, predicting, and being saved with their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime import weights
from autokg.runtime.task import Task
from autokg.toolkit.parts import Estimator, require_package

# A new head learns faster than the pretrained layers, though not beyond this rate.
_HEAD_SPEEDUP, _FASTEST_HEAD = 10, 2e-3
_WEIGHT_DECAY = 0.02
_GPU_BATCHES = 8


@dataclass
class Examples:
    """A network's inputs. A row has one example, or several if it is a long text in windows."""

    # Each example's row.
    rows: ndarray
    batch: Callable[[ndarray], ndarray]
    # How many a CPU takes in one pass, in about a gigabyte.
    at_once: int
    lengths: ndarray | None = None
    # Whatever else the part needs, to label them or to read the outputs.
    source: Any = None


class FineTuned(Estimator):
    """A subclass reads the train rows in `_inspect`, and turns rows into examples and outputs into predictions."""

    task: Task
    model: str | Path = ""
    epochs: float | None = None
    learning_rate: float | None = None
    batch: int = 32

    # By default it trains on about this many examples, within these numbers of epochs.
    _usual: ClassVar[tuple[int, int, int]]
    _view_count = 1

    def fit(self, train: pd.DataFrame) -> Self:
        require_package(self, "torch", "transformers")
        if self.batch < 1 or (self.epochs is not None and self.epochs <= 0) or len(train) < 2:
            raise ValueError(f"{type(self).__name__} needs two train rows, and `batch` and `epochs` above 0")
        import torch

        from autokg.toolkit.networks import devices, encoders, training

        task, folder = self.task, weights.find(self.model)
        task.report("loading the model")
        device = devices.chosen(task.threads)
        self.blueprint_ = encoders.blueprint(folder)
        self._inspect(train, folder)
        torch.manual_seed(task.seed)
        net = self._network(folder).to(device)
        self._fit_to_time(net, train)
        examples = self._examples(train)
        job = training.Job(
            repr((type(self).__name__, self.get_params() | {"task": None})), self._loss(net, train, examples),
            len(examples.rows), self._epochs(len(examples.rows)), self.batch, self._groups(net),
            self._view_count * len(task.real_test) * len(examples.rows) / len(train),
            examples.at_once if device.type == "cpu" else self.batch, examples.lengths,
        )  # fmt: skip
        training.train(net, job, task)
        self.weights_, self._net = encoders.stored(net), net
        return self

    def predict(self, test: pd.DataFrame) -> Any:
        from autokg.toolkit.networks import devices, encoders

        if "_net" not in vars(self):
            self._net = self._network(None).to(devices.chosen(self.task.threads)).eval()
            encoders.restore(self._net, self.weights_)
        examples, device = self._examples(test), devices.of(self._net)
        order = (
            np.arange(len(examples.rows)) if examples.lengths is None else np.argsort(-examples.lengths, stable=True)
        )
        outputs = devices.inferred(
            lambda places: self._net.predict(devices.tensors((examples.batch(places),), device)), order,
            min(examples.at_once, 64) * (1 if device.type == "cpu" else _GPU_BATCHES),
        )  # fmt: skip
        return self._predictions(test, examples, outputs)

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays and JSON, which other versions of torch and transformers can load."""
        return {name: value for name, value in vars(self).items() if name != "_net"}

    def _inspect(self, train: pd.DataFrame, folder: Path) -> None:
        raise NotImplementedError

    def _network(self, folder: Path | None) -> Any:
        """It has an `encoder`, `losses(inputs, labels)` and `predict(inputs)`."""
        raise NotImplementedError

    def _fit_to_time(self, net: Any, train: pd.DataFrame) -> None:
        """Sets whatever depends on the network's measured speed, besides the schedule."""

    def _examples(self, rows: pd.DataFrame) -> Examples:
        raise NotImplementedError

    def _labels(self, train: pd.DataFrame, examples: Examples) -> Callable[[ndarray], ndarray]:
        """This and `_predictions` serve a part with `targets_`."""
        return self.targets_.labels(train, self.task).__getitem__

    def _predictions(self, test: pd.DataFrame, examples: Examples, outputs: Any) -> Any:
        """`outputs` yields each example's place and output."""
        found = dict(outputs)
        rows = np.array([found[at] for at in range(len(test))], float)
        return self.targets_.predictions(rows.reshape(len(test), len(self.targets_.bias)))

    def _epochs(self, count: int) -> float:
        examples, fewest, most = self._usual
        return self.epochs or int(np.clip(examples // count, fewest, most))

    def _loss(self, net: Any, train: pd.DataFrame, examples: Examples) -> Callable[[ndarray], Any]:
        from autokg.toolkit.networks import devices

        labels, given, device = self._labels(train, examples), self.task.weights(train), devices.of(net)
        shares = (np.ones(len(train)) if given is None else given).astype("float32")[examples.rows]

        def loss(places: ndarray) -> Any:
            inputs, truth, weight = devices.tensors((examples.batch(places), labels(places), shares[places]), device)
            return (net.losses([inputs], truth) * weight).mean()

        return loss

    def _groups(self, net: Any) -> list[dict[str, Any]]:
        rate = self.learning_rate or net.encoder.rate
        groups: dict[tuple[float, float], list[Any]] = {}
        for name, values in net.named_parameters():
            own = rate if name.startswith("encoder.") else max(rate, min(_HEAD_SPEEDUP * rate, _FASTEST_HEAD))
            groups.setdefault((own, _WEIGHT_DECAY * (values.ndim > 1)), []).extend([values] * values.requires_grad)
        return [{"params": some, "lr": own, "weight_decay": decay} for (own, decay), some in groups.items() if some]
