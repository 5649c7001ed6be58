"""competition.json: everything that was understood about the task."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Annotated, Literal

from autokg.base import schema, statefile
from autokg.base.errors import UserError
from autokg.base.schema import POSITIVE
from autokg.base.workspace import Workspace
from autokg.contest import metrics
from autokg.contest.kinds import KINDS, Kind
from autokg.contest.metrics import Metric, Needs

ColumnType = Literal["number", "category", "code", "date", "text", "list", "file"]
Direction = Literal["maximize", "minimize"]


@dataclass
class Files:
    """Paths under data/raw. `train` and `test` may be folders of images."""

    train: str
    # None where the sample submission is the only list of the test rows.
    test: str | None = None
    sample: str | None = None
    # A table of the targets, where they are kept apart from the inputs.
    labels: str | None = None


@dataclass
class Format:
    """The header of a submission."""

    # None where rows are matched by their order.
    id_header: str | None
    # One for each target or, with `per_class`, one for each class in the order of `Competition.classes`.
    headers: list[str]
    per_class: bool
    # All of them, in the file's order.
    order: list[str]


@dataclass
class Validation:
    scheme: Literal["stratified", "grouped", "time", "file"] = "stratified"
    folds: Annotated[int, POSITIVE] = 5
    repeats: Annotated[int, POSITIVE] = 1
    column: str | None = None
    # Grouped: the group is the part of the column before this text.
    before: str | None = None
    # Grouped by a date: each group is this many days. By time: each fold looks this far ahead, in days for a date.
    span: float | None = None
    seed: int = 0
    # The digest of the folds, where a file gives them. The scheme is `file` unless they keep groups or time's order.
    file: str | None = None


@dataclass
class MetricFile:
    """What the trial of a custom metric found. Its frozen text is `Overrides.metric_source`."""

    digest: str
    higher_is_better: bool
    needs: Needs
    k: int
    # The train columns that its solution gets beside the id and the targets.
    columns: list[str]
    like: str | None = None


@dataclass
class Change:
    """A change of the data, targets, metric or folds."""

    round: int
    # `user`, or an agent's role.
    by: str
    what: str
    reason: str
    # The task's `hash` and `scale` until then.
    hash: str
    scale: str


@dataclass
class Overrides:
    """What the user said, which beats what is inferred."""

    targets: list[str] = field(default_factory=list)
    id_column: str | None = None
    metric: str | None = None
    kind: Kind | None = None
    train: str | None = None
    test: str | None = None
    sample: str | None = None
    group: str | None = None
    time: str | None = None
    stratified: bool = False
    folds: int | None = None
    seed: int | None = None
    types: dict[str, ColumnType] = field(default_factory=dict)
    metric_source: str | None = None
    direction: Direction | None = None
    # The name of its frozen copy in data/folds.
    fold_file: str | None = None


@dataclass
class Competition:
    name: str
    kind: Kind
    id_column: str
    targets: list[str]
    # Spelled as in the data. For several yes-or-no targets, the spellings of no and yes.
    classes: list[str]
    metric: str
    files: Files
    submission: Format
    validation: Validation
    # The inputs. The id is among them only where it says something, as a date or a file name does.
    columns: dict[str, ColumnType]
    train_only: dict[str, ColumnType]
    date_formats: dict[str, str]
    train_rows: int
    test_rows: int
    data_hash: str
    # Why each thing was inferred, and what deserves a second look.
    evidence: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    overrides: Overrides = field(default_factory=Overrides)
    # Who scores submissions: `kind` names the host, and the rest is that host's own.
    host: dict[str, str] | None = None
    metric_file: MetricFile | None = None
    changes: list[Change] = field(default_factory=list)
    # The overrides that an agent set. The others are the user's, which no agent may change.
    set_by_agents: list[str] = field(default_factory=list)

    @property
    def scoring(self) -> Metric:
        if own := self.metric_file:
            return metrics.custom(self.metric, self.kind, own.needs, own.higher_is_better, own.k, own.like)
        return metrics.named(self.metric)

    @property
    def direction(self) -> str:
        return "maximize" if self.scoring.higher_is_better else "minimize"

    @property
    def width(self) -> int:
        """How many columns a prediction has."""
        return len(self.classes if KINDS[self.kind].column_per_class else self.targets)

    @property
    def hash(self) -> str:
        """Covers the data, the folds and the metric. Only results with equal hashes are compared."""
        folds = {name: value for name, value in asdict(self.validation).items() if value is not None}
        # jq and editors may write 60.0 as 60.
        folds |= {"span": float(folds["span"])} if "span" in folds else {}
        parts = [self.data_hash, self.kind, self.targets, self.classes, self._metric_in_full(), folds]
        return _digest(parts)

    @property
    def scale(self) -> str:
        """Covers what a submission is scored on, whatever the folds."""
        return _digest([self.data_hash, self.kind, self.targets, self.classes, self._metric_in_full()])

    def _metric_in_full(self) -> object:
        """A file is the same metric under any name."""
        return asdict(self.metric_file) if self.metric_file else self.metric

    def as_json(self) -> statefile.Json:
        return {**asdict(self), "direction": self.direction}

    def save(self, workspace: Workspace) -> None:
        """The copies tell a task that autokg was told from one that was edited into competition.json."""
        for path in (workspace.tasks / f"{self.hash}.json", workspace.tasks / "current.json", workspace.competition):
            statefile.write(path, self.as_json())

    @classmethod
    def load(cls, workspace: Workspace) -> "Competition":
        content = schema.read_edited(workspace.competition)
        # It is written for readers. The direction that counts is the metric's own.
        content.pop("direction", None)
        try:
            return schema.convert(cls, content, "")
        except UserError as error:
            raise UserError(f"{workspace.competition}: {error.cause}", error.remedy) from None


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
