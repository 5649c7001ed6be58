"""Sees to it that a careless agent, or a crash, costs at most one call. It works from `base/safe.py`'s copies.

Its methods return what they found, as sentences.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from autokg.agents import orphans
from autokg.base import backup, statefile
from autokg.base.backup import Safe
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.base.workspace import Workspace, home
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.loop.recovery import files
from autokg.loop.recovery.raw import Raw
from autokg.loop.recovery.results import Results
from autokg.loop.recovery.settings import Settings
from autokg.loop.recovery.state import State
from autokg.referee import entry

# The supervisor shows ten times a second that the call is going. What is changed later than this is not the agent's.
_LAST_BREATH_SECONDS = 0.5
# How long the safe of a workspace that has gone in mid-call is kept, in case it was only moved.
_MOURNING_SECONDS = 30 * 86_400


class Guard:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._safe = Safe.claim(workspace.root)
        self._state = State(workspace, self._safe)
        self._results = Results(workspace, self._safe)
        self._raw = Raw(workspace, self._safe)
        self._settings = Settings(workspace, self._safe, from_the_start=False)
        self._record = self._safe.folder / "call.json"
        self._best: files.Stamp | None = None
        self._stop: bytes | None = None
        self.rosters = self._safe.folder / "rosters"
        self.kept = Workspace(self._safe.state)

    @property
    def open_call(self) -> Json | None:
        """What was noted of a call that has not been closed."""
        with suppress(UserError):
            return statefile.read(self._record) if self._safe.open.exists() else None
        return {}

    @property
    def applied_settings(self) -> Json:
        return self._settings.applied

    def before_run(self) -> list[str]:
        self._prune()
        return _restored(self._state.before_run(), "could not be read")

    def between_calls(self) -> list[str]:
        files.make_way(self._workspace, self._workspace.config)
        self._safe.bind(self._workspace.root)
        return _restored(self._state.between_calls(), "had been damaged")

    def open(self, prompt: Path, call: Json) -> None:
        competition = Competition.load(self._workspace)
        self._results.keep(call["round"])
        self._raw.keep(competition)
        (self._safe.folder / "quota.json").unlink(missing_ok=True)
        with suppress(OSError):
            backup.copy(leaderboard.quota(competition).path, self._safe.folder / "quota.json", durably=False)
        self._settings = Settings(self._workspace, self._safe, from_the_start=True)
        self._best, self._stop = files.stamp(self._workspace.best), None
        statefile.write(self._record, {**call, "task": competition.as_json()}, compact=True)
        backup.write_path(self._safe.open, prompt.relative_to(self._workspace.root))

    def watch(self) -> None:
        """Several times a second, during the call."""
        with suppress(OSError):
            os.utime(self._safe.open)
            self._settings.look()
            self._stop = self._workspace.kill.read_bytes()

    def end_orphans(self) -> tuple[float | None, list[str]]:
        """For a call that was cut off. Also returns when it ended, or None if the agent has been going until now."""
        if orphans.end_all(self.rosters):
            return None, ["an agent had outlived its run, and has been ended."]
        return (files.stamp(self._safe.open) or (0, 0))[1] / 1e9 + _LAST_BREATH_SECONDS, []

    def mend(self, ended: float | None = None) -> list[str]:
        """After a call. It is safe to repeat until `close`."""
        workspace = self._workspace
        if not self._safe.open.exists():
            self._raw = Raw(workspace, self._safe)
            self._results = Results(workspace, self._safe)
            return [f"the workspace's safe copy ({self._safe.folder}) was deleted, so that call could not be checked."]
        files.make_way(workspace, workspace.config)
        had_state = workspace.round_state.exists()
        self._safe.bind(workspace.root)
        mended = self._state.after_call(ended)
        config_was_gone, said = self._settings.settle(ended)
        mended += [".autokg/config.json"] * config_was_gone
        if not had_state and any(name.startswith(".autokg/tasks/") for name in mended):
            mended = [".autokg/", *(name for name in mended if not name.startswith(".autokg/"))]
        data, lost = self._mend_data(ended)
        mended += [*data, *self._results.restore(), *self._mend_quota()]
        if self._stop is not None and not workspace.kill.exists():
            workspace.kill.write_bytes(self._stop)
        if mended:
            self._reopen()
        said = _restored(mended, "had been changed or deleted") + said
        if lost:
            said.append(f"{listing(lost, 3)} had been changed or deleted, and there is no copy to put back.")
        if self.entry_is_damaged():
            said.append("submissions/best.csv had been changed or deleted, and is written again.")
        return said

    def close(self) -> None:
        self._safe.open.unlink(missing_ok=True)

    def entry_is_damaged(self) -> bool:
        if self._best is None or files.stamp(self._workspace.best) == self._best:
            return False
        if not files.stamp(self._workspace.best):
            files.make_way(self._workspace, self._workspace.best)
            files.set_aside(self._workspace, self._workspace.best)
        known = entry.read(self._workspace, Competition.load(self._workspace))
        return known is not None and known["file"] != entry.digest(self._workspace.best)

    def lacking_data(self, *, do_without: bool) -> list[str]:
        return self._raw.lacking(Competition.load(self._workspace), do_without=do_without)

    def _mend_data(self, ended: float | None) -> tuple[list[str], list[str]]:
        workspace, before = self._workspace, (self.open_call or {}).get("task")
        competition = Competition.load(workspace)
        is_refreshed = before and before["data_hash"] != competition.data_hash
        if is_refreshed and files.is_newer(workspace.competition, ended):
            return [], []
        mended, lost = self._raw.restore(competition, ended)
        if before and is_refreshed and (mended or lost):
            # The agent has had the task inferred again from the data that it changed.
            statefile.write(workspace.competition, before)
            Competition.load(workspace).save(workspace)
            mended.append("competition.json")
        return mended, lost

    def _mend_quota(self) -> list[str]:
        """Other workspaces write it too, so only its loss is mended. The leaderboard and the host count as well."""
        path, copy = leaderboard.quota(Competition.load(self._workspace)).path, self._safe.folder / "quota.json"
        with suppress(UserError, OSError):
            if not copy.exists() or "number" in statefile.read(path):
                return []
        backup.copy(copy, path)
        return ["the day's count of submissions"]

    def _reopen(self) -> None:
        """The folders that agents are told to write in, and the queue."""
        workspace = self._workspace
        for folder in (workspace.src, workspace.models, workspace.submissions, workspace.research, workspace.external):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        for row in ledger.rows(workspace):
            if row.status == "queued":
                ledger.mark_queued(workspace, row.id)

    def _prune(self) -> None:
        for other in map(Safe, (home() / "safe").glob("*")):
            opened = files.stamp(other.open)
            if other.is_abandoned() and (not opened or time.time() - opened[1] / 1e9 > _MOURNING_SECONDS):
                files.remove(other.folder)


def _restored(names: list[str], what: str) -> list[str]:
    return [f"{listing(names, 5)} {what}, and {'is' if len(names) == 1 else 'are'} restored."] if names else []
