"""autokg cases and autokg knowledge: the `cbr` command, under this workspace's settings if there is one."""

import argparse
import sys

from autokg.base import config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.memory import STARTER
from cbr import cli


def parser() -> argparse.ArgumentParser:
    return cli.parser("autokg cases")


def main(arguments: list[str], prog: str = "autokg cases") -> None:
    try:
        workspace = Workspace.find()
    except UserError:
        sys.exit(cli.main(arguments, prog, starter=STARTER))
    settings = config.load(workspace)
    if settings.agent.closed_book and prog == "autokg cases":
        raise UserError("agent.closed_book keeps the case base from this workspace.", "Run this in another folder.")
    sys.exit(cli.main(arguments, prog, settings.memory, workspace.root, workspace.knowledge, STARTER))
