"""A request for a submission. It freezes what is to be sent, and `sending.py` does the rest."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from autokg import export
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from autokg.experiments import ledger
from autokg.referee import entry, queue

Asker = Literal["reviewer", "hand", "deadline"]


def preview(workspace: Workspace, what: str) -> tuple[Json, bool]:
    """The id and scores of what a request would send, and whether that is past needing an approval."""
    competition = _hosted(workspace)
    with leaderboard.changing(workspace) as rows, _drafted(workspace, competition, what) as (record, _):
        row = _earlier(rows, record["key"])
        return record, row is not None and (row["status"] not in ("waiting", "building") or row.get("approved", False))


def request(workspace: Workspace, what: str, reason: str, by: Asker, is_approved: bool = False) -> tuple[Json, bool]:
    """Ask for the entry, or one experiment. Returns its row, and False if the host has that very file already."""
    competition = _hosted(workspace)
    # The last entry before the deadline waits for no replay.
    deadline = time.time() if by == "deadline" else None
    with leaderboard.changing(workspace) as rows, _drafted(workspace, competition, what, deadline) as (record, draft):
        row = _earlier(rows, record["key"])
        # Only the newest wish is worth a slot, but the reviewer never overrules the user.
        outdated = [
            other
            for other in rows
            if other["status"] == "waiting" and other["by"] in (by, "reviewer") and other is not row
        ]
        if row is None:
            # Numbers are not used twice, so that a crash here leaves every row with its own file.
            number = 1 + max((other["number"] for other in rows), default=0)
            row = {**_frozen(workspace, competition, record, draft, number), "reason": reason, "by": by}
            rows.append(row)
        elif row["status"] in leaderboard.ARRIVED:
            return row, False
        elif by != "reviewer":
            row["by"] = by
        if is_approved:
            row["approved"] = True
        leaderboard.save(workspace, [other for other in rows if other not in outdated])
        for other in outdated:
            (workspace.root / other["file"]).unlink(missing_ok=True)
            shutil.rmtree((workspace.root / other["file"]).with_suffix(""), ignore_errors=True)
    return row, True


def _hosted(workspace: Workspace) -> Competition:
    competition = Competition.load(workspace)
    if competition.host is None:
        raise UserError("this workspace has no host to score submissions.", "Upload submissions/best.csv by hand.")
    return competition


def _earlier(rows: list[Json], key: str) -> Json | None:
    return next((row for row in rows if row["key"] == key and row["status"] != "refused"), None)


@contextmanager
def _drafted(
    workspace: Workspace, competition: Competition, what: str, deadline: float | None = None
) -> Iterator[tuple[Json, Path]]:
    """The referee validates each file that it writes, and the digest shows that this is still such a file."""
    draft = workspace.submissions / ".sending.csv"
    try:
        if what == "best" or what == (entry.read(workspace, competition) or {}).get("id"):
            record = entry.settle(workspace, deadline)
            shutil.copyfile(workspace.best, draft)
            if entry.digest(draft) != record["file"]:
                raise UserError("submissions/best.csv changed while it was being read.", "Try again.")
            record = {**record, "what": "best"}
        else:
            identity = ledger.find(workspace, what)
            entry.settle(workspace)
            chosen = ledger.record(workspace, identity)
            if chosen.status == "rejected":
                raise UserError(f"the audit rejected {identity}: {chosen.error}.", "Submit `best` instead.")
            if not chosen.is_scored_on(competition.hash):
                remedy = "Run it again, or submit `best`."
                raise UserError(f"{identity} has no score on today's folds and metric.", remedy)
            if not chosen.audit:
                raise UserError(f"{identity} has not passed its audit.", "`autokg blend` tries it again.")
            queue.ask(workspace, "write_submission", identity=identity, path=str(draft))
            record = {**chosen.as_json(), "what": identity, "weights": {identity: 1.0}, "file": entry.digest(draft)}
        yield {**record, "key": leaderboard.key_of(competition, record["weights"], record["file"])}, draft
    finally:
        draft.unlink(missing_ok=True)


def _frozen(workspace: Workspace, competition: Competition, record: Json, draft: Path, number: int) -> Json:
    kept = workspace.submissions / f"{number:03d}-{record['id']}.csv"

    def named(path: Path | None) -> str | None:
        return path.relative_to(workspace.root).as_posix() if path else None

    code: Json = {}
    if kaggle.runs_code(competition):
        shutil.rmtree(kept.with_suffix(""), ignore_errors=True)
        bundle = export.write(workspace, record["what"], kept.with_suffix(""), notebook=True)
        if bundle.id != record["id"]:
            raise UserError("the entry changed while it was being exported.", "Try again.")
        code = {"notebook": named(bundle.code), "models": named(bundle.models), "warnings": bundle.warnings}
    draft.replace(kept)
    return {
        "number": number,
        "id": record["id"],
        "status": "waiting",
        "detail": "",
        "round": workspace.progress()["round"],
        "at": leaderboard.now(),
        "cv": record["cv"],
        "se": record["se"],
        "board": None,
        "gap": None,
        "rank": None,
        "ref": None,
        "file": named(kept),
        "sha256": record["file"],
        "key": record["key"],
        "hash": competition.hash,
        "weights": record["weights"],
        **code,
    }
