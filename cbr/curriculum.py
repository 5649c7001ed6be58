"""Which of several competitions to enter next."""

import math
from collections.abc import Sequence

from cbr.cases import Problem
from cbr.likeness import similarity

_HARDER_KIND = {"multiclass": 0.5, "multilabel": 1.0}
_HARDER_COLUMN = {"date": 0.5, "list": 0.5, "text": 1.0, "file": 2.0}
# What ten times the data costs, in similarity. Small, so that ease only settles what experience leaves open.
_PRICE_OF_DIFFICULTY = 0.03


def next_problem(
    waiting: Sequence[Problem], successes: Sequence[Problem] = (), failures: Sequence[Problem] = ()
) -> int:
    """An index into `waiting`: the easiest at first, and then the most like a success and least like a failure."""

    def promise(at: int) -> float:
        won, lost = (max((similarity(waiting[at], one) for one in past), default=0) for past in (successes, failures))
        return won - lost - _PRICE_OF_DIFFICULTY * difficulty(waiting[at])

    return max(range(len(waiting)), key=promise)


def difficulty(problem: Problem) -> float:
    """The orders of magnitude of its cells, and more for whatever a plain table model does not handle."""
    cells = max(1, problem.rows * sum(problem.column_types.values()))
    columns = sum(_HARDER_COLUMN.get(name, 0) for name, count in problem.column_types.items() if count)
    return math.log10(cells) + columns + _HARDER_KIND.get(problem.kind, 0) + 0.5 * (problem.validation != "stratified")
