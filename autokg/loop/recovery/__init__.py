"""Restores a workspace from its backup (`base/backup.py`), so that a careless agent or a crash costs at most one call.

`Recovery`'s methods return their findings as sentences for the user.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from autokg.agents import orphans
from autokg.base import backup, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace, home
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.loop.recovery import files
from autokg.loop.recovery.items import ItemsFolder
from autokg.loop.recovery.raw import Raw
from autokg.loop.recovery.results import Results
from autokg.loop.recovery.settings import Settings
from autokg.loop.recovery.state import State
from autokg.referee import entry

# How long to keep the backup of a workspace that vanished during a call, in case it was only moved.
_ABANDONED_SECONDS = 30 * 86_400


class Recovery:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.store = Backup.claim(workspace.root)
        self._state = State(workspace, self.store)
        self._results = Results(workspace, self.store)
        self._raw = Raw(workspace, self.store)
        self._items = ItemsFolder(workspace, self.store)
        self._settings = Settings(workspace, self.store, from_the_start=False)
        self._record = self.store.folder / "call.json"
        self._best: files.Stamp | None = None
        self._stop: bytes | None = None
        self.rosters = self.store.rosters
        self.backed_up = Workspace(self.store.state)

    @property
    def open_call(self) -> Json | None:
        """The record of a call that has begun and not ended, or None."""
        with suppress(UserError):
            return statefile.read(self._record) if self.store.open.exists() else None
        return {}

    @property
    def applied_settings(self) -> Json:
        return self._settings.applied

    def before_run(self) -> list[str]:
        self._prune()
        return _describe(self._state.before_run(), "could not be read")

    def between_calls(self) -> list[str]:
        files.clear_path(self._workspace, self._workspace.config)
        self.store.bind(self._workspace.root)
        return _describe(self._state.between_calls(), "had been damaged")

    def begin_call(self, prompt: Path, call: Json, *, is_sandboxed: bool = False) -> None:
        competition = Competition.load(self._workspace)
        self._results.back_up(call["round"])
        self._raw.back_up(competition)
        self._items.back_up(competition)
        (self.store.folder / "quota.json").unlink(missing_ok=True)
        with suppress(OSError):
            backup.copy(leaderboard.quota(competition).path, self.store.folder / "quota.json", durably=False)
        self._settings = Settings(self._workspace, self.store, from_the_start=True, are_the_users=is_sandboxed)
        self._best, self._stop = files.stamp(self._workspace.best), None
        statefile.write(self._record, {**call, "task": competition.as_json()}, compact=True)
        backup.write_path(self.store.open, prompt.relative_to(self._workspace.root))

    def poll(self) -> None:
        """Record a heartbeat, and look for edited settings and a stop request. The supervisor calls it often."""
        with suppress(OSError):
            os.utime(self.store.open)
            self._settings.poll()
            self._stop = self._workspace.kill.read_bytes()

    def end_orphans(self) -> tuple[float | None, list[str]]:
        """End an interrupted call's processes. Also returns when the call ended, or None if it ran until now."""
        if orphans.end_all(self.rosters):
            return None, ["an agent had outlived its run, and has been ended."]
        return self.store.call_end, []

    def restore(self, ended: float | None = None) -> list[str]:
        """Undo a call's damage. Files changed after `ended` are the user's. Idempotent until `end_call`."""
        workspace = self._workspace
        if not self.store.open.exists():
            self._raw = Raw(workspace, self.store)
            self._results = Results(workspace, self.store)
            return [f"the workspace's backup ({self.store.folder}) was deleted, so that call could not be checked."]
        files.clear_path(workspace, workspace.config)
        had_state = workspace.round_state.exists()
        self.store.bind(workspace.root)
        restored = self._state.after_call(ended)
        config_was_gone, findings = self._settings.restore(ended)
        restored += [".autokg/config.json"] * config_was_gone
        if not had_state and any(name.startswith(".autokg/tasks/") for name in restored):
            restored = [".autokg/", *(name for name in restored if not name.startswith(".autokg/"))]
        data, lost = self._restore_data(ended)
        restored += [*data, *self._results.restore(), *self._restore_quota()]
        if self._stop is not None and not workspace.kill.exists():
            workspace.kill.write_bytes(self._stop)
        if restored:
            self._recreate_folders()
        findings = _describe(restored, "had been changed or deleted") + findings
        if lost:
            findings.append(f"{listing(lost, 3)} had been changed or deleted, and there is no copy to put back.")
        if self.entry_is_damaged():
            findings.append(f"{workspace.best_name} had been changed or deleted, and is written again.")
        return findings

    def end_call(self) -> None:
        self.store.open.unlink(missing_ok=True)

    def entry_is_damaged(self) -> bool:
        if self._best is None or files.stamp(self._workspace.best) == self._best:
            return False
        if not files.stamp(self._workspace.best):
            files.clear_path(self._workspace, self._workspace.best)
            files.quarantine(self._workspace, self._workspace.best)
        known = entry.read(self._workspace, Competition.load(self._workspace))
        return known is not None and known["file"] != entry.digest(self._workspace.best)

    def missing_data(self, *, accept_loss: bool) -> list[str]:
        return self._raw.missing(Competition.load(self._workspace), accept_loss=accept_loss)

    def _restore_data(self, ended: float | None) -> tuple[list[str], list[str]]:
        workspace, before = self._workspace, (self.open_call or {}).get("task")
        competition = Competition.load(workspace)
        is_refreshed = before and before["data_hash"] != competition.data_hash
        if is_refreshed and files.is_newer(workspace.competition, ended):
            return [], []
        restored, lost = self._raw.restore(competition, ended)
        if before and is_refreshed and (restored or lost):
            # The agent has had the task inferred again from the data that it changed.
            statefile.write(workspace.competition, before)
            Competition.load(workspace).save(workspace)
            restored.append("competition.json")
        return restored + self._items.restore(competition), lost

    def _restore_quota(self) -> list[str]:
        """Restore the submission quota only if it is lost, since other workspaces write it too."""
        path, copy = leaderboard.quota(Competition.load(self._workspace)).path, self.store.folder / "quota.json"
        with suppress(UserError, OSError):
            if not copy.exists() or "number" in statefile.read(path):
                return []
        backup.copy(copy, path)
        return ["the day's count of submissions"]

    def _recreate_folders(self) -> None:
        """Recreate the folders that agents write in, and the queue's entries."""
        workspace = self._workspace
        for folder in workspace.folders:
            with suppress(OSError):
                files.clear_path(workspace, folder / "any")
                folder.mkdir(parents=True, exist_ok=True)
        for row in ledger.rows(workspace):
            if row.status == "queued":
                ledger.mark_queued(workspace, row.id)

    def _prune(self) -> None:
        for other in map(Backup, (home() / "safe").glob("*")):
            opened = files.stamp(other.open)
            if other.is_abandoned() and (not opened or time.time() - opened[1] / 1e9 > _ABANDONED_SECONDS):
                files.remove(other.folder)


def _describe(names: list[str], what: str) -> list[str]:
    return [f"{listing(names, 5)} {what}, and {'is' if len(names) == 1 else 'are'} restored."] if names else []
