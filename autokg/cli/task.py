"""autokg task"""

import os
from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.board import standing
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.lifecycle.task_changes import changes, reruns
from autokg.views import examples
from autokg.views import task as task_view


def command(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The example to print.")] = None,
    task: options.TaskFile = None,
    targets: options.Target = None,
    id_column: options.Id = None,
    metric: options.Metric = None,
    direction: options.MetricDirection = None,
    kind: options.TaskKind = None,
    train: options.Train = None,
    test: options.Test = None,
    sample: options.Sample = None,
    group: options.Group = None,
    time: options.Time = None,
    stratified: options.Stratified = False,
    folds: options.Folds = None,
    holdout: options.Holdout = False,
    seed: options.Seed = None,
    types: options.Types = None,
    time_units: options.TimeUnits = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    positive: options.Positive = None,
    weight: options.Weight = None,
    example: Annotated[bool, typer.Option("--example", help="Show the task file's format, or an example.")] = False,
    source: Annotated[bool, typer.Option("--source", help="Print the task file that is in force.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Infer it again from data/raw as it is now.")] = False,
    reason: options.Reason = "",
    as_json: options.AsJson = False,
) -> None:
    """Show what was inferred about the task, or correct it.

    After a change of the data, target, metric or folds, earlier results are kept but no longer ranked, and the best of
    them run again. In an agent's call this is a request, which the loop grants after the phase.

    \b
    autokg task --metric rmsle
    autokg task --metric weighted_mae.py --direction minimize
    autokg task --group patient --type zip=category
    autokg task --example masks > task.py
    autokg task --task task.py
    """
    given = options.overrides(locals())
    if name and not example:
        raise UserError(
            f"task does not take {name}", "Give a task file with --task, or an example's name with --example."
        )
    if example + source + bool(given or refresh) > 1:
        raise UserError("--example and --source only print.", "Give each without other options.")
    if example:
        listed = f"{examples.file_format()}\n\nautokg task --example NAME prints one of these:\n\n{examples.table()}"
        return options.show(examples.source(name) if name else listed)
    workspace = Workspace.find()
    if source:
        return _print_source(Competition.load(workspace))
    if given or refresh:
        outcome = change(workspace, given, reason)
    else:
        asked = changes.requested(workspace)
        outcome = changes.Result(Competition.load(workspace), [f"Requested: {asked.get('what')}."] if asked else [])
    page = task_view.describe(outcome.competition, ends=standing.deadline(workspace, outcome.competition))
    if not outcome.competition.is_known and not outcome.news:
        page += "\n\n" + task_view.next_steps(outcome.competition, has_model=False)
    return report(outcome, page, as_json)


def _print_source(competition: Competition) -> None:
    if not competition.task_file:
        raise UserError("this task has no task file.", "`autokg task --example` shows how to write one.")
    options.show(competition.task_file.source.rstrip("\n"))


def change(workspace: Workspace, given: Json, reason: str) -> changes.Result:
    with options.busy("Reading the data"):
        if role := os.environ.get("AUTOKG_ROLE"):
            return changes.request(workspace, changes.Edit(given, role if role != changes.USER else "agent", reason))
        outcome = changes.make(workspace, changes.Edit(given, reason=reason))
    if any(line.startswith(reruns.QUEUED) for line in outcome.news) and not workspace.is_running():
        outcome.news.append("Next: `autokg run`, or `autokg experiment wait` and then `autokg blend`.")
    return outcome


def report(outcome: changes.Result, page: str, as_json: bool) -> None:
    if as_json:
        options.show_json(outcome.competition.as_json() | ({"news": outcome.news} if outcome.news else {}))
    else:
        options.show("\n\n".join(filter(None, [page, "\n".join(outcome.news)])))
