"""The user's comments and the plans' answers to them, kept in master_comments.json. Only this module writes it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from autokg.base import backup, statefile
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

# The first word of a line, after any Markdown, list number and "comment".
LEADING_ID = re.compile(r"[\W_]*+(?:[0-9]+[.)] *)?(?:comment )?[\W_]*+(\w+)", re.IGNORECASE)


def state(comment: Json) -> str:
    return "withdrawn" if comment.get("withdrawn") else "answered" if comment.get("read") else "unread"


def add(workspace: Workspace, text: str, **fields: str) -> str:
    """Add a comment, and return its id."""
    with _editing(workspace) as comments:
        identity = f"C{1 + max((int(one['id'][1:]) for one in comments), default=0)}"
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        comments.append({"id": identity, "text": text, "at": now, "read": False, **fields})
    return identity


def withdraw(workspace: Workspace, identity: str) -> str | None:
    """Withdraw a comment, and return its earlier state, or None if there is no such comment."""
    with _editing(workspace) as comments:
        comment = next((one for one in comments if one["id"] == identity), {})
        was = state(comment) if comment else None
        comment.update(withdrawn=True, read=True)
    return was


def mark_answered(workspace: Workspace, ids: set[str], plan: str, round_number: int) -> list[str]:
    """Mark those of `ids` that the plan answers as read, and return the others.

    An answer is the first line that starts with the comment's id, or else a quotation of the whole comment.
    """
    lines = reversed(plan.replace("\r\n", "\n").split("\n"))
    answers = {found[1].upper(): line for line in lines if (found := LEADING_ID.match(line))}
    words = set(plan.split())

    def is_quoted(text: str) -> bool:
        # The words rule most out, so that a long plan is not searched once for each of many comments.
        return words.issuperset(text.split()[1:-1]) and text in plan

    with _editing(workspace) as comments:
        asked = [one for one in comments if one["id"] in ids and not one["read"]]
        for one in asked:
            if answer := answers.get(one["id"]) or (is_quoted(one["text"]) and "(quoted in the plan)"):
                one.update(read=True, answer=answer, answered_in_round=round_number)
    return [one["id"] for one in asked if not one["read"]]


def reopen(workspace: Workspace, round_number: int) -> None:
    """Mark the comments that this round's plan answered as unread again."""
    with _editing(workspace) as comments:
        for one in comments:
            if one.get("answered_in_round") == round_number and not one.get("withdrawn"):
                one["read"] = False
                del one["answered_in_round"]
                one.pop("answer", None)


@contextmanager
def _editing(workspace: Workspace) -> Iterator[list[Json]]:
    path = workspace.comments
    try:
        with statefile.locked(workspace.lock("comments")):
            is_emptied = path.exists() and not (backup.trusted_copy(path) or path).read_bytes().strip()
            content = {} if is_emptied else statefile.read_trusted(path, {})
            yield content.setdefault("comments", [])
            statefile.write(path, content)
    except (UserError, OSError, LookupError, TypeError, ValueError) as error:
        cause = describe(error) if isinstance(error, UserError | OSError) else "A comment in it is malformed."
        raise UserError(f"{path} could not be updated. Nothing has changed.", cause) from error
