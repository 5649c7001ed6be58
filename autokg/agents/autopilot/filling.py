"""Autopilot as the filler: it queues its moves, and tuning trials of the model's experiments, for idle cores."""

import math
import time
from functools import cached_property

from autokg.agents.autopilot import developer, policy, recall, side_tables, tuning
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState
from autokg.base import config, disk, machine
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.record import Summary
from autokg.referee import client, entry, queue
from autokg.referee.audit.auditor import STAYS_PROVISIONAL

# A plan older than this is made again, since a comment or a setting may have changed.
_PLAN_SECONDS = 20
# The blend steers the plan, and may take this share of the time.
_BLEND_SHARE = 0.1
# The filler must never be why a run waits for disk space.
_DISK_MARGIN = 10


class _FillerState(RunState):
    def current_rows(self) -> list[Summary]:
        """Only autopilot's own: a model's file may bear a move's name, and an agent's damage is no move's fault."""
        return [row for row in super().current_rows() if row.stage != "set-up" and (row.filler or self._is_own(row))]

    @cached_property
    def side_tables(self) -> Move | None:
        """No table that is new in data/external/: an agent's may hold labels, and moves are not replayed."""
        if self.profile.opaque:
            return None
        saved = self.playbook.saved
        return saved.get(side_tables.NAME) or side_tables.trial(self.workspace, self.competition, {}, external=False)

    def _is_own(self, row: Summary) -> bool:
        if recall.is_code(row.name):
            return True
        return row.audit == "trusted" if row.audit else ledger.record(self.workspace, row.id).is_trusted


class Filler:
    def __init__(self, workspace: Workspace, say: entry.Say) -> None:
        self._workspace = workspace
        self._say = say
        # The plan. There is no state while the filler has to stay away.
        self._state: RunState | None = None
        self._trial: tuning.Trial | None = None
        self._moves: list[Move] = []
        self._started: dict[str, Move] = {}
        self._plan_expires = self._next_blend = 0.0
        self._queued: set[str] = set()
        self._has_new_results = True

    def step(self) -> None:
        """Queues an experiment if the cores would soon run out of work, and otherwise brings the entry up to date."""
        before, self._queued = self._queued, set(client.pending(self._workspace))
        awaited = client.awaited(self._workspace)
        if has_ended := bool(before - self._queued):
            self._has_new_results = True
        if time.monotonic() > self._plan_expires or (has_ended and not self._moves):
            self._plan()
        if not (state := self._state) or state.seconds_left <= 0:
            return
        # With one extra experiment queued, no core idles during another's last fold or early-stopping run.
        has_room = len(self._queued.difference(awaited)) <= math.ceil(state.cores / state.folds)
        if has_room and (identity := self._start_next(state)):
            self._queued.add(identity)
        # Audits and blends would take cores from the model's experiments.
        elif self._has_new_results and not self._is_any_here(awaited) and time.monotonic() > self._next_blend:
            self._blend()

    def _is_any_here(self, identities: list[str]) -> bool:
        return not all(ledger.record(self._workspace, identity).on_kaggle for identity in identities)

    def _plan(self) -> None:
        workspace, self._state = self._workspace, None
        if self._may_fill():
            queue.start_worker(workspace)
            state = _FillerState(workspace, workspace.progress()["round"])
            self._moves = policy.choose(state) if state.suited else []
            self._started = {state.tried[move.name].id: move for move in state.pending}
            self._state, self._trial = state, tuning.next_trial(state, has_rivals=bool(self._moves))
        self._plan_expires = time.monotonic() + _PLAN_SECONDS

    def _may_fill(self) -> bool:
        workspace = self._workspace
        if not config.load(workspace).experiment.fill_idle_cores:
            client.cancel_fillers(workspace, "experiment.fill_idle_cores is off")
            return False
        competition = Competition.load(workspace)
        has_space = machine.free_disk(workspace.root) > _DISK_MARGIN * disk.least_free()
        # A task that no command has set is an agent's edit, which the loop will undo.
        return has_space and competition.traits.is_validated and competition.is_saved(workspace)

    def _start_next(self, state: RunState) -> str | None:
        running = [move for identity, move in self._started.items() if identity in self._queued]
        if self._trial:
            identity, self._trial = tuning.start(self._workspace, self._trial), None
        elif move := developer.next_move(state, self._moves, running):
            self._moves.remove(move)
            state.playbook.add([move])
            identity = developer.start(state, move, may_be_cut=True)
            self._started[identity] = move
        else:
            return None
        if not self._moves:
            self._plan_expires = 0
        return identity

    def _blend(self) -> None:
        began, self._has_new_results, self._plan_expires = time.monotonic(), False, 0
        # Replays are only queued. A later audit takes their outcome.
        entry.settle(self._workspace, deadline=time.time(), say=self._hear)
        self._next_blend = began + (time.monotonic() - began) / _BLEND_SHARE

    def _hear(self, news: str) -> None:
        if STAYS_PROVISIONAL in news:
            self._has_new_results = True
        else:
            self._say(news)
