"""Rows from `autokg data add` may help or harm, so the best model is tried the other way, once for each set of them."""

import json
from contextlib import suppress
from dataclasses import replace

from autokg.agents.autopilot.position import Position
from autokg.agents.autopilot.recipe import Move
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.contest.external import added_tables
from autokg.experiments import ledger


def trial(position: Position) -> Move | None:
    if not position.added or not position.leaders or position.done & set(_names(position.added)):
        return None
    best = position.leaders[0]
    name, hypothesis = _names(position.added)[0], f"The added rows should teach {best.name} more than they mislead it."
    if _had_them(position, best):
        name, hypothesis = _names(position.added)[1], f"The added rows may be misleading {best.name}."
    return replace(best, name=name, hypothesis=hypothesis, parent=best.name, gain=30, settings=None)


def is_trial(position: Position, move: Move) -> bool:
    return bool(position.added) and move.name in _names(position.added)


def are_wanted(position: Position, move: Move) -> bool:
    """Every other move trains on them, unless the trial found that they do harm."""
    if not position.added:
        return True
    with_them, without = _names(position.added)
    if is_trial(position, move):
        return move.name == with_them
    # The trial may have ended since this call began.
    now = Position(position.workspace, position.round)
    for name, sign in ((with_them, 1), (without, -1)):
        if (row := now.scored.get(name)) and row.gain is not None:
            return sign * row.gain >= -(row.gain_se or 0)
        # Requeued on other folds, it has no gain to go by.
        if row and now.leaders:
            return _had_them(now, now.leaders[0])
    return not now.has_failed(with_them)


def _had_them(position: Position, move: Move) -> bool:
    with suppress(UserError):
        return ledger.record(position.workspace, position.scored[move.name].id).added_tables == position.added
    return False


def _names(tables: list[Json]) -> tuple[str, str]:
    mark = added_tables.digest(json.dumps([table["digest"] for table in tables]).encode())[:4]
    return f"added_rows_{mark}", f"own_rows_{mark}"
