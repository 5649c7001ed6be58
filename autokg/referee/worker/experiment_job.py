"""An experiment as a job of the worker: its folds, its limits, and its result."""

import errno
import os
import shutil
import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from autokg.base import machine, statefile
from autokg.base.config import Experiment
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import duration
from autokg.base.workspace import Workspace
from autokg.contest.forms import storage
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import CUT_SHORT, Status
from autokg.referee import gpus, sampling
from autokg.referee.executors import Executor, logs
from autokg.referee.executors.fold_process import Report
from autokg.referee.scorer import Scorer
from autokg.referee.worker import downloading, pruning, results, retries
from autokg.referee.worker.job import Job, RunningFold
from autokg.referee.worker.time_budget import TimeBudget
from autokg.runtime import assembly
from autokg.runtime.failures import Failure
from autokg.runtime.shared_work import SharedWork
from autokg.runtime.spec import STATUS, FoldSpec, Resources

_GB = 1 << 30
_FOLDS_BEFORE_PRUNING = 2
_PROGRESS_SECONDS = 5
# On less data than this, another thread costs more than it saves.
_CELLS_A_THREAD = 50_000
# From here on, threads serve boosted trees as well as processes do, and share one copy of the table.
_LARGE_CELLS = 10_000_000
_NETWORK_THREADS = 8
# A fold is about to end while it is within this share of the last one's time, if that took long enough to tell.
_NEARLY, _MIN_SECONDS = 0.2, 1


