"""`autokg approve settings` and `autokg reject settings`, which lib/approvals.sh hands over."""

import sys
from contextlib import suppress

from autokg.base import held, statefile
from autokg.base.errors import UserError
from autokg.base.safe import Safe
from autokg.base.text import printable
from autokg.base.workspace import Workspace


def main(arguments: list[str]) -> None:
    workspace = Workspace.find()
    safe, values = Safe.of(workspace.root), held.read(workspace)
    in_force = Workspace(safe.state) if safe and safe.open.exists() else workspace
    settings = held.written(in_force)
    # The run may not have seen the latest edit yet.
    with suppress(UserError):
        if in_force is not workspace and workspace.config.exists():
            free, to_hold = held.changes(in_force, workspace)
            settings, values = held.merged(settings, free), values | to_hold
    if not values:
        raise UserError("no change of the settings is held.", "Those in .autokg/config.json are in force.")
    is_approved = arguments == ["approve"]
    statefile.write(workspace.config, held.merged(settings, values if is_approved else {}))
    held.write(workspace, {})
    print(printable(f"{'Approved' if is_approved else 'Rejected'}: {held.words(values)}"))
    sys.exit(0)
