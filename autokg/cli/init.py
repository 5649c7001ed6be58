"""autokg init"""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from autokg.base import schema
from autokg.base.config import Tool
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Overrides
from autokg.contest.hosts import kaggle
from autokg.lifecycle import working_copy
from autokg.views import task as task_view


def command(
    name: Annotated[str, typer.Argument(metavar="NAME|URL", help="A competition on Kaggle, or a name for your own.")],
    data: Annotated[Path | None, typer.Option(metavar="DIR|ZIP", help="The competition's files.")] = None,
    link: Annotated[bool, typer.Option("--link", help="Link to the files in --data, and copy none.")] = False,
    from_table: Annotated[Path | None, typer.Option(metavar="FILE", help="A labelled table to practise on.")] = None,
    spec: Annotated[Path | None, typer.Option(metavar="FILE", help="The overview, if it is not in the data.")] = None,
    answers: Annotated[Path | None, typer.Option(metavar="FILE", help="Test labels, to score submissions.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="TOOL", help="The agent to write into the config.")] = None,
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
) -> None:
    """Make the current folder a workspace. The task is inferred from the files; flags override what is inferred.

    \b
    autokg init titanic
    autokg init https://www.kaggle.com/competitions/spaceship-titanic
    autokg init titanic --data ~/Downloads/titanic.zip
    autokg init churn --from-table customers.csv --target churned --metric auc
    """
    told = Overrides(**options.overrides(locals()))
    if data and from_table:
        raise UserError("--data and --from-table exclude each other.", "Give one of them, or neither to use Kaggle.")
    if link and not (data and data.is_dir()):
        raise UserError("--link needs a folder of files to link to.", "Give one with --data DIR, or leave out --link.")
    is_on_kaggle = data is None and from_table is None
    if is_on_kaggle and answers:
        raise UserError("Kaggle has its own answers.", "Leave out --answers, or give the files with --data.")
    if is_on_kaggle or "kaggle.com/" in name:
        name = kaggle.slug_of(name)
    if from_table and answers:
        raise UserError("--from-table makes its own answers.", "Leave out --answers.")
    tool, why = (schema.convert(Tool, agent, "--agent"), "--agent") if agent else _default_agent()
    workspace = Workspace(Path.cwd())
    from autokg.lifecycle.creation import Origin, create, require_room

    require_room(workspace)
    origin = Origin(data, from_table, answers=answers, link=link)
    if is_on_kaggle:
        from autokg.cli.fetching import fetch

        origin = fetch(name, workspace.downloads)
    origin.spec = spec
    with options.busy("Copying and reading the data"):
        competition = create(workspace, name, origin, told, tool)
    if is_on_kaggle:
        shutil.rmtree(workspace.downloads, ignore_errors=True)
    options.show(task_view.describe(competition, agent=(tool, why)))
    if copy := working_copy.offer(workspace, competition):
        options.show(
            f"\nThe files look like {competition.evidence['layout']}, so autokg wrote the task file {copy.name}.\n"
            f"If you edit it, apply that with: autokg task --task {copy.name}"
        )
    options.show("\n" + task_view.next_steps(competition, has_model=tool != "autopilot"))


def _default_agent() -> tuple[Tool, str]:
    from autokg.agents.adapters.claude import is_ready

    if is_ready():
        return "claude", "it is installed and logged in; `run --agent autopilot` needs no model"
    return "autopilot", "it needs no key; Claude Code is not installed or not logged in"
