"""The slow part of an audit: replays one fold, and checks its file accesses and its predictions."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from autokg.base import machine
from autokg.base.config import Audit
from autokg.base.text import counted, listing
from autokg.base.workspace import Workspace, home
from autokg.contest.external import added_tables
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record, Verdict
from autokg.referee import gpus, sampling
from autokg.referee.audit import lookahead, lookups, mirror, sandbox
from autokg.referee.audit.comparison import Comparison
from autokg.referee.audit.memorisation import Memorisation
from autokg.referee.audit.replay import Replay, ReplayResult
from autokg.referee.audit.source import Source
from autokg.referee.audit.target_encodings import TargetEncodings
from autokg.referee.audit.verdicts import Rejected
from autokg.referee.scorer import Scorer
from autokg.runtime.choices import Conditions
from autokg.runtime.spec import Resources
from autokg.sandbox import policy

# Seconds for a long job's replay on a sample. Even one that times out has most likely opened its files by then.
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 2, 60
# A replay's timeout is this multiple of the fold's original time, plus a margin.
_TIMEOUT_FACTOR, _TIMEOUT_MARGIN = 4, 120
_CROSS_FIT = "Compute it inside fit_predict from `train`, as tk.TargetEncoding does"
_ADD = "Learn only from `train`. For outside rows use `autokg data add`, which leaves out copies of train rows"
_NOT_BETWEEN_FOLDS = f"Nothing that has seen a label may pass between folds, as through task.artifacts. {_CROSS_FIT}"
_IRREPRODUCIBLE = (
    "fold {} scores clearly worse when it is replayed by itself, so its score rested on more than its own `train`. "
    + _NOT_BETWEEN_FOLDS
)


class ReplayCheck:
    def __init__(self, workspace: Workspace, scorer: Scorer, record: Record, settings: Audit) -> None:
        """This is cheap, since the worker needs `resources` before it forks for `run`."""
        self._workspace, self._scorer, self._record, self._settings = workspace, scorer, record, settings
        self._folder = ExperimentFolder.of(workspace, record.id)
        # Leakage shows most in the best-scoring fold, which is never the one that filled a cache for the others.
        sign, scores = scorer.metric.sign, record.fold_scores or [None]
        self._fold = max(range(len(scores)), key=lambda at: (scores[at] is not None, sign * (scores[at] or 0), at))
        self._choices = self._folder.choices().get(self._fold)
        original = self._choices.conditions if self._choices else Conditions()
        gpu = gpus.is_wanted(record, self._folder, scorer.data.train.size) if original.gpu is None else original.gpu
        self.resources = Resources(original.threads, gpu, original.memory)

    def run(self, *, is_alone: bool) -> Verdict:
        """`replayed`, or `partial` where no whole fold could be compared. Otherwise it raises one of `verdicts`."""
        record, scorer, limit = self._record, self._scorer, 60 * self._settings.long_fold_minutes
        took = max(record.seconds or 0, (record.core_seconds or 0) / self.resources.threads) / scorer.folds.count
        took *= gpus.SPEED_UP if record.on_kaggle and not machine.gpus() else 1
        # The replay may have to compute what the folds took over from an earlier experiment.
        took += max((one.conditions.seconds_saved for one in self._folder.choices().values()), default=0) / 2
        self._source, self._labelled = Source(self._folder), mirror.labelled_files(scorer.data)
        bubblewrap = bool(policy.of(self._workspace)) or not sandbox.obstacle(self._settings)
        self._replay = replay = Replay(
            self._workspace, record, self._source, self._fold, self._choices, self.resources,
            min(_TIMEOUT_FACTOR * took, limit) + _TIMEOUT_MARGIN, bubblewrap, is_alone,
        )  # fmt: skip
        if took > limit:
            sample, seconds = sampling.sampled(scorer), min(max(limit, _SHORTEST_SAMPLE), _LONGEST_SAMPLE)
            replay = replace(replay, fold=0, seconds=seconds, is_sample=True)
            self._check_access(result := replay.run(sample.data, sample.folds), is_same=False)
            self._check_encodings(result)
            self._check_memorisation(sample, replay, result)
            return "partial"
        run = partial(replay.run, scorer.data, scorer.folds)
        comparison, result = Comparison(scorer, self._folder.oof(), self._fold), run()
        if result.crashed and not result.denied:
            result = run()
        self._check_access(result, result.values is not None and comparison.is_same(result.values))
        self._check_encodings(result)
        if result.crashed:
            raise Rejected(
                f"fold {self._fold} failed when it was replayed by itself ({result.error}). A fold may use "
                "only `train`, `test`, `task`, and files in data/external/ or src/ that hold no labels"
            )
        if result.values is None:
            self._check_memorisation(scorer, replay, result)
            return "partial"
        if comparison.is_irreproducible(result.values, lambda: run().values):
            # Other hardware and libraries train another network, which may well be worse by more than the rows' noise.
            if record.on_kaggle and not result.denied:
                self._check_memorisation(scorer, replay, result)
                return "partial"
            raise Rejected(self._denied(result.denied) if result.denied else _IRREPRODUCIBLE.format(self._fold))
        if scorer.folds.forward:
            lookahead.check_side_tables(scorer, replay, comparison, result.accessed)
            lookahead.check_later_rows(scorer, replay, comparison)
        return self._check_memorisation(scorer, replay, result)

    def _check_memorisation(self, scorer: Scorer, replay: Replay, result: ReplayResult) -> Verdict:
        check = Memorisation(scorer, replay, result)
        if (files := check.sources()) is None or (labelled := check.find()) is None:
            return "partial" if check.is_unfinished else "replayed"
        if named := [path for path in labelled if path.name]:
            raise Rejected(
                f"{self._named(named)} holds the validation rows' labels, or tells more about them than about the "
                f"test rows, and its score rests on that. {_ADD}"
            )
        where = f"{self._named(files)} or its source" if files else "its source or a file's name"
        raise Rejected(
            f"it looks the validation rows' labels up, in {where}: under other ids or file names those rows score "
            f"clearly worse, while the test rows' predictions stay. {_ADD}"
        )

    def _check_access(self, result: ReplayResult, is_same: bool) -> None:
        if any(path.is_relative_to(home().resolve()) for path in result.denied):
            raise Rejected("it reads the test rows' answers. Learn only from `train`")
        labelled = [] if is_same else [path for path in result.accessed if path in self._labelled]
        # Where the guard cannot see everything, naming the file is enough.
        if result.values is None:
            named = {Path(text).name for text in self._source.strings}
            labelled += [path for path in self._labelled if path.name in named]
        elif not self._replay.bubblewrap:
            labelled += [path for path in self._labelled if str(path) in self._source.strings]
        if labelled:
            raise Rejected(
                f"it reads {self._named(labelled)}, which holds the validation rows' labels. "
                "Use the `train` and `test` that it is given"
            )
        if result.error and result.denied:
            raise Rejected(self._denied(result.denied))

    def _check_encodings(self, result: ReplayResult) -> None:
        if not self._scorer.form.is_numeric:
            return
        workspace, leaks = self._workspace, TargetEncodings(self._scorer, self._fold)
        named = {Path(text).name for text in self._source.strings if len(text) < 1000}
        # A name that the replay opened somewhere else does not mean the file of that name in src/.
        named -= {path.name for path in result.accessed}
        kept = [path for path in (*workspace.external.glob("*"), *workspace.src.glob("*")) if path.name in named]
        own = (
            self._scorer.data.files.folder,
            workspace.external / added_tables.FOLDER,
            workspace.state,
            workspace.models,
            home(),
        )
        files = [path for path in dict.fromkeys(result.accessed + kept) if not any(map(path.is_relative_to, own))]
        sources = [(self._named([path]), partial(lookups.in_file, path)) for path in files if path.is_file()]
        sources.append(("a dictionary in its source", partial(lookups.within, self._source.dictionaries)))
        sources.append(("a value of task.once", partial(lookups.within, self._choices and self._choices.values)))
        for name, read in sources:
            for table in read():
                if found := leaks.find(table):
                    raise Rejected(f"{name} holds {found}. {_CROSS_FIT}")

    def _denied(self, paths: list[Path]) -> str:
        if all(path.is_relative_to(self._folder.path) for path in paths):
            advice = _NOT_BETWEEN_FOLDS
        elif any(path.is_relative_to(self._workspace.models) for path in paths):
            advice = "For other experiments' predictions use task.oof; their files have seen the validation labels"
        else:
            advice = "Keep outside data in data/external/, and compute the rest in the experiment, with task.cache"
        return f"it needs {counted(len(paths), 'file')} that no replay is given ({self._named(paths)}). {advice}"

    def _named(self, paths: list[Path]) -> str:
        root = self._workspace.root
        shortened = (path.relative_to(root) if path.is_relative_to(root) else path for path in paths)
        return listing(dict.fromkeys(shortened), 3)
