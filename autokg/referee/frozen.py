"""What is frozen with an experiment, beside its own file."""

from dataclasses import dataclass, field
from pathlib import Path

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

MODULES = "modules"


@dataclass
class Frozen:
    # By their paths in the experiment's folder.
    files: dict[str, bytes] = field(default_factory=dict)
    # For its request.json.
    request: Json = field(default_factory=dict)


def gather(workspace: Workspace, path: Path, source: bytes, *, added_rows: bool = True) -> Frozen:
    return Frozen()
