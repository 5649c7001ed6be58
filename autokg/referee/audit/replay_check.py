"""The slow part of an audit: one fold is replayed, and what it asked for and what it predicted are weighed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from numpy import ndarray

from autokg.base.config import Audit
from autokg.base.statefile import Json
from autokg.base.text import counted, listing
from autokg.base.workspace import Workspace, home
from autokg.contest.external import added_tables
from autokg.referee import sampling
from autokg.referee.audit import lookahead, lookups, mirror, sandbox
from autokg.referee.audit.comparison import Comparison
from autokg.referee.audit.label_leaks import Traces
from autokg.referee.audit.replay import Outcome, Replay
from autokg.referee.audit.source import Source
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer

# Seconds for a long job's replay on a sample. If that is too short, it has most likely loaded what it needs by then.
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 2, 60
# How much slower than the first time a replay may be, before it counts as a long job's.
_SLOWER, _SPARE_SECONDS = 4, 120
_CROSS_FIT = "Compute it inside fit_predict from `train`, as tk.TargetEncoding does"


class Trial:
    def __init__(
        self, workspace: Workspace, scorer: Scorer, record: Json, settings: Audit, may_go_on: Callable[[], bool]
    ) -> None:
        self._workspace, self._scorer, self._record = workspace, scorer, record
        self._source = Source(workspace.models / record["id"])
        self._labelled = mirror.labelled_files(scorer.data)
        # A shortcut shows most where the score is best. A fold that filled a cache for the others is not that one.
        sign, scores = scorer.metric.sign, record["fold_scores"]
        fold = max(range(len(scores)), key=lambda at: (scores[at] is not None, sign * (scores[at] or 0), at))
        self._replay = Replay(workspace, record, self._source, fold, 0, not sandbox.obstacle(settings), may_go_on)
        threads = self._replay.choices.get("conditions", {}).get("threads", 1)
        took = max(record.get("seconds") or 0, (record.get("core_seconds") or 0) / threads) / scorer.folds.count
        limit = 60 * settings.long_fold_minutes
        self._is_long = took > limit
        brief = min(max(limit, _SHORTEST_SAMPLE), _LONGEST_SAMPLE)
        self._replay.seconds = brief if self._is_long else min(_SLOWER * took, limit) + _SPARE_SECONDS

    @property
    def memory(self) -> int:
        """The bytes that its fold needed the first time."""
        return self._replay.choices.get("conditions", {}).get("memory", 0)

    def hold(self, oof: ndarray) -> str:
        """`replayed`, or `partial` where no whole fold could be compared. Otherwise it raises Rejected."""
        if self._is_long:
            sample = sampling.sampled(self._scorer)
            outcome = replace(self._replay, fold=0, is_sample=True).run(sample.data, sample.folds)
            self._check_access(outcome, is_same=False)
            self._check_lookups(outcome)
            return "partial"
        run = partial(self._replay.run, self._scorer.data, self._scorer.folds)
        comparison, outcome = Comparison(self._scorer, oof, self._replay.fold), run()
        if outcome.error and not outcome.lacked_room and not outcome.denied:
            outcome = run()
        self._check_access(outcome, outcome.values is not None and comparison.is_same(outcome.values))
        self._check_lookups(outcome)
        if outcome.values is None:
            if outcome.error and not outcome.lacked_room:
                raise Rejected(
                    f"fold {self._replay.fold} failed when it was replayed by itself ({outcome.error}). A fold may use "
                    "only `train`, `test`, `task`, and files in data/external/ or src/ that hold no labels"
                )
            return "partial"
        if comparison.is_out_of_reach(outcome.values, lambda: run().values):
            raise Rejected(self._unrepeatable(outcome))
        if self._scorer.folds.forward:
            lookahead.check_side_tables(self._scorer, self._replay, comparison, outcome.asked)
            lookahead.check_later_rows(self._scorer, self._replay, comparison)
        return "replayed"

    def _check_access(self, outcome: Outcome, is_same: bool) -> None:
        if any(path.is_relative_to(home().resolve()) for path in outcome.denied):
            raise Rejected("it reads the test rows' answers. Learn only from `train`")
        labelled = [] if is_same else [path for path in outcome.asked if path in self._labelled]
        # Where the guard cannot see everything, naming the file is enough.
        if outcome.values is None:
            named = {Path(text).name for text in self._source.strings}
            labelled += [path for path in self._labelled if path.name in named]
        elif not self._replay.bubblewrap:
            labelled += [path for path in self._labelled if str(path) in self._source.strings]
        if labelled:
            raise Rejected(
                f"it reads {self._named(labelled)}, which holds the validation rows' labels. "
                "Use the `train` and `test` that it is given"
            )
        if outcome.error and outcome.denied:
            raise Rejected(self._denied(outcome.denied))

    def _check_lookups(self, outcome: Outcome) -> None:
        workspace, traces = self._workspace, Traces(self._scorer, self._replay.fold)
        named = {Path(text).name for text in self._source.strings if len(text) < 1000}
        kept = [
            path for folder in (workspace.external, workspace.src) for path in folder.glob("*") if path.name in named
        ]
        own = (workspace.raw, workspace.external / added_tables.FOLDER, workspace.state, workspace.models, home())
        files = [path for path in dict.fromkeys(outcome.asked + kept) if not any(map(path.is_relative_to, own))]
        sources = [(self._named([path]), partial(lookups.in_file, path)) for path in files if path.is_file()]
        sources.append(("a dictionary in its source", partial(lookups.within, self._source.dictionaries)))
        sources.append(("a value of task.once", partial(lookups.within, self._replay.choices.get("values"))))
        for name, read in sources:
            for table in read():
                if found := traces.find(table):
                    raise Rejected(f"{name} holds {found}. {_CROSS_FIT}")

    def _unrepeatable(self, outcome: Outcome) -> str:
        if outcome.denied:
            return self._denied(outcome.denied)
        return (
            f"fold {self._replay.fold} scores clearly worse when it is replayed by itself, so its score rested on more "
            "than its own `train`. Nothing that has seen a label may go through task.cache, task.artifacts or a file. "
            + _CROSS_FIT
        )

    def _denied(self, paths: list[Path]) -> str:
        if any(path.is_relative_to(self._workspace.models) for path in paths):
            advice = "For other experiments' predictions use task.oof; their files have seen the validation labels"
        else:
            advice = "Keep outside data in data/external/, and compute the rest in the experiment, with task.cache"
        return f"it needs {counted(len(paths), 'file')} that no replay is given ({self._named(paths)}). {advice}"

    def _named(self, paths: list[Path]) -> str:
        root = self._workspace.root
        return listing(
            dict.fromkeys(path.relative_to(root) if path.is_relative_to(root) else path for path in paths), 3
        )
