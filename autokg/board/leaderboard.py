"""leaderboard.json: every submission from the request to its score, and how many more today allows.

A row's status is one of these. `sending.py` moves it along, and nothing here needs the network.

    waiting    asked for; kept under `waiting`, apart from the `submissions`, until there is a slot and an answer
    building   the host is running its notebook
    sending    it may or may not have arrived, so it is looked for on the host before anything else is sent
    pending    the host is scoring it
    scored     `board` holds the public score
    error      the host could not score it
    refused    it never became a submission
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from autokg import export
from autokg.base import statefile
from autokg.base.config import Kaggle
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace, home
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle
from cbr.quota import Quota

OPEN = ("waiting", "building", "sending", "pending")
# The host has these.
ARRIVED = ("pending", "scored", "error")


def everything(workspace: Workspace) -> list[Json]:
    """The submissions, and then the requests that wait."""
    stored = statefile.read(workspace.leaderboard, {})
    return [
        {"status": "scored", "key": row.get("sha256"), "detail": "", **row}
        for row in (*stored.get("submissions", []), *stored.get("waiting", []))
    ]


def submissions(workspace: Workspace) -> list[Json]:
    """Oldest first. `board` is None in a row that has no score, or none yet."""
    return [row for row in everything(workspace) if row["status"] != "waiting"]


def scored(rows: list[Json]) -> list[Json]:
    return [row for row in rows if row["board"] is not None]


@contextmanager
def changing(workspace: Workspace) -> Iterator[list[Json]]:
    """All rows, for one process at a time to change and `save`."""
    with statefile.locked(workspace.lock("board")):
        yield everything(workspace)


def save(workspace: Workspace, rows: list[Json]) -> None:
    sent = sorted((row for row in rows if row["status"] != "waiting"), key=lambda row: row["at"])
    waiting = [row for row in rows if row["status"] == "waiting"]
    statefile.write(workspace.leaderboard, {"submissions": sent, **({"waiting": waiting} if waiting else {})})


def now() -> str:
    """By the quota's clock, so that the two agree on the day."""
    return datetime.fromtimestamp(time.time(), UTC).isoformat(timespec="seconds")


def key_of(competition: Competition, members: Json, file_digest: str) -> str:
    """What makes two submissions the same one. The test set that a notebook shows may be too small to tell."""
    if _is_local(competition) and competition.changes and competition.changes[0].scale != competition.scoring_hash:
        # Under a corrected metric or target, the same file gets another score.
        return hashlib.sha256(f"{file_digest} {competition.scoring_hash}".encode()).hexdigest()
    if not kaggle.runs_code(competition):
        return file_digest
    return hashlib.sha256(json.dumps([file_digest, members], sort_keys=True).encode()).hexdigest()


def after_timeouts(rows: list[Json], key: str) -> str:
    """An entry whose notebook ran out of time is cut down when it is next exported, and is then another submission."""
    overran = {row["key"] for row in rows if export.has_overrun(row)}
    while key in overran:
        key = hashlib.sha256(f"{key} again".encode()).hexdigest()
    return key


def on_todays_scale(rows: list[Json], competition: Competition) -> list[Json]:
    """Kaggle scores by its own metric whatever the task says, but a local host follows each correction."""
    others = _of_other_scales(competition) if _is_local(competition) else set()
    return [row for row in rows if row.get("hash") not in others]


def withdraw_outdated(workspace: Workspace, competition: Competition) -> None:
    """A file that was made for another metric or target is not worth a slot, unless the user asked for it."""
    others = _of_other_scales(competition)
    with changing(workspace) as rows:
        waiting = [row for row in rows if row["status"] == "waiting" and row.get("by") != "hand"]
        if outdated := [row for row in waiting if row.get("hash") in others]:
            for row in outdated:
                row |= {"status": "refused", "detail": "the task changed before it was sent"}
            save(workspace, rows)


def _of_other_scales(competition: Competition) -> set[str]:
    return {change.hash for change in competition.changes if change.scale != competition.scoring_hash}


def _is_local(competition: Competition) -> bool:
    return (competition.host or {}).get("kind") == "local"


def row_of_entry(rows: list[Json], competition: Competition, best: Json) -> Json | None:
    """The latest request for this very entry."""
    key = after_timeouts(rows, key_of(competition, best["weights"], best["file"]))
    return next((row for row in reversed(rows) if row["key"] == key), None)


def quota(competition: Competition) -> Quota:
    host = competition.host or {}
    return Quota(home(), f"{host.get('kind')}-{host.get('slug') or host.get('key')}")


def daily_limit(competition: Competition, settings: Kaggle) -> int:
    hosts_own = (competition.host or {}).get("daily_limit", "")
    return min(settings.daily_submission_limit, int(hosts_own) if hosts_own.isdecimal() else 10**9)


def slots_left(workspace: Workspace, settings: Kaggle) -> int:
    """For this UTC day, the reserved ones included, and as far as is known without asking the host."""
    return slots_given(Competition.load(workspace), settings, everything(workspace))


def slots_given(competition: Competition, settings: Kaggle, rows: list[Json]) -> int:
    today = now()[:10]
    own = sum(row["at"][:10] == today and row["status"] in ("sending", "pending", "scored") for row in rows)
    return quota(competition).left(daily_limit(competition, settings), at_least_used=own)
