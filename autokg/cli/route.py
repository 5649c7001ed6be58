"""Moves the options that stand before a command behind it, for autokg.sh."""

import sys

from autokg.cli import grammar

# Typer takes a subcommand's options only after the subcommand.
_GROUPS = ("experiment", "validation", "data")


def command_first(words: list[str]) -> list[str]:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 + _takes_next(words[at], words[at + 1 :])
    end = at + 1 + (at < len(words) and words[at] in _GROUPS)
    return [*words[at:end], *words[:at], *words[end:]]


def _takes_next(option: str, following: list[str]) -> bool:
    """Whether the next word is this option's value. Grammars, which are slow to load, are asked only in doubt."""
    if "=" in option or not following or following[0].startswith("-"):
        return False
    later = [word for word in following[1:] if word in grammar.COMMANDS and not word.startswith("-")]
    if following[0] in grammar.COMMANDS:
        return any(grammar.of(name).takes_value(option) for name in later)
    return bool(later) or any(grammar.of(name).takes_value(option) for name in grammar.COMMANDS)


if __name__ == "__main__":
    grammar.to_bash(ROUTED=command_first(sys.argv[1:]))
