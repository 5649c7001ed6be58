"""An ablation of the rows from `autokg data add`: the best model is rerun with or without them, once per set."""

import json
from contextlib import suppress
from dataclasses import replace

from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.contest.external import added_tables
from autokg.experiments import ledger


def trial(state: RunState) -> Move | None:
    if not state.added or not state.leaders or state.done & set(_names(state.added)):
        return None
    best = state.leaders[0]
    name, hypothesis = _names(state.added)[0], f"The added rows should teach {best.name} more than they mislead it."
    if _had_them(state, best):
        name, hypothesis = _names(state.added)[1], f"The added rows may be misleading {best.name}."
    return replace(best, name=name, hypothesis=hypothesis, parent=best.name, gain=30, settings=None)


def is_trial(state: RunState, move: Move) -> bool:
    return bool(state.added) and move.name in _names(state.added)


def are_wanted(state: RunState, move: Move) -> bool:
    """Whether the move trains on the added rows. All do, unless the ablation found that they harm."""
    if not state.added:
        return True
    with_them, without = _names(state.added)
    if is_trial(state, move):
        return move.name == with_them
    # The trial may have ended since this call began.
    now = RunState(state.workspace, state.round)
    for name, sign in ((with_them, 1), (without, -1)):
        if (row := now.scored.get(name)) and row.gain is not None:
            return sign * row.gain >= -(row.gain_se or 0)
        # Requeued on other folds, it has no gain to go by.
        if row and now.leaders:
            return _had_them(now, now.leaders[0])
    return not now.has_failed(with_them)


def _had_them(state: RunState, move: Move) -> bool:
    with suppress(UserError):
        return ledger.record(state.workspace, state.scored[move.name].id).added_tables == state.added
    return False


def _names(tables: list[Json]) -> tuple[str, str]:
    mark = added_tables.digest(json.dumps([table["digest"] for table in tables]).encode())[:4]
    return f"added_rows_{mark}", f"own_rows_{mark}"
