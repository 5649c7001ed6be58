"""A probe as a job of the worker. It has an experiment's limits, and leaves its folds' files for `referee.lab`."""

from collections.abc import Sequence
from dataclasses import replace

from autokg.base.config import Experiment
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments import ledger, probes
from autokg.referee.executors import logs
from autokg.referee.executors.fold_process import Report
from autokg.referee.scorer import Scorer
from autokg.referee.worker.experiment_job import ExperimentJob
from autokg.runtime.spec import FoldSpec


class ProbeJob(ExperimentJob):
    def __init__(self, workspace: Workspace, identity: str, scorer: Scorer, limits: Experiment) -> None:
        super().__init__(workspace, identity, scorer, limits)
        # Somebody is waiting for it, as for a smoke run.
        self.urgency, self.is_local = (1, 0), True

    def finish(self) -> None:
        self.stop()
        logs.trim(self._folder.log)
        result = replace(self._request, hash=self._hash, seconds=self.seconds, status="unscored")
        if self.failure:
            result = replace(result, status=self._status, **vars(self.failure))
        self._folder.save_importance(Report.read(self._spec(fold)).importance for fold in self._fits)
        ledger.finish(self._workspace, result)

    def _chosen_fits(self) -> Sequence[int]:
        order, folds = probes.Order.read(self._folder), self._scorer.folds
        if not self._scorer.competition.traits.is_validated:
            if any(order.folds):
                raise UserError("this task has no folds.", "Leave out --fold.")
            return [0]
        if unknown := [fold for fold in order.folds if not 0 <= fold < folds.per_repeat]:
            raise UserError(f"there is no fold {unknown[0]}.", f"Give --fold one from 0 to {folds.per_repeat - 1}.")
        if order.call == "script" or (order.call == "probe" and not order.folds):
            return [folds.count]
        return sorted(set(order.folds)) or range(folds.per_repeat)

    def _spec(self, fold: int) -> FoldSpec:
        return replace(super()._spec(fold), saves_model=False)
