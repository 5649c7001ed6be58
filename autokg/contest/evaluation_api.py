"""The terms of a competition that is entered through Kaggle's evaluation API, the package `kaggle_evaluation`."""

from dataclasses import dataclass, field
from pathlib import Path

PACKAGE = "kaggle_evaluation"
# What the gateway writes, and Kaggle scores.
OUTPUT = "submission.parquet"


@dataclass
class LagTable:
    """A table that comes with each batch, and holds the labels of an earlier time step."""

    # The published copies, under data/raw.
    files: list[str]
    # Each of its columns of labels, with the target that it holds.
    columns: dict[str, str]
    # How many time steps later a label arrives.
    lag: int
    # The columns that tell the rows of one time step apart.
    keys: list[str]
    # Its column for the time of the labelled rows, if it has one.
    labelled_at: str | None = None


@dataclass
class EvaluationApi:
    # The folder of data/raw that holds the package, and the inference server's module and class.
    folder: str
    module: str
    server: str
    # What `run_local_gateway` is given, as paths in `folder`.
    data_paths: list[str]
    # What the package imports, by the names on PyPI. Kaggle's image has these.
    packages: list[str] = field(default_factory=list)
    # The deadline for each batch but the first. None where the gateway does not say.
    seconds: float | None = None
    # The name that the gateway gives to a bare value. Where it has one, a single row is answered with its value.
    value_column: str | None = None
    # Whether a reply must hold the rows' ids. Newer gateways add them.
    wants_ids: bool = False
    # The columns by which batches go forward, the folds' time column first. Empty where their order means nothing.
    batch_by: list[str] = field(default_factory=list)
    lags: list[LagTable] = field(default_factory=list)

    @property
    def lag(self) -> int:
        """After how many time steps all labels of a row have arrived. 0 where none ever do."""
        return max((table.lag for table in self.lags), default=0)


def server_files(raw: Path) -> list[Path]:
    """Where there is one, the published test rows are only a mock-up: a few rows, and often copies or zeros."""
    return [path for depth in ("", "*/") for path in sorted(raw.glob(f"{depth}{PACKAGE}/*_server.py"))]
