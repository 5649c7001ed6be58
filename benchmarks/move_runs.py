"""Runs autopilot's moves on a competition in this process, on one core, and keeps their predictions on disk."""

import hashlib
import pickle
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from runner import autokg
from threadpoolctl import threadpool_limits

from autokg.agents.autopilot import source
from autokg.agents.autopilot.recipe import Move, TaskProfile
from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.referee.scorer import Scorer
from autokg.runtime.fold_inputs import frames
from autokg.runtime.task import Task

_MOST_TEST_ROWS = 8000


@dataclass
class MoveRun:
    core_seconds: float
    # For the rows that `Sample.scorer` scores, and for the test rows as a mean over the folds.
    oof: ndarray
    test: ndarray


class Sample:
    """Up to `rows` of a competition's train rows, and as many of its folds as fit `fitted` rows in all."""

    def __init__(self, competition: Path, kept: Path, rows: int, fitted: int, seed: int = 0) -> None:
        root = kept / competition.name
        if not (root / "competition.json").exists():
            root.mkdir(parents=True, exist_ok=True)
            autokg(root, "init", competition.name, "--data", competition / "public", "--agent", "autopilot")
        data, rng = Dataset.load(Workspace(root)), np.random.RandomState(seed)
        train, test = (
            np.sort(rng.permutation(len(side))[:most])
            for side, most in ((data.train, rows), (data.test, _MOST_TEST_ROWS))
        )
        answers = pd.read_csv(competition / "answers.csv", dtype=str).drop(columns="Usage")
        answers = answers.set_index(answers.columns[0]).loc[data.ids.iloc[test]].reset_index(drop=True)
        self.answers = data.form.encode_solution(answers)
        self.data = replace(
            data, train=data.train.iloc[train].reset_index(drop=True), truth=data.truth[train],
            test=data.test.iloc[test].reset_index(drop=True),
        )  # fmt: skip
        self.profile = TaskProfile(replace(data.competition, train_rows=len(train)))
        self.folds = Folds.make(self.data)
        self._numbers = range(self.folds.count if self.folds.forward else self.folds.per_repeat)
        self._numbers = self._numbers[: max(1, fitted // len(train))]
        self.validated = np.concatenate([self.folds.rows(fold)[1] for fold in self._numbers])
        assignment = np.full_like(self.folds.assignment[:1], -1)
        assignment[0, self.validated] = self.folds.assignment[0, self.validated]
        self.scorer = Scorer(self.data, Folds(assignment, self.folds.blocks, self.folds.forward))
        self._folder = root / f"runs-{len(train)}-{len(self._numbers)}-{seed}"
        self._folder.mkdir(exist_ok=True)

    def run(self, move: Move) -> MoveRun:
        text = source.written(replace(move, hypothesis="A move."), self.profile)
        path = self._folder / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not path.exists():
            path.write_bytes(pickle.dumps(vars(self._run(text))))
        run = MoveRun(**pickle.loads(path.read_bytes()))
        return replace(run, oof=run.oof[np.argsort(self.validated)])

    def _run(self, text: str) -> MoveRun:
        experiment: dict[str, Any] = {}
        exec(text, experiment)
        oof, tests, began = [], [], time.process_time()
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            for fold in self._numbers:
                train, test = frames(self.data, self.folds, fold)
                is_real = np.arange(len(test)) >= len(test) - len(self.data.test)
                task = Task(
                    self.data, fold=fold, real_test=is_real, threads=1, seconds=3600, folder=Path(scratch),
                    shared=Path(scratch), added=np.zeros(len(train), bool),
                )  # fmt: skip
                predicted = self.data.form.check(experiment["fit_predict"](train, test, task), len(test))
                oof.append(predicted[~is_real])
                tests.append(predicted[is_real])
        real = tests[-1] if self.folds.forward else np.mean(tests, axis=0)
        return MoveRun(time.process_time() - began, np.concatenate(oof), real)
