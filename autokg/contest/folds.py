"""The cross-validation folds. They are made once and stored, so that no later release changes a workspace's."""

import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest import fold_files, splits
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset, read_sources

BLOCKS = 20
# A single holdout is one of this many folds.
_HOLDOUT_FOLDS = 5


@dataclass
class Folds:
    # For each repeat and train row, the fold in which it is validated, or -1 for rows that only ever train.
    assignment: ndarray
    # The jackknife blocks of the validated rows, for standard errors. Groups stay whole, and times in order.
    blocks: ndarray
    forward: bool

    @property
    def per_repeat(self) -> int:
        return int(self.assignment.max(initial=-1)) + 1

    @property
    def count(self) -> int:
        """The number of fits in an experiment. Forward-chaining folds end with a refit on all rows, which is the only
        fit where nothing is validated.
        """
        return self.per_repeat * len(self.assignment) + self.forward

    @property
    def validated(self) -> ndarray:
        return np.flatnonzero(self.assignment[0] >= 0)

    def repeat_of(self, fold: int) -> int:
        return 0 if self.forward or fold == self.count else fold // self.per_repeat

    def rows(self, fold: int) -> tuple[ndarray, ndarray]:
        """A fold's training rows and validation rows. The one after the last is a refit, which trains on all."""
        if fold == self.count:
            return np.arange(self.assignment.shape[1]), np.arange(0)
        folds = self.assignment[self.repeat_of(fold)]
        index = fold if self.forward else fold % self.per_repeat
        return np.flatnonzero(folds < index if self.forward else folds != index), np.flatnonzero(folds == index)

    @classmethod
    def load(cls, workspace: Workspace, data: Dataset) -> "Folds":
        """Stored folds that do not match their checksum are made again, and must then match it."""
        path, checksum, stored = _path(workspace, data.competition), None, cls.stored(workspace, data.competition)
        with suppress(UserError):
            checksum = statefile.read(path.with_suffix(".json")).get("checksum")
        if stored and stored.checksum == checksum:
            return stored
        made = cls.of(workspace, data)
        is_intact = stored is not None and stored.checksum == made.checksum
        if checksum not in (None, made.checksum) and not is_intact:
            raise UserError(
                f".autokg/folds/{path.name} has been changed or removed, and the same folds cannot be made again.",
                "Restore it, or take new folds: autokg validation set --seed N",
            )
        statefile.write(path.with_suffix(".json"), {"checksum": made.checksum})
        if not is_intact:
            if path.exists():
                print(f"autokg: .autokg/folds/{path.name} had been changed, and is made again.", file=sys.stderr)
            with statefile.replacing(path) as draft:
                np.savez(draft, assignment=made.assignment, blocks=made.blocks)
        return made

    @classmethod
    def of(cls, workspace: Workspace, data: Dataset) -> "Folds":
        """From the task's fold file if it has one, else from its scheme. Nothing is stored."""
        competition = data.competition
        if not competition.validation.file:
            return cls.make(data)
        given, _ = fold_files.assignment(workspace.raw, competition, read_sources(competition, workspace.raw))
        if competition.validation.scheme == "time":
            return _with_time_blocks(given[0], splits.clock(data.train[competition.validation.column]))
        rng, strata = np.random.RandomState(competition.validation.seed), data.form.strata(data.truth)
        return cls(given, _group_kfold(_groups(data), strata, BLOCKS, rng), forward=False)

    @classmethod
    def make(cls, data: Dataset) -> "Folds":
        """From the task's scheme alone, ignoring any fold file, so that it also serves an export's new rows."""
        validation = data.competition.validation
        if validation.scheme == "none":
            return cls(np.full((1, len(data.train)), -1, "int16"), np.zeros(len(data.train), "int16"), forward=True)
        if validation.scheme in ("grouped", "time") and validation.column not in data.train.columns:
            raise UserError(f"the folds go by {validation.column}, which is no column.", "Run `autokg task --refresh`.")
        if validation.scheme == "time":
            return _forward_folds(splits.clock(data.train[validation.column]), validation.span or 1, validation.folds)
        groups, rng, strata = _groups(data), np.random.RandomState(validation.seed), data.form.strata(data.truth)
        if validation.folds == 1 and not validation.file:
            assignment = [-np.sign(_group_kfold(groups, strata, min(_HOLDOUT_FOLDS, groups.max() + 1), rng))]
        else:
            assignment = [
                _group_kfold(groups, strata, max(2, validation.folds), rng) for _ in range(validation.repeats)
            ]
        blocks = _group_kfold(groups, strata, BLOCKS, rng)
        # A holdout of one group would be one block, which allows neither a blend nor a standard error.
        if len(np.unique(groups[assignment[0] >= 0])) == 1:
            blocks = _group_kfold(np.arange(len(groups)), strata, BLOCKS, rng)
        return cls(np.array(assignment), blocks, forward=False)

    @property
    def checksum(self) -> str:
        arrays = (self.assignment.shape, self.assignment, self.blocks)
        return hashlib.sha256(b"".join(np.asarray(one, "<i8").tobytes() for one in arrays)).hexdigest()[:32]

    @classmethod
    def stored(cls, workspace: Workspace, competition: Competition) -> "Folds | None":
        """As they lie in the workspace, unchecked. This needs no data."""
        path, forward = _path(workspace, competition), competition.validation.scheme in ("time", "none")
        # A damaged archive can raise almost anything.
        with suppress(Exception), path.open("rb") as file, np.load(file) as stored:
            if stored["assignment"].dtype == stored["blocks"].dtype == "int16":
                return cls(stored["assignment"], stored["blocks"], forward)
        return None


def _path(workspace: Workspace, competition: Competition) -> Path:
    return workspace.state / "folds" / f"{competition.hash}.npz"


def _groups(data: Dataset) -> ndarray:
    if data.competition.validation.scheme != "grouped":
        return np.arange(len(data.truth))
    return np.unique(splits.groups(data.competition.validation, data.train), return_inverse=True)[1]


def _group_kfold(groups: ndarray, strata: ndarray, k: int, rng: np.random.RandomState) -> ndarray:
    """Stratified group k-fold: groups are sorted by size and mean target, and each run of k is split at random."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, weights=strata) / sizes
    order = np.lexsort((rng.rand(len(sizes)), means, -np.floor(np.log2(sizes))))
    fold_of_group = np.empty(len(sizes), "int16")
    fold_of_group[order] = rng.rand(len(sizes) // k + 1, k).argsort(axis=1).ravel()[: len(sizes)]
    return fold_of_group[groups]


def _forward_folds(times: ndarray, span: float, max_folds: int) -> Folds:
    """Forward-chaining folds: each of the last windows of length `span` is validated after training on its past."""
    windows_back = np.floor((np.nanmax(times) - times) / span + 1e-9)
    latest = np.unique(windows_back[~np.isnan(windows_back)])[:-1][:max_folds]
    if not len(latest):
        raise UserError("the train rows span too little time for a forward fold.", "Run `autokg task --stratified`.")
    assignment = np.full(len(times), -1, "int16")
    for index, back in enumerate(latest[::-1]):
        assignment[windows_back == back] = index
    return _with_time_blocks(assignment, times)


def _with_time_blocks(assignment: ndarray, times: ndarray) -> Folds:
    validated = np.flatnonzero(assignment >= 0)
    blocks = np.zeros(len(times), "int16")
    blocks[validated[np.argsort(times[validated], kind="stable")]] = (
        np.arange(len(validated)) * BLOCKS // len(validated)
    )
    return Folds(assignment[None], blocks, forward=True)
