"""The state of the run as autopilot sees it, read from the workspace at each call."""

import math
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property

import cbr
from autokg import memory
from autokg.agents.autopilot import directives, side_tables
from autokg.agents.autopilot.moves import BASELINE, suited
from autokg.agents.autopilot.playbook import Playbook
from autokg.agents.autopilot.recipe import Move, TaskProfile, uninstalled
from autokg.base import config, machine, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import client, entry, exploration
from autokg.toolkit import search
from autokg.toolkit.registry import PARTS, having

_FAR_MORE = 12


class RunState:
    def __init__(self, workspace: Workspace, round_number: int) -> None:
        self.workspace = workspace
        self.round = round_number
        self.folder = workspace.round(round_number)
        self.competition = Competition.load(workspace)
        self.entry = entry.read(workspace, self.competition)
        self.comments = statefile.read(workspace.comments, {}).get("comments", [])
        self.rows = self.current_rows()
        # A cancelled move may run again. So may a rejected one, once, since someone else must have changed its files.
        rejections = Counter(row.name for row in self.rows if row.status == "rejected")
        self.tried = {
            row.name: row
            for row in self.rows
            if not is_imported(row)
            and (row.status != "cancelled" or row.was_cut_short)
            and (row.status != "rejected" or rejections[row.name] > 1)
        }
        self.scored = {name: row for name, row in self.tried.items() if row.status == "scored"}
        overview = workspace.research / "overview.md"
        self.profile = TaskProfile(self.competition, exploration.read(workspace, self.competition), overview)
        self.suited = suited(self.profile)
        # None where autopilot has no move for this task.
        self.baseline = next(iter(self.suited), None)
        self.playbook = Playbook(workspace)
        self.pending, self.scored_moves = self._moves("queued"), self._moves("scored")
        self.folds = self.competition.validation.folds * self.competition.validation.repeats

    def current_rows(self) -> list[Summary]:
        """The ledger as it is now, without smoke runs and what ran on other data, folds or metric."""
        current = self.competition.hash
        return [row for row in ledger.rows(self.workspace) if row.hash in (current, None) and not row.smoke]

    @cached_property
    def added(self) -> list[Json]:
        """The tables from `autokg data add` that are in use."""
        with suppress(UserError, KeyError, TypeError):
            return added_tables.fitting(self.workspace, added_tables.listed(self.workspace))
        return []

    @cached_property
    def side_tables(self) -> Move | None:
        """The move that tries the other tables, if any join."""
        if self.profile.opaque:
            return None
        return side_tables.trial(self.workspace, self.competition, self.playbook.saved)

    @cached_property
    def side_tables_help(self) -> bool:
        tables = self.side_tables
        if not tables or "Aggregates" in self.excluded:
            return False
        if tables.name in self.scored and BASELINE.name in self.scored:
            return self.loss_of(tables) < self.loss_of(BASELINE)
        # Until both have run on new folds, what was found on the old ones stands.
        gains = [row.gain for row in ledger.rows(self.workspace) if row.name == tables.name and row.gain]
        return bool(gains) and gains[0] > 0 and not self.has_failed(tables.name)

    @cached_property
    def done(self) -> set[str]:
        """The names of moves not to run again. A rushed one is retried once there is far more time."""

        def deserves_more(row: Summary) -> bool:
            if row.status != "queued" and self.seconds_left > _FAR_MORE * (row.seconds or 0):
                with suppress(UserError):
                    record = ledger.record(self.workspace, row.id)
                    # With no time limit, a fine-tuning has had all that it can get.
                    if not record.deadline and (move := self.playbook.moves.get(row.name)) and move.seconds:
                        return False
                    # One that was requeued outside a run has no deadline.
                    is_over = (record.deadline or 0) < time.time()
                    return bool(record.rushed and record.budget and is_over)
            return False

        return {name for name, row in self.tried.items() if name == BASELINE.name or not deserves_more(row)}

    @cached_property
    def finished(self) -> list[Move]:
        """Finished moves, whose weight in the blend is therefore known."""
        return [move for move in self._moves("scored", "cancelled", "failed", "rejected") if move.name in self.done]

    @cached_property
    def excluded(self) -> set[str]:
        """Parts that the user has ruled out, or whose library is missing."""
        return directives.refused(self.comments) | self.unusable

    @cached_property
    def unusable(self) -> set[str]:
        """Parts whose library is not installed, or that have only ever failed."""
        worked = {part for move in self.scored_moves for part in move.parts}
        # A final refinement that was requeued for another kind of target can fail with a sound library.
        failures = [move for move in self._moves("failed") if not move.is_final]
        failed = {name for name, part in PARTS.items() if part.library and any(name in move.parts for move in failures)}
        return uninstalled() | (failed - worked - having("reliable"))

    @cached_property
    def leaders(self) -> list[Move]:
        """The best move of each family that can be built on, best first."""
        best: dict[str, Move] = {}
        for move in sorted(self.scored_moves, key=self.loss_of):
            if not move.is_final and directives.without(move, self.excluded):
                best.setdefault(move.family, move)
        return list(best.values())

    def trials(self, family: str) -> list[search.Trial]:
        """A family's tuning so far. A trial that gave no score counts as the worst."""
        tuned = [move for move in self.finished if move.family == family and move.settings]
        losses = {move.name: self.loss_of(move) for move in tuned if move.name in self.scored}
        worst = max(losses.values(), default=0)
        return [(move.settings or {}, losses.get(move.name, worst)) for move in tuned]

    def loss_of(self, move: Move) -> float:
        return self.loss_of_row(self.scored[move.name])

    def loss_of_row(self, row: Summary) -> float:
        """A loss to rank experiments by. Threshold metrics are too noisy, so their smooth surrogate stands in."""
        metric = self.competition.scoring
        if metric.is_stepped:
            with suppress(UserError):
                if (loss := ledger.record(self.workspace, row.id).loss) is not None:
                    return loss
        return math.inf if metric.is_stepped else -metric.sign * row.score

    def has_failed(self, name: str) -> bool:
        return name in self.tried and self.tried[name].status == "failed"

    def blend_weight(self, move: Move) -> float:
        """The move's weight in the current blend."""
        return (self.entry or {}).get("weights", {}).get(self.tried[move.name].id, 0)

    def seconds_of(self, move: Move) -> float:
        """The move's run time, had it had the machine to itself."""
        row = self.scored[move.name]
        return min(row.seconds or 0, (row.core_seconds or math.inf) / min(self.cores, self.folds))

    @property
    def cores(self) -> int:
        return self.settings.experiment.cores or machine.cores()

    def _moves(self, *statuses: str) -> list[Move]:
        known = self.playbook.moves
        return [known[name] for name, row in self.tried.items() if name in known and row.status in statuses]

    @cached_property
    def settings(self) -> config.Config:
        """The configuration, or the defaults if it is invalid, which the loop has already reported."""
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

    @cached_property
    def winners(self) -> list[cbr.Winner]:
        with suppress(cbr.CbrError, UserError, OSError):
            return memory.winners(self.workspace, self.competition, self.settings.memory)
        return []

    @property
    def seconds_left(self) -> float:
        return (client.deadline() or math.inf) - time.time()


def is_imported(row: Summary) -> bool:
    """Whether the row is imported predictions, which are never a move, whatever their name."""
    return row.audit == "unverified" or (row.status == "scored" and not row.seconds)
