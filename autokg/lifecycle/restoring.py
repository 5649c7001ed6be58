"""Puts the competition's files back into a workspace that lacks them, as a fresh git clone does."""

import shutil
import tempfile
from pathlib import Path

from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.reading import archives


def require_room(workspace: Workspace) -> None:
    if any(workspace.raw.glob("*")):
        raise UserError("data/raw is there already, and is never overwritten.", "To replace it, move it away first.")


def restore(workspace: Workspace, source: Path) -> None:
    """The files stay only if they are those that the results were scored on."""
    require_room(workspace)
    competition = Competition.load(workspace)
    workspace.raw.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=workspace.raw.parent) as folder:
        answers = (competition.host or {}).get("left_out")
        archives.gather(source, Path(folder, "raw"), [source / answers] if answers else [], notes=[])
        Path(folder, "raw").replace(workspace.raw)
    try:
        if competition.is_known:
            Dataset.load(workspace, competition)
    except (UserError, OSError) as error:
        shutil.rmtree(workspace.raw)
        raise UserError(
            f"{source} does not hold the files that this workspace was made from, or they cannot be read: "
            + (error.cause if isinstance(error, UserError) else describe(error)),
            "Give what `autokg init` was given as --data, or the data/raw folder of another clone.",
        ) from None