class ExperimentJob(Job):
    def __init__(self, workspace: Workspace, identity: str, scorer: Scorer, limits: Experiment) -> None:
        super().__init__(identity, scorer.competition.hash)
        self._workspace = workspace
        self._folder = ExperimentFolder.of(workspace, identity)
        needs = downloading.needs_of(self._folder)
        request = replace(self._folder.record(), id=identity, packages=[*needs.packages], pretrained=[*needs.models])
        self._request = request
        self.is_smoke = self.is_local = bool(request.smoke)
        self.urgency = -1 if request.filler else int(self.is_smoke), request.priority
        self._scorer = scorer = sampling.sampled(scorer) if self.is_smoke else scorer
        self._hash = "smoke-" * self.is_smoke + self.task_hash
        earlier, cells = self._earlier_progress(), scorer.data.train.size
        self._budget = TimeBudget(request, limits.timeout_minutes * 60, earlier)
        self._fits = self._chosen_fits()
        self.waiting = [fold for fold in self._fits if not self._spec(fold).output.exists()]
        self.useful_threads = cells // _CELLS_A_THREAD
        self.peak_memory = earlier.get("peak_memory", 0)
        is_lean = request.lean and cells >= _LARGE_CELLS and not limits.ray_address
        self.concurrency = 1 if is_lean else len(self._fits)
        if needs.parts and not limits.ray_address and not machine.gpus():
            self._share_cores_as_a_network(limits)
        # Why it ends without a score.
        self.failure: Failure | None = None
        self._status: Status = "failed"
        self._exits: Counter[tuple[int, int]] = Counter()
        self._given_seconds: dict[int, float] = {}
        self._noted = -1, 0.0
        self._last_took = 0.0
        self._may_be_pruned = request.cut_short and not scorer.folds.forward and scorer.form.is_numeric

    @property
    def has_ended(self) -> bool:
        return self.failure is not None or not self.folds_left

    @property
    def idle_threads(self) -> int:
        idle = (one for fold, one in self.running.items() if self._idle_mark(fold).exists())
        return sum(one.resources.threads for one in idle)

    @property
    def is_about_to_free_cores(self) -> bool:
        """Whether it has folds running, and each has had about as long as the last one took."""
        now, usual = self.seconds, self._last_took
        gaps = [abs(now - fold.began - usual) for fold in self.running.values()]
        return usual > _MIN_SECONDS and bool(gaps) and max(gaps) < _NEARLY * usual

    @property
    def seconds(self) -> float:
        self._budget.tick(any(fold.run.has_begun and not fold.is_preempted for fold in self.running.values()))
        return self._budget.seconds

    @cached_property
    def wants_gpu(self) -> bool:
        return gpus.is_wanted(self._request, self._folder, self._scorer.data.train.size)

    def start_fold(self, executor: Executor, resources: Resources, concurrency: int, ahead: int) -> None:
        folds, began, fold = self._scorer.folds, self.seconds, self.waiting[0]
        is_first = self.folds_left == len(self._fits) and not folds.forward
        # A network's threads are its own, so it does not wait its turn among earlier jobs' folds.
        ahead = 0 if self.least_threads > 1 else ahead
        seconds = self._given_seconds[fold] = self._budget.for_a_fold(self.folds_left, concurrency, ahead, is_first)
        spec = replace(self._spec(fold), resources=resources, seconds=seconds)
        spec.report.unlink(missing_ok=True)
        self._idle_mark(fold).unlink(missing_ok=True)
        self.running[fold] = RunningFold(resources, executor.start(spec, self._scorer), began)
        if self.is_filler:
            # So that an agent's own programs come first too.
            self.running[fold].run.deprioritise()
        self.waiting.pop(0)
        self._note_progress()

    def collect(self) -> None:
        """Reaps finished folds. One that hit a full disk is requeued, and OSError is raised."""
        for number, fold in list(self.running.items()):
            if (code := fold.run.exit_code) is None:
                continue
            self.running.pop(number).run.end()
            (self._spec(number).shared / f"{number}{STATUS}").unlink(missing_ok=True)
            if self._spec(number).output.exists():
                self._last_took = self.seconds - fold.began
                self._budget.note_fold(self._given_seconds[number], self._last_took)
            elif code == -signal.SIGABRT and fold.resources.gpu and b"CatBoost" in b"".join(self._folder.sources()):
                self._leave_the_gpu(number)
            elif not self.failure:
                self._retry_or_fail(number, code)
        self._note_progress()

    def prune(self) -> None:
        """Cancels the experiment if its first folds show that it cannot help the entry, and enough folds are left."""
        count = self._scorer.folds.count
        done = [fold for fold in range(count) if fold not in self.waiting and fold not in self.running]
        if self._may_be_pruned and not self.failure and len(done) >= _FOLDS_BEFORE_PRUNING and len(self.waiting) >= 2:
            self._may_be_pruned = False
            # If its files are gone, that is for `finish` to report.
            with suppress(OSError, ValueError):
                outputs = {fold: storage.load(self._spec(fold).output) for fold in done}
                if pruning.would_harm_entry(self._workspace, self._scorer, outputs):
                    reason = f"after {len(done)} of {count} folds: any share of it would harm the entry"
                    self._status, self.failure = "cancelled", Failure(None, f"{CUT_SHORT} {reason}")

    def enforce(self, memory_limit: float, *, on_one_machine: bool) -> None:
        """Apply the limits of time and memory, after `measure`."""
        if not self.running:
            return
        if self.seconds > (limit := self._budget.limit):
            self.failure = Failure("model", f"it ran past its time limit of {duration(limit)}")
        if max(fold.memory for fold in self.running.values()) > memory_limit:
            most = f"{memory_limit / _GB:.1f} GB (experiment.memory_gb)"
            self.failure = Failure("model", f"it ran out of memory: one fold took more than {most}")
        elif on_one_machine and self.memory > memory_limit:
            self.evict()
        logs.trim(self._folder.log)

    def stop(self) -> None:
        """Its finished folds and its time are kept for the next worker."""
        super().stop()
        if self._folder.folds.exists():
            self._note_progress(every=0)

    def finish(self) -> None:
        unfinished = sum(fold.run.core_seconds() for fold in self.running.values())
        if self.running:
            self.stop()
        logs.trim(self._folder.log)
        specs = [self._spec(fold) for fold in self._fits]
        reports = [Report.read(spec) for spec in specs]
        result = replace(
            self._request, hash=self._hash, seconds=self.seconds, rushed=self._budget.was_rushed,
            core_seconds=unfinished + sum(report.core_seconds for report in reports),
        )  # fmt: skip
        if self.failure:
            result = replace(result, status=self._status, **vars(self.failure))
        else:
            result = results.scored(self._workspace, result, self._scorer, specs, reports)
        ledger.finish(self._workspace, result)
        self.discard_folds()

    def discard_folds(self) -> None:
        shutil.rmtree(self._folder.folds, ignore_errors=True)
        # A sandbox makes it for every experiment.
        with suppress(OSError):
            self._folder.artifacts.rmdir()

    def _share_cores_as_a_network(self, limits: Experiment) -> None:
        """A network uses threads well, however small its table, and its schedule needs them from the start."""
        cores = limits.cores or machine.cores()
        self.concurrency = min(self.concurrency, max(1, cores // _NETWORK_THREADS))
        self.least_threads, self.useful_threads = min(cores, _NETWORK_THREADS), cores

    def _leave_the_gpu(self, fold: int) -> None:
        """CatBoost aborts the process when the GPU's memory runs out, and trees train well enough on a CPU."""
        self.waiting.insert(0, fold)
        vars(self)["wants_gpu"] = False
        with suppress(OSError), self._folder.log.open("a", encoding="utf-8") as log:
            print(f"autokg: fold {fold} was aborted on the GPU, so the remaining folds use the CPU.", file=log)

    def _chosen_fits(self) -> Sequence[int]:
        """A smoke run keeps no test predictions, and so needs no refit."""
        return assembly.fits(self._scorer.folds, "mean" if self.is_smoke else self._request.test_predictions)

    def _retry_or_fail(self, fold: int, code: int) -> None:
        self._exits[fold, code] += 1
        failure = retries.failure(self._spec(fold), code)
        reason = retries.reason(self._workspace, code, failure, self._exits[fold, code], self.concurrency)
        if not reason:
            self.failure = failure
            return
        self.waiting.insert(0, fold)
        if reason == "memory":
            self.concurrency = max(1, min(self.concurrency - 1, len(self.running)))
        if reason == "disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _spec(self, fold: int) -> FoldSpec:
        output = self._folder.folds / f"{self._hash}-{fold}.npy"
        # What the toolkit caches for a sample is of no use to other experiments.
        cache_dir = output.with_name("cache") if self.is_smoke else self._workspace.cache
        spec = FoldSpec(self._folder.path, fold, Resources(), 0, output, cache_dir, self._request.added_tables)
        return replace(spec, cache_scope=self._scorer.competition.data_hash)

    def _idle_mark(self, fold: int) -> Path:
        return SharedWork(self._spec(fold).shared, fold).idle_mark

    def _earlier_progress(self) -> Json:
        with suppress(UserError):
            if (noted := statefile.read(self._folder.progress)).get("hash") == self._hash:
                return noted
        return {}

    def _note_progress(self, every: float = _PROGRESS_SECONDS) -> None:
        count, seconds = len(self._fits), self.seconds
        done = count - self.folds_left
        if (done or seconds or self.running) and (done != self._noted[0] or seconds - self._noted[1] > every):
            self._noted = done, seconds
            spent = {"seconds": seconds, "rushed": self._budget.was_rushed, "peak_memory": self.peak_memory}
            with suppress(OSError):
                statefile.write(self._folder.progress, {"done": done, "folds": count, "hash": self._hash, **spent})
