from pathlib import Path
from typing import Annotated

import typer

from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition


def command(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: options.AsJson = False) -> None:
    """Check a submission's header, ids and values. Exits 1 if it is invalid. The file is never changed.

    \b
    autokg validate submissions/best.csv
    """
    workspace = Workspace.find()
    from autokg.contest import submission

    competition = Competition.load(workspace)
    try:
        submission.check_in(workspace, competition, file)
    except submission.InvalidSubmission as error:
        if as_json:
            options.show_json({"valid": False, "problems": error.problems})
        raise
    if as_json:
        options.show_json({"valid": True, "problems": []})
    elif not competition.is_known:
        options.show(f"{file} has the sample's form. Nothing more can be checked until the task is known.")
    elif competition.task_file:
        options.show(f"{file} is valid, as far as the task file and the sample submission can tell.")
    else:
        options.show(f"{file} is valid: {competition.test_rows:,} rows, with the right header, ids and values.")
