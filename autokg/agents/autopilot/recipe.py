"""A move, which is the recipe of one experiment, and the task profile that decides which moves apply."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from autokg.agents.autopilot import countries
from autokg.base.statefile import Json
from autokg.base.text import decode
from autokg.contest.competition import Competition
from autokg.toolkit.registry import PARTS, Trait, having

# Boosters grow a tree for each class in every round, and a forest keeps each class's share in every leaf.
_MANY_CLASSES = 150
_NOTABLE_REPEATS, _NOTABLE_SHIFT = 0.004, 0.1


class TaskProfile:
    def __init__(self, competition: Competition, exploration: Json | None = None, overview: Path | None = None) -> None:
        types, explored = list(competition.columns.values()), exploration or {}
        self.repeats = explored.get("repeated", 0) > _NOTABLE_REPEATS
        self.shifted = any(column["shift"] > _NOTABLE_SHIFT for column in explored.get("columns", []))
        self.rows = competition.train_rows
        # Whether predictions are not numbers or classes and, if so, the layout whose moves can make them.
        self.opaque = competition.traits.form == "opaque"
        self.layout = competition.task_file.layout if competition.kind == "opaque" and competition.task_file else None
        self.numbers = types.count("number")
        self.categories = types.count("category") + types.count("code")
        self.dates = "date" in types
        self.images = types.count("file") > len(competition.media)
        self.signals = bool(competition.media)
        self.positions = competition.layout == "positions"
        self.free_text = "text" in types
        self.text = self.free_text or "list" in types
        self.mostly_text = self.free_text and len(types) - types.count("text") <= 3
        # Short phrases are typed as categories.
        self.pairs_of_texts = (
            types.count("text") > 1 or 1 < len(types) == types.count("text") + types.count("category") < 6
        )
        self.mostly_categories = self.categories >= 3 and self.categories > 2 * self.numbers and not self.dates
        self.mostly_categories &= not self.positions
        self.mixed = len(types) > types.count("text") + types.count("list")
        self.regression = competition.kind == "regression"
        self.ordinal = competition.scoring.ordinal
        self.classes = not self.regression and not self.ordinal and not self.opaque
        self.many_classes = self.classes and len(competition.classes) > _MANY_CLASSES
        self.macro_metric = competition.scoring.macro
        self.median_metric = competition.scoring.family == "median_ae"
        self.needs_calibration = competition.scoring.needs == "probabilities" and not competition.scoring.order_only
        self.series = self.regression and competition.validation.scheme == "time"
        # Forecasters need all test rows at once, and an evaluation API sends them in batches.
        self.series &= not competition.evaluation_api
        self.lagged_labels = self.regression and bool(competition.lag_files)
        self.forecast = self.series and self.dates
        self.country = None
        if self.forecast and overview and overview.is_file():
            self.country = countries.named_in(decode(overview.read_bytes()), competition.columns)
        # A holdout that was taken for a network's sake leaves the other models time to refit on all rows.
        self.refits = competition.validation.folds == 1 and "folds" in competition.set_by_agents
        self.table = not self.mostly_text and not self.positions


@dataclass
class Move:
    name: str
    hypothesis: str
    # The toolkit's estimator or whole experiment, and its arguments after `task`.
    model: str
    arguments: dict[str, Any] = field(default_factory=dict)
    # Toolkit calls as source: the label-free features, the model's pipeline steps, and the wrappers around it.
    features: tuple[str, ...] = ("TableFeatures(task)",)
    steps: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()
    parent: str | None = None
    # Moves of a family compete to be the one that is refined and tuned. By default a move starts its own.
    family: str = ""
    # The expected gain to the blend, where a good model of a new kind has 1. At 0 the move runs only on request.
    gain: float = 0.5
    # Run time relative to the baseline's, and the core seconds per row to compute its features the first time.
    cost: float = 1.0
    setup: float = 0.0
    # The size of the sample that it trains on. By default it takes all rows.
    rows: int | None = None
    # A tuning trial's hyperparameters.
    settings: dict[str, Any] | None = None
    # The run time of a move that fills the time that it is given, whatever the baseline took.
    seconds: float | None = None
    # Whether it is a final refinement, on which no later move builds.
    is_final: bool = False
    suits: Callable[[TaskProfile], bool] = field(default=lambda profile: profile.table, compare=False)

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
