"""Ends a run whose data can no longer be loaded, since every experiment would fail for that one reason."""

from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.referee import queue


class DataCheck:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # The tables' stamps when they were last found intact, which spares reading them again.
        self._record = workspace.state / "tables.json"
        self._explained = ""

    def require_tables(self) -> None:
        """Raises, with the remedy, if the tables are not those of the task."""
        competition = Competition.load(self._workspace)
        # Round 0 has the worker load them first, and a task file's items are a copy.
        if competition.task_file or not competition.is_known or self._workspace.progress()["phase"] == "setup":
            return
        with suppress(UserError):
            if statefile.read(self._record) == self._stamps(competition):
                return
        from autokg.contest import dataset

        dataset.require_unchanged(competition, self._workspace.raw)
        self.note_intact()

    def require_loadable(self) -> None:
        """After a failure in set-up, the worker also says whether anything else keeps it from loading the task."""
        self.require_tables()
        for last in ledger.rows(self._workspace)[-1:]:
            if last.stage == "set-up" and last.id != self._explained:
                queue.ask(self._workspace, "load")
                self._explained = last.id

    def note_intact(self) -> None:
        with suppress(OSError):
            statefile.write(self._record, self._stamps(Competition.load(self._workspace)))

    def _stamps(self, competition: Competition) -> Json:
        files = competition.files
        names = filter(None, (files.train, files.labels, files.test or files.sample))
        return {
            "hash": competition.data_hash,
            "stamps": [str(statefile.stamp(self._workspace.raw / one)) for one in names],
        }
