"""Downloads that the worker is asked for ahead of any experiment. Each is a file in the queue until it succeeds."""

import hashlib
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.runtime.spec import STATUS

_RETRY_SECONDS = 3600


@dataclass
class Request:
    packages: list[str]
    models: list[str]
    # Why it failed, and when.
    error: str | None = None
    ended: float = 0

    @property
    def is_due_again(self) -> bool:
        return bool(self.error) and time.time() - self.ended > _RETRY_SECONDS


def ask(workspace: Workspace, packages: list[str], models: list[str]) -> Request:
    """The request as it stands. It is queued first, unless it is already or has failed lately."""
    path = workspace.queue / f"{hashlib.sha256(repr((packages, models)).encode()).hexdigest()[:12]}.download"
    if not (found := _read(path)) or found.is_due_again:
        statefile.write(path, asdict(found := Request(packages, models)))
    return found


def waiting(workspace: Workspace) -> dict[Path, Request]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        paths = sorted(workspace.queue.glob("*.download"), key=lambda path: path.stat().st_mtime_ns)
        return {path: one for path in paths if (one := _read(path)) and not one.error}
    return {}


def failed_models(workspace: Workspace) -> set[str]:
    """Those of the requests that have failed lately."""
    requests = filter(None, map(_read, workspace.queue.glob("*.download")))
    return {name for one in requests if one.error and not one.is_due_again for name in one.models}


def finish(path: Path, error: str | None) -> None:
    if error and (request := _read(path)):
        statefile.write(path, asdict(Request(request.packages, request.models, error, time.time())))
    else:
        path.unlink(missing_ok=True)


def progress(workspace: Workspace) -> str | None:
    """What the first of them is doing, in a few words."""
    for path in waiting(workspace):
        with suppress(OSError):
            return path.with_suffix(STATUS).read_text(encoding="utf-8")
    return None


def _read(path: Path) -> Request | None:
    with suppress(UserError, TypeError):
        return Request(**statefile.read(path))
    return None
