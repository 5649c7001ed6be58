"""The command line's grammar: which commands there are, and what each takes. Routing and completion both read it.

A command is a module here. Most have their command's name, and declare their parameters in a typer `command` or `app`,
or in an argparse `parser`. The SIMPLE ones, which start or steer a run, start without importing either:
their syntax is declared below, their module's docstring is their help, and their `main` gets the parsed Arguments.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from autokg.base import imports
from autokg.base.errors import UserError


class Syntax(NamedTuple):
    # Each option, with the placeholder of its value, or "" if it takes none. Choices are joined by "|".
    options: Mapping[str, str] = {}
    # The placeholder of the first argument.
    argument: str = ""
    subcommands: Mapping[str, "Syntax"] = {}

    def takes_value(self, option: str) -> bool:
        return bool(self.options.get(option)) or any(one.takes_value(option) for one in self.subcommands.values())


class Arguments(NamedTuple):
    command: str
    options: dict[str, str]
    words: list[str]


RUN_OPTIONS = {"--time-limit": "30m", "--max-rounds": "N", "--max-cost": "USD", "--agent": "A", "--model": "M"}
# By command: its module and its syntax.
SIMPLE = {
    "run": ("run", Syntax({**RUN_OPTIONS, "--monitor": "", "--detach": ""})),
    "demo": ("demo", Syntax(RUN_OPTIONS, "DIR")),
    "comment": ("comments", Syntax({}, "TEXT")),
    "comments": ("comments", Syntax({"--json": ""}, subcommands={"withdraw": Syntax({"--json": ""}, "ID")})),
    "approve": ("approvals", Syntax({}, subcommands={"settings": Syntax()})),
    "reject": ("approvals", Syntax({}, "REASON", {"settings": Syntax()})),
    "completion": ("complete", Syntax({}, subcommands=dict.fromkeys(("bash", "zsh", "fish"), Syntax()))),
    "--kill": ("stop", Syntax({"--now": ""})),
    "--reset-rate-limit": ("rate_limit", Syntax()),
    "--monitor": ("monitor", Syntax()),
}
_OTHERS = ("init", "task", "check", "status", "scores", "experiment", "blend", "validate", "submit", "knowledge",
           "cases", "campaign", "finals", "export", "report", "clean", "validation", "data", "entry",
           "lab")  # fmt: skip
# autokg.sh answers these itself.
_BUILT_IN = ("help", "--help", "--version")
COMMANDS = (*SIMPLE, *_OTHERS, *_BUILT_IN)

# Typer takes a subcommand's options only after the subcommand.
_GROUPS = ("experiment", "validation", "data", "entry", "lab")
_SYNONYMS = {"stop": "--kill", "start": "run", "resume": "run", "dashboard": "--monitor", "watch": "--monitor",
             "leaderboard": "scores", "analyse": "lab errors", "analyze": "lab errors",
             **{name: f"lab {name}" for name in ("errors", "compare", "probe", "screen", "borrow")}}  # fmt: skip
_EXAMPLES = r"(?s)\n*\x08\n(?:Examples?:\n)?( *autokg .*)"


def module_of(name: str) -> ModuleType:
    if name in SIMPLE or name in _OTHERS:
        return imports.load(f"autokg.cli.{SIMPLE[name][0] if name in SIMPLE else name}")
    kind = "option without a command," if name.startswith("-") else "command"
    hint = f"Did you mean {_SYNONYMS[name]}? " if name in _SYNONYMS else suggestion(name, COMMANDS)
    raise UserError(f"unknown {kind} {name}", f"{hint}See autokg --help.")


def of(name: str) -> Syntax:
    if name not in _OTHERS:
        return SIMPLE[name][1] if name in SIMPLE else Syntax()
    module = module_of(name)
    return _of_parser(module.parser()) if hasattr(module, "parser") else _of_typer(typer_command(module))


def command_first(words: list[str]) -> list[str]:
    """Move the options that stand before the command behind it."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 + _takes_next(words[at], words[at + 1 :])
    if at == len(words) and "--kill" in words:
        at = words.index("--kill")
    end = at + 1 + (at < len(words) and words[at] in _GROUPS)
    return [*words[at:end], *words[:at], *words[end:]]


def _takes_next(option: str, following: list[str]) -> bool:
    """Whether the next word is this option's value. It imports commands, which is slow, only in doubt."""
    if "=" in option or not following or following[0].startswith("-"):
        return False
    later = [word for word in following[1:] if word in COMMANDS and not word.startswith("-")]
    if following[0] in COMMANDS:
        return any(of(name).takes_value(option) for name in later)
    return bool(later) or any(of(name).takes_value(option) for name in COMMANDS)


