"""Autopilot as the developer."""

import re
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from autokg.agents.autopilot import policy, source
from autokg.agents.autopilot.moves import BASELINE, Move, Shape
from autokg.agents.autopilot.position import Position
from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import decode, duration, figure, one_line
from autokg.referee import experiments, ledger

# With a second one waiting, no core idles while the first finishes its last fold.
_IN_FLIGHT = 2
# One experiment's most of the time that is left, unless it is the last.
_SHARE = 0.35
_PROGRESS_EVERY = 10


def play(position: Position) -> None:
    workspace, moves = position.workspace, _moves(position)
    # Those that an earlier call left behind.
    running = [row["id"] for row in position.rows if row["status"] == "queued" and row["round"] == position.round]
    due = time.monotonic() + _PROGRESS_EVERY

    def may_go_on() -> bool:
        return position.seconds_left > 0 and not workspace.kill.exists()

    def keep_waiting() -> bool:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + max(_PROGRESS_EVERY, (time.monotonic() - began) / 5)
            print(f"{running[0]}: {experiments.progress(workspace, running[0])}")
        return may_go_on()

    began = time.monotonic()
    while may_go_on() and (moves or running):
        while moves and len(running) < _IN_FLIGHT:
            running.append(_start(position, moves.pop(0), is_last=not moves))
        if result := experiments.wait(workspace, running, keep_waiting):
            running.remove(result["id"])
            due = time.monotonic() + _PROGRESS_EVERY
            print(_outcome(result))
    # After a stop they keep their finished folds for the next run. Past the deadline they have only been rushed.
    if position.seconds_left <= 0:
        for identity in running:
            experiments.cancel(workspace, identity, "the run's time was up")
    _write_log(position)


def _moves(position: Position) -> list[Move]:
    """What the plan names, in its order. A plan by someone else may name none of autopilot's moves."""
    if position.round == 0:
        return [BASELINE] if BASELINE.name not in position.tried else policy.choose(position)[:1]
    named: list[str] = []
    with suppress(OSError):
        named = re.findall(r"\*\*(\w+)\*\*", decode((position.folder / "plan.md").read_bytes()))
    left = {move.name: move for move in policy.open_moves(position)}
    planned = [left[name] for name in dict.fromkeys(named) if name in left]
    has_begun = any(row["round"] == position.round and row["status"] in ("scored", "queued") for row in position.rows)
    return planned or ([] if has_begun else policy.choose(position))


def _start(position: Position, move: Move, *, is_last: bool) -> str:
    text = source.written(move, Shape(position.competition))
    parent = next((row["id"] for row in reversed(ledger.rows(position.workspace)) if row["name"] == move.parent), None)
    share = 2 * _SHARE if is_last and position.round else _SHARE
    budget = share * position.seconds_left if experiments.deadline() else None
    advice = position.advice.get(move.name)
    case = advice.cases[0] if advice and advice.score > 0 else None
    path = _saved(position, move, text)
    return experiments.start(position.workspace, path, name=move.name, parent=parent, case=case, budget=budget)


def _saved(position: Position, move: Move, text: str) -> Path:
    """Under the move's name, unless someone else's file has that name."""
    for number in count():
        path = position.workspace.src / f"{move.name}{f'.{number}' if number else ''}.py"
        if not path.exists() or path.read_bytes() == text.encode():
            break
    statefile.write_text(path, text)
    return path


def _outcome(row: Json) -> str:
    if row["status"] == "scored":
        return f"{row['id']:<28}{figure(row['cv'], row['se'])}  in {duration(row['seconds'])}"
    return f"{row['id']:<28}{row['status']}" + (f": {one_line(row['error'])}" if row["error"] else "")


def _write_log(position: Position) -> None:
    rows = [row for row in ledger.rows(position.workspace) if row["round"] == position.round]
    lines = [f"- {' '.join(_outcome(row).split())}\n  {row['hypothesis']}" for row in rows]
    text = f"# Development log of round {position.round}\n\n" + "\n".join(lines or ["Nothing was run."]) + "\n"
    statefile.write_text(position.folder / "dev_log.md", text)
