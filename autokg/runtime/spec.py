"""One fold's work, as it is handed to the process that does it."""

from dataclasses import dataclass, replace
from pathlib import Path

from autokg.runtime.choices import Choices


@dataclass
class Order:
    """What the worker wants done. It leaves either `output`, or an account of the failure beside it."""

    folder: Path
    fold: int
    threads: int
    seconds: float
    output: Path
    # Where the toolkit keeps what every experiment can use.
    lasting: Path
    # For a replay, what the first run of this fold chose.
    earlier: Choices | None = None
    # Whether it has a GPU to itself.
    gpu: bool = False

    @property
    def shared(self) -> Path:
        return self.output.with_name(self.output.name.rpartition("-")[0])

    @property
    def report(self) -> Path:
        return self.output.with_suffix(".json")

    def moved(self, root: Path) -> "Order":
        """The same work in a copy of the workspace."""
        folder, output, lasting = (
            root / path.relative_to(self.folder.parent.parent) for path in (self.folder, self.output, self.lasting)
        )
        return replace(self, folder=folder, output=output, lasting=lasting)
