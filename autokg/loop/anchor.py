"""Ties a run to the workspace in which it began, and not to whatever has that path later."""

import os
import sys
from contextlib import suppress
from typing import Any

from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

# The audit events that change a file, with the place of its path among their arguments.
_CHANGES = {"open": 0, "os.mkdir": 0, "os.remove": 0, "os.rmdir": 0, "shutil.rmtree": 0, "os.rename": 1, "os.link": 1}


class Anchor:
    def __init__(self, workspace: Workspace) -> None:
        self._root, self._folder = workspace.root, workspace.root.stat()
        # The backup, once the run has claimed it. It notices a workspace that is replaced inside its own folder.
        self.store: Backup | None = None

    def is_lost(self) -> bool:
        """Whether the workspace has been renamed, deleted, made anew or restored from a copy."""
        with suppress(OSError):
            if os.path.samestat(self._folder, self._root.stat()):
                return bool(self.store and self.store.is_superseded(self._root))
        return True

    def require(self) -> None:
        if self.is_lost():
            raise UserError(f"{self._root} is no longer this run's workspace.")

    def guard_writes(self) -> None:
        """For the rest of this process, so that a step that is under way changes nothing at the lost path."""
        sys.addaudithook(self._on_audit_event)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        path = arguments[_CHANGES[event]]
        if isinstance(path, str | os.PathLike) and f"{path}/".startswith(f"{self._root}/"):
            self.require()
