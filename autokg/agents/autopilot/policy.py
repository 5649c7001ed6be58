"""Chooses the next moves, greedily by expected gain per second."""

import math
from dataclasses import replace

from autokg.agents.autopilot import added_rows, directives, networks, recall, refinements, side_tables
from autokg.agents.autopilot.moves import BASELINE
from autokg.agents.autopilot.recipe import Move
from autokg.agents.autopilot.state import RunState

_MOVES_A_ROUND = 8
# The more time is left, the less a few seconds matter: this share of it, up to a limit, is added to every cost.
_SLACK, _MOST_SLACK = 0.06, 60
# A move's gain is multiplied by this for each pending move of the same model.
_CROWDING = 0.7
# A move's gain is multiplied by _BASE_TRUST + _TRUST_PER_WEIGHT * its family's weight in the blend, up to 1.
_BASE_TRUST, _TRUST_PER_WEIGHT = 0.15, 2.0
# Advice runs from about -0.3 to 0.5.
_ADVICE_WEIGHT = 2.0
_ADDITIONS = {addition.name for addition in refinements.ADDITIONS}


def choose(state: RunState) -> list[Move]:
    """The requested moves, then the best by gain per second: a few more than will fit, in case some are quick."""
    chosen: list[Move] = []
    asked = directives.asked(state.comments)
    seconds = seconds_free(state, state.pending)
    while True:
        moves = sorted(open_moves(state, chosen), key=lambda move: -_gain_per_second(state, move, chosen))
        offered = [move for move in moves if move.gain]
        affordable = [move for move in offered if fits(state, move, seconds)]
        is_full = len(chosen) >= _MOVES_A_ROUND or seconds_free(state, chosen) < -state.seconds_left
        if requested := [move for move in moves if move.parts & asked]:
            chosen.append(_most_direct(requested, asked))
            asked -= chosen[-1].parts
        elif affordable and not is_full:
            chosen.append(affordable[0])
        else:
            chosen = chosen or sorted(offered, key=lambda move: seconds_for(state, move))[:1]
            break
    return [refinements.suggested(move, state.trials(move.family)) if move.settings == {} else move for move in chosen]


def seconds_free(state: RunState, pending: list[Move]) -> float:
    return state.seconds_left - 0.7 * sum(seconds_for(state, move) for move in pending)


def fits(state: RunState, move: Move, seconds: float) -> bool:
    """Whether the move is worth starting. Models adapt to their time limit, so less than the estimate will do."""
    return seconds > 0.6 * seconds_for(state, move)


def open_moves(state: RunState, chosen: list[Move]) -> list[Move]:
    """Every candidate: untried table moves, features for the best booster, final refinements and tuning trials."""
    profile, excluded = state.profile, state.excluded
    taken = state.done | {move.name for move in chosen}
    leaders = state.leaders
    moves = _with_more_data(state, state.suited) + networks.open_moves(state)
    trees = next((move for move in leaders if move.has("boosted") and not move.wrappers), None)
    moves += [one.to(trees, profile) for one in refinements.ADDITIONS if one.suits(profile)] if trees else []
    for leader in leaders:
        moves += refinements.final_refinements(leader, profile)
        number = 1
        while f"{leader.family}_{number}" in taken:
            number += 1
        # Features that helped one library's trees should help another's.
        if trees and leader.has("boosted") and not leader.wrappers and set(leader.features) < set(trees.features):
            leader = replace(leader, features=trees.features, steps=trees.steps)
        if trial := refinements.next_trial(leader, number):
            moves.append(replace(trial, gain=0) if len(state.finished) == 1 else trial)
    moves = recall.applied(state, moves, chosen)
    return [kept for move in moves if move.name not in taken and (kept := directives.without(move, excluded))]


def seconds_for(state: RunState, move: Move) -> float:
    """Estimated run time, scaled from the most similar scored move."""
    if move.seconds:
        return move.seconds
    paced = [one for one in state.scored_moves if not one.seconds]
    scored_moves = [one for one in paced if not one.rows] or paced
    is_set_up = any(one.features == move.features for one in scored_moves)
    setup = 0 if is_set_up else move.setup * (state.competition.train_rows + state.competition.test_rows)
    if not scored_moves:
        return move.cost + setup

    def likeness(one: Move) -> tuple[bool, ...]:
        # A trivial move's time is all overhead, and says little about a real model's.
        is_real = one.cost >= min(move.cost, BASELINE.cost)
        return one.model == move.model, one.name == move.parent, one.family == move.family, is_real

    like = max(scored_moves, key=likeness)
    return state.seconds_of(like) * move.cost / like.cost + setup


def _with_more_data(state: RunState, moves: list[Move]) -> list[Move]:
    """Adds helpful side tables to every move. They can destabilise a linear forecast, which gets one trial."""
    tables = state.side_tables
    if tables and state.side_tables_help:
        plain = [one.name for one in moves if one is BASELINE or one.has("extrapolates") or one.has("own_past")]
        moves = [one if one.name in plain else side_tables.with_tables(one, tables) for one in moves]
    best = next((one for one in state.leaders if one.has("extrapolates") and not one.has("pools_series")), None)
    if tables and tables.name in state.scored and best and "Aggregates" not in best.parts:
        again = replace(best, name=f"{tables.name}_forecast", parent=best.name, gain=4, settings=None)
        moves.append(side_tables.with_tables(replace(again, hypothesis=tables.hypothesis), tables))
    return [*moves, *filter(None, [tables, added_rows.trial(state)])]


def _gain_per_second(state: RunState, move: Move, chosen: list[Move]) -> float:
    """Expected gain per second: the prior gain, adjusted by this run's blend weights and by the case base."""
    gain = move.gain or 1e-6
    # The discount is milder for a move that starts a family, or adds features that other families can use.
    parent = state.playbook.moves.get(move.parent or "", move)
    relatives = [one for one in state.finished if one.family in (move.family, parent.family)]
    if relatives and relatives != [state.baseline]:
        trust = min(1.0, _BASE_TRUST + _TRUST_PER_WEIGHT * sum(state.blend_weight(one) for one in relatives))
        gain *= trust if move.family != move.name and move.name not in _ADDITIONS else trust**0.5
    gain *= _CROWDING ** sum(one.model == move.model for one in [*state.pending, *chosen])
    if advice := state.advice.get(move.name):
        gain *= math.exp(_ADVICE_WEIGHT * advice.score)
    return gain / (seconds_for(state, move) + min(_SLACK * max(state.seconds_left, 1), _MOST_SLACK))


def _most_direct(requested: list[Move], asked: set[str]) -> Move:
    """The best move that covers most of the request, preferably with a requested model as its main one."""
    return max(requested, key=lambda move: (len(move.parts & asked), move.model in asked, not move.is_final))
