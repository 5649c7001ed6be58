"""The clerk's steps for a change of the task. `lib/changes.sh` is the other end."""

from collections.abc import Callable

from autokg.base.config import Config
from autokg.base.workspace import Workspace


class TaskSteps:
    def __init__(self, workspace: Workspace, settings: Callable[[], Config]) -> None:
        self._workspace = workspace
        self._settings = settings
