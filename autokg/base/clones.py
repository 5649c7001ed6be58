"""Lets git clones of a workspace merge without conflicts: no two of them ever write the same tracked file.

A clone gets a random tag. That ends its experiments' ids, and names clones/<tag>/, which holds its rounds and its own
comments, leaderboard, findings and controls. The original has no tag, and keeps those at the top. Before each command,
every clone takes what is new in the others' files into its own.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

_ARRIVED = ("pending", "scored", "error")


def update(workspace: Workspace) -> None:
    """Agents do not call for this, so that their edit of another clone's file is undone before anyone takes it in."""
    if os.environ.get("AUTOKG_ROLE"):
        return
    if _is_fresh_clone(workspace):
        _adopt(workspace)
        workspace = Workspace(workspace.root)
    others = [place for place in (workspace.root, *sorted(workspace.clones.glob("*/"))) if place != workspace.own]
    if others:
        _take_in(others, workspace.comments, workspace.lock("comments"), _merge_comments)
        _take_in(others, workspace.leaderboard, workspace.lock("board"), _merge_submissions)
        _take_in(others, workspace.controls, workspace.lock("controls"), _merge_controls)
        knowledge = workspace.knowledge
        _take_in(others, knowledge, knowledge.with_name(f".{knowledge.name}.lock"), _merge_findings)


def _is_fresh_clone(workspace: Workspace) -> bool:
    """Whether it is in git, and has none of the files that are never committed. A backup answers for deleted ones."""
    own = (workspace.round_state, workspace.tasks / "current.json", workspace.state / "clone.json")
    is_in_git = any((folder / ".git").exists() for folder in (workspace.root, *workspace.root.parents))
    return is_in_git and not any(path.exists() or statefile.read(path, {}) for path in own)


def _adopt(workspace: Workspace) -> None:
    """Git keeps no empty folder, and no state of the loop."""
    for folder in workspace.folders:
        folder.mkdir(parents=True, exist_ok=True)
    statefile.write(workspace.state / "clone.json", {"tag": os.urandom(2).hex()})
    Workspace(workspace.root).new_src.mkdir(exist_ok=True)
    statefile.write(workspace.tasks / "current.json", statefile.read(workspace.competition))


def _take_in(others: list[Path], path: Path, lock: Path, merge: Callable[[Json, Json], None]) -> None:
    """A file that is locked or damaged is left for the next command."""
    with suppress(UserError):
        if _merged(others, path, merge) and not statefile.is_locked(lock):
            with statefile.locked(lock):
                if content := _merged(others, path, merge):
                    statefile.write(path, content)


def _merged(others: list[Path], path: Path, merge: Callable[[Json, Json], None]) -> Json | None:
    """The file's content with the others' in it, or None if they add nothing."""
    merged = own = statefile.read_trusted(path, {})
    for place in others:
        with suppress(UserError, LookupError, TypeError, ValueError, AttributeError):
            merge(trial := deepcopy(merged), statefile.read_trusted(place / path.name, {}))
            merged = trial
    return None if merged == own else merged


def _merge_comments(own: Json, theirs: Json) -> None:
    """A comment whose id is taken here gets the next one."""
    comments = own.setdefault("comments", [])
    known = {(one.get("at"), one["text"]): one for one in comments}
    numbers = {int(one["id"][1:]) for one in comments}
    for one in theirs.get("comments", []):
        if (mine := known.get((one.get("at"), one["text"]))) is None:
            numbers.add(number := _free(int(one["id"][1:]), numbers))
            comments.append(mine := {"id": f"C{number}", **{key: one[key] for key in one if key != "id"}})
            mine["read"] = False
        if one.get("withdrawn"):
            mine.update(withdrawn=True, read=True)
        elif one["read"] and not mine["read"]:
            mine.update(read=True, answered_in_round=one.get("answered_in_round"))
            mine["answer"] = one.get("answer") and re.sub(rf"(?i)\b{one['id']}\b", mine["id"], one["answer"], count=1)


def _merge_submissions(own: Json, theirs: Json) -> None:
    """Only what the host has: a request that waits is sent by the clone that made it."""

    def identity(row: Json) -> tuple[object, str]:
        return row.get("key") or row.get("sha256"), row["at"]

    rows = own.setdefault("submissions", [])
    known, numbers = {identity(row): row for row in rows}, {row["number"] for row in (*rows, *own.get("waiting", []))}
    for row in theirs.get("submissions", []):
        if (mine := known.get(identity(row))) is None and row.get("status", "scored") in _ARRIVED:
            numbers.add(number := _free(row["number"], numbers))
            rows.append({**row, "number": number})
        elif mine and mine["board"] is None and row["board"] is not None:
            mine.update(row, number=mine["number"])
    rows.sort(key=lambda row: row["at"])


def _merge_controls(own: Json, theirs: Json) -> None:
    """The later decision wins."""
    for key, decision in theirs.get("decisions", {}).items():
        if decision["at"] > own.get("decisions", {}).get(key, {"at": 0})["at"]:
            own.setdefault("decisions", {})[key] = decision


def _merge_findings(own: Json, theirs: Json) -> None:
    for category, findings in theirs.items():
        known = {one["text"] for one in own.setdefault(category, [])}
        own[category] += [one for one in findings if one["text"] not in known]


def _free(number: int, taken: set[int]) -> int:
    return max(taken) + 1 if number in taken else number
