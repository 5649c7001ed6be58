"""autokg task"""

from typing import Annotated

import typer

from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.views import task as task_view


def command(
    targets: options.Target = None,
    id_column: options.Id = None,
    metric: options.Metric = None,
    kind: options.TaskKind = None,
    train: options.Train = None,
    test: options.Test = None,
    sample: options.Sample = None,
    group: options.Group = None,
    time: options.Time = None,
    stratified: options.Stratified = False,
    folds: options.Folds = None,
    seed: options.Seed = None,
    types: options.Types = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Infer it again from data/raw as it is now.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show what was inferred about the task, or correct it.

    After a change of the data, target, metric or folds, earlier results are kept but no longer ranked.

    \b
    autokg task --metric rmsle
    autokg task --group patient --type zip=category
    """
    flags = locals()
    workspace = Workspace.find()
    competition = before = Competition.load(workspace)
    told = options.overridden(before.overrides, flags)
    if refresh or told != before.overrides:
        with options.busy("Reading the data"):
            from autokg.contest.creation import revise

            competition = revise(workspace, before, told)
    if as_json:
        options.show_json(competition.as_json())
        return
    options.show(task_view.understood(competition))
    if competition.hash != before.hash:
        options.show("\nResults from before this change are no longer ranked. Run the good ones again.")
