"""Which moves come next."""

import math
import random
import re
from dataclasses import replace
from typing import Any

from autokg.agents.autopilot.moves import BASELINE, KNOBS, MOVES, SPOKEN, TAILORED, Move, Shape
from autokg.agents.autopilot.position import Position

_MOVES_A_ROUND = 5
_VARIATIONS_OF_A_MOVE = 6
# How much advice it takes to overturn the table's order, which holds experience too.
_HEAD_START = 0.7
_REFUSAL = re.compile(r"\b(?:no|not|don.?t|never|avoid|skip|stop|without|instead of)\b", re.IGNORECASE)


def choose(position: Position) -> list[Move]:
    """What the user asked for, then the untried moves that fit in the time, then variations of those that paid off."""
    asked = {model for comment in position.comments if not comment["read"] for model in wishes(comment["text"])[0]}
    moves = sorted(open_moves(position), key=lambda move: move.model not in asked)
    chosen: list[Move] = []
    seconds = position.seconds_left
    for move in moves:
        # Models cut themselves short when time is up, so half of the estimate is enough to be worth a start.
        if len(chosen) < _MOVES_A_ROUND and seconds > _estimate(position, move) / 2:
            chosen.append(move)
            seconds -= _estimate(position, move)
    return chosen or sorted(moves, key=lambda move: _estimate(position, move))[:1]


def open_moves(position: Position) -> list[Move]:
    """Every move that is left, the most promising first."""
    refused: set[str] = set()
    for comment in position.comments:
        wanted, unwanted = wishes(comment["text"])
        refused = (refused - wanted) | unwanted
    shape = Shape(position.competition)
    table = [move for move in MOVES if move.suits(shape) and move.model not in refused]
    moves = [*table, *_variations(position, table)]

    def promise(place: int) -> float:
        """With no advice, this keeps the table's order."""
        if moves[place] in (BASELINE, *TAILORED):
            return math.inf
        advice = position.advice.get(moves[place].name)
        return _HEAD_START / (place + 1) + (advice.score if advice else 0)

    in_order = (moves[place] for place in sorted(range(len(moves)), key=promise, reverse=True))
    return [move for move in in_order if move.name not in position.tried]


def wishes(comment: str) -> tuple[set[str], set[str]]:
    """The models that a comment asks for, and those that it rules out."""
    wanted: set[str] = set()
    unwanted: set[str] = set()
    for clause in re.split(r"(?i)[.;\n]|\bbut\b|(?:,|\band) (?=try|use|more)", comment):
        before, *after = _REFUSAL.split(clause, maxsplit=1)
        for found, text in ((wanted, before), (unwanted, "".join(after))):
            found.update(model for model, words in SPOKEN.items() if re.search(rf"(?i)\b(?:{words})\b", text))
    return wanted - unwanted, unwanted


def _variations(position: Position, table: list[Move]) -> list[Move]:
    """Of moves that lead or are in the blend, in proportion to their weight, and those that have won elsewhere."""
    weights = position.entry["weights"] if position.entry else {}
    sign = position.competition.scoring.sign
    leaders = sorted(position.scored.values(), key=lambda row: -sign * row["cv"])[:2]
    found = []
    for move in table:
        family = [row for name, row in position.scored.items() if re.fullmatch(rf"{move.name}(_\d+)?", name)]
        worth = sum(weights.get(row["id"], 0) + 0.2 * (row in leaders) for row in family)
        drawn = [move.arguments]
        for number in range(1, _VARIATIONS_OF_A_MOVE + 1) if move.model in KNOBS else []:
            name = f"{move.name}_{number}"
            arguments = _drawn(move.arguments, KNOBS[move.model], random.Random(f"{move.name} {number}"))
            has_won = name in position.advice and position.advice[name].score > 0
            if arguments not in drawn and (worth >= 0.05 or has_won):
                hypothesis = f"Other settings of {move.name} may suit this data better."
                varied = replace(move, name=name, hypothesis=hypothesis, arguments=arguments, cost=1.5 * move.cost)
                found.append((worth / number, replace(varied, parent=move.name)))
            drawn.append(arguments)
    return [move for _, move in sorted(found, key=lambda item: -item[0])]


def _drawn(arguments: dict[str, Any], knobs: dict[str, Any], dice: random.Random) -> dict[str, Any]:
    return arguments | {
        name: _drawn(arguments.get(name, {}), values, dice) if isinstance(values, dict) else dice.choice(values)
        for name, values in knobs.items()
    }


def _estimate(position: Position, move: Move) -> float:
    """Seconds: from its parent where it is a variation, and else from the baseline."""
    if move.name[-1].isdigit() and (parent := position.scored.get(move.parent or "")):
        return 1.5 * parent["seconds"]
    return move.cost * position.scored[BASELINE.name]["seconds"] if BASELINE.name in position.scored else 0
