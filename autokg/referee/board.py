"""Sends submissions to the host within the daily limit, and keeps their scores in leaderboard.json."""

import shutil

from autokg.base import statefile
from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import host_of
from autokg.referee import entry, ledger, queue


def submissions(workspace: Workspace) -> list[Json]:
    return statefile.read(workspace.leaderboard, {}).get("submissions", [])


def slots_left(workspace: Workspace, settings: Kaggle) -> int:
    """For this UTC day."""
    today = ledger.now()[:10]
    return max(0, settings.daily_submission_limit - sum(sent["at"][:10] == today for sent in submissions(workspace)))


def submit(workspace: Workspace, settings: Kaggle, what: str = "best", reason: str = "") -> tuple[Json, bool]:
    """Send the entry, or one experiment. Returns its row, and False if that very file had been sent before."""
    competition = Competition.load(workspace)
    host = host_of(competition)
    if host is None:
        raise UserError("this workspace has no host to score submissions.", "Upload submissions/best.csv by hand.")
    draft = workspace.submissions / ".sending.csv"
    with statefile.locked(workspace.lock("board")):
        try:
            record = _write(workspace, competition, what)
            sent, file = submissions(workspace), entry.digest(draft)
            if same := next((row for row in sent if row["sha256"] == file), None):
                return same, False
            if not slots_left(workspace, settings):
                raise UserError(
                    f"today's {settings.daily_submission_limit} submissions are used up.",
                    "The next UTC day brings more. The limit is kaggle.daily_submission_limit.",
                )
            verdict = host.submit(draft)
            kept = draft.replace(workspace.submissions / f"{len(sent) + 1:03d}-{record['id']}.csv")
        finally:
            draft.unlink(missing_ok=True)
        row = {
            "number": len(sent) + 1,
            "id": record["id"],
            "round": workspace.progress()["round"],
            "at": ledger.now(),
            "cv": record["cv"],
            "se": record["se"],
            "board": verdict.public_score,
            "gap": None if record["cv"] is None else verdict.public_score - record["cv"],
            "rank": verdict.rank,
            "reason": reason,
            "file": kept.relative_to(workspace.root).as_posix(),
            "sha256": file,
        }
        statefile.write(workspace.leaderboard, {"submissions": [*sent, row]})
    return row, True


def _write(workspace: Workspace, competition: Competition, what: str) -> Json:
    draft = workspace.submissions / ".sending.csv"
    if what == "best" or what == (entry.read(workspace, competition) or {}).get("id"):
        record = entry.settle(workspace)
        shutil.copyfile(workspace.best, draft)
        return record
    record = ledger.record(workspace, ledger.find(workspace, what))
    if record["status"] != "scored" or record["hash"] != competition.hash:
        raise UserError(f"{record['id']} has no score on today's folds and metric.", "Run it again, or submit `best`.")
    queue.ask(workspace, "write_submission", identity=record["id"], path=str(draft))
    return record
