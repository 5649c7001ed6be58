"""An experiment that trains on Kaggle. It takes none of this machine's cores, and is scored as any other is."""

import math

from autokg.base.config import Experiment
from autokg.base.workspace import Workspace
from autokg.experiments.remote import Handover, Request
from autokg.referee.scorer import Scorer
from autokg.referee.worker.experiment_job import ExperimentJob
from autokg.runtime import row_digest


class RemoteJob(ExperimentJob):
    def __init__(self, workspace: Workspace, identity: str, scorer: Scorer, limits: Experiment) -> None:
        super().__init__(workspace, identity, scorer, limits)
        # The folds come back together, and count only once all their files have.
        self.waiting = list(self._fits)
        self._handover = Handover(self._folder, self.task_hash)
        self._asked = Request(
            [self._spec(fold).output.name for fold in self._fits], self._budget.limit,
            min(self._budget.limit, self._request.budget or math.inf), row_digest.of(scorer.data, scorer.folds),
        )  # fmt: skip

    def collect(self) -> None:
        # Each time, in case an agent has deleted the request.
        self._handover.ask(self._asked)
        if outcome := self._handover.outcome():
            self._budget.seconds, self.failure, self.waiting = outcome.seconds, outcome.failure, []
