"""The command line: its grammar, and how errors are shown. cbr/commands.py does the work."""

import argparse
import difflib
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn, get_args

from cbr import commands
from cbr.cases import Outcome
from cbr.errors import CbrError
from cbr.knowledge import CATEGORIES
from cbr.memory import Memory
from cbr.settings import Settings, default_home
from cbr.text import printable


class _Parser(argparse.ArgumentParser):
    _given: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._given = sys.argv[1:] if args is None else args
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        # The value of a mistyped option is reported as a wrong command, so options are suspected first.
        known, options = _words(self), re.findall(r"(?m)^--[\w-]+", "\n".join(self._given))
        wrong = [word for word in (*options, *re.findall(r"invalid choice: '(.*?)'", message)) if word not in known]
        close = difflib.get_close_matches(wrong[0], known, 1, 0.7) if wrong else []
        hint = f"Did you mean {close[0]}? " if close else ""
        raise CbrError(f"{message}.", f"{hint}See `{self.prog} --help`.")

    def format_help(self) -> str:
        """The help, with an example of this command and of each subcommand."""
        shown = [one for one in (self, *subcommands(self).values()) if one.get_default("example") is not None]
        lines = [f"  {one.prog} {one.get_default('example')}".rstrip() for one in shown]
        return "\n".join([super().format_help(), "Examples:", *lines, ""])


def subcommands(of: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    return next((action.choices for action in of._actions if isinstance(action.choices, dict)), {})


def _words(of: argparse.ArgumentParser) -> set[str]:
    own = {word for action in of._actions for word in (*action.option_strings, *(action.choices or ()))}
    return own.union(*map(_words, subcommands(of).values()))


def main(
    argv: Sequence[str] | None = None,
    prog: str = "cbr",
    settings: Settings | None = None,
    workspace: Path | None = None,
    knowledge: Path | None = None,
    starter: Path | None = None,
) -> int:
    """Returns the exit code. Without a `workspace`, its files are looked for from the current folder upwards."""
    try:
        given = parser(prog).parse_args(argv, argparse.Namespace(workspace=workspace, knowledge=knowledge))
        memory = Memory(getattr(given, "home", None) or default_home(), settings, starter=starter)
        data, text = given.run(memory, given)
        print(json.dumps(data, indent=2, default=asdict) if hasattr(given, "json") else printable(text), flush=True)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("AUTOKG_DEBUG") == "1":
            raise
        print(f"{prog}: {printable(_describe(error))}", file=sys.stderr)
        return 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, CbrError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}\nCheck the path and its permissions."
    return f"unexpected {type(error).__name__}: {error}\nRun it again with AUTOKG_DEBUG=1 to see the traceback."


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)


def parser(prog: str) -> argparse.ArgumentParser:
    # Without defaults, so that these work before or after a subcommand, whose own default would overwrite them.
    shared = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--json", action="store_true", help="print JSON")
    shared.add_argument("--home", type=Path, help="the folder that holds the memory (default: $AUTOKG_HOME)")
    root = _Parser(prog=prog, description="What worked and what failed, across competitions.", parents=[shared])
    root.set_defaults(run=commands.list_cases, competition=None, outcome=None, limit=50, starter=False)
    top = root.add_subparsers(metavar="COMMAND")

    def command(group: Any, name: str, run: Callable[..., object], summary: str, *more: _Parser) -> _Parser:
        """Add a subcommand. `name` is followed by its example's arguments."""
        name, _, example = name.partition(" ")
        made = group.add_parser(name, help=summary, description=summary, parents=[shared, *more])
        made.set_defaults(run=run, example=example)
        return made

    one = command(top, "list --competition titanic", commands.list_cases, "List the latest cases.")
    one.add_argument("--competition", metavar="NAME")
    one.add_argument("--outcome", choices=get_args(Outcome))
    one.add_argument("--limit", type=_count, default=50)
    one.add_argument("--starter", action="store_true", help="list the starter cases instead, the best first")
    command(top, "show 3fa9", commands.show, "Show a case, its verdicts and its code.").add_argument("id")
    one = command(top, "search target encoding", commands.search, "Find cases by their words.")
    one.add_argument("words", nargs="+")
    one.add_argument("--limit", type=_count, default=20)
    one = command(
        top, "forget --competition titanic", commands.forget, "Delete cases, or a competition's cases and failures."
    )
    one.add_argument("ids", nargs="*")
    one.add_argument("--competition", metavar="NAME")
    one = command(top, "export memory.zip", commands.export, "Write cases and failures to a zip file.")
    one.add_argument("file", type=Path)
    one.add_argument("--competition", metavar="NAME")
    command(top, "import memory.zip", commands.load, "Add what an exported file holds.").add_argument("file", type=Path)
    one = command(top, "retrieve dates --code", commands.retrieve, "Show what a prompt would be given.")
    one.add_argument("query", nargs="*", help="a plan, or a few words")
    one.add_argument("--task", type=Path, metavar="FILE", help="a competition.json (default: this workspace's)")
    one.add_argument("--exclude", action="append", default=[], metavar="NAME", help="leave a competition out")
    one.add_argument("--code", action="store_true", help="the developer's view, with the code")
    command(top, "failures", commands.failures, "List the latest failures, by error signature.")
    one = command(top, "verdicts --limit 5", commands.verdicts, "Show what the gates decided, and why.")
    one.add_argument("--limit", type=_count, default=20)

    base = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    base.add_argument("--category", metavar="C", help=", ".join(CATEGORIES))
    base.add_argument("--file", type=Path, help="a knowledge_base.json (default: this workspace's)")
    knowledge = command(
        top, "knowledge --category forum", commands.list_findings, "What this workspace has found out.", base
    )
    inner = knowledge.add_subparsers(metavar="COMMAND")
    command(inner, "list --category papers", commands.list_findings, "List the findings.", base)
    command(inner, "search cabin", commands.search_findings, "Find findings.", base).add_argument("words", nargs="+")
    summary = "Add a finding: an insight, unless --category is given."
    one = command(inner, "add 'Cabin is a proxy for class'", commands.add_finding, summary, base)
    one.add_argument("text")
    one.add_argument("--evidence", default="", help="the experiments, scores or address that bear it out")
    one.add_argument("--round", type=_count, default=os.environ.get("AUTOKG_ROUND") or None)
    return root
