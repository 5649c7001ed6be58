"""The case base's records."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from cbr.text import digest

Outcome = Literal["success", "partial", "failure", "untested"]
Scope = Literal["competition", "similar", "general"]
# `other` is an imported case, one of someone's git clone, or one that the first release stored.
Origin = Literal["own", "starter", "other"]

_OUTCOME_VALUE: dict[Outcome, float] = {"success": 1.0, "partial": 0.5, "untested": 0.4, "failure": 0.0}
# A case's own result is a prior worth this many reuses.
_OWN_WEIGHT = 2


@dataclass
class Problem:
    competition: str
    data_hash: str
    kind: str
    # The number of input columns of each type.
    column_types: dict[str, int]
    rows: int
    metric: str
    higher_is_better: bool
    validation: str
    # A digest of the folds, targets and metric file.
    folds: str = ""

    @classmethod
    def of(cls, competition: Mapping[str, Any]) -> "Problem":
        """Build one from the content of a competition.json."""
        validation = {name: value for name, value in competition["validation"].items() if name != "file" or value}
        # Keys that later releases added count only where they are set, so that earlier cases still match.
        own = competition.get("metric_file") or {}
        own = {name: value for name, value in own.items() if name != "has_train_names" or value}
        scoring = [validation, competition.get("targets"), *filter(None, [own])]
        return cls(
            competition["name"],
            competition["data_hash"],
            competition["kind"],
            dict(Counter(competition["columns"].values())),
            competition["train_rows"],
            competition["metric"],
            competition["direction"] == "maximize",
            competition["validation"]["scheme"],
            digest(json.dumps(scoring, sort_keys=True)),
        )

    @classmethod
    def from_signature(cls, signature: str) -> "Problem":
        try:
            return cls(**json.loads(signature))
        except TypeError:
            raise ValueError("a problem's signature is incomplete") from None

    @property
    def signature(self) -> str:
        """The problem's identity. Scores are comparable only where it is equal."""
        return json.dumps(asdict(self), sort_keys=True)


@dataclass
class Experiment:
    """A finished experiment, as the retention gates receive it."""

    # Unique to the workspace and the experiment. Offering one key twice stores one case.
    key: str
    # As the reviewer's notes name it, such as 0007-linear.
    id: str
    name: str
    source: str
    # The error, or None if it ran.
    error: str | None = None
    score: float | None = None
    # The gain over its parent, signed so that higher is better. None if there is nothing to compare with.
    gain: float | None = None
    gain_se: float | None = None
    seconds: float | None = None
    # The source's docstring, unless given.
    hypothesis: str | None = None
    # The id of the case that it was adapted from, which is credited with this outcome.
    adapted_from: str | None = None
    # Its current placing, which saves a later `place` from rewriting the case.
    placing: "Placing | None" = None
    # The code that it imports from its workspace, by path.
    modules: dict[str, str] = field(default_factory=dict)
    # The settings that a search found while it ran.
    tuned: dict[str, Any] = field(default_factory=dict)
    author: str | None = None
    # The experiments whose predictions it read.
    builds_on: list[str] = field(default_factory=list)
    # Whether it ran in a workspace of this user's. Only such code is ever offered to be run.
    is_own: bool = False
    context: "Context | None" = None


@dataclass
class Context:
    """What a competition adds to its cases, beyond the problem that identifies it."""

    # Such as `many missing values`.
    traits: list[str] = field(default_factory=list)
    task_file: str | None = None
    # The names of its columns and files. A case keeps only those that its code mentions.
    columns: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


@dataclass
class Placing:
    """An experiment's rank and blend weight in its own competition. Both change as more experiments run."""

    # The normalised rank: 0 for the worst score, 1 for the best.
    standing: float
    # Its weight in the entry's blend.
    share: float = 0.0


@dataclass
class Solution:
    name: str
    model: str
    techniques: list[str]
    features: list[str]
    # The literal arguments of each model and step, and what tuning found.
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Uncommon packages, and pretrained models.
    libraries: list[str] = field(default_factory=list)
    # Its own functions and classes.
    definitions: list[str] = field(default_factory=list)


@dataclass
class Figures:
    score: float
    gain: float | None
    gain_se: float | None
    seconds: float | None
    standing: float | None = None
    share: float | None = None


@dataclass
class Verdict:
    gate: str
    passed: bool
    reason: str


@dataclass
class Decision:
    """The retention gates' verdicts on an experiment."""

    experiment: str
    competition: str
    # Its case's id, whether or not one was stored.
    id: str
    outcome: Outcome
    verdicts: list[Verdict]
    # An experiment that only failed to improve is stored too, as a negative example.
    stored: bool

    @property
    def kept(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


@dataclass
class Case:
    id: str
    experiment: str
    created: str
    problem: Problem
    solution: Solution
    figures: Figures
    outcome: Outcome
    hypothesis: str
    lesson: str
    verdicts: list[Verdict]
    code_digest: str
    adapted_from: str | None = None
    # The outcome of each experiment that reused it, by the digest of that experiment's key.
    reuse: dict[str, Outcome] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    task_file: str | None = None
    traits: list[str] = field(default_factory=list)
    author: str | None = None
    # The columns, files and experiments that tie its code to its competition. None where that was not looked at.
    bound_to: list[str] | None = None

    @property
    def program_digest(self) -> str:
        """Of its code and its modules."""
        return (
            digest(json.dumps([self.code_digest, sorted(self.modules.items())])) if self.modules else self.code_digest
        )

    @property
    def description(self) -> str:
        """The text that is embedded and searched."""
        solution = self.solution
        parts = [solution.name, solution.model, *solution.techniques, *solution.features]
        parts += [*solution.libraries, *solution.definitions, *self.traits]
        return "\n".join([", ".join(parts), self.hypothesis, self.lesson])

    @property
    def is_example(self) -> bool:
        """Whether it may be retrieved. A case that lost to its parent still may, if it has weight in the blend."""
        return self.outcome != "failure" or (self.figures.share or 0) > 0

    @property
    def merit(self) -> float:
        """From 0 to 1, by rank and blend weight within its competition. Raw scores are not used."""
        if self.figures.standing is None:
            return _OUTCOME_VALUE[self.outcome]
        # A square root, because a blend weight of 10% is already significant.
        return 0.5 * self.figures.standing + 0.5 * min(1.0, math.sqrt(2 * max(0.0, self.figures.share or 0)))

    @property
    def quality(self) -> float:
        """From 0 to 1: the mean outcome of its reuses, shrunk towards its own result."""
        own = (_OUTCOME_VALUE[self.outcome] + 2 * self.merit) / 3
        reuses = [_OUTCOME_VALUE[outcome] for outcome in self.reuse.values() if outcome != "untested"]
        return (_OWN_WEIGHT * own + sum(reuses)) / (_OWN_WEIGHT + len(reuses))


@dataclass
class Match:
    case: Case
    code: str
    scope: Scope
    similarity: float


@dataclass
class Winner:
    """A case that had weight in the entry of a similar task."""

    case: Case
    code: str
    # From 0 to 1: its quality, times how alike the tasks and the traits of their data are.
    promise: float
    # Whether its code may be run here: it ran in the user's own workspace, and is bound to nothing there.
    is_runnable: bool


@dataclass
class Advice:
    """How the experiments of one name did on similar tasks."""

    name: str
    # Positive if it tended to win, negative if it tended to lose, and 0 with no evidence.
    score: float
    # The sum of the competitions' weights: 1 is worth one identical task.
    evidence: float
    # The best case of each competition, the most similar first.
    cases: list[str]


def case_id(key: str) -> str:
    return digest(key)
