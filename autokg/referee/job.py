"""One experiment while the worker has it: its folds, its limits, and its result."""

import math
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from autokg.base import statefile
from autokg.base.config import Experiment
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration
from autokg.base.workspace import Workspace
from autokg.contest.task import IDLE
from autokg.referee import ledger, noise
from autokg.referee.blend import Blender
from autokg.referee.experiments import CUT_SHORT
from autokg.referee.forks import Fork
from autokg.referee.order import Order
from autokg.referee.prospects import Prospects
from autokg.referee.scorer import Scorer

_LOG_BYTES = 10 << 20
_GB = 1 << 30
_FOLDS_TO_JUDGE = 2
# A fold that takes more than this share of its time has most likely been held back by it.
_RUSHED = 0.7
# Seconds before a deadline, for the scoring.
_MARGIN = 0.6
_LEAD = 1.25


class Job:
    def __init__(self, workspace: Workspace, identity: str, scorer: Scorer, limits: Experiment) -> None:
        self.identity = identity
        self.running: dict[int, tuple[Order, Fork]] = {}
        # The most that one of its folds has needed, and how many of them may run at once.
        self.peak_memory = 0
        self.at_once = scorer.folds.count
        # Why it ends without a score.
        self.failure: Json | None = None
        self._workspace = workspace
        self._scorer = scorer
        self._hash = scorer.competition.hash
        self._folder = workspace.models / identity
        self._request = ledger.record(workspace, identity)
        self._time_limit = self._request.get("time_limit") or limits.timeout_minutes * 60
        # Its clock runs only while a fold of it does.
        self._since: float | None = None
        self._seconds = 0.0
        self._starts: dict[int, float] = {}
        self._was_rushed = False
        self._overrun = 0.0
        self._noted: int | None = None
        self._is_on_trial = bool(self._request.get("cut_short")) and not scorer.folds.forward
        self.waiting = [fold for fold in range(scorer.folds.count) if not self._order(fold).output.exists()]

    @property
    def has_ended(self) -> bool:
        return self.failure is not None or not (self.waiting or self.running)

    @property
    def idle(self) -> list[Order]:
        """Folds that only wait for another to find something that they share."""
        return [order for order, _ in self.running.values() if (order.shared / f"{order.fold}{IDLE}").exists()]

    def source(self) -> bytes:
        with suppress(OSError):
            return (self._folder / ledger.SOURCE).read_bytes()
        return b""

    @property
    def folds_left(self) -> int:
        return len(self.waiting) + len(self.running)

    def start_fold(self, threads: int, cores: int, ahead: int, work: Callable[[Order], None]) -> None:
        """`ahead` is how many folds of other experiments will have the cores before this one's last."""
        self._since = self._since or time.monotonic()
        seconds = self._seconds_for_a_fold(min(self.at_once, max(1, cores // threads)), ahead)
        order = self._order(self.waiting.pop(0), threads, seconds)
        order.report.unlink(missing_ok=True)
        (order.shared / f"{order.fold}{IDLE}").unlink(missing_ok=True)
        self._starts[order.fold] = time.monotonic()
        self.running[order.fold] = order, Fork(lambda: work(order))
        self._note_progress()

    def collect(self) -> None:
        for fold, (order, fork) in list(self.running.items()):
            if (code := fork.exit_code) is None:
                continue
            took = time.monotonic() - self._starts[fold]
            self._was_rushed |= took > _RUSHED * order.seconds
            self._overrun = max(0, took - order.seconds)
            self._stop_fold(fold)
            if not order.output.exists() and not self.failure:
                self.failure = {**statefile.read(order.report, {"stage": "model", "error": _death(code)}), "fold": fold}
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
                    reason = f"{CUT_SHORT} after {len(done)} of {count} folds: any share of it would harm the entry"
                    self.failure = {"status": "cancelled", "error": reason}

    def enforce(self, memory_limit: float) -> None:
        if not self.running:
            return
        if self._elapsed() > self._time_limit:
            self.failure = {"stage": "model", "error": f"it ran past its time limit of {duration(self._time_limit)}"}
        used = [fork.memory() for _, fork in self.running.values()]
        self.peak_memory = max(self.peak_memory, *used)
        if max(used) > memory_limit:
            limit = f"{memory_limit / _GB:.1f} GB (experiment.memory_gb)"
            self.failure = {"stage": "model", "error": f"it ran out of memory: one fold took more than {limit}"}
        elif sum(used) > memory_limit:
            # They fit one after another.
            youngest = list(self.running)[-1]
            self._stop_fold(youngest)
            self.waiting.insert(0, youngest)
            self.at_once = len(self.running)
        with suppress(FileNotFoundError):
            if (self._folder / "log.txt").stat().st_size > _LOG_BYTES:
                os.truncate(self._folder / "log.txt", _LOG_BYTES // 2)

    def stop(self) -> None:
        for fold in list(self.running):
            self._stop_fold(fold)

    def finish(self) -> None:
        unfinished = sum(fork.core_seconds() for _, fork in self.running.values())
        self.stop()
        result = {"status": "failed", **self.failure} if self.failure else self._scored()
        orders = [self._order(fold) for fold in range(self._scorer.folds.count)]
        cores = unfinished + sum(statefile.read(order.report, {}).get("core_seconds", 0) for order in orders)
        spent = {"seconds": self._elapsed(), "core_seconds": cores, "rushed": self._was_rushed}
        ledger.finish(self._workspace, self.identity, {**result, "hash": self._hash, **spent})
        self.discard_folds()

    def discard_folds(self) -> None:
        shutil.rmtree(self._folder / "folds", ignore_errors=True)

    def _scored(self) -> Json:
        folds, test_rows = self._scorer.folds, len(self._scorer.data.test)
        orders = [self._order(fold) for fold in range(folds.count)]
        for order in orders:
            values = np.load(order.output)
            if order.fold == 0:
                oof = np.zeros((*folds.assignment.shape, values.shape[1]), values.dtype)
                test = np.zeros((test_rows, values.shape[1]))
            oof[folds.repeat_of(order.fold), folds.rows(order.fold)[1]] = values[:-test_rows]
            test = values[-test_rows:] if folds.forward else test + values[-test_rows:].astype(float) / folds.count
        oof = oof[:, folds.validated]
        score = self._scorer.score(oof)
        if score["cv"] is None:
            return {"status": "failed", "stage": "format", "error": f"{self._scorer.metric} is undefined for them"}
        for name, values in (("oof.npy", oof), ("test.npy", test.astype(oof.dtype))):
            with statefile.replacing(self._folder / name) as draft:
                np.save(draft, values)
        reports = [statefile.read(order.report, {}) for order in orders]
        statefile.write(self._folder / "choices.json", {"folds": [one.get("choices") for one in reports]}, compact=True)
        loss = float(Blender(self._scorer).row_losses(oof).mean())
        stacked_on = sorted({identity for one in reports for identity in one.get("stacked_on", [])})
        return {"status": "scored", **score, **self._gain(score), "loss": loss, "stacked_on": stacked_on}

    def _gain(self, score: Json) -> Json:
        """Over its parent, counted so that more is better whichever way the metric runs."""
        with suppress(UserError):
            parent = ledger.record(self._workspace, self._request["parent"] or "none")
            if parent["status"] == "scored" and parent["hash"] == self._hash:
                gain = self._scorer.metric.sign * (score["cv"] - parent["cv"])
                return {"gain": gain, "gain_se": noise.paired_error(score["left_out"], parent["left_out"])}
        return {}

    def _order(self, fold: int, threads: int = 1, seconds: float = 0) -> Order:
        output = self._folder / "folds" / f"{self._hash}-{fold}.npy"
        return Order(self._folder, fold, threads, seconds, output, self._workspace.state / "cache")

    def _stop_fold(self, fold: int) -> None:
        self.running.pop(fold)[1].end()
        if not self.running:
            self._seconds, self._since = self._elapsed(), None

    def _elapsed(self) -> float:
        return self._seconds + (time.monotonic() - self._since if self._since else 0.0)

    def _seconds_for_a_fold(self, abreast: int, ahead: int) -> float:
        left = min(self._time_limit, self._request.get("budget") or math.inf) - self._elapsed()
        # The first folds may have a setting to find for the others, and so get more than their share.
        lead = _LEAD if self.folds_left == self._scorer.folds.count and not self._scorer.folds.forward else 1
        share = left * min(1, lead * abreast / self.folds_left)
        # A deadline that has passed was that of an earlier run.
        if (until_deadline := (self._request.get("deadline") or 0) - time.time()) <= 0:
            return share
        # One fold that ends too late wastes them all.
        return min(share, (until_deadline - _MARGIN) / math.ceil((self.folds_left + ahead) / abreast) - self._overrun)

    def _note_progress(self) -> None:
        count = self._scorer.folds.count
        done = count - len(self.waiting) - len(self.running)
        if done != self._noted:
            self._noted = done
            statefile.write(self._folder / "folds" / "progress.json", {"done": done, "folds": count})


def _death(code: int) -> str:
    if code >= 0:
        return f"its process exited with code {code} before it returned predictions"
    hint = ", most likely for want of memory" if -code == signal.SIGKILL else ""
    return f"its process was killed ({signal.strsignal(-code)}){hint}"
