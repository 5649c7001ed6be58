"""What autopilot knows when it is called."""

import math
import time
from contextlib import suppress
from functools import cached_property

import cbr
from autokg.base import config, statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import entry, experiments, ledger, memory


class Position:
    def __init__(self, workspace: Workspace, round_number: int) -> None:
        self.workspace = workspace
        self.round = round_number
        self.folder = workspace.round(round_number)
        self.competition = Competition.load(workspace)
        self.entry = entry.read(workspace, self.competition)
        self.comments = statefile.read(workspace.comments, {}).get("comments", [])
        self.rows = ledger.rows(workspace)
        current = self.competition.hash
        # By name. One that was cancelled, or scored on other folds, may be run again.
        self.tried = {
            row["name"]: row
            for row in self.rows
            if row["status"] == "queued" or (row["status"] != "cancelled" and row["hash"] in (current, None))
        }
        self.scored = {name: row for name, row in self.tried.items() if row["status"] == "scored"}

    @cached_property
    def settings(self) -> config.Config:
        """The loop has already named a mistake in the file, and holds to the earlier settings."""
        with suppress(UserError):
            return config.load(self.workspace)
        return config.Config()

    @cached_property
    def advice(self) -> dict[str, cbr.Advice]:
        """How each move has done on similar tasks, by name."""
        with suppress(cbr.CbrError, OSError):
            base = memory.case_base(self.settings.memory)
            return {one.name: one for one in base.advise(memory.problem(self.competition))}
        return {}

    @property
    def seconds_left(self) -> float:
        return (experiments.deadline() or math.inf) - time.time()
