"""Audits the experiments that are due, and records each verdict in the experiment's result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.record import Record, Summary, Verdict
from autokg.referee.audit import integrity, pending, replay_queue
from autokg.referee.audit.verdicts import Postponed, Rejected
from autokg.referee.scorer import Scorer

STAYS_PROVISIONAL = "stays provisional, and outside the entry"
# How long the audit waits while no replay can start. The replay stays queued, and the next audit takes its outcome.
_PATIENCE_SECONDS = 15
_WEAK_VERDICTS: tuple[Verdict, ...] = ("unverified", "partial")


def audit(workspace: Workspace, scorer: Scorer, may_wait: Callable[[], bool]) -> list[str]:
    """Returns a message for each rejection or postponement. Replays are waited for only while `may_wait()`."""
    due = pending.due(workspace, scorer.competition, ledger.rows(workspace))
    return _Auditor(workspace, scorer, may_wait).run(due) if due else []


class _Auditor:
    def __init__(self, workspace: Workspace, scorer: Scorer, may_wait: Callable[[], bool]) -> None:
        self._workspace, self._scorer, self._may_wait = workspace, scorer, may_wait
        self._messages: dict[str, str] = {}
        self._last_running = 0.0

    def run(self, due: list[Summary]) -> list[str]:
        """All replays are queued first, so that they run side by side. Verdicts follow oldest first, for stacks."""
        unaudited: list[Record] = []
        for row in due:
            with self._recording_failure(row.id):
                unaudited += filter(None, [self._check_files(row.id)])
        for record in unaudited:
            with self._recording_failure(record.id):
                ledger.mark_audited(self._workspace, record, self._verdict(record))
                replay_queue.withdraw(self._workspace, record.id)
        ids = [row.id for row in due]
        rows = ledger.refresh(self._workspace, ids)
        pending.note_passed(self._workspace, self._scorer.competition, rows, set(ids) - self._messages.keys())
        return [self._messages[identity] for identity in ids if identity in self._messages]

    @contextmanager
    def _recording_failure(self, identity: str) -> Iterator[None]:
        try:
            yield
        except Rejected as rejection:
            ledger.reject(self._workspace, identity, str(rejection))
            replay_queue.withdraw(self._workspace, identity)
            self._messages[identity] = f"The audit rejected {identity}: {rejection}."
        except Exception as error:
            reason = describe(error).rstrip(".")
            self._messages[identity] = f"{identity} {STAYS_PROVISIONAL}: {reason}."

    def _check_files(self, identity: str) -> Record | None:
        """Checks seals and score, and queues the replay. Returns the record if it still needs a verdict."""
        record = integrity.intact(self._workspace, identity)
        if record.status == "scored" and record.hash != self._scorer.competition.hash:
            integrity.check_task(self._workspace, record)
        elif record.status == "scored" and not record.audit:
            integrity.rescore(self._workspace, self._scorer, record)
            if not self._verdict_without_replay(record):
                replay_queue.request(self._workspace, identity)
            return record
        return None

    def _verdict(self, record: Record) -> Verdict:
        """A stack is no better verified than its base experiments."""
        bases = [self._verdict_of_base(base) for base in record.stacked_on or []]
        own = self._verdict_without_replay(record) or self._await_replay(record.id)
        return next((weak for weak in _WEAK_VERDICTS if weak in bases), own)

    def _verdict_without_replay(self, record: Record) -> Verdict | None:
        """Where nothing is held out, no label can leak."""
        if not self._scorer.competition.traits.is_validated:
            return "exact"
        return "trusted" if record.is_trusted else None

    def _verdict_of_base(self, base: str) -> Verdict:
        try:
            record = ledger.record(self._workspace, base)
        except UserError:
            raise Rejected(f"it stacks on {base}, which is gone. Run it again without that one") from None
        if record.status != "scored":
            raise Rejected(f"it stacks on {base}, which was {record.status}. Run it again without that one")
        if not record.audit:
            raise Postponed(f"it stacks on {base}, which has yet to pass")
        return record.audit

    def _await_replay(self, identity: str) -> Verdict:
        while not (state := replay_queue.request(self._workspace, identity)).has_ended:
            if not self._may_wait():
                raise Postponed("no time was left")
            if self._seconds_blocked(identity) > _PATIENCE_SECONDS:
                raise Postponed("its replay is queued, and waits for a GPU or for memory that running folds hold")
            time.sleep(0.03)
        if state.verdict:
            return state.verdict
        replay_queue.withdraw(self._workspace, identity)
        raise Rejected(state.rejected) if state.rejected else Postponed(str(state.postponed))

    def _seconds_blocked(self, identity: str) -> float:
        """The time since this replay was queued, or since any replay last ran."""
        states = (replay_queue.read(self._workspace, one) for one in replay_queue.ids(self._workspace))
        if any(state and state.is_running for state in states):
            self._last_running = time.time()
        with suppress(OSError):
            return time.time() - max(self._last_running, replay_queue.path(self._workspace, identity).stat().st_mtime)
        return 0
