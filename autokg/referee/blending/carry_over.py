"""Keeps best.csv a good entry from a change of the task until the first result on the new one."""

from contextlib import suppress
from dataclasses import replace

from autokg.base import schema, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, forms, submission
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry
from autokg.referee.item_scorer import scorer_for
from autokg.runtime import mixing


def keep_an_entry(workspace: Workspace, data: Dataset) -> list[str]:
    if entry.read(workspace, data.competition) or not workspace.best.exists():
        return []
    if ledger.audited(workspace, data.competition):
        entry.settle(workspace)
        return []
    if carried(workspace, data):
        return [f"{workspace.best_name} keeps the earlier entry's predictions until there is a result to replace them."]
    entry.write_file(workspace, data, checks.constant_answers(data))
    plain = "a constant" if data.form.is_numeric else "the blank entry"
    return [f"No earlier prediction fits the new task, so {workspace.best_name} is {plain} until there is a result."]


def carried(workspace: Workspace, data: Dataset) -> Json | None:
    """The entry of an earlier task, made the entry of this one with no CV. None where it predicts something else."""
    competition = data.competition
    with suppress(UserError, OSError, ValueError, KeyError, EOFError):
        last = statefile.read(workspace.state / "entry.json")
        origin = last.get("carried") or {name: last.get(name) for name in ("id", "hash", "weights", "stack")}
        stored = statefile.read(workspace.tasks / f"{origin['hash']}.json")
        before = schema.convert(Competition, {name: stored[name] for name in stored.keys() - {"direction"}}, "")
        # A task file may name the same labels otherwise.
        is_alike = before.targets == competition.targets or before.task_file or competition.task_file
        if not origin["weights"] or not is_alike or before.hash == competition.hash:
            return None
        if (before.data_hash, before.kind, before.classes) == (
            competition.data_hash, competition.kind, competition.classes,
        ):  # fmt: skip
            # Made again, since the new metric may want labels for probabilities, or another threshold.
            members = {one: ExperimentFolder.of(workspace, one).predictions() for one in origin["weights"]}
            oof, test = (
                mixing.combine(forms.of(before), origin, {one: both[side] for one, both in members.items()})
                for side in (0, 1)
            )
            folds = Folds.load(workspace, replace(data, competition=before))
            answers, rule = scorer_for(data, folds).test_answers(oof, test)
            entry.write_file(workspace, data, answers, rule.knobs)
        elif last["file"] == entry.digest(workspace.best):
            submission.check(data, workspace.best)
        else:
            return None
        return entry.write(
            workspace, competition, {"id": entry.CARRIED + origin["id"], "carried": origin, **entry.UNSCORED}, []
        )
    return None
