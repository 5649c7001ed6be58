"""The specification of one fold, as it is handed to the process that runs it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from autokg.base.statefile import Json
from autokg.runtime.choices import FoldChoices

# The names in an experiment's folder that a fold uses.
SOURCE, MODULES, ARTIFACTS = "experiment.py", "modules", "artifacts"
# The suffix of a file in which a fold or a download says how far it has come.
STATUS = ".status"
# How an experiment's test predictions are made, which its TEST_PREDICTIONS chooses.
Method = Literal["mean", "vote", "refit"]


@dataclass(frozen=True)
class Resources:
    threads: int = 1
    # Whether it has a GPU to itself.
    gpu: bool = False
    # The bytes that it is expected to need.
    memory: int = 0


@dataclass
class FoldSpec:
    # The experiment's folder, under models/ of a workspace or of an unpacked export.
    folder: Path
    fold: int
    resources: Resources
    seconds: float
    # Where its predictions go. The name is RUN-FOLD.npy, and folds with the same RUN share a cache.
    output: Path
    # The toolkit's cache, which all experiments share.
    cache_dir: Path
    added_tables: list[Json] = field(default_factory=list)
    # To repeat a fold, what it chose when it was scored.
    earlier: FoldChoices | None = None
    # `task.fold`, where that differs: an export's new forward folds may be fewer than those that were scored.
    scored_as: int | None = None
    # Whether `fit`'s model is saved, and whether `predict` is called for the validation rows too.
    saves_model: bool = True
    validates: bool = True
    # Folds of equal scopes share their experiments' own slow work. With none, it is not kept.
    cache_scope: str | None = None

    @property
    def root(self) -> Path:
        return self.folder.parent.parent

    @property
    def shared(self) -> Path:
        return self.output.with_name(self.output.name.rpartition("-")[0])

    @property
    def report(self) -> Path:
        return self.output.with_suffix(".json")

    def moved(self, root: Path) -> "FoldSpec":
        """The same fold in a copy of the workspace."""
        folder, output, cache_dir = (
            root / path.relative_to(self.root) for path in (self.folder, self.output, self.cache_dir)
        )
        return replace(self, folder=folder, output=output, cache_dir=cache_dir)
