"""The records that go into the memory and come out of it."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from cbr.text import digest

Outcome = Literal["success", "partial", "failure", "untested"]
Scope = Literal["competition", "similar", "general"]

_WORTH: dict[Outcome, float] = {"success": 1.0, "partial": 0.5, "untested": 0.4, "failure": 0.0}
# A case's own result weighs as much as this many reuses.
_OWN_WEIGHT = 2


@dataclass
class Problem:
    competition: str
    data_hash: str
    kind: str
    # How many input columns there are of each type.
    column_types: dict[str, int]
    rows: int
    metric: str
    higher_is_better: bool
    validation: str
    # Tells apart scores of the same data and metric on other folds or targets.
    folds: str = ""

    @classmethod
    def of(cls, competition: Mapping[str, Any]) -> "Problem":
        """From the content of a competition.json."""
        validation = {name: value for name, value in competition["validation"].items() if name != "file" or value}
        judged = [validation, competition.get("targets"), *filter(None, [competition.get("metric_file")])]
        return cls(
            competition["name"],
            competition["data_hash"],
            competition["kind"],
            dict(Counter(competition["columns"].values())),
            competition["train_rows"],
            competition["metric"],
            competition["direction"] == "maximize",
            competition["validation"]["scheme"],
            digest(json.dumps(judged, sort_keys=True)),
        )

    @classmethod
    def from_signature(cls, signature: str) -> "Problem":
        try:
            return cls(**json.loads(signature))
        except TypeError:
            raise ValueError("a problem's signature is incomplete") from None

    @property
    def signature(self) -> str:
        """Scores are compared only where this is equal."""
        return json.dumps(asdict(self), sort_keys=True)


@dataclass
class Experiment:
    """A finished experiment, as it is offered to the gates."""

    # Unique to the workspace and the experiment. Offering one key twice stores one case.
    key: str
    # As the reviewer's notes name it, such as 0007-linear.
    id: str
    name: str
    source: str
    # Why it did not run. None where it did.
    error: str | None = None
    score: float | None = None
    # Over its parent, signed so that more is better. None where there was nothing to compare it with.
    gain: float | None = None
    gain_se: float | None = None
    seconds: float | None = None
    # The source's docstring, unless given.
    hypothesis: str | None = None
    # The id of the case that it was adapted from, which is credited with this outcome.
    adapted_from: str | None = None
    # Where it stands now, which spares a later `place` the writing of its case once more.
    placing: "Placing | None" = None


@dataclass
class Placing:
    """Where an experiment stands in its own competition. This changes as others are run."""

    # From 0 for the worst score to 1 for the best.
    standing: float
    # Its weight in the entry's blend.
    share: float = 0.0


@dataclass
class Solution:
    name: str
    model: str
    techniques: list[str]
    features: list[str]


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
    """What the gates made of an experiment."""

    experiment: str
    competition: str
    # Its case's id, whether or not one was stored.
    id: str
    outcome: Outcome
    verdicts: list[Verdict]
    # One that failed only by not improving is stored too, as evidence against its move.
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
    # How each experiment that reused it turned out, by the digest of that experiment's key.
    reuse: dict[str, Outcome] = field(default_factory=dict)

    @property
    def description(self) -> str:
        """What is embedded and searched."""
        parts = [self.solution.name, self.solution.model, *self.solution.techniques, *self.solution.features]
        return "\n".join([", ".join(parts), self.hypothesis, self.lesson])

    @property
    def is_example(self) -> bool:
        """A case that lost on its own is still worth showing where the blend has a use for it."""
        return self.outcome != "failure" or (self.figures.share or 0) > 0

    @property
    def merit(self) -> float:
        """From 0 to 1: how it did among its own competition's experiments. No raw score enters."""
        if self.figures.standing is None:
            return _WORTH[self.outcome]
        # The root, because a tenth of a blend already shows a real use.
        return 0.5 * self.figures.standing + 0.5 * min(1.0, math.sqrt(2 * max(0.0, self.figures.share or 0)))

    @property
    def quality(self) -> float:
        """From 0 to 1: its own result at first, and more and more how its reuse has turned out."""
        own = (_WORTH[self.outcome] + 2 * self.merit) / 3
        reuses = [_WORTH[outcome] for outcome in self.reuse.values() if outcome != "untested"]
        return (_OWN_WEIGHT * own + sum(reuses)) / (_OWN_WEIGHT + len(reuses))


@dataclass
class Match:
    case: Case
    code: str
    scope: Scope
    similarity: float


@dataclass
class Advice:
    """How the experiments of one name did on similar tasks."""

    name: str
    # Above 0 where it tended to win, and below where it tended to lose. A name with no evidence belongs at 0.
    score: float
    # The sum of the competitions' weights: 1 is worth one identical task.
    evidence: float
    # The best case of each competition, the most similar first.
    cases: list[str]


def case_id(key: str) -> str:
    return digest(key)
