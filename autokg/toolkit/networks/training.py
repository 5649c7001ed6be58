"""The training loop: AdamW with warm-up and decay, on a schedule that ends when either its steps or its time do.

The schedule has a fixed number of phases, each with a share of both. The steps that each phase took are recorded, so a
replay or an export trains the same network however fast its machine is.
"""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy import ndarray

from autokg.base import statefile
from autokg.runtime.task import Task
from autokg.toolkit.networks import devices

CHECKPOINT_SECONDS = 60.0
# The time to predict an example, relative to the time to train on one.
PREDICT_COST = 0.4
# Predictions are in float32, which may be this much slower than the mixed precision of training.
_HALF_SPEEDUP = 3
_PHASES, _WARM_UP, _FEWEST_STEPS = 100, 0.08, 4
_REPORT_SECONDS = 2
# A share of the time and some seconds are kept for saving the model, and for a machine that slows down.
_SPARE_SHARE, _SPARE_SECONDS = 0.03, 2
# Batches of like lengths are drawn from this many batches' worth of examples.
_SORTED_BATCHES = 40
_trainings: WeakKeyDictionary[Task, int] = WeakKeyDictionary()


@dataclass
class Job:
    # Its settings. A checkpoint of another name is not resumed.
    name: str
    # The mean loss of the examples at some places.
    loss: Callable[[ndarray], torch.Tensor]
    count: int
    epochs: float
    batch: int
    # The optimiser's groups of parameters, each with its `lr`.
    groups: list[dict]
    # How many examples the fold has to predict afterwards.
    predicted: float
    # The most examples in one pass. A larger batch accumulates its gradient.
    at_once: int = 4096
    lengths: ndarray | None = None
    # Early stopping, asked after each epoch. With it, the learning rate is constant.
    should_stop: Callable[[], bool] | None = None
    # Of the fold's time that is left.
    share: float = 1.0


def train(net: torch.nn.Module, job: Job, task: Task) -> None:
    """Resumes from a checkpoint if the fold was killed before."""
    trainer = _Trainer(net, job, task)
    schedule = task.once(f"steps of each phase in fold {task.fold}", trainer.run, each=True)
    trainer.run(schedule)
    net.eval()


def seconds_an_example(loss: Callable[[ndarray], torch.Tensor], places: ndarray) -> float:
    """Times a forward and backward pass, after one to warm up."""
    for _ in range(2):
        began = time.monotonic()
        (value := loss(places)).backward()
        value.item()
    return (time.monotonic() - began) / len(places)


