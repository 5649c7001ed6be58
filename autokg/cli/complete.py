"""Prints what may follow on a command line, for lib/completion.sh: `complete COMMANDS WORD...`.

The last word is the one being typed. Where nothing is printed, the shell offers files.
"""

import re
import sys
from contextlib import suppress

from autokg.base import statefile
from autokg.base.config import TOOLS
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import grammar

# A shell puts what it is offered on the command line, so no name that needs quoting is offered.
_PLAIN = re.compile(r"[\w@=.-]+")


def main(arguments: list[str]) -> None:
    commands, *before, typed = arguments
    found = [word for word in _candidates(commands.split(), before, typed) if word.startswith(typed)]
    print("".join(f"{word}\n" for word in dict.fromkeys(found) if _PLAIN.fullmatch(word)), end="")
    sys.exit(0)


def _candidates(commands: list[str], before: list[str], typed: str) -> list[str]:
    named = [word for word in before if word in commands]
    name = next((word for word in named if word[0] != "-"), "--kill" if "--kill" in named else "")
    if name == "help":
        rest = before[before.index(name) + 1 :]
        return _candidates(commands, rest, typed) if rest else commands
    # Options that come before any command are most often those of a run.
    syntax = grammar.of(name or "run")
    rest = before[before.index(name) + 1 :] if name else []
    for word in rest:
        syntax = syntax.subcommands.get(word, syntax)
    flag, equals, _ = typed.partition("=")
    if equals:
        return [f"{flag}={value}" for value in _values(flag, syntax.options.get(flag, ""))]
    if before and (placeholder := syntax.options.get(before[-1])):
        return _values(before[-1], placeholder)
    if typed.startswith("-"):
        return [*(option for option in syntax.options if option.startswith("--")), "--help"]
    if not name:
        return [command for command in commands if command[0] != "-"]
    return list(syntax.subcommands) or _values(name, syntax.argument)


def _values(after: str, placeholder: str) -> list[str]:
    if after == "--agent":
        return list(TOOLS)
    if placeholder.islower() and "|" in placeholder:
        return placeholder.split("|")
    with suppress(UserError):
        if after == "comments" and placeholder == "ID":
            comments = statefile.read(Workspace.find().comments, {}).get("comments", [])
            return [comment["id"] for comment in comments if not comment.get("withdrawn")]
        if "ID" in placeholder.split("|"):
            words = [word for word in placeholder.split("|") if word.islower()]
            return [*sorted(path.name for path in Workspace.find().models.glob("[0-9]*-*")), *words]
    return []
