"""Notices a model that is going round in circles, within one reply or from step to step."""

import json

from autokg.agents.api.contract import Step

_SPAN = 4000
_LONGEST_PHRASE = 500


class Echo:
    """Listens to one stream."""

    def __init__(self) -> None:
        self._tail = ""

    def repeats(self, piece: str) -> bool:
        """Whether, with this piece, the last few thousand characters are one phrase over and over."""
        self._tail = tail = (self._tail + piece)[-_SPAN:]
        if len(tail) < _SPAN:
            return False
        period = tail.find(tail[:_LONGEST_PHRASE], 1, 2 * _LONGEST_PHRASE)
        return period > 0 and tail[period:] == tail[:-period]


class Rut:
    """Counts the steps in a row that did what an earlier one did, with the same result."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self.depth = 0

    def add(self, step: Step) -> None:
        done = [[call.name, call.arguments, call.result] for call in step.calls]
        mark = hash(json.dumps([done, step.remark], sort_keys=True))
        self.depth = self.depth + 1 if mark in self._seen else 0
        self._seen.add(mark)
