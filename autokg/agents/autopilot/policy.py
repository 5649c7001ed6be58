"""Which moves come next: those with the most expected gain for each second."""

import math
from dataclasses import replace

from autokg.agents.autopilot import other_tables, outside_rows, refinements, tuning, wishes
from autokg.agents.autopilot.moves import BASELINE, MOVES
from autokg.agents.autopilot.position import Position
from autokg.agents.autopilot.recipe import Move

_MOVES_A_ROUND = 8
# The more time is left, the less a few seconds matter: this share of it, up to a limit, is added to every cost.
_SLACK, _MOST_SLACK = 0.06, 60
# Each move of the same model that has no result yet leaves this much of the next one's gain.
_CROWDING = 0.7
# What is left of a move's gain where its kind has earned no place in the entry, and what a whole entry would add.
_DOUBT, _TRUST = 0.15, 2.0
# Advice runs from about -0.3 to 0.5.
_MEMORY = 2.0
_ADDITIONS = {addition.name for addition in refinements.ADDITIONS}


def choose(position: Position) -> list[Move]:
    """What the user asked for, and then the best buys: a few more than will fit, in case some turn out quick."""
    chosen: list[Move] = []
    asked = wishes.asked(position.comments)
    seconds = seconds_free(position, position.under_way)
    while True:
        moves = sorted(open_moves(position, chosen), key=lambda move: -_worth(position, move, chosen))
        offered = [move for move in moves if move.gain]
        affordable = [move for move in offered if fits(position, move, seconds)]
        is_full = len(chosen) >= _MOVES_A_ROUND or seconds_free(position, chosen) < -position.seconds_left
        if requested := [move for move in moves if move.parts & asked]:
            chosen.append(_most_direct(requested, asked))
            asked -= chosen[-1].parts
        elif affordable and not is_full:
            chosen.append(affordable[0])
        else:
            chosen = chosen or sorted(offered, key=lambda move: seconds_for(position, move))[:1]
            break
    return [tuning.suggested(move, position.trials(move.family)) if move.settings == {} else move for move in chosen]


def seconds_free(position: Position, under_way: list[Move]) -> float:
    return position.seconds_left - 0.7 * sum(seconds_for(position, move) for move in under_way)


def fits(position: Position, move: Move, seconds: float) -> bool:
    """Models fit themselves into their time, so somewhat less than the estimate is enough to be worth a start."""
    return seconds > 0.6 * seconds_for(position, move)


def open_moves(position: Position, chosen: list[Move]) -> list[Move]:
    """Every move that could be made next: the table's, additions to the best trees, polish, and tuning."""
    shape, barred = position.shape, position.barred
    taken = position.done | {move.name for move in chosen}
    moves = [move for move in MOVES if move.suits(shape)]
    leaders = position.leaders
    moves = _with_more_data(position, moves)
    trees = next((move for move in leaders if move.has("boosted") and not move.wrappers), None)
    moves += refinements.additions(trees, shape) if trees else []
    for leader in leaders:
        moves += refinements.polishes(leader, shape)
        number = 1
        while f"{leader.family}_{number}" in taken:
            number += 1
        # Features that helped one library's trees should help another's.
        if trees and leader.has("boosted") and _has_more(trees, leader):
            leader = replace(leader, features=trees.features, steps=trees.steps)
        if trial := tuning.next_trial(leader, number):
            moves.append(replace(trial, gain=0) if len(position.judged) == 1 else trial)
    return [kept for move in moves if move.name not in taken and (kept := wishes.without(move, barred))]


def seconds_for(position: Position, move: Move) -> float:
    """From the nearest move that has run: its parent, one of its family or model, or else the first."""
    timed = position.timed
    if not timed:
        return move.cost
    like = max(timed, key=lambda one: (one.model == move.model, one.name == move.parent, one.family == move.family))
    is_set_up = any(one.features == move.features for one in timed)
    setup = 0 if is_set_up else move.setup * (position.competition.train_rows + position.competition.test_rows)
    return position.seconds_of(like) * move.cost / like.cost + setup


def _with_more_data(position: Position, moves: list[Move]) -> list[Move]:
    """Side tables that have helped the baseline go into every move. A forecast's line may not bear them, so there the
    best one only tries them.
    """
    tables = position.side_tables
    if tables and position.side_tables_help:
        plain = [one.name for one in moves if one is BASELINE or one.has("extrapolates")]
        moves = [one if one.name in plain else other_tables.with_tables(one, tables) for one in moves]
    best = next((one for one in position.leaders if one.has("extrapolates") and not one.has("pools_series")), None)
    if tables and tables.name in position.scored and best and "Aggregates" not in best.parts:
        again = replace(best, name=f"{tables.name}_forecast", parent=best.name, gain=4, settings=None)
        moves.append(other_tables.with_tables(replace(again, hypothesis=tables.hypothesis), tables))
    return [*moves, *filter(None, [tables, outside_rows.trial(position)])]


def _worth(position: Position, move: Move, chosen: list[Move]) -> float:
    """The table's gain, corrected by this run's results and by the case base, for each second."""
    gain = move.gain or 1e-6
    # A move is judged by its family and its parent's: more kindly if it founds one, or brings features for others too.
    parent = position.playbook.moves.get(move.parent or "", move)
    kin = [one for one in position.judged if one.family in (move.family, parent.family)]
    if kin and kin != [BASELINE]:
        trust = min(1.0, _DOUBT + _TRUST * sum(position.share_of(one) for one in kin))
        gain *= trust if move.family != move.name and move.name not in _ADDITIONS else trust**0.5
    gain *= _CROWDING ** sum(one.model == move.model for one in [*position.under_way, *chosen])
    if advice := position.advice.get(move.name):
        gain *= math.exp(_MEMORY * advice.score)
    return gain / (seconds_for(position, move) + min(_SLACK * max(position.seconds_left, 1), _MOST_SLACK))


def _has_more(trees: Move, other: Move) -> bool:
    return not other.wrappers and set(other.features) < set(trees.features)


def _most_direct(requested: list[Move], asked: set[str]) -> Move:
    """The best of those that do the most of what was asked. A model is asked for as the model, not as a helper."""
    return max(requested, key=lambda move: (len(move.parts & asked), move.model in asked, not move.is_final))
