"""Keeps research/ up with Kaggle: the leaderboard, and the top notebooks and forum threads.

It is a guest there. It asks seldom, pauses between requests, fetches only what has changed, and leaves at the first
sign of trouble. What it did not get to is fetched before a later round.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import statefile
from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import figure, one_line, printable
from autokg.base.workspace import Workspace
from autokg.board import standing
from autokg.contest.competition import Competition
from autokg.contest.hosts import Refused, back_off, kaggle

if TYPE_CHECKING:
    from autokg.contest.hosts.kaggle.client import Client
    from autokg.contest.hosts.kaggle.community import Item

_BOARD_SECONDS = 3600


def refresh(workspace: Workspace, settings: Kaggle, number: int, until: float) -> list[str]:
    """Fetch what is due, for round `number`, and stop at `until`. Returns the paths that are new or have changed."""
    competition, known, now = Competition.load(workspace), _read(workspace), time.time()
    hours = settings.research_every_hours
    wants_board = not 0 <= now - standing.read(workspace).at < _BOARD_SECONDS
    wants_items = hours is not None and not 0 <= now - known["at"] < hours * 3600
    if not kaggle.is_host_of(competition) or not (wants_board or wants_items):
        return []
    from autokg.contest.hosts.kaggle.client import Client

    client = Client(until)
    if wants_board:
        _refresh_board(workspace, competition, client)
    return _refresh_items(workspace, competition, client, number, until) if wants_items else []


def new_since(workspace: Workspace, number: int) -> dict[str, Json]:
    """What was fetched for this round or a later one, by path, best liked first."""
    items = [(path, item) for path, item in _read(workspace)["items"].items() if item["round"] >= number]
    return dict(sorted(items, key=lambda pair: -pair[1]["votes"]))


def _refresh_board(workspace: Workspace, competition: Competition, client: "Client") -> None:
    from autokg.contest.hosts.kaggle import community, entering

    slug = (competition.host or {})["slug"]
    found, scores = entering.details(client, slug), []
    # Some competitions hide their board.
    with suppress(Refused):
        scores = sorted(community.public_scores(client, slug), reverse=competition.scoring.higher_is_better)
    now = standing.Standing(time.time(), entering.terms(found, slug)["deadline"], scores, found.user_rank)
    standing.write(workspace, now)
    if scores:
        statefile.write_text(workspace.research / "leaderboard.md", _board_page(now))


def _board_page(now: standing.Standing) -> str:
    teams = len(now.scores)
    marks = {"first": 1, **{f"last {name}": rank for name, rank in standing.medal_ranks(teams).items()}}
    marks |= {"top quarter": teams // 4, "median": (teams + 1) // 2, "this team": now.own_rank}
    rows = [
        f"| {name} | {rank:,} | {figure(now.scores[rank - 1])} |"
        for name, rank in sorted(marks.items(), key=lambda mark: mark[1])
        if 0 < rank <= teams
    ]
    opening = f"{teams:,} teams, at {datetime.fromtimestamp(now.at, UTC):%Y-%m-%d %H:%M} UTC."
    caution = "The very top is often overfitted to the public rows, or rests on a leak."
    head = ["# The public leaderboard", "", f"{opening} {caution}", "", "| Place | Rank | Score |", "|---|---|---|"]
    return "\n".join([*head, *rows]) + "\n"


def _refresh_items(
    workspace: Workspace, competition: Competition, client: "Client", number: int, until: float
) -> list[str]:
    from autokg.contest.hosts.kaggle import community

    slug, known = (competition.host or {})["slug"], _read(workspace)
    fresh: list[str] = []
    listings = (
        community.notebooks(client, slug, competition.scoring.higher_is_better),
        community.threads(client, slug),
    )
    try:
        for item in chain.from_iterable(map(_unless_refused, listings)):
            page = workspace.research / item.path
            if known["items"].get(item.path, {}).get("stamp") == item.stamp and page.exists():
                continue
            if time.time() >= until:
                return fresh
            time.sleep(back_off() / 100)
            # Its author may have withdrawn it since it was listed.
            with suppress(Refused):
                statefile.write_text(page, item.fetch())
                title = printable(one_line(item.title, 90))
                known["items"][item.path] = {"title": title, "votes": item.votes, "stamp": item.stamp, "round": number}
                fresh.append(item.path)
        known["at"] = time.time()
        return fresh
    finally:
        statefile.write(_path(workspace), known)
        if fresh:
            statefile.write_text(workspace.research / "index.md", _index(workspace, slug))


def _unless_refused(listing: Iterator["Item"]) -> Iterator["Item"]:
    with suppress(Refused):
        yield from listing


def _index(workspace: Workspace, slug: str) -> str:
    from autokg.contest.hosts.kaggle import prose

    lines = (
        f"research/{path} (round {item['round']}, {item['votes']} votes): {item['title']}"
        for path, item in new_since(workspace, 0).items()
    )
    return prose.quoted(kaggle.link(slug), "Notebooks and forum threads", "\n".join(lines))


def _read(workspace: Workspace) -> Json:
    """It is only a cache, so a damaged one counts as none."""
    with suppress(UserError, KeyError, TypeError, AttributeError, ValueError):
        stored = statefile.read(_path(workspace))
        items = {
            path: {**item, "title": str(item["title"]), "votes": int(item["votes"]), "round": int(item["round"])}
            for path, item in stored["items"].items()
        }
        return {"at": float(stored["at"]), "items": items}
    return {"at": 0, "items": {}}


def _path(workspace: Workspace) -> Path:
    return workspace.state / "research.json"
