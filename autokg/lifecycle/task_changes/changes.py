"""Changes the task of a workspace that has results. The user's change is made at once, and an agent's is requested.

.autokg/changes/requested.json holds a request until the loop applies it, by running this module as a program.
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
from autokg.lifecycle import working_copy
from autokg.lifecycle.task_changes import permission, reruns

if TYPE_CHECKING:
    from autokg.contest.dataset import Dataset

USER = "user"
_OF_TABLES = ("targets", "id_column", "train", "test", "kind", "metric_source", "direction", "fold_file")


@dataclass
class Edit:
    # The fields of Overrides that it sets.
    overrides: Json
    by: str = USER
    reason: str = ""

    def applied_to(self, overrides: Overrides) -> Overrides:
        types = {**overrides.types, **self.overrides.get("types", {})}
        earlier = asdict(overrides)
        if self.overrides.keys() & {"targets", "kind"}:
            earlier["positive"] = None
        if "task_source" in self.overrides:
            # A task file replaces what was said about the tables.
            earlier |= {name: getattr(Overrides(), name) for name in _OF_TABLES}
            earlier["metric"], types = (
                None if overrides.metric_source else overrides.metric,
                self.overrides.get("types", {}),
            )
        return schema.convert(Overrides, {**earlier, **self.overrides, "types": types}, "")


@dataclass
class Result:
    competition: Competition
    # The consequences, a sentence each. Empty if results stay ranked.
    news: list[str] = field(default_factory=list)


def request_path(workspace: Workspace) -> Path:
    return workspace.state / "changes" / "requested.json"


def requested(workspace: Workspace) -> Json | None:
    with suppress(UserError):
        return statefile.read(request_path(workspace))
    return None


def request(workspace: Workspace, edit: Edit) -> Result:
    """Validates an agent's change, merged with any pending one, and stores it for the loop."""
    with statefile.locked(workspace.lock("task")):
        before, pending = Competition.load(workspace), requested(workspace) or {}
        earlier = pending.get("overrides", {})
        types = {"types": earlier.get("types", {}) | edit.overrides.get("types", {})}
        edit = Edit(earlier | edit.overrides | types, edit.by, edit.reason or pending.get("reason", ""))
        after = _validated(workspace, before, edit).competition
        if after.hash == before.hash and after.overrides == before.overrides:
            request_path(workspace).unlink(missing_ok=True)
            return Result(after, ["That is the task already, so nothing is requested."])
        what = difference(before, after) or "details that leave the results ranked"
        statefile.write(request_path(workspace), {**asdict(edit), "what": what})
    return Result(after, [f"Requested: {what}.", "The loop makes this change after this phase, and tells the user."])


def make(workspace: Workspace, edit: Edit) -> Result:
    """Applies a change. It is idempotent, and also finishes an earlier change that a crash interrupted."""
    from autokg.contest.exploring import profile
    from autokg.contest.folds import Folds
    from autokg.contest.hosts import local
    from autokg.contest.items import preparing
    from autokg.referee.blending import carry_over

    with statefile.locked(workspace.lock("task")):
        before = Competition.load(workspace)
        data = _validated(workspace, before, edit)
        after, news = data.competition, []
        permission.note(before, after, edit.overrides, by_agent=edit.by != USER)
        try:
            local.adapt(data)
        except UserError as error:
            after.warnings.append(local.cannot_score(error))
        if after.hash != before.hash:
            Folds.load(workspace, data)
            what, reason = difference(before, after), one_line(edit.reason, 300)
            number = workspace.progress()["round"]
            after.changes.append(Change(number, edit.by, what, reason, before.hash, before.scoring_hash))
            if not (workspace.tasks / "current.json").exists():
                before.save(workspace)
            reruns.plan(workspace, before, after)
            news.append(f"Changed: {what}." + " Results from before are kept, but no longer ranked." * before.is_known)
        if after.data_hash != before.data_hash and workspace.profile.exists():
            statefile.write_text(workspace.profile, profile.page(data))
        after.save(workspace)
        working_copy.offer(workspace, after, before)
        for folder in {*workspace.raw.parent.glob("items-????????")} - {after.data_folder(workspace.raw)}:
            preparing.discard(folder)
        if after.hash != before.hash:
            news += reruns.keep_best_solution(workspace, before, data)
        if reruns.is_due(workspace):
            news += carry_over.keep_an_entry(workspace, data) + reruns.follow_up(workspace)
    return Result(after, news)


