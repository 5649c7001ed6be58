"""Gets the packages and models that a queued experiment needs, while the others run and before its clock starts."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime import spawning
from autokg.runtime.forks import Fork
from autokg.sandbox import policy
from autokg.toolkit import needs


class Downloads:
    def __init__(self) -> None:
        self._forks: dict[ExperimentFolder, Fork] = {}

    def __bool__(self) -> bool:
        return bool(self._forks)

    def is_busy(self, folder: ExperimentFolder) -> bool:
        return folder in self._forks and self._forks[folder].exit_code is None

    def are_done(self, folder: ExperimentFolder) -> bool:
        """Starts them if need be. Raises why they failed."""
        if folder not in self._forks:
            if not (wanted := needs_of(folder)).lacking:
                return True
            statefile.write_text(folder.download, "starting a download")
            is_sandboxed = policy.of(Workspace(folder.path.parent.parent)) is not None
            # On macOS, looking up a proxy can crash a fork.
            self._forks[folder] = Fork(
                partial(spawning.call, partial(_download, wanted, folder.download, is_sandboxed))
            )
        if (code := self._forks[folder].exit_code) is None:
            return False
        said = self._end(folder)
        if code:
            raise UserError(said if code == 1 else f"its download died (exit code {code}).")
        return True

    def keep_only(self, identities: list[str]) -> None:
        for folder in [folder for folder in self._forks if folder.id not in identities]:
            self._end(folder)

    def _end(self, folder: ExperimentFolder) -> str:
        self._forks.pop(folder).end()
        said = ""
        with suppress(OSError):
            said = folder.download.read_text(encoding="utf-8")
            folder.download.unlink()
            folder.folds.rmdir()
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
