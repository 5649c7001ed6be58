"""competition.json: the task's files, columns, targets, metric and validation scheme."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from autokg.base import schema, statefile
from autokg.base.errors import UserError
from autokg.base.schema import POSITIVE
from autokg.base.workspace import Workspace, suffix_of
from autokg.contest import metrics
from autokg.contest.evaluation_api import OUTPUT, EvaluationApi
from autokg.contest.kinds import KINDS, Kind, KindInfo, TableKind
from autokg.contest.metrics import Metric, Needs

ColumnType = Literal["number", "category", "code", "date", "text", "list", "file"]
TimeUnit = Literal["serial", "days", "seconds", "milliseconds", "microseconds", "nanoseconds"]
# What a flag can say of a column: its type, how its dates are written, or whether it is an input.
ColumnSetting = Literal[ColumnType, "dmy", "mdy", TimeUnit, "dropped", "kept"]
Direction = Literal["maximize", "minimize"]


@dataclass
class Files:
    """Paths under data/raw. `train` and `test` may be folders of images. A task file's are in its items folder."""

    train: str
    # None where the sample submission is the only list of the test rows.
    test: str | None = None
    sample: str | None = None
    # A separate table of the targets, if the train table does not hold them.
    labels: str | None = None
    # Where `train` holds the test rows too: the target, which is empty in those.
    split_by: str | None = None


@dataclass
class Format:
    """The columns of a submission."""

    # None where rows are matched by their order.
    id_header: str | None
    # One for each target or, with `per_class`, one for each class in the order of `Competition.classes`.
    headers: list[str]
    per_class: bool
    # Every header, the id's included, in the file's order.
    order: list[str]
    # The headers that repeat a column of the test table, each with that column.
    copied: dict[str, str] = field(default_factory=dict)
    # Where neither the test table nor a sample has ids, the number of the first row.
    first_id: int = 0
    has_header_row: bool = True


@dataclass
class Weighting:
    """How much each row counts in the metric."""

    column: str
    # The weight of some of the column's values, where any other has 1. Empty where it holds the weights themselves.
    values: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        """As --weight spells it."""
        pairs = ",".join(f"{value}:{weight:g}" for value, weight in self.values.items())
        return f"{self.column}={pairs}" if pairs else self.column


@dataclass
class Validation:
    scheme: Literal["stratified", "grouped", "time", "file", "none"] = "stratified"
    # Outside forward folds, 1 is a single holdout.
    folds: Annotated[int, POSITIVE] = 5
    repeats: Annotated[int, POSITIVE] = 1
    column: str | None = None
    # Grouped: the group is the part of the column before this text.
    before: str | None = None
    # Grouped by a date: the days in each group. By time: each fold's forecast horizon, in days for a date.
    span: float | None = None
    seed: int = 0
    # The digest of a fold file. The scheme is then `file`, unless its folds are grouped or in time order.
    file: str | None = None


@dataclass
class MetricFile:
    """A custom metric's measured properties. Its source is `Overrides.metric_source`."""

    digest: str
    higher_is_better: bool
    needs: Needs
    k: int
    # The train columns that its solution gets beside the id and the targets.
    columns: list[str]
    like: str | None = None
    # Whether its solution has the targets as the train table names them, in place of the submission's columns.
    has_train_names: bool = False


@dataclass
class CutTable:
    """A shared table of which each fold sees only some rows."""

    name: str
    column: str
    by: Literal["key", "time"]
    # How far the table reaches past the first test item's time. None where it ends before that.
    overhang: float | None = None


@dataclass
class TaskFile:
    """A frozen task file, and what its trials found."""

    name: str
    digest: str
    source: str
    # The name of the file that the host wants.
    submission: str
    # The layout for which autokg wrote it. None where a person or a model did.
    layout: str | None
    file_columns: list[str]
    cut: list[CutTable]
    time: str | None
    # The submission's columns of numbers, and whether it must have the sample's rows.
    numeric: list[str] = field(default_factory=list)
    has_fixed_rows: bool = False


@dataclass
class Change:
    """A change of the data, targets, metric or folds."""

    round: int
    # `user`, or an agent's role.
    by: str
    what: str
    reason: str
    # The task's `hash` and `scoring_hash` before the change.
    hash: str
    scale: str


@dataclass
class Overrides:
    """Settings from the user or an agent, which take precedence over inference."""

    targets: list[str] = field(default_factory=list)
    id_column: str | None = None
    metric: str | None = None
    kind: TableKind | None = None
    train: str | None = None
    test: str | None = None
    sample: str | None = None
    group: str | None = None
    time: str | None = None
    stratified: bool = False
    folds: int | None = None
    seed: int | None = None
    types: dict[str, ColumnSetting] = field(default_factory=dict)
    metric_source: str | None = None
    direction: Direction | None = None
    # The name of the fold file's frozen copy in data/folds.
    fold_file: str | None = None
    task_name: str | None = None
    task_source: str | None = None
    positive: str | None = None
    weight: str | None = None


