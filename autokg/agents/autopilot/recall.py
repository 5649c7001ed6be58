"""What autopilot takes from the winners of similar tasks: settings for its trials, and code to run as it is."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cbr
from autokg.agents.autopilot import added_rows, directives, refinements
from autokg.agents.autopilot.recipe import Move, parts_in
from autokg.base import statefile
from autokg.base.text import one_line
from autokg.memory import RECALLED
from autokg.referee import client
from autokg.toolkit import search
from autokg.toolkit.registry import PARTS

if TYPE_CHECKING:
    from autokg.agents.autopilot.state import RunState

# Unlike autopilot's own, this author's experiments are replayed by the audit.
AUTHOR = "memory"
_RECALLED = re.compile(rf"{RECALLED}(\w+)_[0-9a-f]{{6}}")
# They take the place of the random trials with which a search starts.
_WARM_TRIALS = 4
# A trial's gain is multiplied by 1 + this times the promise of its settings.
_WARM_GAIN = 2.0
# The gain of code with a promise of 1. A model wrote it because the usual moves lacked something.
_CODE_GAIN = 10.0
_LEAST_PROMISE, _MOST_PROGRAMS = 0.12, 12
# Recalled code may ignore `task.seconds_left`, so it fails at this many times its estimate.
_OVERRUN, _LEAST_LIMIT = 20, 600


def applied(state: "RunState", moves: list[Move], chosen: list[Move]) -> list[Move]:
    """The moves, with remembered settings in their tuning trials, and then a move for each program worth a try."""
    if not state.winners:
        return moves
    earlier = [*chosen, *state.pending, *state.finished]
    warmed = [_warmed(state, move, earlier) if move.settings == {} else move for move in moves]
    return warmed + [_as_move(state, name, winner) for name, winner in _programs(state).items()]


def available(state: "RunState", moves: list[Move]) -> list[Move]:
    """Without the recalled code that has been forgotten or ruled out since it was planned."""
    return [move for move in moves if not is_code(move.name) or move.name in _programs(state)]


def is_code(name: str) -> bool:
    """Whether the move or experiment of this name runs remembered code."""
    return bool(_RECALLED.fullmatch(name))


def case_of(state: "RunState", move: Move) -> str | None:
    """The case that the move comes from or, failing that, one that speaks for it."""
    if is_code(move.name):
        return winner.case.id if (winner := _programs(state).get(move.name)) else None
    origin = (winner for winner in state.winners if move.settings and _settings(winner, move.model) == move.settings)
    if winner := next(origin, None):
        return winner.case.id
    advice = state.advice.get(move.name)
    return advice.cases[0] if advice and advice.score > 0 else None


def start(state: "RunState", move: Move, budget: float | None, *, cut_short: bool) -> str:
    """Writes the code and its modules to a folder of their own in src/, and queues it."""
    winner = _programs(state)[move.name]
    path = state.workspace.new_src / move.name / f"{move.name}.py"
    for name, text in {**winner.case.modules, path.name: winner.code}.items():
        # A file that is there is the same, or one that the user has edited.
        if not (path.parent / name).exists():
            statefile.write_text(path.parent / name, text)
    limit = max(_LEAST_LIMIT, _OVERRUN * _seconds(state, winner.case))
    return client.start(
        state.workspace, path, name=move.name, case=winner.case.id, budget=budget, cut_short=cut_short, author=AUTHOR,
        time_limit=limit, added_rows=added_rows.are_wanted(state, move),
    )  # fmt: skip


def _warmed(state: "RunState", trial: Move, earlier: list[Move]) -> Move:
    """The trial with the most promising settings that its family has not tried, from each competition in turn."""
    tried = [move.settings for move in earlier if move.family == trial.family and move.settings]
    if len(tried) >= _WARM_TRIALS:
        return trial
    offered = [(winner, settings) for winner in state.winners if (settings := _settings(winner, trial.model))]
    sources = [winner.case.problem.data_hash for winner, settings in offered if settings in tried]
    # Many winners are plain moves, whose arguments are tried anyway.
    plain = [
        move.arguments for move in state.playbook.moves.values() if move.model == trial.model and not move.settings
    ]
    untried = (
        (winner, settings)
        for winner, settings in offered
        if settings not in tried and all(search.applied(arguments, settings) != arguments for arguments in plain)
    )
    if not (best := min(untried, key=lambda pair: sources.count(pair[0].case.problem.data_hash), default=None)):
        return trial
    winner, settings = best
    hypothesis = f"Settings that won on a similar task may suit {trial.parent} too."
    trial = replace(trial, hypothesis=hypothesis, gain=trial.gain * (1 + _WARM_GAIN * winner.promise))
    return refinements.with_settings(trial, settings)


def _settings(winner: cbr.Winner, model: str) -> search.Settings:
    """A winner's values for the model's search space, if it set most of them.

    They may come from an archive and are written into code, so nothing gets through but numbers and listed choices.
    """
    given = winner.case.solution.settings.get(model)
    if not given or model not in PARTS:
        return {}
    space = PARTS[model].space
    given = search.restored(space, given)
    found = {name: _within(values, given[name]) for name, values in space.items() if name in given}
    found = {name: value for name, value in found.items() if value is not None}
    return found if 2 * len(found) > len(space) else {}


def _within(values: list[Any] | tuple[float, float], value: object) -> Any:
    if isinstance(values, list):
        return next((choice for choice in values if choice == value), None)
    if not isinstance(value, int | float) or isinstance(value, bool):
        return None
    low, high = values
    clipped = min(max(value, low), high)
    return round(clipped) if isinstance(low, int) and isinstance(high, int) else float(clipped)


def _programs(state: "RunState") -> dict[str, cbr.Winner]:
    """By move name. A program that has won in several competitions counts once."""
    if state.profile.opaque:
        return {}
    programs: dict[str, cbr.Winner] = {}
    for winner in state.winners:
        case = winner.case
        is_novel = winner.is_runnable and case.author != "autopilot" and winner.promise >= _LEAST_PROMISE
        is_wanted = is_novel and len(programs) < _MOST_PROGRAMS and _suits(state, winner)
        if is_wanted and not any(name.endswith(case.program_digest[:6]) for name in programs):
            first_name = _RECALLED.sub(r"\1", case.solution.name)
            word = re.sub(r"\W+", "_", first_name, flags=re.ASCII)[:30] or "code"
            programs[f"{RECALLED}{word}_{case.program_digest[:6]}"] = winner
    return programs


def _suits(state: "RunState", winner: cbr.Winner) -> bool:
    """Whether the code can predict this kind of target, and uses nothing that is missing or ruled out."""
    case, sources = winner.case, [winner.code, *winner.case.modules.values()]
    parts = {part for source in sources for part in parts_in(source)}
    adapts = "fit_and_predict" in parts or any("task.kind" in source for source in sources)
    if case.problem.kind != state.competition.kind and not adapts:
        return False
    # By its words too, since it may use a library without the toolkit.
    described = directives.of(", ".join([*case.solution.techniques, *case.solution.libraries]))[0]
    return not parts & state.excluded and not described & directives.refused(state.comments)


def _as_move(state: "RunState", name: str, winner: cbr.Winner) -> Move:
    case, cost = winner.case, 1.0
    if state.baseline and state.baseline.name in state.scored:
        with suppress(ZeroDivisionError):
            cost = max(0.1, _seconds(state, case) * state.baseline.cost / state.seconds_of(state.baseline))
    # A plan's moves are its words in bold.
    idea, origin = (one_line(text).replace("*", "") for text in (case.hypothesis, case.problem.competition))
    hypothesis = f"{idea} This code had {case.figures.share:.0%} of the entry in {origin}.".lstrip()
    return Move(name, hypothesis, name, features=(), gain=_CODE_GAIN * winner.promise, cost=cost, is_final=True)


def _seconds(state: "RunState", case: cbr.Case) -> float:
    """Its run time then, scaled to this table's rows and columns."""
    rows = state.competition.train_rows / max(1, case.problem.rows)
    columns = max(1, len(state.competition.columns)) / max(1, sum(case.problem.column_types.values()))
    return max(0, case.figures.seconds or 0) * rows * math.sqrt(columns)
