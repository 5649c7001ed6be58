"""The warm worker: it loads the libraries and the data once, and serves the queue with forks of itself.

`queue.start_worker` starts it, and passes the descriptors of the locks that it is to hold.
"""

import gc
import math
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

from autokg.base import config, disk
from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments import ledger, probes
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee import blockers, client, queue
from autokg.referee.audit import replay, replay_queue
from autokg.referee.executors import Executor, logs
from autokg.referee.executors.cluster import Cluster
from autokg.referee.executors.local import Local
from autokg.referee.item_scorer import scorer_for
from autokg.referee.scorer import Scorer
from autokg.referee.worker import commands, preloading, scheduling
from autokg.referee.worker.downloading import Downloads
from autokg.referee.worker.experiment_job import ExperimentJob
from autokg.referee.worker.job import Job
from autokg.referee.worker.locks import WorkerLock
from autokg.referee.worker.probe_job import ProbeJob
from autokg.referee.worker.remote_job import RemoteJob
from autokg.referee.worker.replay_job import ReplayJob
from autokg.runtime import downloads
from autokg.runtime.forks import Fork
from autokg.sandbox import policy

_CACHE_BYTES = 2 << 30
_IDLE_SECONDS = 120
_LIMITS_EVERY = 0.4


class Worker:
    def __init__(self, workspace: Workspace, lock: WorkerLock) -> None:
        self._workspace = workspace
        self._lock = lock
        self._jobs: dict[str, ExperimentJob] = {}
        self._replays: dict[str, ReplayJob] = {}
        self._commands: dict[Path, Fork] = {}
        self._downloads = Downloads(workspace)
        self._local = Local()
        self._cluster: Cluster | None = None
        self._config = config.Config()
        self._scorer: Scorer | None = None
        self._pause = blockers.Pause(workspace)
        self._busy = self._checked = time.monotonic()

    def serve(self) -> None:
        self._lock.requeue()
        replay.remove_mirrors(self._workspace)
        _trim_cache(self._workspace.cache)
        with suppress(UserError, OSError):
            self._prepare()
        try:
            while self._is_wanted():
                self._take_commands()
                self._take_replays()
                self._downloads.prefetch(self._configure)
                self._take_jobs()
                self._advance_jobs()
                self._sleep()
        finally:
            for job in (*self._jobs.values(), *self._replays.values()):
                job.stop()
            for fork in self._commands.values():
                fork.end()
            self._downloads.close()
            for executor in self._executors():
                executor.close()
            blockers.note(self._workspace, None)

    def _is_wanted(self) -> bool:
        if has_work := bool(self._jobs or self._replays or self._commands or self._downloads):
            self._busy = time.monotonic()
        idle = time.monotonic() - self._busy > _IDLE_SECONDS and not self._workspace.is_running()
        return not idle and self._lock.holds(is_needed=has_work)

    def _executors(self) -> dict[Executor, list[Job]]:
        """Each executor's jobs. Replays need this machine's sandbox; smoke runs and probes are not worth an upload."""
        jobs = [job for job in self._jobs.values() if not isinstance(job, RemoteJob)]
        remote: list[Job] = [job for job in jobs if self._cluster and not job.is_local]
        local = [job for job in (*self._replays.values(), *jobs) if job not in remote]
        return {self._local: local, self._cluster: remote} if self._cluster else {self._local: local}

    def _configure(self) -> None:
        """While the config is damaged or missing, the last settings hold."""
        with suppress(UserError, OSError):
            if self._workspace.config.exists():
                self._config = config.load(self._workspace)
        downloads.apply(self._config.experiment.downloads)
        self._local.start_method = self._config.experiment.start_method
        self._local.cores, address = self._config.experiment.cores, self._config.experiment.ray_address or None
        if address != (self._cluster and self._cluster.address):
            for job in self._jobs.values():
                job.stop()
            if self._cluster:
                self._cluster.close()
            self._cluster = Cluster(self._workspace, address) if address else None

    def _prepare(self) -> Scorer:
        """Reloads the settings, and the data too if the task has changed."""
        self._configure()
        competition = Competition.load(self._workspace)
        if self._scorer is None or self._scorer.competition != competition:
            # An edit that leaves the data, the folds and the metric alone is not worth a fold of many hours.
            for job in [job for job in self._jobs.values() if job.task_hash != competition.hash]:
                self._jobs.pop(job.identity).stop()
            self._scorer = None
            data = Dataset.load(self._workspace, competition)
            self._scorer = scorer_for(data, Folds.load(self._workspace, data))
            # Otherwise each fork's first collection would touch, and so copy, all that it inherited.
            gc.freeze()
        return self._scorer

    def _take_commands(self) -> None:
        for request, fork in list(self._commands.items()):
            if (code := fork.exit_code) is not None:
                self._commands.pop(request).end()
                if code:
                    commands.refuse(request, f"the worker's process for this step died (exit code {code}).")
        # One at a time, since each may write the entry.
        for request in [] if self._commands else sorted(self._workspace.queue.glob("*.command"))[:1]:
            # With no room for its reply, it would be done over and over.
            if not blockers.free_disk(self._workspace):
                return
            try:
                scorer = self._prepare()
                if sum(row.status == "scored" for row in ledger.rows(self._workspace)) > 1:
                    preloading.for_blending()
                self._commands[request] = Fork(partial(commands.run, request, self._workspace, scorer))
                # The baseline comes next, and its libraries can load while the data is explored.
                if self._workspace.is_running() and not ledger.rows(self._workspace):
                    preloading.for_models()
            except (UserError, OSError) as error:
                commands.refuse(request, describe(error))

    def _take_replays(self) -> None:
        requested = replay_queue.ids(self._workspace)
        for identity, job in list(self._replays.items()):
            job.collect()
            is_outdated = not self._scorer or job.task_hash != self._scorer.competition.hash
            if job.has_ended or identity not in requested or is_outdated:
                self._replays.pop(identity).stop()
        for identity in requested:
            state = None if identity in self._replays else replay_queue.read(self._workspace, identity)
            if state and not state.has_ended:
                try:
                    scorer, record = self._prepare(), ledger.record(self._workspace, identity)
                    if record.is_scored_on(scorer.competition.hash) and not record.audit:
                        self._replays[identity] = ReplayJob(self._workspace, record, scorer, self._config.audit)
                    else:
                        replay_queue.withdraw(self._workspace, identity)
                except Exception as error:
                    with suppress(OSError):
                        replay_queue.write(self._workspace, identity, replay_queue.State(postponed=describe(error)))

    def _take_jobs(self) -> None:
        queued = client.pending(self._workspace, with_probes=True)
        self._downloads.keep_only(queued)
        for identity in self._jobs.keys() - set(queued):
            folder = ExperimentFolder.of(self._workspace, identity)
            if folder.result.exists() or not folder.request.exists():
                cancelled = self._jobs.pop(identity)
                cancelled.stop()
                cancelled.discard_folds()
            elif self._workspace.lock("worker").exists():
                self._lock.requeue()
        for identity in queued:
            if identity not in self._jobs and self._pause.is_over():
                with self._isolating(identity):
                    self._take(identity)

    def _take(self, identity: str) -> None:
        folder = ExperimentFolder.of(self._workspace, identity)
        # Whoever ended it may have been killed before they had taken it off the queue.
        if folder.result.exists():
            return ledger.finish(self._workspace, Record(id=identity))
        if self._downloads.is_busy(folder):
            return None
        try:
            scorer = self._prepare()
        except UserError as error:
            # Damage to the task or the data can be mended, and must not cost the folds that are done.
            if not any(folder.folds.glob("*.npy")):
                raise
            self._busy = time.monotonic()
            return self._pause.begin(error)
        sandbox = policy.in_force(self._workspace, self._config)
        # A cluster's nodes download for themselves. Smoke runs, probes and replays stay here, and in a sandbox cannot.
        if (sandbox or not self._cluster) and not self._downloads.are_done(folder):
            return None
        kind = ProbeJob if probes.is_probe(identity) else RemoteJob if folder.record().on_kaggle else ExperimentJob
        job = self._jobs[identity] = kind(self._workspace, identity, scorer, self._config.experiment)
        if kind is not RemoteJob and (job.is_local or not self._cluster):
            preloading.for_experiment(b"\n".join(folder.sources()))
        return None

    def _advance_jobs(self) -> None:
        if check_limits := time.monotonic() - self._checked > _LIMITS_EVERY:
            self._checked = time.monotonic()
            logs.trim(self._workspace.state / queue.LOG)
            if self._jobs:
                self._configure()
        for job in list(self._jobs.values()):
            with self._isolating(job.identity):
                job.collect()
                job.prune()
        for executor, jobs in self._executors().items():
            if check_limits and jobs and (capacity := executor.capacity()):
                limit = (self._config.experiment.memory_gb or 0) * 2**30 or 0.8 * (capacity.memory or math.inf)
                for one in jobs:
                    one.measure()
                    if isinstance(one, ExperimentJob):
                        one.enforce(limit, on_one_machine=bool(capacity.memory))
                scheduling.relieve_memory(executor, capacity, [one for one in jobs if not one.has_ended])
            # The cores get new work first, so that none idles during the scoring.
            if jobs and self._pause.is_over():
                scheduling.fill(executor, [job for job in jobs if not job.has_ended])
        for job in list(self._jobs.values()):
            if job.has_ended and (job.running or self._pause.is_over()):
                with self._isolating(job.identity):
                    job.finish()
                    del self._jobs[job.identity]

    @contextmanager
    def _isolating(self, identity: str) -> Iterator[None]:
        """An error fails only this experiment. A full disk fails none, and pauses the worker."""
        try:
            yield
        except Exception as error:
            if getattr(error, "errno", None) in disk.NO_SPACE:
                return self._pause.until_there_is_room()
            if job := self._jobs.pop(identity, None):
                job.stop()
            try:
                ledger.abort(self._workspace, identity, "failed", describe(error), "set-up")
                traceback.print_exception(error)
            except OSError:
                self._pause.until_there_is_room()

    def _sleep(self) -> None:
        sentinels = [fork.sentinel for fork in self._commands.values()]
        sentinels += [one for executor, jobs in self._executors().items() if jobs for one in executor.sentinels()]
        # A fold's end wakes the worker at once, so the timeout only sets how often the queue is polled.
        wait(sentinels, 0.06 if sentinels else 0.02 if time.monotonic() - self._busy < 10 else 0.15)


def _trim_cache(cache: Path) -> None:
    """Evicts the oldest files of the toolkit's cache. No fold may be running."""
    with suppress(OSError):
        total = 0
        for path in sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > _CACHE_BYTES:
                path.unlink()


def main() -> None:
    lock, models = Fork.private = int(sys.argv[1]), int(sys.argv[2])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    workspace = Workspace(Path.cwd())
    Worker(workspace, WorkerLock(workspace, lock, models)).serve()


if __name__ == "__main__":
    main()
