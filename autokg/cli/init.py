"""autokg init"""

from pathlib import Path
from typing import Annotated

import typer

from autokg.base import schema
from autokg.base.config import Tool
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Overrides
from autokg.views import task as task_view


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the competition.")],
    data: Annotated[Path | None, typer.Option(metavar="DIR|ZIP", help="The competition's files.")] = None,
    from_table: Annotated[Path | None, typer.Option(metavar="FILE", help="A labelled table to practise on.")] = None,
    spec: Annotated[Path | None, typer.Option(metavar="FILE", help="The overview, if it is not in the data.")] = None,
    answers: Annotated[Path | None, typer.Option(metavar="FILE", help="Test labels, to score submissions.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="TOOL", help="The agent to write into the config.")] = None,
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
) -> None:
    """Make the current folder a workspace. The task is inferred from the files; flags override what is inferred.

    \b
    autokg init titanic --data ~/Downloads/titanic.zip
    autokg init churn --from-table customers.csv --target churned --metric auc
    """
    told = options.overridden(Overrides(), locals())
    if (data is None) == (from_table is None):
        raise UserError(
            "init needs either --data or --from-table.",
            "Download the competition's files from Kaggle, then: autokg init NAME --data DIR|ZIP",
        )
    if from_table and answers:
        raise UserError("--from-table makes its own answers.", "Leave out --answers.")
    tool, why = (schema.convert(Tool, agent, "--agent"), "--agent") if agent else _default_agent()
    workspace = Workspace(Path.cwd())
    with options.busy("Copying and reading the data"):
        from autokg.contest.creation import Origin, create

        competition = create(workspace, name, Origin(data, from_table, spec, answers), told, tool)
    options.show(task_view.understood(competition, agent=(tool, why)))
    options.show("\nNext: autokg run --time-limit 10m\nIf something above is wrong: autokg task --help")


def _default_agent() -> tuple[Tool, str]:
    from autokg.agents.adapters.claude import is_ready

    if is_ready():
        return "claude", "it is installed and logged in; `run --agent autopilot` needs no model"
    return "autopilot", "it needs no key; Claude Code is not installed or not logged in"
