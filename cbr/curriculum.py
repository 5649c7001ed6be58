"""Curriculum ordering: which of several competitions to enter next."""

import math
from collections.abc import Sequence

from cbr.cases import Problem
from cbr.likeness import similarity

_KIND_PENALTY = {"multiclass": 0.5, "multilabel": 1.0}
_COLUMN_PENALTY = {"date": 0.5, "list": 0.5, "text": 1.0, "file": 2.0}
# The similarity that ten times the data costs. It is small, so that difficulty only breaks near-ties.
_DIFFICULTY_PENALTY = 0.03


def next_problem(
    waiting: Sequence[Problem], successes: Sequence[Problem] = (), failures: Sequence[Problem] = ()
) -> int:
    """An index into `waiting`: the easiest at first, and then the most like a success and least like a failure."""

    def priority(at: int) -> float:
        won, lost = (max((similarity(waiting[at], one) for one in past), default=0) for past in (successes, failures))
        return won - lost - _DIFFICULTY_PENALTY * difficulty(waiting[at])

    return max(range(len(waiting)), key=priority)


def difficulty(problem: Problem) -> float:
    """log10 of the number of cells, plus penalties for what a plain tabular model does not handle."""
    cells = max(1, problem.rows * sum(problem.column_types.values()))
    columns = sum(_COLUMN_PENALTY.get(name, 0) for name, count in problem.column_types.items() if count)
    return math.log10(cells) + columns + _KIND_PENALTY.get(problem.kind, 0) + 0.5 * (problem.validation != "stratified")