def require_folds(competition: Competition) -> None:
    if not competition.traits.is_validated:
        raise UserError(
            f"this task has no folds, since it is {competition.traits.title}.",
            "Folds need a task with train items and a `score`. See `autokg task`.",
        )


def difference(before: Competition, after: Competition) -> str:
    if after.task_file and after.task_file.digest != (before.task_file and before.task_file.digest):
        return f"the task file to {after.task_file.name} ({after.task_file.digest[:8]})"

    def metric(task: Competition) -> str:
        return f"{task.metric} ({task.metric_file.digest[:8]})" if task.metric_file else task.metric

    def folds(task: Competition) -> str:
        scheme = task.validation
        parts = [str(scheme.folds), "" if scheme.scheme == "file" else scheme.scheme.replace("time", "forward")]
        details = {"by {}": scheme.column, "from a file ({:.8})": scheme.file, "with seed {}": scheme.seed}
        parts += [words.format(value) for words, value in details.items() if value]
        return " ".join(filter(None, parts))

    is_flipped = len(before.classes) == 2 and before.classes == after.classes[::-1]
    old, new = (
        {"data": task.data_hash[:8], "target": listing(task.targets), "kind": task.kind, "metric": metric(task),
         "folds": folds(task), "weights": task.weight or "none", "columns left out": listing(task.dropped) or "none",
         "positive class": task.classes[-1] if is_flipped else ""}
        for task in (before, after)
    )  # fmt: skip
    changed = [f"the {name} from {old[name]} to {new[name]}" for name in old if old[name] != new[name]]
    return "; ".join(changed) or ("the folds' details" if before.hash != after.hash else "")


def _validated(workspace: Workspace, before: Competition, edit: Edit) -> "Dataset":
    from autokg.contest.folds import Folds
    from autokg.contest.reading.tables import match, names_in
    from autokg.lifecycle import creation

    overrides = edit.applied_to(before.overrides)
    if edit.by != USER:
        permission.check_overrides(before, overrides)
    data = creation.revised(workspace, before, overrides)
    # A task file voids what was said of the columns, but one that was left out, as a leak is, must not come back.
    dropped = [names for names, kind in before.overrides.types.items() if kind == "dropped"]
    dropped = names_in(dropped, data.train) if "task_source" in edit.overrides else []
    if back := [name for name in data.competition.columns if match(name, dropped) and not match(name, overrides.types)]:
        overrides = replace(overrides, types={**dict.fromkeys(back, "dropped"), **overrides.types})
        data = creation.revised(workspace, before, overrides)
    if any(edit.overrides.get(name) for name in ("group", "time", "stratified", "folds", "fold_file")):
        require_folds(data.competition)
    folds = Folds.of(workspace, data)
    if edit.overrides.get("fold_file") and data.competition.scoring_hash == before.scoring_hash:
        # A file of the current folds, such as an export, is no reason to run anything again.
        with suppress(UserError):
            current = Folds.load(workspace, replace(data, competition=before))
            is_same = (current.assignment.tolist(), current.forward) == (folds.assignment.tolist(), folds.forward)
            sets_more = any(getattr(overrides, name) not in (None, getattr(before.overrides, name))
                            for name in ("group", "time", "seed"))  # fmt: skip
            if is_same and not sets_more:
                return replace(data, competition=replace(before))
    if edit.by != USER:
        permission.check_change(before, data.competition, workspace.progress()["round"], edit.reason)
    return data


def _apply_request(workspace: Workspace) -> Json:
    """The request is deleted last, so that it is applied again after a crash."""
    stored, lines, headline = requested(workspace), [], ""
    try:
        if stored:
            role, reason = one_line(str(stored.get("by")), 20), str(stored.get("reason", ""))
            edit = Edit(dict(stored["overrides"]), role if role != USER else "agent", reason)
            lines = make(workspace, edit).news
            why = f" Its reason: {one_line(edit.reason, 300)}" if edit.reason else ""
            headline = f"The {edit.by} has changed {one_line(str(stored.get('what')))}.{why}"
            lines = [line for line in lines if not line.startswith("Changed: ")]
        elif reruns.is_due(workspace):
            lines = make(workspace, Edit({})).news
    except Exception as error:
        headline = f"A change of the task was not made: {one_line(describe(error), 800)}"
        if not stored:
            reruns.give_up(workspace)
    if requested(workspace) == stored:
        request_path(workspace).unlink(missing_ok=True)
    return {"headline": headline, "lines": lines}


if __name__ == "__main__":
    print(json.dumps(_apply_request(Workspace(Path.cwd()))))
