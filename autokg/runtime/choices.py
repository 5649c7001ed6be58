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
    # The id that `task.oof` found for each id, number or name.
    stacked: dict[str, str] = field(default_factory=dict)
    # Where `fit` and `predict` are apart, the above are those of `fit`, and these of each call of `predict`.
    calls: dict[str, "Choices"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.calls = {part: Choices(**one) if isinstance(one, dict) else one for part, one in self.calls.items()}

    @classmethod
    def of(cls, recorded: dict[str, Any] | None) -> "Choices | None":
        """From one fold's entry in choices.json."""
        if not recorded:
            return None
        # Older records have only the call for the real test rows, among their conditions.
        older = {"real": one} if (one := recorded.get("conditions", {}).get("predict")) else {}
        return cls(**{"calls": older, **{name: value for name, value in recorded.items() if name != "conditions"}})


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
