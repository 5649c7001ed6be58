"""What a move is, and the shape of task that decides which moves suit."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any

from autokg.contest.competition import Competition
from autokg.toolkit.registry import PARTS, Trait, having


class Shape:
    def __init__(self, competition: Competition) -> None:
        types = list(competition.columns.values())
        self.rows = competition.train_rows
        self.numbers = types.count("number")
        self.categories = types.count("category") + types.count("code")
        self.dates = "date" in types
        self.images = "file" in types
        self.prose = "text" in types
        self.text = self.prose or "list" in types
        self.mostly_text = self.prose and len(types) - types.count("text") <= 3
        self.mostly_categories = self.categories >= 3 and self.categories > 2 * self.numbers and not self.dates
        self.mixed = len(types) > types.count("text") + types.count("list")
        self.regression = competition.kind == "regression"
        self.ordinal = competition.scoring.ordinal
        self.classes = not self.regression and not self.ordinal
        self.rare_classes_count = competition.scoring.macro
        self.probabilities_count = competition.scoring.needs == "probabilities" and not competition.scoring.order_only
        self.forecast = self.regression and self.dates and competition.validation.scheme == "time"
        self.table = not self.mostly_text


@dataclass
class Move:
    name: str
    hypothesis: str
    # The toolkit's estimator, and its arguments after `task`.
    model: str
    arguments: dict[str, Any] = field(default_factory=dict)
    # Label-free steps, the steps that see labels or belong with the model, and what is then put around `model`.
    features: tuple[str, ...] = ("TableFeatures(task)",)
    steps: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()
    parent: str | None = None
    # Moves of a family compete to be the one that is refined and tuned. By default a move founds its own.
    family: str = ""
    # What it is expected to add to the entry, where a good model of a new kind adds 1. At 0 it runs only on request.
    gain: float = 0.5
    # Its time, where the baseline's is 1, and the core seconds for each row that the first use of its features takes.
    cost: float = 1.0
    setup: float = 0.0
    # For a trial of tuning, the settings that were suggested.
    settings: dict[str, Any] | None = None
    # Whether it only polishes its parent, so that nothing should build on it.
    is_final: bool = False
    suits: Callable[[Shape], bool] = field(default=lambda shape: shape.table, compare=False)

    def __post_init__(self) -> None:
        self.family = self.family or self.name

    @property
    def parts(self) -> set[str]:
        """The names of the toolkit's parts that it uses. A trial of tuning counts as Tuned."""
        named = {part for step in (*self.features, *self.steps, *self.wrappers) for part in parts_in(step)}
        return named | {self.model} | (set() if self.settings is None else {"Tuned"})

    def has(self, trait: Trait) -> bool:
        """Whether any of its parts has the trait."""
        return bool(self.parts & having(trait))


@cache
def parts_in(step: str) -> set[str]:
    """The toolkit's parts that a step's source calls. A damaged step has none, and fails when it is run."""
    with suppress(SyntaxError, ValueError):
        calls = (node.func for node in ast.walk(ast.parse(step)) if isinstance(node, ast.Call))
        return {ast.unparse(call).removeprefix("tk.") for call in calls} & PARTS.keys()
    return set()


def uninstalled() -> set[str]:
    return {name for name, part in PARTS.items() if part.library and find_spec(part.library) is None}
