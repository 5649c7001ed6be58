"""Changes the task of a workspace that has results. The user's change is made at once, and an agent's is requested.

.autokg/changes/requested.json holds a request until the loop has dealt with it. Run as a program, this module does so.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import schema, statefile
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.text import listing, one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Change, Competition, Overrides
from autokg.lifecycle.task_changes import permission, reruns

if TYPE_CHECKING:
    from autokg.contest.dataset import Dataset

USER = "user"


@dataclass
class Wish:
    # The fields of Overrides that it sets.
    overrides: Json
    by: str = USER
    reason: str = ""

    def laid_over(self, told: Overrides) -> Overrides:
        types = {**told.types, **self.overrides.get("types", {})}
        return schema.convert(Overrides, {**asdict(told), **self.overrides, "types": types}, "")


@dataclass
class Outcome:
    competition: Competition
    # What came of it, a sentence each. There is none where results stay ranked.
    news: list[str] = field(default_factory=list)


def request_path(workspace: Workspace) -> Path:
    return workspace.state / "changes" / "requested.json"


def requested(workspace: Workspace) -> Json | None:
    with suppress(UserError):
        return statefile.read(request_path(workspace))
    return None


def request(workspace: Workspace, wish: Wish) -> Outcome:
    """Check an agent's wish, on top of any that waits, and leave it for the loop."""
    with statefile.locked(workspace.lock("task")):
        before, waiting = Competition.load(workspace), requested(workspace) or {}
        earlier = waiting.get("overrides", {})
        types = {"types": earlier.get("types", {}) | wish.overrides.get("types", {})}
        wish = Wish(earlier | wish.overrides | types, wish.by, wish.reason or waiting.get("reason", ""))
        after = _checked(workspace, before, wish).competition
        if after.hash == before.hash and after.overrides == before.overrides:
            request_path(workspace).unlink(missing_ok=True)
            return Outcome(after, ["That is the task already, so nothing is requested."])
        what = difference(before, after) or "details that leave the results ranked"
        statefile.write(request_path(workspace), {**asdict(wish), "what": what})
    return Outcome(after, [f"Requested: {what}.", "The loop makes this change after this phase, and tells the user."])


def make(workspace: Workspace, wish: Wish) -> Outcome:
    """It is safe to repeat after a crash, and also finishes what an earlier change left undone."""
    from autokg.contest.folds import Folds
    from autokg.contest.hosts import local
    from autokg.referee.blending import carry_over

    with statefile.locked(workspace.lock("task")):
        before = Competition.load(workspace)
        data = _checked(workspace, before, wish)
        after, news = data.competition, []
        permission.note(before, after, wish.overrides, by_agent=wish.by != USER)
        try:
            local.adapt(data)
        except UserError as error:
            after.warnings.append(f"The local host cannot score this task: {error.cause}")
        if after.hash != before.hash:
            Folds.load(workspace, data)
            number, what = workspace.progress()["round"], difference(before, after)
            after.changes.append(Change(number, wish.by, what, one_line(wish.reason, 300), before.hash, before.scale))
            if not (workspace.tasks / "current.json").exists():
                before.save(workspace)
            reruns.plan(workspace, before, after)
            news.append(f"Changed: {what}. Results from before are kept, but no longer ranked.")
        after.save(workspace)
        if reruns.is_due(workspace):
            news += carry_over.keep_an_entry(workspace, data) + reruns.follow_up(workspace)
    return Outcome(after, news)


def difference(before: Competition, after: Competition) -> str:
    def metric(task: Competition) -> str:
        return f"{task.metric} ({task.metric_file.digest[:8]})" if task.metric_file else task.metric

    def folds(task: Competition) -> str:
        scheme = task.validation
        parts = [str(scheme.folds), "" if scheme.scheme == "file" else scheme.scheme.replace("time", "forward")]
        details = {"by {}": scheme.column, "from a file ({:.8})": scheme.file, "with seed {}": scheme.seed}
        parts += [words.format(value) for words, value in details.items() if value]
        return " ".join(filter(None, parts))

    old, new = (
        {"data": task.data_hash[:8], "target": listing(task.targets), "kind": task.kind, "metric": metric(task),
         "folds": folds(task)} for task in (before, after)
    )  # fmt: skip
    changed = [f"the {name} from {old[name]} to {new[name]}" for name in old if old[name] != new[name]]
    return "; ".join(changed) or ("the folds' details" if before.hash != after.hash else "")


def _checked(workspace: Workspace, before: Competition, wish: Wish) -> "Dataset":
    from autokg.contest.folds import Folds
    from autokg.lifecycle import creation

    told = wish.laid_over(before.overrides)
    if wish.by != USER:
        permission.check_overrides(before, told)
    data = creation.revised(workspace, before, told)
    folds = Folds.of(workspace, data)
    if wish.overrides.get("fold_file") and data.competition.scale == before.scale:
        # A file of today's folds, such as an export, is no reason to run anything again.
        with suppress(UserError):
            today = Folds.load(workspace, replace(data, competition=before))
            is_same = (today.assignment.tolist(), today.forward) == (folds.assignment.tolist(), folds.forward)
            is_told_more = any(getattr(told, name) not in (None, getattr(before.overrides, name))
                               for name in ("group", "time", "seed"))  # fmt: skip
            if is_same and not is_told_more:
                return replace(data, competition=replace(before))
    if wish.by != USER:
        permission.check_change(before, data.competition, workspace.progress()["round"], wish.reason)
    return data


def _grant(workspace: Workspace) -> Json:
    """The request goes last, so that a crash leaves it to be granted again."""
    asked, lines, headline = requested(workspace), [], ""
    try:
        if asked:
            role = one_line(str(asked.get("by")), 20)
            wish = Wish(dict(asked["overrides"]), role if role != USER else "agent", str(asked.get("reason", "")))
            lines = make(workspace, wish).news
            why = f" Its reason: {one_line(wish.reason, 300)}" if wish.reason else ""
            headline = f"The {wish.by} has changed {one_line(str(asked.get('what')))}.{why}"
            lines = [line for line in lines if not line.startswith("Changed: ")]
        elif reruns.is_due(workspace):
            lines = make(workspace, Wish({})).news
    except Exception as error:
        headline = f"A change of the task was not made: {one_line(describe(error), 400)}"
        if not asked:
            reruns.give_up(workspace)
    if requested(workspace) == asked:
        request_path(workspace).unlink(missing_ok=True)
    return {"headline": headline, "lines": lines}


if __name__ == "__main__":
    print(json.dumps(_grant(Workspace(Path.cwd()))))
