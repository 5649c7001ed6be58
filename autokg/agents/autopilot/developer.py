"""Autopilot as the developer: runs the plan's moves as experiments."""

import math
import re
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from autokg.agents.autopilot import added_rows, networks, policy, recall, source
from autokg.agents.autopilot.moves import BASELINE, FIRST_FORECASTS, ON_A_SAMPLE, sized
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState, is_imported
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import decode, duration, figure, one_line
from autokg.experiments.record import Summary
from autokg.referee import client, entry

# An experiment's usual and largest share of the time that is left. One good fit beats two rushed ones.
_SHARE, _MOST_SHARE = 0.35, 0.7
_NETWORK_SHARE = 0.92
# A baseline's share, where it only stands in until a network has been fine-tuned.
_STAND_IN_SHARE = 0.05
_LEAST_BUDGET = 5
_PROGRESS_EVERY = 10
# With less time left than this, another round is not worth its overhead.
_ANOTHER_ROUND = 6


def run(state: RunState) -> None:
    workspace, moves = state.workspace, recall.available(state, _moves(state))
    state.playbook.add(moves)
    # Experiments that an earlier call left running.
    running = {state.tried[move.name].id: move for move in state.pending}
    inherited, first, finished = list(running), moves[:1], 0
    # With one extra experiment queued, no core idles during another's last fold or early-stopping run.
    most = 1 + math.ceil(state.cores / state.folds)
    began = time.monotonic()
    due = began + _PROGRESS_EVERY

    def may_go_on() -> bool:
        return state.seconds_left > 0 and not workspace.kill.exists()

    def keep_waiting() -> bool:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + max(_PROGRESS_EVERY, (time.monotonic() - began) / 5)
            oldest = next(iter(running))
            print(f"{oldest}: {client.progress(workspace, oldest)}")
        return may_go_on()

    while may_go_on() and (moves or running):
        while len(running) < most and (move := next_move(state, moves, list(running.values()))):
            moves.remove(move)
            running[start(state, move, may_be_cut=move not in first)] = move
        if not finished:
            # Only now, since it may have to load the data, and the first entry must not wait for that.
            networks.fetch(state)
        if not moves and _may_hand_over(state, finished):
            break
        if result := client.wait(workspace, running, keep_waiting):
            del running[result.id]
            finished += 1
            due = time.monotonic() + _PROGRESS_EVERY
            print(_outcome(result))
            if result.name == ON_A_SAMPLE.name:
                # The loop would enter it only after the baseline.
                with suppress(UserError):
                    entry.settle(workspace)
    # After a stop, experiments keep their finished folds for the next run. Past the deadline those folds are rushed.
    if state.seconds_left <= 0:
        for identity in running:
            client.cancel(workspace, identity, "the run's time was up")
    _write_log(state, inherited)


def next_move(state: RunState, moves: list[Move], running: list[Move]) -> Move | None:
    """The first move that fits in the time left or, rather than leave the cores idle, the quickest."""
    seconds = policy.seconds_free(state, running)
    for move in moves:
        if move.name in state.playbook.requested or policy.fits(state, move, seconds):
            return move
    return None if running else min(moves, key=lambda move: policy.seconds_for(state, move), default=None)


def _may_hand_over(state: RunState, finished: int) -> bool:
    """Whether to end the call, so that the last experiments train on during the review and the next plan."""
    is_own_plan = state.playbook.round == state.round
    return is_own_plan and finished > 0 and _ANOTHER_ROUND < state.seconds_left < math.inf


def _moves(state: RunState) -> list[Move]:
    """The moves that the plan names, in its order. Someone else's plan may name none."""
    if state.round == 0:
        opening: list[Move | None]
        if state.profile.series:
            # These take seconds, and usually beat trees that see no history.
            opening = [*(move for move in FIRST_FORECASTS if not move.parts & state.excluded), state.baseline]
        else:
            opening = [ON_A_SAMPLE] if ON_A_SAMPLE in state.suited else []
            # Whether the other tables help decides the features of most moves that follow.
            opening += [state.baseline, None if "Aggregates" in state.excluded else state.side_tables]
        first = [move for move in opening if move and move.name not in state.tried]
        return first or policy.choose(state)[:1]
    named: list[str] = []
    with suppress(OSError):
        named = re.findall(r"\*\*(\w+)\*\*", decode((state.folder / "plan.md").read_bytes()))
    left = {move.name: move for move in policy.open_moves(state, []) if move.settings is None}
    left |= {name: move for name, move in state.playbook.saved.items() if name not in state.done}
    planned = [left[name] for name in dict.fromkeys(named) if name in left]
    own = (row for row in state.rows if row.round == state.round and not is_imported(row))
    has_begun = any(row.status in ("scored", "queued") for row in own)
    return planned or ([] if has_begun else policy.choose(state))


def start(state: RunState, move: Move, *, may_be_cut: bool) -> str:
    rows = (row for row in reversed(state.current_rows()) if row.name == move.parent and not is_imported(row))
    parent = next((row.id for row in rows if row.status not in ("cancelled", "rejected")), None)
    budget = _budget(state, move)
    cut_short = may_be_cut and move.name not in state.playbook.requested and not move.has("stacks_well")
    cut_short &= not move.seconds
    # These decide how later moves are made, and so must run to their end.
    cut_short &= move != state.side_tables and not added_rows.is_trial(state, move)
    if recall.is_code(move.name):
        return recall.start(state, move, budget, cut_short=cut_short)
    path = _saved(state, move, source.written(sized(move, state.profile), state.profile))
    case = recall.case_of(state, move)
    return client.start(
        state.workspace, path, name=move.name, parent=parent, case=case, budget=budget, cut_short=cut_short,
        added_rows=added_rows.are_wanted(state, move), author="autopilot", lean=move.name == BASELINE.name,
    )  # fmt: skip


def _budget(state: RunState, move: Move) -> float | None:
    left = state.seconds_left
    if move.seconds:
        return min(move.seconds, _NETWORK_SHARE * left)
    if not client.deadline():
        return None
    if move == state.baseline and networks.will_fine_tune(state):
        return max(_LEAST_BUDGET, _STAND_IN_SHARE * left)
    return max(_LEAST_BUDGET, _SHARE * left, min(1.4 * policy.seconds_for(state, move), _MOST_SHARE * left))


def _saved(state: RunState, move: Move, text: str) -> Path:
    """Writes src/<move>.py, with a number in the name if a different file is there."""
    for number in count():
        path = state.workspace.new_src / f"{move.name}{f'.{number}' if number else ''}.py"
        if not path.exists() or path.read_bytes() == text.encode():
            break
    statefile.write_text(path, text)
    return path


def _outcome(row: Summary) -> str:
    if row.status == "scored":
        return f"{row.id:<27} {figure(row.cv, row.se)}  in {duration(row.seconds or 0)}"
    return f"{row.id:<27} {row.status}" + (f": {one_line(row.error)}" if row.error else "")


def _write_log(state: RunState, inherited: list[str]) -> None:
    rows = [row for row in state.current_rows() if row.round == state.round or row.id in inherited]
    lines = [f"- {' '.join(_outcome(row).split())}\n  {row.hypothesis}" for row in rows if not is_imported(row)]
    text = f"# Development log of round {state.round}\n\n" + "\n".join(lines or ["Nothing was run."]) + "\n"
    statefile.write_text(state.folder / "dev_log.md", text)
