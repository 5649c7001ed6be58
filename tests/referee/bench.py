"""A workspace whose experiments are made up in this process, and whose test answers are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import samples
import story

from autokg.base.workspace import Workspace
from autokg.contest import submission
from autokg.contest.folds import Folds
from autokg.contest.metrics import formulas
from autokg.experiments import ledger
from autokg.referee.blending import selection
from autokg.referee.scorer import Scorer


class Bench:
    def __init__(self, folder, table, targets=("y",), held_out=None, repeats=1, **told):
        held_out = np.arange(len(table)) % 2 == 1 if held_out is None else held_out
        download = samples.write(folder / "download", table, targets, sample=False, held_out=held_out)
        self.data = samples.understood(download, targets=list(targets), **told)
        self.workspace = Workspace(next(folder.glob("raw-*")))
        self.competition = self.data.competition
        self.competition.save(self.workspace)
        folds = Folds.load(self.workspace, self.data)
        self.scorer = Scorer(self.data, replace(folds, assignment=folds.assignment[:repeats]))
        self.held_out, self.count = held_out, 0
        self._answers = self.data.form.encode(pd.read_csv(folder / "answers.csv", dtype=str)[list(targets)])

    def add(self, name, predictions, **fields):
        """`predictions` has a row for each row of the table, in train or in test."""
        self.count += 1
        identity, values = f"{self.count:04d}-{name}", np.asarray(predictions, "float32").reshape(len(predictions), -1)
        if self.competition.kind == "binary":
            values = np.hstack([1 - values, values])
        oof = np.stack([values[~self.held_out][self.scorer.folds.validated]] * len(self.scorer.folds.assignment))
        result = {"id": identity, "name": name, "status": "scored", "hash": self.competition.hash, "round": 0}
        result |= {"audit": "replayed", "finished": f"{self.count:06d}", **self.scorer.score(oof), **fields}
        story.write(self.workspace.models / identity / "result.json", result)
        np.save(self.workspace.models / identity / "oof.npy", oof)
        np.save(self.workspace.models / identity / "test.npy", values[self.held_out])
        return identity

    def settle(self, **how):
        return selection.choose(self.workspace, self.scorer, **how)

    def ranked(self):
        return ledger.ranked(self.workspace, self.competition)

    def on_fresh_rows(self):
        answers = submission.read(self.competition, self.data.ids, self.workspace.best)
        return formulas.score(self.scorer.metric, self._answers, answers)
