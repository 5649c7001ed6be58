import math
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from autokg.base import config
from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.board import agreement, leaderboard, requesting, sending
from autokg.cli import grammar, options
from autokg.contest.competition import Competition
from autokg.contest.hosts import Unreachable, back_off
from autokg.referee import entry
from autokg.views import results

_UNDER_WAY = ("building", "sending", "pending")


def command(
    which: Annotated[
        str, typer.Argument(metavar="[ID|FILE]", help="An experiment, or a file. Default: the entry.")
    ] = "best",
    score: Annotated[
        float | None, typer.Option(metavar="X", help="Send nothing: note the score of your own upload.")
    ] = None,
    time_limit: Annotated[str, typer.Option(metavar="LENGTH", help="How long to wait for the score.")] = "2m",
    as_json: options.AsJson = False,
) -> None:
    """Have the host score the entry, an experiment or any valid file. This uses one of the day's submissions.

    No file is ever sent twice, so after a failure or a long wait it is safe to run this again.

    \b
    Examples:
      autokg submit
      autokg submit 0012-booster --time-limit 1h
      autokg submit ~/Downloads/teammate.csv
      autokg submit --score 0.80125
    """
    if os.environ.get("AUTOKG_ROLE"):
        raise UserError("agents do not submit.", 'The reviewer asks, with {"submit": "best"} in .autokg/status.json.')
    until, workspace = time.time() + grammar.seconds(time_limit), Workspace.find()
    settings = config.load(workspace).kaggle
    # An experiment's id or name has neither a dot nor a slash.
    what = Path(which).expanduser() if {".", "/"} & set(which) else which
    if score is not None:
        _record(workspace, what, score, as_json)
        return
    with options.busy("Submitting, and waiting for the score"):
        row, is_new = requesting.request(workspace, what, "by hand", "hand")
        row, trouble = _followed(workspace, settings, row, until)
    line, warning = results.submission_line(row, is_new), _take_in(workspace, row)
    if as_json:
        is_sent = is_new and row["status"] in leaderboard.ARRIVED and not row.get("found")
        options.show_json({**row, "sent": is_sent, "warning": warning})
    if row["status"] in ("error", "refused"):
        raise UserError(line)
    if row["status"] in ("waiting", "sending"):
        raise _held_up(row, line, trouble)
    if not as_json:
        for caution in row.get("warnings", []) if is_new else []:
            options.show(f"Warning: {caution}")
        more = "" if row["status"] == "scored" else "\nA run sees it through, and so does this command, run again."
        options.show(line + more + (warning and f"\nWarning: {warning}"))


def _record(workspace: Workspace, what: str | Path, score: float, as_json: bool) -> None:
    if not math.isfinite(score):
        raise UserError(f"--score is {score}.", "Give the public score, as the host shows it.")
    row = requesting.record_score(workspace, what, score)
    warning = _take_in(workspace, row)
    if as_json:
        options.show_json({**row, "sent": False, "warning": warning})
    else:
        options.show(results.submission_line(row) + (warning and f"\nWarning: {warning}"))


def _take_in(workspace: Workspace, row: Json) -> str:
    """What follows from a score: an unscored task's entry may change. Returns any doubt about CV."""
    if row["board"] is None:
        return ""
    competition = Competition.load(workspace)
    if competition.kind == "unscored":
        entry.settle(workspace)
    return agreement.warning(leaderboard.everything(workspace), competition)


def _followed(workspace: Workspace, settings: Kaggle, row: Json, until: float) -> tuple[Json, UserError | None]:
    pause = back_off() / 30
    while True:
        progress = sending.advance(workspace, settings, until)
        row = next((other for other in progress.rows if other["number"] == row["number"]), row)
        trouble = progress.trouble
        is_in_line = row["status"] == "waiting" and any(other["status"] == "sending" for other in progress.rows)
        may_pass = trouble is None or isinstance(trouble, Unreachable)
        pause = max(pause, trouble.pause if isinstance(trouble, Unreachable) else 0)
        if not (may_pass and (row["status"] in _UNDER_WAY or is_in_line)) or time.time() + pause > until:
            return row, trouble
        time.sleep(pause)
        pause = min(pause * 1.5, back_off() / 2)


def _held_up(row: Json, line: str, trouble: UserError | None) -> UserError:
    kept = "The request is kept. A run sends it when it can, and so does this command, run again."
    if trouble:
        return UserError(f"{trouble.cause}\n{line}", f"{trouble.remedy}\n{kept}".strip())
    if "used up" in row["detail"]:
        return UserError(
            line, f"There are more from 00:00 UTC. Your own limit is kaggle.daily_submission_limit.\n{kept}"
        )
    return UserError(line, kept)
