"""Bounds the size of a long run's logs. A single transcript has its own limit."""

import os
import shutil
from contextlib import suppress

from autokg.base import statefile
from autokg.base.text import clip
from autokg.base.workspace import Workspace

_LONGEST_LOG = 10 << 20
_ROUNDS_IN_FULL = 20
_OLD_TRANSCRIPT = 100_000


def rotate(workspace: Workspace) -> None:
    """Rotate run.log by copying and truncating, since the loop holds it open."""
    with suppress(OSError):
        if workspace.log.stat().st_size > _LONGEST_LOG:
            with statefile.replacing(workspace.state / "run.previous.log") as draft:
                shutil.copyfile(workspace.log, draft)
            os.truncate(workspace.log, 0)


def truncate_old(workspace: Workspace, round_number: int) -> None:
    """Truncate the transcripts that have just become old. Called once a round."""
    for path in workspace.round(round_number - _ROUNDS_IN_FULL).glob("*.transcript.md"):
        with suppress(OSError):
            if path.stat().st_size > _OLD_TRANSCRIPT:
                statefile.write_text(path, clip(path.read_text(errors="replace"), _OLD_TRANSCRIPT))
