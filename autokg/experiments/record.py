"""An experiment's record: what was requested, and how it ended. Its fields are those of result.json."""

import math
import re
from dataclasses import Field, asdict, dataclass, field, fields
from functools import cache
from types import UnionType
from typing import Any, Literal, Self, TypedDict, Union, get_args, get_origin

from autokg.base.statefile import Json
from autokg.base.workspace import TAG
from autokg.runtime.spec import Method

# An experiment of a task that only the host can score ends as `unscored`.
Status = Literal["queued", "scored", "unscored", "failed", "cancelled", "rejected"]
# How it passed its audit. Imported predictions, and stacks on them, are unverified. A puzzle's score is exact.
Verdict = Literal["replayed", "partial", "trusted", "unverified", "exact"]
# How the error begins where the referee pruned an experiment.
CUT_SHORT = "cut short"
# Begins the name in a filler's id, so that the name of an agent's file never means a filler.
FILLER_PREFIX = "auto-"
_TAGGED = re.compile(f"--({TAG})$")


class Score(TypedDict):
    """None stands where the metric is undefined."""

    cv: float | None
    se: float | None
    fold_scores: list[float | None]
    # The score with each block of rows left out in turn, from which paired standard errors are computed.
    left_out: list[float | None]


@dataclass(kw_only=True)
class Summary:
    """The fields that the ledger indexes, so that listing thousands of experiments reads one file."""

    id: str
    name: str = ""
    status: Status = "queued"
    round: int | None = None
    parent: str | None = None
    hypothesis: str | None = None
    cv: float | None = None
    se: float | None = None
    # Over its parent, signed so that higher is better.
    gain: float | None = None
    gain_se: float | None = None
    seconds: float | None = None
    core_seconds: float | None = None
    # `Competition.hash` when it ran.
    hash: str | None = None
    stage: str | None = None
    error: str | None = None
    finished: str | None = None
    # None while its score is provisional.
    audit: Verdict | None = None
    smoke: bool | None = None
    # Whether autopilot ran it on idle cores. It then belongs to no round.
    filler: bool | None = None
    # The base experiments that it read through `task.oof`.
    stacked_on: list[str] | None = None

    @property
    def number(self) -> int:
        return number_of(self.id)

    @property
    def score(self) -> float:
        """`cv`, for an experiment that is known to be scored."""
        assert self.cv is not None, f"{self.id} has no score"
        return self.cv

    @property
    def was_cut_short(self) -> bool:
        return self.status == "cancelled" and (self.error or "").startswith(CUT_SHORT)

    def is_scored_on(self, task_hash: str) -> bool:
        return self.status == "scored" and self.hash == task_hash

    def has_predictions_for(self, task_hash: str) -> bool:
        return self.status in ("scored", "unscored") and self.hash == task_hash

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """A value of the wrong type counts as missing, so that a tampered file breaks no reader before its audit."""
        types = _json_types(fields(cls))
        return cls(**{name: value for name, value in stored.items() if name in types and _fits(value, types[name])})

    def as_json(self) -> Json:
        return dict(vars(self))


@dataclass(kw_only=True)
class Record(Summary):
    # The request. `client.start` explains the options.
    queued: str | None = None
    author: str | None = None
    case: str | None = None
    time_limit: float | None = None
    budget: float | None = None
    deadline: float | None = None
    cut_short: bool = False
    priority: int = 0
    gpu: bool | None = None
    lean: bool = False
    on_kaggle: bool = False
    test_predictions: Method = "mean"
    imported: bool = False
    warnings: list[str] = field(default_factory=list)
    # What was frozen with it: the digest of its code, its modules' paths, and its outside tables.
    source: str | None = None
    modules: list[str] = field(default_factory=list)
    added_tables: list[Json] = field(default_factory=list)

    # The result. First, what `toolkit.needs` read from its source: requirements beyond autokg's own, and hub names.
    packages: list[str] = field(default_factory=list)
    pretrained: list[str] = field(default_factory=list)
    fold_scores: list[float | None] | None = None
    left_out: list[float | None] | None = None
    # The mean of the metric's smooth surrogate.
    loss: float | None = None
    # Whether its time budget seems to have held it back.
    rushed: bool = False
    fold: int | None = None
    traceback: str | None = None
    # The score that the audit took back.
    claimed_cv: float | None = None
    seal: dict[str, str | None] | None = None

    # Keys that this release does not know. They are written back as they came.
    unknown: Json = field(default_factory=dict)

    @property
    def is_trusted(self) -> bool:
        """Autopilot's experiments use only the toolkit, so they are not replayed."""
        return self.author == "autopilot"

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        known = _json_types(fields(cls))
        return super().from_json({**stored, "unknown": {key: stored[key] for key in stored if key not in known}})

    def as_json(self) -> Json:
        content = asdict(self)
        return {**content.pop("unknown"), **content}


def number_of(identity: str) -> int:
    return int(identity.partition("-")[0])


def name_of(identity: str) -> str:
    return _TAGGED.sub("", identity.partition("-")[2])


def clone_of(identity: str) -> str:
    """The tag of the git clone that ran it, which is empty for the original."""
    return found[1] if (found := _TAGGED.search(identity)) else ""


def _fits(value: Any, types: tuple[Any, ...]) -> bool:
    kind = type(value)
    return math.isfinite(value) and float in types if kind is float else kind in types or value in types


@cache
def _json_types(declared: tuple[Field[Any], ...]) -> dict[str, tuple[Any, ...]]:
    """For each field, the types or the literal values that it may have."""

    def flat(kind: Any) -> tuple[Any, ...]:
        if get_origin(kind) in (Union, UnionType):
            return tuple(one for part in get_args(kind) for one in flat(part))
        if get_origin(kind) is Literal:
            return get_args(kind)
        return (int, float) if kind is float else (get_origin(kind) or kind,)

    return {one.name: flat(one.type) for one in declared}
