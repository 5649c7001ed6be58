"""The cost and gain of `autokg blend` over many experiments, and whether its CV holds on held-out rows.

    .venv/bin/python benchmarks/blend.py [--experiments 1000] [--rows 100000] [--classes 2]

The experiments are synthetic. Most are strong, with errors correlated within a few families; one is weak, with
independent errors. `--classes 0` is a regression. A round's settle is timed too, with five new experiments, at a tenth
of the number and at all of it.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from numpy import ndarray
from runner import argument_parser, autokg, with_peak

from autokg.base import processes
from autokg.base.workspace import Workspace
from autokg.contest import submission
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.metrics import formulas
from autokg.experiments import ledger
from autokg.experiments.record import Record
from autokg.referee import entry, queue
from autokg.referee.blending.blend import Blender
from autokg.referee.blending.oof_cache import OofCache
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

_FAMILIES = 12
_A_ROUND = 5
_TEST_SHARE = 0.2
_BEST = 20


class Contest:
    def __init__(self, folder: Path, rows: int, classes: int) -> None:
        self._rng, self._rows, self._classes = np.random.default_rng(0), rows, classes
        total = rows + int(rows * _TEST_SHARE)
        self._signal = self._rng.normal(size=(total, max(1, classes))).astype("float32")
        y = (self._signal + self._rng.gumbel(size=self._signal.shape)).argmax(axis=1)
        y = y if classes else self._signal[:, 0] + self._rng.normal(size=total)
        self._answers = y[rows:] if classes else y[rows:, None]
        table = pd.DataFrame({"id": range(total), "x": self._rng.normal(size=total).round(3), "y": y})
        (folder / "download").mkdir()
        table[:rows].to_csv(folder / "download/train.csv", index=False)
        table[rows:].drop(columns="y").to_csv(folder / "download/test.csv", index=False)
        self.workspace = Workspace(folder / "workspace")
        self.workspace.root.mkdir()
        metric = "log_loss" if classes else "mse"
        autokg(self.workspace.root, "init", "many", "--data", folder / "download", "--target", "y", "--metric", metric)
        data = Dataset.load(self.workspace)
        self.scorer = Scorer(data, Folds.load(self.workspace, data))

    def experiments(self) -> Iterator[str]:
        common, families = 0.4 * self._noise(), [0.25 * self._noise() for _ in range(_FAMILIES)]
        yield self._record("different", 0.9 * self._noise())
        while True:
            own = self._rng.uniform(0.1, 0.4) * self._noise()
            yield self._record("usual", common + families[self._rng.integers(_FAMILIES)] + own)

    def on_fresh_rows(self, answers: ndarray) -> float:
        return formulas.score(self.scorer.metric, self._answers, answers)

    def _noise(self) -> ndarray:
        return self._rng.standard_normal(self._signal.shape, "float32")

    def _record(self, name: str, error: ndarray) -> str:
        """Add a scored experiment. Both metrics are means over rows, so the jackknife scores come from block sums."""
        scorer, competition = self.scorer, self.scorer.competition
        made = scorer.form.stored(scorer.form.from_logits(self._signal + error))
        oof, truth = made[: self._rows], scorer.truth
        losses = -np.log(oof[np.arange(len(oof)), truth]) if self._classes else (oof - truth)[:, 0] ** 2
        sums, sizes = np.bincount(scorer.blocks, losses), np.bincount(scorer.blocks)
        left_out = ((sums.sum() - sums) / (len(oof) - sizes)).tolist()
        result = Record(
            id="", name=name, round=0, imported=True, status="scored", hash=competition.hash, audit="unverified",
            cv=float(sums.sum() / len(oof)), left_out=left_out,
        )  # fmt: skip
        repeated = np.stack([oof] * len(scorer.folds.assignment))
        return ledger.add(self.workspace, result, lambda folder: folder.save_predictions(repeated, made[self._rows :]))


def measured(workspace: Workspace, work: Callable[[], object]) -> str:
    """Seconds, and the peak RSS of any one of the worker's processes."""

    def largest() -> int:
        with suppress(psutil.Error):
            family = (process for pid in queue.worker_pids(workspace) for process in processes.tree(pid))
            return max((process.memory_info().rss for process in family), default=0)
        return 0

    began, (_, peak) = time.perf_counter(), with_peak(work, largest)
    return f"{time.perf_counter() - began:.1f} | {peak / 1e6:,.0f}"


def report_scores(contest: Contest, different: str) -> None:
    workspace, scorer = contest.workspace, contest.scorer
    best = json.loads(autokg(workspace.root, "blend", "--json").output)
    ranked = ledger.audited(workspace, scorer.competition)
    stored, blender = OofCache(workspace, scorer), Blender(scorer)
    weights = blender.fit(stored.oof, [[row.id for row in ranked[:_BEST]]] * len(blender.splits))
    blended = mixing.combine(scorer.form, {"weights": weights[0]}, {name: stored.test(name) for name in weights[0]})
    scores = {
        "the best experiment": (ranked[0].cv, stored.test(ranked[0].id)),
        f"a blend of the best {_BEST}": (scorer.score(blender.held_out(stored.oof, weights))["cv"], blended),
        f"the entry, {best['id']}": (best["cv"], submission.read(scorer.competition, scorer.data.ids, workspace.best)),
    }
    print(f"\n| {scorer.metric} | CV | fresh rows |\n|---|---|---|")
    for name, (cv, answers) in scores.items():
        print(f"| {name} | {cv:.5f} | {contest.on_fresh_rows(answers):.5f} |")
    place = 1 + [row.id for row in ranked].index(different)
    print(f"\nThe weak, different experiment is number {place:,}, and has {best['weights'].get(different, 0):.0%}.")


def main() -> None:
    parser = argument_parser(__doc__)
    for flag, default in (("--experiments", 1000), ("--rows", 100_000), ("--classes", 2)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(Path(scratch), options.rows, options.classes)
        workspace, stream, made = contest.workspace, contest.experiments(), list[str]()
        print("| step | experiments | seconds | peak MB |\n|---|---|---|---|")
        try:
            for count in (options.experiments // 10, options.experiments):
                made += islice(stream, count - len(made))
                queue.stop_worker(workspace)
                cost = measured(workspace, lambda: autokg(workspace.root, "blend"))
                print(f"| `autokg blend`, starting the worker | {count:,} | {cost} |", flush=True)
                made += islice(stream, _A_ROUND)
                cost = measured(workspace, lambda: entry.settle(workspace))
                print(f"| a round's settle | {count:,} + {_A_ROUND} | {cost} |", flush=True)
            report_scores(contest, made[0])
        finally:
            queue.stop_worker(workspace)


if __name__ == "__main__":
    main()
