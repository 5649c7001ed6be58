"""An audit's replay as a job: it waits for the cores, the memory and the GPU that its fold had when it was scored."""

import sys
from contextlib import suppress

from autokg.base import machine
from autokg.base.config import Audit
from autokg.base.errors import describe
from autokg.base.workspace import Workspace
from autokg.experiments.record import Record
from autokg.referee.audit import replay, replay_queue
from autokg.referee.audit.replay_check import ReplayCheck
from autokg.referee.audit.replay_queue import State
from autokg.referee.audit.verdicts import Rejected, Starved
from autokg.referee.executors import Executor
from autokg.referee.executors.local import Local
from autokg.referee.scorer import Scorer
from autokg.referee.worker.job import Job, RunningFold
from autokg.runtime.spec import Resources


class ReplayJob(Job):
    def __init__(self, workspace: Workspace, record: Record, scorer: Scorer, settings: Audit) -> None:
        super().__init__(record.id, scorer.competition.hash)
        self._workspace = workspace
        self._check = ReplayCheck(workspace, scorer, record, settings)
        self._is_alone = False
        # The entry waits for it.
        self.urgency = 2, 0
        self.waiting = [0]
        self.least_threads = self.useful_threads = self._check.resources.threads
        self.peak_memory = self._check.resources.memory
        self._set(State())

    @property
    def wants_gpu(self) -> bool:
        return self._check.resources.gpu

    def start_fold(self, executor: Executor, resources: Resources, concurrency: int, ahead: int) -> None:
        assert isinstance(executor, Local)
        self._set(State(is_running=True))
        self.running[self.waiting.pop()] = RunningFold(resources, executor.fork(resources, self._run))

    def collect(self) -> None:
        if not self.running or (code := self.running[0].run.exit_code) is None:
            return
        self.running.pop(0).run.end()
        replay.remove_mirrors(self._workspace, self.identity)
        if code and self._is_alone:
            self._set(State(postponed=f"the process of its replay died (exit code {code})"))
        elif code:
            self._wait_to_run_alone()

    def evict(self) -> None:
        self.running.pop(0).run.end()
        self._wait_to_run_alone()

    def stop(self) -> None:
        super().stop()
        replay.remove_mirrors(self._workspace, self.identity)

    def _wait_to_run_alone(self) -> None:
        """Other jobs may be why it failed. A job that claims all the memory gets the machine to itself."""
        self._is_alone, self.peak_memory, self.waiting = True, machine.memory(), [0]
        self._set(State())

    def _run(self) -> None:
        try:
            state = State(verdict=self._check.run(is_alone=self._is_alone))
        except Starved:
            sys.exit(1)
        except Rejected as rejection:
            state = State(rejected=str(rejection))
        except Exception as error:
            state = State(postponed=describe(error))
        replay_queue.write(self._workspace, self.identity, state)

    def _set(self, state: State) -> None:
        # On a full disk, the audit only gives up waiting sooner.
        with suppress(OSError):
            replay_queue.write(self._workspace, self.identity, state)
