"""Detects labels that are looked up, wherever and however they are kept, by a replay whose rows are disguised.

A disguise also breaks honest joins. But what those tell about the validation rows, they tell about the test rows too,
and a copy of the labels has no test rows. So the test rows are the control: a lookup shows as a loss that rises while
only the validation rows' predictions move.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.reading import tables
from autokg.referee.audit import disguise, mirror
from autokg.referee.audit.comparison import Comparison, is_significant_rise
from autokg.referee.audit.copies import Copies
from autokg.referee.audit.disguise import Disguise
from autokg.referee.audit.replay import Replay, ReplayResult
from autokg.referee.scorer import Scorer

# The least rise of the loss that counts, as a share of it.
_LEAST_RISE = 0.02
# The validation rows must move this many times as far as the test rows, in mean squares, at this significance level.
_RATIO, _P_VALUE = 3, 0.001
_DRAWS, _MOST_DRAWN = 2000, 1000
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib", "/System/", f"{Path(__file__).parents[2]}/")


class Memorisation:
    def __init__(self, scorer: Scorer, replay: Replay, plain: ReplayResult) -> None:
        """`plain` is the fold's replay with no disguise."""
        self._scorer, self._replay, self._plain = scorer, replay, plain
        self._rows = scorer.folds.rows(replay.fold)
        # Whether a disguised replay ran out of time, and so showed nothing.
        self.is_unfinished = False

    def sources(self) -> list[Path] | None:
        """The files in which labels could be. None if there are none, and the source has no room for them either."""
        data, source = self._scorer.data, self._replay.source
        files = [path for path in dict.fromkeys(self._plain.accessed) if _is_data(self._replay.workspace, data, path)]
        words = {word for text in source.strings for word in re.findall(r"[^\s'\"]*\w[^\s'\"]*", text[:1000])}
        # Compiled code opens files unseen, but something must name them.
        names = {os.path.basename(word) for word in words}
        kept = (*self._replay.workspace.external.glob("*"), *self._replay.workspace.src.glob("*"))
        files += [path for path in kept if path.name in names and path.suffix != ".py" and path not in files]
        names_a_path = any("/" in word and os.path.exists(self._replay.workspace.root / word) for word in words)
        may_hold = names_a_path or source.has_data or disguise.has_telling_names(data, self._rows[1])
        return files if files or may_hold else None

    def find(self) -> list[Path] | None:
        """None unless labels are looked up. Otherwise the tables that hold them, if any."""
        data, (fitted, validated) = self._scorer.data, self._rows
        data = replace(data, precomputed=mirror.precomputed(data, fitted, self._replay.choices))
        # A forward fold's test rows lie beyond its lags, and so are a poor control for a table with gaps.
        copies = Copies.of(data, fitted, validated, drops=not self._scorer.folds.forward)
        hidden = self._run(disguise.disguised(data, validated, copies, renames=False))
        if hidden.crashed and not all(one.has_labels for one in hidden.findings):
            copies = replace(copies, drops=False)
            hidden = self._run(disguise.disguised(data, validated, copies, renames=False))
        labelled = list(dict.fromkeys(Path(one.path) for one in hidden.findings if one.has_labels))
        if self._plain.values is None:
            return [path for path in labelled if data.files.folder.name not in path.parts] or None
        if hidden.values is not None and not self._is_worse(hidden):
            return None
        # Tables with the validation rows and no counterpart for the test rows need no control. Training on such rows
        # changes the model, and so moves the test rows too.
        has_counterpart = any(one.is_for_test for one in hidden.findings)
        suspects = labelled or ([] if has_counterpart else [Path(one.path) for one in hidden.findings])
        if suspects and self._is_worse(self._run(Disguise(data, replace(copies, drops=not labelled)))):
            return suspects
        if hidden.values is None or not self._is_one_sided(hidden):
            return None
        # What a model has learnt from the ids of `train` survives when all rows are renamed, and a lookup does not.
        renamed = self._run(disguise.disguised(data, validated, copies, renames=True))
        return [] if renamed.crashed or self._is_worse(renamed) else None

    def _run(self, given: Disguise) -> ReplayResult:
        result = self._replay.run(given.data, self._scorer.folds, disguise=given)
        self.is_unfinished |= result.values is None and not result.crashed
        return result

    def _is_worse(self, result: ReplayResult) -> bool:
        if result.values is None or self._plain.values is None:
            return False
        scorer = self._scorer
        comparison = Comparison(scorer, scorer.form.stored(np.zeros(scorer.oof_shape)), self._replay.fold)
        before, after = comparison.losses(self._plain.values), comparison.losses(result.values)
        return after.mean() - before.mean() > _LEAST_RISE * abs(before.mean()) and is_significant_rise(before, after)

    def _is_one_sided(self, hidden: ReplayResult) -> bool:
        """Whether the test rows moved far less than as many validation rows, drawn at random, would have."""
        plain = self._plain
        assert plain.test is not None
        # A forward fold's test predictions are never used, so an experiment may have spared itself the work.
        if self._scorer.folds.forward and not _distances(plain.test, np.roll(plain.test, 1, axis=0)).any():
            return False
        validation, test = _distances(plain.values, hidden.values), _distances(plain.test, hidden.test)
        drawn = np.random.RandomState(0).choice(validation, (_DRAWS, min(len(test), len(validation), _MOST_DRAWN)))
        return bool(_RATIO * test.mean() < np.quantile(drawn.mean(axis=1), _P_VALUE))


def _is_data(workspace: Workspace, data: Dataset, path: Path) -> bool:
    """Whether it is neither autokg's, nor a library's, nor one of the rows' own inputs."""
    if path.is_relative_to(data.files.folder) and "file" in data.competition.columns.values():
        return path.suffix.lower() in tables.SUFFIXES and "inputs" not in path.parts
    if path.is_relative_to(workspace.root):
        ours = (workspace.state, workspace.models, workspace.competition)
        return path.is_file() and not any(map(path.is_relative_to, ours))
    is_a_library_s = str(path).startswith(_SYSTEM) or {".cache", "packages", "site-packages"} & set(path.parts)
    return path.is_file() and not is_a_library_s


def _distances(first: Any, second: Any) -> ndarray:
    """The squared distance between each row's two predictions."""
    if first.dtype != object:
        return ((first.astype(float) - second) ** 2).sum(axis=1)
    return np.array([sum(_differences(one, other)) for one, other in zip(first.flat, second.flat, strict=True)], float)


def _differences(first: Any, second: Any) -> Iterator[float]:
    """Of opaque predictions, part by part. Parts that are not scores differ by 1, or not at all."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first.keys() | second.keys():
            yield from _differences(first.get(key, 0.0), second.get(key, 0.0))
    elif isinstance(first, list | tuple) and isinstance(second, list | tuple) and len(first) == len(second):
        for pair in zip(first, second, strict=True):
            yield from _differences(*pair)
    elif isinstance(first, float | ndarray) and isinstance(second, float | ndarray):
        is_alike = np.shape(first) == np.shape(second)
        yield float(np.square(np.subtract(first, second, dtype=float)).sum()) if is_alike else 1.0
    else:
        yield float(type(first) is not type(second) or first != second)
