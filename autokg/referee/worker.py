"""The warm worker: it loads the libraries and the data once, and serves the queue with forks of itself.

`queue.start_worker` starts it, and passes the descriptor of the lock that it is to hold.
"""

import gc
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from autokg.base import config
from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.referee import chores, experiments, fold, ledger, warming
from autokg.referee.folds import Folds
from autokg.referee.forks import Fork
from autokg.referee.job import Job
from autokg.referee.prospects import Prospects
from autokg.referee.scorer import Scorer

_CACHE_BYTES = 2 << 30
_IDLE_SECONDS = 120
_LIMITS_EVERY = 0.4
# On less data than this, another thread costs more than it saves.
_CELLS_A_THREAD = 50_000


class Worker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._jobs: dict[str, Job] = {}
        self._chores: dict[Path, Fork] = {}
        self._pools = ThreadpoolController()
        self._machine_cores = joblib.cpu_count()
        self._limits = config.Experiment()
        self._scorer: Scorer | None = None
        self._busy = self._checked = time.monotonic()

    def serve(self) -> None:
        for row in ledger.rows(self._workspace):
            if row["status"] == "queued":
                ledger.mark_queued(self._workspace, row["id"])
        _prune(self._workspace.state / "cache")
        with suppress(UserError):
            self._prepare()
        try:
            while self._is_wanted():
                self._take_chores()
                self._take_jobs()
                self._tend_jobs()
                self._pause()
        finally:
            for job in self._jobs.values():
                job.stop()
            for fork in self._chores.values():
                fork.end()

    def _is_wanted(self) -> bool:
        if self._jobs or self._chores:
            self._busy = time.monotonic()
        idle = time.monotonic() - self._busy > _IDLE_SECONDS and not self._workspace.is_running()
        # With its lock deleted, another worker could start beside this one.
        return not idle and self._workspace.lock("worker").exists()

    def _prepare(self) -> Scorer:
        """Take in today's settings, and load the data again if the task has changed."""
        with suppress(UserError):
            self._limits = config.load(self._workspace).experiment
        competition = Competition.load(self._workspace)
        if self._scorer is None or self._scorer.competition != competition:
            for job in self._jobs.values():
                job.stop()
            self._jobs.clear()
            self._scorer = None
            data = Dataset.load(self._workspace, competition)
            self._scorer = Scorer(data, Folds.load(self._workspace, data))
            self._prospects = Prospects(self._workspace, self._scorer)
            # Otherwise each fork's first collection would touch, and so copy, all that it inherited.
            gc.freeze()
        return self._scorer

    def _take_chores(self) -> None:
        for request, fork in list(self._chores.items()):
            if (code := fork.exit_code) is not None:
                self._chores.pop(request).end()
                if code:
                    chores.refuse(request, f"the worker's process for this step died (exit code {code}).")
        # One at a time, since each may write the entry.
        for request in [] if self._chores else sorted(self._workspace.queue.glob("*.chore"))[:1]:
            try:
                scorer = self._prepare()
                if sum(row["status"] == "scored" for row in ledger.rows(self._workspace)) > 1:
                    warming.for_blending()
                self._chores[request] = Fork(partial(chores.do, request, self._workspace, scorer))
                # The baseline comes next, and its libraries can load while the data is explored.
                if self._workspace.is_running() and not ledger.rows(self._workspace):
                    warming.for_models()
            except UserError as error:
                chores.refuse(request, str(error))

    def _take_jobs(self) -> None:
        queued = experiments.pending(self._workspace)
        for identity in self._jobs.keys() - set(queued):
            cancelled = self._jobs.pop(identity)
            cancelled.stop()
            cancelled.discard_folds()
        for identity in queued:
            if identity not in self._jobs:
                try:
                    scorer = self._prepare()
                    job = self._jobs[identity] = Job(self._workspace, identity, scorer, self._limits)
                    warming.for_experiment(job.source())
                except UserError as error:
                    self._fail(identity, error)

    def _tend_jobs(self) -> None:
        if check_limits := time.monotonic() - self._checked > _LIMITS_EVERY:
            self._checked = time.monotonic()
        for job in self._jobs.values():
            job.collect()
            job.judge(self._prospects)
            if check_limits and job.running:
                job.enforce((self._limits.memory_gb or 0) * 2**30 or 0.8 * psutil.virtual_memory().total)
        ended = [self._jobs.pop(job.identity) for job in list(self._jobs.values()) if job.has_ended]
        # The cores get new work first, so that none idles during the scoring.
        self._start_folds()
        for job in ended:
            try:
                job.finish()
            except (UserError, OSError, ValueError) as error:
                self._fail(job.identity, error)

    def _start_folds(self) -> None:
        """Folds run side by side on a core each, which beats threads. Spare cores become threads.

        A fold that waits for another lends its core to the next experiment.
        """
        jobs, cores = list(self._jobs.values()), self._limits.cores or self._machine_cores
        lent = {job.identity: sum(order.threads for order in job.idle) for job in jobs}
        for job in jobs:
            while job.waiting and len(job.running) < job.at_once and not lent[job.identity]:
                taken = sum(order.threads for other in jobs for order, _ in other.running.values())
                free = cores + sum(lent.values()) - taken
                if free < 1 or (free < cores and psutil.virtual_memory().available < job.peak_memory):
                    return
                ready = sum(min(len(other.waiting), other.at_once - len(other.running)) for other in jobs)
                assert self._scorer
                work = partial(fold.run, data=self._scorer.data, folds=self._scorer.folds, pools=self._pools)
                threads = max(1, min(free // ready, self._scorer.data.train.size // _CELLS_A_THREAD))
                job.start_fold(threads, cores, sum(other.folds_left for other in jobs[: jobs.index(job)]), work)

    def _fail(self, identity: str, error: Exception) -> None:
        ledger.finish(self._workspace, identity, {"status": "failed", "stage": "set-up", "error": describe(error)})

    def _pause(self) -> None:
        forks = [*self._chores.values(), *(fork for job in self._jobs.values() for _, fork in job.running.values())]
        # A fork's end wakes it at once, so while there are any it need only look for news.
        wait([fork.sentinel for fork in forks], 0.06 if forks else 0.02 if time.monotonic() - self._busy < 10 else 0.15)


def _prune(cache: Path) -> None:
    """Keep the newest of what the toolkit has stored. No fold may be running."""
    with suppress(OSError):
        total = 0
        for path in sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > _CACHE_BYTES:
                path.unlink()


def main() -> None:
    Fork.private = (int(sys.argv[1]),)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    Worker(Workspace(Path.cwd())).serve()


if __name__ == "__main__":
    main()
