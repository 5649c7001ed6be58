"""The state that the report is rendered from. A damaged file drops only its own section, and is named there."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from autokg.base import secrets, statefile, usage
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.text import clip
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.experiments.folder import ExperimentFolder, ids
from autokg.experiments.record import Summary
from autokg.referee import entry
from autokg.views import entry_notes, files
from autokg.views.report.markup import Html, tag

_LONGEST_FILE = 40_000
# An allow-list, so that a private score in leaderboard.json cannot reach the page.
_PUBLIC = ("number", "id", "at", "rank", "status", "detail", "reason")

T = TypeVar("T")


class Facts:
    def __init__(self, workspace: Workspace, ended: str | None = None) -> None:
        """`ended` is the reason why the run is ending, which the loop has not saved yet."""
        self.workspace = workspace
        self.competition = Competition.load(workspace)
        self.sign = self.competition.scoring.sign
        self.problems: list[str] = []
        self._redact_secrets = secrets.redactor()

        self.progress: Json = self.try_read("round_state.json", self._progress, {"round": 0, "history": []})
        self.is_running = ended is None and workspace.is_running()
        self.ended = ended or self.progress.get("ended")
        self.rows: list[Summary] = self.try_read("ledger.json", self._rows, [])
        self.by_id = {row.id: row for row in self.rows}
        current = self.competition.hash
        self.scored = [row for row in self.rows if row.is_scored_on(current)]
        self.ranked = ledger.rank(self.scored, self.competition)
        self.entry: Json | None = self.try_read("entry.json", self._entry, None)
        self.weights: dict[str, float] = self.entry["weights"] if self.entry else {}
        self.entry_notes: list[str] = self.try_read(
            "entry.json", lambda: entry_notes.of(workspace, entry.read(workspace, self.competition)), []
        )
        self.submissions: list[Json] = self.try_read("leaderboard.json", self._submissions, [])
        self.comments: list[Json] = self.try_read("master_comments.json", self._comments, [])
        self.spend = self.try_read("usage.json", lambda: usage.spend(workspace), None)
        self.usage = usage.rows(workspace) if self.spend else []

    def try_read(self, name: str, read: Callable[[], T], otherwise: T) -> T:
        try:
            return read()
        except (UserError, OSError) as error:
            self.problems.append(self.redact(error.cause if isinstance(error, UserError) else describe(error)))
        except (LookupError, TypeError, ValueError, AttributeError):
            self.problems.append(f"{name} does not hold what it should.")
        return otherwise

    def redact(self, text: str) -> str:
        """Redact secrets and the workspace's path."""
        return self._redact_secrets(text.replace(f"{self.workspace.root}/", ""))

    def text(self, path: Path) -> str:
        return clip(self.redact(files.read(path)), _LONGEST_FILE)

    def link(self, identity: str) -> Html:
        return tag("a.id", identity, href=f"#e{identity}") if identity in self.by_id else tag("span.id", identity)

    def gain_over(self, row: Summary) -> tuple[float, float | None]:
        """The entry's gain over an experiment, and its paired standard error."""
        assert self.entry
        error = None
        with suppress(UserError, LookupError, TypeError):
            error = noise.paired_error(self.entry["left_out"], ledger.record(self.workspace, row.id).left_out)
        return self.sign * (self.entry["cv"] - row.score), error

    def _progress(self) -> Json:
        progress = self.workspace.progress()
        history = [{**line, "best_cv": number(line["best_cv"])} for line in progress["history"]]
        return {**progress, "round": int(progress["round"]), "history": history}

    def _rows(self) -> list[Summary]:
        rows = ledger.rows(self.workspace)
        for row in rows:
            row.hypothesis, row.error = self.redact(row.hypothesis or ""), self.redact(row.error or "")
        for identity in sorted(set(ids(self.workspace.models)) - {row.id for row in rows})[:3]:
            # It may only have been queued a moment ago.
            self.try_read(identity, ExperimentFolder.of(self.workspace, identity).record, None)
        return rows

    def _entry(self) -> Json | None:
        statefile.read(self.workspace.state / "entry.json", {})
        found = entry.read(self.workspace, self.competition)
        if not found or not found["weights"] or not self.competition.traits.is_scored:
            return None
        weights = {name: float(weight) for name, weight in found["weights"].items()}
        return found | {"id": str(found["id"]), "cv": float(found["cv"]), "se": number(found["se"]), "weights": weights}

    def _submissions(self) -> list[Json]:
        return [
            {name: row.get(name) for name in _PUBLIC}
            | {name: number(row.get(name)) for name in ("cv", "se", "board")}
            | {"hash": row.get("hash", self.competition.hash)}
            for row in leaderboard.submissions(self.workspace)
        ]

    def _comments(self) -> list[Json]:
        comments = self.workspace.all_comments()
        return [{**one, "id": one["id"], "text": self.redact(one["text"]), "read": one["read"]} for one in comments]


def number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def timestamp(text: Any) -> float | None:
    """An ISO time in seconds since the epoch, or None."""
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(text).timestamp()
    return None
