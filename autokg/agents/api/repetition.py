"""Detects degenerate repetition, within one reply or across steps."""

import json

from autokg.agents.api.contract import Step

_SPAN = 4000
_LONGEST_PHRASE = 500


class RepeatedText:
    """Detects a stream that repeats one phrase."""

    def __init__(self) -> None:
        self._tail = ""

    def repeats(self, chunk: str) -> bool:
        """Add a chunk, and return whether the last few thousand characters are periodic."""
        self._tail = tail = (self._tail + chunk)[-_SPAN:]
        if len(tail) < _SPAN:
            return False
        period = tail.find(tail[:_LONGEST_PHRASE], 1, 2 * _LONGEST_PHRASE)
        return period > 0 and tail[period:] == tail[:-period]


class RepeatedSteps:
    """Counts consecutive steps that repeat an earlier step's calls and results."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self.depth = 0

    def add(self, step: Step) -> None:
        done = [[call.name, call.arguments, call.result] for call in step.calls]
        key = hash(json.dumps([done, step.remark], sort_keys=True))
        self.depth = self.depth + 1 if key in self._seen else 0
        self._seen.add(key)
