"""What autopilot knows when it is called."""

import math
import time

from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.referee import entry, experiments, ledger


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

    @property
    def seconds_left(self) -> float:
        return (experiments.deadline() or math.inf) - time.time()
