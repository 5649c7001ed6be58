"""Records predictions that were made elsewhere as an experiment, and takes such an experiment out again.

The referee scores them, but cannot know how they were made, so their `audit` is "unverified".
"""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.text import figure, one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.hosts import kaggle
from autokg.experiments import ledger, noise
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee import prediction_files
from autokg.referee.item_scorer import scorer_for
from autokg.referee.prediction_files import ImportedFile
from autokg.referee.scorer import Scorer

_SOURCE = b'''"""Imported predictions. The code that made them is not here."""


def fit_predict(train, test, task):
    raise RuntimeError("these predictions were imported, and cannot be made again here")
'''
# Shares of the way to a perfect score: from the best own experiment, and from a constant where there is none.
_BEYOND_THE_BEST, _BEYOND_A_CONSTANT = 0.2, 0.98
_STANDARD_ERRORS = 4


def add(workspace: Workspace, oof_path: Path, test_path: Path | None, name: str | None) -> tuple[Record, bool]:
    """The record, and False if these very predictions were there already. A puzzle's solution is one file."""
    competition = Competition.load(workspace)
    if kaggle.runs_code(competition):
        raise UserError(
            "this competition runs the entry's code on hidden rows, which imported predictions do not cover.",
            "Ask for the code, and score it with `autokg experiment run FILE`.",
        )
    data = Dataset.load(workspace, competition)
    if not competition.traits.is_scored:
        raise UserError("only the host can score this task, so nothing is blended.", "Send it: autokg submit FILE")
    scorer = scorer_for(data, Folds.load(workspace, data))
    name = name or re.sub(r"(?i)[\W_]*oof$|^oof[\W_]*", "", oof_path.stem)
    if not competition.traits.is_validated:
        if test_path:
            raise UserError("a puzzle has no out-of-fold predictions.", "Give only the solution's file.")
        solution = prediction_files.for_test(oof_path, scorer).values
        return add_solution(workspace, scorer, solution, name, f"Imported from {oof_path.name}.")
    if not test_path:
        raise UserError("import takes two files.", "For example: autokg experiment import oof.csv test.csv")
    oof, test = prediction_files.out_of_fold(oof_path, scorer), prediction_files.for_test(test_path, scorer)
    return _entered(workspace, scorer, oof, test, name, f"Imported from {oof_path.name} and {test_path.name}.")


def add_solution(
    workspace: Workspace, scorer: Scorer, solution: ndarray, name: str, origin: str
) -> tuple[Record, bool]:
    """A puzzle's score is exact, wherever the solution comes from."""
    return _entered(workspace, scorer, ImportedFile(solution[None], True), ImportedFile(solution, True), name, origin)


def _entered(
    workspace: Workspace, scorer: Scorer, oof: ImportedFile, test: ImportedFile, name: str, origin: str
) -> tuple[Record, bool]:
    competition, form, errors = scorer.competition, scorer.form, list[str]()
    ranked, is_validated = ledger.ranked(workspace, competition), competition.traits.is_validated
    are_equal = np.array_equal if form.is_numeric else form.is_close
    for row in (row for row in ranked if row.audit == "unverified" or not is_validated):
        with suppress(UserError):
            if all(
                map(
                    are_equal,
                    (folder := ExperimentFolder.of(workspace, row.id)).predictions(),
                    (oof.values, test.values),
                )
            ):
                return folder.record(), False
    name = re.sub(r"[^\w-]+", "_", name).strip("_-")[:60]
    # An id is told from other text by the letter after its number.
    name = name if re.match(r"[^\W\d]", name) else f"imported_{name}".rstrip("_")
    request = Record(
        id="", name=name, round=workspace.progress()["round"], author="user", imported=True, hash=competition.hash,
        hypothesis=one_line(origin), audit="unverified" if is_validated else "exact", seconds=0.0,
    )  # fmt: skip
    result = scorer.scored(request, oof.values, errors)
    if result.cv is None:
        why = f": {errors[0]}" if errors else "."
        raise UserError(
            f"{scorer.metric} is undefined for these predictions{why}", "Check that they are the right ones."
        )
    scorer.try_writing(oof.values, test.values)
    if is_validated:
        best = next((ledger.record(workspace, row.id) for row in ranked if row.audit != "unverified"), None)
        warnings = [_score_warning(scorer, result, best, oof), _folds_warning(scorer, oof)]
        warnings += [_test_warning(oof.values, test.values)] if form.is_numeric else []
        result.warnings = list(filter(None, warnings))

    def fill(folder: ExperimentFolder) -> None:
        folder.source.write_bytes(_SOURCE)
        folder.save_predictions(oof.values, test.values)

    return ledger.record(workspace, ledger.add(workspace, result, fill)), True