def parse(name: str, arguments: list[str]) -> Arguments:
    """Parse a SIMPLE command's arguments. Free text is taken as it is from its first word on, with any leading `--`."""
    syntax, given, rest = of(name), Arguments(name, {}, []), iter(arguments)
    options = arguments[: 1 if syntax.argument == "TEXT" else [*arguments, "--"].index("--")]
    if "-h" in options or "--help" in options:
        print(module_of(name).__doc__, end="")
        sys.exit(0)
    for word in rest:
        flag, equals, value = word.partition("=")
        if syntax.argument in ("TEXT", "REASON") and not re.fullmatch(r"--[a-z][a-z-]*", word):
            given.words.extend([word, *rest])
        elif flag in syntax.options and (syntax.options[flag] or not equals):
            if syntax.options[flag] and not equals and (value := next(rest, "\0")) == "\0":
                raise UserError(f"{flag} needs a value.", f"See autokg {name} --help.")
            given.options[flag] = value
        elif word.startswith("-") or not (syntax.argument or syntax.subcommands):
            raise unexpected(name, word)
        else:
            given.words.append(word)
    return given


def unexpected(name: str, word: str) -> UserError:
    if name == "--monitor":
        remedy = "To start a run in the dashboard: autokg --monitor run"
        return UserError(f"--monitor does not take {word} without a command.", remedy)
    hint = suggestion(word.partition("=")[0], [*of(name).options, "--help"]) if word.startswith("-") else ""
    return UserError(f"{name} does not take {word}", f"{hint}See autokg {name} --help.")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to a mistyped word, or nothing if none is close."""
    from difflib import get_close_matches

    typed, names = word.lstrip("-").lower(), {choice.lstrip("-"): choice for choice in choices}
    close = [one for one in names if typed[2:] and one.startswith(typed)] or get_close_matches(typed, names, 1, 0.65)
    return f"Did you mean {names[close[0]]}? " if close and names[close[0]] != word else ""


def seconds(text: str) -> float:
    """The value of --time-limit: 90s, 30m, 8h, 2d, 1.5h or 1h30m. A bare number is seconds."""
    part, units = r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]|\Z)", {"m": 60, "h": 3600, "d": 86400}
    parts = re.findall(part, text.lower()) if re.fullmatch(f"(?:{part})+", text.lower()) else []
    if (total := sum(float(number) * units.get(unit, 1) for number, unit in parts)) < 0.001:
        raise UserError(f"--time-limit {text} is no length of time.", "Give one such as 90s, 30m or 8h.")
    return total


def refuse_agents(action: str, remedy: str = "Go on with your task.") -> None:
    if os.environ.get("AUTOKG_ROLE"):
        raise UserError(f"only the user may {action}.", remedy)


def typer_command(module: ModuleType) -> Any:
    """The module's `app` or `command`. What ends a docstring, from \\b and an `autokg` line on, is its examples."""
    import typer

    app = getattr(module, "app", None)
    if app is None:
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command()(module.command)
    command = typer.main.get_command(app)
    _set_examples_apart(command)
    return command


def _set_examples_apart(command: Any) -> list[str]:
    """A group with no examples of its own shows the first of each subcommand."""
    import textwrap

    inner = [_set_examples_apart(one) for one in getattr(command, "commands", {}).values()]
    found = re.search(_EXAMPLES, command.help or "")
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
    options: dict[str, str] = {}
    argument = ""
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            argument = argument or parameter.metavar or parameter.name.upper()
        elif not parameter.hidden:
            value = "" if parameter.is_flag else parameter.metavar or "VALUE"
            options |= dict.fromkeys((*parameter.opts, *parameter.secondary_opts), value)
    return Syntax(options, argument, {name: _of_typer(one) for name, one in getattr(command, "commands", {}).items()})


def _of_parser(parser: Any) -> Syntax:
    options: dict[str, str] = {}
    subcommands = {}
    for action in parser._actions:
        if isinstance(action.choices, dict):
            subcommands = {name: _of_parser(one) for name, one in action.choices.items()}
        else:
            value = "" if action.nargs == 0 else "|".join(action.choices or ["VALUE"])
            options |= dict.fromkeys(action.option_strings, value)
    return Syntax(options, subcommands=subcommands)
