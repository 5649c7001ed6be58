"""The list that `autokg comments` shows. lib/comments.sh has the command, and alone writes the file."""

import re
import shutil
import sys
import textwrap

from autokg.base import statefile
from autokg.base.statefile import Json
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.cli import options

_INDENT = "    "


def command(as_json: options.AsJson = False) -> None:
    comments = [_facts(one) for one in statefile.read(Workspace.find().comments, {}).get("comments", [])]
    if as_json:
        options.show_json(comments)
    else:
        options.show("\n\n".join(map(_text, comments)) or 'There are no comments. To leave one: autokg comment "TEXT"')


def _facts(comment: Json) -> Json:
    state = "withdrawn" if comment.get("withdrawn") else "answered" if comment.get("read") else "unread"
    fields = ("id", "text", "at", "answer", "answered_in_round", "rejects")
    return {**{name: comment.get(name) for name in fields}, "state": state}


def _text(comment: Json) -> str:
    when = (comment["at"] or "")[:16].replace("T", " ")
    heading = [comment["id"], comment["state"], when and f"{when} UTC"]
    lines = ["  ".join(filter(None, heading))]
    if comment["rejects"]:
        lines.append(_indented(f"Why {comment['rejects']} was rejected:"))
    lines.append(_indented(comment["text"]))
    if comment["answer"]:
        # The plan's line begins with the id, which the heading has already.
        answer = re.sub(
            rf"(?i)^\W*(\d+[.)] *)?(comment )?\W*{re.escape(comment['id'])}\b[*_`)\]:.\s-]*", "", comment["answer"]
        )
        lines.append(_indented(f"Round {comment['answered_in_round']}'s plan: {answer or comment['answer']}"))
    return "\n".join(lines)


def _indented(text: str) -> str:
    """Wrapped only for a terminal, so that a pipe can search for a phrase."""
    lines = printable(text).split("\n")
    if sys.stdout.isatty():
        width = max(20, min(120, shutil.get_terminal_size().columns) - len(_INDENT))
        lines = [part for line in lines for part in textwrap.wrap(line, width) or [""]]
    return "\n".join(_INDENT + line for line in lines)
