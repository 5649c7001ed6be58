"""What each command takes, read from the command itself: its typer parameters, its argparse parser, or the usage in
the opening comment of its Bash file. Completion is built on this, and so cannot drift from the commands.
"""

import argparse
import re
import textwrap
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import typer

from autokg.base.workspace import shipped

_EXAMPLES = re.compile(r"\n*\x08\n(?:Examples?:\n)?( *autokg .*)", re.DOTALL)


@dataclass
class Syntax:
    # Each option, with the placeholder of its value, or "" if it takes none. Choices are joined by "|".
    options: dict[str, str] = field(default_factory=dict)
    # The placeholder of its first argument.
    argument: str = ""
    subcommands: dict[str, "Syntax"] = field(default_factory=dict)


def of(name: str) -> Syntax:
    if lines := usage_in_bash(name):
        return _of_usage(lines)
    module = import_module(f"autokg.cli.{name}")
    return _of_parser(module.parser()) if hasattr(module, "parser") else _of_typer(typer_command(module))


def typer_command(module: ModuleType) -> Any:
    """The module's `app` or `command`. What ends a docstring, from \\b and an `autokg` line on, is its examples."""
    app = getattr(module, "app", None)
    if app is None:
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command()(module.command)
    command = typer.main.get_command(app)
    _set_examples_apart(command)
    return command


def _set_examples_apart(command: Any) -> list[str]:
    """A group with no examples of its own shows the first of each subcommand."""
    inner = [_set_examples_apart(one) for one in getattr(command, "commands", {}).values()]
    found = _EXAMPLES.search(command.help or "")
    examples = textwrap.dedent(found[1]).splitlines() if found else [lines[0] for lines in inner if lines]
    if found:
        command.help = command.help[: found.start()]
    if examples:
        command.format_epilog = lambda _, page: page.write("\n  ".join(["\nExamples:", *examples]) + "\n")
    for parameter in command.params:
        # Typer brackets an optional argument itself.
        if parameter.param_type_name == "argument" and parameter.metavar:
            parameter.metavar = re.sub(r"^\[(.*)\](\.\.\.)?$", r"\1", parameter.metavar)
    return examples


def _of_typer(command: Any) -> Syntax:
    syntax = Syntax(subcommands={name: _of_typer(one) for name, one in getattr(command, "commands", {}).items()})
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            syntax.argument = syntax.argument or parameter.metavar or parameter.name.upper()
        elif not parameter.hidden:
            value = "" if parameter.is_flag else parameter.metavar or "VALUE"
            syntax.options |= dict.fromkeys((*parameter.opts, *parameter.secondary_opts), value)
    return syntax


def _of_parser(parser: argparse.ArgumentParser) -> Syntax:
    syntax = Syntax()
    for action in parser._actions:
        if isinstance(action.choices, dict):
            syntax.subcommands = {name: _of_parser(one) for name, one in action.choices.items()}
        else:
            value = "" if action.nargs == 0 else "|".join(action.choices or ["VALUE"])
            syntax.options |= dict.fromkeys(action.option_strings, value)
    return syntax


def usage_in_bash(name: str) -> list[str]:
    """What follows `autokg NAME` in each usage line that has it."""
    lines = []
    for path in sorted(shipped("lib").glob("*.sh")):
        if block := re.match(r".*\n# Usage: (autokg (?:.*\n# +)*.*)", path.read_text(encoding="utf-8")):
            usages = " ".join(block[1].replace("#", " ").split()).split("autokg ")
            lines += [usage[len(name) :] for usage in usages if usage.partition(" ")[0] == name]
    return lines


def _of_usage(lines: list[str]) -> Syntax:
    syntax = Syntax()
    for line in lines:
        options = dict(re.findall(r"(--[a-z-]+)(?: (\w[\w|]*))?", line))
        if inner := re.match(r" ([a-z|]+) ?([A-Z]*)", line):
            syntax.subcommands |= dict.fromkeys(inner[1].split("|"), Syntax(options, inner[2]))
        else:
            syntax.options |= options
    return syntax
