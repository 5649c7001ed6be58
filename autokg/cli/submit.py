"""autokg submit"""

import os
from typing import Annotated

import typer

from autokg.base import config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.referee import board
from autokg.views import results


def command(
    what: Annotated[str, typer.Argument(metavar="[ID]", help="An experiment. Default: the entry.")] = "best",
    as_json: options.AsJson = False,
) -> None:
    """Have the host score the entry, or one experiment. This uses one of the day's submissions."""
    if os.environ.get("AUTOKG_ROLE"):
        raise UserError("agents do not submit.", 'The reviewer asks, with {"submit": "best"} in .autokg/status.json.')
    workspace = Workspace.find()
    row, is_new = board.submit(workspace, config.load(workspace).kaggle, what, "by hand")
    options.show_json({**row, "sent": is_new}) if as_json else options.show(results.submission_line(row, is_new))
