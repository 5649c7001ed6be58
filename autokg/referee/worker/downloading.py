"""Gets the packages and models that a queued experiment needs, while the others run and before its clock starts."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import prefetch
from autokg.runtime import spawning
from autokg.runtime.forks import Fork
from autokg.runtime.spec import STATUS
from autokg.sandbox import policy
from autokg.toolkit import needs


class Downloads:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # By the file in which each says how far it has come.
        self._forks: dict[Path, Fork] = {}
        self._prefetched: Path | None = None

    def __bool__(self) -> bool:
        return bool(self._forks)

    def is_busy(self, folder: ExperimentFolder) -> bool:
        return folder.download in self._forks and self._forks[folder.download].exit_code is None

    def are_done(self, folder: ExperimentFolder) -> bool:
        """Starts them if need be. Raises why they failed."""
        return self._advance(folder.download, partial(needs_of, folder))

    def prefetch(self, configure: Callable[[], None]) -> None:
        """Serves the requests that belong to no experiment, one at a time."""
        waiting = prefetch.waiting(self._workspace)
        if self._prefetched and self._prefetched not in waiting:
            self._end(self._prefetched.with_suffix(STATUS))
            self._prefetched = None
        if waiting and not self._prefetched:
            configure()
            self._prefetched = next(iter(waiting))
        if path := self._prefetched:
            wanted = needs.Needs(tuple(waiting[path].packages), tuple(waiting[path].models))
            with suppress(OSError):
                try:
                    if self._advance(path.with_suffix(STATUS), lambda: wanted):
                        prefetch.finish(path, None)
                except (UserError, ValueError) as error:
                    prefetch.finish(path, describe(error))

    def keep_only(self, identities: list[str]) -> None:
        """Ends the downloads of other experiments."""
        for status in [one for one in self._forks if one.is_relative_to(self._workspace.models)]:
            if status.relative_to(self._workspace.models).parts[0] not in identities:
                self._end(status)

    def close(self) -> None:
        for status in list(self._forks):
            self._end(status)

    def _advance(self, status: Path, find: Callable[[], needs.Needs]) -> bool:
        if status not in self._forks:
            if not (wanted := find()).lacking:
                return True
            statefile.write_text(status, "starting a download")
            work = partial(_download, wanted, status, policy.of(self._workspace) is not None)
            # On macOS, looking up a proxy can crash a fork.
            self._forks[status] = Fork(partial(spawning.call, work))
        if (code := self._forks[status].exit_code) is None:
            return False
        said = self._end(status)
        if code:
            raise UserError(said if code == 1 else f"its download died (exit code {code}).")
        return True

    def _end(self, status: Path) -> str:
        if fork := self._forks.pop(status, None):
            fork.end()
        said = ""
        with suppress(OSError):
            said = status.read_text(encoding="utf-8")
            status.unlink()
            if status.parent != self._workspace.queue:
                status.parent.rmdir()
        return said


def needs_of(folder: ExperimentFolder) -> needs.Needs:
    """A header that cannot be read is left for the first fold to report."""
    with suppress(ValueError, TypeError, AttributeError):
        found = needs.of(folder.sources())
        _ = found.lacking
        return found
    return needs.Needs()


def _download(wanted: needs.Needs, status: Path, is_sandboxed: bool) -> None:
    if is_sandboxed:
        policy.refuse_builds()
    try:
        wanted.provide(partial(statefile.write_text, status))
    except Exception as error:
        statefile.write_text(status, describe(error))
        raise SystemExit(1) from None
