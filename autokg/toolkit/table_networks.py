"""Networks on torch for tables and series. Their libraries and weights are downloaded on first use."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse

from autokg.contest import metrics
from autokg.runtime import weights as hub
from autokg.toolkit.checks import INFINITE
from autokg.toolkit.panel import Forecaster
from autokg.toolkit.parts import Model, as_matrix, holdout_masks, loss_of, require_package
from autokg.toolkit.registry import TABICL_REGRESSOR

_MOST_EPOCHS, _PATIENCE = 200, 8
# From this many rows on, half of the usual holdout is enough to stop early by.
_MANY_ROWS = 5000
_SERIES_AT_ONCE = 128


class TabM(Model):
    """TabM on torch: `members` MLPs that share their matrices and train as one, with early stopping on a holdout. Give
    it Scaled(ramps=16). It keeps to the fold's time limit, and uses a GPU.
    """

    layers: tuple[int, ...] = (256, 256)
    members: int = 16
    dropout: float = 0.1
    rate: float = 0.002

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        require_package(self, "torch")
        from autokg.toolkit.networks import devices, training

        x, task = _dense(x), self.task
        held = np.flatnonzero(next(holdout_masks(task, y), np.zeros(len(y), bool)))[:: 1 + (len(y) > _MANY_ROWS)]
        kept, held = np.setdiff1d(np.arange(len(y)), held), held if len(held) else np.arange(len(y))
        self.level_, self.unit_ = (0.0, 1.0) if self.classifies_ else (float(y.mean()), float(y.std()) or 1.0)
        labels = y.astype("int64") if self.classifies_ else ((y - self.level_) / self.unit_).astype("float32")[:, None]
        shares = (np.ones(len(y)) if weights is None else weights / weights.mean()).astype("float32")
        self.inputs_ = x.shape[1]
        net = self._network()

        def loss(places: ndarray) -> Any:
            rows, truth, weight = devices.tensors(
                tuple(one[kept[places]] for one in (x, labels, shares)), devices.of(net)
            )
            return (net.losses(rows, truth) * weight).mean()

        def should_stop() -> bool:
            return (
                net.note_epoch(loss_of(self._scaled(net.predict(net.live, x[held])), y[held], task.metric)) >= _PATIENCE
            )

        groups = [{"params": list(net.live.parameters()), "lr": self.rate, "weight_decay": 3e-4}]
        job = training.Job(
            repr(self.get_params() | {"task": None}), loss, len(kept), _MOST_EPOCHS,
            int(np.clip(len(kept) // 32, 32, 512)), groups, len(task.real_test) + len(held), should_stop=should_stop,
            share=1 / task.fits_left,
        )  # fmt: skip
        training.train(net, job, task)
        # The time may have ended within an epoch.
        should_stop()
        self.weights_ = {name: one.cpu().numpy() for name, one in net.best.state_dict().items()}

    def _predict(self, x: Any) -> ndarray:
        import torch

        net = self._network()
        net.best.load_state_dict({name: torch.tensor(one) for name, one in self.weights_.items()})
        return self._scaled(net.predict(net.best, _dense(x)))

    def _network(self) -> Any:
        import torch

        from autokg.toolkit.networks import devices, tabm

        torch.manual_seed(self.task.seed)
        kind = "classes" if self.classifies_ else "absolute" if metrics.traits(self.task.metric).absolute else "squared"
        outputs = len(self.classes_) if self.classifies_ else 1
        members = tabm.Members(self.inputs_, tuple(self.layers), self.members, self.dropout, outputs)
        return tabm.Network(kind, members).to(devices.chosen(self.task.threads))

    def _scaled(self, output: ndarray) -> ndarray:
        return output.astype(float) if self.classifies_ else output[:, 0].astype(float) * self.unit_ + self.level_


class TabICL(Model):
    """TabICL, a foundation model that learns in context, for small tables. It takes categories and NaN, and sees `rows`
    of the train rows at most. `model` is a checkpoint's file or hub name; for a regression, give the regressor's.
    """

    model: str | Path = "jingang/TabICL/tabicl-classifier-v2-20260212.ckpt"
    members: int = 4
    rows: int = 10_000

    refuses: ClassVar[tuple[str, ...]] = (INFINITE,)

    def _fit(self, x: Any, y: ndarray, weights: ndarray | None) -> None:
        require_package(self, "tabicl")
        import tabicl

        from autokg.toolkit.networks import devices

        is_default = self.model == type(self).model
        checkpoint = hub.find(TABICL_REGRESSOR if is_default and not self.classifies_ else self.model)
        order = np.random.RandomState(self.task.seed).permutation(len(y))
        # Each class keeps a row.
        firsts = np.unique(y, return_index=True)[1] if self.classifies_ else order[:0]
        seen = np.union1d(order[: self.rows], firsts)
        self.model_ = (tabicl.TabICLClassifier if self.classifies_ else tabicl.TabICLRegressor)(
            self.members, model_path=checkpoint, allow_auto_download=False, random_state=self.task.seed,
            device=devices.chosen(self.task.threads).type, n_jobs=self.task.threads,
        ).fit(_dense(x)[seen], y[seen])  # fmt: skip

    def _predict(self, x: Any) -> ndarray:
        return np.asarray(super()._predict(_dense(x)), float)


class Chronos(Forecaster):
    """A pretrained Chronos `model` forecasts each series from its last `context` steps, with no training. Needs
    TableFeatures and Series.
    """

    model: str | Path = "amazon/chronos-bolt-small"
    context: int = 1024

    def _forecast(self, x: pd.DataFrame, series: ndarray, steps: ndarray) -> ndarray:
        panel = self.panel_
        ahead, values = steps - panel.steps, panel.filled[series, (steps - 1).clip(0, panel.steps - 1)]
        if (is_future := ahead >= 0).any():
            require_package(self, "chronos")
            history, horizon = panel.values[:, -self.context :].astype("float32"), int(ahead.max()) + 1
            folder, threads = hub.find(self.model), self.task.threads
            quantiles = self.task.cache(lambda *given: _quantiles(threads, *given), folder, history, horizon)
            forecasts = np.median(quantiles, axis=2) if self.is_absolute_ else quantiles.mean(axis=2)
            forecasts[np.isnan(history).all(axis=1)] = np.nan
            found = forecasts[series, ahead.clip(0)]
            values = np.where(is_future & np.isfinite(found), found, values)
        return values


def _quantiles(threads: int, folder: Path, history: ndarray, horizon: int) -> ndarray:
    """The deciles, as (series, steps, 9)."""
    import torch
    from chronos import BaseChronosPipeline

    from autokg.toolkit.networks import devices

    pipeline = BaseChronosPipeline.from_pretrained(str(folder), device_map=devices.chosen(threads).type)

    def batch(places: ndarray) -> Any:
        found, _ = pipeline.predict_quantiles(list(torch.from_numpy(history[places])), horizon)
        return torch.stack([one.reshape(horizon, -1) for one in found])

    return np.array([row for _, row in devices.inferred(batch, np.arange(len(history)), _SERIES_AT_ONCE)], float)


def _dense(x: Any) -> ndarray:
    return np.asarray(x.toarray() if sparse.issparse(x) else as_matrix(x), "float32")
