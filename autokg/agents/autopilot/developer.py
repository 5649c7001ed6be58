"""Autopilot as the developer."""

import math
import re
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from autokg.agents.autopilot import outside_rows, policy, source
from autokg.agents.autopilot.moves import BASELINE, sized
from autokg.agents.autopilot.position import Position, is_imported
from autokg.agents.autopilot.recipe import Move
from autokg.base import statefile
from autokg.base.text import decode, duration, figure, one_line
from autokg.experiments.record import Summary
from autokg.referee import client

# An experiment's part of the time that is left, and its most if it needs more. One good fit beats two rushed ones.
_SHARE, _MOST_SHARE = 0.35, 0.7
_LEAST_BUDGET = 5
_PROGRESS_EVERY = 10
# With less time left than this, another round is not worth its paperwork.
_ANOTHER_ROUND = 6


def play(position: Position) -> None:
    workspace, moves = position.workspace, _moves(position)
    position.playbook.add(moves)
    # Those that an earlier call left running.
    running = {position.tried[move.name].id: move for move in position.under_way}
    inherited, first, finished = list(running), moves[:1], 0
    # With one more waiting, no core idles while another finishes its last fold or searches for all its folds.
    most = 1 + math.ceil(position.cores / position.folds)
    began = time.monotonic()
    due = began + _PROGRESS_EVERY

    def may_go_on() -> bool:
        return position.seconds_left > 0 and not workspace.kill.exists()

    def keep_waiting() -> bool:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + max(_PROGRESS_EVERY, (time.monotonic() - began) / 5)
            oldest = next(iter(running))
            print(f"{oldest}: {client.progress(workspace, oldest)}")
        return may_go_on()

    while may_go_on() and (moves or running):
        while len(running) < most and (move := _next(position, moves, list(running.values()))):
            moves.remove(move)
            running[_start(position, move, may_be_cut=move not in first)] = move
        if not moves and _may_hand_over(position, finished):
            break
        if result := client.wait(workspace, running, keep_waiting):
            del running[result.id]
            finished += 1
            due = time.monotonic() + _PROGRESS_EVERY
            print(_outcome(result))
    # After a stop they keep their finished folds for the next run. Past the deadline they have only been rushed.
    if position.seconds_left <= 0:
        for identity in running:
            client.cancel(workspace, identity, "the run's time was up")
    _write_log(position, inherited)


def _next(position: Position, moves: list[Move], running: list[Move]) -> Move | None:
    """The first that there is still time for. Rather than leave the cores idle, the quickest."""
    seconds = policy.seconds_free(position, running)
    for move in moves:
        if move.name in position.playbook.requested or policy.fits(position, move, seconds):
            return move
    return None if running else min(moves, key=lambda move: policy.seconds_for(position, move), default=None)


def _may_hand_over(position: Position, finished: int) -> bool:
    """Against the clock, the last experiments train on while autopilot reviews this round and plans the next."""
    is_own_plan = position.playbook.round == position.round
    return is_own_plan and finished > 0 and _ANOTHER_ROUND < position.seconds_left < math.inf


def _moves(position: Position) -> list[Move]:
    """What the plan names, in its order. A plan by someone else may name none of autopilot's moves."""
    if position.round == 0:
        # Whether the other tables help decides the features of most moves that follow.
        tables = [] if "Aggregates" in position.barred else [position.side_tables]
        first = [move for move in (BASELINE, *tables) if move and move.name not in position.tried]
        return first or policy.choose(position)[:1]
    named: list[str] = []
    with suppress(OSError):
        named = re.findall(r"\*\*(\w+)\*\*", decode((position.folder / "plan.md").read_bytes()))
    left = {move.name: move for move in policy.open_moves(position, []) if move.settings is None}
    left |= {name: move for name, move in position.playbook.saved.items() if name not in position.done}
    planned = [left[name] for name in dict.fromkeys(named) if name in left]
    own = (row for row in position.rows if row.round == position.round and not is_imported(row))
    has_begun = any(row.status in ("scored", "queued") for row in own)
    return planned or ([] if has_begun else policy.choose(position))


def _start(position: Position, move: Move, *, may_be_cut: bool) -> str:
    text = source.written(sized(move, position.shape), position.shape)
    rows = (row for row in reversed(position.current_rows()) if row.name == move.parent and not is_imported(row))
    parent = next((row.id for row in rows if row.status not in ("cancelled", "rejected")), None)
    left, needed = position.seconds_left, 1.4 * policy.seconds_for(position, move)
    budget = max(_LEAST_BUDGET, _SHARE * left, min(needed, _MOST_SHARE * left)) if client.deadline() else None
    advice = position.advice.get(move.name)
    case = advice.cases[0] if advice and advice.score > 0 else None
    cut_short = may_be_cut and move.name not in position.playbook.requested and not move.has("stacks_well")
    # These decide how later moves are made, and so must run to their end.
    cut_short &= move != position.side_tables and not outside_rows.is_trial(position, move)
    path = _saved(position, move, text)
    return client.start(
        position.workspace, path, name=move.name, parent=parent, case=case, budget=budget, cut_short=cut_short,
        added_rows=outside_rows.are_wanted(position, move), author="autopilot", lean=move.name == BASELINE.name,
    )  # fmt: skip


def _saved(position: Position, move: Move, text: str) -> Path:
    """Under the move's name, unless someone else's file has that name."""
    for number in count():
        path = position.workspace.src / f"{move.name}{f'.{number}' if number else ''}.py"
        if not path.exists() or path.read_bytes() == text.encode():
            break
    statefile.write_text(path, text)
    return path


def _outcome(row: Summary) -> str:
    if row.status == "scored":
        return f"{row.id:<28}{figure(row.cv, row.se)}  in {duration(row.seconds or 0)}"
    return f"{row.id:<28}{row.status}" + (f": {one_line(row.error)}" if row.error else "")


def _write_log(position: Position, inherited: list[str]) -> None:
    rows = [row for row in position.current_rows() if row.round == position.round or row.id in inherited]
    lines = [f"- {' '.join(_outcome(row).split())}\n  {row.hypothesis}" for row in rows if not is_imported(row)]
    text = f"# Development log of round {position.round}\n\n" + "\n".join(lines or ["Nothing was run."]) + "\n"
    statefile.write_text(position.folder / "dev_log.md", text)
