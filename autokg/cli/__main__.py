"""Runs the command that autokg.sh hands over: `python -m autokg.cli COMMAND [ARGUMENTS]`. See `grammar.py`."""

import sys
from contextlib import suppress

from autokg.base import clones
from autokg.base.errors import UserError, reported
from autokg.base.workspace import Workspace
from autokg.cli import grammar


def main() -> None:
    with reported():
        name, *arguments = grammar.command_first(sys.argv[1:])
        module = grammar.module_of(name)
        # What keeps this from working is for the command itself to report.
        with suppress(UserError, OSError):
            clones.update(Workspace.find())
        if name in grammar.SIMPLE:
            module.main(grammar.parse(name, arguments))
        elif hasattr(module, "parser"):
            module.main(arguments)
        else:
            command = grammar.typer_command(module)
            try:
                command(arguments, prog_name=f"autokg {name}", help_option_names=["-h", "--help"])
            except SystemExit as stop:
                # Wrong usage is an error like any other, and autokg's exit code for errors is 1.
                raise SystemExit(1 if stop.code == 2 else stop.code) from None
        sys.exit(0)


main()
