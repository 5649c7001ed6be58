"""Takes each open submission as far as it can go now, without waiting for the host to finish anything.

Nothing is sent twice. Kaggle has no idempotency key, so the intent is on disk before the one call that uses a slot, and
that call carries a key made from the content. Whatever happens next, the key is looked for on the host first.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, figure, one_line
from autokg.base.workspace import Workspace
from autokg.board import leaderboard, standing
from autokg.contest.competition import Competition
from autokg.contest.hosts import (
    Busy,
    Host,
    NoSlot,
    Payload,
    Refused,
    Submission,
    Unreachable,
    back_off,
    host_of,
    kaggle,
)

# In back-offs: how long a call that got no answer may still take effect, if it was cut off and if the host was slow.
_DOUBT, _LONG_DOUBT = 1, 10
# In back-offs: how long the host's word that no slot is left is believed. A teammate's error gives one back.
_TRUST = 20


@dataclass
class Progress:
    rows: list[Json]
    # The rows that have something new to say.
    changed: list[Json] = field(default_factory=list)
    # What kept the host from being asked, or from answering.
    trouble: UserError | None = None


def advance(workspace: Workspace, settings: Kaggle, until: float | None = None) -> Progress:
    with leaderboard.changing(workspace) as rows:
        before = {row["number"]: (row["status"], row["detail"]) for row in rows}
        progress, courier = Progress(rows), _Courier(workspace, settings, rows, until)
        try:
            courier.deliver()
        except UserError as error:
            progress.trouble = error
        progress.changed = [row for row in rows if before[row["number"]] != (row["status"], row["detail"])]
        return progress


class _Courier:
    def __init__(self, workspace: Workspace, settings: Kaggle, rows: list[Json], until: float | None) -> None:
        self._workspace, self._settings, self._rows, self._until = workspace, settings, rows, until
        self._competition = Competition.load(workspace)
        self._quota = leaderboard.quota(self._competition)

    @cached_property
    def _host(self) -> Host:
        host = host_of(self._workspace, self._competition, self._until)
        if host is None:
            raise UserError("competition.json no longer names a host.", "Restore its `host`.")
        return host

    def deliver(self) -> None:
        for row in self._having("sending"):
            self._look_for(row)
        for row in self._having("pending"):
            # A submission that the host will not show must not hold up the others.
            with suppress(Refused), self._quota.turn():
                self._adopt(row, self._host.state(row["ref"]))
        busy = None
        for row in sorted(self._having("building", "waiting"), key=lambda row: row["by"] == "reviewer"):
            if self._having("sending"):
                return
            try:
                if self._is_due(row):
                    self._send(row)
            except Refused as refusal:
                if row["status"] != "sending":
                    self._update(row, status="refused", detail=one_line(str(refusal), 600))
            except Busy as refusal:
                # Scoring can take hours, in which the next row's notebook can run.
                busy = refusal
                self._update(row, detail="Kaggle is still scoring an earlier submission")
        if busy:
            raise busy

    def _look_for(self, row: Json) -> None:
        with self._quota.turn():
            if found := self._host.find(row["key"]):
                self._adopt(row, found)
            elif time.time() >= row["doubt_until"] or not self._host.is_remote:
                self._take_back(row)
            else:
                # The clock may have been set back since, and the doubt holds up every other submission.
                self._update(row, doubt_until=min(row["doubt_until"], time.time() + _LONG_DOUBT * back_off()))

    def _is_due(self, row: Json) -> bool:
        # The setting may have changed since the request was made.
        mode = self._settings.submit
        if row["by"] != "hand" and (mode == "never" or (mode == "ask" and not row.get("approved"))):
            self._update(row, status="waiting", detail=f"kaggle.submit is now {mode}")
            return False
        if row["status"] == "building":
            return True
        if row["by"] == "reviewer" and self._having("building"):
            self._update(row, detail="an earlier notebook is still running")
            return False
        # A person is worth a question to the host each time.
        if row["by"] == "hand" or self._slots(row) > 0 or self._quota.report_age() > _TRUST * back_off():
            with self._quota.turn():
                self._count()
        return self._has_slot(row)

    def _send(self, row: Json) -> None:
        payload = self._payload(row)
        staged = self._host.stage(payload)
        if staged is None:
            self._update(row, status="building", detail="", host_notes=payload.notes)
            return
        with self._quota.turn():
            if found := self._host.find(row["key"]):
                # Another workspace sent it, or this one before it lost its record.
                row["found"] = True
                self._adopt(row, found)
                return
            if self._host.is_remote and self._quota.claim_age(row["key"]) < _LONG_DOUBT * back_off():
                self._update(row, detail="another workspace may be sending the same file")
                return
            # An upload takes time, in which a teammate may have used the last slot.
            self._count()
            if self._has_slot(row):
                self._commit(row, staged)

    def _commit(self, row: Json, staged: str) -> None:
        self._update(
            row, status="sending", detail="", at=leaderboard.now(), doubt_until=time.time() + _DOUBT * back_off()
        )
        self._quota.claim(row["key"])
        try:
            note = row["id"] if row["cv"] is None else f"{row['id']}, CV {figure(row['cv'])}"
            state = self._host.submit(staged, row["key"], note)
        except Unreachable as error:
            self._update(row, doubt_until=time.time() + (_LONG_DOUBT if error.is_slow else _DOUBT) * back_off())
            raise
        except NoSlot as refusal:
            self._take_back(row)
            self._quota.report(time.time(), leaderboard.daily_limit(self._competition, self._settings), 0)
            self._update(row, detail=f"today's submissions are used up. {refusal.cause}")
        except UserError:
            self._take_back(row)
            raise
        else:
            self._adopt(row, state)

    def _take_back(self, row: Json) -> None:
        self._quota.release(row["key"])
        self._update(row, status="waiting", detail="")

    def _adopt(self, row: Json, state: Submission) -> None:
        if state.status == "error" and state.is_refunded:
            self._quota.release(row["key"])
        row.pop("doubt_until", None)
        placed = standing.placed(self._workspace, self._competition, state.public_score, row["cv"])
        self._update(row, status=state.status, ref=state.ref, detail=state.error, at=state.at or row["at"], **placed)

    def _count(self) -> None:
        asked_at = time.time()
        if allowance := self._host.allowance():
            self._quota.report(asked_at, allowance.used, allowance.left)

    def _slots(self, row: Json) -> int:
        reserved = standing.reserved_slots(self._workspace, self._competition, self._settings)
        left = leaderboard.slots_given(self._competition, self._settings, self._rows)
        return left - reserved if row["by"] == "reviewer" else left

    def _has_slot(self, row: Json) -> bool:
        if self._slots(row) > 0:
            return True
        if leaderboard.slots_given(self._competition, self._settings, self._rows):
            self._update(row, status="waiting", detail="today's remaining slots are reserved")
        elif "used up" not in row["detail"]:
            limit = counted(leaderboard.daily_limit(self._competition, self._settings), "submission")
            self._update(row, status="waiting", detail=f"today's slots are used up (the limit is {limit} a day)")
        return False

    def _payload(self, row: Json) -> Payload:
        root = self._workspace.root
        code, models = (root / row[name] if row.get(name) else None for name in ("notebook", "models"))
        for path in (root / row["file"], code, models):
            if path and not path.exists():
                raise Refused(f"{path.relative_to(root)} has been removed.")
        name, planned = kaggle.notebook_name(self._competition, row["key"], row["number"]), row.get("run_time") or {}
        return Payload(
            row["key"], name, root / row["file"], code, models, dict(row.get("host_notes", {})),
            planned.get("accelerator"), planned.get("is_gpu_optional", False),
        )  # fmt: skip

    def _having(self, *statuses: str) -> list[Json]:
        return [row for row in self._rows if row["status"] in statuses]

    def _update(self, row: Json, **fields: object) -> None:
        if any(name not in row or row[name] != value for name, value in fields.items()):
            row.update(fields)
            leaderboard.save(self._workspace, self._rows)
