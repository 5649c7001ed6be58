"""One experiment while the worker has it: its folds, its limits, and its result."""

import errno
import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autokg.base import statefile
from autokg.base.config import Experiment
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.referee import client, gpus, sampling
from autokg.referee.executors import Executor, Run, logs
from autokg.referee.scorer import Scorer
from autokg.referee.worker import results, retries
from autokg.referee.worker.pruning import Prospects
from autokg.referee.worker.time_budget import Allowance
from autokg.runtime.spec import Order
from autokg.runtime.task import IDLE

_GB = 1 << 30
_FOLDS_TO_JUDGE = 2
_NOTE_EVERY = 5
# From here on, threads serve boosted trees as well as processes do, and share one copy of the table.
_LARGE_CELLS = 10_000_000
# A fold is about to end while it is within this share of the last one's time, if that took long enough to tell.
_NEARLY, _TELLING_SECONDS = 0.2, 1


@dataclass
class Fold:
    order: Order
    run: Run
    # On the experiment's clock.
    began: float
    memory: int = 0
    is_giving_way: bool = False


class Job:
    def __init__(self, workspace: Workspace, identity: str, scorer: Scorer, limits: Experiment) -> None:
        self.identity = identity
        self._workspace = workspace
        self._folder = workspace.models / identity
        self._request = ledger.record(workspace, identity)
        self.is_smoke = bool(self._request.get("smoke"))
        self.urgency = self.is_smoke, int(self._request.get("priority") or 0)
        self._scorer = scorer = sampling.sampled(scorer) if self.is_smoke else scorer
        self.task_hash = scorer.competition.hash
        self._hash = "smoke-" * self.is_smoke + self.task_hash
        self.cells = scorer.data.train.size
        earlier = self._earlier()
        self._allowance = Allowance(self._request, limits.timeout_minutes * 60, earlier)
        self.waiting = [fold for fold in range(scorer.folds.count) if not self._order(fold).output.exists()]
        self.running: dict[int, Fold] = {}
        # The most that one of its folds has needed, and how many of them may run at once.
        self.peak_memory = earlier.get("peak_memory", 0)
        is_lean = self._request.get("lean") and self.cells >= _LARGE_CELLS and not limits.ray_address
        self.at_once = 1 if is_lean else scorer.folds.count
        # Why it ends without a score.
        self.failure: Json | None = None
        self._deaths: Counter[tuple[int, int]] = Counter()
        self._noted = -1, 0.0
        self._last_took = 0.0
        self._is_on_trial = bool(self._request.get("cut_short")) and not scorer.folds.forward

    @property
    def has_ended(self) -> bool:
        return self.failure is not None or not self.folds_left

    @property
    def folds_left(self) -> int:
        return len(self.waiting) + len(self.running)

    @property
    def idle(self) -> list[Order]:
        """Folds that only wait for another to find something that they share."""
        return [one.order for fold, one in self.running.items() if (one.order.shared / f"{fold}{IDLE}").exists()]

    @property
    def are_about_to_end(self) -> bool:
        """Whether it has folds running, and each has had about as long as the last one took."""
        now, usual = self.seconds, self._last_took
        gaps = [abs(now - fold.began - usual) for fold in self.running.values()]
        return usual > _TELLING_SECONDS and bool(gaps) and max(gaps) < _NEARLY * usual

    @property
    def memory(self) -> int:
        return sum(fold.memory for fold in self.running.values())

    @property
    def seconds(self) -> float:
        self._allowance.tick(any(fold.run.has_begun and not fold.is_giving_way for fold in self.running.values()))
        return self._allowance.seconds

    @cached_property
    def wants_gpu(self) -> bool:
        asked = self._request.get("gpu")
        return gpus.are_wanted(client.sources(self._folder), self.cells) if asked is None else asked

    def start_fold(self, executor: Executor, threads: int, gpu: bool, abreast: int, ahead: int) -> None:
        """`ahead` is how many folds of other experiments will have the cores before this one's last."""
        folds, began = self._scorer.folds, self.seconds
        leads = self.folds_left == folds.count and not folds.forward
        seconds = self._allowance.for_a_fold(self.folds_left, abreast, ahead, leads=leads)
        order = replace(self._order(self.waiting[0]), threads=threads, seconds=seconds, gpu=gpu)
        order.report.unlink(missing_ok=True)
        (order.shared / f"{order.fold}{IDLE}").unlink(missing_ok=True)
        self.running[order.fold] = Fold(order, executor.start(order, self._scorer, self.peak_memory), began)
        self.waiting.pop(0)
        self._note_progress()

    def collect(self) -> None:
        """A fold that the disk had no room for waits again, and an OSError says so."""
        for number, fold in list(self.running.items()):
            if (code := fold.run.exit_code) is None:
                continue
            self._stop_fold(number)
            if fold.order.output.exists():
                self._last_took = self.seconds - fold.began
                self._allowance.note_fold(fold.order.seconds, self._last_took)
            elif not self.failure:
                self._after_death(fold.order, code)
        self._note_progress()

    def judge(self, prospects: Prospects) -> None:
        """Cut it short if its first folds show that it cannot help the entry, and enough is left to be worth saving."""
        count = self._scorer.folds.count
        done = [fold for fold in range(count) if fold not in self.waiting and fold not in self.running]
        if self._is_on_trial and not self.failure and len(done) >= _FOLDS_TO_JUDGE and len(self.waiting) >= 2:
            self._is_on_trial = False
            # If its files are gone, that is for `finish` to report.
            with suppress(OSError, ValueError):
                if prospects.are_hopeless({fold: np.load(self._order(fold).output) for fold in done}):
                    reason = f"after {len(done)} of {count} folds: any share of it would harm the entry"
                    self.failure = {"status": "cancelled", "error": f"{client.CUT_SHORT} {reason}"}

    def enforce(self, memory_limit: float, *, on_one_machine: bool) -> None:
        if not self.running:
            return
        if self.seconds > (limit := self._allowance.limit):
            self.failure = {"stage": "model", "error": f"it ran past its time limit of {duration(limit)}"}
        for fold in self.running.values():
            fold.memory = fold.run.memory()
        largest = max(fold.memory for fold in self.running.values())
        self.peak_memory = max(self.peak_memory, largest)
        if largest > memory_limit:
            most = f"{memory_limit / _GB:.1f} GB (experiment.memory_gb)"
            self.failure = {"stage": "model", "error": f"it ran out of memory: one fold took more than {most}"}
        elif on_one_machine and self.memory > memory_limit:
            self.put_off()
        logs.trim(self._folder / "log.txt")

    def put_off(self) -> None:
        """Its folds fit one after another, so the youngest waits again."""
        youngest = list(self.running)[-1]
        self._stop_fold(youngest)
        self.waiting.insert(0, youngest)
        self.at_once = max(1, len(self.running))

    def stop(self) -> None:
        """Its finished folds and its time are kept for the next worker."""
        for fold in list(self.running):
            self._stop_fold(fold)
            self.waiting.append(fold)
        if (self._folder / "folds").exists():
            self._note_progress(every=0)

    def finish(self) -> None:
        unfinished = sum(fold.run.core_seconds() for fold in self.running.values())
        if self.running:
            self.stop()
        logs.trim(self._folder / "log.txt")
        orders = [self._order(fold) for fold in range(self._scorer.folds.count)]
        if self.failure:
            result = {"status": "failed", **self.failure}
        else:
            result = results.scored(self._workspace, self._request, self._scorer, orders)
        cores = unfinished + sum(statefile.read(order.report, {}).get("core_seconds", 0) for order in orders)
        spent = {"seconds": self.seconds, "core_seconds": cores, "rushed": self._allowance.was_rushed}
        ledger.finish(self._workspace, self.identity, {**result, "hash": self._hash, **spent})
        self.discard_folds()

    def discard_folds(self) -> None:
        shutil.rmtree(self._folder / "folds", ignore_errors=True)

    def _after_death(self, order: Order, code: int) -> None:
        self._deaths[order.fold, code] += 1
        failure = retries.failure(order, code)
        excuse = retries.excuse(self._workspace, code, failure, self._deaths[order.fold, code], self.at_once)
        if not excuse:
            self.failure = failure
            return
        self.waiting.insert(0, order.fold)
        if excuse == "memory":
            self.at_once = max(1, min(self.at_once - 1, len(self.running)))
        if excuse == "disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _order(self, fold: int) -> Order:
        output = self._folder / "folds" / f"{self._hash}-{fold}.npy"
        # What the toolkit works out for a sample is of no use to others.
        lasting = output.with_name("cache") if self.is_smoke else self._workspace.state / "cache"
        return Order(self._folder, fold, 1, 0, output, lasting)

    def _stop_fold(self, fold: int) -> None:
        self.running.pop(fold).run.end()

    def _earlier(self) -> Json:
        with suppress(UserError):
            if (noted := statefile.read(self._folder / "folds" / "progress.json")).get("hash") == self._hash:
                return noted
        return {}

    def _note_progress(self, every: float = _NOTE_EVERY) -> None:
        count, seconds = self._scorer.folds.count, self.seconds
        done = count - self.folds_left
        if (done or seconds or self.running) and (done != self._noted[0] or seconds - self._noted[1] > every):
            self._noted = done, seconds
            spent = {"seconds": seconds, "rushed": self._allowance.was_rushed, "peak_memory": self.peak_memory}
            with suppress(OSError):
                statefile.write(
                    self._folder / "folds" / "progress.json",
                    {"done": done, "folds": count, "hash": self._hash, **spent},
                )
