"""Tracks edits of the config during a call.

The backup's copy holds the settings in force. Each harmless edit is merged into it at once, so that the edit survives
whatever the agent does to the file afterwards.
"""

import json
from contextlib import suppress

from autokg.base import backup, pending_settings, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.loop.recovery import files


class Settings:
    def __init__(
        self, workspace: Workspace, store: Backup, *, from_the_start: bool, are_the_users: bool = False
    ) -> None:
        """An agent in the sandbox cannot edit the file, so all edits `are_the_users`, and none is held."""
        self._are_the_users = are_the_users
        self._workspace, self._store, self._kept = workspace, store, Workspace(store.state)
        self._first = self._seen = files.stamp(workspace.config) if from_the_start else (0, 0)
        self._fault = ""
        self._held: Json = {}
        self.applied: Json = {}

    def poll(self) -> None:
        now = files.stamp(self._workspace.config)
        if now == self._seen:
            return
        self._seen, self._fault = now, ""
        if now is None:
            return
        try:
            with self._store.locked():
                free, to_hold = pending_settings.changes(self._kept, self._workspace)
                if self._are_the_users:
                    free, to_hold = free | to_hold, {}
                if free:
                    settings = {
                        "version": statefile.VERSION,
                        **pending_settings.merged(pending_settings.written(self._kept), free),
                    }
                    statefile.write_text(self._kept.config, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")
        except UserError as error:
            self._fault = f"{error.cause.replace(f'{self._workspace.root}/', '')} {error.remedy}"
            return
        self.applied |= free
        self._held |= to_hold
        if to_hold:
            with suppress(OSError):
                pending_settings.write(self._workspace, pending_settings.read(self._workspace) | to_hold)

    def restore(self, ended: float | None) -> tuple[bool, list[str]]:
        """Leave the file with the settings in force. Returns whether it had been deleted, and what else to say."""
        path, copy = self._workspace.config, self._kept.config
        if files.stamp(path) == self._first == self._seen or files.is_newer(path, ended):
            return False, []
        self.poll()
        is_gone = self._seen is None
        with self._store.locked():
            if not is_gone and not self._fault and pending_settings.changes(self._kept, self._workspace) == ({}, {}):
                backup.copy(path, copy)
            elif copy.exists():
                files.restore(self._workspace, copy, path)
            else:
                files.discard(self._workspace, path)
        findings = [f"an edit of the settings was undone: {self._fault}"] if self._fault else []
        if waiting := {
            key: value for key, value in pending_settings.read(self._workspace).items() if key in self._held
        }:
            findings.append(
                f"an edit of the settings is held: {pending_settings.words(waiting)}. {pending_settings.REMEDY}"
            )
        return is_gone and copy.exists(), findings
