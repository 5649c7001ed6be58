"""Keeps best.csv a good entry from a change of the task until the first result on the new one."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from autokg.base import schema, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, forms, submission
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments import ledger
from autokg.experiments.controls import Controls
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry, kept_entries
from autokg.referee.item_scorer import scorer_for
from autokg.runtime import mixing, postprocessing

_ORIGIN = ("id", "hash", *mixing.RECIPE, "postprocess")


def keep_an_entry(workspace: Workspace, data: Dataset) -> list[str]:
    if entry.read(workspace, data.competition) or not workspace.best.exists():
        return []
    name, news = workspace.best_name, list[str]()
    if ledger.audited(workspace, data.competition):
        entry.settle(workspace, say=news.append)
        return news
    with entry.naming_set_aside(workspace, news.append):
        if record := carried(workspace, data, controls := Controls.load(workspace)):
            entry.write(workspace, data.competition, {**record, "controls": controls.digest}, [])
            news.append(f"{name} keeps the earlier entry's predictions until there is a result to replace them.")
        else:
            last = entry.last(workspace)
            entry.write_file(workspace, data, checks.constant_answers(data))
            # It is of another task, so it vouches for nothing, and a change back finds the members in it.
            if last:
                statefile.write(workspace.state / "entry.json", last)
            plain = "a constant" if data.form.is_numeric else "the blank entry"
            news.append(f"No earlier prediction fits the new task, so {name} is {plain} until there is a result.")
            news.append("`autokg entry` lists the earlier files.")
    return news


def carried(workspace: Workspace, data: Dataset, controls: Controls) -> Json | None:
    """The entry of an earlier task, made best.csv for this one, with no CV. None where it predicts something else."""
    competition, last = data.competition, entry.last(workspace)
    with suppress(UserError, OSError, ValueError, KeyError, EOFError):
        origin = last.get("carried") or {name: last.get(name) for name in _ORIGIN}
        stored = statefile.read(workspace.tasks / f"{origin['hash']}.json")
        before = schema.convert(Competition, {name: stored[name] for name in stored.keys() - {"direction"}}, "")
        # A task file may name the same labels otherwise.
        is_alike = before.targets == competition.targets or before.task_file or competition.task_file
        if not origin["weights"] or not is_alike or before.hash == competition.hash:
            return None
        if controls.barred(workspace, ledger.rows(workspace)) & origin["weights"].keys():
            return None
        if not (file := _made_again(workspace, data, before, origin)):
            kept = kept_entries.find(workspace, file := last["file"])
            if not kept and not entry.is_intact(workspace, last):
                return None
            submission.check(data, kept_entries.path_of(workspace, kept) if kept else workspace.best)
            entry.restore(workspace, last)
        return {"id": entry.CARRIED + origin["id"], "carried": origin, "file": file, **entry.UNSCORED}
    return None


def _made_again(workspace: Workspace, data: Dataset, before: Competition, origin: Json) -> str | None:
    """The new metric may want labels for probabilities, or another threshold. Returns the file's digest."""
    competition, form = data.competition, forms.of(before)
    is_flipped = len(before.classes) == 2 and before.classes == competition.classes[::-1]
    has_same_classes = is_flipped or before.classes == competition.classes
    if not has_same_classes or (before.data_hash, before.kind) != (competition.data_hash, competition.kind):
        return None
    with suppress(UserError):
        members = {one: ExperimentFolder.of(workspace, one).predictions() for one in origin["weights"]}
        oof, test = (
            mixing.combine(form, origin, {one: both[side] for one, both in members.items()}) for side in (0, 1)
        )
        folds = Folds.load(workspace, replace(data, competition=before))
        if step := origin.get("postprocess"):
            rows = data.train[list(data.test.columns)].iloc[folds.validated] if len(folds.validated) else data.test
            oof = np.stack([postprocessing.applied(form, step, repeat, rows) for repeat in oof])
            test = postprocessing.applied(form, step, test, data.test)
        if is_flipped:
            oof, test = 1 - oof, 1 - test
        answers, rule = scorer_for(data, folds).test_answers(oof, test)
        return entry.write_file(workspace, data, answers, rule.knobs)
    return None
