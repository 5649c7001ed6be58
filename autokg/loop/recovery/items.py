"""Notices damage to a task file's items folder. It needs no copy, since `prepare` makes it again from data/raw."""

from contextlib import suppress

from autokg.base import statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.loop.recovery import files
from autokg.referee import queue


class ItemsFolder:
    def __init__(self, workspace: Workspace, store: Backup) -> None:
        self._workspace, self._list = workspace, store.folder / "items.json"

    def back_up(self, competition: Competition) -> None:
        statefile.write(self._list, {"hash": competition.data_hash, "files": self._stamps(competition)}, compact=True)

    def restore(self, competition: Competition) -> list[str]:
        """Removes a damaged folder, and stops the worker. The next one prepares the items as it loads them."""
        with suppress(UserError, KeyError):
            listed, present = statefile.read(self._list), self._stamps(competition)
            # The task file's functions may add to their `out` folder, which is hidden from folds.
            present = {name: one for name, one in present.items() if name in listed["files"] or name[0] != "."}
            if listed["files"] and listed["hash"] == competition.data_hash and present != listed["files"]:
                folder = competition.data_folder(self._workspace.raw)
                queue.stop_worker(self._workspace)
                files.remove(folder)
                self._list.unlink()
                return [f"data/{folder.name}"]
        return []

    def _stamps(self, competition: Competition) -> Json:
        found = files.walk(competition.data_folder(self._workspace.raw)) if competition.task_file else {}
        return {name: list(stamp) for name, stamp in found.items()}
