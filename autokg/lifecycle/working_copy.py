"""Keeps a copy of a generated task file in the workspace, for the user to read and edit. Edits are never lost."""

from pathlib import Path

from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

# The second is for a folder that has a task.py of the user's.
_NAMES = ("task.py", "task_generated.py")


def offer(workspace: Workspace, competition: Competition, before: Competition | None = None) -> Path | None:
    """Where the copy lies. One of the task `before` is replaced only if it is as it was written."""
    source, earlier = _generated(competition), _generated(before) if before else ""
    for path in (workspace.root / name for name in _NAMES if source):
        content = path.read_bytes() if path.is_file() else None
        if content == source.encode():
            return path
        is_free = not path.exists() and not path.is_symlink()
        if source != earlier and (is_free or (earlier and content == earlier.encode())):
            statefile.write_text(path, source)
            return path
    return None


def _generated(competition: Competition) -> str:
    return competition.task_file.source if competition.task_file and competition.overrides.task_source is None else ""
