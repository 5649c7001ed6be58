"""Runs the command that autokg.sh hands over: `python -m autokg.cli COMMAND [ARGUMENTS]`.

Each command is the module of its name, which holds a function `command`, a typer `app` of subcommands, or a function
`main` that parses the arguments itself, with the argparse parser that its function `parser` gives.
"""

import sys
from importlib import import_module

from autokg.base.errors import reported
from autokg.cli import grammar


def main() -> None:
    name, *arguments = sys.argv[1:]
    with reported():
        module = import_module(f"autokg.cli.{name}")
        if hasattr(module, "main"):
            module.main(arguments)
        try:
            grammar.typer_command(module)(arguments, prog_name=f"autokg {name}", help_option_names=["-h", "--help"])
        except SystemExit as stop:
            # Wrong usage is an error like any other, and autokg's exit code for errors is 1.
            raise SystemExit(1 if stop.code == 2 else stop.code) from None


main()
