"""Where a score stands among the other teams, and when the competition ends, as Kaggle last said."""

import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from autokg.base import schema, statefile
from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import kaggle

# A notebook has to run to its end before it can be submitted.
_MARGIN_MINUTES = {"file": 30, "notebook": 180}


@dataclass
class Standing:
    at: float = 0
    deadline: str = ""
    # Every team's public score, best first, and which of them is this team's, from 1.
    scores: list[float] = field(default_factory=list)
    own_rank: int = 0

    def place(self, score: float | None, sign: int) -> Json:
        """The rank that the team would have with this score, the share of teams behind it, and its medal zone."""
        if score is None or not self.scores:
            return {"rank": None, "teams": None, "percentile": None, "medal": None}
        # A tie goes to whoever came first.
        ahead = bisect_right(self.scores, -sign * score, key=lambda other: -sign * other)
        is_listed = 0 < self.own_rank <= len(self.scores)
        if is_listed and score == self.scores[self.own_rank - 1]:
            rank = self.own_rank
        else:
            rank = 1 + ahead - (is_listed and self.own_rank <= ahead)
        teams = len(self.scores) + (not is_listed)
        percentile = round(100 * (teams - rank) / teams, 1)
        return {"rank": rank, "teams": teams, "percentile": percentile, "medal": medal(rank, teams)}


def medal_ranks(teams: int) -> dict[str, int]:
    """The last rank of each zone, by Kaggle's progression rules."""
    gold = teams // 10 if teams < 100 else 10 if teams < 250 else 10 + teams // 500
    if teams < 250:
        return {"gold": gold, "silver": teams // 5, "bronze": teams * 2 // 5}
    return {"gold": gold, "silver": max(50, teams // 20), "bronze": max(100, teams // 10)}


def medal(rank: int, teams: int) -> str | None:
    return next((name for name, last in medal_ranks(teams).items() if rank <= last), None)


def read(workspace: Workspace) -> Standing:
    """It is only a cache, so a damaged one counts as none."""
    with suppress(UserError, TypeError, ValueError):
        stored = statefile.read(_path(workspace), {})
        scores = [float(score) for score in stored.pop("scores", [])]
        standing = schema.convert(Standing, stored, "")
        standing.scores = scores
        return standing
    return Standing()


def write(workspace: Workspace, standing: Standing) -> None:
    statefile.write(_path(workspace), vars(standing), compact=True)


def placed(workspace: Workspace, competition: Competition, score: float | None, cv: float | None) -> Json:
    """The fields that a board score gives a submission's row."""
    rank = read(workspace).place(score, competition.scoring.sign)["rank"]
    return {"board": score, "gap": None if score is None or cv is None else score - cv, "rank": rank}


def deadline(workspace: Workspace, competition: Competition) -> float | None:
    """Hosts do move it, so the latest word beats the one at init."""
    if not kaggle.is_host_of(competition):
        return None
    with suppress(ValueError):
        moment = datetime.fromisoformat(read(workspace).deadline or (competition.host or {}).get("deadline", ""))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def margin_seconds(competition: Competition, settings: Kaggle) -> float:
    usual = _MARGIN_MINUTES["notebook" if kaggle.runs_code(competition) else "file"]
    return 60 * (settings.deadline_margin_minutes or usual)


def reserved_slots(workspace: Workspace, competition: Competition, settings: Kaggle) -> int:
    """What the reviewer may not use. On the last day that is at least the slot of the last entry."""
    ends, now = deadline(workspace, competition) or 0, time.time()
    is_last_day = now < ends and (ends - margin_seconds(competition, settings)) // 86_400 <= now // 86_400
    return max(settings.reserved_submissions, int(is_last_day and settings.submit == "auto"))


def _path(workspace: Workspace) -> Path:
    return workspace.state / "standing.json"