def remove(workspace: Workspace, ref: str) -> list[str]:
    """Rejects an import and whatever stacks on it, and returns their ids. Their files stay."""
    identity = ledger.find(workspace, ref)
    if not ledger.record(workspace, identity).imported:
        raise UserError(f"{identity} was not imported.", "`autokg experiment list` shows the unverified ones.")
    removed = [identity]
    for row in ledger.rows(workspace):
        if row.status == "scored" and set(removed).intersection(row.stacked_on or ()):
            removed.append(row.id)
    for other in removed[:0:-1]:
        ledger.reject(workspace, other, f"it stacks on {identity}, an import that was taken out. Run it without that")
    ledger.reject(workspace, identity, "the user took this import out again")
    ledger.refresh(workspace, removed)
    return removed


def _score_warning(scorer: Scorer, result: Record, rival: Record | None, oof: ImportedFile) -> str:
    data, form = scorer.data, scorer.form
    numbers = data.numbers(data.train)[scorer.folds.validated]
    ideal = form.perfect(scorer.truth) if form.is_numeric else data.items.perfect(numbers)
    perfect, constant = (scorer.scored(result, one) for one in (np.stack([ideal] * len(oof.values)), scorer.baseline()))
    if perfect.cv is None or constant.cv is None:
        return ""

    def lead(over: Record) -> tuple[float, float]:
        """Its lead, as a share of the way to a perfect score, and in standard errors."""
        gain = scorer.metric.sign * (result.score - over.score)
        error = noise.paired_error(result.left_out, over.left_out)
        return gain / (abs(perfect.score - over.score) or math.inf), gain / (error or 1e-300)

    share, errors = lead(constant)
    if errors < 2:
        order = "" if oof.is_matched_by_id else "the rows are in the train table's order, that "
        return (
            f"It is no better than a constant, which scores {figure(constant.cv)}. "
            f"Check that {order}the columns are the right ones, and that the values are on the target's scale."
        )
    ask = "Ask whether each row was predicted by a model that never saw its target."
    if rival is None:
        return f"It is nearly perfect, which may be too good to be true. {ask}" if share > _BEYOND_A_CONSTANT else ""
    share, errors = lead(rival)
    if share > _BEYOND_THE_BEST and errors > _STANDARD_ERRORS:
        best = f"{rival.id}, scores {figure(rival.cv)}"
        return f"It may be too good to be true: the best experiment made here, {best}. {ask}"
    return ""


def _folds_warning(scorer: Scorer, oof: ImportedFile) -> str:
    if oof.covers_more and scorer.folds.forward:
        return "It predicts the earliest rows too, so its folds did not go forward in time, and its CV saw the future."
    if oof.folds is None:
        return ""
    for ours in scorer.folds.assignment[:, scorer.folds.validated]:
        pairs = np.unique(np.column_stack([ours, oof.folds]), axis=0)
        if len(pairs) == len(np.unique(ours)) == len(np.unique(oof.folds)):
            return ""
    return "Its fold column shows other folds than this workspace's. Its CV compares less well, and a stack can leak."


def _test_warning(oof: ndarray, test: ndarray) -> str:
    """Warns of test predictions that are hard labels, on another scale, or from another model."""
    if np.isin(test, (0, 1)).all() and not np.isin(oof, (0, 1)).all():
        return "The test predictions are all 0 or 1, and the out-of-fold ones are not. A blend needs the probabilities."
    means, spreads = oof.mean(axis=(0, 1), dtype=float), oof.std(axis=(0, 1), dtype=float)
    apart = np.abs(test.mean(axis=0, dtype=float) - means) > spreads * (0.75 + 4 / math.sqrt(len(test))) + 1e-6
    if apart.any():
        ours, theirs = (figure(float(side[..., apart.argmax()].mean())) for side in (oof, test))
        return f"Its mean is {ours} out of fold, and {theirs} on the test rows. Check that both files are on one scale."
    return ""
