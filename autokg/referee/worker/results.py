"""Assembles an experiment's finished folds, and scores them."""

from contextlib import suppress
from dataclasses import replace

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments import ledger, noise
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee import mismatch
from autokg.referee.executors.fold_process import Report
from autokg.referee.scorer import Scorer
from autokg.runtime import assembly
from autokg.runtime.spec import FoldSpec


def scored(
    workspace: Workspace, record: Record, scorer: Scorer, specs: list[FoldSpec], reports: list[Report]
) -> Record:
    """The predictions are stored too, except a smoke run's, which nothing may build on."""
    outputs, errors = {spec.fold: spec.output for spec in specs}, list[str]()
    oof = assembly.out_of_fold(scorer.data, scorer.folds, outputs)
    result = scorer.scored(record, oof, errors)
    if result.status == "scored" and result.cv is None:
        why = f": {errors[-1]}" if errors else ""
        return replace(record, status="failed", stage="format", error=f"{scorer.metric} is undefined for them{why}")
    result.stacked_on = sorted({identity for report in reports for identity in report.stacked_on})
    if record.smoke:
        return result
    test = assembly.test(scorer.data, scorer.folds, outputs, record.test_predictions)
    try:
        scorer.try_writing(oof, test)
    except UserError as error:
        why = f"its test predictions make no submission: {error.cause}"
        return replace(record, status="failed", stage="format", error=why)
    result.warnings = [*record.warnings, *filter(None, [mismatch.find(scorer.folds, oof, test)])]
    folder = ExperimentFolder.of(workspace, record.id)
    folder.save_predictions(oof, test)
    folder.save_choices([report.choices for report in reports])
    folder.save_importance(report.importance for report in reports)
    with suppress(UserError):
        if record.parent and (parent := ledger.record(workspace, record.parent)).is_scored_on(scorer.competition.hash):
            result.gain = scorer.metric.sign * (result.score - parent.score)
            result.gain_se = noise.paired_error(result.left_out, parent.left_out)
    return result
