"""What a fold decided by the clock, or took over from another fold. With these, a later run can repeat it exactly."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass
class Choices:
    """The choices made during one call of `fit_predict`, `fit` or `predict`."""

    # The calls of `task.has_time`, counted from 0, that were answered with no.
    refusals: list[int] = field(default_factory=list)
    # What `task.once` gave, by name.
    values: dict[str, Any] = field(default_factory=dict)


@dataclass
class Conditions:
    """What a fold was given, and what it used."""

    threads: int = 1
    seconds: float = 600
    memory: int = 0
    # None in records of the first release.
    gpu: bool | None = None
    # Where `fit` and `predict` are separate: the time left for `predict`, and why the model was not saved.
    predict_seconds: float | None = None
    unsaved: str | None = None
    # What the cached work that it took over from an earlier experiment took then.
    seconds_saved: float = 0
    # The seconds that the fold took, and the rows and seconds with which it predicted the test and validation rows.
    took: float | None = None
    predicted: list[list[float]] = field(default_factory=list)


@dataclass
class FoldChoices(Choices):
    """One fold's entry in choices.json."""

    # The id that `task.oof` found for each id, number or name.
    stacked: dict[str, str] = field(default_factory=dict)
    # The choices of each call of `predict`.
    calls: dict[str, Choices] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "FoldChoices | None":
        def known(kind: Any, content: dict[str, Any]) -> Any:
            return kind(**{one.name: content[one.name] for one in fields(kind) if one.name in content})

        if not stored:
            return None
        calls = {part: known(Choices, one) for part, one in stored["calls"].items()}
        return known(cls, {**stored, "calls": calls, "conditions": known(Conditions, stored["conditions"])})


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
