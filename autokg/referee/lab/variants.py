"""Scores what a probe's `fit_predict` returned, on the folds that it ran, beside the entry or an experiment."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.forms import storage
from autokg.experiments import probes
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.item_scorer import scorer_for
from autokg.referee.lab import comparison, subjects
from autokg.referee.scorer import Scorer

# With more, or with a task file's slow `score`, what each would add to the entry is left out.
_MOST_MIXED = 8


def score(workspace: Workspace, scorer: Scorer, identity: str, against: str | None) -> Json:
    notes = probes.finished_notes(ExperimentFolder.of(workspace, identity))
    names = {fold: statefile.read(path)["variants"] for fold, path in notes.items()}
    first, base = next(iter(names.values())), subjects.find(workspace, scorer, against)
    if any(set(own) != set(first) for own in names.values()):
        raise UserError("the folds returned variants of different names.", "Return the same ones from each.")
    part, reference = _on_folds(scorer, list(notes), base.oof)
    theirs, found, scores = part.score(reference), [], []
    for name in first:
        outputs = {fold: storage.load(notes[fold].with_suffix(f".{names[fold].index(name)}.npy")) for fold in notes}
        oof, errors = _out_of_fold(part, scorer, outputs), list[str]()
        scores.append(part.score(oof, errors))
        one = {"name": name, "cv": scores[-1]["cv"], "se": scores[-1]["se"], "error": errors[-1] if errors else None}
        one |= subjects.gain(part, scores[-1], theirs)
        one["over_first"] = subjects.gain(part, scores[-1], scores[0]) if len(scores) > 1 else None
        is_mixed = scorer.form.is_numeric and len(first) <= _MOST_MIXED and one["cv"] is not None
        found.append(one | {"mixed_in": comparison.added_to(part, reference, oof) if is_mixed else None})
    return {
        "metric": scorer.competition.metric, "folds": list(notes) if scorer.competition.traits.is_validated else [],
        "against": base.as_json() | {"cv": theirs["cv"], "se": theirs["se"]}, "variants": found,
    }  # fmt: skip


def _on_folds(scorer: Scorer, chosen: list[int], oof: ndarray) -> tuple[Scorer, ndarray]:
    """A scorer of only these folds' rows in the first repeat, and those rows of the predictions."""
    if not scorer.competition.traits.is_validated:
        return scorer, oof
    folds = scorer.folds
    is_chosen = np.isin(folds.assignment[:1], chosen)
    narrowed = replace(folds, assignment=np.where(is_chosen, folds.assignment[:1], -1))
    return scorer_for(scorer.data, narrowed), oof[:1, is_chosen[0, folds.validated]]


def _out_of_fold(part: Scorer, whole: Scorer, outputs: dict[int, ndarray]) -> ndarray:
    if not whole.competition.traits.is_validated:
        return outputs[0][None]
    oof = whole.form.stored(np.zeros(part.oof_shape))
    for fold, values in outputs.items():
        places = np.searchsorted(part.folds.validated, whole.folds.rows(fold)[1])
        oof[0, places] = values[: len(places)]
    return oof