class _Trainer:
    def __init__(self, net: torch.nn.Module, job: Job, task: Task) -> None:
        self._net, self._job, self._task, self._device = net, job, task, devices.of(net)
        self._steps_an_epoch = math.ceil(job.count / job.batch)
        self._total = max(1, round(job.epochs * self._steps_an_epoch))
        self._rates = [group["lr"] for group in job.groups]
        self._parameters = [one for group in job.groups for one in group["params"]]
        self._optimiser = torch.optim.AdamW(job.groups, fused=self._device.type != "mps")
        self._half = devices.half_precision(self._device)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._half == torch.float16)
        self._at_once, self._step, self._has_stopped = int(job.at_once), 0, False
        self._schedule: list[int] = []
        self._losses: list[torch.Tensor] = []
        self._batches: tuple[int, list[ndarray]] = -1, []
        self._paces: list[float] = []
        self._reported = self._saved = time.monotonic()
        # A wrapper may train the same network on several parts of the rows.
        number = _trainings[task] = _trainings.get(task, 0) + 1
        digest = hashlib.sha256(repr((job.name, job.count, self._total, task.seed, number)).encode()).hexdigest()
        self._checkpoint = task.checkpoints / f"{digest[:16]}.pt"
        torch.manual_seed(task.seed)
        self._resume()

    def run(self, recorded: list[int] | None = None) -> list[int]:
        """Goes by the clock, or by an earlier run's steps. Returns the steps of each phase."""
        first, seconds = len(self._schedule), self._task.seconds_left
        for phase in range(first, _PHASES):
            began, later = self._step, (_PHASES - phase - 1) / (_PHASES - first)
            last = round(self._total * (phase + 1) / _PHASES) if recorded is None else began + recorded[phase]
            while self._step < last and not self._has_stopped:
                if recorded is None and self._step >= _FEWEST_STEPS:
                    kept = self._seconds_kept(seconds)
                    if self._task.seconds_left <= kept + later * max(0, seconds - kept):
                        break
                self._take_step(max(phase / _PHASES, self._step / self._total))
            self._schedule.append(self._step - began)
            if time.monotonic() - self._saved > CHECKPOINT_SECONDS:
                self._save()
        if first < _PHASES:
            is_short = self._step < self._total and not self._has_stopped
            done = f"{self._step / self._steps_an_epoch:.1f} epochs"
            self._log(f"trained for {done}" + f", of the {self._job.epochs:g} that more time would allow" * is_short)
            self._task.report(f"predicting, after {done}")
        return self._schedule

    def _seconds_kept(self, seconds: float) -> float:
        pace = float(np.mean(self._paces[-50:])) if self._paces else 0
        share = (1 - _SPARE_SHARE) * self._job.share
        pace *= _HALF_SPEEDUP if self._half else 1
        return PREDICT_COST * pace * self._job.predicted + (1 - share) * seconds + _SPARE_SECONDS

    def _take_step(self, progress: float) -> None:
        began, (epoch, number) = time.monotonic(), divmod(self._step, self._steps_an_epoch)
        if self._batches[0] != epoch:
            self._batches = epoch, _batches(self._job, np.random.RandomState([self._task.seed, epoch]))
            self._net.train()
        middle = progress + 0.5 / _PHASES
        factor = 1 if self._job.should_stop else min(middle / _WARM_UP, max(0.005, 1 - middle) / (1 - _WARM_UP))
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = factor * rate
        self._backward(places := self._batches[1][number])
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=self._device.type != "mps")
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._step += 1
        ends_epoch = number + 1 == self._steps_an_epoch
        if ends_epoch or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._report(progress, ends_epoch)
        if ends_epoch and self._job.should_stop:
            self._has_stopped = self._job.should_stop()
        if self._step > 1:
            self._paces.append((time.monotonic() - began) / len(places))

    def _backward(self, places: ndarray) -> None:
        while True:
            self._optimiser.zero_grad()
            try:
                for piece in np.array_split(places, math.ceil(len(places) / self._at_once)):
                    with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
                        loss = self._job.loss(piece)
                    self._scaler.scale(loss * len(piece) / len(places)).backward()
                    self._losses.append(loss.detach())
                return
            except (RuntimeError, MemoryError) as error:
                if not devices.is_out_of_memory(error) or (size := min(self._at_once, len(places))) == 1:
                    raise
            self._at_once, loss = size // 2, None
            torch.cuda.empty_cache()
            self._log(f"out of memory, so a pass now takes {self._at_once} examples")

    def _report(self, progress: float, is_logged: bool) -> None:
        self._losses, self._reported = self._losses[-50:], time.monotonic()
        if not math.isfinite(loss := torch.stack(self._losses).mean().item()):
            raise ValueError(f"the loss is {loss} at step {self._step}. Lower the learning rate, and check the inputs")
        epoch = f"epoch {self._step / self._steps_an_epoch:.1f}, loss {loss:.4g}"
        self._task.report(epoch if self._job.should_stop else f"{epoch}, {progress:.0%} trained")
        if is_logged:
            self._log(epoch)

    def _log(self, text: str) -> None:
        print(f"fold {self._task.fold}: {text}", flush=True)

    def _save(self) -> None:
        parts = {"net": self._net, "optimiser": self._optimiser, "scaler": self._scaler}
        state = {name: part.state_dict() for name, part in parts.items()}
        state |= {"rest": (self._schedule, self._at_once, self._has_stopped), "random": torch.get_rng_state()}
        # A full disk costs only the checkpoint.
        with suppress(OSError, RuntimeError), statefile.replacing(self._checkpoint) as draft:
            torch.save(state, draft)
        self._saved = time.monotonic()

    def _resume(self) -> None:
        if not self._checkpoint.exists():
            return
        try:
            state = torch.load(self._checkpoint, "cpu", weights_only=True)
        except Exception:
            self._log("its checkpoint is damaged, so it starts again")
            return
        for name, part in {"net": self._net, "optimiser": self._optimiser, "scaler": self._scaler}.items():
            part.load_state_dict(state[name])
        torch.set_rng_state(state["random"])
        self._schedule, self._at_once, self._has_stopped = state["rest"]
        self._step = sum(self._schedule)
        self._log(f"resumed at epoch {self._step / self._steps_an_epoch:.1f}")


def _batches(job: Job, rng: np.random.RandomState) -> list[ndarray]:
    """One epoch's, of nearly equal sizes. Examples of like lengths go together, which saves padding."""
    order, count = rng.permutation(job.count), math.ceil(job.count / job.batch)
    if job.lengths is not None:
        order = order[np.lexsort((job.lengths[order], np.arange(job.count) // (_SORTED_BATCHES * job.batch)))]
    batches = np.array_split(order, count)
    return [batches[at] for at in rng.permutation(count)]