@dataclass
class Competition:
    name: str
    kind: Kind
    id_column: str
    targets: list[str]
    # Spelled as in the data. Of two, the positive one is the second. For several yes-or-no targets, no and yes.
    classes: list[str]
    metric: str
    files: Files
    submission: Format
    validation: Validation
    # The features. The id is among them only if it is informative, as a date or a file name is.
    columns: dict[str, ColumnType]
    train_only: dict[str, ColumnType]
    date_formats: dict[str, str]
    train_rows: int
    test_rows: int
    data_hash: str
    # The reason for each inferred setting.
    evidence: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    overrides: Overrides = field(default_factory=Overrides)
    # Who scores submissions: `kind` names the host, and the rest is that host's own.
    host: dict[str, str] | None = None
    metric_file: MetricFile | None = None
    changes: list[Change] = field(default_factory=list)
    # The overrides that an agent set. The others are the user's, which no agent may change.
    set_by_agents: list[str] = field(default_factory=list)
    # The file columns that name no images: `audio` or `array`.
    media: dict[str, str] = field(default_factory=dict)
    task_file: TaskFile | None = None
    weight: Weighting | None = None
    # Columns of both tables that are no inputs, each with the reason.
    dropped: dict[str, str] = field(default_factory=dict)
    # Whether exactly one of several yes-or-no targets holds in each row, which makes them classes.
    is_one_hot: bool = False
    evaluation_api: EvaluationApi | None = None

    @property
    def traits(self) -> KindInfo:
        return KINDS[self.kind]

    @property
    def is_known(self) -> bool:
        """False until there is a task file, where the task could not be inferred."""
        return self.kind != "unknown"

    @property
    def submission_name(self) -> str:
        """The name of the file that the host wants. Until the task is known, the sample's suffix is the best guess."""
        if self.task_file:
            return self.task_file.submission
        return "submission" + (suffix_of(self.files.sample) if self.files.sample and not self.is_known else ".csv")

    @property
    def output_name(self) -> str:
        """The name of the file that an export leaves."""
        return OUTPUT if self.evaluation_api else self.submission_name

    @property
    def lag_files(self) -> list[str]:
        """The published copies of the evaluation API's lagged labels, which are often those of the last train rows."""
        return [name for table in self.evaluation_api.lags for name in table.files] if self.evaluation_api else []

    @property
    def layout(self) -> str:
        return (self.task_file and self.task_file.layout) or ""

    @property
    def is_scored_by_task_file(self) -> bool:
        """False where a known metric or a metric file scores the labels' predictions directly."""
        return bool(self.task_file and self.metric_file and not self.overrides.metric_source)

    def data_folder(self, raw: Path) -> Path:
        """Where the files lie that experiments read."""
        return items_folder(raw, self.data_hash) if self.task_file else raw

    @property
    def scoring(self) -> Metric:
        if own := self.metric_file:
            return metrics.custom(self.metric, self.kind, own.needs, own.higher_is_better, own.k, own.like)
        return metrics.named(self.metric) if self.traits.is_scored else metrics.traits(self.metric)

    @property
    def direction(self) -> str:
        return "maximize" if self.scoring.higher_is_better else "minimize"

    @property
    def width(self) -> int:
        """How many columns a prediction has."""
        if self.traits.form == "opaque":
            return 1
        return len(self.classes if self.traits.column_per_class else self.targets)

    @property
    def hash(self) -> str:
        """Covers the data, the folds and the metric. Only results with equal hashes are compared."""
        folds = {name: value for name, value in asdict(self.validation).items() if value is not None}
        # jq and editors may write 60.0 as 60.
        folds |= {"span": float(folds["span"])} if "span" in folds else {}
        # A result that could use a column must not outlast the decision to leave it out.
        return _digest([*self._scoring_parts(), folds, *sorted(self.dropped)])

    @property
    def scoring_hash(self) -> str:
        """Covers the data and the metric, but not the folds."""
        return _digest(self._scoring_parts())

    def _scoring_parts(self) -> list[object]:
        """A metric file is identified by its content, so renaming it keeps the results."""
        metric: object = self.metric
        if self.metric_file:
            metric = {name: value for name, value in asdict(self.metric_file).items() if name != "has_train_names"}
        more = [self.task_file.digest] if self.task_file else []
        more += [f"weighted by {self.weight}"] if self.weight else []
        # The formula of log loss has always scaled each row to sum to 1.
        more += ["one-hot"] if self.is_one_hot and self.metric != "log_loss" else []
        return [self.data_hash, self.kind, self.targets, self.classes, metric, *more]

    def as_json(self) -> statefile.Json:
        return {**asdict(self), "direction": self.direction}

    def save(self, workspace: Workspace) -> None:
        """Writes competition.json, and copies in .autokg/ against which a later edit by hand is detected."""
        for path in (workspace.tasks / f"{self.hash}.json", workspace.tasks / "current.json", workspace.competition):
            statefile.write(path, self.as_json())

    def is_saved(self, workspace: Workspace) -> bool:
        """Whether a command has set this task, and no edit by hand."""
        return statefile.read(workspace.tasks / "current.json", {}) == json.loads(json.dumps(self.as_json()))

    @classmethod
    def load(cls, workspace: Workspace) -> "Competition":
        content = schema.read_edited(workspace.competition)
        # Stored for readers only: the metric defines the direction.
        content.pop("direction", None)
        try:
            return schema.convert(cls, content, "")
        except UserError as error:
            raise UserError(f"{workspace.competition}: {error.cause}", error.remedy) from None


def items_folder(raw: Path, data_hash: str) -> Path:
    return raw.with_name(f"items-{data_hash[:8]}")


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
