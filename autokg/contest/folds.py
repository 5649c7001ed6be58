"""The fixed folds. They are made once and stored, so that no later release can change a workspace's."""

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
from autokg.contest.dataset import Dataset
from autokg.contest.reading import sources

BLOCKS = 20


@dataclass
class Folds:
    # For each repeat and train row, the fold in which it is validated, or -1 for rows that only ever train.
    assignment: ndarray
    # Another division of the validated rows, from which errors are estimated. It keeps groups and periods whole.
    blocks: ndarray
    forward: bool

    @property
    def per_repeat(self) -> int:
        return int(self.assignment.max()) + 1

    @property
    def count(self) -> int:
        """How often an experiment is called. Forward folds end with a fit on all rows."""
        return self.per_repeat * len(self.assignment) + self.forward

    @property
    def validated(self) -> ndarray:
        return np.flatnonzero(self.assignment[0] >= 0)

    def repeat_of(self, fold: int) -> int:
        return 0 if self.forward else fold // self.per_repeat

    def rows(self, fold: int) -> tuple[ndarray, ndarray]:
        """The rows to train on, and the rows to validate on."""
        places = self.assignment[self.repeat_of(fold)]
        place = fold if self.forward else fold % self.per_repeat
        return np.flatnonzero(places < place if self.forward else places != place), np.flatnonzero(places == place)

    @classmethod
    def load(cls, workspace: Workspace, data: Dataset) -> "Folds":
        """Stored folds that do not match their checksum are made again, and must then match it."""
        path, checksum = workspace.state / "folds" / f"{data.competition.hash}.npz", None
        stored = cls._stored(path, data.competition.validation.scheme == "time")
        with suppress(UserError):
            checksum = statefile.read(path.with_suffix(".json")).get("checksum")
        if stored and stored.checksum == checksum:
            return stored
        made = cls.of(workspace, data)
        is_sound = stored is not None and stored.checksum == made.checksum
        if checksum not in (None, made.checksum) and not is_sound:
            raise UserError(
                f".autokg/folds/{path.name} has been changed or removed, and the same folds cannot be made again.",
                "Restore it, or take new folds: autokg validation set --seed N",
            )
        statefile.write(path.with_suffix(".json"), {"checksum": made.checksum})
        if not is_sound:
            if path.exists():
                print(f"autokg: .autokg/folds/{path.name} had been changed, and is made again.", file=sys.stderr)
            with statefile.replacing(path) as draft:
                np.savez(draft, assignment=made.assignment, blocks=made.blocks)
        return made

    @classmethod
    def of(cls, workspace: Workspace, data: Dataset) -> "Folds":
        """From the task's fold file, if it has one. Nothing is stored."""
        competition = data.competition
        if not competition.validation.file:
            return cls.make(data)
        given, _ = fold_files.assignment(workspace.raw, competition, sources.read(workspace.raw, competition.files))
        if competition.validation.scheme == "time":
            return _in_periods(given[0], splits.clock(data.train[competition.validation.column]))
        random = np.random.RandomState(competition.validation.seed)
        return cls(given, _deal(_groups(data), data.form.strata(data.truth), BLOCKS, random), forward=False)

    @classmethod
    def make(cls, data: Dataset) -> "Folds":
        """By the task's scheme alone, so that it serves for other rows too."""
        validation = data.competition.validation
        if validation.scheme in ("grouped", "time") and validation.column not in data.train.columns:
            raise UserError(f"the folds go by {validation.column}, which is no column.", "Run `autokg task --refresh`.")
        if validation.scheme == "time":
            return _forward(splits.clock(data.train[validation.column]), validation.span or 1, validation.folds)
        groups, random, strata = _groups(data), np.random.RandomState(validation.seed), data.form.strata(data.truth)
        assignment = [_deal(groups, strata, max(2, validation.folds), random) for _ in range(validation.repeats)]
        return cls(np.array(assignment), _deal(groups, strata, BLOCKS, random), forward=False)

    @property
    def checksum(self) -> str:
        arrays = (self.assignment.shape, self.assignment, self.blocks)
        return hashlib.sha256(b"".join(np.asarray(one, "<i8").tobytes() for one in arrays)).hexdigest()[:32]

    @classmethod
    def _stored(cls, path: Path, forward: bool) -> "Folds | None":
        # A damaged archive can raise almost anything.
        with suppress(Exception), path.open("rb") as file, np.load(file) as stored:
            if stored["assignment"].dtype == stored["blocks"].dtype == "int16":
                return cls(stored["assignment"], stored["blocks"], forward)
        return None


def _groups(data: Dataset) -> ndarray:
    if data.competition.validation.scheme != "grouped":
        return np.arange(len(data.truth))
    return np.unique(splits.groups(data.competition.validation, data.train), return_inverse=True)[1]


def _deal(groups: ndarray, strata: ndarray, hands: int, random: np.random.RandomState) -> ndarray:
    """Line the groups up by size and target, and deal each run of `hands` of them out in a random order."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, weights=strata) / sizes
    line = np.lexsort((random.rand(len(sizes)), means, -np.floor(np.log2(sizes))))
    dealt = np.empty(len(sizes), "int16")
    dealt[line] = random.rand(len(sizes) // hands + 1, hands).argsort(axis=1).ravel()[: len(sizes)]
    return dealt[groups]


def _forward(moments: ndarray, span: float, most: int) -> Folds:
    """The last windows of `span` are validated, each by what came before it."""
    windows_back = np.floor((np.nanmax(moments) - moments) / span + 1e-9)
    latest = np.unique(windows_back[~np.isnan(windows_back)])[:-1][:most]
    if not len(latest):
        raise UserError("the train rows span too little time for a forward fold.", "Run `autokg task --stratified`.")
    assignment = np.full(len(moments), -1, "int16")
    for place, back in enumerate(latest[::-1]):
        assignment[windows_back == back] = place
    return _in_periods(assignment, moments)


def _in_periods(assignment: ndarray, moments: ndarray) -> Folds:
    validated = np.flatnonzero(assignment >= 0)
    blocks = np.zeros(len(moments), "int16")
    blocks[validated[np.argsort(moments[validated], kind="stable")]] = (
        np.arange(len(validated)) * BLOCKS // len(validated)
    )
    return Folds(assignment[None], blocks, forward=True)
