"""Usage: autokg completion bash|zsh|fish

Prints the script that lets your shell complete commands, options, agents and ids. The script asks autokg at each
Tab, so it stays right after an upgrade.

Examples:
  eval "$(autokg completion bash)"      in ~/.bashrc
  eval "$(autokg completion zsh)"       in ~/.zshrc, after compinit
  autokg completion fish > ~/.config/fish/completions/autokg.fish
"""

import re
import sys
from contextlib import suppress

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import grammar

# A shell puts what it is offered on the command line, so no name that needs quoting is offered.
_PLAIN = re.compile(r"[\w@=.-]+")


def main(given: grammar.Arguments) -> None:
    """Explain a wrong argument. autokg.sh prints the script itself, so that a new shell need not wait for Python."""
    if not given.words:
        raise UserError("completion needs the name of your shell.", "For example: autokg completion bash")
    hint = grammar.suggestion(shell := " ".join(given.words), grammar.of("completion").subcommands)
    raise UserError(f"there is no completion for {shell}", f"{hint}Name bash, zsh or fish.")


def _candidates(before: list[str], typed: str) -> list[str]:
    commands = sorted(grammar.COMMANDS)
    if not before:
        return [command for command in commands if typed or command[0] != "-"]
    named = [word for word in before if word in commands]
    name = next((word for word in named if word[0] != "-"), "--kill" if "--kill" in named else "")
    if name == "help":
        rest = before[before.index(name) + 1 :]
        return _candidates(rest, typed) if rest else commands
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
        from autokg.base.config import TOOLS

        return list(TOOLS)
    if placeholder.islower() and "|" in placeholder:
        return placeholder.split("|")
    with suppress(UserError):
        if after == "comments" and placeholder == "ID":
            return [one["id"] for one in Workspace.find().all_comments() if not one.get("withdrawn")]
        if "ID" in placeholder.split("|"):
            words = [word for word in placeholder.split("|") if word.islower()]
            return [*sorted(path.name for path in Workspace.find().models.glob("[0-9]*-*")), *words]
    return []


# `autokg __complete WORD...` prints what the last word may become. Where that is nothing, the shell offers files.
if __name__ == "__main__":
    *before, typed = sys.argv[1:] or [""]
    for word in dict.fromkeys(_candidates(before, typed)):
        if word.startswith(typed) and _PLAIN.fullmatch(word):
            print(word)
