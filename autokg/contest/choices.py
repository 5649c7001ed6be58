"""What a fold decided by the clock, or took over from another fold. With these, a later run can repeat it exactly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Choices:
    # The calls of `task.has_time`, counted from 0, that were answered with no.
    refusals: list[int] = field(default_factory=list)
    # What `task.once` gave, by name.
    values: dict[str, Any] = field(default_factory=dict)


class Recorder:
    """Makes a fold's choices and notes them or, given those of an earlier run, repeats them."""

    def __init__(self, earlier: Choices | None) -> None:
        self.choices = earlier or Choices()
        self._repeats = earlier is not None
        self._calls = 0
        self.is_finding = False

    def answer(self, has_time: bool) -> bool:
        # A repeat skips the finding, and so must not count its calls.
        if self.is_finding:
            return has_time
        self._calls += 1
        if self._repeats:
            return self._calls - 1 not in self.choices.refusals
        if not has_time:
            self.choices.refusals.append(self._calls - 1)
        return has_time

    def value(self, name: str, find: Callable[[], Any]) -> Any:
        if name not in self.choices.values:
            before, self.is_finding = self.is_finding, True
            try:
                self.choices.values[name] = find()
            finally:
                self.is_finding = before
        return self.choices.values[name]
