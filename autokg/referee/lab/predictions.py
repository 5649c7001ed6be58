"""Out-of-fold or test predictions as a table, with the rows' ids."""

import json
import os
import time

import pandas as pd
from numpy import ndarray

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.referee.lab import cells, subjects
from autokg.referee.scorer import Scorer

_SUFFIX, _STALE_SECONDS = ".table", 3600


def write(workspace: Workspace, scorer: Scorer, ref: str | None, of_test: bool, as_json: bool) -> Json:
    """The file is in the queue's folder. Whoever asked removes it."""
    data, subject = scorer.data, subjects.find(workspace, scorer, ref)
    if of_test or not scorer.competition.traits.is_validated:
        table = _beside(cells.as_given(data, data.test)[_ids(scorer, data.test)], _predicted(scorer, subject.test))
    else:
        table = pd.concat([_repeat(scorer, subject.oof, at) for at in range(len(subject.oof))])
    for old in workspace.queue.glob(f"*{_SUFFIX}"):
        if old.stat().st_mtime < time.time() - _STALE_SECONDS:
            old.unlink(missing_ok=True)
    path = workspace.queue / f"{os.getpid()}{_SUFFIX}"
    if as_json:
        path.write_text(table.to_json(orient="records", date_format="iso", double_precision=15) + "\n")
    else:
        for name in table.select_dtypes(object, exclude="str"):
            table[name] = table[name].map(lambda one: json.dumps(one) if isinstance(one, list | dict) else one)
        table.to_csv(path, index=False)
    return {"id": subject.id, "file": path.name}


def _ids(scorer: Scorer, rows: pd.DataFrame) -> list[str]:
    return [name for name in cells.id_columns(scorer.data) if name in cells.as_given(scorer.data, rows.head(1))]


def _repeat(scorer: Scorer, oof: ndarray, repeat: int) -> pd.DataFrame:
    data, folds = scorer.data, scorer.folds
    rows = data.train.iloc[folds.validated]
    made: Json = {"repeat": repeat} if len(oof) > 1 else {}
    made["fold"] = folds.assignment[repeat, folds.validated]
    made |= _predicted(scorer, oof[repeat])
    known = cells.as_given(data, rows)[_ids(scorer, rows)]
    if scorer.form.is_numeric:
        known = known.assign(**{name: rows[name].to_numpy() for name in scorer.competition.targets})
        made["loss"] = scorer.loss.row_losses(oof[[repeat]])
    return _beside(known, made)


def _predicted(scorer: Scorer, predictions: ndarray) -> Json:
    if not scorer.form.is_numeric:
        return {"predicted": pd.Series([*map(cells.plain, predictions.flat)], dtype=object)}
    if len(outputs := scorer.form.stacked_outputs) == 1:
        return {"predicted": predictions[:, -1]}
    return {f"predicted_{name}": column for name, column in zip(outputs, predictions.T, strict=True)}


def _beside(known: pd.DataFrame, columns: Json) -> pd.DataFrame:
    """The competition's own columns keep their names."""
    made = pd.DataFrame({f"{name}_" if name in known else name: one for name, one in columns.items()})
    return pd.concat([known, made], axis=1)
