from pathlib import Path
from typing import Annotated

import typer

from autokg.base.workspace import Workspace
from autokg.cli import options


def command(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: options.AsJson = False) -> None:
    """Check a submission's header, ids and values. Exits 1 if it is invalid. The file is never changed.

    \b
    autokg validate submissions/best.csv
    """
    workspace = Workspace.find()
    from autokg.contest import submission
    from autokg.contest.dataset import Dataset

    data = Dataset.load(workspace)
    try:
        submission.check(data, file)
    except submission.InvalidSubmission as error:
        if as_json:
            options.show_json({"valid": False, "problems": error.problems})
        raise
    if as_json:
        options.show_json({"valid": True, "problems": []})
    elif data.competition.task_file:
        options.show(f"{file} is valid, as far as the task file and the sample submission can tell.")
    else:
        options.show(f"{file} is valid: {len(data.ids):,} rows, with the right header, ids and values.")
