"""Audits the experiments that are due, and records each verdict in the experiment's result."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import joblib
import psutil

from autokg.base import config
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.referee.audit import pending, records, replay
from autokg.referee.audit.replay_check import Trial
from autokg.referee.audit.verdicts import Postponed, Rejected
from autokg.referee.scorer import Scorer


def audit(workspace: Workspace, scorer: Scorer, may_go_on: Callable[[], bool]) -> list[str]:
    """Lines for the user. Replays that are not over when `may_go_on` says no are left for the next time."""
    due = pending.due(workspace, scorer.competition, ledger.rows(workspace))
    return _Auditor(workspace, scorer, may_go_on).work_through(due) if due else []


class _Auditor:
    def __init__(self, workspace: Workspace, scorer: Scorer, may_go_on: Callable[[], bool]) -> None:
        self._workspace, self._scorer, self._may_go_on = workspace, scorer, may_go_on
        self._settings = config.Config()
        with suppress(UserError):
            self._settings = config.load(workspace)
        self._verdicts: dict[str, Future[str | None]] = {}
        self._memory = psutil.virtual_memory().available
        self._replays = 0
        self._room = threading.Condition()

    def work_through(self, due: list[Json]) -> list[str]:
        replay.clear(self._workspace)
        news = []
        # In order, so that whatever an experiment stacks on has begun before it.
        with ThreadPoolExecutor(self._settings.experiment.cores or joblib.cpu_count()) as pool:
            for row in due:
                self._verdicts[row["id"]] = pool.submit(self._judge, row["id"])
        passed = set()
        for identity, verdict in self._verdicts.items():
            error = verdict.exception()
            if error is None:
                passed.add(identity)
            elif isinstance(error, Rejected):
                news.append(f"The audit rejected {identity}: {error}.")
            else:
                assert isinstance(error, Exception)
                cause = str(error) or "no time was left" if isinstance(error, Postponed) else describe(error)
                news.append(f"{identity} stays provisional, and outside the entry: {cause.rstrip('.')}.")
        pending.note(self._workspace, self._scorer.competition, ledger.renew(self._workspace, self._verdicts), passed)
        return news

    def _judge(self, identity: str) -> str | None:
        """How it has passed. None for one that is not ranked."""
        try:
            record = records.intact(self._workspace, identity)
            if record["status"] != "scored":
                return None
            if record["hash"] != self._scorer.competition.hash:
                records.check_task(self._workspace, record)
                return None
            if not record.get("audit"):
                record["audit"] = self._examine(record)
                ledger.clear(self._workspace, record)
            return record["audit"]
        except Rejected as rejection:
            ledger.reject(self._workspace, identity, str(rejection))
            raise

    def _examine(self, record: Json) -> str:
        oof = records.recompute(self._workspace, self._scorer, record)
        parents = [self._verdict_on(parent) for parent in record.get("stacked_on") or []]
        verdict = "trusted"
        if record.get("author") != "autopilot":
            trial = Trial(self._workspace, self._scorer, record, self._settings.audit, self._may_go_on)
            with self._room_for(trial.memory):
                if not self._may_go_on():
                    raise Postponed
                verdict = trial.hold(oof)
        return next((weak for weak in ("unverified", "partial") if weak in parents), verdict)

    def _verdict_on(self, parent: str) -> str:
        if parent in self._verdicts:
            self._verdicts[parent].exception()
        try:
            record = ledger.record(self._workspace, parent)
        except UserError:
            raise Rejected(f"it stacks on {parent}, which is gone. Run it again without that one") from None
        if record["status"] != "scored":
            raise Rejected(f"it stacks on {parent}, which was {record['status']}. Run it again without that one")
        if not record.get("audit"):
            raise Postponed(f"it stacks on {parent}, which has yet to pass")
        return record["audit"]

    @contextmanager
    def _room_for(self, memory: int) -> Iterator[None]:
        with self._room:
            self._room.wait_for(lambda: not self._replays or memory <= self._memory)
            self._replays, self._memory = self._replays + 1, self._memory - memory
        try:
            yield
        finally:
            with self._room:
                self._replays, self._memory = self._replays - 1, self._memory + memory
                self._room.notify_all()
