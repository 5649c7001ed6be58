"""Usage: autokg comment "TEXT"
       autokg comments [--json]
       autokg comments withdraw ID [--json]

`comment` leaves guidance for the agents. It reaches the next agent call, stays unread until a plan answers it,
and holds from then on. `comments` lists each with the plan's answer, and `withdraw` takes one back.

Examples:
  autokg comment "Try a linear model on the log of Fare"
  autokg comments
  autokg comments withdraw C2
"""

import json
import os
import re
import shutil
import sys
import textwrap

from autokg.base import comments
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.cli import grammar

_MAX_LENGTH = 20_000
_INDENT = "    "
# By the comment's earlier state.
_WITHDRAWN = {
    "withdrawn": "was withdrawn already.",
    "unread": "is withdrawn. No later agent call sees it.",
    "answered": "is withdrawn. It no longer holds, but the plan that answered it is unchanged.",
}


def main(given: grammar.Arguments) -> None:
    match given.command, given.words:
        case "comment", words:
            _add(free_text(words))
        case _, [] | ["list"]:
            _list(as_json="--json" in given.options)
        case _, ["list", word, *_]:
            raise grammar.unexpected("comments", word)
        case _, ["withdraw", word]:
            _withdraw(word, as_json="--json" in given.options)
        case _, ["withdraw", *_]:
            raise UserError("withdraw takes one id.", "For example: autokg comments withdraw C2")
        case _, [word, *_]:
            hint = grammar.suggestion(word, ("list", "withdraw"))
            raise UserError(f"comments has no subcommand {word}", f'{hint}To leave one: autokg comment "TEXT"')


def free_text(words: list[str]) -> str:
    """A comment or a reason, as valid Unicode. Blank text is empty."""
    text = os.fsencode(" ".join(words[words[:1] == ["--"] :])).decode(errors="replace")
    if len(text) > _MAX_LENGTH:
        raise UserError(
            f"the text has more than {_MAX_LENGTH} characters.", "Put it in a file, and name the file instead."
        )
    return text if text.strip() else ""


def _add(text: str) -> None:
    if not text:
        raise UserError("the comment is empty.", 'Say it in quotes: autokg comment "try a linear model"')
    grammar.refuse_agents("comment", "Say it in your plan, log or review instead.")
    identity = comments.add(Workspace.find(), text)
    print(f"Noted as {identity}. The next agent call sees it, and the next plan answers it.")


def _withdraw(word: str, *, as_json: bool) -> None:
    grammar.refuse_agents("withdraw a comment", "If you cannot follow it, say why in the plan.")
    identity = "C" + re.sub("^[Cc]", "", word)
    if not (was := comments.withdraw(Workspace.find(), identity)):
        raise UserError(f"there is no comment {word}.", "List them with: autokg comments")
    print(
        json.dumps({"id": identity, "state": "withdrawn", "was": was}) if as_json else f"{identity} {_WITHDRAWN[was]}"
    )


def _list(*, as_json: bool) -> None:
    fields = ("id", "text", "at", "answer", "answered_in_round", "rejects")
    listed = [
        {name: one.get(name) for name in fields} | {"state": comments.state(one)}
        for one in Workspace.find().all_comments()
    ]
    empty = 'There are no comments. To leave one: autokg comment "TEXT"'
    print(json.dumps(listed, indent=2) if as_json else printable("\n\n".join(map(_text, listed))) or empty, flush=True)


def _text(comment: Json) -> str:
    when = (comment["at"] or "")[:16].replace("T", " ")
    heading = [comment["id"], comment["state"], when and f"{when} UTC"]
    lines = ["  ".join(filter(None, heading))]
    if comment["rejects"]:
        lines.append(_indented(f"Why {comment['rejects']} was rejected:"))
    lines.append(_indented(comment["text"]))
    if comment["answer"]:
        # The plan's line begins with the id, which the heading has already.
        found = comments.LEADING_ID.match(answer := comment["answer"])
        if found and found[1].upper() == comment["id"]:
            answer = answer[found.end() :].lstrip("*_`)]:.- \t")
        lines.append(_indented(f"Round {comment['answered_in_round']}'s plan: {answer or comment['answer']}"))
    return "\n".join(lines)


def _indented(text: str) -> str:
    """Wrapped only for a terminal, so that a pipe can search for a phrase."""
    lines = printable(text).split("\n")
    if sys.stdout.isatty():
        width = max(20, min(120, shutil.get_terminal_size().columns) - len(_INDENT))
        lines = [part for line in lines for part in textwrap.wrap(line, width) or [""]]
    return "\n".join(_INDENT + line for line in lines)
