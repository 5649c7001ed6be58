"""Reconciles the state files with their backup copies, by restoring the file or updating the copy."""

import os
from collections.abc import Callable
from pathlib import Path

from autokg.base import backup, config, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.loop.recovery import files

_CONFIG, _TASK = ".autokg/config.json", "competition.json"
# No step of a run removes these, and the run would forget its limits or the user's comments without them.
_PERMANENT = (_CONFIG, _TASK, "master_comments.json", "leaderboard.json", ".autokg/usage.json", ".autokg/calls.json",
            ".autokg/round_state.json", ".autokg/tasks/", ".autokg/folds/", "controls.json",
            ".autokg/clone.json", "clones/")  # fmt: skip
_READERS: dict[str, Callable[[Workspace], object]] = {
    _CONFIG: config.load,
    _TASK: Competition.load,
    "master_comments.json": Workspace.unread_comments,
    "leaderboard.json": leaderboard.everything,
}


class State:
    """Each method returns the names of the files that it restored."""

    def __init__(self, workspace: Workspace, store: Backup) -> None:
        self._workspace, self._store = workspace, store

    def before_run(self) -> list[str]:
        """Between runs the user may edit and remove what they like. What cannot be read is damage."""
        for name in backup.kept_names(self._workspace.root):
            if files.stamp(self._workspace.root / name):
                statefile.refuse_newer(self._workspace.root / name)
        return self._reconcile(lambda name: True, lambda name: True, may_discard=False)

    def between_calls(self) -> list[str]:
        """The loop writes its own files now, but an experiment may be running too."""
        return self._reconcile(lambda name: name != _TASK, lambda name: not name.startswith(_PERMANENT))

    def after_call(self, ended: float | None) -> list[str]:
        """Restore every file that the call changed, except the config, which `settings.py` handles."""
        root = self._workspace.root
        return self._reconcile(lambda name: files.is_newer(root / name, ended), lambda name: False, leave_out=_CONFIG)

    def _reconcile(
        self,
        may_change: Callable[[str], bool],
        may_delete: Callable[[str], bool],
        leave_out: str = "",
        may_discard: bool = True,
    ) -> list[str]:
        restored = []
        with self._store.locked():
            for name in sorted(
                (backup.kept_names(self._workspace.root) | backup.kept_names(self._store.state)) - {leave_out}
            ):
                path, copy = self._workspace.root / name, self._store.state / name
                if files.are_same(path, copy):
                    continue
                if not os.path.lexists(path) and may_delete(name):
                    copy.unlink(missing_ok=True)
                elif may_change(name) and self._is_valid(name):
                    backup.copy(path, copy)
                elif may_change(name) and name in (_CONFIG, _TASK) and not _is_blank(path):
                    # The user's own typo, which is reported when the file is read.
                    continue
                elif copy.exists():
                    files.restore(self._workspace, copy, path)
                    restored.append(name)
                elif may_discard and name.endswith(".json") and os.path.lexists(path):
                    files.discard(self._workspace, path)
                    restored.append(name)
        return restored

    def _is_valid(self, name: str) -> bool:
        path = self._workspace.root / name
        try:
            if _is_blank(path):
                return False
            if name.endswith(".json") and name not in (_CONFIG, _TASK):
                statefile.read_direct(path)
            _READERS.get(name, _READERS.get(path.name, bool))(self._workspace)
        except (UserError, LookupError, TypeError, AttributeError):
            return False
        return True


def _is_blank(path: Path) -> bool:
    """Whether the file is missing, empty or all NULs, as after a power cut."""
    return not files.stamp(path) or not path.read_bytes().strip(b"\0")
