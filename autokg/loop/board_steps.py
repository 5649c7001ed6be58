"""The clerk's steps that deal with the host. `lib/board.sh` asks for them."""

import time
from collections.abc import Callable

from autokg.base import clocks, notify
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, figure
from autokg.base.workspace import Workspace
from autokg.board import agreement, leaderboard, remote, requesting, research, sending, standing
from autokg.board.requesting import Asker
from autokg.contest.competition import Competition
from autokg.contest.hosts import NeedsUser, Unreachable, back_off
from autokg.loop.protocol import Moment, milliseconds
from autokg.referee import entry
from autokg.views import results, task

_LONGEST_RESEARCH_SECONDS = 90
# In back-offs: the first and the longest interval between polls of the host, and the longest after an error.
_FIRST_POLL, _LONGEST_POLL, _LONGEST_RETRY = 1 / 30, 2, 30


class BoardSteps:
    def __init__(self, workspace: Workspace, settings: Callable[[], Config]) -> None:
        self._workspace = workspace
        self._settings = settings
        self._pause = self._poll_at = self._research_at = 0.0
        self._trouble = ""
        self._reported: set[str] = set()
        self._is_urgent = False

    def settings(self) -> Json:
        """The host's part of the loop's settings. Times are in milliseconds, and a deadline of 0 is none."""
        competition, settings = Competition.load(self._workspace), self._settings().kaggle
        host, ends = competition.host or {}, standing.deadline(self._workspace, competition) or 0
        return {
            "host": host.get("kind", ""),
            "takes": host.get("takes", "files"),
            "submit": settings.submit if host else "never",
            "deadline": milliseconds(ends),
            "deadline_margin": milliseconds(standing.margin_seconds(competition, settings)),
            "deadline_text": task.format_utc(ends),
        }

    def research(self, round: int, until: Moment) -> Json:
        now = time.time()
        if clocks.steady() < self._research_at:
            return {"news": ""}
        # A short run must not spend itself on reading.
        seconds = min(_LONGEST_RESEARCH_SECONDS, (until - now) / 10) if until else _LONGEST_RESEARCH_SECONDS
        try:
            fresh = research.refresh(self._workspace, self._settings().kaggle, round, now + seconds)
        except UserError as error:
            self._research_at = clocks.steady() + max(_LONGEST_RETRY * back_off(), getattr(error, "pause", 0))
            return {"news": self._report_once(error, "Research was not refreshed, and rounds go on without it")}
        kinds = {"notebooks/": "notebook", "forum/": "forum thread"}
        found = [counted(n, noun) for start, noun in kinds.items() if (n := sum(p.startswith(start) for p in fresh))]
        return {"news": f"Research: {' and '.join(found)}, new in research/" if found else ""}

    def preview(self, what: str) -> Json:
        record, is_known = requesting.preview(self._workspace, what)
        description = f"{record['id']}, with CV {figure(record['cv'], record['se'])}"
        return {"id": record["id"], "description": description, "is_known": is_known}

    def request(self, what: str, reason: str, by: Asker) -> Json:
        # Under `ask`, the loop comes here only with the user's approval.
        row, is_new = requesting.request(self._workspace, what, reason, by, self._settings().kaggle.submit == "ask")
        self._is_urgent = by == "deadline"
        if self._is_urgent or not self._trouble:
            self._pause = self._poll_at = 0
        warnings = (f"Warning: {warning}" for warning in row.get("warnings", []) if is_new)
        return {"number": row["number"], "is_new": is_new, "news": "\n".join(warnings)}

    def entry(self, until: Moment) -> Json:
        """Whether there is an entry that the host has not been given. Audits may take a third of the time left."""
        now, competition = time.time(), Competition.load(self._workspace)
        best = entry.settle(self._workspace, until and now + (until - now) / 3)
        sent = leaderboard.row_of_entry(leaderboard.everything(self._workspace), competition, best)
        is_sent = sent and sent["status"] in leaderboard.ARRIVED
        return {"is_unsent": bool(best["weights"] or "carried" in best) and not is_sent}

    def poll(self, until: Moment) -> Json:
        """Advance the open submissions, unless the host was polled too recently."""
        self.keep_relay()
        rows, news = leaderboard.everything(self._workspace), []
        if any(row["status"] in leaderboard.OPEN for row in rows) and clocks.steady() >= self._poll_at:
            progress = sending.advance(self._workspace, self._settings().kaggle, until)
            rows, news = progress.rows, self._announce(progress)
            self._schedule_poll(progress)
        statuses = {row["status"] for row in rows}
        return {
            "news": "\n".join(filter(None, news)),
            "open": [status for status in leaderboard.OPEN if status in statuses],
            "trouble": self._trouble,
        }

    def keep_relay(self) -> None:
        """It must be there before an agent queues anything, since the loop is blocked during a call."""
        if self._settings().kaggle.gpu_hours or remote.queued(self._workspace):
            remote.start_relay(self._workspace)

    def outcome(self, number: int, is_new: bool) -> Json:
        row = next(row for row in leaderboard.everything(self._workspace) if row["number"] == number)
        return {"line": results.submission_line(row, is_new)}

    def _announce(self, progress: sending.Progress) -> list[str]:
        news = [results.submission_line(row) for row in progress.changed]
        for row, line in zip(progress.changed, news, strict=True):
            if row["status"] not in leaderboard.OPEN:
                self._notify("board", line)
        if leaderboard.scored(progress.changed):
            news.append(agreement.warning(progress.rows, Competition.load(self._workspace)))
        if progress.trouble:
            news.append(self._report_once(progress.trouble, "The submission is kept for later, and rounds go on"))
        elif progress.changed:
            self._reported.clear()
        return news

    def _schedule_poll(self, progress: sending.Progress) -> None:
        trouble = progress.trouble
        self._trouble = "" if trouble is None else "outage" if isinstance(trouble, Unreachable) else "refusal"
        longest = _LONGEST_POLL / 4 if self._is_urgent else _LONGEST_RETRY if trouble else _LONGEST_POLL
        grown = 0 if progress.changed and not trouble else self._pause * (2 if trouble else 1.5)
        self._pause = min(max(grown, _FIRST_POLL * back_off()), longest * back_off())
        self._poll_at = clocks.steady() + max(self._pause, getattr(trouble, "pause", 0))

    def _report_once(self, error: UserError, consequence: str) -> str:
        if error.cause in self._reported:
            return ""
        self._reported.add(error.cause)
        if isinstance(error, NeedsUser):
            self._notify("needs_you", f"{error.cause} {error.remedy}")
            return f"{consequence}: {error.cause} {error.remedy}"
        return f"{consequence}: {error.cause}"

    def _notify(self, event: str, message: str) -> None:
        notify.send(self._workspace, self._settings().notify, event, message)
